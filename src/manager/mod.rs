//! Putting controllers, caches and listeners on one store, and starting them.

mod builder;
mod parts;
mod running;

use std::fmt;
use std::path::PathBuf;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::Client;
use tokio::task::AbortHandle;
use warmlog_engine::driver::Handle;
use warmlog_kube::Cluster;
use warmlog_runtime::{Binding, Plan, StartError, Started};

use crate::cache::{Cache, Index, Recorded, indexer};
use crate::controller::Controller;
use crate::error::{BoxError, Error};
use crate::feed::{Feed, Object};
use crate::listener::Listener;
use crate::query::Reader;
use crate::scope::Link;
use crate::trigger::Trigger;

pub use builder::Builder;
pub use parts::Parts;
pub use running::Running;

/// One store, and the controllers, caches and listeners that share it.
pub struct Manager {
    plan: Result<Plan, String>,
    /// `None` in a replay.
    cluster: Option<Cluster>,
    client: Client,
    link: Unstarted,
    tasks: Vec<Task>,
    parts: Parts,
}

/// A listener, or a stream of triggers.
type Task = Box<dyn FnOnce(Handle) -> BoxFuture<'static, ()> + Send>;

fn spawn(tasks: Vec<Task>, handle: &Handle) -> Vec<AbortHandle> {
    let until_stopped = |task: Task, handle: Handle| async move { handle.while_running(task(handle.clone())).await };
    tasks.into_iter().map(|task| handle.spawn(until_stopped(task, handle.clone()))).collect()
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
        let parts = Parts::new(link.clone(), client.clone());
        Self { plan: Ok(plan), cluster, client, link: Unstarted(link), tasks: Vec::new(), parts }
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
        let binding = Binding::default();
        let recorded = Recorded::new(self.link.0.clone(), binding.clone(), feed.source.as_ref().ok());
        self.add_to_plan(feed.source, |plan, source| plan.main.caches.push((source, binding)));
        Cache::recorded(recorded, feed.dyntype)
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
        let indexer = indexer(name, version, values);
        feed.source.iter_mut().for_each(|source| source.indexers = vec![indexer.clone()]);
        Index { cache: self.cache(feed), indexer }
    }

    /// Adds a controller, and gives a way to trigger it from outside.
    pub fn add<K: Object, Ctx: Send + Sync + 'static, E: Into<BoxError> + 'static>(
        &mut self,
        controller: Controller<K, Ctx, E>,
    ) -> Trigger<K> {
        let (controller, trigger, streams) = controller.into_plan(&self.link.0);
        self.add_to_plan(controller, |plan, controller| plan.main.controllers.push(controller));
        for stream in streams {
            let trigger = trigger.clone();
            self.tasks.push(Box::new(|_| trigger.send_all(stream).boxed()));
        }
        trigger
    }

    /// Adds a listener.
    pub fn listen<K: Object>(&mut self, listener: Listener<K>) {
        self.add_to_plan(listener.plan(), |plan, listener| plan.main.listeners.push(listener));
        self.tasks.push(Box::new(|handle| listener.run(handle).map(drop).boxed()));
    }

    /// A way to add and remove controllers, caches and listeners once the manager runs.
    pub fn parts(&self) -> Parts {
        self.parts.clone()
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
        let cluster = self.cluster.ok_or_else(|| {
            StartError::Invalid("this manager belongs to a replay or a part, and cannot be started".into())
        })?;
        let started =
            warmlog_runtime::start(plan, cluster, |handle, wiring| self.link.0.connect(handle, wiring)).await?;
        spawn(self.tasks, &started.handle);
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

opaque_debug!(Builder, Manager, Parts, Running, Reader);
