//! Starts on damaged copies of stores that were stopped or killed with work still owed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use futures::future::join_all;
use serde_json::Value;
use warmlog_harness::{Protocol, Raw, Run, free_port, until};

use super::rounds::Rounds;
use super::stage::{Seen, Stage};
use crate::scene::assert_has;

const ROUNDS_PER_STORE: usize = 25;
const WHOLE_LOG: &str = "the whole log";

pub async fn run() {
    let rounds = Rounds::new("damage", 24);
    join_all(["damage-1", "damage-2", "damage-3"].map(async |namespace| {
        let gateway = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
        let mut lane = Lane { stage: Stage::new(namespace).await, gateway, rounds: &rounds };
        let mut original = None;
        for (round, seed) in std::iter::from_fn(|| rounds.next_seed()).enumerate() {
            let play = async |rng: &mut Rng| {
                let mut store_rng = rng.fork();
                if round % ROUNDS_PER_STORE == 0 {
                    original = Some(lane.record(&mut store_rng, seed % 2 == 0).await);
                }
                lane.round(original.as_ref().unwrap(), rng).await;
            };
            rounds.play(seed, play).await;
        }
    }))
    .await;
}

struct Lane<'a> {
    stage: Stage,
    gateway: String,
    rounds: &'a Rounds,
}

/// A store before the damage.
struct Original {
    files: Vec<(PathBuf, Vec<u8>)>,
    ending: &'static str,
    seen: Seen,
    store: Value,
}

impl Lane<'_> {
    async fn record(&mut self, rng: &mut Rng, is_killed: bool) -> Original {
        let stage = &mut self.stage;
        let _ = fs::remove_dir_all(stage.scene.warmlog.store());
        stage.seen = Seen::default();
        let run = stage.start("--max-size 4MiB").await;
        stage.check().await;
        while stage.generations().iter().filter(|generation| generation.join("snapshot").exists()).count() < 3 {
            stage.change(Stage::any_set(rng), rng).await;
            stage.add_noise(rng, 90_000).await;
        }
        run.stop().await;

        // With the default budget the tail can outgrow one of sled's segments.
        let run = stage.start(&self.gateway).await;
        for _ in 0..rng.usize(..10) {
            stage.change(Stage::any_set(rng), rng).await;
            stage.add_noise(rng, 90_000).await;
        }
        stage.add_noise(rng, 8).await;
        stage.check().await;
        let changed = Stage::any_set(rng);
        let replaced = Stage::any_set(rng);
        for name in [changed, replaced] {
            stage.hold(name, rng);
        }
        stage.change(changed, rng).await;
        stage.replace(replaced).await;
        until("the removal to be queued", async || {
            stage.admin().get("/v1/queue").await["items"].as_array().unwrap().iter().any(|key| key["removal"] == true)
        })
        .await;
        let store = stage.admin().get("/v1/status").await["store"].take();
        if is_killed {
            run.kill().await
        } else {
            run.stop().await
        }
        stage.release();
        stage.change(Stage::any_set(rng), rng).await;
        let ending = if is_killed { "killed" } else { "stopped" };
        Original { files: stage.scene.warmlog.stored_files(), ending, seen: stage.seen.clone(), store }
    }

    async fn round(&mut self, original: &Original, rng: &mut Rng) {
        fs::remove_dir_all(self.stage.scene.warmlog.store()).unwrap();
        for (path, bytes) in &original.files {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        let (kind, victim) = self.choose_victim(original, rng);
        let fault = spoil(&victim, rng);
        let _told = Told(format!("{fault}: {} of a {} store", victim.display(), original.ending));
        self.rounds.note(format!("stores that were {}", original.ending));
        self.rounds.note(format!("fault: {fault}"));

        let verified = self.stage.scene.warmlog.output("verify").await;
        assert!(matches!(verified.status.code(), Some(0 | 1)), "{verified:?}");

        self.stage.release();
        self.stage.seen = original.seen.clone();
        if kind == WHOLE_LOG {
            // As after deleting the store, positions begin again, and nothing knows of the removed object.
            self.stage.seen = Seen::default();
        }
        let run = self.start().await;
        self.stage.check().await;
        assert_gateway_answers(&self.stage).await;

        let store = self.stage.admin().get("/v1/status").await["store"].take();
        let log = run.log();
        assert_eq!(store["durable"], true);
        let outcome = if log.contains("the store is damaged") {
            assert!(store["epoch"] != original.store["epoch"] && store["setAside"] != 0, "{store}");
            assert!(store["position"].as_u64() > original.store["position"].as_u64(), "positions are used twice");
            if log.contains("sled panicked") { "set aside, after a panic of sled" } else { "set aside" }
        } else if kind == WHOLE_LOG {
            "begun anew"
        } else {
            assert_eq!(store["epoch"], original.store["epoch"]);
            if log.contains("is made anew") { "made anew" } else { "no loss" }
        };
        self.rounds.note(format!("{kind}: {outcome}"));
        run.kill().await;

        // What the start made of the damage must itself be sound.
        if rng.u8(..5) == 0 {
            let _run = self.stage.start(&self.gateway).await;
            self.stage.check().await;
            assert_eq!(self.stage.admin().get("/v1/status").await["store"]["epoch"], store["epoch"]);
        }
    }

    /// As the kubelet would, it starts a process again that has aborted.
    async fn start(&self) -> Run {
        for _ in 0..=10 {
            let mut run = self.stage.scene.warmlog.spawn(&self.stage.flags(&self.gateway));
            if self.stage.becomes_ready(&mut run).await {
                return run;
            }
            let log = run.log();
            assert!(run.exit().await.signal().is_some(), "it refused to start:\n{log}");
            self.rounds.note("aborts");
        }
        panic!("a crash loop");
    }

    /// By kind, so that small files are hit as well as large ones.
    fn choose_victim(&self, original: &Original, rng: &mut Rng) -> (String, PathBuf) {
        let generations = self.stage.generations();
        let newest = generations.last().unwrap();
        let mut kinds = BTreeMap::<String, Vec<PathBuf>>::new();
        let folders = generations.iter().cloned().chain([newest.join("tail"), newest.parent().unwrap().into()]);
        for path in original.files.iter().map(|(path, _)| path.clone()).chain(folders) {
            let name = path.file_name().unwrap().to_str().unwrap();
            let name = match name {
                "log-1.v1" => WHOLE_LOG,
                _ if generations.contains(&path) => "generation",
                _ if name.starts_with("snap.") => "snap",
                _ if path.parent().unwrap().ends_with("blobs") => "blob",
                _ => name,
            };
            let place = match generations.iter().find(|generation| path.starts_with(generation)) {
                Some(_) if path.parent().unwrap().starts_with(newest.join("tail")) => "sled's ",
                Some(generation) if generation == newest => "newest ",
                Some(_) => "older ",
                None => "",
            };
            kinds.entry(format!("{place}{name}")).or_default().push(path);
        }
        // The one file that code other than ours makes sense of.
        let kind = if rng.u8(..3) == 0 { "sled's db" } else { rng.choice(kinds.keys()).unwrap() };
        (kind.into(), rng.choice(&kinds[kind]).unwrap().clone())
    }
}

fn spoil(path: &Path, rng: &mut Rng) -> &'static str {
    let Ok(mut bytes) = fs::read(path) else {
        fs::remove_dir_all(path).unwrap();
        return "missing folder";
    };
    // sled pads with zeros.
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let fault = match rng.u8(..6) {
        choice if choice == 0 || used == 0 => {
            fs::remove_file(path).unwrap();
            return "missing file";
        }
        1 | 2 => {
            bytes.truncate(rng.usize(..used));
            "truncation"
        }
        _ => {
            (0..rng.usize(1..4)).for_each(|_| bytes[rng.usize(..used)] ^= 1 << rng.u8(..8));
            "flipped bits"
        }
    };
    fs::write(path, bytes).unwrap();
    fault
}

#[tokio::test]
async fn a_damaged_token_or_certificate_is_made_anew() {
    let mut stage = Stage::new("damaged-secrets").await;
    let gateway = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
    let mut run = stage.start(&gateway).await;
    let [token, credentials] =
        ["admin.token", "gateway.credentials"].map(|name| stage.scene.warmlog.store().join(name));
    for spoilt in ["a".into(), format!("{0} {0}", "a".repeat(32)), format!("#{}", "a".repeat(63))] {
        run.kill().await;
        fs::write(&token, spoilt).unwrap();
        // Near its end a certificate is only its signature, so it stays well formed.
        let mut stored: Value = serde_json::from_slice(&fs::read(&credentials).unwrap()).unwrap();
        let mut certificate = stored["certificate"].as_str().unwrap().as_bytes().to_vec();
        let at = certificate.len() - 45;
        let letter = certificate[..at].iter_mut().rfind(|byte| byte.is_ascii_alphabetic()).unwrap();
        *letter ^= b'a' ^ b'A';
        stored["certificate"] = String::from_utf8(certificate).unwrap().into();
        fs::write(&credentials, stored.to_string()).unwrap();

        run = stage.start(&gateway).await;
        assert_has(&run.log(), &["admin.token is damaged", "gateway.credentials is damaged"]);
        assert_eq!(stage.admin().token.len(), 64);
        stage.check().await;
        assert_gateway_answers(&stage).await;
    }
}

async fn assert_gateway_answers(stage: &Stage) {
    let gateway = Raw::new(&stage.scene.warmlog.path("gateway.kubeconfig"), Protocol::Http1).await;
    assert_eq!(gateway.get("/version", "application/json").await.status, 200);
}

/// Says what the damage was, if the round fails.
struct Told(String);

impl Drop for Told {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the damage was {}", self.0);
        }
    }
}
