//! What the command sends to a collector, and what it does when there is none.

use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use warmlog_harness::{Answer, free_port, until};

use super::collector::{Collector, attributes, error, hex, is_child, named, pick};
use crate::scene::{Scene, assert_has};
use crate::store::secrets::SECRET;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";
const SOON: [(&str, &str); 2] = [("OTEL_BSP_SCHEDULE_DELAY", "50"), ("OTEL_METRIC_EXPORT_INTERVAL", "200")];

fn triggers(span: &Span) -> Value {
    let trigger = |event| {
        let event = attributes(event);
        json!([event["way"], event["resource"], event["name"]])
    };
    span.events.iter().map(|event| trigger(&event.attributes)).collect()
}

#[tokio::test]
async fn an_attempt_is_a_span_with_its_triggers_and_the_hook_is_told_of_it() {
    let (scene, _) = Scene::shared("traced").await;
    let collector = Collector::start("http/protobuf").await;
    scene.create_sets(&["a"]).await;
    let flags = scene.controller("--name web --revision 1 --backoff 1h..1h");
    let run = scene.run_with(&flags, &[(ENDPOINT, &collector.url), SOON[0]]).await;
    let swept = scene.hook.next("a").await;
    scene.warmlog.settle().await;

    scene.warmlog.text("pause web").await;
    for (resource, name) in [("pods", "a-0"), ("replicasets", "a")] {
        scene.touch(&format!("{resource}/{name}")).await;
        scene.until_in_step(resource).await;
    }
    scene.hook.answer("a", Answer::With(500, "out of stock".into()));
    scene.warmlog.text("resume web").await;
    let failed = scene.hook.next("a").await;
    until("both attempts", async || collector.spans().iter().filter(|span| span.name == "attempt web").count() == 2)
        .await;
    run.stop().await;

    let spans = collector.spans();
    let span_of = |call: &Value| {
        let span = spans.iter().find(|span| attributes(&span.attributes)["position"] == call["position"]).unwrap();
        let header = format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id));
        assert_eq!((scene.hook.traceparent(call), span.parent_span_id.len()), (Some(header), 0));
        span
    };
    let swept = span_of(&swept);
    let failed = span_of(&failed);
    let names = "controller resource namespace name attempt queue.lane triggers result";
    assert_eq!(pick(swept, names), json!(["web", "replicasets.apps", "traced", "a", 1, "sweep", 1, "success"]));
    assert_eq!((triggers(swept), error(swept)), (json!([["sweep", null, null]]), None));
    assert_eq!(pick(failed, names), json!(["web", "replicasets.apps", "traced", "a", 1, "change", 2, "error"]));
    assert_eq!(triggers(failed), json!([["owned", "pods", "a-0"], ["itself", "replicasets.apps", "a"]]));
    assert_has(error(failed).unwrap(), &["500", "out of stock"]);
    let since_trigger = (failed.start_time_unix_nano - failed.events[0].time_unix_nano) as f64 / 1e9;
    assert!((pick(failed, "queue.wait_seconds")[0].as_f64().unwrap() - since_trigger).abs() < 1e-6);
    assert_ne!(swept.trace_id, failed.trace_id);

    assert_eq!(pick(named(&spans, "restore"), "objects"), json!([0]));
    let list = named(&spans, "list pods");
    assert!(is_child(list, named(&spans, "catch up pods")));
    assert_eq!((pick(list, "reason namespace objects"), error(list)), (json!(["firstUse", "traced", 1]), None));
}

#[tokio::test]
async fn a_restart_restores_and_catches_up_with_no_list() {
    let (scene, _) = Scene::shared("traced-restart").await;
    let collector = Collector::start("http/protobuf").await;
    scene.create_config_maps(3).await;
    scene.run_with(&scene.watch("cm"), &[]).await.stop().await;
    scene.touch("configmaps/map-0001").await;
    let run = scene.run_with(&scene.watch("cm"), &[(ENDPOINT, &collector.url), SOON[0], SOON[1]]).await;
    let maps = json!({"resource": "configmaps"});
    until("the resume", async || collector.value("warmlog_feed_resumes_total", &maps) == Some(1.0)).await;
    until("the span", async || collector.spans().len() >= 2).await;
    run.stop().await;

    let spans = collector.spans();
    assert_eq!(pick(named(&spans, "restore"), "objects"), json!([3]));
    assert_eq!((pick(named(&spans, "catch up configmaps"), "objects changes"), spans.len()), (json!([3, 1]), 2));
}

#[tokio::test]
async fn both_protocols_carry_metrics_and_the_exit_sends_what_is_left() {
    for (namespace, protocol) in [("by-http", "http/protobuf"), ("by-grpc", "grpc")] {
        let (scene, _) = Scene::shared(namespace).await;
        let collector = Collector::start(protocol).await;
        scene.create_sets(&["a", "b"]).await;
        let variables = [
            (ENDPOINT, collector.url.as_str()),
            (PROTOCOL, protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "tenant=blue"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop,zone=west"),
            ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "3600000"),
        ];
        let run = scene.run_with(&scene.controller("--name web"), &variables).await;
        scene.warmlog.settle().await;
        assert!(collector.everything().is_empty());
        run.stop().await;

        let count = |result| {
            collector.value("controller_runtime_reconcile_total", &json!({"controller": "web", "result": result}))
        };
        assert_eq!(["success", "error"].map(count), [Some(2.0), Some(0.0)], "{protocol}");
        assert_eq!(collector.spans().iter().filter(|span| span.name == "attempt web").count(), 2);
        let resource = attributes(&collector.metrics()[0].resource.as_ref().unwrap().attributes);
        assert_eq!(json!([resource["service.name"], resource["zone"]]), json!(["shop", "west"]));
        assert_has(&collector.everything(), &[r#""tenant": "blue""#]);
    }
}

#[tokio::test]
async fn work_goes_on_and_the_process_ends_whatever_the_collector_does() {
    let (scene, _) = Scene::shared("dead-collector").await;
    scene.create_sets(&["a"]).await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for port in [silent.local_addr().unwrap().port(), free_port()] {
        let url = format!("http://127.0.0.1:{port}");
        // Longer than any test waits, and a queue that overflows at once.
        let patient = ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        let variables = [(ENDPOINT, url.as_str()), patient, ("OTEL_BSP_MAX_QUEUE_SIZE", "2"), SOON[0], SOON[1]];
        let mut run = scene.run_with(&scene.controller(""), &variables).await;
        let is_silent = port == silent.local_addr().unwrap().port();
        let _held = if is_silent { Some(silent.accept().await.unwrap()) } else { None };
        for _ in 0..8 {
            scene.hook.next("a").await;
            scene.touch("replicasets/a").await;
        }
        scene.hook.next("a").await;
        if !is_silent {
            assert_has(&run.wait_for("cannot export traces").await, &[&port.to_string(), "refused"]);
            assert_eq!(run.log().matches("cannot export traces").count(), 1);
        }
        run.stop().await;
    }
}

#[tokio::test]
async fn nothing_is_exported_when_the_sdk_is_off_or_a_setting_is_bad() {
    let (scene, _) = Scene::shared("unexported").await;
    let collector = Collector::start("http/protobuf").await;
    scene.create_sets(&["a"]).await;
    let run = scene.run_with(&scene.controller(""), &[(ENDPOINT, &collector.url), ("OTEL_SDK_DISABLED", "true")]).await;
    assert_eq!(scene.hook.traceparent(&scene.hook.next("a").await), None);
    run.stop().await;

    let run = scene.run_with(&scene.controller(""), &[(ENDPOINT, &collector.url), (PROTOCOL, "http/json")]).await;
    assert_has(&run.log(), &["not exporting traces: OTEL_EXPORTER_OTLP_PROTOCOL", "only http/protobuf and grpc"]);
    scene.hook.next("a").await;
    run.stop().await;
    assert_eq!(collector.everything(), "");
}

#[tokio::test]
async fn a_secret_that_a_hook_quotes_reaches_no_span_and_no_log() {
    let (scene, _) = Scene::shared("traced-secret").await;
    let collector = Collector::start("http/protobuf").await;
    let metadata = json!({"name": "login", "annotations": {"note": SECRET[0]}});
    scene.api.create(&scene.url("secrets"), json!({"metadata": metadata, "stringData": {"key": SECRET[0]}})).await;
    scene.hook.answer("login", Answer::With(500, SECRET.join(" ")));
    let flags = format!("-n traced-secret --for secrets --hook {} --log-format json", scene.hook.url);
    let mut run =
        scene.run_with(&flags, &[(ENDPOINT, &collector.url), SOON[0], SOON[1], ("WARMLOG_LOG", "warmlog=debug")]).await;
    run.wait_for("attempt 1 failed").await;
    until("the span", async || collector.everything().contains("attempt secret")).await;
    let log = run.log();
    run.stop().await;

    assert_has(error(named(&collector.spans(), "attempt secret")).unwrap(), &["withheld"]);
    let shown = collector.everything() + &log;
    assert!(shown.contains("login") && SECRET.iter().all(|secret| !shown.contains(secret)));
}

#[tokio::test]
async fn an_attempt_that_a_stop_cuts_off_is_still_exported() {
    let (scene, _) = Scene::shared("traced-stop").await;
    let collector = Collector::start("http/protobuf").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::Later);
    let mut run = scene.run_with(&scene.controller("--name web"), &[(ENDPOINT, &collector.url)]).await;
    scene.hook.next("a").await;
    run.send_sigterm().await;
    run.wait_for("stopping; running attempts").await;
    run.send_sigterm().await;
    let line = run.wait_for("the attempt was cut off by a stop").await;
    assert!(run.exit().await.success());

    let spans = collector.spans();
    let attempt = named(&spans, "attempt web");
    assert_eq!((pick(attempt, "result"), error(attempt)), (json!(["abandoned"]), None));
    assert_has(&line, &[&hex(&attempt.trace_id)]);
}

#[tokio::test]
async fn a_collector_with_a_private_authority_is_trusted_only_with_its_certificate() {
    for (namespace, protocol) in [("private-http", "http/protobuf"), ("private-grpc", "grpc")] {
        let (scene, _) = Scene::shared(namespace).await;
        let collector = Collector::start_with_tls(protocol, &scene.warmlog.path("ca.pem")).await;
        let mut variables = vec![(ENDPOINT, collector.url.as_str()), (PROTOCOL, protocol), SOON[0]];
        let mut run = scene.run_with(&scene.watch("pods"), &variables).await;
        run.wait_for("cannot export traces").await;
        run.stop().await;
        assert_eq!(collector.everything(), "");

        variables.push(("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem"));
        let run = scene.run_with(&scene.watch("pods"), &variables).await;
        until("the restore's span", async || collector.spans().iter().any(|span| span.name == "restore")).await;
        run.stop().await;
    }
}

#[tokio::test]
async fn a_handshake_that_stalls_is_reported_and_tried_again() {
    for (namespace, protocol) in [("stalled-http", "http/protobuf"), ("stalled-grpc", "grpc")] {
        let (scene, _) = Scene::shared(namespace).await;
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", silent.local_addr().unwrap());
        let metrics_alone = ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", url.as_str());
        let variables = [metrics_alone, (PROTOCOL, protocol), ("OTEL_EXPORTER_OTLP_TIMEOUT", "300"), SOON[1]];
        let mut run = scene.run_with(&scene.watch("pods"), &variables).await;
        let _first = silent.accept().await.unwrap();
        run.wait_for("cannot export metrics").await;
        assert!(tokio::time::timeout(warmlog_harness::patience(), silent.accept()).await.is_ok());
        run.stop().await;
    }
}
