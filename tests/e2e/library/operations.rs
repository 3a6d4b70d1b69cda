//! Children, deletions, finalizers, scaling and the termination estimate, against other writers.

use std::convert::Infallible;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ObjectReference};
use kube::api::{DynamicObject, PropagationPolicy};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use warmlog::finalizer::Event;
use warmlog::{Action, OpError, finalizer};

use super::embedded::typed;
use crate::scene::{Scene, assert_has};

const OURS: &str = "example.com/ours";

impl Scene {
    async fn map(&self, name: &str) -> Arc<ConfigMap> {
        Arc::new(typed(self.api.get(&self.url(&format!("configmaps/{name}"))).await))
    }

    /// Runs the helper, and says which event it gave.
    async fn helper(&self, map: Arc<ConfigMap>, name: &str) -> Option<&'static str> {
        let api = Api::namespaced(self.api.client.clone(), self.namespace);
        let mut ran = None;
        let reconcile = async |event: Event<ConfigMap>| {
            ran = Some(if matches!(event, Event::Apply(_)) { "apply" } else { "cleanup" });
            Ok::<_, Infallible>(Action::await_change())
        };
        finalizer(&api, name, map, reconcile).await.unwrap();
        ran
    }
}

#[tokio::test]
async fn a_child_is_applied_under_its_owner_beside_other_managers() {
    let (scene, _) = Scene::shared("children").await;
    let owner = scene.create_deployment("owner").await;
    let rival = scene.create_deployment("rival").await;
    let ops = scene.ops();
    let child = |data| typed::<ConfigMap>(json!({"metadata": {"name": "child"}, "data": data}));
    let applied = ops.apply_child(&owner, &child(json!({"kept": "1", "dropped": "1"}))).await.unwrap();
    let mut reference = owner.controller_owner_ref(&()).unwrap();
    reference.block_owner_deletion = Some(true);
    assert_eq!((applied.namespace().unwrap(), applied.owner_references()), ("children".into(), [reference].as_slice()));

    scene.api.patch(&scene.url("configmaps/child"), json!({"data": {"kept": "drifted", "theirs": "1"}})).await;
    let again = child(json!({"kept": "1"}));
    let (first, second) = tokio::join!(ops.apply_child(&owner, &again), ops.apply_child(&owner, &again));
    assert_eq!(
        [json!(first.unwrap().data), json!(second.unwrap().data)],
        [(); 2].map(|()| json!({"kept": "1", "theirs": "1"}))
    );

    assert_eq!(
        ops.apply_child(&rival, &again).await.unwrap_err().to_string(),
        "ConfigMap child belongs to Deployment owner"
    );
    let theirs = scene.create_map("theirs", json!({"k": "1"})).await;
    assert!(matches!(
        ops.apply_child(&owner, &typed::<ConfigMap>(json!({"metadata": {"name": "theirs"}}))).await,
        Err(OpError::NotOurs(_))
    ));
    assert_eq!(scene.api.get(&scene.url("configmaps/theirs")).await, theirs);
    scene.api.patch(&scene.url("configmaps/child"), json!({"metadata": {"ownerReferences": null}})).await;
    assert_eq!(
        ops.apply_child(&rival, &again).await.unwrap().owner_references()[0].name,
        "rival",
        "its own orphan is adopted"
    );
    let elsewhere: ConfigMap = typed(json!({"metadata": {"name": "child", "namespace": "default"}}));
    assert_has(
        &ops.apply_child(&owner, &elsewhere).await.unwrap_err().to_string(),
        &["can own only objects in its namespace"],
    );
    assert!(matches!(
        ops.apply_child(&owner, &typed::<Namespace>(json!({"metadata": {"name": "x"}}))).await,
        Err(OpError::Invalid(_))
    ));
}

#[tokio::test]
async fn a_deletion_has_its_policy_and_spares_a_successor() {
    let (scene, _) = Scene::shared("deletions").await;
    let ops = scene.ops();
    // No garbage collector runs here, so the finalizer that stands for each policy stays.
    for (name, policy, held_by) in
        [("f", PropagationPolicy::Foreground, "foregroundDeletion"), ("o", PropagationPolicy::Orphan, "orphan")]
    {
        assert!(ops.delete(&scene.create_map(name, json!({})).await, policy).await.unwrap());
        assert_eq!(scene.map(name).await.finalizers(), [held_by]);
    }

    let read = scene.create_map("b", json!({})).await;
    let racing = join_all([(); 4].map(|()| ops.delete(&read, PropagationPolicy::Background))).await;
    assert_eq!(racing.into_iter().filter(|deleted| *deleted.as_ref().unwrap()).count(), 1);
    let successor = scene.create_map("b", json!({})).await;
    assert!(!ops.delete(&read, PropagationPolicy::Background).await.unwrap());
    assert_eq!(json!(scene.map("b").await.uid()), successor["metadata"]["uid"]);
}

#[tokio::test]
async fn controllers_add_and_remove_their_own_finalizers_at_once() {
    let (scene, _) = Scene::shared("finalizers").await;
    let read = scene.create_map("m", json!({})).await;
    let ops = scene.ops();
    let names = ["a", "a", "b", "c", "d", "e"].map(|name| format!("example.com/{name}"));
    assert!(join_all(names.iter().map(|name| ops.add_finalizer(&read, name))).await.into_iter().all(Result::unwrap));
    let held = async || {
        let mut held = scene.map("m").await.finalizers().to_vec();
        held.sort();
        held
    };
    assert_eq!(held().await, names[1..]);

    // Each works from the same stale copy, in which it has no finalizer at all.
    let (removed, added) = tokio::join!(
        join_all(names[..4].iter().map(|name| ops.remove_finalizer(&read, name))),
        ops.add_finalizer(&read, OURS)
    );
    assert!(removed.iter().all(Result::is_ok) && added.unwrap());
    assert_eq!(held().await, [&names[4], &names[5], OURS]);

    scene.api.delete(&scene.url("configmaps/m")).await;
    assert!(!ops.add_finalizer(&read, "example.com/late").await.unwrap());
    let terminating = scene.map("m").await;
    let cleanups = join_all([&names[4], &names[5], OURS].map(|name| scene.helper(terminating.clone(), name))).await;
    assert_eq!((cleanups, scene.api.try_text(&scene.url("configmaps/m")).await), (vec![Some("cleanup"); 3], None));

    ops.remove_finalizer(&terminating, OURS).await.unwrap();
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "m", "finalizers": [OURS]}})).await;
    ops.remove_finalizer(&terminating, OURS).await.unwrap();
    assert_eq!(held().await, [OURS], "a successor keeps its own");
}

#[tokio::test]
async fn in_a_foreground_deletion_the_helper_cleans_up_and_does_not_apply() {
    let (scene, _) = Scene::shared("foreground").await;
    let before = Arc::new(typed::<ConfigMap>(scene.create_map("m", json!({})).await));
    assert_eq!(scene.helper(before.clone(), OURS).await, Some("apply"));
    assert_eq!(scene.map("m").await.finalizers(), [OURS]);

    scene.ops().delete(&before, PropagationPolicy::Foreground).await.unwrap();
    let backs_off = async |_| Ok::<_, Infallible>(Action::backoff());
    let unscoped = finalizer(&Api::all(scene.api.client.clone()), OURS, scene.map("m").await, backs_off).await;
    assert_has(&unscoped.unwrap_err().to_string(), &["not for the object's namespace"]);
    finalizer(&Api::namespaced(scene.api.client.clone(), "foreground"), OURS, scene.map("m").await, backs_off)
        .await
        .unwrap();
    assert_eq!(scene.helper(before, OURS).await, Some("cleanup"), "even from a copy that is older than the deletion");
    assert_eq!(scene.map("m").await.finalizers(), ["foregroundDeletion"]);
    assert_eq!(scene.helper(scene.map("m").await, OURS).await, None);
}

#[tokio::test]
async fn anything_with_a_scale_subresource_scales_even_if_it_came_later() {
    let (scene, _) = Scene::shared("scaling").await;
    let deployment = scene.create_deployment("d").await.object_ref(&());
    let ops = scene.ops();
    let (zero, _) = tokio::join!(ops.set_replicas(&deployment, 0), scene.touch("deployments/d"));
    assert_eq!(
        (zero.unwrap().replicas, scene.api.get(&scene.url("deployments/d/scale")).await["spec"].clone()),
        (0, json!({}))
    );
    assert_eq!(
        ops.scale(&deployment).await.map(|scale| (scale.replicas, scale.selector)).unwrap(),
        (0, "app=d".into())
    );

    let map = typed::<ConfigMap>(scene.create_map("m", json!({})).await).object_ref(&());
    assert_eq!(ops.scale(&map).await.unwrap_err().to_string(), "ConfigMap has no scale subresource");
    scene.api.delete(&scene.url("deployments/d")).await;
    scene.create_deployment("d").await;
    assert!(matches!(ops.set_replicas(&deployment, 5).await, Err(OpError::Replaced)));

    let widget: ObjectReference =
        typed(json!({"apiVersion": "scaling.example.com/v1", "kind": "Widget", "namespace": "scaling", "name": "w"}));
    assert_has(
        &ops.scale(&widget).await.unwrap_err().to_string(),
        &["does not serve Widget in scaling.example.com/v1"],
    );
    scene.api.install_widgets("scaling.example.com", "Namespaced").await;
    let object = json!({"apiVersion": "scaling.example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"size": 2}});
    scene.api.create("/apis/scaling.example.com/v1/namespaces/scaling/widgets", object).await;
    assert!(matches!(ops.scale(&widget).await, Err(OpError::Unsupported(_))));

    let mut version = warmlog_harness::Api::widget_version(json!({}));
    version["subresources"] =
        json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    scene
        .api
        .patch(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.scaling.example.com",
            json!({"spec": {"versions": [version]}}),
        )
        .await;
    warmlog_harness::until("the subresource", async || ops.scale(&widget).await.is_ok_and(|scale| scale.replicas == 2))
        .await;
    ops.set_replicas(&widget, 7).await.unwrap();
    let scaled: DynamicObject = typed(scene.api.get("/apis/scaling.example.com/v1/namespaces/scaling/widgets/w").await);
    assert_eq!(scaled.data["spec"]["size"], 7);
}

#[tokio::test]
async fn the_termination_estimate_is_the_longest_grace_of_an_unfinished_pod() {
    let (scene, _) = Scene::shared("terminating").await;
    for (name, grace, phase) in
        [("short", 30, "Running"), ("long", 3000, "Pending"), ("done", 9000, "Succeeded"), ("failed", 9000, "Failed")]
    {
        let spec = json!({"terminationGracePeriodSeconds": grace, "containers": [{"name": "a", "image": "a"}]});
        scene.api.create(&scene.url("pods"), json!({"metadata": {"name": name}, "spec": spec})).await;
        scene.api.patch(&scene.url(&format!("pods/{name}/status")), json!({"status": {"phase": phase}})).await;
    }
    let estimate = async |namespace: Value| {
        scene.ops().termination_estimate(&typed(namespace)).await.unwrap().map(|left| left.as_secs().div_ceil(500))
    };
    assert_eq!(estimate(scene.api.get("/api/v1/namespaces/terminating").await).await, None);

    scene.api.delete("/api/v1/namespaces/terminating").await;
    let mut namespace = scene.api.get("/api/v1/namespaces/terminating").await;
    assert_eq!(estimate(namespace.clone()).await, Some(6));
    namespace["metadata"]["deletionTimestamp"] = json!(jiff::Timestamp::now() - std::time::Duration::from_secs(1000));
    assert_eq!(estimate(namespace.clone()).await, Some(4));
    scene.api.delete(&scene.url("pods/long")).await;
    assert_eq!(estimate(namespace).await, None);
}
