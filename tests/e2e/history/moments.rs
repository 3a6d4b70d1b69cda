//! Times as people type them and as warmlog prints them, and what a question about the past may cost.

use std::time::Duration;

use serde_json::json;

use crate::scene::{Scene, assert_has, time};

#[tokio::test]
async fn a_printed_time_names_its_version_and_an_age_counts_from_the_end_of_a_recording() {
    let (scene, _) = Scene::shared("moments").await;
    let run = scene.warmlog.run(&scene.watch("configmaps")).await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "map"}, "data": {"step": ""}})).await;
    for step in ["one", "two", "three"] {
        scene.until_in_step("configmaps").await;
        scene.patch_as(step, "configmaps/map", json!({"data": {"step": step}})).await;
    }
    scene.until_in_step("configmaps").await;
    run.stop().await;

    let history = scene.warmlog.text("history cm map -n moments").await;
    let stamp = history.lines().find(|line| line.contains("by two")).unwrap().split("  ").next().unwrap();
    let printed = stamp.split(' ').next().unwrap();
    let (date, clock) = printed.trim_end_matches('Z').split_once('T').unwrap();
    for (when, is_told) in [(stamp, false), (printed, false), (clock, true), (&format!("{date} {clock} UTC"), true)] {
        let mut get = scene.warmlog.command("get cm map -n moments -o jsonpath={.data.step} --at");
        let output = get.arg(when).output().await.unwrap();
        let notices = String::from_utf8(output.stderr).unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), "two", "{when}: {notices}");
        assert_eq!(notices.contains(&format!("is taken in UTC, as {date}T")), is_told, "{when}: {notices}");
    }

    let end = time(&scene.warmlog.json("status").await["store"]["newest"]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_has(&scene.notices("top --since 1ms").await, &["1ms counts from the end of the recording"]);
    assert!(time(&scene.warmlog.json("top --since 1s").await["since"]["time"]) <= end);
}

#[tokio::test]
async fn the_history_of_a_large_object_holds_few_of_its_versions_at_once() {
    let (scene, _) = Scene::shared("large-history").await;
    let run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(900_000));
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "large"}, "data": {"noise": noise}})).await;
    for _ in 1..100 {
        scene.touch("configmaps/large").await;
    }
    scene.until_in_step("configmaps").await;
    run.stop().await;
    let run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let before = run.peak_rss().unwrap();
    assert_eq!(scene.warmlog.items("history cm large -n large-history").await.len(), 100);
    assert_eq!(
        scene.warmlog.json("why cm large -n large-history --limit 100").await["changes"].as_array().unwrap().len(),
        100
    );
    let after = run.peak_rss().unwrap();
    assert!(after < before + (64 << 20), "the peak went from {before} to {after} bytes");
}
