//! What a program that comes from kube-rs needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::client::Body;
use kube::{Api, ResourceExt};
use serde_json::json;
use tower::BoxError;
use tower::layer::layer_fn;
use tower::limit::{ConcurrencyLimitLayer, RateLimitLayer};
use tower::util::{MapFutureLayer, MapRequestLayer};
use tower_http::set_header::SetRequestHeaderLayer;
use tower_http::trace::TraceLayer;
use warmlog::finalizer::{Boxed, Event};
use warmlog::{Action, Controller, finalizer};
use warmlog_harness::{Injection, until};

use super::embedded::{Notes, typed};
use crate::scene::{Scene, assert_has, rule};

const HOUR: Duration = Duration::from_hours(1);
const OURS: &str = "example.com/ours";

/// A layer that notes what `describe` says of each request.
fn noting(
    notes: &Notes<String>,
    describe: fn(&Request<Body>) -> String,
) -> MapRequestLayer<impl Fn(Request<Body>) -> Request<Body> + Clone + use<>> {
    let notes = notes.clone();
    MapRequestLayer::new(move |request| {
        notes.push(describe(&request));
        request
    })
}

/// Runs a controller that reads each ConfigMap through the client, until it has read one.
async fn run_reader(scene: &Scene, builder: warmlog::Builder) -> warmlog::Running {
    scene.create_map("a", json!({})).await;
    let mut manager = builder.lease(&format!("{}/leader", scene.namespace)).build().await.unwrap();
    let read = Notes::new();
    let reconcile = async |map: Arc<ConfigMap>, context: Arc<(Api<ConfigMap>, Notes<String>)>| {
        context.1.push(context.0.get(&map.name_any()).await?.name_any());
        Ok::<_, kube::Error>(Action::await_change())
    };
    let context = Arc::new((Api::namespaced(manager.client(), scene.namespace), read.clone()));
    manager.add(Controller::new("maps", scene.feed(), reconcile, context));
    let running = manager.start().await.unwrap();
    assert_eq!(read.next().await, "a");
    // Only a watch that is not held back can bring this one.
    scene.create_map("b", json!({})).await;
    assert_eq!(read.next().await, "b");
    running
}

#[tokio::test]
async fn the_usual_layers_wrap_every_kind_of_request_in_order_and_see_no_credentials() {
    let (mut scene, plane) = Scene::shared("layers").await;
    let rules =
        json!([rule("", "configmaps", &["get", "list", "watch"]), rule("coordination.k8s.io", "leases", &["*"])]);
    let token = scene.account("operator", rules).await;
    scene.sign_in(plane, json!({"token": token}));
    let seen = Notes::new();
    let describe = |request: &Request<Body>| {
        let [team, credentials] = ["x-team", AUTHORIZATION.as_str()].map(|name| request.headers().get(name));
        format!("{team:?} {credentials:?} {} {}", request.method(), request.uri())
    };
    let team = SetRequestHeaderLayer::overriding(HeaderName::from_static("x-team"), HeaderValue::from_static("shop"));
    let builder = scene.builder().await.layer(noting(&seen, describe)).layer(team).layer(TraceLayer::new_for_http());
    let builder = builder.layer(RateLimitLayer::new(1000, Duration::from_secs(1)));
    run_reader(&scene, builder).await.shutdown().await.unwrap();

    let seen = seen.take();
    assert!(seen.iter().all(|request| request.starts_with(r#"Some("shop") None "#)), "{seen:#?}");
    let lease = "POST /apis/coordination.k8s.io/v1/namespaces/layers/leases\n";
    let own = "GET /api/v1/namespaces/layers/configmaps/a\n";
    assert_has(&seen.join("\n"), &["GET /version\n", "GET /api/v1\n", "watch=true", lease, own]);
}

#[tokio::test]
async fn no_request_reaches_the_server_without_the_layers_and_each_retry_passes_them() {
    let (mut scene, _) = Scene::shared("layers-everywhere").await;
    let proxy = scene.proxy().await;
    let arrived = Notes::new();
    let noted = arrived.clone();
    let mut busy = Some(Injection::Answer(429, None, String::new()));
    proxy.set_rule(move |url| {
        noted.push(url.to_owned());
        busy.take_if(|_| url.contains("configmaps/a"))
    });
    let mark = MapRequestLayer::new(|mut request: Request<Body>| {
        let uri = request.uri();
        *request.uri_mut() = format!("{}?{}&marked=1", uri.path(), uri.query().unwrap_or_default()).parse().unwrap();
        request
    });
    let seen = Notes::new();
    let builder = scene.builder().await.layer(mark).layer(noting(&seen, |request| request.uri().path().into()));
    run_reader(&scene, builder).await.shutdown().await.unwrap();

    let arrived = arrived.take();
    assert!(!arrived.is_empty() && arrived.iter().all(|url| url.ends_with("&marked=1")), "{arrived:#?}");
    assert_eq!(seen.take().iter().filter(|path| path.ends_with("configmaps/a")).count(), 2);
}

#[tokio::test]
async fn a_layer_is_applied_once_so_its_limit_holds_over_all_connections() {
    let (scene, _) = Scene::shared("layers-shared").await;
    let [applied, most] = [0, 0].map(AtomicUsize::new).map(Arc::new);
    let counted = applied.clone();
    let count = layer_fn(move |inner| {
        counted.fetch_add(1, Ordering::Relaxed);
        inner
    });
    let (open, noted) = (Arc::new(()), most.clone());
    let measure = MapFutureLayer::new(move |response| {
        let request = open.clone();
        noted.fetch_max(Arc::strong_count(&open) - 1, Ordering::Relaxed);
        async move {
            let _open = request;
            response.await
        }
    });
    let builder = scene.builder().await.layer(count).layer(measure).layer(ConcurrencyLimitLayer::new(1));
    run_reader(&scene, builder).await.shutdown().await.unwrap();
    assert_eq!([applied, most].map(|count| count.load(Ordering::Relaxed)), [1, 1]);
}

#[tokio::test]
async fn a_layers_failure_is_told_in_its_own_words() {
    let (scene, _) = Scene::shared("layers-failing").await;
    let forget = MapRequestLayer::new(|mut request: Request<Body>| {
        request.extensions_mut().clear();
        request
    });
    let client = scene.builder().await.layer(forget).build().await.unwrap().client();
    assert_has(&client.apiserver_version().await.unwrap_err().to_string(), &["dropped the request's extensions"]);

    let refuse = tower::filter::FilterLayer::new(|request: Request<Body>| {
        if request.uri().path().ends_with("configmaps") { Err(BoxError::from("not today")) } else { Ok(request) }
    });
    let mut manager = scene.builder().await.layer(refuse).build().await.unwrap();
    let _maps = manager.cache(scene.feed::<ConfigMap>());
    let _running = manager.start().await.unwrap();
    until("the layer's error", async || scene.warmlog.json("status").await.to_string().contains("not today")).await;
}

#[test]
fn an_action_becomes_kubes() {
    use kube::runtime::controller::Action as Kubes;
    assert_eq!(
        [Action::requeue(HOUR), Action::await_change(), Action::backoff()].map(Kubes::from),
        [Kubes::requeue(HOUR), Kubes::await_change(), Kubes::requeue(Duration::from_secs(5))]
    );
}

async fn fail(_: Event<ConfigMap>) -> anyhow::Result<Action> {
    Err(anyhow!("the disk is full")).context("no backup")
}

#[tokio::test]
async fn a_finalizers_anyhow_error_is_logged_with_each_cause_once() {
    type Maps = Arc<Api<ConfigMap>>;
    async fn returns(map: Arc<ConfigMap>, maps: Maps) -> Result<Action, finalizer::Error<Boxed<anyhow::Error>>> {
        finalizer(&maps, OURS, map, fail).await
    }
    async fn asks(map: Arc<ConfigMap>, maps: Maps) -> anyhow::Result<Action> {
        Ok(finalizer(&maps, OURS, map, async |event| fail(event).await).await?)
    }

    let (scene, _) = Scene::shared("anyhow-finalizers").await;
    let mut manager = scene.manager().await;
    let maps = Arc::new(Api::namespaced(manager.client(), scene.namespace));
    let named = |name| scene.feed().fields(&format!("metadata.name={name}"));
    manager.add(Controller::new("returns", named("returns"), returns, maps.clone()).backoff(HOUR, HOUR));
    manager.add(Controller::new("asks", named("asks"), asks, maps).backoff(HOUR, HOUR));
    let _running = scene.start(manager).await;
    for name in ["returns", "asks"] {
        scene.create_map(name, json!({})).await;
        let key = scene.queued(name, "retrying").await;
        assert_eq!(key["lastError"], "failed to apply object: no backup: the disk is full");
    }
}

#[tokio::test]
async fn a_finalizer_keeps_the_type_and_the_causes_of_any_error() {
    let (scene, _) = Scene::shared("finalizer-errors").await;
    let maps = Api::namespaced(scene.api.client.clone(), scene.namespace);
    let map = Arc::new(typed::<ConfigMap>(scene.create_map("a", json!({})).await));

    let error = finalizer(&maps, OURS, map.clone(), fail).await.unwrap_err();
    assert_eq!(error.to_string(), "failed to apply object: no backup: the disk is full");
    assert_eq!(anyhow::Error::from(error).root_cause().to_string(), "the disk is full");

    let boxed = finalizer(&maps, OURS, map.clone(), async |_| Err(BoxError::from("boxed"))).await;
    assert!(matches!(boxed, Err(finalizer::Error::ApplyFailed(Boxed(error))) if error.to_string() == "boxed"));
    let plain = finalizer(&maps, OURS, map, async |_| Err(std::fmt::Error)).await;
    assert!(matches!(plain, Err(kube::runtime::finalizer::Error::ApplyFailed(std::fmt::Error))));
}
