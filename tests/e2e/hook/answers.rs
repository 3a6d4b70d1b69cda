//! Related resources, terminal failures, messages and filters, for a hook that makes its own writes.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog_harness::{Answer, Responder, eventually, until};

use super::last_error;
use crate::scene::{Scene, assert_has, time};
use crate::store::secrets::{SECRET, raw_text};

fn names(call: &Value, group: &str) -> Vec<Value> {
    call["related"][group].as_array().into_iter().flatten().map(|object| object["metadata"]["name"].clone()).collect()
}

#[tokio::test]
async fn related_resources_come_from_the_config_and_from_answers_and_run_their_readers() {
    let (scene, _) = Scene::shared("plain-related").await;
    scene.create_sets(&["asks", "quiet"]).await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "common"}})).await;
    let rule = |resource, name| json!({"apiVersion": "v1", "resource": resource, "names": [name]});
    scene.hook.answer("asks", Answer::With(200, json!({"relatedResources": [rule("pods", "quiet-0")]}).to_string()));
    let controller = json!({"for": "rs", "hook": scene.hook.url, "related": [rule("configmaps", "common")]});
    fs::write(scene.warmlog.path("config.json"), json!({"controllers": [controller]}).to_string()).unwrap();
    let _run = scene.warmlog.run("-n plain-related --config config.json").await;
    assert_eq!(names(&scene.hook.next("quiet").await, "ConfigMap.v1"), ["common"]);
    until("a call with the pod", async || names(&scene.hook.next("asks").await, "Pod.v1") == ["quiet-0"]).await;
    scene.warmlog.settle().await;

    for (changed, readers) in [("pods/quiet-0", &["asks"][..]), ("configmaps/common", &["asks", "quiet"])] {
        scene.hook.take();
        scene.touch(changed).await;
        scene.hook.next("asks").await;
        scene.warmlog.settle().await;
        assert_eq!(scene.hook.take_names(), readers);
    }
}

#[tokio::test]
async fn a_terminal_failure_shows_its_message_with_secrets_masked_and_withholds_the_rest() {
    let (scene, _) = Scene::shared("plain-message").await;
    let owners = [crate::scene::reference(&scene.create_set("web").await)];
    let secret = json!({"metadata": {"name": "db", "ownerReferences": owners}, "data": {"key": SECRET[1]}});
    scene.api.create(&scene.url("secrets"), secret).await;
    let body = json!({"terminal": true, "message": format!("{} is refused", SECRET[0]), "trace": "fish-4f9"});
    scene.hook.answer("web", Answer::With(422, body.to_string()));
    let run = scene.warmlog.run(&scene.controller("--owns secrets")).await;
    assert_eq!(last_error(&scene).await, "the hook answered 422 Unprocessable Entity: [masked:db:key] is refused");
    assert_eq!(scene.warmlog.items("queue").await[0]["state"], "failed");
    assert!(!run.log().contains("fish-4f9"));
    run.stop().await;
    assert!(!raw_text(&scene).contains("fish-4f9"));
}

#[tokio::test]
async fn retry_after_replaces_the_backoff() {
    let (scene, _) = Scene::shared("plain-retry").await;
    scene.create_set("web").await;
    let hook = Responder::start(|_, _| (http::StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "86400")])).await;
    let _run = scene.warmlog.run(&format!("-n plain-retry --for rs --hook {}", hook.url)).await;
    last_error(&scene).await;
    assert_eq!(time(&scene.warmlog.items("queue").await[0]["at"]).duration_since(Timestamp::now()).as_hours(), 23);
}

#[tokio::test]
async fn a_generation_filter_passes_only_changes_of_the_spec_and_an_unknown_field_is_warned_of_once() {
    let (scene, _) = Scene::shared("plain-generation").await;
    scene.create_sets(&["web", "other"]).await;
    scene.hook.answer("web", Answer::With(200, json!({"requeueAfter": 5}).to_string()));
    let run = scene.warmlog.run(&scene.controller("--on-generation-change")).await;
    scene.warmlog.settle().await;
    scene.hook.take();
    scene.touch("replicasets/other").await;
    scene.api.patch(&scene.url("replicasets/web"), json!({"spec": {"replicas": 2}})).await;
    let names = eventually("a call", async || Some(scene.hook.take_names()).filter(|names| !names.is_empty())).await;
    scene.warmlog.settle().await;
    assert_eq!([names, scene.hook.take_names()].concat(), ["web"]);
    assert_eq!(run.log().matches("unknown field `requeueAfter`").count(), 1, "{}", run.log());

    let refusal = scene.warmlog.refusal(&format!("replay --hook {}", scene.hook.url)).await;
    assert_has(&refusal, &["a plain hook makes its own writes"]);
    assert!(scene.hook.take().is_empty());
}
