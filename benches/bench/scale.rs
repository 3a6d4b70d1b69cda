//! The command's restore of a store with ten times the pods. The API server is out of reach, so nothing else is measured.

use std::time::Duration;

use warmlog_harness::free_port;
use warmlog_store::Store;

use crate::cluster::Cluster;
use crate::runs;
use crate::samples::{Samples, mebibytes};
use crate::starts::WATCH_PODS;
use crate::writer::Writer;

#[derive(Default)]
pub struct Restore {
    pub seconds: Samples,
    pub mebibytes: Samples,
}

pub async fn run(cluster: &Cluster, pods: usize) -> [Restore; 2] {
    let templates = cluster.api.items("/api/v1/pods").await;
    let mut restores = <[Restore; 2]>::default();
    println!("\nRestores; median (range) of {} runs\n", runs());
    println!("| Pods | Start to restored, s | Peak RSS, MiB |\n|---|---|---|");
    for (pods, restore) in [pods, 10 * pods].into_iter().zip(&mut restores) {
        let mut warmlog = cluster.warmlog();
        warmlog.kubeconfig = cluster.plane.kubeconfig_at(free_port());
        Writer::new(&Store::at(warmlog.store()).expect("the folder is new"), &templates).write(pods, 0);
        for _ in 0..runs() {
            cluster.calm_down().await;
            let mut run = warmlog.spawn(WATCH_PODS);
            run.wait_for("waiting for the API server").await;
            restore.seconds.add(run.started().elapsed().as_secs_f64());
            tokio::time::sleep(Duration::from_secs(1)).await;
            restore.mebibytes.add(run.peak_rss().map_or(f64::NAN, mebibytes));
            run.kill().await;
        }
        println!("| {pods} | {:.3} | {} |", restore.seconds, restore.mebibytes);
    }
    restores
}
