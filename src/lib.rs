//! A memory for Kubernetes controllers.
//!
//! warmlog writes what a controller saw and did to a log on disk. After a restart it resumes its
//! watches with no list, runs only the keys that are due, and keeps their backoff. A reconciler is
//! the same function as for kube-runtime.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::apps::v1::ReplicaSet;
//! use k8s_openapi::api::core::v1::Pod;
//! use kube::ResourceExt;
//! use warmlog::{Action, Cache, CacheError, Controller, Feed, Manager};
//!
//! async fn reconcile(set: Arc<ReplicaSet>, pods: Arc<Cache<Pod>>) -> Result<Action, CacheError> {
//!     eprintln!("{} has {} pods", set.name_any(), pods.owned_by(&*set)?.len());
//!     Ok(Action::await_change())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), warmlog::Error> {
//!     let mut manager = Manager::builder("./store").build().await?;
//!     let pods = Arc::new(manager.cache(Feed::<Pod>::all()));
//!     manager.add(Controller::new("counter", Feed::all(), reconcile, pods).owns(Feed::<Pod>::all()).revision("1"));
//!     manager.run().await
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Set up and run | [`Manager`], [`Controller`], [`Feed`] |
//! | Read objects | [`Cache`], [`Index`], [`Listener`] |
//! | Write safely | [`Manager::client`], [`Ops`], [`finalizer()`] |
//! | Ask a store or an archive | [`Reader`], [`Query`] |
//! | Run a reconciler over a recording | [`Replay`] |
//!
//! The default feature `cli` builds the command; a library user turns it off. The feature `admin` adds
//! the probes, and the endpoint by which `warmlog status` asks a running program.
//!
//! The crates `warmlog-store`, `warmlog-engine` and `warmlog-adapters` are internal. Only what is
//! exported here is a stable interface.

pub use kube::runtime::reflector::ObjectRef;
pub use warmlog_adapters::library::{
    Action, Builder, Cache, CacheError, Change, Controller, Error, Feed, Index, Listener, Manager, Object, Running,
    Trigger, now,
};
pub use warmlog_adapters::ops::finalizer::{self, finalizer};
pub use warmlog_adapters::ops::{GuardedPatch, OpError, Ops, Scale};
pub use warmlog_adapters::query::{Found, Query, QueryError, Reader, WatchEvent};
pub use warmlog_adapters::replay::{AttemptReplay, Difference, Replay, ReplayReport};
pub use warmlog_engine::controller::Departure;

/// The code in the guides is compiled as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/controllers.md")]
#[doc = include_str!("../docs/writes.md")]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/queries.md")]
#[doc = include_str!("../docs/replay.md")]
struct Guides;
