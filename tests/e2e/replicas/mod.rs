//! More than one process: leases, seeds and shards.

mod leases;
mod seeds;
mod shards;

use serde_json::Value;
use warmlog_harness::{Hook, Warmlog, until};

use crate::scene::Scene;

impl Scene {
    /// Another replica, with a store and a hook of its own.
    async fn replica(&self) -> Self {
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
