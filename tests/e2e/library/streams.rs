//! Streams of triggers and of results, reads that tolerate a bad object, and the kinds of errors.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::Selector;
use serde_json::json;
use warmlog::{Action, CacheError, Controller, ErrorKind, Feed, Manager, ObjectRef};

use super::embedded::Gadget;
use crate::scene::{Scene, assert_has, rule};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn streams_trigger_keys_and_tell_of_each_result_until_the_manager_stops() {
    let (scene, _) = Scene::shared("streams").await;
    scene.create_sets(&["fails", "panics", "works"]).await;
    let reconcile = async |set: Arc<ReplicaSet>, _: Arc<()>| match set.name_any().as_str() {
        "works" => Ok(Action::requeue(HOUR)),
        "fails" => Err("it will not"),
        _ => panic!("it cannot"),
    };
    let (one, ones) = mpsc::unbounded();
    let (all, alls) = mpsc::unbounded();
    let mut manager = scene.manager().await;
    let controller = Controller::new("sets", scene.feed(), reconcile, Arc::new(())).concurrency(1).backoff(HOUR, HOUR);
    let results = manager.add(controller.reconcile_on(ones).reconcile_all_on(alls)).results();
    let mut results =
        results.map(|(set, result)| (set.name, result.map_err(|error| (error.kind(), error.to_string()))));
    let running = scene.start(manager).await;

    let failed = |name: &str, error: &str| Some((name.into(), Err((ErrorKind::Reconcile, error.into()))));
    let works = Some(("works".into(), Ok(Action::requeue(HOUR))));
    assert_eq!(results.next().await, failed("fails", "it will not"));
    assert_eq!(results.next().await, failed("panics", "the reconciler panicked: it cannot"));
    assert_eq!(results.next().await, works);
    one.unbounded_send(ObjectRef::new("fails").within("streams")).unwrap();
    assert_eq!(results.next().await, failed("fails", "it will not"));
    all.unbounded_send(()).unwrap();
    assert_eq!(results.next().await, works, "a sweep cuts no backoff short");
    running.shutdown().await.unwrap();
    assert_eq!(results.next().await, None);
}

#[tokio::test]
async fn a_read_can_give_the_objects_that_decode_beside_the_errors_of_the_rest() {
    let (scene, _) = Scene::shared("decodable").await;
    for (name, size) in [("a", 1), ("b", -5), ("c", 3)] {
        scene.create_gadget(name, json!({"size": size})).await;
    }
    let mut manager = scene.manager().await;
    let gadgets = manager.cache(scene.feed::<Gadget>());
    let _running = scene.start(manager).await;
    assert!(matches!(gadgets.state(), Err(CacheError::Decode(_))));
    let (found, errors) = gadgets.select_decodable(None, &Selector::default()).unwrap();
    assert_eq!((Vec::from_iter(found.iter().map(|gadget| gadget.spec.size)), errors.len()), (vec![1, 3], 1));
    assert_has(&errors[0].to_string(), &["Gadget decodable/b", "spec.size"]);
}

#[tokio::test]
async fn a_program_can_tell_the_errors_of_a_start_apart() {
    let (mut scene, plane) = Scene::shared("kinds").await;
    let kind = async |scene: &Scene, set_up: fn(&mut Manager)| {
        let mut manager = scene.manager().await;
        set_up(&mut manager);
        manager.start().await.unwrap_err().kind()
    };
    let pods = |manager: &mut Manager| drop(manager.cache(Feed::<Pod>::all()));
    let unknown = |manager: &mut Manager| {
        manager.cache(Feed::<DynamicObject>::all_with(ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pud"))));
    };
    assert_eq!(
        kind(&scene, |manager| drop(manager.cache(Feed::<Pod>::all().labels("a b")))).await,
        ErrorKind::InvalidSetup
    );
    assert_eq!(kind(&scene, unknown).await, ErrorKind::UnknownResource);

    let token = scene.account("nobody", json!([rule("", "events", &["create"])])).await;
    scene.sign_in(plane, json!({"token": token}));
    assert_eq!(kind(&scene, pods).await, ErrorKind::Forbidden);
    scene.sign_in(plane, json!({"token": "wrong"}));
    assert_eq!(kind(&scene, pods).await, ErrorKind::Unauthorized);
    scene.warmlog.kubeconfig = plane.kubeconfig_at(warmlog_harness::free_port());
    assert_eq!(kind(&scene, pods).await, ErrorKind::Unreachable);

    scene.warmlog.kubeconfig = plane.kubeconfig();
    let _running = scene.manager().await.start().await.unwrap();
    assert_eq!(kind(&scene, pods).await, ErrorKind::StoreLocked);
}
