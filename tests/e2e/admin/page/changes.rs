//! The page hides no part of a change, however large or however old.

use serde_json::{Value, json};
use warmlog_harness::{Browser, until};

use super::Endpoint;
use crate::scene::{Scene, assert_has};

fn is_in_view(selector: &str) -> String {
    format!(
        "(box => box?.bottom > 0 && box.top < innerHeight)(document.querySelector({})?.getBoundingClientRect())",
        json!(selector)
    )
}

async fn open_map(scene: &Scene, more: &str) -> Browser {
    let endpoint = Endpoint::of_run(scene);
    let browser = Browser::start().await;
    let route =
        format!("object?resource=configmaps&namespace={}&name=map&token={}{more}", scene.namespace, endpoint.token);
    browser.open(&endpoint.view(&route)).await;
    browser.wait_for(".manifest", "name: map").await;
    assert!(!browser.url().await.contains("token"));
    browser
}

#[tokio::test]
async fn each_changed_line_and_all_of_a_value_can_be_read_and_a_copied_manifest_is_the_same_object() {
    let (scene, _) = Scene::shared("page-lines").await;
    let _run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let map = |first, last| {
        let lines = format!("{first}\n{}{last}", "same\n".repeat(118));
        let odd = ["  indented\nnot\n", "ends\nin blank lines\n\n\n", "tab\tand \u{200b}\n"];
        let data = json!({"lines": lines, "long": format!("{} {last}", "x ".repeat(125_000)), "a": odd[0], "b": odd[1], "c": odd[2]});
        json!({"metadata": {"name": "map"}, "data": data})
    };
    scene.api.create(&scene.url("configmaps"), map("one", "nine")).await;
    scene.api.patch(&scene.url("configmaps/map"), map("two", "ten")).await;
    scene.until_in_step("configmaps").await;
    let browser = open_map(&scene, "").await;

    assert_eq!(browser.texts(".field-change:first-child :is(del, ins)").await, ["one", "two", "nine", "ten"]);
    assert_eq!(browser.texts(".field-change:last-child mark").await, ["nine", "ten"]);
    browser.click(".field-change:last-child ins summary").await;
    assert_eq!(browser.texts(".field-change:last-child ins").await[0].matches('x').count(), 125_000);
    let copied = browser
        .evaluate("(getSelection().selectAllChildren(document.querySelector('.manifest')), `${getSelection()}`)")
        .await;
    let read: Value = serde_json::from_str(&scene.read_by_kubectl(copied.as_str().unwrap(), ".data").await).unwrap();
    assert!(read == map("two", "ten")["data"]);
}

#[tokio::test]
async fn a_loop_is_folded_and_any_of_its_versions_can_be_reached() {
    let (scene, _) = Scene::shared("page-loop").await;
    let _run = scene.warmlog.run(&scene.watch("configmaps")).await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "map"}, "data": {"mode": ""}})).await;
    scene.patch_as("culprit", "configmaps/map", json!({"data": {"mode": "loop"}})).await;
    for round in 0..4000 {
        scene.patch_as("looper", "configmaps/map", json!({"data": {"round": format!("round {round}.")}})).await;
    }
    scene.until_in_step("configmaps").await;
    let browser = open_map(&scene, "").await;
    assert_has(&browser.wait_for(".loop", "over 3,996 times").await, &["data.round"]);
    assert_eq!(browser.texts(".version, .cut").await.len(), 6);
    browser.click(".loop a").await;
    browser.wait_for(".version:focus", "round 3.").await;
    browser.wait_for(".version", "culprit").await;

    let middle = scene.warmlog.items("history cm map -n page-loop --limit 2000").await.swap_remove(0);
    let browser = open_map(&scene, &format!("&entry={}", middle["position"])).await;
    browser.wait_for(".version:focus", "round 2000.").await;
    browser.until(&is_in_view(".version:focus")).await;
    for width in [1400, 400] {
        browser.resize(width, 800).await;
        let link = format!(".timeline > :nth-last-child({}) .heading a", if width == 400 { 3 } else { 4 });
        let version = browser.wait_for(&link, "version").await.replace("version ", "");
        browser.click(&link).await;
        browser.wait_for(".manifest", &format!("resourceVersion: \"{version}\"")).await;
        browser.until(&is_in_view(".manifest")).await;
    }

    // To the millisecond, a time names the last of the versions that share it.
    let stamp = browser.texts(".version .stamp").await.swap_remove(0);
    let top = browser.texts(".version .heading a").await[0].replace("version ", "").parse::<u64>().unwrap();
    browser.click("[name=at]").await;
    browser.evaluate("document.querySelector('[name=at]').select()").await;
    browser.press(&format!("{stamp}{}", Browser::ENTER)).await;
    browser.wait_for(".notices", "is taken in UTC").await;
    until("that version", async || {
        let manifest = browser.texts(".manifest").await.concat();
        manifest.split("resourceVersion: \"").nth(1).and_then(|rest| rest.split('"').next()?.parse().ok()) >= Some(top)
    })
    .await;
}
