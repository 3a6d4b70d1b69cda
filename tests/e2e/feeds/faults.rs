//! Answers that a healthy API server cannot be made to give, injected by a proxy in front of one.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use warmlog_harness::Injection;

use crate::scene::{Scene, assert_has};

/// The watches of a feed, and not the one that checks the right to watch.
fn is_feed_watch(url: &str) -> bool {
    url.contains("watch=true") && !url.ends_with("timeoutSeconds=1")
}

pub fn status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

pub fn on_next_watch(injection: Injection) -> impl FnMut(&str) -> Option<Injection> + Send {
    let mut injection = Some(injection);
    move |url| injection.take_if(|_| is_feed_watch(url))
}

#[tokio::test]
async fn only_a_version_that_the_server_lacks_leads_to_a_repair_or_a_list() {
    let (mut scene, _) = Scene::shared("refusals").await;
    scene.create_sets(&["a", "b"]).await;
    let proxy = scene.proxy().await;
    let args = scene.controller("--revision 1");
    let mut run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    scene.hook.take();

    let too_large = status(504, "Timeout: Too large resource version: 9, current: 1");
    let in_stream = |status| json!({"type": "ERROR", "object": status}).to_string();
    let answers = [
        (410, serde_json::to_string_pretty(&status(410, "too old")).unwrap(), Some("gap")),
        (410, "<html>gone</html>".into(), Some("gap")),
        (200, in_stream(status(410, "too old")), Some("gap")),
        (504, too_large.to_string(), Some("rewound")),
        (200, in_stream(too_large), Some("rewound")),
        (504, "<html>\n<h1>Gateway Timeout</h1>\n</html>".into(), None),
        (500, status(410, "the body is not the status").to_string(), None),
        (200, r#"{"type": "ADDED", "object": {"metad"#.into(), None),
    ];
    for (code, body, reason) in answers {
        let mut expected = scene.recoveries("pods").await;
        if let Some(reason) = reason {
            let count = &mut expected[if reason == "gap" { "repairs" } else { "lists" }][reason];
            *count = (count.as_u64().unwrap_or(0) + 1).into();
        }
        run.kill().await;
        scene.touch("pods/a-0").await;
        let mut inject = on_next_watch(Injection::Answer(code, None, body.clone()));
        proxy.set_rule(move |url| url.contains("/pods").then(|| inject(url)).flatten());

        run = scene.warmlog.run(&args).await;
        scene.warmlog.settle().await;
        assert_eq!(scene.recoveries("pods").await, expected, "{code} {body}");
        assert_eq!(scene.hook.take_names(), ["a"], "{code} {body}");
    }
}

#[tokio::test]
async fn a_429_is_retried_after_the_wait_that_it_asks_for_with_no_list() {
    let (mut scene, plane) = Scene::shared("throttled").await;
    let proxy = scene.proxy().await;
    let watches = Arc::new(Mutex::new(Vec::new()));
    let times = watches.clone();
    let mut inject = on_next_watch(Injection::Answer(429, Some(2), "<html>slow down</html>".into()));
    proxy.set_rule(move |url| {
        times.lock().unwrap().extend(is_feed_watch(url).then(Instant::now));
        inject(url)
    });
    let _run = scene.warmlog.run(&scene.watch("cm")).await;
    scene.create_config_maps(1).await;
    scene.until_in_step("configmaps").await;

    let watches = watches.lock().unwrap().clone();
    assert!(watches[1] - watches[0] >= Duration::from_secs(2));
    assert_eq!(plane.full_lists("/throttled/"), 1);
    assert_has(&scene.warmlog.text("status").await, &["429 Too Many Requests: <html>slow down</html>"]);
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_given_up_and_resumed_from_the_cursor() {
    let (mut scene, plane) = Scene::shared("silent").await;
    let proxy = scene.proxy().await;
    proxy.set_rule(on_next_watch(Injection::Silence));
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    let run = scene.warmlog.run(&scene.watch("cm --config c.yaml")).await;
    scene.create_config_maps(2).await;
    scene.until_in_step("configmaps").await;
    assert_has(&run.log(), &["went silent"]);
    assert_eq!(plane.full_lists("/silent/"), 1);
}

#[tokio::test]
async fn a_forbidden_group_on_a_server_without_aggregated_discovery_hides_nothing_else() {
    let (mut scene, _) = Scene::shared("old-discovery").await;
    scene.create_sets(&["a"]).await;
    let proxy = scene.proxy().await;
    proxy.set_rule(|url| match url {
        "/api" | "/apis" => Some(Injection::PlainJson),
        "/apis/batch/v1" => Some(Injection::Answer(403, None, status(403, "not for you").to_string())),
        _ => None,
    });
    assert_has(
        &scene.warmlog.refusal("run --watch jobs").await,
        &["no resource \"jobs\", unless it is in ", "batch/v1"],
    );
    let run = scene.warmlog.run(&scene.watch("po,rs")).await;
    assert_has(&run.log(), &["the API group batch/v1 cannot be used: the server answered 403 Forbidden: not for you"]);
    assert!(scene.is_in_step("replicasets").await);
}
