//! Kubernetes' protobuf. Objects are recorded and served as they came.

mod messages;

pub use messages::*;
