//! `why`.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use warmlog::{Action, Controller, ObjectRef};
use warmlog_harness::{eventually, until};

use super::column;
use crate::gateway::Gate;
use crate::scene::{Scene, assert_has};

#[tokio::test]
async fn each_attempt_has_its_way_its_changes_its_writes_and_its_result() {
    let (scene, _) = Scene::shared("why").await;
    scene.create_sets(&["a"]).await;
    // The server tracks no managers for an object that was made with no fields.
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "map-0000"}, "data": {"a": "b"}})).await;
    let mut manager = scene.manager().await;
    let pods = kube::Api::<Pod>::namespaced(manager.client(), "why");
    let calls = Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let reconcile = move |_: Arc<ReplicaSet>, pods: Arc<kube::Api<Pod>>| {
        let call = calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        async move {
            match call {
                0 => anyhow::bail!("not yet"),
                1 => return Ok(Action::requeue(Duration::from_millis(50))),
                2 => drop(
                    pods.patch(
                        "a-0",
                        &PatchParams::default(),
                        &Patch::Merge(json!({"metadata": {"labels": {"seen": "yes"}}})),
                    )
                    .await?,
                ),
                _ => {}
            }
            Ok(Action::await_change())
        }
    };
    let controller = Controller::new("sets", scene.feed(), reconcile, Arc::new(pods))
        .owns(scene.feed::<Pod>())
        .watches(scene.feed::<ConfigMap>(), |_| [ObjectRef::new("a").within("why")])
        .backoff(Duration::from_millis(50), Duration::from_secs(1));
    let trigger = manager.add(controller);
    let _running = manager.start().await.unwrap();

    let attempts = async |count: usize| {
        let ended = |report: &Value| report["attempts"][count - 1]["ended"].is_string();
        let read = async || {
            serde_json::from_slice(&scene.warmlog.output("why rs a -n why -o json").await.stdout).ok().filter(ended)
        };
        eventually("the attempts", read).await["attempts"].take()
    };
    attempts(4).await;
    scene.patch_as("editor", "configmaps/map-0000", json!({"data": {"k": "v"}})).await;
    attempts(5).await;
    scene.touch("replicasets/a").await;
    attempts(6).await;
    trigger.reconcile(&ObjectRef::new("a").within("why")).await.unwrap();
    let attempts = attempts(7).await;

    let triggers =
        Value::from_iter(column(&attempts, "triggers").as_array().unwrap().iter().map(|triggers| triggers[0].clone()));
    assert_eq!(column(&triggers, "way"), json!(["sweep", "retry", "timer", "owned", "mapping", "itself", "outside"]));
    assert_eq!(column(&attempts, "number"), json!([1, 2, 1, 1, 1, 1, 1]));
    assert_eq!(
        json!([attempts[0]["result"], attempts[0]["error"], attempts[0]["nextAt"].is_string()]),
        json!(["failed", "not yet", true])
    );
    let write = &attempts[2]["requests"][0];
    let child = &triggers[3]["change"];
    let mapped = &triggers[4]["change"];
    assert_eq!(
        json!([write["method"], write["status"], write["body"]["metadata"]["labels"]]),
        json!(["PATCH", 200, {"seen": "yes"}])
    );
    assert_eq!(
        json!([child["name"], child["writer"], child["resourceVersion"]]),
        json!(["a-0", "controller sets", write["resourceVersion"]])
    );
    assert_eq!(
        json!([mapped["resource"], mapped["managers"], mapped["fields"]]),
        json!(["configmaps", ["editor"], [{"path": "data.k", "new": "v"}]])
    );
    assert_has(
        &scene.warmlog.text("why rs a -n why").await,
        &[
            "because of a sweep, as it has not seen these objects",
            "; to run again in 50ms",
            "because of a child: @",
            r#"+ data.k: "v""#,
        ],
    );
    assert_eq!(scene.warmlog.items("history pod a-0 -n why").await[1]["writer"], "controller sets");
}

#[tokio::test]
async fn a_failing_key_shows_its_next_retry() {
    let (scene, _) = Scene::shared("why-failing").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", warmlog_harness::Answer::With(500, "out of \u{1b}[31mink".into()));
    let run = scene.warmlog.run(&scene.controller("--backoff 1h..2h")).await;
    scene.queued("a", "retrying").await;
    run.stop().await;
    let report = scene.warmlog.json("why rs a -n why-failing").await;
    assert_eq!(
        (&report["next"][0]["state"], &report["next"][0]["at"]),
        (&json!("retrying"), &report["attempts"][0]["nextAt"])
    );
    assert_has(
        &scene.warmlog.text("why rs a -n why-failing").await,
        &["to run again in 1h", r"out of \u{1b}[31mink", "Now: retrying"],
    );
}

#[tokio::test]
async fn a_client_of_the_gateway_has_its_writes_in_order_with_what_it_was_sent() {
    let (gate, _) = Gate::shared("why-gated").await;
    gate.create_sets(&["a", "other"]).await;
    let (_run, gateway) = gate.start().await;
    for resource in ["pods", "replicasets"] {
        gateway.get(&gate.url(&format!("{resource}?resourceVersion=0")), "application/vnd.kubernetes.protobuf").await;
    }
    let write = async |path: &str, value: &str| {
        let headers = [
            ("content-type", "application/merge-patch+json"),
            ("user-agent", "manager/v1 (linux) kubernetes/abc/sets"),
        ];
        gateway
            .send("PATCH", &gate.url(path), &headers, json!({"metadata": {"labels": {"step": value}}}).to_string())
            .await;
    };
    let until_seen = async |resource: &str, selector: &str| {
        until("the change", async || {
            !gate.warmlog.items(&format!("get {resource} -n why-gated -l {selector}")).await.is_empty()
        })
        .await;
    };
    gate.patch_as("person", "replicasets/a", json!({"metadata": {"labels": {"step": "1"}}})).await;
    until_seen("rs", "step=1").await;
    write("pods/a-0", "2").await;
    write("pods/other-0", "x").await;
    until_seen("pods", "step=2").await;
    write("replicasets/a", "3").await;
    until("the writes", async || gate.counters().await["writesLogged"] == 3).await;

    let writes = gate.warmlog.json("why rs a -n why-gated").await["clientWrites"].take();
    assert_eq!(
        (column(&writes, "name"), column(&writes, "writer")),
        (json!(["a-0", "a"]), json!(["client manager/sets", "client manager/sets"]))
    );
    let sent = |write: usize| {
        json!([
            column(&writes[write]["sent"], "name"),
            writes[write]["sent"][0]["managers"],
            writes[write]["sent"][0]["writer"]
        ])
    };
    assert_eq!(
        [sent(0), sent(1)],
        [json!([["a"], ["person"], null]), json!([["a-0"], ["manager"], "client manager/sets"])]
    );
    assert_has(&gate.warmlog.text("why rs a -n why-gated").await, &["after: @", "patch pods why-gated/a-0 -> 200"]);
}
