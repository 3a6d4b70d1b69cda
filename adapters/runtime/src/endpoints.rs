//! What a run listens on: the admin endpoint and the gateway, as far as they are compiled in.
#![cfg_attr(not(feature = "gateway"), allow(unused_variables, reason = "each serves one of the features"))]

#[cfg(feature = "gateway")]
use std::sync::Arc;

#[cfg(feature = "gateway")]
use tokio::sync::Mutex;
use warmlog_engine::Sensitivity;
use warmlog_engine::driver::Handle;
use warmlog_kube::Cluster;
use warmlog_otel::Metrics;
use warmlog_store::Store;

use crate::{Plan, StartError};

#[cfg(feature = "admin")]
use warmlog_admin::server;
#[cfg(feature = "gateway")]
use warmlog_gateway::endpoint::GatewayError;
#[cfg(feature = "gateway")]
use warmlog_gateway::live::Gateway;
#[cfg(feature = "gateway")]
use warmlog_http::full_disk::{self, Retrying};

#[derive(Default)]
pub(crate) struct Endpoints {
    #[cfg(feature = "admin")]
    admin: Option<server::Server>,
    #[cfg(feature = "gateway")]
    gateway: Option<Arc<Mutex<Gateway>>>,
    #[cfg(feature = "gateway")]
    kubeconfig: Option<Retrying>,
}

impl Endpoints {
    /// Before the store is locked, so that a controller which outlived the last process is cut off for no longer than it must be.
    pub(crate) async fn listen(plan: &Plan, store: &Store, cluster: &Cluster) -> Result<Self, StartError> {
        #[cfg(feature = "gateway")]
        if let Some(settings) = plan.gateway.clone() {
            let gateway = Gateway::listen(settings, store, cluster, plan.watch_timeout).await?;
            return Ok(Self { gateway: Some(Arc::new(gateway.into())), ..Self::default() });
        }
        Ok(Self::default())
    }

    /// The kubeconfig comes before `/livez`, so that a startup probe can hold the controller back for it.
    pub(crate) async fn publish(&mut self, plan: &Plan, metrics: &Metrics) -> Result<(), StartError> {
        #[cfg(feature = "admin")]
        {
            let report: server::GatewayReport = Box::new(|| None);
            #[cfg(feature = "gateway")]
            let report = match &self.gateway {
                Some(gateway) => {
                    self.kubeconfig = write_kubeconfig(gateway).await?;
                    let counters = gateway.lock().await.counters();
                    warmlog_gateway::live::count_gateway(&metrics.meters, &counters);
                    Box::new(move || Some(counters.report()))
                }
                None => report,
            };
            let prometheus = metrics.prometheus.clone();
            let reports = server::Reports { gateway: report, metrics: std::sync::Arc::new(move || prometheus.text()) };
            self.admin = Some(server::Server::bind(&plan.admin, reports).await?);
        }
        Ok(())
    }

    pub(crate) async fn attach_gateway(&self, handle: &Handle, sensitivity: Sensitivity) {
        #[cfg(feature = "gateway")]
        if let Some(gateway) = &self.gateway {
            gateway.lock().await.attach(handle, sensitivity);
        }
    }

    /// A second call does nothing.
    pub(crate) fn attach_admin(&mut self, handle: &Handle, store: &Store) -> Result<(), StartError> {
        #[cfg(feature = "admin")]
        if let Some(admin) = &mut self.admin {
            admin.attach(handle.clone(), store)?;
        }
        Ok(())
    }

    pub(crate) async fn drain(&self) {
        #[cfg(feature = "gateway")]
        if let Some(gateway) = &self.gateway {
            gateway.lock().await.drain().await;
        }
    }
}

/// The kubeconfig of the last run still holds, if there is one.
#[cfg(feature = "gateway")]
async fn write_kubeconfig(gateway: &Arc<Mutex<Gateway>>) -> Result<Option<Retrying>, GatewayError> {
    match gateway.lock().await.publish() {
        Err(GatewayError::Publish(path, cause)) if warmlog_store::is_full(&cause) => {
            tracing::warn!("{} will be written once there is room: {cause}", path.display());
            let gateway = Arc::downgrade(gateway);
            Ok(Some(full_disk::keep_trying(move || {
                gateway.upgrade().is_none_or(|it| it.blocking_lock().publish().is_ok())
            })))
        }
        other => other.map(|()| None),
    }
}
