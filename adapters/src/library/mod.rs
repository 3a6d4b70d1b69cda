//! The typed library: what the `warmlog` crate exports for writing controllers.

mod builder;
mod cache;
mod client;
mod controller;
mod feed;
mod listener;
mod manager;
mod running;
mod scope;

pub use builder::Builder;
pub use cache::{Cache, CacheError, Index};
pub(crate) use client::{sent, with_retries};
pub use controller::{Controller, Trigger};
pub use feed::Feed;
pub use listener::{Change, Listener};
pub use manager::{Error, Manager};
pub use running::Running;
pub(crate) use scope::Link;
pub use scope::now;
pub use warmlog_engine::controller::Action;

use kube::Resource;
use serde::de::DeserializeOwned;

/// A type that a feed's objects can be read as: any `kube::Resource` that deserializes.
pub trait Object: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static> Object for K {}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error and its causes, without the dump of the whole `Status` that kube puts after the server's message.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    // A transparent wrapper skips kube's own error, and gives its boxed source.
    let statuses = causes.filter_map(|cause| cause.downcast_ref::<Box<kube::core::Status>>());
    statuses.fold(warmlog_engine::text::with_causes(error), |text, status| text.replace(&format!(" ({status:?})"), ""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_by_the_server_is_told_once() {
        let refusal = kube::Error::Api(kube::core::Status::failure("pods \"a\" is forbidden", "Forbidden").boxed());
        let text = super::describe(&refusal);
        assert_eq!((text.matches("is forbidden").count(), text.contains("Status {")), (1, false), "{text}");
    }
}
