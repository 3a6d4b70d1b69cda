//! Which reads decode an object, and which need not.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::json;
use warmlog::{Action, Cache, CacheError, Controller, Metadata, Object, ObjectRef};
use warmlog_harness::until;

use super::embedded::{Gadget, Notes, typed};
use crate::scene::Scene;

fn read<K: Object<DynamicType = ()>>(scene: &Scene, cache: &Cache<K>, name: &str) -> Arc<K> {
    cache.get(&ObjectRef::new(name).within(scene.namespace)).unwrap().unwrap()
}

#[tokio::test]
async fn a_read_shares_the_last_ones_object_until_it_changes_but_never_a_secret() {
    let (scene, _) = Scene::shared("decoded").await;
    // An empty one has no managedFields.
    for name in ["map-0000", "map-0001"] {
        scene.create_map(name, json!({"a": "b"})).await;
    }
    scene.api.create(&scene.url("secrets"), json!({"metadata": {"name": "key"}})).await;
    let mut manager = scene.manager().await;
    let maps = manager.cache(scene.feed::<ConfigMap>());
    let lean = manager.cache(scene.feed::<ConfigMap>().drop_managed_fields());
    let secrets = manager.cache(scene.feed::<Secret>());
    let _running = scene.start(manager).await;

    let before = maps.state().unwrap();
    assert!(Arc::ptr_eq(&before[0], &read(&scene, &maps, "map-0000")));
    assert!(Arc::ptr_eq(&before[1], &maps.state().unwrap()[1]));
    assert!(!Arc::ptr_eq(&secrets.state().unwrap()[0], &secrets.state().unwrap()[0]));

    scene.touch("configmaps/map-0000").await;
    until("the change", async || !maps.state().unwrap()[0].annotations().is_empty()).await;
    assert!(Arc::ptr_eq(&before[1], &maps.state().unwrap()[1]));
    assert!(before[0].annotations().is_empty());
    assert!(read(&scene, &lean, "map-0000").managed_fields().is_empty());
    assert!(!read(&scene, &maps, "map-0000").managed_fields().is_empty());

    scene.api.delete(&scene.url("configmaps/map-0001")).await;
    until("the deletion", async || maps.state().unwrap().len() == 1).await;
}

#[tokio::test]
async fn what_is_kept_stays_within_the_budget_and_a_sweep_adds_only_what_it_reads_again() {
    let (scene, _) = Scene::shared("budget").await;
    scene.create_set("a").await;
    for name in 'a'..='t' {
        scene.create_map(&name.to_string(), json!({"text": "x".repeat(100_000)})).await;
    }
    let mut manager = scene.builder().await.decoded_cache_size(550_000).build().await.unwrap();
    let maps = manager.cache(scene.feed::<ConfigMap>());
    let swept = Notes::new();
    let reconcile = async |_: Arc<ReplicaSet>, context: Arc<(Cache<ConfigMap>, Notes<_>)>| {
        let (maps, swept) = &*context;
        let all = maps.state()?;
        let again = maps.get(&ObjectRef::new("t").within("budget"))?;
        swept.push(Vec::from_iter(all.iter().chain(&again).map(Arc::downgrade)));
        Ok::<_, CacheError>(Action::await_change())
    };
    manager.add(Controller::new("sets", scene.feed(), reconcile, Arc::new((maps.clone(), swept.clone()))));
    let _running = scene.start(manager).await;

    let kept = swept.next().await.into_iter().filter_map(|map| Some(map.upgrade()?.name_any()));
    assert_eq!(Vec::from_iter(kept), ["t"]);
    let all = Vec::from_iter(maps.state().unwrap().iter().map(Arc::downgrade));
    assert_eq!(all.iter().filter(|map| map.strong_count() > 0).count(), 5);
}

#[tokio::test]
async fn metadata_is_the_servers_and_needs_no_object_to_fit_its_type() {
    let (scene, _) = Scene::shared("metadata").await;
    scene.create_sets(&["a", "b"]).await;
    scene.api.patch(&scene.url("pods/a-0"), json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    scene.api.delete(&scene.url("pods/a-0")).await;
    scene.create_gadget("odd", json!({"size": "large"})).await;
    let mut manager = scene.manager().await;
    let pods = manager.cache(scene.feed::<Pod>());
    let gadgets = manager.cache(scene.feed::<Gadget>());
    assert!(matches!(pods.metadata().state(), Err(CacheError::NotReady)));
    let _running = scene.start(manager).await;

    let names = |found: Result<Vec<Metadata>, _>| Vec::from_iter(found.unwrap().iter().map(|it| it.name().to_owned()));
    let set: ReplicaSet = typed(scene.api.get(&scene.url("replicasets/a")).await);
    assert_eq!(names(pods.metadata().in_namespace("metadata")), ["a-0", "b-0"]);
    assert_eq!(names(pods.metadata().owned_by(&set)), ["a-0"]);
    assert_eq!(names(pods.metadata().select(None, &Selector::from_iter([("app", "b")]))), ["b-0"]);
    assert!(gadgets.state().is_err());
    assert_eq!(names(gadgets.metadata().state()), ["odd"]);

    let pod = pods.metadata().get(&ObjectRef::new("a-0").within("metadata")).unwrap().unwrap();
    let owner =
        |it: warmlog::Owner| json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name, "uid": it.uid});
    let ours = json!({
        "name": pod.name(), "namespace": pod.namespace(), "uid": pod.uid(), "resourceVersion": pod.resource_version(),
        "generation": pod.generation(), "labels": serde_json::Value::from_iter(pod.labels()),
        "ownerReferences": Vec::from_iter(pod.owners().map(owner)), "finalizers": Vec::from_iter(pod.finalizers()),
        "creationTimestamp": pod.creation_timestamp(), "deletionTimestamp": pod.deletion_timestamp().unwrap(),
    });
    let theirs = scene.api.get(&scene.url("pods/a-0")).await["metadata"].take();
    ours.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(*value, theirs[field], "{field}"));
}

#[tokio::test]
async fn a_read_of_metadata_and_a_repeated_state_are_followed() {
    let (scene, _) = Scene::shared("followed-again").await;
    scene.create_sets(&["metadata", "state"]).await;
    let mut manager = scene.manager().await;
    let maps = manager.cache(scene.feed::<ConfigMap>());
    let counts = Notes::new();
    let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(Cache<ConfigMap>, Notes<_>)>| {
        let (maps, counts) = &*context;
        let count = if set.name_any() == "state" { maps.state()?.len() } else { maps.metadata().state()?.len() };
        counts.push(count);
        Ok::<_, CacheError>(Action::await_change())
    };
    let context = Arc::new((maps.clone(), counts.clone()));
    let trigger = manager.add(Controller::new("sets", scene.feed(), reconcile, context).follow_reads());
    let _running = scene.start(manager).await;
    trigger.reconcile_all().await.unwrap();
    scene.warmlog.settle().await;
    assert_eq!(counts.take(), [0; 4]);

    scene.create_config_maps(1).await;
    assert_eq!([counts.next().await, counts.next().await], [1, 1]);
}
