//! Controllers and caches that a running program adds and removes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::json;
use tokio::sync::watch;
use warmlog::{Action, Cache, CacheError, Controller, ErrorKind, Feed, Index, Listener, Manager};
use warmlog_harness::{eventually, until};

use super::controllers::noting;
use super::embedded::Notes;
use crate::scene::Scene;

const HOUR: Duration = Duration::from_hours(1);

async fn resources(scene: &Scene) -> Vec<String> {
    let status = scene.warmlog.json("status").await;
    status["feeds"].as_array().unwrap().iter().map(|feed| feed["resource"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_part_for_an_optional_crd_keeps_its_cursor_and_its_backoff_across_restarts_until_it_is_removed() {
    let (scene, plane) = Scene::shared("optional").await;
    let widgets = "/apis/optional.example.com/v1/namespaces/optional/widgets";
    let create = async |name: &str| {
        let widget = json!({"apiVersion": "optional.example.com/v1", "kind": "Widget", "metadata": {"name": name}});
        scene.api.create(widgets, widget).await;
    };
    let ran = Notes::new();
    let set_up = |manager: &mut Manager| {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("optional.example.com", "v1", "Widget"));
        let feed = Feed::<DynamicObject>::all_with(resource).namespace("optional");
        let reconcile = async |widget: Arc<DynamicObject>, ran: Arc<Notes<String>>| {
            ran.push(widget.name_any());
            if widget.name_any() == "bad" { Err("no") } else { Ok(Action::await_change()) }
        };
        let controller = Controller::new("widgets", feed.clone(), reconcile, Arc::new(ran.clone()));
        manager.add(controller.revision("1").backoff(HOUR, HOUR));
        manager.cache(feed)
    };
    let start = async || {
        let mut manager = scene.manager().await;
        manager.cache(scene.feed::<ConfigMap>());
        (manager.parts(), scene.start(manager).await)
    };

    let (parts, running) = start().await;
    scene.api.install_widgets("optional.example.com", "Namespaced").await;
    create("good").await;
    create("bad").await;
    parts.add("widgets", set_up).await.unwrap();
    scene.queued("bad", "retrying").await;
    scene.warmlog.settle().await;
    assert_eq!(ran.take().len(), 2);
    assert_eq!(parts.add("widgets", |_| ()).await.unwrap_err().kind(), ErrorKind::InvalidSetup);
    assert_eq!(parts.add("again", set_up).await.unwrap_err().kind(), ErrorKind::InvalidSetup, "a controller's name");
    running.shutdown().await.unwrap();
    assert_eq!(parts.add("late", |_| ()).await.unwrap_err().kind(), ErrorKind::Stopped);

    // A whole run goes by without it.
    start().await.1.shutdown().await.unwrap();
    create("new").await;
    let (parts, _running) = start().await;
    let cache = parts.add("widgets", set_up).await.unwrap();
    assert_eq!(ran.next().await, "new");
    scene.warmlog.settle().await;
    assert_eq!((ran.take().len(), cache.state().unwrap().len(), plane.full_lists(widgets)), (0, 3, 1));
    assert_eq!(scene.queued("bad", "retrying").await["failures"], 1);

    scene.api.delete(&format!("{widgets}/bad")).await;
    until("the deletion", async || cache.state().unwrap().len() == 2).await;
    parts.remove("widgets").await.unwrap();
    assert!(matches!(cache.state(), Err(CacheError::Removed)));
    until("its feed to go", async || resources(&scene).await == ["configmaps"]).await;
    assert_eq!(scene.warmlog.json("status").await["controllers"], json!([]));
}

#[tokio::test]
async fn a_removal_that_a_shared_feed_sees_before_the_part_is_back_is_delivered() {
    let (scene, _) = Scene::shared("part-removals").await;
    scene.create_set("a").await;
    let notes = Notes::new();
    let set_up = |manager: &mut Manager| {
        let removed = async |set: Arc<ReplicaSet>, _, notes: Arc<Notes<String>>| {
            notes.push(format!("-{}", set.name_any()));
            Ok(())
        };
        manager.add(noting::<ReplicaSet>("sets", scene.feed(), &notes).on_removed(removed));
    };
    for expected in ["a", "-a"] {
        let mut manager = scene.manager().await;
        manager.cache(scene.feed::<ReplicaSet>());
        let parts = manager.parts();
        let running = manager.start().await.unwrap();
        running.ready().await.unwrap();
        parts.add("sets", set_up).await.unwrap();
        assert_eq!(notes.next().await, expected);
        running.shutdown().await.unwrap();
        if expected == "a" {
            scene.api.delete(&scene.url("replicasets/a")).await;
        }
    }
}

#[tokio::test]
async fn a_running_attempt_outlives_its_part_and_the_readers_of_a_removed_cache_run_again() {
    let (scene, _) = Scene::shared("part-readers").await;
    scene.create_sets(&["a"]).await;
    let (slot, optional) = watch::channel(None::<Cache<Pod>>);
    let (open, gate) = watch::channel(false);
    let (read, held) = (Notes::new(), Notes::new());
    let reconcile = async |_: Arc<ReplicaSet>, context: Arc<(watch::Receiver<Option<Cache<Pod>>>, Notes<_>)>| {
        let pods = context.0.borrow().clone();
        context.1.push(match pods.map(|pods| pods.state()) {
            None | Some(Err(CacheError::Removed)) => None,
            Some(found) => Some(found?.len()),
        });
        Ok::<_, CacheError>(Action::await_change())
    };
    let mut manager = scene.manager().await;
    let context = Arc::new((optional, read.clone()));
    let trigger = manager.add(Controller::new("sets", scene.feed(), reconcile, context).follow_reads());
    let parts = manager.parts();
    let _running = scene.start(manager).await;
    assert_eq!(read.next().await, None);

    let hold = async |_: Arc<Pod>, context: Arc<(watch::Receiver<bool>, Notes<&str>)>| {
        context.1.push("began");
        context.0.clone().wait_for(|open| *open).await?;
        context.1.push("ended");
        anyhow::Ok(Action::await_change())
    };
    let set_up = |manager: &mut Manager| {
        manager.add(Controller::new("pods", scene.feed(), hold, Arc::new((gate, held.clone()))));
        manager.cache(scene.feed::<Pod>())
    };
    slot.send_replace(Some(parts.add("pods", set_up).await.unwrap()));
    assert_eq!(held.next().await, "began");
    trigger.reconcile_all().await.unwrap();
    assert_eq!(read.next().await, Some(1));

    parts.remove("pods").await.unwrap();
    assert_eq!(read.next().await, None);
    open.send_replace(true);
    assert_eq!(held.next().await, "ended");
    until("its feed to go", async || resources(&scene).await == ["replicasets.apps"]).await;
    scene.warmlog.settle().await;
    assert_eq!(read.take(), []);
}

#[tokio::test]
async fn the_readers_of_its_index_run_for_what_changed_before_the_part_was_back() {
    let (scene, _) = Scene::shared("part-index").await;
    scene.create_sets(&["red", "blue"]).await;
    let counts = Notes::new();
    for expected in [&["blue 0", "red 0"][..], &["red 1"]] {
        let (slot, optional) = watch::channel(None::<Index<ConfigMap>>);
        let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(watch::Receiver<Option<Index<_>>>, Notes<_>)>| {
            let index = context.0.clone().wait_for(Option::is_some).await?.clone().unwrap();
            context.1.push(format!("{} {}", set.name_any(), index.get(&set.name_any())?.len()));
            anyhow::Ok(Action::await_change())
        };
        let mut manager = scene.manager().await;
        manager.cache(scene.feed::<ConfigMap>());
        let context = Arc::new((optional, counts.clone()));
        manager.add(Controller::new("sets", scene.feed(), reconcile, context).follow_reads().revision("1"));
        let parts = manager.parts();
        let running = manager.start().await.unwrap();
        running.ready().await.unwrap();
        let color = |map: &ConfigMap| map.data.as_ref()?.get("color").cloned();
        let index = parts.add("colors", |manager| manager.index(scene.feed(), "color", 1, color)).await.unwrap();
        slot.send_replace(Some(index));
        scene.warmlog.settle().await;
        assert!(BTreeSet::from_iter(counts.take()).iter().eq(expected));
        running.shutdown().await.unwrap();
        scene.create_map(&format!("map-{}", expected.len()), json!({"color": "red"})).await;
    }
}

#[tokio::test]
async fn its_cache_of_selected_namespaces_is_not_ready_until_it_has_listed() {
    let (scene, _) = Scene::shared("part-early").await;
    scene.create_set("a").await;
    scene.label("early").await;
    let mut manager = scene.manager().await;
    manager.cache(Feed::<ConfigMap>::all().namespace_selector("tenant=early"));
    let parts = manager.parts();
    let _running = scene.start(manager).await;
    let feed = Feed::<ReplicaSet>::all().namespace_selector("tenant=early");
    let sets = parts.add("sets", |manager| manager.cache(feed)).await.unwrap();
    assert_eq!(eventually("a whole answer", async || sets.state().ok()).await.len(), 1);
}

#[tokio::test]
async fn removing_a_part_that_this_run_has_not_added_forgets_its_listener() {
    let (scene, _) = Scene::shared("part-absent").await;
    let start = async || {
        let mut manager = scene.manager().await;
        manager.cache(scene.feed::<ReplicaSet>());
        (manager.parts(), scene.start(manager).await)
    };
    let (parts, running) = start().await;
    let listener = Listener::new("audit", scene.feed::<ReplicaSet>(), |_| std::future::ready(anyhow::Ok(())));
    parts.add("audit", |manager| manager.listen(listener)).await.unwrap();
    running.shutdown().await.unwrap();
    let (parts, _running) = start().await;
    assert_eq!(scene.warmlog.json("status").await["listeners"][0]["name"], "audit");
    parts.remove("audit").await.unwrap();
    assert_eq!(scene.warmlog.json("status").await["listeners"], json!([]));
}
