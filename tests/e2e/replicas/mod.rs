//! More than one process: leases, peers, seeds and shards.

mod leases;
mod peers;
mod seeds;
mod shards;
mod strangers;

use serde_json::Value;
use warmlog_harness::{Hook, Warmlog, until};

use crate::scene::Scene;

/// So long that only a release, or a restart on the same store, can get it within a test's patience.
const LONG: &str = "--lease-duration 1h --lease-renew-deadline 30m";
/// So short that a test can wait it out, and so long that a busy machine renews in time.
pub const SHORT: &str = "--lease-duration 6s --lease-renew-deadline 5s";

impl Scene {
    /// Another replica, with a store and a hook of its own.
    pub async fn replica(&self) -> Self {
        let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), self.warmlog.kubeconfig.clone());
        Self { namespace: self.namespace, api: self.api.clone(), hook: Hook::start().await, warmlog }
    }

    /// The flags of a controller under this lease in the namespace.
    fn candidate(&self, lease: &str, more: &str) -> String {
        self.controller(&format!("--revision 1 --lease {}/{lease} --lease-retry-period 200ms {more}", self.namespace))
    }

    fn lease_url(&self, name: &str) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{name}", self.namespace)
    }

    async fn lease(&self, name: &str) -> Value {
        self.api.get(&self.lease_url(name)).await["spec"].take()
    }

    async fn election(&self) -> Value {
        self.warmlog.json("status").await["lease"].take()
    }

    /// Waits until it leads, and has done all that was due.
    async fn until_leading(&self) {
        until("the lease to be won", async || self.election().await["leading"] == true).await;
        self.warmlog.settle().await;
    }
}
