//! The gateway: a Kubernetes API endpoint on loopback that answers lists and watches from feeds.
//!
//! A client cannot tell it from the API server. What a feed cannot answer exactly goes upstream
//! unchanged, by a path that never waits for the store.
//!
//! ```text
//! route ─► read ─► local ─► feeds ─► list, watch ─► response
//!   └────────┴───────┴─► forward ─► writes
//! ```

mod agent;
mod counters;
mod events;
mod feeds;
mod forward;
#[cfg(test)]
mod fuzz;
mod list;
mod local;
mod metrics;
mod misses;
mod negotiation;
mod pages;
mod read;
mod response;
mod route;
mod watch;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};
use tracing::{info, warn};
use warmlog_engine::Sensitivity;
use warmlog_engine::driver::Handle;
use warmlog_engine::text::human_duration;
use warmlog_kube::Cluster;
use warmlog_store::Store;

use crate::endpoint::{Credentials, GatewayError, Settings, acceptor};
use route::Router;

pub use counters::Counters;
pub use metrics::count_gateway;

const READ_TOKEN_EVERY: Duration = Duration::from_secs(1);

/// A gateway that is listening. It stops when dropped.
pub struct Gateway {
    settings: Settings,
    router: Arc<Router>,
    namespace: String,
    tasks: JoinSet<()>,
}

impl Gateway {
    /// Requests pass through from here on.
    pub async fn listen(
        settings: Settings,
        store: &Store,
        cluster: &Cluster,
        watch_timeout: Duration,
    ) -> Result<Self, GatewayError> {
        if [settings.url(), format!("https://localhost:{}", settings.address.port())].contains(&cluster.url()) {
            return Err(GatewayError::Loop(settings.url()));
        }
        let listener = settings.bind().await?;
        let router = Arc::new(Router::new(&settings, Credentials::of(store)?, cluster, watch_timeout)?);
        let mut tasks = JoinSet::new();
        let routing = router.clone();
        let answer = move |request, connection| routing.clone().answer(request, connection);
        tasks.spawn(acceptor(listener, &router.credentials).accept(answer));
        Ok(Self { settings, router, namespace: cluster.config().default_namespace.clone(), tasks })
    }

    /// Tells clients where it is. The store must be held, so that a second process changes nothing.
    pub fn publish(&mut self) -> Result<(), GatewayError> {
        self.settings.publish(&self.router.credentials, &self.namespace)?;
        if let Some(account) = &self.router.account {
            account.publish(&self.router.credentials)?;
            self.tasks.spawn(follow_rotations(self.router.clone()));
        }
        info!("the gateway is at {}; set {}", self.settings.url(), self.settings.directions());
        self.tasks.spawn(warn_if_unused(self.counters(), self.settings.clone()));
        Ok(())
    }

    /// Resumes the feeds that clients used before, and starts to answer from them.
    pub fn attach(&mut self, handle: &Handle, sensitivity: Sensitivity) {
        self.tasks.spawn(self.router.writes.clone().log_to(handle.clone()));
        if !self.settings.bypass {
            self.tasks.spawn(self.router.feeds.clone().follow(handle.clone(), sensitivity));
        }
    }

    /// Waits until the writes that are under way have been answered and logged.
    pub async fn drain(&self) {
        self.router.writes.drain().await;
    }

    pub fn counters(&self) -> Arc<Counters> {
        self.router.counters.clone()
    }
}

async fn follow_rotations(router: Arc<Router>) {
    let mut has_failed = false;
    loop {
        tokio::time::sleep(READ_TOKEN_EVERY).await;
        let router = router.clone();
        let publish = move || router.account.iter().try_for_each(|account| account.publish(&router.credentials));
        let error = spawn_blocking(publish).await.ok().and_then(Result::err);
        if let Some(error) = error.as_ref().filter(|_| !has_failed) {
            warn!("{error}; the token there is not renewed until that is mended");
        }
        has_failed = error.is_some();
    }
}

async fn warn_if_unused(counters: Arc<Counters>, settings: Settings) {
    tokio::time::sleep(settings.patience).await;
    if counters.report().last_request.is_none() {
        warn!(
            "no client has used the gateway in {}. Check that the controller has {}, and may read that \
             (mode {:04o}); one that cannot may silently go straight to the API server",
            human_duration(settings.patience),
            settings.directions(),
            settings.kubeconfig_mode
        );
    }
}
