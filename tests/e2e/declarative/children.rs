//! Making, changing, adopting and pruning children.

use serde_json::{Value, json};
use warmlog_harness::{Injection, until};

use super::stage::{Stage, children, map};
use crate::scene::{assert_has, reference};

const NO_WRITES: [&str; 0] = [];

fn controlled_by(parent: &Value) -> Value {
    let mut owner = reference(parent);
    owner["controller"] = true.into();
    owner["blockOwnerDeletion"] = true.into();
    json!([owner])
}

fn deployment(container: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container], "volumes": []}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

#[tokio::test]
async fn children_that_are_right_cost_no_write_whatever_the_server_makes_of_them() {
    let mut stage = Stage::new("d-settled").await;
    let kinds = [("apps/v1", "deployments"), ("v1", "services"), ("v1", "secrets")];
    stage.manifest["spec"]["childResources"] = kinds.map(|(version, it)| children(version, it, "InPlace")).into();
    let resources = json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}});
    let container = json!({"name": "app", "image": "app", "ports": [{"containerPort": 80}], "resources": resources});
    let metadata = json!({"name": "web"});
    let all = json!([
        deployment(container),
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"pin": "1234"}},
    ]);
    stage.create("web", json!({"sync": {"children": all}})).await;
    let run = stage.run().await;
    stage.synced("web").await;
    assert_eq!(stage.child("secrets/web").await["data"], json!({"pin": "MTIzNA=="}));
    stage.scene.api.patch(&stage.scene.url("deployments/web"), json!({"spec": {"replicas": 7}})).await;
    stage.scene.until_in_step("deployments").await;
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
    run.kill().await;

    let _run = stage.run().await;
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
    stage.scene.api.patch(&stage.scene.url("secrets/web"), json!({"data": {"pin": "MA=="}})).await;
    stage.until_child("secrets/web", |secret| secret["data"]["pin"] == "MTIzNA==").await;
    assert_eq!(stage.child("deployments/web").await["spec"]["replicas"], 7);
}

#[tokio::test]
async fn each_update_method_brings_a_change_in_its_own_way() {
    let mut stage = Stage::new("d-methods").await;
    let old = json!({"a": "1", "dropped": "1"});
    let new = json!({"a": "2"});
    for (method, name) in [("OnDelete", "lazy"), ("Recreate", "again"), ("InPlace", "same")] {
        stage.manifest["spec"]["childResources"] = json!([children("v1", "configmaps", method)]);
        let _run = stage.run().await;
        let path = format!("configmaps/{name}");
        stage.create(name, json!({"sync": {"children": [map(name, old.clone())]}})).await;
        let before = stage.until_child(&path, Value::is_object).await;
        stage.answer(name, json!({"children": [map(name, new.clone())]})).await;
        if method == "OnDelete" {
            assert_eq!(stage.child(&path).await, before);
            stage.scene.api.delete(&stage.scene.url(&path)).await;
        }
        let after = stage.until_child(&path, |child| child["data"] == new).await;
        assert_eq!(after["metadata"]["uid"] == before["metadata"]["uid"], method == "InPlace");
        stage.answer(name, json!({"children": []})).await;
        stage.until_child(&path, Value::is_null).await;
    }
}

#[tokio::test]
async fn a_pod_is_made_again_only_for_a_change_that_the_server_would_see() {
    let mut stage = Stage::new("d-recreate").await;
    stage.manifest["spec"]["childResources"] = json!([children("v1", "pods", "Recreate")]);
    let answer = |container: Value| {
        let spec = json!({"containers": [container]});
        json!({"children": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}]})
    };
    stage.create("web", json!({"sync": answer(json!({"name": "app", "image": "app:1"}))})).await;
    let _run = stage.run().await;
    let uid = stage.until_child("pods/web", Value::is_object).await["metadata"]["uid"].take();
    stage.answer("web", answer(json!({"name": "app", "image": "app:1", "imagePullPolicy": "IfNotPresent"}))).await;
    assert_eq!(stage.child("pods/web").await["metadata"]["uid"], uid);
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
    stage.answer("web", answer(json!({"name": "app", "image": "app:1", "args": ["immutable"]}))).await;
    let pod = stage.until_child("pods/web", |pod| pod["spec"]["containers"][0]["args"].is_array()).await;
    assert_ne!(pod["metadata"]["uid"], uid);
}

#[tokio::test]
async fn a_parent_adopts_orphans_that_match_releases_strays_and_leaves_those_of_others() {
    let mut stage = Stage::new("d-claims").await;
    stage.manifest["spec"]["generateSelector"] = false.into();
    let labelled = |name: &str| {
        let mut child = map(name, json!({}));
        child["metadata"]["labels"] = json!({"app": "web"});
        child
    };
    let mut foreign = labelled("foreign");
    foreign["metadata"]["ownerReferences"] = controlled_by(&stage.scene.create_set("other").await);
    let foreign = stage.scene.api.create(&stage.scene.url("configmaps"), foreign).await;
    let orphan = stage.scene.api.create(&stage.scene.url("configmaps"), labelled("orphan")).await;
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "sync": {"children": [labelled("orphan")]}});
    let parent = stage.create("web", spec).await;
    let _run = stage.run().await;
    stage.synced("web").await;
    let adopted = stage.child("configmaps/orphan").await["metadata"].take();
    assert_eq!((&adopted["uid"], &adopted["ownerReferences"]), (&orphan["metadata"]["uid"], &controlled_by(&parent)));
    assert_eq!(stage.child("configmaps/foreign").await, foreign);

    stage.scene.api.patch(&stage.scene.url("configmaps/orphan"), json!({"metadata": {"labels": null}})).await;
    let error = stage.failure("web").await["lastError"].take();
    assert_has(error.as_str().unwrap(), &["cannot create ConfigMap d-claims/orphan", "no child of this parent"]);
    assert!(stage.child("configmaps/orphan").await["metadata"]["ownerReferences"].is_null());
    stage.scene.api.delete(&stage.scene.url("configmaps/orphan")).await;
    stage.until_child("configmaps/orphan", |child| child["metadata"]["ownerReferences"].is_array()).await;
}

#[tokio::test]
async fn an_object_that_the_cache_has_not_seen_is_neither_taken_over_nor_deleted() {
    let stage = Stage::new("d-races").await;
    let run = stage.run().await;
    stage.create("web", json!({"sync": {"children": [map("old", json!({}))]}})).await;
    stage.synced("web").await;
    run.kill().await;
    // The cache of ConfigMaps catches up, and then falls behind.
    let _run = stage.run().await;
    stage.proxy.set_rule(|url| {
        let is_watch = url.contains("/configmaps?") && url.contains("watch=");
        is_watch.then_some(Injection::Silence)
    });
    stage.scene.warmlog.text("relist configmaps").await;
    stage.scene.feed_in("configmaps", "watching").await;
    stage.scene.api.delete(&stage.scene.url("configmaps/old")).await;
    let mut strangers = Vec::new();
    for name in ["old", "new"] {
        strangers
            .push(stage.scene.api.create(&stage.scene.url("configmaps"), map(name, json!({"by": "a user"}))).await);
    }
    stage.proxy.take_writes();
    let answer = json!({"children": [map("new", json!({"by": "the hook"}))]});
    stage.scene.api.patch(&stage.url("web"), json!({"spec": {"sync": answer}})).await;
    until("both writes to be tried", async || stage.proxy.take_writes().iter().any(|write| write.ends_with("/status")))
        .await;
    assert_eq!(stage.scene.api.items(&stage.scene.url("configmaps")).await.len(), 2);
    assert_eq!([stage.child("configmaps/old").await, stage.child("configmaps/new").await], *strangers);
}

#[tokio::test]
async fn children_that_metacontroller_made_are_taken_over_as_they_are() {
    let stage = Stage::new("d-switch").await;
    let wanted = map("page", json!({"a": "1", "dropped": "1"}));
    let parent = stage.create("web", json!({"sync": {"children": [wanted]}})).await;
    let mut made = wanted.clone();
    made["metadata"]["labels"] = json!({"controller-uid": parent["metadata"]["uid"]});
    made["metadata"]["annotations"] = json!({"metacontroller.k8s.io/last-applied-configuration": made.to_string()});
    made["metadata"]["ownerReferences"] = controlled_by(&parent);
    let made = stage.scene.api.create(&stage.scene.url("configmaps?fieldManager=metacontroller"), made).await;
    let _run = stage.run().await;
    stage.synced("web").await;
    assert_eq!(stage.child("configmaps/page").await, made);

    stage.answer("web", json!({"children": [map("page", json!({"a": "2"}))]})).await;
    let changed = stage.child("configmaps/page").await;
    assert_eq!((&changed["metadata"]["uid"], &changed["data"]), (&made["metadata"]["uid"], &json!({"a": "2"})));
    assert_eq!(Vec::from_iter(changed["metadata"]["annotations"].as_object().unwrap().keys()), ["warmlog/applied"]);
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);
}

#[tokio::test]
async fn what_admission_adds_to_a_child_does_not_make_it_wrong_and_an_invalid_answer_deletes_nothing() {
    let mut stage = Stage::new("d-admitted").await;
    stage.manifest["spec"]["childResources"] = ["pods", "services"].map(|it| children("v1", it, "Recreate")).into();
    let tolerating = |key| json!([{"key": key, "operator": "Exists"}]);
    let class =
        json!({"metadata": {"name": "d-admitted"}, "handler": "a", "scheduling": {"tolerations": tolerating("a")}});
    stage.scene.api.create("/apis/node.k8s.io/v1/runtimeclasses", class).await;
    let containers = json!([{"name": "app", "image": "app"}]);
    let spec = json!({"containers": containers, "runtimeClassName": "d-admitted", "tolerations": tolerating("b")});
    let ports = json!({"ports": [{"port": 80, "protocol": ""}]});
    let mut answer = json!({"children": [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": ports},
    ]});
    let _run = stage.run().await;
    stage.create("web", json!({"sync": answer})).await;
    stage.synced("web").await;
    let pod = stage.child("pods/web").await;
    assert_eq!(pod["spec"]["tolerations"].as_array().unwrap().len(), 4);
    assert_eq!(stage.writes_of_a_sweep(1).await, NO_WRITES);

    answer["children"][0]["metadata"]["labels"] = json!({"version": "1.0+build"});
    stage.answer("web", answer).await;
    assert_has(stage.failure("web").await["lastError"].as_str().unwrap(), &["cannot update Pod", "1.0+build"]);
    assert_eq!(stage.child("pods/web").await, pod);
}

#[tokio::test]
async fn an_atomic_map_that_another_writer_widens_is_put_back() {
    let mut stage = Stage::new("d-atomic").await;
    stage.manifest["spec"]["childResources"] = json!([children("networking.k8s.io/v1", "networkpolicies", "InPlace")]);
    let _run = stage.run().await;
    for (name, selector) in [("all", json!({})), ("some", json!({"matchLabels": {"a": "b"}}))] {
        let policy = json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": name}, "spec": {"podSelector": selector},
        });
        stage.create(name, json!({"sync": {"children": [policy]}})).await;
        stage.synced(name).await;
        let url = format!("/apis/networking.k8s.io/v1/namespaces/d-atomic/networkpolicies/{name}");
        stage.scene.api.patch(&url, json!({"spec": {"podSelector": {"matchLabels": {"only": "me"}}}})).await;
        until("the selector", async || stage.scene.api.get(&url).await["spec"]["podSelector"] == selector).await;
    }
    assert_eq!(stage.writes_of_a_sweep(2).await, NO_WRITES);
}
