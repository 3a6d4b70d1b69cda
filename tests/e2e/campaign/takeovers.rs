//! Three replicas under churn, whose leader is stopped, killed or frozen, with its links up or cut.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer, Balancer, Run, eventually, free_port, until};

use super::rounds::Rounds;
use super::stage::{SETTLED, Stage, pause};
use crate::replicas::SHORT;
use crate::scene::Scene;

/// It runs all the time, so that two leaders at once would show.
const BUSY: &str = "busy";
/// It has failed so often that only a change runs it.
const STUCK: &str = "stuck";
/// Its timer is for tomorrow.
const TIMER: &str = "timer";
const NAMESPACES: [&str; 4] = ["takeovers-1", "takeovers-2", "takeovers-3", "takeovers-4"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    CleanStop,
    Kill,
    Freeze,
}

pub async fn run() {
    let rounds = Rounds::new("takeovers", 4);
    let lanes = if rounds.are_many() { NAMESPACES.len() } else { 1 };
    join_all(NAMESPACES[..lanes].iter().map(async |namespace| {
        let mut lane = Lane::new(namespace).await;
        while let Some(seed) = rounds.next_seed() {
            rounds.play(seed, async |rng| lane.round(seed, rng, &rounds).await).await;
        }
    }))
    .await;
}

struct Lane {
    stage: Stage,
    replicas: Vec<Replica>,
}

struct Replica {
    scene: Scene,
    flags: String,
    /// The others reach it through this.
    door: Balancer,
    run: Option<Run>,
}

impl Replica {
    async fn start(&mut self) {
        self.run = Some(self.scene.warmlog.run(&self.flags).await);
    }

    /// What must outlast a takeover unchanged.
    async fn waits(&self) -> Vec<Value> {
        let mut queue = Admin::of(&self.scene.warmlog).get("/v1/queue").await;
        let keys = queue["items"].as_array_mut().unwrap().drain(..);
        keys.filter(|key| key["name"] == STUCK || key["name"] == TIMER).collect()
    }
}

impl Lane {
    async fn new(namespace: &'static str) -> Self {
        let mut stage = Stage::new(namespace).await;
        stage.has_many_stores = true;
        let hook = &stage.scene.hook;
        hook.slow_down(Duration::from_millis(50));
        hook.answer(BUSY, Answer::With(200, json!({"requeueAfterSeconds": 0.001}).to_string()));
        hook.answer(TIMER, Answer::With(200, json!({"requeueAfterSeconds": 86_400}).to_string()));
        for name in [BUSY, STUCK, TIMER] {
            stage.scene.create_set(name).await;
        }
        let ports = [(); 3].map(|()| free_port());
        let doors = join_all(ports.map(async |port| Balancer::start(&[port]).await)).await;
        let all = Vec::from_iter(doors.iter().map(|door| door.port));
        let mut replicas = Vec::new();
        for (port, door) in ports.into_iter().zip(doors) {
            let scene = stage.scene.replica().await;
            let lease = format!("--lease {namespace}/web {SHORT} --lease-retry-period 300ms");
            let controller = stage.controller("--backoff 50ms..10h");
            let flags = format!("{controller} {lease} {}", scene.peer(port, &all));
            replicas.push(Replica { scene, flags, door, run: None });
        }
        replicas[0].start().await;
        stage.scene.hook.answer(STUCK, Answer::With(500, String::new()));
        replicas[0].scene.fail(STUCK, 20).await;
        for replica in &mut replicas[1..] {
            replica.start().await;
        }
        stage.check_hook().await;
        Self { stage, replicas }
    }

    async fn round(&mut self, seed: u64, rng: &mut Rng, rounds: &Rounds) {
        // Any four seeds in a row have each fault.
        let faults = [Fault::CleanStop, Fault::Kill, Fault::Freeze];
        let is_cut = seed % 4 == 3;
        let fault = if is_cut { rng.choice(faults).unwrap() } else { faults[seed as usize % 4] };
        let old = self.leader_besides(None).await;
        // So each round has a count that only this leader can have told.
        self.replicas[old].scene.fail(STUCK, 1).await;
        let waits = self.until_followed(old).await;
        self.stage.check_hook().await;
        let quiet = self.stage.calls_for([SETTLED, STUCK, TIMER]);

        self.replicas[old].door.set_cut(is_cut);
        self.churn(rng).await;
        if fault == Fault::Freeze {
            // A call that the freeze caught on its way out would pass for the newest.
            self.stage.check_hook().await;
        }
        let held = Stage::any_set(rng);
        let failure = Answer::With(500, String::new());
        // Only a kill ends a call that hangs. No lease can recall it.
        self.stage.hold_with(held, if fault == Fault::Kill && rng.bool() { Answer::Later } else { failure.clone() });
        let frozen = self.strike(old, fault, rng).await;
        self.stage.hold_with(held, failure);
        self.churn(rng).await;
        let new = self.leader_besides(Some(old)).await;

        match frozen {
            Some(run) => {
                run.signal("CONT").await;
                self.replicas[old].run = Some(run);
            }
            None => {
                if rng.bool() {
                    rounds.note("stores lost, and seeded");
                    fs::remove_dir_all(self.replicas[old].scene.warmlog.store()).unwrap();
                }
                self.replicas[old].start().await;
            }
        }
        self.replicas[old].door.set_cut(false);
        self.stage.release();
        self.stage.check_hook().await;
        self.stage.until_called(BUSY).await;
        assert_eq!(self.stage.scene.hook.overlaps(), [""; 0], "a key ran twice at once");
        if !is_cut {
            assert_eq!(self.replicas[new].waits().await, waits, "a failure count or a timer was lost");
            assert_eq!(self.stage.calls_for([SETTLED, STUCK, TIMER]), quiet, "a settled key ran");
        }
        for log in self.replicas.iter().flat_map(|replica| &replica.run).map(Run::log) {
            assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");
        }
        rounds.note(format!("{fault:?}, links {}", if is_cut { "cut" } else { "up" }));
    }

    /// Gives the process back if it is only frozen.
    async fn strike(&mut self, leader: usize, fault: Fault, rng: &mut Rng) -> Option<Run> {
        let run = self.replicas[leader].run.take().unwrap();
        if fault == Fault::Freeze {
            run.signal("STOP").await;
            return Some(run);
        }
        let mut last_rng = rng.fork();
        let end = async {
            pause(rng, Duration::from_millis(150)).await;
            if fault == Fault::Kill { run.kill().await } else { run.stop().await }
        };
        tokio::join!(end, self.churn(&mut last_rng));
        None
    }

    async fn churn(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(1..5) {
            match rng.u8(..4) {
                0 => self.stage.replace_and_expect_removal(Stage::any_set(rng)).await,
                _ => self.stage.change(Stage::any_set(rng), rng).await,
            }
        }
    }

    /// Gives the waits that all agree on.
    async fn until_followed(&self, leader: usize) -> Vec<Value> {
        let leader = &self.replicas[leader];
        for standby in self.replicas.iter().filter(|replica| replica.flags != leader.flags) {
            standby.scene.until_following(&leader.scene).await;
            until("the queues to agree", async || standby.waits().await == leader.waits().await).await;
        }
        leader.waits().await
    }

    async fn leader_besides(&self, old: Option<usize>) -> usize {
        eventually("a leader that runs its controller", async || {
            for (number, replica) in self.replicas.iter().enumerate().filter(|(number, _)| Some(*number) != old) {
                if Admin::of(&replica.scene.warmlog).get("/v1/status").await["controllers"][0]["state"] == "running" {
                    return Some(number);
                }
            }
            None
        })
        .await
    }
}
