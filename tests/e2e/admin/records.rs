//! The stream of records, and what it and the status say about a disk that is full.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use warmlog_harness::{Admin, Answer, Disk, Lines, until};

use crate::scene::{Scene, assert_has};

/// The records up to the next of this kind.
async fn read_to(lines: &mut Lines, kind: &str) -> Vec<Value> {
    let mut records: Vec<Value> = Vec::new();
    while records.last().is_none_or(|last| last["kind"] != kind) {
        let line = lines.next().await.unwrap();
        records.push(line.get("record").unwrap_or_else(|| panic!("{line}")).clone());
    }
    records
}

fn positions(records: &[Value]) -> Vec<u64> {
    records.iter().map(|record| record["position"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn a_stream_resumes_after_a_restart_with_nothing_missed_or_repeated() {
    let (scene, _) = Scene::shared("recorded").await;
    scene.create_sets(&["a"]).await;
    let flags = scene.controller("--revision 1 --backoff 1h..1h");
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    let mut lines = Admin::of(&scene.warmlog).lines("/v1/records").await;
    scene.hook.answer("a", Answer::With(500, "no".into()));
    scene.touch("pods/a-0").await;

    let mut seen = read_to(&mut lines, "AttemptEnded").await;
    let of_kind = |kind| seen.iter().find(|record| record["kind"] == kind).unwrap();
    let put = of_kind("Put");
    let trigger = of_kind("Triggered");
    let end = of_kind("AttemptEnded").clone();
    assert_eq!(json!([put["resource"], put["namespace"], put["name"]]), json!(["pods", "recorded", "a-0"]));
    assert_eq!(
        json!([trigger["controller"], trigger["name"], trigger["cause"]]),
        json!(["replicaset", "a", put["position"]])
    );
    assert_has(end["detail"].as_str().unwrap(), &["failed: ", "500"]);

    run.kill().await;
    let run = scene.warmlog.run(&flags).await;
    let admin = Admin::of(&scene.warmlog);
    let resume = format!("/v1/records?after={}", end["position"]);
    let mut lines = admin.lines(&format!("{resume}&epoch={}", end["epoch"].as_str().unwrap())).await;
    seen.extend(read_to(&mut lines, "Started").await);
    scene.warmlog.text("pause replicaset").await;
    seen.extend(read_to(&mut lines, "ControllerPaused").await);
    assert!(positions(&seen).windows(2).all(|pair| pair[0] + 1 == pair[1]), "{:?}", positions(&seen));
    assert_has(&admin.refusal(&format!("{resume}&epoch=other")).await.1, &["is not of epoch"]);
    assert_has(&admin.refusal("/v1/records?after=99999999").await.1, &["outside the retained history"]);

    // By way of `warmlog ui`, the live store and then the stopped one give the same, and take no action.
    let mut run = Some(run);
    for _ in 0..2 {
        let mut ui = scene.warmlog.command("ui --no-open").stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(ui.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let (url, token) = url.split_once("/#token=").unwrap();
        let viewer = Admin { url: url.into(), token: token.into() };
        let mut lines = viewer.lines(&format!("/v1/records?after={}", positions(&seen)[0] - 1)).await;
        assert_eq!(read_to(&mut lines, "ControllerPaused").await, seen);
        assert_eq!(
            viewer.send("POST", "/v1/actions", r#"{"action": "resume", "controller": "replicaset"}"#).await.0,
            403
        );
        match run.take() {
            Some(run) => run.stop().await,
            None => assert_eq!((read_to(&mut lines, "Stopped").await.is_empty(), lines.next().await), (false, None)),
        }
    }
}

#[tokio::test]
async fn work_goes_on_with_a_full_disk_and_is_durable_again_in_a_new_epoch() {
    let (scene, _) = Scene::shared("full-disk").await;
    scene.create_sets(&["a", "b"]).await;
    let disk = Disk::under(&scene.warmlog);
    let flags = scene.controller("--revision 1");
    let mut run = disk.spawn(&scene.warmlog, &flags);
    run.wait_for("ready after").await;
    scene.warmlog.settle().await;
    let store = async || scene.warmlog.json("status").await["store"].clone();
    let before = store().await;
    let mut lines = Admin::of(&scene.warmlog).lines("/v1/records").await;
    assert_eq!(before["durable"], true);

    disk.fill();
    scene.hook.take();
    scene.touch("pods/a-0").await;
    scene.hook.next("a").await;
    assert_has(&run.wait_for("Going on from memory").await, &["No space left"]);
    assert_has(&scene.warmlog.text("status").await, &["NOT DURABLE"]);
    scene.until_in_step("pods").await;

    disk.make_room();
    until("the store to be durable", async || store().await["durable"] == true).await;
    assert_ne!(store().await["epoch"], before["epoch"]);
    assert_eq!(read_to(&mut lines, "EpochBegan").await.pop().unwrap()["epoch"], store().await["epoch"]);
    scene.warmlog.settle().await;

    // A crash during an outage loses its records, and gives none of their positions out again.
    disk.fill();
    scene.hook.take();
    scene.touch("pods/b-0").await;
    let lost = scene.hook.next("b").await["position"].as_u64();
    run.kill().await;
    let mut run = scene.warmlog.run(&flags).await;
    run.wait_for("the last process could not write").await;
    assert!(scene.hook.next("b").await["position"].as_u64() > lost);
    scene.until_in_step("pods").await;
    assert_eq!(
        json!([scene.warmlog.feed("pods").await["lists"], store().await["setAside"]]),
        json!([{"firstUse": 1}, 0])
    );
    assert_eq!(scene.warmlog.json("verify").await["damage"], json!([]));
}
