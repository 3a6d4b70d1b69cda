//! Kubernetes' protobuf. Objects are recorded and served as they came, and become JSON only when they are read.

#[cfg(test)]
mod fuzz;
mod json;
mod messages;
mod types;

pub use json::to_json;
pub use json::to_named_json;
pub use messages::*;
