//! A control plane with the reference workload, and changes to it.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use warmlog_harness::workload::{self, PODS_PER_SET, Variety};
use warmlog_harness::{Api, ControlPlane, Warmlog, until};

/// What a process misses while it is down.
pub const MISSED_CHANGES: usize = 50;

pub struct Cluster {
    pub plane: ControlPlane,
    pub api: Api,
    pub pods: usize,
    pub variety: Variety,
    changes: Cell<usize>,
}

/// One pod's next status.
#[derive(Clone, Copy)]
pub struct Churn {
    pod: usize,
    restarts: usize,
}

impl Churn {
    pub fn owner(self) -> String {
        workload::set_name(self.pod / PODS_PER_SET)
    }
}

impl Cluster {
    /// Creating the pods takes minutes, so etcd's data is kept for the next run.
    pub async fn with(pods: usize, variety: Variety) -> Self {
        let mut plane = ControlPlane::halted();
        let name = format!("etcd-{pods}-{variety:?}-{}-{:x}", plane.has_progress_requests(), workload::fingerprint());
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        if !kept.exists() {
            eprintln!("creating {pods} pods");
            plane.resume().await;
            workload::create(&plane.api().await, pods, variety).await;
            plane.halt();
            let partial = kept.with_extension("partial");
            let _ = fs::remove_dir_all(&partial);
            plane.back_up(&partial);
            fs::rename(partial, &kept).expect("the build folder can be written");
        }
        plane.restore(&kept);
        let mut cluster = Self { api: plane.api().await, plane, pods, variety, changes: Cell::new(0) };
        cluster.restart().await;
        cluster
    }

    /// Afterwards the server can replay nothing, and has its own caches full again.
    pub async fn restart(&mut self) {
        self.plane.halt();
        self.plane.resume().await;
        for resource in ["/api/v1/namespaces/default/pods", "/apis/apps/v1/namespaces/default/replicasets"] {
            let cached = format!("{resource}?resourceVersion=0");
            until("the watch cache", async || self.api.try_text(&cached).await.is_some()).await;
        }
    }

    pub fn sets(&self) -> usize {
        self.pods / PODS_PER_SET
    }

    pub fn warmlog(&self) -> Warmlog {
        Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), self.plane.kubeconfig())
    }

    /// Changes go round the owners.
    pub fn next_change(&self) -> Churn {
        let number = self.changes.replace(self.changes.get() + 1);
        let pod = number % self.sets() * PODS_PER_SET + number / self.sets() % PODS_PER_SET;
        Churn { pod, restarts: 1 + number / self.pods }
    }

    pub async fn apply(&self, changes: impl IntoIterator<Item = Churn>) {
        workload::restart_containers(&self.api, changes.into_iter().map(|it| (it.pod, it.restarts))).await;
    }

    pub async fn update(&self, pods: usize) {
        self.apply((0..pods).map(|_| self.next_change())).await;
    }

    /// Moves the cluster's version past that of every pod, so that only a bookmark shows a feed to be up to date.
    pub async fn write_elsewhere(&self) {
        let object = json!({"metadata": {"generateName": "elsewhere-"}});
        self.api.create("/api/v1/namespaces/default/configmaps", object).await;
    }

    /// Waits until the servers have collected the garbage of whatever came before.
    pub async fn calm_down(&self) {
        const WINDOW: Duration = Duration::from_millis(500);
        until("the servers to be idle", async || {
            let before = self.plane.cpu_time();
            tokio::time::sleep(WINDOW).await;
            self.plane.cpu_time().saturating_sub(before) < WINDOW / 10
        })
        .await;
    }
}
