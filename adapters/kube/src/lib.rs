//! The API server: connecting to it, asking what it serves, the requests of feeds, leases and safe writes.
//! **Internal to `warmlog`**: only what that crate exports is a stable interface.

mod client;
mod connect;
mod departure;
mod discovery;
mod error;
mod event;
mod feed;
mod frames;
#[cfg(test)]
mod fuzz;
mod head_start;
mod identity;
mod layers;
mod lease;
mod limits;
mod link;
mod list;
pub mod ops;
mod outcome;
mod recording;
mod relay;
mod sample;
mod single_flight;
mod watch;

pub use client::Cluster;
pub use connect::{ConnectError, Connection};
pub use departure::ConfirmDepartures;
pub use discovery::{Catalog, served};
pub use error::ApiError;
pub use feed::{check_access, drive};
pub use head_start::give_head_start;
pub use identity::identify_cluster;
pub use layers::{Inner, Layers};
pub use lease::LeaseClient;
pub use list::{reached, unchanged_at};
pub use recording::{record, sent};
pub use relay::Relay;
pub use sample::{Sample, sample};
