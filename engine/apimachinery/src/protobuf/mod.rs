//! Kubernetes' protobuf. Objects are recorded and served as they came, and are decoded only when they are read.

mod convert;
#[cfg(test)]
mod fuzz;
mod messages;
mod node;
mod stream;
mod types;
mod wire;

pub use convert::to_json;
pub use messages::*;
pub use node::{Node, has_only_known_fields, is_stable_kind};
pub use wire::{MetadataField, without};
