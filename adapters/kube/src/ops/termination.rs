//! How long a terminating namespace still has to wait for its pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use warmlog_apimachinery::grace_left;

use super::{OpError, Ops};

impl Ops {
    /// What is left of the longest grace period among the namespace's unfinished pods, counted from
    /// its deletion. It is `None` if the namespace is not terminating, or there is nothing to wait for.
    ///
    /// It lists the namespace's pods, and suits [`Action::requeue`](warmlog_engine::controller::Action::requeue).
    pub async fn termination_estimate(&self, namespace: &Namespace) -> Result<Option<Duration>, OpError> {
        let Some(deleted) = &namespace.metadata.deletion_timestamp else { return Ok(None) };
        let pods = Api::<Pod>::namespaced(self.client.clone(), &namespace.name_any());
        let mut params = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed").limit(500);
        let mut longest = 0;
        loop {
            let page = pods.list(&params).await?;
            longest = page
                .iter()
                .filter_map(|pod| pod.spec.as_ref()?.termination_grace_period_seconds)
                .fold(longest, i64::max);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(grace_left(
                    Duration::from_secs(longest.unsigned_abs()),
                    deleted.0,
                    warmlog_engine::controller::now(),
                ));
            }
        }
    }
}
