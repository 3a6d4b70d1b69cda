//! Reading the cache, its custom indexes, and listening to it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::core::{Expression, ObjectMeta, Selector};
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::watch;
use warmlog::{Action, CacheError, Change, Controller, Listener, ObjectRef};
use warmlog_harness::until;

use super::controllers::noting;
use super::embedded::{Notes, typed};
use crate::scene::Scene;

fn names<K: ResourceExt>(found: Result<Vec<Arc<K>>, CacheError>) -> Vec<String> {
    found.unwrap().iter().map(|object| object.name_any()).collect()
}

#[tokio::test]
async fn reads_by_key_namespace_selector_and_owner() {
    let (scene, plane) = Scene::shared("reads").await;
    scene.create_sets(&["a", "b"]).await;
    Scene::on(plane, "reads-too").await.create_sets(&["a"]).await;
    let mut manager = scene.manager().await;
    let pods = manager.cache(scene.feed::<Pod>().namespace("reads-too"));
    assert!(matches!(pods.state(), Err(CacheError::NotReady)));
    let running = scene.start(manager).await;

    assert_eq!(
        pods.get(&ObjectRef::new("a-0").within("reads")).unwrap(),
        Some(Arc::new(typed(scene.api.get(&scene.url("pods/a-0")).await)))
    );
    assert_eq!(pods.get(&ObjectRef::new("b-0").within("reads-too")).unwrap(), None);
    assert_eq!((names(pods.state()).len(), names(pods.in_namespace("reads"))), (3, vec!["a-0".into(), "b-0".into()]));
    assert_eq!(names(pods.select(None, &Selector::from_iter([("app", "a")]))), ["a-0", "a-0"]);
    assert_eq!(
        names(pods.select(Some("reads"), &Expression::NotIn("app".into(), ["a".into(), "c".into()].into()).into())),
        ["b-0"]
    );
    assert_eq!(names(pods.owned_by(&typed::<ReplicaSet>(scene.api.get(&scene.url("replicasets/a")).await))), ["a-0"]);
    running.shutdown().await.unwrap();
    assert!(matches!(pods.state(), Err(CacheError::NotReady)));
}

#[tokio::test]
async fn an_attempt_sees_one_moment() {
    let (scene, _) = Scene::shared("moment").await;
    scene.create_set("a").await;
    let mut manager = scene.manager().await;
    let notes = Notes::new();
    let (open, gate) = watch::channel(false);
    let maps = manager.cache(scene.feed::<ConfigMap>());
    let context = Arc::new((maps.clone(), notes.clone(), gate));
    let reconcile =
        async |_: Arc<ReplicaSet>, context: Arc<(warmlog::Cache<ConfigMap>, Notes<_>, watch::Receiver<bool>)>| {
            let (maps, notes, gate) = &*context;
            notes.push((maps.state()?.len(), warmlog::now()));
            gate.clone().wait_for(|open| *open).await.unwrap();
            notes.push((maps.state()?.len(), warmlog::now()));
            Ok::<_, CacheError>(Action::await_change())
        };
    manager.add(Controller::new("sets", scene.feed(), reconcile, context));
    let _running = manager.start().await.unwrap();

    let before = notes.next().await;
    scene.create_config_maps(1).await;
    until("the cache to move on", async || maps.state().unwrap().len() == 1).await;
    open.send_replace(true);
    assert_eq!((before.0, notes.next().await), (0, before));
}

#[tokio::test]
async fn a_mapping_follows_an_index_that_a_restart_does_not_rebuild() {
    let (scene, _) = Scene::shared("indexes").await;
    for (name, uses) in [("a", "red"), ("b", "blue"), ("c", "red")] {
        scene.create_set(name).await;
        scene
            .api
            .patch(&scene.url(&format!("replicasets/{name}")), json!({"metadata": {"annotations": {"uses": uses}}}))
            .await;
    }
    let ran = Notes::new();
    let indexed = Notes::new();
    let start = async |version: Option<u32>| {
        let mut manager = scene.manager().await;
        let indexed = indexed.clone();
        manager.cache(scene.feed::<ReplicaSet>());
        manager.cache(scene.feed::<ConfigMap>());
        let uses = move |set: &ReplicaSet| (indexed.push(set.name_any()), set.annotations().get("uses").cloned()).1;
        let index = version.map(|version| manager.index(scene.feed(), "uses", version, uses));
        if let Some(index) = index.clone() {
            let controller = noting::<ReplicaSet>("sets", scene.feed(), &ran).concurrency(1);
            manager.add(controller.watches(scene.feed::<ConfigMap>(), move |map| index.refs(&map.name_any())));
        }
        (scene.start(manager).await, index)
    };
    start(Some(1)).await.0.shutdown().await.unwrap();
    assert_eq!((indexed.take().len(), ran.take().len()), (3, 3));

    scene.create_map("red", json!({})).await;
    let (running, index) = start(Some(1)).await;
    assert_eq!(
        (indexed.take().len(), ran.take(), names(index.unwrap().get("blue"))),
        (0, vec!["a".into(), "c".into()], vec!["b".into()])
    );
    running.shutdown().await.unwrap();

    start(Some(2)).await.0.shutdown().await.unwrap();
    assert_eq!(indexed.take(), ["a", "b", "c"]);

    // A change that is logged while the index is left out must not leave it stale.
    scene.api.patch(&scene.url("replicasets/a"), json!({"metadata": {"annotations": {"uses": "blue"}}})).await;
    start(None).await.0.shutdown().await.unwrap();
    let (_running, index) = start(Some(2)).await;
    assert_eq!(names(index.unwrap().get("blue")), ["a", "b"]);
}

#[tokio::test]
async fn a_listener_gets_every_change_in_order_from_where_it_stopped_or_else_a_reset() {
    let (scene, _) = Scene::shared("listeners").await;
    scene.create_map("a", json!({"n": "0"})).await;
    let heard = Notes::new();
    let (accept, accepting) = watch::channel(true);
    let start = async || {
        let mut manager = scene.manager().await;
        let heard = heard.clone();
        let accepting = accepting.clone();
        let show = |map: &Arc<ConfigMap>| format!("{}{}", map.name_any(), map.data.as_ref().unwrap()["n"]);
        let listen = move |change| {
            let told = match &change {
                Change::Added(map) => format!("+{}", show(map)),
                Change::Updated(old, new) => format!("{}>{}", show(old), show(new)),
                Change::Removed(map) => format!("-{}", show(map)),
                Change::Reset(maps) => format!("={}", Vec::from_iter(maps.iter().map(show)).join(",")),
                _ => unreachable!(),
            };
            std::future::ready(if *accepting.borrow() {
                let _: () = heard.push(told);
                Ok(())
            } else {
                Err("not now")
            })
        };
        manager.listen(Listener::new("audit", scene.feed(), listen).backlog(4));
        scene.start(manager).await
    };
    let set =
        async |n: u8| drop(scene.api.patch(&scene.url("configmaps/a"), json!({"data": {"n": n.to_string()}})).await);
    let behind_by = async |status| {
        until("the backlog", async || scene.warmlog.json("status").await["listeners"] == json!([status])).await
    };

    let running = start().await;
    assert_eq!(heard.next().await, "=a0");
    accept.send_replace(false);
    set(1).await;
    behind_by(json!({"name": "audit", "backlog": 1, "needsReset": false})).await;
    running.shutdown().await.unwrap();

    set(2).await;
    scene.create_map("b", json!({"n": "0"})).await;
    scene.api.delete(&scene.url("configmaps/b")).await;
    accept.send_replace(true);
    let _running = start().await;
    assert_eq!(
        [heard.next().await, heard.next().await, heard.next().await, heard.next().await],
        ["a0>a1", "a1>a2", "+b0", "-b0"]
    );

    accept.send_replace(false);
    for n in 3..9 {
        set(n).await;
    }
    scene.until_in_step("configmaps").await;
    accept.send_replace(true);
    assert_eq!(heard.next().await, "=a8");
    set(9).await;
    assert_eq!(heard.next().await, "a8>a9");
}

#[tokio::test]
async fn with_a_key_a_cache_of_secrets_and_its_index_come_back_with_no_list() {
    let (scene, plane) = Scene::shared("keyed").await;
    let secret = json!({"metadata": {"name": "a"}, "type": "example.com/kind", "stringData": {"key": "value"}});
    let secret: Secret = typed(scene.api.create(&scene.url("secrets"), secret).await);
    std::fs::write(scene.warmlog.path("keys"), "ab".repeat(32)).unwrap();
    for _ in 0..2 {
        let mut manager = scene.builder().await.encryption_key_file(scene.warmlog.path("keys")).build().await.unwrap();
        let by_type = manager.index(scene.feed(), "type", 1, |secret: &Secret| Vec::from_iter(secret.type_.clone()));
        let running = scene.start(manager).await;
        assert_eq!(by_type.get("example.com/kind").unwrap(), [Arc::new(secret.clone())]);
        running.shutdown().await.unwrap();
    }
    assert_eq!(plane.full_lists("/keyed/"), 1);
}

#[tokio::test]
async fn a_type_that_needs_the_json_text_reads_from_a_protobuf_feed() {
    #[derive(Clone, Debug, Deserialize, Resource)]
    #[resource(inherit = Pod)]
    struct RawPod {
        metadata: ObjectMeta,
        spec: Box<RawValue>,
    }
    let (scene, _) = Scene::shared("raw-spec").await;
    scene.create_sets(&["a"]).await;
    let mut manager = scene.manager().await;
    let pods = manager.cache(scene.feed::<RawPod>());
    let _running = scene.start(manager).await;
    let spec: Value = serde_json::from_str(pods.state().unwrap()[0].spec.get()).unwrap();
    assert_eq!(spec, scene.api.get(&scene.url("pods/a-0")).await["spec"]);
    assert_eq!(scene.warmlog.feed("pods").await["protobuf"], true);
}
