//! A program that embeds warmlog. Providers are global, so this is the one test that installs any.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use opentelemetry::global;
use opentelemetry::trace::{Span as _, Tracer};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use serde_json::json;
use warmlog::{Action, Controller};
use warmlog_harness::free_port;

use super::collector::{error, hex, is_child, pick};
use super::metrics::{assert_values, scrape_at};
use crate::library::embedded::{Notes, typed};
use crate::scene::{Scene, assert_has};
use crate::store::secrets::SECRET;

const NAMESPACE: &str = "embedded-traces";

struct Spans(Notes<Span>);

struct Lines(Notes<String>);

impl SpanExporter for Spans {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        batch.into_iter().for_each(|span| self.0.push(span.into()));
        Ok(())
    }
}

impl std::fmt::Debug for Spans {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Spans")
    }
}

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn reconcile(set: Arc<ReplicaSet>, client: Arc<Client>) -> anyhow::Result<Action> {
    match set.name_any().as_str() {
        "panics" => panic!("on purpose"),
        "backs-off" => return Ok(Action::backoff()),
        _ => tracing::info!("making a secret"),
    }
    let maps = Api::<ConfigMap>::namespaced(Client::clone(&client), NAMESPACE);
    maps.list(&ListParams::default().labels(&format!("key={}", SECRET[0]))).await?;
    // The server's refusal quotes the key.
    let secret = json!({"metadata": {"name": "login"}, "stringData": {format!("{}!", SECRET[0]): SECRET[0]}});
    Api::<Secret>::namespaced(Client::clone(&client), NAMESPACE).create(&PostParams::default(), &typed(secret)).await?;
    Ok(Action::await_change())
}

async fn start(scene: &Scene, name: &str, port: u16) -> warmlog::Running {
    let mut manager = scene.builder().await.probes(([127, 0, 0, 1], port).into()).build().await.unwrap();
    let client = Arc::new(manager.client());
    let hour = Duration::from_hours(1);
    manager.add(Controller::new(name, scene.feed(), reconcile, client).backoff(hour, hour));
    scene.start(manager).await
}

#[tokio::test]
async fn the_library_installs_nothing_and_uses_what_the_program_installs() {
    let (scene, _) = Scene::shared(NAMESPACE).await;
    for name in ["writes", "panics", "backs-off"] {
        scene.create_set(name).await;
    }
    let port = free_port();
    let running = start(&scene, "bare", port).await;
    assert_values(
        &scrape_at(&scene, port, "controller_runtime_reconcile_time_seconds_count{controller='bare'}", 3).await,
        &[
            ("controller_runtime_reconcile_total{controller='bare',result='error'}", 2),
            ("controller_runtime_reconcile_total{controller='bare',result='requeue'}", 1),
            ("controller_runtime_reconcile_panics_total{controller='bare'}", 1),
            ("warmlog_attempt_requests_total{code='422',controller='bare',method='POST'}", 1),
        ],
    );
    running.shutdown().await.unwrap();
    assert!(!tracing::dispatcher::has_been_set());
    assert!(!global::tracer("test").start("probe").span_context().is_valid());
    assert_eq!(global::get_text_map_propagator(|propagator| propagator.fields().count()), 0);

    let spans = Notes::new();
    let lines = Notes::new();
    global::set_tracer_provider(SdkTracerProvider::builder().with_simple_exporter(Spans(spans.clone())).build());
    let writer = lines.clone();
    let subscriber = tracing_subscriber::fmt().with_env_filter("warmlog_engine=error,e2e::telemetry=info");
    subscriber.with_ansi(false).with_writer(move || Lines(writer.clone())).init();
    start(&scene, "traced", free_port()).await.shutdown().await.unwrap();
    global::set_tracer_provider(opentelemetry::trace::noop::NoopTracerProvider::new());

    let spans = spans.take();
    let is_it = |span: &&Span| pick(span, "namespace name controller") == json!([NAMESPACE, "writes", "traced"]);
    let attempt = spans.iter().find(is_it).unwrap();
    let children = Vec::from_iter(spans.iter().filter(|span| is_child(span, attempt)));
    let request = |span: &&Span| json!([span.name, pick(span, "url.path http.response.status_code"), error(span)]);
    assert_eq!(
        Vec::from_iter(children.iter().map(request)),
        [
            json!(["GET configmaps", [scene.url("configmaps"), 200], null]),
            json!(["POST secrets", [scene.url("secrets"), 422], "422 Unprocessable Entity"]),
        ]
    );
    assert_has(error(attempt).unwrap(), &["withheld"]);
    let shown = format!("{attempt:?}{children:?}");
    assert!(SECRET.iter().all(|secret| !shown.contains(secret)), "{shown}");
    assert_has(&lines.take().concat(), &[&format!("trace_id={}", hex(&attempt.trace_id)), "making a secret"]);
}
