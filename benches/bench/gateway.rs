//! A client-go informer from its start to a synced cache: straight from the API server, and through the gateway.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::process::Command;
use warmlog_harness::{Run, Warmlog, free_port, workload};

use crate::samples::{Samples, mebibytes};
use crate::{Cluster, RUNS};

const MISSED_CHANGES: usize = 50;

#[derive(Default)]
struct Sync {
    seconds: Samples,
    server_seconds: Samples,
}

#[derive(Clone, Copy, PartialEq)]
enum Read {
    List,
    Streaming,
}

pub async fn run(cluster: &Cluster) {
    assert!(cluster.plane.has_progress_requests(), "streaming lists need etcd 3.5; use ./dev bench, which fetches it");
    let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), cluster.plane.kubeconfig());
    let (direct, through) = (cluster.plane.kubeconfig(), warmlog.path("gateway.kubeconfig"));
    let flags = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
    let mut gateway = warmlog.run(&flags).await;
    Sync::default().measure(cluster, &through, Read::List, async {}).await;

    let [mut listed, mut warm, mut restarted, mut streamed, mut quiet] = <[Sync; 5]>::default();
    let mut memory = Samples::default();
    for round in 1..=RUNS {
        eprintln!("gateway, round {round} of {RUNS}");
        listed.measure(cluster, &direct, Read::List, async {}).await;
        write_elsewhere(cluster).await;
        streamed.measure(cluster, &direct, Read::Streaming, async {}).await;

        let lists = cluster.plane.lists_by_anyone("/pods");
        warm.measure(cluster, &through, Read::List, async {}).await;
        write_elsewhere(cluster).await;
        quiet.measure(cluster, &through, Read::Streaming, async {}).await;
        gateway.kill().await;
        let missed = (0..cluster.pods).step_by(cluster.pods / MISSED_CHANGES).take(MISSED_CHANGES);
        workload::restart_containers(&cluster.api, missed, RUNS + round).await;
        let restart = async {
            let mut run = warmlog.spawn(&flags);
            run.wait_for("the gateway is at").await;
            run
        };
        gateway = restarted.measure(cluster, &through, Read::List, restart).await;
        memory.add(gateway.peak_rss().map_or(f64::NAN, mebibytes));
        assert_eq!(cluster.plane.lists_by_anyone("/pods"), lists, "the server listed:\n{}", gateway.log());
    }

    println!("\nA client-go informer of {} pods, on protobuf; median (range) of {RUNS} runs\n", cluster.pods);
    println!("{:<58}{:<26}{:<26}share", "", "start to synced, s", "servers' CPU, s");
    for (name, sync, base) in [
        ("list, direct", &listed, &listed),
        ("list, through a warm gateway", &warm, &listed),
        ("list, through a gateway that restarts with it", &restarted, &listed),
        ("consistent streaming list, direct", &streamed, &streamed),
        ("consistent streaming list, through a warm gateway", &quiet, &streamed),
    ] {
        let share = 100.0 * sync.server_seconds.median() / base.server_seconds.median();
        println!("{name:<58}{:26.3}{:26.3}{share:.1}%", sync.seconds, sync.server_seconds);
    }
    println!("\nThe restarted gateway's peak RSS is {memory} MiB.");
}

/// Moves the cluster's version past that of every pod, so that only a bookmark shows a feed to be up to date.
async fn write_elsewhere(cluster: &Cluster) {
    cluster
        .api
        .create("/api/v1/namespaces/default/configmaps", json!({"metadata": {"generateName": "elsewhere-"}}))
        .await;
}

impl Sync {
    /// `first` is measured too.
    async fn measure<T>(
        &mut self,
        cluster: &Cluster,
        kubeconfig: &Path,
        read: Read,
        first: impl Future<Output = T>,
    ) -> T {
        // The server collects the garbage of the run before.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let (server_time, start) = (cluster.plane.cpu_time(), Instant::now());
        let result = first.await;
        let mut informer = Command::new("warmlog-bench-informer");
        informer
            .env("KUBECONFIG", kubeconfig)
            .env("KUBE_FEATURE_WatchListClient", (read == Read::Streaming).to_string());
        let mut informer = Run::spawn(informer);
        informer.wait_for(&format!("holds {} pods", cluster.pods)).await;
        self.seconds.add(start.elapsed().as_secs_f64());
        self.server_seconds.add((cluster.plane.cpu_time() - server_time).as_secs_f64());
        informer.kill().await;
        result
    }
}
