//! The page never shows old data as live, and says what work waits for.

use futures::{StreamExt, stream};
use serde_json::json;
use warmlog_harness::{Answer, ControlPlane, until};

use super::{Endpoint, NO_RETRY};
use crate::scene::{Scene, assert_has};

#[tokio::test]
async fn ui_follows_a_store_whose_process_starts_hangs_and_restarts() {
    let (scene, _) = Scene::shared("page-follow").await;
    let flags = scene.watch("configmaps");
    scene.warmlog.run(&flags).await.stop().await;
    let (endpoint, _ui) = Endpoint::of_ui(&scene, "store").await;
    let browser = endpoint.browse().await;
    browser.press("b").await;
    browser.wait_for("#connection", "recording").await;

    let run = scene.warmlog.run(&flags).await;
    browser.wait_for("#connection", "live").await;
    run.signal("STOP").await;
    browser.wait_for("[role=alert]", "does not answer within 10s").await;
    run.kill().await;
    scene.create_config_maps(1).await;
    let run = scene.warmlog.run(&flags).await;
    browser.wait_for(super::ROWS, "map-0000").await;
    browser.wait_for("#connection", "live").await;
    run.stop().await;
    browser.wait_for("#connection", "recording").await;
}

#[tokio::test]
async fn a_request_that_never_ends_is_given_up_and_a_frozen_page_is_all_old_or_all_new() {
    let (scene, _) = Scene::shared("page-stale").await;
    scene.create_sets(&["cart", "search"]).await;
    let _run = scene.warmlog.run(&scene.controller(NO_RETRY)).await;
    scene.break_set("cart", "first", "no quota").await;
    let browser = Endpoint::of_run(&scene).browse().await;
    browser.press("q").await;
    browser.wait_for("#keys tbody tr", "cart").await;
    let hang = "(window.real = fetch, window.fetch = (url, options) => url.includes('queue') \
        ? new Promise((_, fail) => options.signal.onabort = fail) : real(url, options), null)";
    browser.evaluate(hang).await;
    scene.break_set("search", "first", "no index").await;
    browser.wait_for("#connection", "behind").await;
    assert_has(&browser.wait_for("#keys [role=alert]", "does not answer within").await, &["from before"]);
    browser.evaluate("(window.fetch = real, null)").await;
    browser.wait_for("#keys tbody tr", "no index").await;
    browser.wait_for("#connection", "live").await;

    browser.click("#freeze").await;
    for name in ["cart", "search"] {
        scene.hook.answer(name, Answer::With(200, String::new()));
        scene.annotate(name, "mended").await;
    }
    until("the keys to be mended", async || scene.warmlog.items("queue").await.is_empty()).await;
    browser.wait_for("#connection", "frozen").await;
    browser.press("o").await;
    browser.wait_for("#health", "Healthy").await;
    assert_eq!(browser.texts("#connection, .bar .bad, #controllers .bad").await, ["live"]);
}

#[tokio::test]
async fn many_failing_keys_keep_their_places_and_can_be_paged_and_searched() {
    let (scene, _) = Scene::shared("page-many").await;
    let create = async |number| {
        let name = format!("key-{number:03}");
        scene.hook.answer(&name, Answer::With(500, format!("{} because of fault {number:03}", "wordy ".repeat(80))));
        scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": name}})).await;
    };
    stream::iter(0..250).for_each_concurrent(8, create).await;
    let _run = scene.warmlog.run(&format!("-n page-many --for cm --hook {} --backoff 1s..1s", scene.hook.url)).await;
    let browser = Endpoint::of_run(&scene).browse().await;
    let shows = async |numbers: std::ops::Range<usize>| {
        let names = Vec::from_iter(numbers.map(|number| format!("page-many/key-{number:03}")));
        browser.wait_until("#keys tbody a", |rows| rows == names).await;
    };
    browser.press("q").await;
    browser.wait_for("#keys tbody tr", "waits for its turn under the retry rate").await;
    shows(0..50).await;
    browser.click("#next").await;
    shows(50..100).await;
    assert!(!browser.texts("#keys tbody tr:not(:has(.good))").await.concat().contains(" ago"));
    browser.press("/fault 24").await;
    shows(240..250).await;
    browser.click("#keys .error summary").await;
    browser.wait_for("#keys .error[open] pre", "because of fault 240").await;

    browser.resize(400, 800).await;
    let titles =
        "Array.from(document.querySelector('#keys tbody tr').cells, cell => getComputedStyle(cell, ':before').content)";
    assert_has(&browser.evaluate(titles).await.to_string(), &["State", "Failures", "When", "Last error"]);
}

#[tokio::test]
async fn every_view_tells_of_a_pause_and_of_an_api_server_that_is_down() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "page-down").await;
    scene.create_sets(&["cart"]).await;
    let run = scene.warmlog.run(&scene.controller(NO_RETRY)).await;
    scene.break_set("cart", "first", "no quota").await;
    run.stop().await;
    let run = scene.warmlog.run(&scene.watch("rs")).await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    browser.wait_for("#failing tbody tr", "waits for a run that has its controller").await;
    run.stop().await;

    let _run = scene.warmlog.run(&scene.controller(NO_RETRY)).await;
    scene.warmlog.text("pause replicaset").await;
    scene.touch("pods/cart-0").await;
    scene.queued("cart", "due").await;
    let endpoint = Endpoint::of_run(&scene);
    endpoint.open_in(&browser).await;
    browser.wait_for("#failing tbody tr", "waits for its controller to be resumed").await;
    assert_eq!(browser.texts("#controllers [data-title=Failing]").await, ["1"]);
    plane.halt();
    for route in ["queue", "objects", "timeline", &scene.timeline_of("cart")] {
        browser.open(&endpoint.view(route)).await;
        assert_has(&browser.wait_for("#warnings", "retrying (").await, &["Controller replicaset is paused"]);
    }
}
