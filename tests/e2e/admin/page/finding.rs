//! Finding an object, and the way back.

use serde_json::json;
use warmlog_harness::Browser;

use super::{Endpoint, ROWS};
use crate::scene::{Scene, assert_has};

#[tokio::test]
async fn objects_are_found_by_owner_and_after_their_deletion_and_a_gone_owner_is_not_its_namesake() {
    let (scene, _) = Scene::shared("page-owner").await;
    let _run = scene.warmlog.run(&scene.watch("rs,pods")).await;
    scene.create_sets(&["cart", "search"]).await;
    scene.annotate("cart", "the original").await;
    for path in ["replicasets/cart", "pods/search-0"] {
        scene.api.delete(&scene.url(path)).await;
    }
    scene.create_pod("cart-1", &scene.create_set("cart").await).await;
    scene.create_pod("search-1", &scene.api.get(&scene.url("replicasets/search")).await).await;
    scene.annotate("cart", "the stranger").await;
    scene.until_in_step("replicasets").await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;

    browser.open(&endpoint.view("objects?resource=pods")).await;
    browser.wait_for("#objects [data-title=Status]", "Pending").await;
    browser.click("[name=owner]").await;
    browser.press("ReplicaSet/cart").await;
    browser.wait_until(ROWS, |rows| rows == ["page-owner/cart-0", "page-owner/cart-1"]).await;
    browser.click(ROWS).await;
    browser.wait_for("#tree li", "no longer exists").await;
    browser.click("#tree li a").await;
    browser.wait_for(".manifest", "the original").await;
    assert!(!browser.wait_for("#timeline", "Deleted").await.contains("the stranger"));

    browser.open(&endpoint.view("objects?resource=pods&search=search-0")).await;
    browser.click("#deleted tbody a").await;
    browser.wait_for(".manifest", "name: search-0").await;
    endpoint.assert_clean(&browser).await;
}

#[tokio::test]
async fn enter_waits_for_the_search_and_a_list_keeps_its_place() {
    let (scene, _) = Scene::shared("page-back").await;
    scene.create_config_maps(60).await;
    let _run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let browser = Endpoint::of_run(&scene).browse().await;
    browser.resize(1400, 600).await;
    browser.press("b").await;
    browser.wait_for(ROWS, "map-0049").await;
    browser.click("#objects tr:last-child a").await;
    browser.wait_for(".manifest", "name: map-0049").await;
    browser.evaluate("history.back()").await;
    browser.wait_for(ROWS, "map-0049").await;
    browser.until("document.querySelector('#objects tr:last-child a').getBoundingClientRect().top < innerHeight").await;

    browser.press(&format!("/0057{}", Browser::ENTER)).await;
    browser.wait_for("h1", "page-back/map-0057").await;
}

#[tokio::test]
async fn the_timeline_has_a_lane_for_each_object_and_marks_what_turned_bad() {
    let (scene, _) = Scene::shared("page-lanes").await;
    let _run = scene.warmlog.run(&scene.watch("rs,pods,events")).await;
    scene.create_sets(&["other"]).await;
    let pod = scene.create_pod("web-0", &scene.create_set("web").await).await;
    scene.set_container("web-0", json!({"waiting": {"reason": "ImagePullBackOff"}})).await;
    scene.report(&pod, "pull", ["Warning", "Failed", super::MARKUP]).await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    browser.press("l").await;
    browser.wait_until(".lane", |lanes| lanes.len() == 4).await;
    browser.wait_for(".entry.bad", super::MARKUP).await;

    browser.open(&endpoint.view(&scene.timeline_of("web"))).await;
    browser.click("#tree header a").await;
    browser.wait_until(".lane .name", |names| names == ["page-lanes/web-0", "page-lanes/web"]).await;
    browser.evaluate("document.querySelector('.tick.bad[title*=ImagePull]').click()").await;
    assert_has(
        &browser.wait_for(".entry:focus", "Modified by kubelet").await,
        &["Container app is waiting: ImagePullBackOff"],
    );
    browser.resize(400, 800).await;
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true);
    endpoint.assert_clean(&browser).await;
}
