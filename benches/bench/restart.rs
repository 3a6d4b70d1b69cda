//! Start to ready, and peak memory, of whole processes: warmlog beside a kube-rs reflector.

use std::env;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use tokio::process::Command;
use warmlog_harness::{Api, Run, Warmlog, workload};

use crate::samples::{Samples, mebibytes};
use crate::{Cluster, RUNS};

const MISSED_CHANGES: usize = 50;
/// Set when this program runs as the peer.
pub const PEER: &str = "WARMLOG_BENCH_PEER";

#[derive(Default)]
struct Start {
    seconds: Samples,
    mebibytes: Samples,
}

pub async fn run(&Cluster { ref plane, ref api, pods }: &Cluster) {
    let [mut peer, mut first, mut warm] = <[Start; 3]>::default();
    let mut store_bytes = 0;
    for round in 1..=RUNS {
        eprintln!("restart, round {round} of {RUNS}");
        let mut command = Command::new(env::current_exe().expect("this program has a path"));
        command.env(PEER, plane.kubeconfig());
        peer.measure(Run::spawn(command), &format!("holds {pods} pods")).await;

        let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
        first.measure(warmlog.spawn("--watch pods"), "ready after").await;
        workload::restart_containers(api, (0..pods).step_by(pods / MISSED_CHANGES).take(MISSED_CHANGES), round).await;
        let lists = plane.full_lists("/pods");
        let log = warm.measure(warmlog.spawn("--watch pods"), "ready after").await;
        assert_eq!(plane.full_lists("/pods"), lists, "the restart listed:\n{log}");
        assert!(
            log.contains(&format!("resumed {pods} objects"))
                && log.contains(&format!("{MISSED_CHANGES} missed events")),
            "{log}"
        );
        store_bytes = warmlog.stored_files().iter().map(|(_, bytes)| bytes.len() as u64).sum();
    }

    println!("\n{pods} pods; median (range) of {RUNS} runs\n");
    println!("{:<44}{:<26}peak RSS, MiB", "", "start to ready, s");
    peer.print("kube-rs reflector, default settings");
    first.print("warmlog, first start");
    warm.print(&format!("warmlog, after kill -9 and {MISSED_CHANGES} changes"));
    let (faster, smaller) =
        (peer.seconds.median() / warm.seconds.median(), peer.mebibytes.median() / warm.mebibytes.median());
    println!(
        "\nThe warm restart is {faster:.0} times faster than kube-rs, in 1/{smaller:.0} of the memory, with no list."
    );
    println!("The store takes {:.1} MiB.", mebibytes(store_bytes));
}

/// The peer.
pub async fn reflect(api: Api) {
    let (store, writer) = reflector::store::<Pod>();
    let events = watcher(kube::Api::all(api.client), watcher::Config::default()).default_backoff().reflect(writer);
    tokio::spawn(events.for_each(async |_| ()));
    store.wait_until_ready().await.expect("the reflector runs");
    eprintln!("holds {} pods", store.len());
    std::future::pending().await
}

impl Start {
    /// Times the process up to a line of its log, kills it, and returns the log.
    async fn measure(&mut self, mut run: Run, ready: &str) -> String {
        run.wait_for(ready).await;
        self.seconds.add(run.started().elapsed().as_secs_f64());
        // Work that it put off until after it was ready still counts for memory.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.mebibytes.add(run.peak_rss().map_or(f64::NAN, mebibytes));
        let log = run.log();
        run.kill().await;
        log
    }

    fn print(&self, name: &str) {
        println!("{name:<44}{:26.3}{}", self.seconds, self.mebibytes);
    }
}
