//! Writes that controllers keep getting wrong, for any resource.
#![deny(missing_docs)]

mod cause;
mod error;
pub mod finalizer;
mod mapping;
mod objects;
mod patch;
mod retry;
mod scale;
mod termination;

use std::sync::Arc;

use kube::Client;

pub use error::OpError;
use mapping::Mapping;
pub use patch::GuardedPatch;
pub use scale::Scale;

/// Safe writes for any resource: guarded patches, children, deletions, finalizers and scaling.
///
/// Each takes the object that the reconciler read, typed or dynamic, and finds its URL through
/// discovery. That is cached, so keep one `Ops` in the context. Cloning is cheap.
#[derive(Clone)]
pub struct Ops {
    client: Client,
    field_manager: Arc<str>,
    mapping: Arc<Mapping>,
}

impl Ops {
    /// Writes through `client`, under the name `field_manager` in `managedFields`.
    pub fn new(client: Client, field_manager: &str) -> Self {
        Self { mapping: Arc::new(Mapping::new(client.clone())), client, field_manager: field_manager.into() }
    }
}

impl std::fmt::Debug for Ops {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ops").field("field_manager", &self.field_manager).finish_non_exhaustive()
    }
}
