//! Answers and manifests that are wrong.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog_harness::eventually;

use super::stage::{Stage, children, map};
use crate::scene::{assert_has, time};

#[tokio::test]
async fn a_bad_answer_writes_and_deletes_nothing_and_names_its_field_in_the_queue_in_why_and_in_an_event() {
    let stage = Stage::new("d-bad").await;
    let good = map("good", json!({}));
    let beside = |bad: Value| json!({"children": [good, bad]}).to_string();
    let named = |kind: &str, metadata: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    let cases = [
        (beside(named("Pod", json!({"name": "a"}))), "children[1].kind: the controller does not declare Pod"),
        (beside(named("ConfigMap", json!({"name": "a", "namespace": "default"}))), "children[1].metadata.namespace"),
        (beside(named("ConfigMap", json!({"generateName": "a"}))), "children[1].metadata.name"),
        (beside(json!(7)), "children[1]: invalid type"),
        (json!({"childern": [good]}).to_string(), "childern: it is an unknown field, and `children` is missing"),
        (json!({"children": {}}).to_string(), "children: invalid type"),
        (json!({"children": [], "status": "fine"}).to_string(), "status: invalid type"),
        ("<html>".into(), "it is not JSON"),
        ("null".into(), "it is not a JSON object"),
    ];
    let _run = stage.run().await;
    for (number, (answer, error)) in cases.iter().enumerate() {
        let name = format!("case-{number}");
        stage.create(&name, json!({"sync": {"children": [map(&name, json!({}))]}})).await;
        stage.synced(&name).await;
        stage.proxy.take_writes();
        stage.scene.api.patch(&stage.url(&name), json!({"spec": {"sync": answer}})).await;
        assert_has(stage.failure(&name).await["lastError"].as_str().unwrap(), &["the sync hook's answer", error]);
        assert_eq!(stage.proxy.take_writes(), ["POST /api/v1/namespaces/d-bad/events"]);
        assert_has(
            &stage.scene.warmlog.text(&format!("why widgets.d-bad.example.com {name} -n d-bad")).await,
            &[error],
        );
        let events =
            stage.scene.api.items(&stage.scene.url(&format!("events?fieldSelector=involvedObject.name={name}"))).await;
        assert_has(&json!(events).to_string(), &["SyncError", "Warning", error]);
    }
}

#[tokio::test]
async fn a_child_that_the_server_refuses_holds_up_neither_the_others_nor_the_status() {
    let stage = Stage::new("d-refused").await;
    let _run = stage.run().await;
    let answer = json!({"children": [map("bad", json!({"no spaces": ""})), map("good", json!({}))]});
    stage.create("web", json!({"sync": answer})).await;
    stage.synced("web").await;
    let error = stage.failure("web").await["lastError"].take();
    assert_has(error.as_str().unwrap(), &["cannot create ConfigMap d-refused/bad", "422", "no spaces"]);
    assert!(stage.child("configmaps/good").await.is_object());
}

#[tokio::test]
async fn a_429_waits_as_long_as_the_hook_asks_and_is_no_event() {
    let stage = Stage::new("d-throttled").await;
    let _run = stage.run().await;
    stage.create("web", json!({"code": 429, "retryAfter": "86400"})).await;
    let wait = time(&stage.failure("web").await["at"]).duration_since(Timestamp::now());
    assert_eq!(wait.as_hours(), 23);
    assert_eq!(stage.proxy.take_writes(), [""; 0]);
}

#[tokio::test]
async fn a_related_resource_that_is_not_served_or_not_allowed_fails_only_its_parent() {
    let mut stage = Stage::new("d-unrelated").await;
    stage.add_hook("customize", "v1");
    let _run = stage.run().await;
    let cases = [
        (
            "typo",
            json!({"apiVersion": "v1", "resource": "secrest"}),
            "cannot watch secrest.v1: the server has no such resource",
        ),
        ("far", json!({"apiVersion": "v1", "resource": "configmaps", "namespace": "default"}), "needs version v2"),
        ("all", json!({"apiVersion": "v1", "resource": "configmaps", "name": "a"}), "unknown field `name`"),
    ];
    for (name, rule, error) in cases {
        stage.create(name, json!({"customize": {"relatedResources": [rule]}})).await;
        assert_has(stage.failure(name).await["lastError"].as_str().unwrap(), &["relatedResources", error]);
    }
    stage.create("fine", json!({})).await;
    stage.synced("fine").await;
    assert_eq!(stage.scene.warmlog.text(&format!("replay --hook {}", stage.hook.url)).await, "");
}

#[tokio::test]
async fn a_manifest_that_cannot_be_followed_stops_the_start() {
    let mut stage = Stage::new("d-manifest").await;
    stage.manifest["spec"]["childResources"] = json!([children("v1", "pods", "RollingRecreate")]);
    let refusal = stage.scene.warmlog.refusal(&format!("run {}", stage.flags())).await;
    assert_has(&refusal, &["controller.json: CompositeController demo", "updateStrategy.method RollingRecreate"]);
    fs::write(stage.scene.warmlog.path("other.yaml"), "apiVersion: v1\nkind: Service\n---\n").unwrap();
    assert_has(&stage.scene.warmlog.refusal("run --controller other.yaml").await, &["has no CompositeController"]);
    assert!(!stage.scene.warmlog.store().exists());
}

#[tokio::test]
async fn a_config_file_names_manifests_among_other_documents_as_an_editor_saves_them() {
    let stage = Stage::new("d-config").await;
    let path = |name| stage.scene.warmlog.path(name);
    fs::create_dir(path("etc")).unwrap();
    let documents = format!("\u{feff}# An operator\n---\nkind: Service\n---\n{}\n---\n", stage.manifest);
    fs::write(path("etc/all.yaml"), documents.replace('\n', "\r\n")).unwrap();
    let config = "namespaces: [d-config]\ncontrollers:\n  - file: all.yaml\n    backoff: 2h..2h\n";
    fs::write(path("etc/warmlog.yaml"), config).unwrap();
    let _run = stage.scene.warmlog.run("--config etc/warmlog.yaml").await;
    stage.create("web", json!({"code": 500, "sync": {"message": "out of cheese"}})).await;
    let failure = stage.failure("web").await;
    assert_eq!(failure["lastError"], "the sync hook answered 500 Internal Server Error: out of cheese");
    assert!(time(&failure["at"]).duration_since(Timestamp::now()).as_mins() > 90);
    let events = stage.scene.url("events");
    let event = eventually("an Event", async || stage.scene.api.items(&events).await.pop()).await;
    assert_eq!(event["message"], failure["lastError"]);
}
