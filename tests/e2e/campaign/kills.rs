//! kill -9 under churn. Some kills are timed by the clock, and some by a count of the changes to the disk.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Notify;
use warmlog_harness::{Disk, Injection, METADATA_PAGE, Run, patience, until};

use super::rounds::Rounds;
use super::stage::{SETTLED, Seen, Stage, pause};

/// The smallest budget, so that generations change and are deleted all the time.
const BUDGET: &str = "--max-size 4MiB";

const IN_START: &str = "kills during a start";
const IN_RESTORE: &str = "kills during a start, with the store half opened";
const IN_LIST: &str = "kills during a list";
const IN_REPAIR: &str = "kills during a repair";
const IN_CHANGE: &str = "kills during a change of generation";

pub async fn run() {
    let rounds = Rounds::new("kills", 24);
    join_all([(1, "kills-1"), (2, "kills-2"), (3, "kills-3")].map(async |(number, namespace)| {
        let mut stage = Stage::new(namespace).await;
        let disk = Disk::under(&stage.scene.warmlog);
        // Between them, the lanes of a long run stop at every change that makes a store.
        let at_changes = if rounds.are_many() { (number..36).step_by(3) } else { (number * 7..36).step_by(36) };
        kill_first_starts(&mut stage, &disk, &rounds, at_changes).await;
        let (mut lane, mut run) = Lane::new(stage, disk, &rounds).await;
        while let Some(seed) = rounds.next_seed() {
            let mut next = None;
            rounds.play(seed, async |rng| next = Some(lane.round(run, rng).await)).await;
            run = next.unwrap();
        }
        run.stop().await;
        assert_eq!(lane.stage.scene.warmlog.json("verify").await["damage"], json!([]));
    }))
    .await;
    for moment in [IN_START, IN_RESTORE, IN_LIST, IN_REPAIR, IN_CHANGE] {
        assert!(!rounds.are_many() || rounds.count(moment) > 0, "there were no {moment}");
    }
}

struct Lane<'a> {
    stage: Stage,
    disk: Disk,
    rounds: &'a Rounds,
    /// As of the last round.
    status: Value,
    settled: Value,
    /// A change that a kill cut short stays so, and must count once.
    last_cut_short: Option<PathBuf>,
}

impl<'a> Lane<'a> {
    async fn new(mut stage: Stage, disk: Disk, rounds: &'a Rounds) -> (Self, Run) {
        let run = stage.start(BUDGET).await;
        stage.check().await;
        until("the first sweep to be logged as done", async || {
            stage.admin().get("/v1/queue").await["items"] == json!([])
        })
        .await;
        let status = stage.admin().get("/v1/status").await;
        let settled = stage.seen.calls[SETTLED].clone();
        (Self { disk, stage, rounds, status, settled, last_cut_short: None }, run)
    }

    async fn round(&mut self, run: Run, rng: &mut Rng) -> Run {
        self.stage.hold(Stage::any_set(rng), rng);
        self.kill_under_churn(run, rng).await;
        for _ in 0..rng.usize(..3) {
            self.churn(rng).await;
        }
        match rng.u8(..8) {
            4 | 5 => self.kill_in_a_repair(rng).await,
            0 => self.kill_at_a_time_in_the_start(rng).await,
            1 => self.kill_at_a_change("log-1.v1/", rng.usize(1..20), "").await,
            // At this age the newest generation is over as soon as the process has begun.
            2 | 3 => self.kill_at_a_change(".partial", rng.usize(1..45), "--max-age 1s").await,
            _ => {}
        }
        self.stage.release();
        let run = self.stage.start(BUDGET).await;
        self.check(&run).await;
        run
    }

    async fn churn(&self, rng: &mut Rng) {
        match rng.u8(..10) {
            0 => self.stage.replace(Stage::any_set(rng)).await,
            1 | 2 => self.stage.add_noise(&mut rng.fork(), rng.usize(..60_000)).await,
            _ => self.stage.change(Stage::any_set(rng), rng).await,
        }
    }

    async fn kill_under_churn(&mut self, run: Run, rng: &mut Rng) {
        for _ in 0..rng.usize(..5) {
            self.churn(rng).await;
        }
        let mut last_rng = rng.fork();
        let admin = self.stage.admin();
        let kill = async {
            if rng.u8(..4) == 0 {
                let relist = json!({"action": "relist", "resource": rng.choice(["rs", "cm"])});
                let mut records = admin.lines("/v1/records").await;
                assert_eq!(admin.send("POST", "/v1/actions", &relist.to_string()).await.0, 200);
                while records.next().await.unwrap()["record"]["kind"] != "ListStarted" {}
                pause(rng, Duration::from_millis(4)).await;
            } else {
                pause(rng, Duration::from_millis(30)).await;
            }
            run.kill_if_running().await
        };
        let (log, ()) = tokio::join!(kill, self.churn(&mut last_rng));
        self.note_kill(&log);
    }

    async fn kill_at_a_time_in_the_start(&mut self, rng: &mut Rng) {
        let run = self.stage.scene.warmlog.spawn(&self.stage.flags(BUDGET));
        pause(rng, Duration::from_millis(400)).await;
        self.note_kill(&run.kill_if_running().await);
    }

    /// A proxy tells both feeds of a gap, and slows the repairs that follow.
    async fn kill_in_a_repair(&mut self, rng: &mut Rng) {
        let direct = self.stage.scene.warmlog.kubeconfig.clone();
        let proxy = self.stage.scene.proxy().await;
        let has_begun = Arc::new(Notify::new());
        let notify = has_begun.clone();
        let mut told = BTreeSet::new();
        proxy.set_rule(move |url| {
            if url.contains(METADATA_PAGE) {
                notify.notify_one();
            }
            let is_watch = url.contains("watch=true") && !url.ends_with("timeoutSeconds=1");
            let is_first = is_watch && told.insert(url.contains("configmaps"));
            Some(if is_first {
                Injection::Answer(410, None, String::new())
            } else {
                Injection::Lag(Duration::from_millis(10))
            })
        });
        let run = self.stage.scene.warmlog.spawn(&self.stage.flags(BUDGET));
        tokio::time::timeout(patience(), has_begun.notified()).await.expect("no repair began");
        let mut last_rng = rng.fork();
        let kill = async {
            pause(rng, Duration::from_millis(60)).await;
            run.kill_if_running().await
        };
        let (log, ()) = tokio::join!(kill, self.churn(&mut last_rng));
        if log.matches(": repaired ").count() < 2 {
            self.rounds.note(IN_REPAIR);
        }
        self.note_kill(&log);
        self.stage.scene.warmlog.kubeconfig = direct;
    }

    async fn kill_at_a_change(&mut self, from: &str, nth: usize, flags: &str) {
        let flags = self.stage.flags(&format!("{BUDGET} {flags}"));
        let mut run = self.disk.spawn_doomed(&self.stage.scene.warmlog, &flags, from, nth);
        until("the kill", async || {
            if run.log().contains("the admin endpoint is at") {
                self.stage.add_noise(&mut Rng::new(), 8).await;
            }
            run.has_ended()
        })
        .await;
        let log = run.kill_if_running().await;
        if from != ".partial" && !log.contains("the store is ") {
            self.rounds.note(IN_RESTORE);
        }
        self.note_kill(&log);
    }

    fn note_kill(&mut self, log: &str) {
        assert_sound(log);
        self.rounds.note("kills");
        if !log.contains("ready after") {
            self.rounds.note(IN_START);
        }
        let mut generations = self.stage.generations();
        let newest = generations.pop();
        let is_cut_short = newest.as_ref().is_some_and(|newest| !newest.join("snapshot").exists())
            || generations.last().is_some_and(|before| before.join("tail").exists());
        if is_cut_short && std::mem::replace(&mut self.last_cut_short, newest.clone()) != newest {
            self.rounds.note(IN_CHANGE);
        }
    }

    async fn check(&mut self, run: &Run) {
        self.stage.check().await;
        assert_sound(&run.log());
        assert_eq!(self.stage.seen.calls[SETTLED], self.settled, "a sweep may have hidden a lost key");
        let before = std::mem::replace(&mut self.status, self.stage.admin().get("/v1/status").await);
        let store = &self.status["store"];
        assert_eq!(json!([store["epoch"], store["setAside"]]), json!([before["store"]["epoch"], 0]));

        for (feed, old) in self.status["feeds"].as_array().unwrap().iter().zip(before["feeds"].as_array().unwrap()) {
            for (reason, count) in feed["lists"].as_object().unwrap() {
                let begun = count.as_u64().unwrap() - old["lists"][reason].as_u64().unwrap_or(0);
                let cut_short = match reason.as_str() {
                    // A round asks once, and the list is owed until it has ended.
                    "asked" => begun.saturating_sub(1),
                    _ if begun == 0 => 0,
                    _ => panic!("a kill led to a list for the reason {reason}"),
                };
                (0..cut_short).for_each(|_| self.rounds.note(IN_LIST));
            }
        }
    }
}

/// Each kill is of the first start on an empty store.
async fn kill_first_starts(stage: &mut Stage, disk: &Disk, rounds: &Rounds, at_changes: impl Iterator<Item = usize>) {
    for nth in at_changes {
        let mut run = disk.spawn_doomed(&stage.scene.warmlog, &stage.flags(BUDGET), "store", nth);
        stage.becomes_ready(&mut run).await;
        run.kill_if_running().await;
        let run = stage.start(BUDGET).await;
        stage.check().await;
        assert_sound(&run.kill_if_running().await);
        rounds.note("first starts killed, besides the rounds");
        std::fs::remove_dir_all(stage.scene.warmlog.store()).unwrap();
        stage.release();
        stage.seen = Seen::default();
    }
}

/// Retention may have deleted what was set aside.
fn assert_sound(log: &str) {
    assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");
}
