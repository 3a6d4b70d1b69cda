//! `docs/rollout.md`: its commands are run, and must print what it shows.
//!
//! `WARMLOG_RECORD=1 ./dev test rollout::recording` records the rollout anew, and rewrites the page's output.

use std::path::PathBuf;

use serde_json::{Value, json};
use warmlog_harness::{ControlPlane, Warmlog, eventually, until};

use super::pages::{docs, keep_if_asked, page_for};
use crate::scene::{Scene, assert_has};

const BAD_IMAGE: &str = "example.com/web:1.4.O";

#[tokio::test]
async fn the_page_shows_what_its_commands_print() {
    assert_eq!(page_for("rollout", &docs()).await, include_str!("../../../docs/rollout.md"));
}

#[tokio::test]
async fn a_watch_of_an_archive_counts_ages_from_its_end() {
    let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), PathBuf::new());
    let archive = docs().join("rollout.warmlog");
    let watched = warmlog.text(&format!("get pods -n shop -w --no-headers --store {}", archive.display())).await;
    let is_under_two_minutes = |row: &str| row.rsplit(' ').next().unwrap().trim_end_matches('s').parse::<u8>().is_ok();
    assert_eq!(watched.lines().filter(|row| is_under_two_minutes(row)).count(), 2, "{watched}");
}

async fn pod_with(scene: &Scene, image: &str) -> Value {
    let pods = async || scene.api.items(&scene.url("pods")).await;
    let has_image = |pod: &Value| pod["spec"]["containers"][0]["image"] == image;
    let listed = eventually("a pod", async || pods().await.into_iter().find(has_image)).await;
    scene.api.get(&scene.url(&format!("pods/{}", listed["metadata"]["name"].as_str().unwrap()))).await
}

#[tokio::test]
async fn recording_it_anew_leads_to_the_same_edit() {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let scene = Scene::on(&plane, "shop").await;
    let containers = |image| json!({"containers": [{"name": "app", "image": image}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": containers("example.com/web:1.3.9")});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template, "progressDeadlineSeconds": 4});
    scene
        .api
        .create(&scene.url("deployments?fieldManager=helm"), json!({"metadata": {"name": "web"}, "spec": spec}))
        .await;
    let old = pod_with(&scene, "example.com/web:1.3.9").await;
    scene.set_container(old["metadata"]["name"].as_str().unwrap(), json!({"running": {}})).await;
    let has_reason =
        async |reason| scene.api.get(&scene.url("deployments/web")).await["status"].to_string().contains(reason);
    until("the first rollout", async || has_reason("NewReplicaSetAvailable").await).await;

    let run = scene.warmlog.run(&scene.watch("deploy,rs,pods,events")).await;
    scene.warmlog.kubectl(&["set", "image", "deploy/web", "-n", "shop", &format!("app={BAD_IMAGE}")]).await;
    let new = pod_with(&scene, BAD_IMAGE).await;
    let message = format!("Failed to pull image \"{BAD_IMAGE}\": not found");
    for number in 0..3 {
        scene.report(&new, &format!("pull-{number}"), ["Warning", "Failed", &message]).await;
    }
    scene
        .set_container(new["metadata"]["name"].as_str().unwrap(), json!({"waiting": {"reason": "ImagePullBackOff"}}))
        .await;
    until("the deadline", async || has_reason("ProgressDeadlineExceeded").await).await;
    scene.until_in_step("deployments").await;
    run.stop().await;
    scene.warmlog.text("export rollout.warmlog").await;

    let page = page_for("rollout", &scene.warmlog.path("")).await;
    let edit = format!(r#"containers[name=app].image: "example.com/web:1.3.9" -> "{BAD_IMAGE}""#);
    let alerts = ["! container app is waiting: ImagePullBackOff", "! Progressing is False: ProgressDeadlineExceeded"];
    assert_has(
        &page,
        &["0/1     ImagePullBackOff", "! Warning Failed", alerts[0], alerts[1], "modified by kubectl-set", &edit],
    );
    keep_if_asked("rollout", &scene.warmlog.path(""), &page);
}
