//! Namespaces that leave a selector at an awkward moment.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use tokio::sync::watch;
use warmlog::{Action, Cache, Controller, Feed};
use warmlog_harness::{Answer, ControlPlane, free_port, until};

use super::embedded::Notes;
use super::scopes::tenant;
use crate::scene::{Scene, assert_has, shared_plane};

#[tokio::test]
async fn an_attempt_never_reads_its_namespace_as_empty_because_it_has_left() {
    let scene = tenant(shared_plane().await, "midway", "a").await;
    scene.label("midway").await;
    let (open, gate) = watch::channel(false);
    let counts = Notes::new();
    let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(Cache<Pod>, watch::Receiver<bool>, Notes<_>)>| {
        let (pods, gate, counts) = &*context;
        counts.push(Some(pods.owned_by(&*set)?.len()));
        gate.clone().wait_for(|open| *open).await?;
        counts.push(pods.owned_by(&*set).ok().map(|pods| pods.len()));
        anyhow::Ok(Action::await_change())
    };
    let mut manager = scene.manager().await;
    let context = Arc::new((manager.cache(Feed::all().namespace_selector("tenant=midway")), gate, counts.clone()));
    manager.add(Controller::new("sets", Feed::all().namespace_selector("tenant=midway"), reconcile, context));
    let _running = manager.start().await.unwrap();
    assert_eq!(counts.next().await, Some(1));
    scene.label(Value::Null).await;
    until("the feed to go", async || scene.warmlog.feed("pods").await.is_null()).await;
    open.send_replace(true);
    assert_eq!(counts.next().await, None);
}

#[tokio::test]
async fn a_failing_departure_from_the_last_namespace_shows_in_why_and_reaches_a_standby_that_never_saw_it() {
    let scene = tenant(shared_plane().await, "last-to-leave", "a").await;
    let other = scene.replica().await;
    let ports = [free_port(), free_port()];
    let flags = |replica: &Scene, port| {
        format!(
            "--namespace-selector tenant=last --for rs --hook {} --revision 1 --notify-removed --backoff 2s..2s \
             --lease last-to-leave/lease --lease-retry-period 200ms {}",
            replica.hook.url,
            replica.peer(port, &ports)
        )
    };
    let leader = scene.warmlog.run(&flags(&scene, ports[0])).await;
    scene.label("last").await;
    scene.hook.next("a").await;
    scene.hook.answer("a", Answer::With(500, "not yet".into()));
    scene.label(Value::Null).await;
    scene.queued("a", "retrying").await;
    assert_has(&scene.warmlog.text("why rs a -n last-to-leave").await, &["removal, attempt 1", "not yet", "Now: "]);
    let top = scene.warmlog.items("top").await;
    assert!(top.iter().any(|key| key["name"] == "a" && key["failures"] != 0), "{top:?}");

    let _standby = other.warmlog.run(&flags(&other, ports[1])).await;
    other.until_following(&scene).await;
    leader.stop().await;
    assert_eq!(other.hook.next("a").await["removed"], "leftScope");
}

#[tokio::test]
async fn the_objects_of_a_deleted_namespace_were_deleted_even_in_a_downtime() {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let scene = Scene::on(&plane, "own").await;
    for name in ["a", "b"] {
        let tenant = Scene::on(&plane, name).await;
        tenant.create_map(name, json!({})).await;
        tenant.label("yes").await;
    }
    let delete = async |name: &str| {
        let path = format!("/api/v1/namespaces/{name}");
        scene.api.delete(&path).await;
        until("the namespace to go", async || scene.api.try_text(&path).await.is_none()).await;
    };
    let flags = format!("--namespace-selector tenant --for cm --hook {} --revision 1 --notify-removed", scene.hook.url);
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    scene.hook.take();
    delete("a").await;
    assert_eq!(scene.hook.next("a").await["removed"], "deleted");
    run.kill().await;
    delete("b").await;
    let _run = scene.warmlog.run(&flags).await;
    assert_eq!(scene.hook.next("b").await["removed"], "deleted");
}
