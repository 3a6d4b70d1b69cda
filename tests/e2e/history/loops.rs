//! `top`.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use warmlog::{Action, Controller};
use warmlog_harness::eventually;

use super::column;
use crate::gateway::Gate;
use crate::scene::{Scene, assert_has};

/// The kinds of finding of each key, by name.
async fn findings(scene: &Scene) -> Value {
    let items = scene.warmlog.items("top").await;
    items.iter().map(|item| (item["name"].as_str().unwrap().to_owned(), column(&item["findings"], "kind"))).collect()
}

#[tokio::test]
async fn loops_idle_writes_and_fights_are_told_from_keys_that_are_only_busy() {
    let (scene, _) = Scene::shared("loops").await;
    for name in ["looping", "idle", "fought", "busy"] {
        scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": name}, "data": {"k": "ours"}})).await;
    }
    let mut manager = scene.manager().await;
    let reconcile = async |map: Arc<ConfigMap>, maps: Arc<kube::Api<ConfigMap>>| {
        let name = map.name_any();
        let params = PatchParams { field_manager: Some("ours".into()), ..PatchParams::default() };
        let value = match name.as_str() {
            "looping" => warmlog::now().to_string(),
            "fought" if map.data.as_ref().unwrap()["k"] != "ours" => "ours".into(),
            "idle" => "ours".into(),
            _ => return Ok(Action::await_change()),
        };
        maps.patch(&name, &params, &Patch::Merge(json!({"data": {"k": value}}))).await?;
        Ok::<_, kube::Error>(if name == "idle" {
            Action::requeue(Duration::from_millis(20))
        } else {
            Action::await_change()
        })
    };
    let maps = Arc::new(kube::Api::namespaced(manager.client(), "loops"));
    manager.add(Controller::new("maps", scene.feed(), reconcile, maps));
    let running = manager.start().await.unwrap();
    running.ready().await.unwrap();

    for round in 0..12 {
        // One manager that goes back and forth is no fight.
        scene.patch_as("kubelet", "configmaps/busy", json!({"data": {"k": (round % 2).to_string()}})).await;
        scene.patch_as("theirs", "configmaps/fought", json!({"data": {"k": "theirs"}})).await;
        warmlog_harness::until("the undoing", async || {
            scene.api.get(&scene.url("configmaps/fought")).await["data"]["k"] == "ours"
        })
        .await;
    }
    let found = eventually("the findings", async || {
        Some(findings(&scene).await).filter(|found| found["looping"] != json!([]) && found["idle"] != json!([]))
    })
    .await;
    running.shutdown().await.unwrap();
    assert_eq!(
        [&found["looping"], &found["idle"], &found["busy"]],
        [&json!(["triggersItself"]), &json!(["idleWrites"]), &json!([])]
    );
    assert_eq!(found["fought"], json!(["fight"]));
    assert_has(
        &scene.warmlog.text("top cm -n loops").await,
        &[
            "controller maps triggered it with its own writes",
            "writes by controller maps changed nothing",
            "ours and theirs undid each other's change to data.k",
        ],
    );
    let busy = scene.warmlog.items("top").await.into_iter().find(|item| item["name"] == "busy").unwrap();
    assert_eq!(json!([busy["changes"], busy["writes"], busy["failures"]]), json!([12, 0, 0]));
    let findings_only = scene.warmlog.items("top --limit 0").await;
    assert!(findings_only.len() == 3 && findings_only.iter().all(|item| item["name"] != "busy"));
}

#[tokio::test]
async fn a_loop_whose_attempts_or_writes_are_not_recorded_is_only_suspected() {
    let (gate, _) = Gate::shared("suspects").await;
    gate.create_config_maps(1).await;
    let _run = gate.warmlog.run(&gate.flags(&format!("-n suspects --for cm --hook {}", gate.hook.url))).await;
    let gateway = gate.client(warmlog_harness::Protocol::Http2).await;
    let suspected = async || {
        for _ in 0..5 {
            let patch = json!({"data": {"k": jiff::Timestamp::now()}}).to_string();
            gateway
                .send(
                    "PATCH",
                    &gate.url("configmaps/map-0000"),
                    &[("content-type", "application/merge-patch+json")],
                    patch,
                )
                .await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let top = gate.warmlog.items("top").await;
        top.first()?["findings"][0]["message"].as_str()?.contains("ran controller").then(|| top[0]["findings"].clone())
    };
    let findings = eventually("the suspicion", suspected).await;
    assert_eq!(column(&findings, "kind"), json!(["mayTriggerItself"]));
    assert_has(&findings.to_string(), &["made such changes through the gateway, and may be its hook"]);
}
