//! What a run listens on: the admin endpoint and the gateway, as far as they are compiled in.
#![cfg_attr(not(feature = "gateway"), allow(unused_variables, reason = "each serves one of the features"))]

use std::path::Path;

use warmlog_engine::driver::Handle;
use warmlog_store::Store;

use super::{Plan, Sensitivity, StartError};
#[cfg(feature = "admin")]
use crate::admin;
use crate::cluster::Cluster;
#[cfg(feature = "gateway")]
use crate::gateway::Gateway;
use crate::telemetry::Metrics;

/// They stop when it is dropped.
#[derive(Default)]
pub(super) struct Endpoints {
    #[cfg(feature = "admin")]
    admin: Option<admin::Server>,
    #[cfg(feature = "gateway")]
    gateway: Option<Gateway>,
}

impl Endpoints {
    /// Before the store is locked, so that a controller which outlived the last process is cut off for no longer than it must be.
    pub(super) async fn listen(plan: &Plan, store: &Store, cluster: &Cluster) -> Result<Self, StartError> {
        #[cfg(feature = "gateway")]
        if let Some(settings) = plan.gateway.clone() {
            return Ok(Self {
                admin: None,
                gateway: Some(Gateway::listen(settings, store, cluster, plan.watch_timeout).await?),
            });
        }
        Ok(Self::default())
    }

    /// The kubeconfig comes before `/livez`, so that a startup probe can hold the controller back for it.
    pub(super) async fn publish(&mut self, plan: &Plan, metrics: &Metrics) -> Result<(), StartError> {
        #[cfg(feature = "admin")]
        {
            let report: admin::GatewayReport = Box::new(|| None);
            #[cfg(feature = "gateway")]
            let report = match &mut self.gateway {
                Some(gateway) => {
                    gateway.publish()?;
                    let counters = gateway.counters();
                    crate::telemetry::count_gateway(&metrics.meters, &counters);
                    Box::new(move || Some(counters.report()))
                }
                None => report,
            };
            let prometheus = metrics.prometheus.clone();
            let reports = admin::Reports { gateway: report, metrics: std::sync::Arc::new(move || prometheus.text()) };
            self.admin = Some(admin::Server::bind(&plan.admin, reports).await?);
        }
        Ok(())
    }

    pub(super) fn attach(&mut self, handle: &Handle, store: &Path, sensitivity: Sensitivity) -> Result<(), StartError> {
        #[cfg(feature = "gateway")]
        if let Some(gateway) = &mut self.gateway {
            gateway.attach(handle, sensitivity);
        }
        #[cfg(feature = "admin")]
        if let Some(admin) = &mut self.admin {
            admin.attach(handle.clone(), store)?;
        }
        Ok(())
    }

    pub(super) async fn drain(&self) {
        #[cfg(feature = "gateway")]
        if let Some(gateway) = &self.gateway {
            gateway.drain().await;
        }
    }
}
