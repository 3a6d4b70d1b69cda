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
//! | Set up and run | [`Manager`], [`Controller`], [`Feed`], [`Parts`] |
//! | Read objects | [`Cache`], [`MetadataCache`], [`Index`], [`Listener`] |
//! | Write safely | [`Manager::client`], [`Ops`], [`finalizer()`] |
//! | Ask a store or an archive | [`Reader`], [`Query`] |
//! | Run a reconciler over a recording | [`Replay`] |
//! | Test one with no cluster | [`Cache::from_objects`], [`testing`] |
//!
//! The default feature `cli` builds the command; a library user turns it off. The feature `admin` adds
//! the probes, and the endpoint by which `warmlog status` asks a running program.
//!
//! The other `warmlog-*` crates are internal. Only what is exported here is a stable interface.
#![deny(missing_docs)]

mod cache;
mod client;
mod controller;
mod decoded;
mod error;
mod feed;
mod listener;
mod manager;
mod query;
mod replay;
mod scope;
pub mod testing;
mod trigger;

pub use cache::{Cache, CacheError, Index, Metadata, MetadataCache, Owner};
pub use controller::Controller;
pub use error::{Error, ErrorKind};
pub use feed::{Feed, Object};
pub use kube::runtime::reflector::ObjectRef;
pub use listener::{Change, Listener};
pub use manager::{Builder, Manager, Parts, Running};
pub use query::{Found, Query, QueryError, Reader, WatchEvent};
pub use replay::{AttemptReplay, Difference, Replay, ReplayReport};
pub use trigger::Trigger;
pub use warmlog_engine::controller::{Action, Departure, now};
pub use warmlog_kube::ops::finalizer::{self, finalizer};
pub use warmlog_kube::ops::{GuardedPatch, OpError, Ops, Scale};

/// The code in the guides is compiled as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/controllers.md")]
#[doc = include_str!("../docs/writes.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/queries.md")]
#[doc = include_str!("../docs/replay.md")]
struct Guides;
