//! `docs/incident.md`: its commands are run, and must print what it shows.
//!
//! `WARMLOG_RECORD=1 ./dev test incident::record` records the incident anew, and rewrites the page's output.

mod counter;

use std::fs;

use serde_json::json;
use warmlog::{Difference, Reader, Replay};
use warmlog_harness::{ControlPlane, until};

use super::pages::{docs, keep_if_asked, page_for};
use crate::scene::Scene;

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/incident.warmlog");
const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/incident.md");

#[tokio::test]
async fn an_empty_set_is_written_once() -> anyhow::Result<()> {
    let incident = Reader::open(ARCHIVE).await?;
    let before = Replay::new(&incident).run(|manager| counter::set_up(manager, false)).await?;
    assert!(before.is_same(), "{before}");

    let after = Replay::new(&incident).key("shop/cart").run(|manager| counter::set_up(manager, true)).await?;
    assert!(after.differences().all(|difference| matches!(difference, Difference::Missing { .. })), "{after}");
    assert!(after.differences().count() >= 10, "{after}");
    Ok(())
}

#[tokio::test]
async fn the_page_shows_what_its_commands_print_and_the_test_as_it_is() {
    let page = fs::read_to_string(PAGE).unwrap();
    assert_eq!(page_for("incident", &docs()).await, page);
    let shown = page.split("```rust,ignore\n").skip(1).map(|block| block.split("```").next().unwrap());
    let code = [include_str!("mod.rs"), include_str!("counter.rs")].concat();
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    assert_eq!(shown.inspect(|block| assert!(words(&code).contains(&words(block)), "{block}")).count(), 2);
}

#[tokio::test]
async fn recording_it_anew_gives_the_same_findings() {
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "shop").await;
    scene.create_sets(&["cart", "search"]).await;
    let mut manager = scene.manager().await;
    counter::set_up(&mut manager, false);
    let running = manager.start().await.unwrap();
    until("both counts", async || {
        scene
            .api
            .items(&scene.url("replicasets"))
            .await
            .iter()
            .all(|set| set["metadata"]["annotations"]["example.com/pods"] == "1")
    })
    .await;
    scene.until_in_step("replicasets").await;
    scene.warmlog.settle().await;
    scene.patch_as("kubectl-scale", "replicasets/cart", json!({"spec": {"replicas": 0}})).await;
    scene.api.delete(&scene.url("pods/cart-0")).await;
    until("the loop", async || scene.warmlog.items("top").await[0]["attempts"].as_u64() > Some(25)).await;
    running.shutdown().await.unwrap();
    scene.warmlog.text("export incident.warmlog").await;

    let page = page_for("incident", &scene.warmlog.path("")).await;
    crate::scene::assert_has(
        &page,
        &["controller counter triggered it with its own writes", "because of a child: @", "pods shop/cart-0 deleted"],
    );
    keep_if_asked("incident", &scene.warmlog.path(""), &page);
}
