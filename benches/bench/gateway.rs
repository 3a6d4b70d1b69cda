//! A client-go informer from its start to a synced cache: straight from the API server, and through the gateway.

use std::path::Path;
use std::time::Instant;

use warmlog_harness::free_port;

use crate::cluster::{Cluster, MISSED_CHANGES};
use crate::peers::informer;
use crate::runs;
use crate::samples::{Samples, mebibytes};

#[derive(Default)]
struct Sync {
    seconds: Samples,
    server_seconds: Samples,
    mebibytes: Samples,
}

#[derive(Clone, Copy, PartialEq)]
enum Read {
    List,
    Streaming,
}

/// Returns the time of a streaming list through the gateway, over that of a direct one.
pub async fn run(cluster: &Cluster) -> f64 {
    assert!(cluster.plane.has_progress_requests(), "streaming lists need etcd 3.5; use ./dev bench, which fetches it");
    let warmlog = cluster.warmlog();
    let direct = cluster.plane.kubeconfig();
    let through = warmlog.path("gateway.kubeconfig");
    let flags = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
    let mut gateway = warmlog.run(&flags).await;
    Sync::default().measure(cluster, &through, Read::List, async {}).await;

    let lean = cluster.warmlog();
    let through_lean = lean.path("gateway.kubeconfig");
    let lean_flags =
        format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig --gateway-drop-managed-fields", free_port());
    let _lean_gateway = lean.run(&lean_flags).await;
    Sync::default().measure(cluster, &through_lean, Read::List, async {}).await;

    let [mut listed, mut warm, mut stripped, mut restarted, mut streamed, mut quiet] = <[Sync; 6]>::default();
    let mut memory = Samples::default();
    for round in 1..=runs() {
        eprintln!("gateway, round {round} of {}", runs());
        listed.measure(cluster, &direct, Read::List, async {}).await;
        cluster.write_elsewhere().await;
        streamed.measure(cluster, &direct, Read::Streaming, async {}).await;

        let lists = cluster.plane.lists_by_anyone("/pods");
        warm.measure(cluster, &through, Read::List, async {}).await;
        stripped.measure(cluster, &through_lean, Read::List, async {}).await;
        cluster.write_elsewhere().await;
        quiet.measure(cluster, &through, Read::Streaming, async {}).await;
        gateway.kill().await;
        cluster.update(MISSED_CHANGES).await;
        let restart = async {
            let mut run = warmlog.spawn(&flags);
            run.wait_for("the gateway is at").await;
            run
        };
        gateway = restarted.measure(cluster, &through, Read::List, restart).await;
        memory.add(gateway.peak_rss().map_or(f64::NAN, mebibytes));
        assert_eq!(cluster.plane.lists_by_anyone("/pods"), lists, "the server listed:\n{}", gateway.log());
    }

    println!("\nA client-go informer of {} pods, on protobuf; median (range) of {} runs\n", cluster.pods, runs());
    println!(
        "| | Start to synced, s | Servers' CPU, s | Of direct | The informer's peak RSS, MiB |\n|---|---|---|---|---|"
    );
    for (name, sync, base) in [
        ("List, direct", &listed, &listed),
        ("List, through a warm gateway", &warm, &listed),
        ("The same, without managedFields", &stripped, &listed),
        ("List, through a gateway that restarts with it", &restarted, &listed),
        ("Consistent streaming list, direct", &streamed, &streamed),
        ("Consistent streaming list, through a warm gateway", &quiet, &streamed),
    ] {
        let share = 100.0 * sync.server_seconds.median() / base.server_seconds.median();
        println!("| {name} | {:.2} | {:.3} | {share:.1}% | {} |", sync.seconds, sync.server_seconds, sync.mebibytes);
    }
    println!("\nThe restarted gateway's peak RSS is {memory} MiB.");
    quiet.seconds.median() / streamed.seconds.median()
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
        cluster.calm_down().await;
        let server_time = cluster.plane.cpu_time();
        let start = Instant::now();
        let result = first.await;
        let mut informer = informer(kubeconfig, read == Read::Streaming);
        informer.wait_for(&format!("holds {} pods", cluster.pods)).await;
        self.seconds.add(start.elapsed().as_secs_f64());
        self.server_seconds.add((cluster.plane.cpu_time() - server_time).as_secs_f64());
        self.mebibytes.add(informer.peak_rss().map_or(f64::NAN, mebibytes));
        informer.kill().await;
        result
    }
}
