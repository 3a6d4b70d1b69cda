//! Setting up a run from Rust, and stopping it.

use std::fmt;
#[cfg(feature = "admin")]
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Client, Config};
use warmlog_engine::cache::Indexer;
use warmlog_engine::driver::Handle;
use warmlog_engine::lease::Timings;

use super::client::recording_client;
use super::feed::parse;
use super::scope::Link;
use super::{BoxError, Cache, Controller, Feed, Index, Listener, Object, Trigger};
use crate::cluster::{Cluster, Connection};
use crate::query::Reader;
use crate::run::{self, Binding, LeasePlan, Plan, StartError, Started};

/// A manager could not start, or has stopped. The message says why, and what to do.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(BoxError);

impl Error {
    pub(crate) fn from_cause(cause: impl Into<BoxError>) -> Self {
        Self(cause.into())
    }
}

/// As the message, because that is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The settings of a [`Manager`].
#[must_use]
pub struct Builder {
    plan: Plan,
    sensitive: Vec<String>,
    lease: Option<String>,
    timings: Timings,
    config: Option<Config>,
}

/// One store, and the controllers, caches and listeners that share it.
pub struct Manager {
    plan: Result<Plan, String>,
    /// `None` in a replay.
    cluster: Option<Cluster>,
    client: Client,
    link: Unstarted,
    listeners: Vec<Box<dyn FnOnce(Handle) -> BoxFuture<'static, ()> + Send>>,
}

/// Releases the triggers that wait for a manager which is dropped, or fails to start.
struct Unstarted(Link);

impl Drop for Unstarted {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

/// A manager that has started. Dropping it stops it with no grace.
#[must_use = "a manager stops when this is dropped"]
pub struct Running(Started);

impl Builder {
    /// The cluster. The default is `kube::Config::infer`'s: the kubeconfig, or the pod's service account.
    pub fn config(mut self, config: Config) -> Self {
        self.config = Some(config);
        self
    }

    /// Keeps a resource's bodies off the disk, as those of Secrets always are. It is named as in kubectl.
    pub fn sensitive(mut self, resource: &str) -> Self {
        self.sensitive.push(resource.into());
        self
    }

    /// How much history the store keeps. The default is 1 GiB and 7 days.
    pub fn retention(mut self, max_bytes: u64, max_age: Duration) -> Self {
        self.plan.retention = warmlog_store::Retention { max_bytes, max_age };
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

    /// Adds a peer's admin URL or an archive's path, from which an empty store copies its state so as not to list.
    pub fn seed_from(mut self, source: &str) -> Self {
        self.plan.seed.sources.push(source.into());
        self
    }

    /// The token for those peers. The default is the first in the file of read-only admin tokens.
    pub fn seed_token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plan.seed.token_file = Some(path.into());
        self
    }

    /// The PEM certificate of the authority for their `https` URLs. The default is the system's.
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
        self.plan.admin.tls = Some(crate::run::TlsFiles { certificate: certificate.into(), key: key.into() });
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
    pub async fn build(self) -> Result<Manager, Error> {
        let config = match self.config {
            Some(config) => config,
            None => Connection::default().load().await.map_err(Error::from_cause)?,
        };
        let (namespace, retries) = (config.default_namespace.clone(), config.default_retry);
        let (cluster, link) = (Cluster::new(config).map_err(Error::from_cause)?, Link::default());
        let sensitive =
            self.sensitive.iter().map(|name| parse(name)).collect::<Result<_, _>>().map_err(Error::from_cause)?;
        let lease =
            self.lease.map(|name| name.parse()).transpose().map_err(|problem: String| Error::from_cause(problem))?;
        let lease = lease.map(|name| LeasePlan { name, timings: self.timings });
        let client = recording_client(cluster.clone(), link.clone(), namespace, retries);
        Ok(Manager {
            plan: Ok(Plan { sensitive, lease, ..self.plan }),
            cluster: Some(cluster),
            client,
            link: Unstarted(link),
            listeners: Vec::new(),
        })
    }
}

impl Manager {
    /// Begins to set up a manager whose store is the folder `store`. It is made if it does not exist.
    pub fn builder(store: impl Into<PathBuf>) -> Builder {
        Builder {
            plan: Plan::new(store.into()),
            sensitive: Vec::new(),
            lease: None,
            timings: Timings::default(),
            config: None,
        }
    }

    pub(crate) fn offline(link: Link, client: Client) -> Self {
        Self {
            plan: Ok(Plan::new(PathBuf::new())),
            cluster: None,
            client,
            link: Unstarted(link),
            listeners: Vec::new(),
        }
    }

    pub(crate) fn into_plan(self) -> Result<Plan, String> {
        self.plan
    }

    /// The client for reconcilers to keep in their context, in `Api`s and in event recorders.
    ///
    /// A request that an attempt makes through it is logged under that attempt, and the key does not
    /// run again until the cache holds what it wrote. A task that the attempt spawns is not part of it.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Records `feed`, and gives a way to read it. No controller runs until it has caught up.
    pub fn cache<K: Object>(&mut self, feed: Feed<K>) -> Cache<K> {
        let feeds = Binding::default();
        self.add_to_plan(feed.source, |plan, source| plan.caches.push((source, feeds.clone())));
        Cache { link: self.link.0.clone(), feeds, dyntype: feed.dyntype }
    }

    /// Indexes `feed` by what `values` gives for each object.
    ///
    /// The values are stored under `name` and `version`, and a restart calls `values` for no object
    /// that has not changed. So raise `version` whenever the function changes. It runs on the thread
    /// that writes the log. An object that it panics on is under no value.
    pub fn index<K: Object, Values>(
        &mut self,
        mut feed: Feed<K>,
        name: &str,
        version: u32,
        values: impl Fn(&K) -> Values + Send + Sync + 'static,
    ) -> Index<K>
    where
        Values: IntoIterator<Item = String>,
    {
        let indexer = Indexer::new(name, version, move |cached| Ok(values(&cached.decode()?).into_iter().collect()));
        let id = indexer.id();
        // Two functions under one name would share their stored values.
        feed.source = feed.source.and_then(|source| {
            let mut others = self.plan.iter().flat_map(Plan::sources).filter(|other| other.resource == source.resource);
            if others.any(|other| other.indexers.iter().any(|other| other.id() == id)) {
                return Err(format!(
                    "two indexes of {} are named {name:?}; clone the first, or rename the second",
                    K::plural(&feed.dyntype)
                ));
            }
            Ok(run::Source { indexers: vec![indexer.clone()], ..source })
        });
        Index { cache: self.cache(feed), indexer }
    }

    /// Adds a controller, and gives a way to trigger it from outside.
    pub fn add<K: Object, Ctx: Send + Sync + 'static, E: Into<BoxError> + 'static>(
        &mut self,
        controller: Controller<K, Ctx, E>,
    ) -> Trigger<K> {
        let (controller, trigger) = controller.into_plan(&self.link.0);
        self.add_to_plan(controller, |plan, controller| plan.controllers.push(controller));
        trigger
    }

    /// Adds a listener.
    pub fn listen<K: Object>(&mut self, listener: Listener<K>) {
        self.add_to_plan(listener.plan(), |plan, listener| plan.listeners.push(listener));
        self.listeners
            .push(Box::new(|handle| async move { handle.while_running(listener.run(handle.clone())).await }.boxed()));
    }

    /// Runs until SIGTERM or SIGINT, and then lets running attempts end.
    pub async fn run(self) -> Result<(), Error> {
        run::until_signal(self.launch()).await.map_err(Error::from_cause)
    }

    /// Checks the feeds against the cluster, restores the store, and starts everything in the background.
    pub async fn start(self) -> Result<Running, Error> {
        self.launch().await.map(Running).map_err(Error::from_cause)
    }

    async fn launch(self) -> Result<Started, StartError> {
        let plan = self.plan.map_err(StartError::Invalid)?;
        let cluster =
            self.cluster.ok_or_else(|| StartError::Invalid("the manager of a replay cannot be started".into()))?;
        let started = run::start(plan, cluster, |handle| self.link.0.connect(handle.clone())).await?;
        for listener in self.listeners {
            tokio::spawn(listener(started.handle.clone()));
        }
        Ok(started)
    }

    /// The first mistake is kept for the start to report.
    fn add_to_plan<T>(&mut self, part: Result<T, String>, add: impl FnOnce(&mut Plan, T)) {
        match (&mut self.plan, part) {
            (Ok(plan), Ok(part)) => add(plan, part),
            (Ok(_), Err(problem)) => self.plan = Err(problem),
            (Err(_), _) => {}
        }
    }
}

impl Running {
    /// Waits until every feed has caught up.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.handle.ready().await.map_err(Error::from_cause)
    }

    /// Whether its controllers may run: it holds its lease, or was given none.
    pub fn is_leading(&self) -> bool {
        self.0.handle.view().is_leading() && !self.0.handle.has_stopped()
    }

    /// A reader of this manager's store.
    pub fn reader(&self) -> Reader {
        Reader::of(self.0.handle.clone())
    }

    /// Runs until `signal` ends. Then it starts no more attempts, lets running ones end, closes the
    /// store and gives up its lease.
    pub async fn shutdown_on(mut self, signal: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            ended = self.0.driver.ended() => return ended.map_err(Error::from_cause),
            () = signal => self.0.driver.stop(self.0.grace),
        }
        self.0.driver.ended().await.map_err(Error::from_cause)?;
        self.0.resign().await;
        Ok(())
    }

    /// The same, at once.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.shutdown_on(async {}).await
    }
}

macro_rules! opaque_debug {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Builder, Manager, Running, Reader);
