//! The watch that waits for a bookmark during the restore. The feed's own watches are silenced, so only it can bring one.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use warmlog_harness::{Injection, Proxy, Run, eventually, until};
use warmlog_store::Store;

use crate::scene::{Scene, assert_has};

/// Past the bookmark of a short watch.
const LONG_ENOUGH: Duration = Duration::from_secs(6);

/// Leaves a store that is large enough to get a head start.
async fn killed_with_a_large_store(namespace: &'static str) -> (Scene, Proxy) {
    let (mut scene, _) = Scene::shared(namespace).await;
    let proxy = scene.proxy().await;
    let mut rng = fastrand::Rng::with_seed(1);
    for name in 'a'..='h' {
        let noise = String::from_iter((0..900_000).map(|_| rng.alphanumeric()));
        scene.create_map(&name.to_string(), json!({"noise": noise})).await;
    }
    scene.create_map("small", json!({})).await;
    let run = scene.warmlog.run(&scene.watch("cm")).await;
    until("the hint", async || Store::at(scene.warmlog.store()).unwrap().cursors().len() == 1).await;
    run.kill().await;
    (scene, proxy)
}

async fn start_with_one_short_watch(scene: &Scene, proxy: &Proxy) -> Run {
    // A change to the resource outside the feed's namespace makes it need a bookmark.
    scene
        .api
        .create("/api/v1/namespaces/default/configmaps", json!({"metadata": {"generateName": "elsewhere-"}}))
        .await;
    let mut short_watches = 0;
    proxy.set_rule(move |url| {
        short_watches += usize::from(url.contains("timeoutSeconds=3"));
        (url.contains("timeoutSeconds=3") && short_watches > 1).then_some(Injection::Silence)
    });
    scene.warmlog.spawn(&scene.watch("cm"))
}

#[tokio::test]
async fn its_bookmark_lets_the_feed_catch_up() {
    let (scene, proxy) = killed_with_a_large_store("head-start").await;
    // The server may send the bookmark before the feed has asked how far it must come, and it is then of no use.
    let log = eventually("a start that catches up", async || {
        let mut run = start_with_one_short_watch(&scene, &proxy).await;
        let is_ready = timeout(LONG_ENOUGH, run.wait_for("ready after")).await.is_ok();
        Some(run.kill_if_running().await).filter(|_| is_ready)
    })
    .await;
    assert_has(&log, &["resumed 9 objects from the store with no list"]);
}

#[tokio::test]
async fn its_bookmark_skips_no_event_that_the_feed_has_not_had() {
    let (scene, proxy) = killed_with_a_large_store("head-start-missed").await;
    scene.touch("configmaps/small").await;
    let mut run = start_with_one_short_watch(&scene, &proxy).await;
    assert!(timeout(LONG_ENOUGH, run.wait_for("ready after")).await.is_err(), "{}", run.log());

    proxy.set_rule(|_| None);
    run.wait_for("ready after").await;
    assert!(scene.is_in_step("configmaps").await);
    assert_has(&run.log(), &["caught up on 1 missed event"]);
}

#[tokio::test]
async fn a_feed_that_the_run_does_not_want_gets_none() {
    let (scene, proxy) = killed_with_a_large_store("head-start-unwanted").await;
    let (seen, watches) = mpsc::channel();
    proxy.set_rule(move |url| {
        let _ = url.contains("watch=true").then(|| seen.send(url.to_owned()));
        None
    });
    scene.warmlog.run("--watch cm --namespace default").await;
    let watches = Vec::from_iter(watches.try_iter());
    assert!(!watches.is_empty() && watches.iter().all(|url| url.contains("/namespaces/default/")), "{watches:?}");
}
