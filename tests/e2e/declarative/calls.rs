//! What the hooks are sent and when, and what is written to a parent.

use serde_json::{Value, json};
use warmlog_harness::{Api, eventually, until};

use super::stage::{Stage, children, map};
use crate::scene::{Scene, assert_has};

const NO_WRITES: [&str; 0] = [];

fn names(group: &Value) -> Vec<&str> {
    group.as_object().unwrap().keys().map(String::as_str).collect()
}

impl Stage {
    async fn call_where(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("a call to {path}"), async || self.hook.take(path).into_iter().find(&holds)).await
    }
}

#[tokio::test]
async fn a_call_has_the_controller_the_parent_and_its_children_by_name_in_each_version() {
    let mut stage = Stage::new("d-call").await;
    stage.manifest["spec"]["childResources"].as_array_mut().unwrap().push(children("apps/v1", "deployments", ""));
    let answer = json!({"children": [map("page", json!({"a": "1"}))], "status": {"ready": true}});
    stage.create("web", json!({"sync": answer})).await;
    for (version, name) in [("v1", "page"), ("v2", "d-call/page")] {
        stage.add_hook("sync", version);
        let run = stage.run().await;
        let call = stage.call_where("/sync", |call| call["parent"]["status"]["ready"] == true).await;
        let (parent, child) = (stage.synced("web").await, stage.child("configmaps/page").await);
        let expected = json!({
            "controller": stage.manifest, "parent": parent, "related": {}, "finalizing": false,
            "children": {"ConfigMap.v1": {name: child}, "Deployment.apps/v1": {}},
        });
        assert_eq!(call, expected);
        assert_eq!(parent["status"], json!({"ready": true, "observedGeneration": 1}));
        assert_eq!(child["metadata"]["labels"], json!({"controller-uid": parent["metadata"]["uid"]}));
        let owner = &child["metadata"]["ownerReferences"][0];
        assert_eq!((&owner["uid"], &owner["controller"]), (&parent["metadata"]["uid"], &json!(true)));
        run.stop().await;
        stage.hook.take("/sync");
    }
}

#[tokio::test]
async fn related_objects_start_a_feed_and_run_only_their_readers_even_after_a_restart() {
    let mut stage = Stage::new("d-related").await;
    stage.add_hook("customize", "v1");
    let rule = |name: &str| json!({"apiVersion": "apps/v1", "resource": "replicasets", "names": [name]});
    for name in ["one", "two"] {
        stage.create(name, json!({"customize": {"relatedResources": [rule(name)]}})).await;
    }
    stage.scene.create_set("one").await;
    let run = stage.run().await;
    let call = stage.call_where("/sync", |call| call["parent"]["metadata"]["name"] == "one").await;
    assert_eq!(names(&call["related"]["ReplicaSet.apps/v1"]), ["one"]);
    for name in ["one", "two"] {
        stage.synced(name).await;
    }
    assert_eq!(stage.writes_of_a_sweep(2).await, NO_WRITES);
    run.kill().await;

    stage.scene.create_set("two").await;
    stage.hook.take("/sync");
    let _run = stage.run().await;
    let calls = eventually("a call", async || Some(stage.hook.take("/sync")).filter(|calls| !calls.is_empty())).await;
    stage.scene.warmlog.settle().await;
    let calls = [calls, stage.hook.take("/sync")].concat();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| names(&call["related"]["ReplicaSet.apps/v1"]))), [["two"]]);
    assert_eq!(stage.scene.warmlog.feed("replicasets.apps").await["lists"], json!({"firstUse": 1}));
    let why = stage.scene.warmlog.text("why widgets.d-related.example.com two -n d-related").await;
    assert_has(&why, &["because it read", "POST hook:sync -> 200"]);
}

#[tokio::test]
async fn a_finalizer_stays_until_the_hook_says_that_it_is_done() {
    let mut stage = Stage::new("d-finalize").await;
    stage.add_hook("finalize", "v1");
    let _run = stage.run().await;
    let sync = json!({"children": [map("first", json!({})), map("last", json!({}))]});
    stage.create("web", json!({"sync": sync, "finalize": {"children": [map("last", json!({}))]}})).await;
    let finalizers = json!(["metacontroller.io/compositecontroller-demo"]);
    assert_eq!(stage.synced("web").await["metadata"]["finalizers"], finalizers);

    stage.scene.api.delete(&stage.url("web")).await;
    stage.until_child("configmaps/first", Value::is_null).await;
    assert_eq!(stage.call_where("/finalize", |_| true).await["finalizing"], true);
    assert_eq!(stage.synced("web").await["metadata"]["finalizers"], finalizers);
    assert!(stage.child("configmaps/last").await.is_object());
    stage.scene.api.patch(&stage.url("web"), json!({"spec": {"finalize": {"finalized": true}}})).await;
    until("the parent to go", async || stage.scene.api.find(&stage.url("web")).await.is_null()).await;
}

#[tokio::test]
async fn a_decorator_marks_and_attaches_to_what_it_selects_and_finalizes_what_leaves() {
    let mut stage = Stage::new("d-decorator").await;
    let mut parents = stage.manifest["spec"]["parentResource"].take();
    parents["labelSelector"] = json!({"matchLabels": {"tier": "web"}});
    parents["annotationSelector"] = json!({"matchExpressions": [{"key": "decorate", "operator": "Exists"}]});
    let mut others = parents.clone();
    others["labelSelector"]["matchLabels"]["tier"] = "cache".into();
    stage.manifest["kind"] = "DecoratorController".into();
    stage.manifest["spec"] =
        json!({"resources": [parents, others], "attachments": [children("v1", "configmaps", "InPlace")]});
    stage.add_hook("sync", "v1");
    stage.add_hook("finalize", "v1");
    let sync = json!({"attachments": [map("note", json!({}))], "labels": {"seen": "yes", "old": null}}).to_string();
    let spec = json!({"sync": sync, "finalize": {"attachments": []}});
    let (labels, annotations) = (json!({"tier": "web", "old": "x"}), json!({"decorate": ""}));
    stage.create_with(json!({"name": "unlabelled", "annotations": annotations}), spec.clone()).await;
    stage.create_with(json!({"name": "unannotated", "labels": labels}), spec.clone()).await;
    stage.create_with(json!({"name": "both", "labels": labels, "annotations": annotations}), spec).await;
    let _run = stage.run().await;

    let call = stage.call_where("/sync", |call| call["object"]["metadata"]["labels"]["seen"] == "yes").await;
    assert_eq!(call["object"]["metadata"]["labels"], json!({"tier": "web", "seen": "yes"}));
    assert_eq!(call["object"]["metadata"]["finalizers"], json!(["metacontroller.io/decoratorcontroller-demo"]));
    let note = &call["attachments"]["ConfigMap.v1"]["note"];
    assert_eq!(note["metadata"]["annotations"]["metacontroller.k8s.io/decorator-controller"], "demo");
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
    for name in ["unlabelled", "unannotated"] {
        assert!(stage.scene.api.get(&stage.url(name)).await["metadata"]["finalizers"].is_null());
    }

    stage.scene.api.patch(&stage.url("both"), json!({"metadata": {"annotations": null}})).await;
    stage.until_child("configmaps/note", Value::is_null).await;
    stage.scene.api.patch(&stage.url("both"), json!({"spec": {"finalize": {"finalized": true}}})).await;
    let finalizers = async || stage.scene.api.get(&stage.url("both")).await["metadata"]["finalizers"].take();
    until("the finalizer to go", async || finalizers().await.is_null()).await;
}

#[tokio::test]
async fn the_sooner_of_the_resyncs_is_a_timer_and_a_change_of_status_can_be_ignored() {
    let mut stage = Stage::new("d-resync").await;
    stage.manifest["spec"]["resyncPeriodSeconds"] = 7200.into();
    stage.manifest["spec"]["parentResource"]["ignoreStatusChanges"] = true.into();
    let _run = stage.run().await;
    for (name, seconds) in [("hourly", 3600), ("periodic", 86400)] {
        stage.create(name, json!({"sync": {"resyncAfterSeconds": seconds}})).await;
        stage.synced(name).await;
    }
    let hours = |key: &Value| {
        (crate::scene::time(&key["at"]).duration_since(jiff::Timestamp::now()).as_secs_f64() / 3600.0).round()
    };
    assert_eq!(Vec::from_iter(stage.scene.warmlog.items("queue").await.iter().map(hours)), [1.0, 2.0]);

    stage.hook.take("/sync");
    stage.scene.api.patch(&stage.url("hourly/status"), json!({"status": {"noise": 1}})).await;
    stage.answer("periodic", json!({})).await;
    let called = Vec::from_iter(stage.hook.take("/sync").iter().map(|call| call["parent"]["metadata"]["name"].clone()));
    assert_eq!(called, ["periodic"]);
}

#[tokio::test]
async fn a_status_that_the_server_prunes_or_keeps_in_the_object_is_written_once() {
    let (scene, _) = Scene::shared("d-status").await;
    let mut version = Api::widget_version(json!({}));
    let fields = json!({"observedGeneration": {"type": "integer"}, "ratio": {"type": "number"}, "mode": {"type": "string", "default": "auto"}});
    version["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({"type": "object", "properties": fields});
    scene.api.install_widgets_as("d-status.example.com", "Namespaced", version).await;
    let schema = "/openapi/v3/apis/d-status.example.com/v1";
    until("the schema", async || scene.api.try_text(schema).await.is_some()).await;
    let stage = Stage::of(scene).await;
    let _run = stage.run().await;
    stage.create("web", json!({"sync": r#"{"status": {"ratio": 1.0, "unknown": true}}"#})).await;
    let status = stage.synced("web").await["status"].take();
    assert_eq!(status, json!({"observedGeneration": 2, "ratio": 1, "mode": "auto"}));
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
}
