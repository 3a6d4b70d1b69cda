//! The gateway: a Kubernetes API endpoint on loopback that answers lists and watches from feeds.
//!
//! A client cannot tell it from the API server. What a feed cannot answer exactly goes upstream
//! unchanged, by a path that never waits for the store.
//!
//! ```text
//! listener ─► route ─► read ─► local ─► feeds ─► list, watch ─► encode ─► outlet
//!               └────────┴───────┴─► forward ─► writes
//! ```

mod counters;
mod credentials;
mod encode;
mod error;
mod feeds;
mod forward;
#[cfg(test)]
mod fuzz;
mod kubeconfig;
mod list;
mod local;
mod offers;
mod outlet;
mod pages;
mod read;
mod route;
mod watch;
mod writes;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use counters::Counters;
pub(crate) use credentials::Credentials;
pub use error::GatewayError;
pub(crate) use error::refusal;
use route::Router;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::{info, warn};
use warmlog_engine::driver::Handle;
use warmlog_engine::text::span;
use warmlog_store::Store;
pub(crate) use watch::deadline;

use crate::cluster::Cluster;
use crate::listener::Door;
use crate::locked;
use crate::run::Sensitivity;

/// How a gateway runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where it listens.
    pub address: SocketAddr,
    /// The kubeconfig that it writes for its clients.
    pub kubeconfig: PathBuf,
    /// That file's permission bits.
    pub kubeconfig_mode: u32,
    /// Whether every request goes upstream.
    pub bypass: bool,
    /// The most feeds that clients may start.
    pub max_feeds: usize,
    /// A consistent list of fewer objects goes upstream, which is sooner than a bookmark comes.
    pub tiny_feed: usize,
    /// How long a feed outlasts its last use.
    pub feed_expiry: Duration,
    /// How long it waits for a feed, for the store, and for a client.
    pub patience: Duration,
}

impl Settings {
    /// The defaults.
    pub fn new(address: SocketAddr, kubeconfig: PathBuf) -> Self {
        Self {
            address,
            kubeconfig,
            kubeconfig_mode: 0o600,
            bypass: false,
            max_feeds: 256,
            // One page.
            tiny_feed: 500,
            // The API server ends a watch within an hour, so even one that went upstream comes back sooner.
            feed_expiry: Duration::from_hours(2),
            patience: Duration::from_secs(30),
        }
    }

    fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Takes the port, if the address and the kubeconfig's place will do.
    pub(crate) async fn bind(&self) -> Result<TcpListener, GatewayError> {
        let host = self.address.ip();
        if (host != Ipv4Addr::LOCALHOST && host != Ipv6Addr::LOCALHOST) || self.address.port() == 0 {
            return Err(GatewayError::Address(self.address));
        }
        kubeconfig::check(&self.kubeconfig)?;
        TcpListener::bind(self.address).await.map_err(|cause| GatewayError::Bind(self.address, cause))
    }

    /// Writes the kubeconfig.
    pub(crate) fn publish(&self, credentials: &Credentials, namespace: &str) -> Result<(), GatewayError> {
        kubeconfig::write(self, credentials, namespace)
    }
}

/// A gateway that is listening. It stops when dropped.
pub(crate) struct Gateway {
    settings: Settings,
    router: Arc<Router>,
    namespace: String,
    tasks: JoinSet<()>,
}

impl Gateway {
    /// Requests pass through from here on.
    pub(crate) async fn listen(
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
        let (mut tasks, routing) = (JoinSet::new(), router.clone());
        let answer = move |request, connection| routing.clone().answer(request, connection);
        tasks.spawn(door(listener, &router.credentials).accept(answer));
        Ok(Self { settings, router, namespace: cluster.config().default_namespace.clone(), tasks })
    }

    /// Tells clients where it is. The store must be held, so that a second process changes nothing.
    pub(crate) fn publish(&mut self) -> Result<(), GatewayError> {
        self.settings.publish(&self.router.credentials, &self.namespace)?;
        info!("the gateway is at {}; set KUBECONFIG={}", self.settings.url(), self.settings.kubeconfig.display());
        self.tasks.spawn(warn_if_unused(self.counters(), self.settings.clone()));
        Ok(())
    }

    /// Resumes the feeds that clients used before, and starts to answer from them.
    pub(crate) fn attach(&mut self, handle: &Handle, sensitivity: Sensitivity) {
        self.tasks.spawn(self.router.writes.clone().log_to(handle.clone()));
        if !self.settings.bypass {
            self.tasks.spawn(self.router.feeds.clone().follow(handle.clone(), sensitivity));
        }
    }

    /// Waits until the writes that are under way have been answered and logged.
    pub(crate) async fn drain(&self) {
        self.router.writes.drain().await;
    }

    pub(crate) fn counters(&self) -> Arc<Counters> {
        self.router.counters.clone()
    }
}

async fn warn_if_unused(counters: Arc<Counters>, settings: Settings) {
    tokio::time::sleep(settings.patience).await;
    if counters.report().last_request.is_none() {
        warn!(
            "no client has used the gateway in {}. Check that the controller has KUBECONFIG={} and may read that \
             file (mode {:04o}); one that cannot may go straight to the API server without a word",
            span(settings.patience),
            settings.kubeconfig.display(),
            settings.kubeconfig_mode
        );
    }
}

pub(crate) fn door(socket: TcpListener, credentials: &Credentials) -> Door {
    // A client on HTTP/1.1 has a connection for each watch.
    Door { name: "the gateway", socket, tls: Some(credentials.tls.clone()), max_connections: 4096 }
}
