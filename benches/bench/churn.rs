//! All three watching the same stream of status updates, and restarts from both ends of a generation.

use std::fs;
use std::time::{Duration, Instant};

use warmlog_harness::{Run, Warmlog};

use crate::cluster::Cluster;
use crate::peers::{Peer, informer};
use crate::samples::{Samples, mebibytes};
use crate::starts::{Start, WATCH_PODS};

/// The updates between two looks at the store.
const STEP: usize = 200;
/// The updates in one measurement of processor time.
const WINDOW: usize = 2000;
/// Memory is watched for this many more, to show whether it levels off.
const FURTHER_GENERATIONS: usize = 4;

#[derive(Default)]
pub struct Watcher {
    pub microseconds: Samples,
    pub mebibytes: f64,
}

#[derive(Default)]
pub struct Churn {
    pub client_go: Watcher,
    pub kube: Watcher,
    pub warmlog: Watcher,
    pub empty_tail: Start,
    pub full_tail: Start,
}

pub async fn run(cluster: &Cluster) -> Churn {
    eprintln!("churn");
    let mut churn = Churn::default();
    let warmlog = cluster.warmlog();
    let kubeconfig = cluster.plane.kubeconfig();
    let mut run = warmlog.run(WATCH_PODS).await;
    let mut client_go = informer(&kubeconfig, false);
    let mut kube = Run::spawn(Peer::KubePaged.command(&kubeconfig));
    client_go.wait_for("holds").await;
    kube.wait_for("holds").await;

    // The first list leaves a generation part full. The next one is measured whole.
    update_to_next_generation(cluster, &warmlog, |_| ()).await;
    let began = Instant::now();
    let written = run.written_bytes();
    let whole_time = run.cpu_time();
    let mut times = [&client_go, &kube, &run].map(Run::cpu_time);
    let updates = update_to_next_generation(cluster, &warmlog, |updates| {
        let watchers = [(&mut churn.client_go, &client_go), (&mut churn.kube, &kube), (&mut churn.warmlog, &run)];
        for ((watcher, run), time) in watchers.into_iter().zip(&mut times).filter(|_| updates % WINDOW == 0) {
            let before = std::mem::replace(time, run.cpu_time());
            watcher.microseconds.add((*time - before).as_micros() as f64 / WINDOW as f64);
        }
    })
    .await;
    let rate = updates as f64 / began.elapsed().as_secs_f64();
    let written = (run.written_bytes() - written) / updates as u64;
    let with_upkeep = (run.cpu_time() - whole_time).as_micros() / updates as u128;
    let peak = |run: &Run| run.peak_rss().map_or(f64::NAN, mebibytes);
    let mut peaks = vec![format!("{:.0}", peak(&run))];
    for _ in 0..FURTHER_GENERATIONS {
        update_to_next_generation(cluster, &warmlog, |_| ()).await;
        peaks.push(format!("{:.0}", peak(&run)));
    }
    for (watcher, run) in [(&mut churn.client_go, client_go), (&mut churn.kube, kube), (&mut churn.warmlog, run)] {
        watcher.mebibytes = peak(&run);
        run.kill().await;
    }

    let generation = newest_generation(&warmlog);
    churn.empty_tail.measure_restarts(cluster, &warmlog).await;
    run = warmlog.run(WATCH_PODS).await;
    cluster.update((updates * 9 / 10).saturating_sub(STEP)).await;
    cluster.calm_down().await;
    run.kill().await;
    churn.full_tail.measure_restarts(cluster, &warmlog).await;
    assert_eq!(newest_generation(&warmlog), generation, "the tail was not full, but gone");

    println!("\n{updates} status updates to {} pods, {rate:.0} a second, which is one generation\n", cluster.pods);
    println!("| | CPU an event, µs | Peak RSS, MiB |\n|---|---|---|");
    for (name, watcher) in [("client-go", &churn.client_go), ("kube-rs", &churn.kube), ("warmlog", &churn.warmlog)] {
        println!("| {name} | {} | {:.0} |", watcher.microseconds, watcher.mebibytes);
    }
    println!(
        "\nWith its snapshot and sealing, warmlog takes {with_upkeep} µs, and writes {written} bytes, an event.\n"
    );
    println!("Its peak RSS after that generation and each further one: {} MiB.\n", peaks.join(", "));
    println!("| | Start to ready, s | Peak RSS, MiB | Servers' CPU, s |\n|---|---|---|---|");
    churn.empty_tail.print("Just after a snapshot");
    churn.full_tail.print("Nine tenths of the way to the next");
    churn
}

/// Returns the number of updates that it took, once the new generation has its snapshot.
async fn update_to_next_generation(cluster: &Cluster, warmlog: &Warmlog, mut stepped: impl FnMut(usize)) -> usize {
    let generation = newest_generation(warmlog);
    let mut updates = 0;
    while newest_generation(warmlog) == generation {
        cluster.update(STEP).await;
        updates += STEP;
        stepped(updates);
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    updates
}

fn newest_generation(warmlog: &Warmlog) -> Option<u64> {
    let entries = fs::read_dir(warmlog.store().join("log-1.v1")).expect("the store has a log");
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).max()
}
