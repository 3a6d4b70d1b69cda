//! The typed library: what the `warmlog` crate exports for writing controllers.

mod cache;
mod client;
mod controller;
mod feed;
mod listener;
mod manager;
mod scope;

pub use cache::{Cache, CacheError, Index};
pub(crate) use client::{sent, with_retries};
pub use controller::{Controller, Trigger};
pub use feed::Feed;
pub use listener::{Change, Listener};
pub use manager::{Builder, Error, Manager, Running};
pub(crate) use scope::Link;
pub use scope::now;
pub use warmlog_engine::controller::Action;

use kube::Resource;
use serde::de::DeserializeOwned;

/// A type that a feed's objects can be read as: any `kube::Resource` that deserializes.
pub trait Object: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static> Object for K {}

type BoxError = Box<dyn std::error::Error + Send + Sync>;
