//! From a process's start to a whole cache that has caught up.

use std::path::Path;
use std::time::Duration;

use tokio::process::Command;
use warmlog_harness::{Balancer, Run, Warmlog};

use crate::cluster::{Cluster, MISSED_CHANGES};
use crate::peers::{Peer, informer};
use crate::runs;
use crate::samples::{Samples, mebibytes};

pub const WATCH_PODS: &str = "--watch pods";

#[derive(Default)]
pub struct Start {
    pub seconds: Samples,
    pub mebibytes: Samples,
    pub server_seconds: Samples,
}

#[derive(Default)]
pub struct Starts {
    pub client_go: Start,
    pub kube_paged: Start,
    kube_streaming: Start,
    pub first: Start,
    pub warm: Start,
    pub bookmark: Start,
    cold: Start,
    pub gap: Start,
    pub wide_gap: Start,
    pub list_bytes: u64,
    pub warm_bytes: u64,
}

pub async fn run(cluster: &mut Cluster) -> Starts {
    let mut starts = Starts::default();
    let mut stores = Vec::new();
    for round in 1..=runs() {
        eprintln!("starts with {} pods, round {round} of {}", cluster.pods, runs());
        starts.measure_peers(cluster).await;
        stores.push(starts.measure_warmlog(cluster).await);
    }
    let last = stores.last_mut().expect("there is a run");
    starts.count_bytes(cluster, last).await;
    let stored: usize = last.stored_files().iter().map(|(_, bytes)| bytes.len()).sum();

    starts.gap.measure_gaps(cluster, last, MISSED_CHANGES).await;
    starts.wide_gap.measure_gaps(cluster, last, cluster.pods / 5).await;

    println!("\n{} pods, {:?}; median (range) of {} runs\n", cluster.pods, cluster.variety, runs());
    println!("| | Start to ready, s | Peak RSS, MiB | Servers' CPU, s |\n|---|---|---|---|");
    starts.client_go.print("client-go, protobuf");
    starts.kube_paged.print("kube-rs, paged");
    starts.kube_streaming.print("kube-rs, streaming");
    starts.first.print("warmlog, first start");
    starts.warm.print(&format!("warmlog, after kill -9 and {MISSED_CHANGES} changes"));
    starts.bookmark.print("The same, needing a bookmark");
    starts.cold.print("The same, with a cold page cache");
    starts.gap.print(&format!("warmlog, after the API server has restarted, with {MISSED_CHANGES} changes"));
    starts.wide_gap.print("The same, with a fifth of the pods changed");
    let [list, warm, stored] = [starts.list_bytes, starts.warm_bytes, stored as u64].map(mebibytes);
    println!("\nThe server sends {list:.1} MiB for a JSON list, and {warm:.2} MiB for a warm restart.");
    println!("The store takes {stored:.0} MiB.");
    starts
}

impl Starts {
    /// The faster way to list.
    pub fn kube(&self) -> &Start {
        let is_paged_faster = self.kube_paged.seconds.median() < self.kube_streaming.seconds.median();
        if is_paged_faster { &self.kube_paged } else { &self.kube_streaming }
    }

    async fn measure_peers(&mut self, cluster: &Cluster) {
        let kubeconfig = cluster.plane.kubeconfig();
        let whole = format!("holds {} pods", cluster.pods);
        self.client_go.measure(cluster, || informer(&kubeconfig, false), &whole).await;
        self.kube_paged.measure(cluster, || Run::spawn(Peer::KubePaged.command(&kubeconfig)), &whole).await;
        self.kube_streaming.measure(cluster, || Run::spawn(Peer::KubeStreaming.command(&kubeconfig)), &whole).await;
    }

    async fn measure_warmlog(&mut self, cluster: &Cluster) -> Warmlog {
        let warmlog = cluster.warmlog();
        self.first.measure(cluster, || warmlog.spawn(WATCH_PODS), "ready after").await;
        self.warm.measure_restart(cluster, &warmlog, async {}).await;
        let outrun = async {
            cluster.write_elsewhere().await;
            // As anyone's consistent read does, this moves the server's cache of pods past the last pod's event.
            cluster.api.get("/api/v1/namespaces/default/pods?limit=1").await;
        };
        self.bookmark.measure_restart(cluster, &warmlog, outrun).await;
        self.cold.measure_restart(cluster, &warmlog, drop_from_page_cache(&warmlog.store())).await;
        warmlog
    }

    /// In runs of their own, as the relay takes time.
    async fn count_bytes(&mut self, cluster: &Cluster, warmlog: &mut Warmlog) {
        let meter = Balancer::start(&[cluster.plane.port()]).await;
        let metered = cluster.plane.kubeconfig_at(meter.port);
        let direct = std::mem::replace(&mut warmlog.kubeconfig, metered.clone());
        Start::default().measure_restart(cluster, warmlog, async {}).await;
        warmlog.kubeconfig = direct;
        self.warm_bytes = meter.take_bytes();
        Run::spawn(Peer::KubePaged.command(&metered)).wait_for("holds").await;
        self.list_bytes = meter.take_bytes();
    }
}

impl Start {
    /// Times a process up to a line of its log, kills it, and returns the log.
    async fn measure(&mut self, cluster: &Cluster, spawn: impl FnOnce() -> Run, ready: &str) -> String {
        cluster.calm_down().await;
        let server_time = cluster.plane.cpu_time();
        let mut run = spawn();
        run.wait_for(ready).await;
        self.seconds.add(run.started().elapsed().as_secs_f64());
        self.server_seconds.add(cluster.plane.cpu_time().saturating_sub(server_time).as_secs_f64());
        // Work that it put off until after it was ready still counts for memory.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.mebibytes.add(run.peak_rss().map_or(f64::NAN, mebibytes));
        run.kill_if_running().await
    }

    /// Starts a killed process again after it has missed some changes, and then `meanwhile`. It must not list.
    async fn measure_restart(&mut self, cluster: &Cluster, warmlog: &Warmlog, meanwhile: impl Future) {
        cluster.update(MISSED_CHANGES).await;
        meanwhile.await;
        self.measure_resumption(cluster, warmlog, MISSED_CHANGES).await;
    }

    /// Each run starts from the files that the kill left. A store that has been opened since is quicker to open.
    pub async fn measure_restarts(&mut self, cluster: &Cluster, warmlog: &Warmlog) {
        let store = warmlog.store();
        let killed = warmlog.path("killed");
        copy(&store, &killed).await;
        cluster.update(MISSED_CHANGES - 1).await;
        for missed in (MISSED_CHANGES..).take(runs()) {
            copy(&killed, &store).await;
            // With a pod's change last, it needs no bookmark.
            cluster.update(1).await;
            self.measure_resumption(cluster, warmlog, missed).await;
        }
    }

    /// Each run starts from the same files, after the server has forgotten the changes.
    async fn measure_gaps(&mut self, cluster: &mut Cluster, warmlog: &Warmlog, changes: usize) {
        let killed = warmlog.path("killed");
        copy(&warmlog.store(), &killed).await;
        cluster.update(changes).await;
        cluster.write_elsewhere().await;
        cluster.restart().await;
        for _ in 0..runs() {
            copy(&killed, &warmlog.store()).await;
            let log = self.measure(cluster, || warmlog.spawn(WATCH_PODS), "ready after").await;
            assert!(log.contains(&format!("{} objects and found {changes} differences", cluster.pods)), "{log}");
        }
    }

    async fn measure_resumption(&mut self, cluster: &Cluster, warmlog: &Warmlog, missed: usize) {
        let lists = cluster.plane.full_lists("/pods");
        let log = self.measure(cluster, || warmlog.spawn(WATCH_PODS), "ready after").await;
        assert_eq!(cluster.plane.full_lists("/pods"), lists, "the restart listed:\n{log}");
        let expected = [format!("resumed {} objects", cluster.pods), format!(" {missed} missed events")];
        assert!(expected.iter().all(|text| log.contains(text)), "{log}");
    }

    pub fn print(&self, name: &str) {
        let digits = if self.seconds.median() < 1.0 { 3 } else { 2 };
        let server_digits = if self.server_seconds.median() < 1.0 { 3 } else { 1 };
        let Self { seconds, mebibytes, server_seconds } = self;
        println!("| {name} | {seconds:.digits$} | {mebibytes} | {server_seconds:.server_digits$} |");
    }
}

/// The store's files and the binary, as on a machine that has not run it lately.
async fn drop_from_page_cache(store: &Path) {
    let script = r#"sync && find "$@" -type f -exec dd if={} iflag=nocache count=0 status=none \;"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", env!("CARGO_BIN_EXE_warmlog")]).arg(store);
    assert!(command.status().await.is_ok_and(|status| status.success()), "GNU dd is needed");
}

async fn copy(from: &Path, to: &Path) {
    let mut command = Command::new("sh");
    command.args(["-c", r#"rm -rf "$2" && cp -a "$1" "$2" && sync"#, "sh"]).args([from, to]);
    assert!(command.status().await.is_ok_and(|status| status.success()), "the store cannot be copied");
}
