//! `tree`.

use serde_json::json;
use warmlog_harness::until;

use super::column;
use crate::scene::{Scene, assert_has, reference};

#[tokio::test]
async fn a_tree_has_owners_that_are_gone_and_what_holds_up_a_deletion() {
    let (scene, _) = Scene::shared("family").await;
    let set = scene.create_set("web").await;
    let gone = scene.create_set("gone").await;
    let pod = scene.create_pod("web-0", &set).await;
    let mut blocking = reference(&set);
    blocking["blockOwnerDeletion"] = true.into();
    let unrecorded = json!({"apiVersion": "example.com/v1", "kind": "Thing", "name": "far", "uid": "u"});
    let metadata =
        json!({"finalizers": ["example.com/hold"], "ownerReferences": [blocking, reference(&gone), unrecorded]});
    scene.api.patch(&scene.url("pods/web-0"), json!({"metadata": metadata})).await;
    // References may go round.
    scene.api.patch(&scene.url("replicasets/web"), json!({"metadata": {"ownerReferences": [reference(&pod)]}})).await;
    let _run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    let before = scene.position().await;
    scene.api.delete(&scene.url("replicasets/gone")).await;
    scene.api.patch(&scene.url("replicasets/web"), json!({"metadata": {"finalizers": ["foregroundDeletion"]}})).await;
    scene.api.delete(&scene.url("replicasets/web")).await;
    scene.api.delete(&scene.url("pods/web-0")).await;
    scene.until_in_step("pods").await;
    scene.until_in_step("replicasets").await;

    let states = async |at: &str| {
        column(&scene.warmlog.json(&format!("tree pod web-0 -n family {at}")).await["object"]["owners"], "state")
    };
    assert_eq!(states(&format!("--at {before}")).await, json!(["present", "present", "notRecorded"]));
    assert_eq!(states("").await, json!(["present", "gone", "notRecorded"]));
    assert_has(
        &scene.warmlog.text("tree rs web -n family").await,
        &[
            "ReplicaSet/web in family  being deleted",
            "held by foregroundDeletion",
            "held by example.com/hold",
            "its owner's deletion waits for it",
            "ReplicaSet/gone  no longer exists",
        ],
    );
}

#[tokio::test]
async fn a_terminating_namespace_shows_what_is_left_and_for_how_long() {
    let (scene, _) = Scene::shared("ending").await;
    let spec = json!({"terminationGracePeriodSeconds": 3600, "containers": [{"name": "app", "image": "app"}]});
    scene.api.create(&scene.url("pods"), json!({"metadata": {"name": "slow"}, "spec": spec})).await;
    scene
        .api
        .create(&scene.url("configmaps"), json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}))
        .await;
    let _run = scene.warmlog.run(&scene.watch("pods,cm,ns")).await;
    assert!(scene.warmlog.json("tree ns ending").await["termination"].is_null());
    scene.api.delete("/api/v1/namespaces/ending").await;
    until("the deletion", async || scene.warmlog.json("tree ns ending").await["termination"].is_object()).await;

    let termination = scene.warmlog.json("tree ns ending").await["termination"].take();
    assert_eq!(column(&termination["remaining"], "resource"), json!(["configmaps", "pods"]));
    assert!((3000..=3600).contains(&termination["estimateSeconds"].as_u64().unwrap()));
    assert_has(
        &scene.warmlog.text("tree ns ending").await,
        &[
            "held by kubernetes",
            "ConfigMap/held  finalizers: example.com/hold",
            "1 pods",
            "of their grace periods left",
        ],
    );
}
