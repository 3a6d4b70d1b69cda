//! How fast a controller runs under warmlog and under kube-rs. Each process measures itself, and logs its figures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::sleep;
use warmlog_harness::Run;
use warmlog_harness::workload::PODS_PER_SET;

use crate::cluster::Cluster;
use crate::peers::Peer;
use crate::runs;
use crate::samples::{Samples, mebibytes};

const BUSY_OWNERS: usize = 200;
const STATE_CALLS: usize = 101;
const WINDOW: Duration = Duration::from_secs(1);
const FINISHED: &str = "measured everything";
/// A sweep that finds the busy owners. They wait between attempts, or the first of them would keep it from the rest.
const GATHERING: &str = "gathering";

pub const BUSY: &str = "Reconciles a second, over 200 busy owners";
pub const SWEEP: &str = "The same in a sweep";
pub const METADATA: &str = "The same in a sweep that reads only the pods' metadata";
pub const STATE: &str = "`state()` of 2,000 unchanged pods, µs";

/// Each side's figures, by name.
#[derive(Default)]
pub struct Rates {
    kube: BTreeMap<String, Samples>,
    warmlog: BTreeMap<String, Samples>,
}

impl Rates {
    /// warmlog's median over that of kube-rs.
    pub fn ratio(&self, name: &str) -> f64 {
        self.warmlog[name].median() / self.kube[name].median()
    }
}

pub async fn run(cluster: &Cluster) -> Rates {
    let mut rates = Rates::default();
    let mut peaks = Vec::new();
    for (peer, figures) in [(Peer::KubeRates, &mut rates.kube), (Peer::WarmlogRates, &mut rates.warmlog)] {
        eprintln!("{peer:?}");
        let folder = cluster.warmlog();
        let mut command = peer.command(&cluster.plane.kubeconfig());
        command.current_dir(folder.path(""));
        let mut run = Run::spawn(command);
        run.wait_for(FINISHED).await;
        for (name, value) in run.log().lines().filter_map(|line| line.strip_prefix("measured ")?.split_once(": ")) {
            figures.entry(name.into()).or_default().add(value.parse().expect("a figure is a number"));
        }
        peaks.push(run.peak_rss().map_or(f64::NAN, mebibytes));
        run.kill().await;
    }

    println!("\nA controller for {} ReplicaSets; median (range) of {} runs\n", cluster.sets(), runs());
    println!("| | kube-rs | warmlog |\n|---|---|---|");
    for name in [BUSY, SWEEP, METADATA, STATE] {
        println!("| {name} | {} | {} |", rates.kube[name], rates.warmlog[name]);
    }
    println!("| Peak RSS, with warmlog's decoded cache full, MiB | {:.0} | {:.0} |", peaks[0], peaks[1]);
    rates
}

/// A selector for the pods of the busy owners.
pub fn busy_pods() -> String {
    format!("app in ({})", Vec::from_iter((0..BUSY_OWNERS).map(|set| format!("svc-{set}"))).join(","))
}

pub async fn finish<T>() -> T {
    eprintln!("{FINISHED}");
    std::future::pending().await
}

/// What a process's reconciler is to do now, and how often it has.
#[derive(Default)]
pub struct Rounds {
    name: Mutex<&'static str>,
    reconciles: AtomicUsize,
    last_reconcile: Mutex<Option<Instant>>,
    busy_owners: Mutex<BTreeSet<usize>>,
}

impl Rounds {
    pub fn reads_only_metadata(&self) -> bool {
        self.is(METADATA) || self.is(GATHERING)
    }

    /// Counts a reconcile, and says when the owner is to run again.
    pub fn count(&self, set: &ReplicaSet) -> Option<Duration> {
        self.reconciles.fetch_add(1, Ordering::Relaxed);
        *self.last_reconcile.lock().expect("no holder panics") = Some(Instant::now());
        let wait = if self.is(BUSY) { Duration::ZERO } else { self.is(GATHERING).then_some(WINDOW)? };
        let number = set.metadata.name.as_ref()?.split('-').nth(1)?.parse().ok().filter(|it| *it < BUSY_OWNERS)?;
        self.busy_owners.lock().expect("no holder panics").insert(number);
        Some(wait)
    }

    /// `sweep` makes every owner due.
    pub async fn measure(&self, sweep: impl AsyncFn(), state: impl Fn() -> Vec<Arc<Pod>>) {
        self.until_idle().await;
        for name in [SWEEP, METADATA] {
            for _ in 0..runs() {
                self.begin(name);
                let began = Instant::now();
                sweep().await;
                let (reconciles, last) = self.until_idle().await;
                eprintln!("measured {name}: {}", reconciles as f64 / (last - began).as_secs_f64());
            }
        }

        self.begin(GATHERING);
        sweep().await;
        while !self.has_seen_every_busy_owner() {
            sleep(WINDOW).await;
        }
        self.begin(BUSY);
        sleep(3 * WINDOW).await;
        for _ in 0..runs() {
            self.begin(BUSY);
            let began = Instant::now();
            sleep(WINDOW).await;
            let reconciles = self.reconciles.load(Ordering::Relaxed);
            assert!(self.has_seen_every_busy_owner());
            eprintln!("measured {BUSY}: {}", reconciles as f64 / began.elapsed().as_secs_f64());
        }

        self.begin(STATE);
        self.until_idle().await;
        for _ in 0..runs() {
            let mut microseconds = Samples::default();
            for _ in 0..STATE_CALLS {
                let began = Instant::now();
                assert_eq!(state().len(), BUSY_OWNERS * PODS_PER_SET);
                microseconds.add(began.elapsed().as_secs_f64() * 1e6);
            }
            eprintln!("measured {STATE}: {}", microseconds.median());
        }
    }

    fn is(&self, name: &str) -> bool {
        *self.name.lock().expect("no holder panics") == name
    }

    fn has_seen_every_busy_owner(&self) -> bool {
        self.busy_owners.lock().expect("no holder panics").len() == BUSY_OWNERS
    }

    fn begin(&self, name: &'static str) {
        self.busy_owners.lock().expect("no holder panics").clear();
        *self.name.lock().expect("no holder panics") = name;
        self.reconciles.store(0, Ordering::Relaxed);
    }

    /// Gives the round's reconciles, of which there must be one, and the time of the last.
    async fn until_idle(&self) -> (usize, Instant) {
        loop {
            sleep(WINDOW / 10).await;
            let reconciles = self.reconciles.load(Ordering::Relaxed);
            let last = *self.last_reconcile.lock().expect("no holder panics");
            if let Some(last) = last.filter(|last| reconciles > 0 && last.elapsed() > WINDOW) {
                return (reconciles, last);
            }
        }
    }
}
