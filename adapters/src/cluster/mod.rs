//! The API server: connecting to it, asking what it serves, and carrying out a feed's orders.

mod client;
mod connect;
mod departure;
mod discovery;
mod error;
mod feed;
mod identity;
mod read;
mod watch;

pub(crate) use client::Cluster;
pub use connect::{ConnectError, Connection};
pub(crate) use departure::ConfirmDepartures;
pub(crate) use discovery::{Catalog, group_path};
pub use error::ApiError;
pub(crate) use feed::{check_access, drive};
