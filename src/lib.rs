//! A memory for Kubernetes controllers.
//!
//! warmlog writes what a controller saw and did to a log on disk. After a restart it resumes its
//! watches with no list, runs only the keys that are due, and keeps their backoff.
//!
//! The crates `warmlog-store`, `warmlog-engine` and `warmlog-adapters` are internal. Only what is
//! exported here is a stable interface.

pub use warmlog_engine::controller::Action;
pub use warmlog_engine::{Backoff, InvalidBackoff, Key, Position};
