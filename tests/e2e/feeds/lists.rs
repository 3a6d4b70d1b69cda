//! Lists: where they come from, what they hold in memory, and how they end on a server that is too slow.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use warmlog_harness::{ControlPlane, Injection, METADATA_PAGE};

use super::faults::status;
use crate::scene::{Scene, assert_has};

fn is_list_of_bodies(url: &str) -> bool {
    url.contains("limit=") && !url.contains("fieldSelector") && !url.contains(METADATA_PAGE)
}

#[tokio::test]
async fn a_first_list_is_one_answer_from_the_watch_cache() {
    let (scene, plane) = Scene::shared("one-answer").await;
    scene.create_config_maps(600).await;
    let _run = scene.warmlog.run(&scene.watch("cm")).await;
    scene.until_in_step("configmaps").await;
    let lists = plane.reads().into_iter().filter(|url| url.contains("/one-answer/") && is_list_of_bodies(url));
    assert_eq!(Vec::from_iter(lists), [scene.url("configmaps?limit=500&resourceVersion=0")]);
}

#[tokio::test]
async fn a_list_of_large_objects_needs_little_more_memory_than_its_cache() {
    const OBJECTS: u64 = 100;
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "large-list").await;
    let idle = scene.warmlog.run(&scene.watch("sa --store idle")).await.peak_rss().unwrap();
    for number in 0..OBJECTS {
        let secret = json!({"metadata": {"name": format!("s{number}")}, "data": {"key": "eHh4".repeat(300_000)}});
        scene.api.create(&scene.url("secrets"), secret).await;
    }
    let run = scene.warmlog.run(&scene.watch("secrets")).await;
    assert_has(&run.log(), &["listed 100 objects"]);
    let excess = run.peak_rss().unwrap().saturating_sub(idle + OBJECTS * 900_000);
    assert!(excess < 64 << 20, "{} MiB", excess >> 20);
}

#[tokio::test]
async fn a_list_ends_though_its_answer_is_cut_a_page_fails_and_its_token_expires() {
    let (mut scene, _) = Scene::shared("cut-list").await;
    scene.create_config_maps(300).await;
    let proxy = scene.proxy().await;
    let urls = Arc::new(Mutex::new(Vec::<String>::new()));
    let seen = urls.clone();
    proxy.set_rule(move |url| {
        let mut urls = seen.lock().unwrap();
        is_list_of_bodies(url).then(|| urls.push(url.into()))?;
        let mut expired = status(410, "the token is too old");
        expired["metadata"]["continue"] = url.split("continue=").nth(1).into();
        match urls.len() {
            1 => Some(Injection::CutAfter(20_000)),
            3 => Some(Injection::Answer(504, None, String::new())),
            5 => Some(Injection::Answer(410, None, expired.to_string())),
            _ => None,
        }
    });
    let run = scene.warmlog.run(&scene.watch("cm")).await;
    assert!(scene.is_in_step("configmaps").await);
    assert_has(&run.log(), &["the list outlasted its version", "repaired 300 objects"]);
    let first_pages = urls.lock().unwrap().iter().filter(|url| !url.contains("continue=")).count();
    assert_eq!(first_pages, 2, "{urls:?}");
}

#[tokio::test]
async fn a_slow_first_list_shows_its_progress() {
    let (mut scene, _) = Scene::shared("progress").await;
    scene.create_config_maps(501).await;
    let proxy = scene.proxy().await;
    proxy.inject_once("limit=500", 1, Injection::Answer(429, Some(2), String::new()));
    assert_has(&scene.warmlog.run(&scene.watch("cm")).await.log(), &["configmaps in progress: listing, 500"]);
}

#[tokio::test]
async fn an_empty_continue_token_ends_a_list_and_null_items_are_none() {
    let (mut scene, _) = Scene::shared("odd-pages").await;
    let proxy = scene.proxy().await;
    proxy.inject_once(
        "limit=500",
        1,
        Injection::Rewrite(|list| (list["items"], list["metadata"]["continue"]) = (Value::Null, "".into())),
    );
    let _run = scene.warmlog.run(&scene.watch("cm")).await;
    let feed = scene.warmlog.feed("configmaps").await;
    assert_eq!(json!([feed["objects"], feed["lists"], feed["lastError"]]), json!([0, {"firstUse": 1}, null]));
}
