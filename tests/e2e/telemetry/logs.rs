//! Log lines, and the trace ids on them.

use serde_json::{Value, json};
use warmlog_harness::Answer;

use crate::scene::{Scene, assert_has, time};

#[tokio::test]
async fn a_failure_is_logged_with_the_trace_id_that_the_hook_got() {
    let (scene, _) = Scene::shared("trace-ids").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::With(500, "a \"quote\"\nand a line".into()));
    let flags = scene.controller("--backoff 1h..1h");
    let ids = async || {
        let header = scene.hook.traceparent(&scene.hook.next("a").await).unwrap();
        assert!(header.ends_with("-01"), "a hook would drop its own spans under {header}");
        Vec::from_iter(header.split('-').skip(1).take(2).map(String::from))
    };

    let mut run = scene.run_with(&flags, &[]).await;
    assert_has(&run.wait_for("attempt 1 failed").await, &[&format!("trace_id={}", ids().await[0])]);
    run.stop().await;

    let mut run = scene.run_with(&flags, &[("WARMLOG_LOG_FORMAT", "json")]).await;
    scene.touch("replicasets/a").await;
    let failure: Value = serde_json::from_str(&run.wait_for("attempt 2 failed").await).unwrap();
    assert_eq!(json!([failure["level"], [failure["trace_id"], failure["span_id"]]]), json!(["warn", ids().await]));
    for line in run.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert!(time(&line["time"]) > jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(line["trace_id"].is_string(), line["message"].as_str().unwrap().contains("attempt 2"), "{line}");
    }

    let refusal = scene.warmlog.refusal(&format!("run {flags} --log-format json")).await;
    assert_eq!(serde_json::from_str::<Value>(refusal.lines().last().unwrap()).unwrap()["level"], "error");
}
