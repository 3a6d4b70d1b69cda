//! What lists and restarts cost with large objects, and with many feeds.

use std::fs;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use warmlog_harness::{Api, Balancer, ControlPlane, Warmlog, free_port, until};

use crate::cluster::MISSED_CHANGES;
use crate::runs;
use crate::samples::{Samples, mebibytes};

const SECRETS: usize = 2000;
const LARGE_OBJECTS: usize = 300;

pub struct Lists {
    pub secrets_restart_percent: f64,
    pub secrets_gap_percent: f64,
    pub excess_mebibytes: f64,
    pub restart_requests: f64,
}

pub async fn run() -> Lists {
    let mut plane = ControlPlane::start().await;
    println!("\nLists; median (range) of {} runs\n", runs());
    let restart_requests = count_requests(&plane).await;
    let [secrets_restart_percent, secrets_gap_percent] = count_secret_bytes(&mut plane).await;
    let excess_mebibytes = measure_memory(&ControlPlane::start().await).await;
    Lists { secrets_restart_percent, secrets_gap_percent, excess_mebibytes, restart_requests }
}

fn warmlog(plane: &ControlPlane, port: u16) -> Warmlog {
    Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig_at(port))
}

/// Each object holds text that looks random, and so hardly compresses.
async fn create(api: &Api, plural: &str, count: usize, bytes: usize) {
    let field = if plural == "secrets" { "stringData" } else { "data" };
    let create = async |number: usize| {
        let text = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes));
        let object = json!({"metadata": {"name": format!("large-{number}")}, field: {"text": text}});
        api.create(&format!("/api/v1/namespaces/default/{plural}"), object).await;
    };
    stream::iter(0..count).for_each_concurrent(4, create).await;
}

async fn count_requests(plane: &ControlPlane) -> f64 {
    let warmlog = warmlog(plane, plane.port());
    let flags = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
    let feeds = async || warmlog.json("status").await["feeds"].as_array().expect("it has feeds").clone();
    let all_watch = async || feeds().await.iter().all(|feed| feed["state"] == "watching");
    let mut run = warmlog.run(&flags).await;
    let manager = plane.controller_manager(&warmlog.path("gateway.kubeconfig"), "--leader-elect=false");
    until("the manager's feeds", async || feeds().await.len() >= 50 && all_watch().await).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    drop(manager);

    let mut requests = Samples::default();
    for _ in 0..runs() {
        run.kill().await;
        // As in any cluster, something has been written since.
        plane.api().await.create("/api/v1/namespaces", json!({"metadata": {"generateName": "elsewhere-"}})).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
        let before = plane.reads().len();
        run = warmlog.run(&flags).await;
        until("the feeds to catch up", all_watch).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        requests.add((plane.reads().len() - before) as f64);
    }
    println!("A restart of {} quiet feeds makes {requests} requests.", feeds().await.len());
    requests.median()
}

async fn count_secret_bytes(plane: &mut ControlPlane) -> [f64; 2] {
    let api = plane.api().await;
    create(&api, "secrets", SECRETS, 100_000).await;
    let meter = Balancer::start(&[plane.port()]).await;
    let warmlog = warmlog(plane, meter.port);
    fs::write(warmlog.path("keys"), "ab".repeat(32)).expect("the folder can be written");
    let start = async |expected: &str| {
        let run = warmlog.run("--watch secrets --encryption-key-file keys").await;
        let seconds = run.started().elapsed().as_secs_f64();
        let log = run.kill_if_running().await;
        assert!(log.contains(expected), "{log}");
        (mebibytes(meter.take_bytes()), seconds)
    };
    let (list, list_seconds) = start("listed").await;
    let (restart, restart_seconds) = start("resumed").await;
    for number in 0..MISSED_CHANGES {
        let path = format!("/api/v1/namespaces/default/secrets/large-{number}");
        api.patch(&path, json!({"stringData": {"more": "text"}})).await;
    }
    plane.halt();
    plane.resume().await;
    let cached = "/api/v1/namespaces/kube-system/secrets?resourceVersion=0";
    until("the watch cache", async || api.try_text(cached).await.is_some()).await;
    let (gap, gap_seconds) = start("repaired").await;
    println!(
        "{SECRETS} Secrets of 100 KB, once: a list takes {list:.0} MiB and {list_seconds:.1} s, a restart {restart:.2} MiB and \
         {restart_seconds:.1} s, and a gap with {MISSED_CHANGES} changes {gap:.1} MiB and {gap_seconds:.1} s."
    );
    [restart, gap].map(|bytes| 100.0 * bytes / list)
}

/// The settled cache is taken to be an idle process and the bodies, which is the least that it can be.
async fn measure_memory(plane: &ControlPlane) -> f64 {
    let mut worst = 0.0_f64;
    for plural in ["configmaps", "secrets"] {
        create(&plane.api().await, plural, LARGE_OBJECTS, 900_000).await;
        let mut peaks = Samples::default();
        let mut excesses = Samples::default();
        for _ in 0..runs() {
            let warmlog = warmlog(plane, plane.port());
            let idle = warmlog.run("--watch serviceaccounts --store idle").await.peak_rss().expect("Linux tells");
            let run = warmlog.run(&format!("--watch {plural}")).await;
            // Snapshots and sealing go on after the list.
            tokio::time::sleep(Duration::from_secs(5)).await;
            let peak = run.peak_rss().expect("Linux tells");
            peaks.add(mebibytes(peak));
            excesses.add(mebibytes(peak.saturating_sub(idle + cached_bytes(plural))));
        }
        println!(
            "{LARGE_OBJECTS} {plural} of 900 KB: peak RSS {peaks} MiB, which is {excesses} over the settled cache."
        );
        worst = worst.max(excesses.median());
    }
    worst
}

/// The cache compresses ConfigMaps, and 62 letters and digits take 6 bits each.
fn cached_bytes(plural: &str) -> u64 {
    LARGE_OBJECTS as u64 * if plural == "secrets" { 900_000 } else { 900_000 / 8 * 6 }
}
