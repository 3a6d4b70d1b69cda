//! Putting controllers, caches and listeners on one store, and starting them.

mod builder;
mod running;

use std::fmt;
use std::path::PathBuf;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::Client;
use warmlog_engine::cache::Indexer;
use warmlog_engine::driver::Handle;
use warmlog_kube::Cluster;
use warmlog_runtime::{Binding, Plan, StartError, Started};

use crate::cache::{Cache, Index};
use crate::controller::{Controller, Trigger};
use crate::error::{BoxError, Error};
use crate::feed::{Feed, Object};
use crate::listener::Listener;
use crate::query::Reader;
use crate::scope::Link;

pub use builder::Builder;
pub use running::Running;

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

impl Manager {
    /// Begins to set up a manager whose store is the folder `store`. It is made if it does not exist.
    pub fn builder(store: impl Into<PathBuf>) -> Builder {
        Builder::new(store.into())
    }

    pub(crate) fn new(plan: Plan, cluster: Option<Cluster>, client: Client, link: Link) -> Self {
        Self { plan: Ok(plan), cluster, client, link: Unstarted(link), listeners: Vec::new() }
    }

    pub(crate) fn offline(link: Link, client: Client) -> Self {
        Self::new(Plan::new(PathBuf::new()), None, client, link)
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

    /// Records `feed`, and gives a way to read it. An attempt that reads it before it has caught up waits for it.
    pub fn cache<K: Object>(&mut self, feed: Feed<K>) -> Cache<K> {
        let feeds = Binding::default();
        let resource = feed.source.as_ref().map(|source| source.resource.to_string()).unwrap_or_default().into();
        self.add_to_plan(feed.source, |plan, source| plan.caches.push((source, feeds.clone())));
        Cache { link: self.link.0.clone(), feeds, resource, dyntype: feed.dyntype }
    }

    /// Indexes `feed` by what `values` gives for each object.
    ///
    /// The values are stored under `name` and `version`, and a restart calls `values` for no object
    /// that has not changed. So raise `version` whenever the function changes. It runs on the thread
    /// that writes the log. An object that it panics on, or that does not decode, may be under any value.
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
            Ok(warmlog_runtime::Source { indexers: vec![indexer.clone()], ..source })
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
        warmlog_runtime::until_signal(self.launch()).await.map_err(Error::from_cause)
    }

    /// Checks the feeds against the cluster, restores the store, and starts everything in the background.
    pub async fn start(self) -> Result<Running, Error> {
        self.launch().await.map(Running).map_err(Error::from_cause)
    }

    async fn launch(self) -> Result<Started, StartError> {
        let plan = self.plan.map_err(StartError::Invalid)?;
        let cluster =
            self.cluster.ok_or_else(|| StartError::Invalid("the manager of a replay cannot be started".into()))?;
        let started = warmlog_runtime::start(plan, cluster, |handle| self.link.0.connect(handle.clone())).await?;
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
