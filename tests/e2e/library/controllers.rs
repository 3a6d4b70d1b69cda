//! Controllers in Rust: what runs them, and what comes of their results.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use serde_json::json;
use tokio::sync::Notify;
use warmlog::{Action, Controller, Departure, Feed, Object, ObjectRef};

use super::embedded::{Gadget, Notes};
use crate::scene::{Scene, assert_has, time};

const HOUR: Duration = Duration::from_hours(1);

/// A controller that notes each name, and succeeds.
pub fn noting<K: Object>(name: &str, feed: Feed<K>, notes: &Notes<String>) -> Controller<K, Notes<String>, String> {
    let reconcile = async |object: Arc<K>, notes: Arc<Notes<String>>| {
        notes.push(object.name_any());
        Ok(Action::await_change())
    };
    Controller::new(name, feed, reconcile, Arc::new(notes.clone())).revision("1")
}

#[tokio::test]
async fn one_object_that_does_not_decode_fails_alone_and_names_its_field() {
    let (scene, _) = Scene::shared("decoding").await;
    let create =
        async |n| drop(scene.create_gadget(&format!("g{n}"), json!({"size": if n == 500 { -5 } else { 1 }})).await);
    futures::stream::iter(0..1000).for_each_concurrent(8, create).await;
    let mut manager = scene.manager().await;
    let notes = Notes::new();
    manager.add(noting::<Gadget>("gadgets", scene.feed(), &notes).backoff(HOUR, HOUR).concurrency(32));
    let _running = scene.start(manager).await;
    assert_eq!(notes.take().len(), 999);
    assert_has(
        scene.queued("g500", "retrying").await["lastError"].as_str().unwrap(),
        &["Gadget decoding/g500 does not decode: spec.size", "-5"],
    );

    scene.api.patch(&scene.url("gadgets/g500"), json!({"spec": {"size": 5}})).await;
    assert_eq!(notes.next().await, "g500");
}

#[tokio::test]
async fn an_object_made_again_runs_behind_a_generation_filter_with_a_fresh_count() {
    let (scene, _) = Scene::shared("generations").await;
    scene.create_set("a").await;
    let start = async || {
        let mut manager = scene.manager().await;
        let feed = scene.feed::<ReplicaSet>().on_generation_change().on_label_change();
        let fail = async |set: Arc<ReplicaSet>, _: Arc<()>| Err::<Action, _>(set.uid().unwrap());
        manager.add(Controller::new("sets", feed, fail, Arc::new(())).revision("1").backoff(HOUR, HOUR));
        scene.start(manager).await
    };
    let failures = async || scene.queued("a", "retrying").await["failures"].clone();

    let running = start().await;
    for (change, expected) in [
        (json!({"metadata": {"finalizers": []}}), 1),
        (json!({"spec": {"replicas": 2}}), 2),
        (json!({"metadata": {"labels": {"new": "1"}}}), 3),
    ] {
        scene.touch("replicasets/a").await;
        scene.api.patch(&scene.url("replicasets/a"), change).await;
        scene.until_in_step("replicasets").await;
        scene.warmlog.settle().await;
        assert_eq!(failures().await, expected);
    }
    running.shutdown().await.unwrap();

    scene.api.delete(&scene.url("replicasets/a")).await;
    let again = scene.create_set("a").await;
    let _running = start().await;
    let key = scene.queued("a", "retrying").await;
    assert_eq!((&key["failures"], &key["lastError"]), (&json!(1), &again["metadata"]["uid"]));
}

#[tokio::test]
async fn each_way_to_fail_is_that_keys_alone() {
    let (scene, _) = Scene::shared("outcomes").await;
    for name in ["fine", "panics", "hangs", "plain", "policy", "terminal"] {
        scene.create_map(name, json!({})).await;
    }
    let reconcile = async |map: Arc<ConfigMap>, _: Arc<()>| match map.name_any().as_str() {
        "fine" => Ok(Action::await_change()),
        "panics" => panic!("on purpose"),
        "hangs" => std::future::pending().await,
        name => Err(anyhow::anyhow!("the cause").context(name.to_owned())),
    };
    let controller = Controller::new("maps", scene.feed(), reconcile, Arc::new(()))
        .timeout(Duration::from_millis(300))
        .backoff(HOUR, HOUR)
        .terminal_if(|error| error.to_string() == "terminal")
        .error_policy(
            |map, _, _| if map.name_any() == "policy" { Action::requeue(48 * HOUR) } else { Action::backoff() },
        );
    let mut manager = scene.manager().await;
    manager.add(controller);
    let _running = scene.start(manager).await;

    let mut keys = scene.warmlog.items("queue").await;
    keys.sort_by_key(|key| key["name"].to_string());
    let hours_away = |key: &serde_json::Value| {
        (!key["at"].is_null()).then(|| (time(&key["at"]).duration_since(jiff::Timestamp::now()).as_mins() + 30) / 60)
    };
    let seen = Vec::from_iter(keys.iter().map(|key| json!([key["state"], hours_away(key), key["lastError"]])));
    let expected = json!([
        ["retrying", 1, "the attempt timed out after 300ms"],
        ["retrying", 1, "the reconciler panicked: on purpose"],
        ["retrying", 1, "plain: the cause"],
        ["retrying", 48, "policy: the cause"],
        ["failed", null, "terminal: the cause"],
    ]);
    assert_eq!(json!(seen), expected);

    scene.touch("configmaps/terminal").await;
    warmlog_harness::until("a change to run it", async || scene.queued("terminal", "failed").await["failures"] == 2)
        .await;
}

#[tokio::test]
async fn a_panic_in_a_mapper_a_filter_or_an_index_stops_nothing_and_loses_no_trigger() {
    let (scene, _) = Scene::shared("closures").await;
    scene.create_sets(&["a"]).await;
    let mut manager = scene.manager().await;
    let notes = Notes::new();
    let picky = |map: &ConfigMap| assert_ne!(map.name_any(), "poison");
    let index = manager.index(scene.feed(), "all", 1, move |map: &ConfigMap| (picky(map), ["x".to_owned()]).1);
    let controller = noting::<ReplicaSet>("sets", scene.feed(), &notes)
        .owns(scene.feed::<Pod>().on_change(|_, _| panic!("on purpose")))
        .watches(scene.feed::<ConfigMap>(), move |map| (picky(&map), None).1);
    manager.add(controller);
    let _running = scene.start(manager).await;
    notes.take();

    scene.touch("pods/a-0").await;
    assert_eq!(notes.next().await, "a");
    scene.create_map("poison", json!({})).await;
    scene.create_map("after", json!({})).await;
    assert_eq!(notes.next().await, "a", "nobody knows which key was meant, so all run");
    assert_eq!(index.refs("x"), ["after", "poison"].map(|name| ObjectRef::new(name).within("closures")));
    assert_has(&index.get("x").unwrap_err().to_string(), &["an index function failed on closures/poison"]);
    assert!(scene.is_in_step("configmaps").await);
}

#[tokio::test]
async fn dynamic_and_metadata_only_controllers_share_what_they_can() {
    let (scene, plane) = Scene::shared("forms").await;
    scene.create_map("a", json!({"key": "1"})).await;
    let mut manager = scene.manager().await;
    let seen = Notes::new();
    fn note<K: Object + serde::Serialize>(
        name: &'static str,
        feed: Feed<K>,
        seen: &Notes<serde_json::Value>,
    ) -> Controller<K, Notes<serde_json::Value>, String> {
        let reconcile = move |object: Arc<K>, seen: Arc<Notes<_>>| {
            seen.push(json!([
                name,
                json!(object)["kind"],
                json!(object)["data"],
                object.meta().managed_fields.is_some()
            ]));
            async { Ok(Action::await_change()) }
        };
        Controller::new(name, feed, reconcile, Arc::new(seen.clone()))
    }
    manager.add(note(
        "dynamic",
        Feed::<DynamicObject>::all_with(ApiResource::erase::<ConfigMap>(&())).namespace("forms"),
        &seen,
    ));
    manager.add(note("metadata", scene.feed::<PartialObjectMeta<ConfigMap>>(), &seen));
    manager.add(note("slim", scene.feed::<ConfigMap>().drop_managed_fields(), &seen));
    manager.add(note("typed", scene.feed::<ConfigMap>(), &seen));
    let _running = scene.start(manager).await;
    assert_eq!((seen.take().len(), plane.full_lists("/forms/")), (4, 3));

    scene.api.patch(&scene.url("configmaps/a"), json!({"data": {"key": "2"}})).await;
    let mut all = [seen.next().await, seen.next().await, seen.next().await, seen.next().await];
    all.sort_by_key(ToString::to_string);
    let data = json!({"key": "2"});
    let expected = json!([
        ["dynamic", "ConfigMap", data, true],
        ["metadata", "ConfigMap", null, true],
        ["slim", "ConfigMap", data, false],
        ["typed", "ConfigMap", data, true]
    ]);
    assert_eq!(json!(all), expected);
    assert!(scene.is_in_step("configmaps").await, "a query gets the fullest form");
}

#[tokio::test]
async fn the_removal_handler_hears_of_what_went_while_the_process_was_down() {
    let (scene, _) = Scene::shared("handler").await;
    scene.create_sets(&["deleted", "relabelled", "stays"]).await;
    let notes = Notes::new();
    let start = async || {
        let mut manager = scene.manager().await;
        let removed = async |set: Arc<ReplicaSet>, departure: Departure, notes: Arc<Notes<String>>| {
            notes.push(format!("{} {departure:?}", set.name_any()));
            Ok(())
        };
        manager.add(noting("sets", scene.feed().labels("app"), &notes).on_removed(removed).concurrency(1));
        scene.start(manager).await
    };
    start().await.shutdown().await.unwrap();
    notes.take();
    scene.api.delete(&scene.url("replicasets/deleted")).await;
    scene
        .api
        .patch(&scene.url("replicasets/relabelled"), json!({"metadata": {"labels": {"app": null, "other": "x"}}}))
        .await;
    let _running = start().await;
    assert_eq!(notes.take(), ["deleted Deleted", "relabelled LeftScope"]);
}

#[tokio::test]
async fn a_trigger_from_outside_is_logged_and_outlasts_the_process() {
    let (scene, _) = Scene::shared("triggers").await;
    scene.create_sets(&["a", "b"]).await;
    let notes = Notes::new();
    let start = async |debounce| {
        let mut manager = scene.manager().await;
        let trigger = manager.add(noting::<ReplicaSet>("sets", scene.feed(), &notes).concurrency(1).debounce(debounce));
        (scene.start(manager).await, trigger)
    };
    let (running, trigger) = start(HOUR).await;
    notes.take();
    for name in ["b", "b", "missing"] {
        trigger.reconcile(&ObjectRef::new(name).within("triggers")).await.unwrap();
    }
    running.shutdown().await.unwrap();
    assert_eq!(
        (notes.take().len(), trigger.reconcile_all().await.unwrap_err().to_string()),
        (0, "warmlog has stopped".into())
    );

    let (_running, trigger) = start(Duration::ZERO).await;
    assert_eq!(notes.take(), ["b"]);
    trigger.reconcile_all().await.unwrap();
    assert_eq!([notes.next().await, notes.next().await], ["a", "b"]);
}

#[tokio::test]
async fn a_shutdown_lets_a_running_attempt_end() {
    let (scene, _) = Scene::shared("draining").await;
    scene.create_map("a", json!({})).await;
    let mut manager = scene.builder().await.shutdown_grace(HOUR).build().await.unwrap();
    let gate = Arc::new(Notify::new());
    let reconcile =
        async |_: Arc<ConfigMap>, gate: Arc<Notify>| Ok::<_, String>((gate.notified().await, Action::requeue(HOUR)).1);
    manager.add(Controller::new("maps", scene.feed(), reconcile, gate.clone()));
    let running = manager.start().await.unwrap();
    scene.queued("a", "running").await;

    let release = async {
        warmlog_harness::until("the stop", async || {
            scene.warmlog.json("status").await["controllers"][0]["state"] == "stopping"
        })
        .await;
        gate.notify_one();
    };
    tokio::join!(running.shutdown(), release).0.unwrap();
    assert_eq!(scene.warmlog.items("queue").await[0]["state"], "scheduled");
}

#[tokio::test]
async fn a_mistake_in_the_set_up_fails_the_start_and_stores_nothing() {
    let (scene, _) = Scene::shared("set-up").await;
    let maps = |feed| noting::<ConfigMap>("maps", feed, &Notes::new());
    let mistakes = [
        (vec![maps(scene.feed().labels("a b"))], "the feed of configmaps: \"a b\" has no operator"),
        (vec![maps(Feed::all().namespace("No"))], "\"No\" is not a namespace name"),
        (vec![maps(scene.feed().fields("data.key=1"))], "\"data.key\" is not a known field selector"),
        (vec![maps(scene.feed()).concurrency(0)], "the controller maps: its concurrency must be at least 1"),
        (vec![maps(scene.feed()).revision("")], "revision must be one line of text"),
        (vec![maps(scene.feed()), maps(scene.feed())], "two controllers are named \"maps\""),
    ];
    for (controllers, message) in mistakes {
        let mut manager = scene.manager().await;
        let triggers = Vec::from_iter(controllers.into_iter().map(|controller| manager.add(controller)));
        assert_has(&manager.start().await.unwrap_err().to_string(), &[message]);
        assert!(triggers[0].reconcile_all().await.is_err() && !scene.warmlog.store().exists());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trigger_that_is_sent_before_the_start_is_not_lost() {
    let (scene, _) = Scene::shared("early-trigger").await;
    scene.create_set("a").await;
    let notes = Notes::new();
    // The first start sweeps anyway. The later ones have only the trigger.
    for _ in 0..4 {
        let mut manager = scene.manager().await;
        let trigger = manager.add(noting::<ReplicaSet>("sets", scene.feed(), &notes));
        let sent = tokio::spawn(async move { trigger.reconcile(&ObjectRef::new("a").within("early-trigger")).await });
        let running = scene.start(manager).await;
        sent.await.unwrap().unwrap();
        scene.warmlog.settle().await;
        assert_eq!(notes.take().first().map(String::as_str), Some("a"));
        running.shutdown().await.unwrap();
    }
}
