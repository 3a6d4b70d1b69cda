//! What an operator can make a running process do.

use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer, until};

use crate::scene::{Scene, assert_has};

impl Scene {
    async fn controller_status(&self) -> Value {
        self.warmlog.json("status").await["controllers"][0].clone()
    }

    async fn last_ways(&self, set: &str) -> Value {
        let why = self.warmlog.json(&format!("why rs {set} -n {} --limit 1", self.namespace)).await;
        why["attempts"][0]["triggers"].as_array().unwrap().iter().map(|trigger| trigger["way"].clone()).collect()
    }
}

#[tokio::test]
async fn keys_are_retried_and_triggered_and_a_pause_outlasts_a_kill() {
    let (scene, _) = Scene::shared("on-call").await;
    scene.create_sets(&["a", "b"]).await;
    scene.hook.answer("a", Answer::With(500, String::new()));
    let flags = scene.controller("--revision 1 --backoff 1h..1h");
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    scene.hook.take();
    let name = scene.controller_status().await["name"].as_str().unwrap().to_owned();

    let receipt = scene.warmlog.json(&format!("retry {name} on-call/a")).await;
    assert!(scene.hook.next("a").await["position"].as_u64() > receipt["position"].as_u64());
    scene.warmlog.settle().await;
    assert_eq!(scene.queued("a", "retrying").await["failures"], 2);
    assert_eq!(scene.last_ways("a").await, json!(["adminRetry"]));

    scene.warmlog.text(&format!("pause {name}")).await;
    assert_has(&scene.warmlog.text(&format!("trigger {name} on-call/b")).await, &["which is paused"]);
    run.kill().await;
    assert_has(&scene.warmlog.text("status").await, &["stopped, paused"]);
    assert_has(&scene.warmlog.refusal(&format!("resume {name}")).await, &["needs a running process"]);
    let _run = scene.warmlog.run(&flags).await;
    let status = scene.controller_status().await;
    assert_eq!(json!([status["paused"], status["due"], scene.hook.take()]), json!([true, 1, []]));
    scene.warmlog.text("export paused").await;
    assert_has(&scene.warmlog.text("status --store paused").await, &["paused"]);

    scene.warmlog.text(&format!("resume {name}")).await;
    scene.hook.next("b").await;
    scene.warmlog.settle().await;
    assert_eq!(scene.last_ways("b").await, json!(["admin"]));
    scene.warmlog.text(&format!("trigger {name}")).await;
    scene.hook.next("b").await;
    assert_has(&scene.warmlog.text("why rs b -n on-call --limit 1").await, &["an operator asked"]);
    assert_eq!(scene.queued("a", "retrying").await["failures"], 2);

    for (command, cause) in [
        ("pause nobody".into(), format!("this process has {name}")),
        (format!("trigger {name} b"), "a key is namespace/name".into()),
        (format!("retry {name} on-call/none"), "has no object".into()),
        ("relist services".into(), "does not record services".into()),
        ("relist pods -n elsewhere".into(), "covers namespace \"elsewhere\"".into()),
    ] {
        assert_has(&scene.warmlog.refusal(&command).await, &[&cause]);
    }
}

#[tokio::test]
async fn a_quiet_feed_lists_when_asked_by_the_bearer_of_the_token() {
    let (scene, _) = Scene::shared("asked").await;
    scene.create_sets(&["a"]).await;
    let _run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    let admin = Admin::of(&scene.warmlog);
    for (body, cause) in [
        (r#"{"action": "restart"}"#, "unknown variant `restart`"),
        (r#"{"action": "relist", "resource": "rs", "ns": "a"}"#, "unknown field `ns`"),
    ] {
        let (status, answer) = admin.send("POST", "/v1/actions", body).await;
        assert_eq!(status, 400);
        assert_has(&answer, &[r#"{"error":"#, cause]);
    }
    assert_eq!(
        admin.bearing("wrong").send("POST", "/v1/actions", r#"{"action": "relist", "resource": "rs"}"#).await.0,
        401
    );

    assert_has(&scene.warmlog.text("relist po -n asked").await, &["will list again"]);
    until("the list", async || scene.warmlog.feed("pods").await["lists"]["asked"] == 1).await;
    scene.touch("pods/a-0").await;
    scene.until_in_step("pods").await;
    assert_eq!(scene.feed_in("pods", "watching").await["lists"], json!({"firstUse": 1, "asked": 1}));
    assert_eq!(scene.warmlog.feed("replicasets.apps").await["lists"], json!({"firstUse": 1}));
}
