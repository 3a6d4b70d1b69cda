//! The settings of a run, from Rust.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use kube::Config;
use kube::client::Body;
use tower::{BoxError, Layer, Service};
use warmlog_engine::lease::Timings;
use warmlog_kube::{Cluster, Connection, Inner, Layers};
use warmlog_runtime::{LeasePlan, Plan};

use super::Manager;
use crate::client::recording_client;
use crate::decoded::{DEFAULT_BUDGET, Decoded};
use crate::error::Error;
use crate::feed::parse;
use crate::scope::Link;

/// The settings of a [`Manager`].
#[must_use]
pub struct Builder {
    plan: Plan,
    sensitive: Vec<String>,
    lease: Option<String>,
    timings: Timings,
    peers: Vec<String>,
    config: Option<Config>,
    layers: Layers,
    decoded_bytes: u64,
}

impl Builder {
    pub(super) fn new(store: PathBuf) -> Self {
        Self {
            plan: Plan::new(store),
            sensitive: Vec::new(),
            lease: None,
            timings: Timings::default(),
            peers: Vec::new(),
            config: None,
            layers: Layers::default(),
            decoded_bytes: DEFAULT_BUDGET,
        }
    }

    /// The cluster. The default is `kube::Config::infer`'s: the kubeconfig, or the pod's service account.
    pub fn config(mut self, config: Config) -> Self {
        self.config = Some(config);
        self
    }

    /// Puts a tower layer around every request to the API server: those of feeds, discovery, the lease and
    /// [`Manager::client`]. As with kube's `ClientBuilder::with_layer`, a later layer goes around an earlier one.
    ///
    /// The layer is applied once, so all connections share its state. It sees a request before the server's address
    /// and the credentials are added, each retry as a request of its own, and the response unzipped.
    ///
    /// It must keep the request's extensions, and must not buffer a response's body, because a watch stays open.
    /// The time that it holds a request back counts against that request's deadline, a lease renewal's too.
    pub fn layer<L, B>(mut self, layer: L) -> Self
    where
        L: Layer<Inner> + Send + Sync + 'static,
        L::Service: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        L::Service: Send + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        self.layers.push(layer);
        self
    }

    /// Keeps a resource's bodies off the disk, as those of Secrets always are. It is named as in kubectl.
    pub fn sensitive(mut self, resource: &str) -> Self {
        self.sensitive.push(resource.into());
        self
    }

    /// Stores sensitive bodies, encrypted, so that their feeds resume like any other.
    ///
    /// The file has one key a line, as 64 hex digits. The first encrypts, and any of them decrypts.
    pub fn encryption_key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.encryption_key_file = Some(path.into());
        self
    }

    /// How much history the store keeps. The default is 1 GiB and 7 days.
    pub fn retention(mut self, max_bytes: u64, max_age: Duration) -> Self {
        self.plan.retention = warmlog_store::Retention { max_bytes, max_age };
        self
    }

    /// About how much memory the manager spends on decoded objects, so that reading them again is free. The default is 64 MiB.
    pub fn decoded_cache_size(mut self, max_bytes: u64) -> Self {
        self.decoded_bytes = max_bytes;
        self
    }

    /// How long running attempts get at a shutdown. The default is 20 seconds.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.plan.shutdown_grace = grace;
        self
    }

    /// Runs the controllers only while this process holds the Lease `name`, or `namespace/name`.
    ///
    /// Until then it records, is ready, and serves its caches and listeners. If it cannot renew the
    /// lease, it drops the futures of its running attempts, and stands by again.
    pub fn lease(mut self, name: &str) -> Self {
        self.lease = Some(name.into());
        self
    }

    /// As for client-go. The defaults are 15, 10 and 2 seconds.
    pub fn lease_timings(mut self, duration: Duration, renew_deadline: Duration, retry_period: Duration) -> Self {
        self.timings = Timings { duration, renew_deadline, retry_period };
        self
    }

    /// Where to serve peers, over TLS. It needs [`peer_token_file`](Self::peer_token_file).
    pub fn peer_listen(mut self, address: SocketAddr) -> Self {
        self.plan.peers.listen = Some(address);
        self
    }

    /// Adds the peers at `host:port`. An empty store copies its state from one, and a standby follows the leader's queue.
    ///
    /// The host may stand for many addresses, as a headless Service's name does, and for this process too.
    pub fn peers(mut self, name: &str) -> Self {
        self.peers.push(name.into());
        self
    }

    /// The tokens that peers share, one on each line, of at least 32 characters. The file is read again when it changes.
    pub fn peer_token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.peers.token_file = Some(path.into());
        self
    }

    /// Adds an admin URL or an archive's path, from which an empty store copies its state if no peer gives one.
    pub fn seed_from(mut self, source: &str) -> Self {
        self.plan.seed.sources.push(source.into());
        self
    }

    /// The token for those URLs. The default is the first in the file of read-only admin tokens.
    pub fn seed_token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.seed.token_file = Some(path.into());
        self
    }

    /// The PEM certificate of the authority for those that are `https`. The default is the system's.
    pub fn seed_ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.seed.ca_file = Some(path.into());
        self
    }

    /// Where the admin endpoint listens. The default is a free port on loopback.
    #[cfg(feature = "admin")]
    pub fn admin(mut self, address: SocketAddr) -> Self {
        self.plan.admin.address = address;
        self
    }

    /// Makes the admin endpoint speak TLS. The PEM files are read again when they change.
    #[cfg(feature = "admin")]
    pub fn admin_tls(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.plan.admin.tls = Some(warmlog_admin::TlsFiles { certificate: certificate.into(), key: key.into() });
        self
    }

    /// A file of admin tokens, one on each line, besides the store's own. It is read again when it changes.
    #[cfg(feature = "admin")]
    pub fn admin_token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.admin.token_file = Some(path.into());
        self
    }

    /// The same for tokens that may ask, and not act.
    #[cfg(feature = "admin")]
    pub fn admin_read_token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.admin.read_token_file = Some(path.into());
        self
    }

    /// A second address, for `/livez`, `/readyz` and `/metrics` alone.
    #[cfg(feature = "admin")]
    pub fn probes(mut self, address: SocketAddr) -> Self {
        self.plan.admin.probes = Some(address);
        self
    }

    /// Loads the cluster's configuration. Neither the server nor the store is touched before the start.
    pub async fn build(mut self) -> Result<Manager, Error> {
        let config = match self.config {
            Some(config) => config,
            None => Connection::default().load().await.map_err(Error::from_cause)?,
        };
        let namespace = config.default_namespace.clone();
        let retries = config.default_retry;
        let cluster = Cluster::new(config).map_err(Error::from_cause)?.with_layers(self.layers);
        let link = Link::new(Decoded::with_budget(self.decoded_bytes));
        let sensitive =
            self.sensitive.iter().map(|name| parse(name)).collect::<Result<_, _>>().map_err(Error::from_cause)?;
        let lease =
            self.lease.map(|name| name.parse()).transpose().map_err(|problem: String| Error::from_cause(problem))?;
        let lease = lease.map(|name| LeasePlan { name, timings: self.timings });
        let peers = self.peers.iter().map(|name| name.parse()).collect::<Result<_, String>>();
        self.plan.peers.names = peers.map_err(Error::from_cause)?;
        let client = recording_client(cluster.clone(), link.clone(), namespace, retries);
        Ok(Manager::new(Plan { sensitive, lease, ..self.plan }, Some(cluster), client, link))
    }
}
