//! Rights that are taken away from a running process, and given back.

use std::fs;

use serde_json::json;

use crate::scene::{Scene, assert_has, rule};

#[tokio::test]
async fn a_controller_waits_while_a_right_is_gone_and_then_runs_what_it_missed() {
    let (mut scene, plane) = Scene::shared("rights-withdrawn").await;
    scene.create_sets(&["a", "b", "c"]).await;
    let pods = rule("", "pods", &["list", "watch"]);
    let sets = rule("apps", "replicasets", &["list", "watch"]);
    scene.sign_in(plane, json!({"token": scene.account("narrow", json!([pods, sets])).await}));
    // The server checks a watch's rights only when it begins.
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    let run = scene.warmlog.run(&scene.controller("--revision 1 --notify-removed --config c.yaml")).await;
    scene.warmlog.settle().await;
    scene.hook.take();

    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/rights-withdrawn/roles/narrow";
    scene.api.patch(role, json!({"rules": [sets]})).await;
    assert_has(scene.feed_in("pods", "retrying").await["lastError"]["message"].as_str().unwrap(), &["403"]);
    scene.api.delete(&scene.url("pods/a-0")).await;
    scene.touch("replicasets/b").await;
    scene.until_in_step("replicasets").await;
    let status = scene.warmlog.json("status").await;
    assert_eq!(json!([status["controllers"][0]["state"], status["controllers"][0]["due"]]), json!(["waiting", 1]));
    assert_eq!(scene.hook.take_names(), [""; 0]);

    scene.api.patch(role, json!({"rules": [pods, sets]})).await;
    assert_eq!(scene.hook.next("a").await["owned"]["Pod.v1"], json!([]));
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), ["b"]);
    assert!(scene.is_in_step("pods").await);
    run.stop().await;
}
