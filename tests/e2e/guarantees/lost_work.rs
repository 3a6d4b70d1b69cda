//! At rest, every key's last attempt has seen the final state of whatever triggers it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, LimitRange, Pod};
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use serde_json::{Value, json};
use warmlog::{Action, Cache, CacheError, Change, Controller, Feed, Listener, Object, ObjectRef};
use warmlog_harness::{Answer, ControlPlane, Injection, until};

use crate::library::controllers::noting;
use crate::library::embedded::{Gadget, Notes};
use crate::scene::{Scene, assert_has, rule};

const LAG: Duration = Duration::from_millis(400);

#[tokio::test]
async fn a_mapper_does_not_decide_from_an_index_that_is_catching_up() {
    let (mut scene, _) = Scene::shared("late-index").await;
    let proxy = scene.proxy().await;
    scene.create_set("a").await;
    scene.create_map("settings", json!({})).await;
    scene.api.create(&scene.url("limitranges"), json!({"metadata": {"name": "a"}, "spec": {"limits": []}})).await;
    let ran = Notes::new();
    let start = async || {
        let mut manager = scene.manager().await;
        let uses =
            manager.index(scene.feed(), "uses", 1, |range: &LimitRange| range.annotations().get("uses").cloned());
        let users = move |map: ConfigMap| {
            let ranges = uses.get(&map.name_any()).unwrap();
            Vec::from_iter(ranges.iter().map(|range| ObjectRef::new(&range.name_any()).within("late-index")))
        };
        let controller = noting::<ReplicaSet>("sets", scene.feed(), &ran);
        manager.add(controller.watches(scene.feed::<ConfigMap>(), move |map| users(ConfigMap::clone(&map))));
        scene.start(manager).await
    };
    start().await.shutdown().await.unwrap();
    assert_eq!(ran.take(), ["a"]);

    scene.api.patch(&scene.url("limitranges/a"), json!({"metadata": {"annotations": {"uses": "settings"}}})).await;
    scene.touch("configmaps/settings").await;
    proxy.set_rule(|url| url.contains("limitranges").then_some(Injection::Lag(LAG)));
    let _running = start().await;
    assert_eq!(ran.next().await, "a");
    let attempts = scene.warmlog.json("why rs a -n late-index").await["attempts"].take();
    assert_eq!(attempts.as_array().unwrap().last().unwrap()["triggers"][0]["way"], "mapping", "and no sweep stood in");
}

/// `owned` is a feed of pods beside a full one that lags.
async fn every_owner_sees_its_pod_change<K: Object<DynamicType = ()>>(namespace: &'static str, owned: Feed<K>) {
    type Seen = Mutex<BTreeMap<String, bool>>;
    let (mut scene, _) = Scene::shared(namespace).await;
    let proxy = scene.proxy().await;
    // Only the cache's feed has this selector.
    proxy.set_rule(|url| (url.contains("watch=") && url.contains("fieldSelector")).then_some(Injection::Lag(LAG)));
    let names = ["a", "b", "c", "d", "e", "f"];
    scene.create_sets(&names).await;
    let mut manager = scene.manager().await;
    let pods = manager.cache(scene.feed::<Pod>().fields("metadata.name!=none"));
    let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(Cache<Pod>, Seen)>| {
        let is_touched = context.0.owned_by(&*set)?[0].annotations().contains_key("touched");
        context.1.lock().unwrap().insert(set.name_any(), is_touched);
        Ok::<_, CacheError>(Action::await_change())
    };
    let context = Arc::new((pods.clone(), Seen::default()));
    manager.add(Controller::new("sets", scene.feed(), reconcile, context.clone()).owns(owned.namespace(namespace)));
    let _running = scene.start(manager).await;

    for name in names {
        scene.touch(&format!("pods/{name}-0")).await;
    }
    until("the cache", async || pods.state().unwrap().iter().all(|pod| pod.annotations().contains_key("touched")))
        .await;
    until("every owner to see it", async || context.1.lock().unwrap().values().all(|is_touched| *is_touched)).await;
    assert_eq!(context.1.lock().unwrap().len(), names.len());
}

#[tokio::test]
async fn a_key_does_not_settle_on_an_older_version_in_another_feed() {
    tokio::join!(
        every_owner_sees_its_pod_change("overlap-metadata", Feed::<PartialObjectMeta<Pod>>::all()),
        every_owner_sees_its_pod_change("overlap-selector", Feed::<Pod>::all().labels("app")),
        every_owner_sees_its_pod_change("overlap-slim", Feed::<Pod>::all().drop_managed_fields()),
    );
}

#[tokio::test]
async fn an_object_that_stops_decoding_is_not_removed_or_absent_and_costs_no_trigger() {
    let (scene, _) = Scene::shared("misfit").await;
    scene.create_set("a").await;
    scene.create_gadget("a", json!({"size": 1})).await;
    let mut manager = scene.manager().await;
    let ran = Notes::new();
    let heard = Notes::new();
    let gadgets = manager.cache(scene.feed::<Gadget>());
    let sizes = manager.index(scene.feed(), "size", 1, |gadget: &Gadget| [gadget.spec.size.to_string()]);
    let sets = move |_| {
        let gadgets = gadgets.state().unwrap_or_default();
        Vec::from_iter(gadgets.iter().map(|gadget| ObjectRef::new(&gadget.name_any()).within("misfit")))
    };
    manager.add(noting::<ReplicaSet>("sets", scene.feed(), &ran).watches(scene.feed::<ConfigMap>(), sets));
    let notes = heard.clone();
    manager.listen(Listener::new("gadgets", scene.feed::<Gadget>(), move |change| {
        notes.push(match change {
            Change::Updated(old, new) => format!("{} to {}", old.spec.size, new.spec.size),
            Change::Removed(last) => format!("removed at {}", last.spec.size),
            Change::Undecodable { name, removed: false, .. } => format!("{name} does not decode"),
            Change::Reset(all) => format!("{} in all", all.len()),
            other => format!("{other:?}"),
        });
        async { Ok::<_, String>(()) }
    }));
    let _running = scene.start(manager).await;
    assert_eq!((ran.take(), heard.next().await), (vec!["a".into()], "1 in all".into()));
    let resize =
        async |size: i32| drop(scene.api.patch(&scene.url("gadgets/a"), json!({"spec": {"size": size}})).await);

    resize(-1).await;
    assert_eq!(heard.next().await, "a does not decode");
    assert_has(&sizes.get("1").unwrap_err().to_string(), &["misfit/a", "spec.size"]);
    assert_eq!(sizes.refs("1"), [ObjectRef::new("a").within("misfit")]);
    scene.create_map("settings", json!({})).await;
    assert_eq!(ran.next().await, "a");

    resize(2).await;
    resize(-2).await;
    scene.api.delete(&scene.url("gadgets/a")).await;
    for expected in ["1 to 2", "a does not decode", "removed at 2"] {
        assert_eq!(heard.next().await, expected);
    }
}

#[tokio::test]
async fn a_removal_that_does_not_decode_is_kept_until_a_successor_needs_its_place() {
    let (scene, _) = Scene::shared("misfit-gone").await;
    scene.create_gadget("a", json!({"size": -1})).await;
    let mut manager = scene.manager().await;
    let ran = Notes::new();
    let pause = Duration::from_millis(200);
    manager
        .add(noting::<Gadget>("gadgets", scene.feed(), &ran).backoff(pause, pause).on_removed(async |_, _, _| Ok(())));
    let _running = manager.start().await.unwrap();
    scene.queued("a", "retrying").await;
    scene.api.delete(&scene.url("gadgets/a")).await;
    let is_retried = |key: Value| key["removal"] == true && key["failures"].as_u64() > Some(1);
    until("the removal to be retried", async || is_retried(scene.queued("a", "retrying").await)).await;
    scene.create_gadget("a", json!({"size": 1})).await;
    assert_eq!(ran.next().await, "a");
}

/// A controller whose account cannot read `kube-system`, and which is owed a call for the removal of `gone`.
async fn owing_a_removal(plane: &ControlPlane) -> (Scene, String) {
    let mut scene = Scene::on(plane, "authority").await;
    scene.create_set("gone").await;
    scene.create_set("stays").await;
    let token = scene.account("narrow", json!([rule("apps", "replicasets", &["list", "watch"])])).await;
    scene.sign_in(plane, json!({"token": token}));
    let flags =
        format!("-n authority --for rs --hook {} --revision 1 --notify-removed --backoff 1s..1s", scene.hook.url);
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    scene.hook.answer("gone", Answer::With(500, String::new()));
    scene.api.delete(&scene.url("replicasets/gone")).await;
    scene.queued("gone", "retrying").await;
    run.stop().await;
    scene.hook.answer("gone", Answer::With(200, String::new()));
    scene.hook.take();
    (scene, flags)
}

#[tokio::test]
async fn a_new_certificate_authority_is_no_other_cluster() {
    let mut plane = ControlPlane::start().await;
    let (scene, flags) = owing_a_removal(&plane).await;
    plane.halt();
    plane.replace_authority();
    plane.resume().await;

    let mut run = scene.warmlog.run(&flags).await;
    run.wait_for("the objects and queues are kept").await;
    assert_eq!(scene.hook.next("gone").await["removed"], "deleted");
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), [""; 0]);
}

#[tokio::test]
async fn objects_with_other_uids_are_another_cluster() {
    let (first, second) = tokio::join!(ControlPlane::start(), ControlPlane::start());
    let (mut scene, flags) = owing_a_removal(&first).await;
    let other = Scene::on(&second, "authority").await;
    other.create_set("stays").await;
    let token = other.account("narrow", json!([rule("apps", "replicasets", &["list", "watch"])])).await;
    scene.sign_in(&second, json!({"token": token}));

    let mut run = scene.warmlog.run(&flags).await;
    run.wait_for("another cluster").await;
    assert_eq!(scene.hook.next("stays").await["removed"], json!(null));
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), [""; 0], "the old cluster's objects were not deleted");
}
