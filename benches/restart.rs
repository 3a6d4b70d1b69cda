//! Start to ready, and peak memory, of whole processes: warmlog beside a kube-rs reflector.
//!
//! `./dev bench [PODS]` runs it. `docs/performance.md` has the method and the figures.

use std::env;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use tokio::process::Command;
use warmlog_harness::{Api, ControlPlane, Run, Warmlog, workload};

const RUNS: usize = 5;
const MISSED_CHANGES: usize = 50;
/// Set when this program runs as the peer.
const PEER: &str = "WARMLOG_BENCH_PEER";

#[derive(Default)]
struct Samples {
    seconds: Vec<f64>,
    mebibytes: Vec<f64>,
}

#[tokio::main]
async fn main() {
    if let Some(kubeconfig) = env::var_os(PEER) {
        return reflect(Api::new(kubeconfig.as_ref()).await).await;
    }
    let argument = env::args().skip(1).find(|argument| argument != "--bench");
    let pods: usize = argument.map_or(10_000, |count| count.parse().expect("the argument is a number of pods"));
    assert!(pods >= MISSED_CHANGES && pods.is_multiple_of(10), "give a multiple of 10, from {MISSED_CHANGES} up");

    eprintln!("creating {pods} pods");
    let plane = ControlPlane::start().await;
    let api = plane.api().await;
    workload::create(&api, pods).await;

    let [mut peer, mut first, mut warm] = <[Samples; 3]>::default();
    let mut store_bytes = 0;
    for round in 1..=RUNS {
        eprintln!("round {round} of {RUNS}");
        let mut command = Command::new(env::current_exe().expect("this program has a path"));
        command.env(PEER, plane.kubeconfig());
        peer.measure(Run::spawn(command), &format!("holds {pods} pods")).await;

        let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
        first.measure(warmlog.spawn("--watch pods"), "ready after").await;
        workload::restart_containers(&api, (0..pods).step_by(pods / MISSED_CHANGES).take(MISSED_CHANGES), round).await;
        let lists = plane.full_lists("/pods");
        let log = warm.measure(warmlog.spawn("--watch pods"), "ready after").await;
        assert_eq!(plane.full_lists("/pods"), lists, "the restart listed:\n{log}");
        assert!(
            log.contains(&format!("resumed {pods} objects"))
                && log.contains(&format!("{MISSED_CHANGES} missed events")),
            "{log}"
        );
        store_bytes = warmlog.stored_files().iter().map(|(_, bytes)| bytes.len()).sum();
    }

    println!("\n{pods} pods; median (range) of {RUNS} runs\n");
    println!("{:<44}{:<26}peak RSS, MiB", "", "start to ready, s");
    peer.print("kube-rs reflector, default settings");
    first.print("warmlog, first start");
    warm.print(&format!("warmlog, after kill -9 and {MISSED_CHANGES} changes"));
    let (faster, smaller) =
        (median(&peer.seconds) / median(&warm.seconds), median(&peer.mebibytes) / median(&warm.mebibytes));
    println!(
        "\nThe warm restart is {faster:.0} times faster than kube-rs, in 1/{smaller:.0} of the memory, with no list."
    );
    println!("The store takes {:.1} MiB.", store_bytes as f64 / f64::from(1 << 20));
}

/// The peer.
async fn reflect(api: Api) {
    let (store, writer) = reflector::store::<Pod>();
    let events = watcher(kube::Api::all(api.client), watcher::Config::default()).default_backoff().reflect(writer);
    tokio::spawn(events.for_each(async |_| ()));
    store.wait_until_ready().await.expect("the reflector runs");
    eprintln!("holds {} pods", store.len());
    std::future::pending().await
}

impl Samples {
    /// Times the process up to a line of its log, kills it, and returns the log.
    async fn measure(&mut self, mut run: Run, ready: &str) -> String {
        run.wait_for(ready).await;
        self.seconds.push(run.started().elapsed().as_secs_f64());
        // Work that it put off until after it was ready still counts for memory.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.mebibytes.push(run.peak_rss().map_or(f64::NAN, |bytes| bytes as f64 / f64::from(1 << 20)));
        let log = run.log();
        run.kill().await;
        log
    }

    fn print(&self, name: &str) {
        println!("{name:<44}{:<26}{}", summary(&self.seconds, 3), summary(&self.mebibytes, 0));
    }
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: &[f64]) -> f64 {
    sorted(values)[values.len() / 2]
}

fn summary(values: &[f64], digits: usize) -> String {
    let sorted = sorted(values);
    format!("{:.digits$} ({:.digits$} to {:.digits$})", median(values), sorted[0], sorted[sorted.len() - 1])
}
