//! The same typed reconciler under warmlog and under kube-rs.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use warmlog_harness::workload::PODS_PER_SET;
use warmlog_harness::{Run, Warmlog, until};

use crate::cluster::Cluster;
use crate::peers::Peer;
use crate::runs;
use crate::samples::{Samples, mebibytes};
use crate::wire::{EVENT_EVERY, Tap};

const EVENTS: usize = 1500;

#[derive(Default)]
pub struct Side {
    pub restart_seconds: Samples,
    mebibytes: Samples,
    median_milliseconds: Samples,
    pub p99_milliseconds: Samples,
}

#[derive(Default)]
pub struct Controllers {
    pub kube: Side,
    pub warmlog: Side,
}

pub async fn run(cluster: &Cluster) -> Controllers {
    let mut controllers = Controllers::default();
    for (peer, side) in
        [(Peer::KubeController, &mut controllers.kube), (Peer::WarmlogController, &mut controllers.warmlog)]
    {
        eprintln!("{peer:?}");
        let mut folder = cluster.warmlog();
        let direct = cluster.plane.kubeconfig();
        for _ in 0..runs() {
            // kube-rs starts from nothing every time.
            if peer == Peer::WarmlogController {
                folder = cluster.warmlog();
                until_swept(cluster, &spawn(peer, &folder, &direct)).await;
            }
            let run = side.measure_restart(cluster, || spawn(peer, &folder, &direct)).await;
            if peer == Peer::KubeController {
                until_swept(cluster, &run).await;
            }
            side.mebibytes.add(run.peak_rss().map_or(f64::NAN, mebibytes));
            run.kill().await;
        }

        let tapped = folder.path("tapped.kubeconfig");
        let tap = Tap::start(cluster, &tapped).await;
        let run = Side::default().measure_restart(cluster, || spawn(peer, &folder, &tapped)).await;
        for _ in 0..runs() {
            side.measure_latency(cluster, &run, &tap).await;
        }
    }

    println!("\nA controller for {} ReplicaSets; median (range) of {} runs\n", cluster.sets(), runs());
    println!("| | kube-rs | warmlog |\n|---|---|---|");
    let row = |name: &str, digits: usize, of: fn(&Side) -> &Samples| {
        println!("| {name} | {:.digits$} | {:.digits$} |", of(&controllers.kube), of(&controllers.warmlog));
    };
    row("Restart to the reconcile of a change, s", 2, |side| &side.restart_seconds);
    row("Peak RSS, MiB", 0, |side| &side.mebibytes);
    row("Event to reconciler, median, ms", 2, |side| &side.median_milliseconds);
    row("Event to reconciler, p99, ms", 2, |side| &side.p99_milliseconds);
    controllers
}

fn spawn(peer: Peer, folder: &Warmlog, kubeconfig: &Path) -> Run {
    let mut command = peer.command(kubeconfig);
    command.current_dir(folder.path(""));
    Run::spawn(command)
}

/// The owners and times of the reconciles in a log, in order.
fn reconciles(log: &str) -> impl Iterator<Item = (&str, u128)> {
    log.lines().filter_map(|line| {
        let (owner, rest) = line.strip_prefix("reconciled ")?.split_once(' ')?;
        let time = rest.strip_prefix(&format!("with {PODS_PER_SET} pods at "));
        Some((owner, time.unwrap_or_else(|| panic!("pods are missing: {line}")).parse().ok()?))
    })
}

/// Every owner is due once the cache is whole.
async fn until_swept(cluster: &Cluster, run: &Run) {
    until("the sweep", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        reconciles(&run.log()).count() >= cluster.sets()
    })
    .await;
    // The last attempts are still to be logged as done.
    tokio::time::sleep(Duration::from_secs(1)).await;
}

impl Side {
    async fn measure_restart(&mut self, cluster: &Cluster, spawn: impl FnOnce() -> Run) -> Run {
        let change = cluster.next_change();
        cluster.apply([change]).await;
        cluster.calm_down().await;
        let mut run = spawn();
        run.wait_for(&format!("reconciled {} ", change.owner())).await;
        self.restart_seconds.add(run.started().elapsed().as_secs_f64());
        run
    }

    async fn measure_latency(&mut self, cluster: &Cluster, run: &Run, tap: &Tap) {
        cluster.calm_down().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let events = EVENTS.min(cluster.sets());
        let earlier = run.log().len();
        let _ = tap.take();
        tap.hold_during(async {
            cluster.update(events).await;
            cluster.calm_down().await;
        })
        .await;
        // Reading the log meanwhile would take a core.
        tokio::time::sleep(EVENT_EVERY * events as u32).await;
        until("the reconciles", async || reconciles(&run.log()[earlier..]).count() >= events).await;

        let log = run.log();
        let sent = tap.take();
        let began: HashMap<_, _> = reconciles(&log[earlier..]).collect();
        let mut waits = Samples::default();
        sent.iter().for_each(|(owner, sent)| waits.add((began[owner.as_str()] - sent) as f64 / 1000.0));
        assert_eq!(sent.len(), events);
        self.median_milliseconds.add(waits.median());
        self.p99_milliseconds.add(waits.percentile(99));
    }
}
