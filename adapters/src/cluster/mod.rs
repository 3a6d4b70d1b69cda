//! The API server: connecting to it, asking what it serves, and carrying out a feed's orders.

mod client;
mod connect;
mod departure;
mod discovery;
mod error;
mod event;
mod feed;
mod form;
mod frames;
#[cfg(test)]
pub(crate) mod fuzz;
mod identity;
mod lease;
mod limits;
mod outcome;
mod read;
#[cfg(feature = "gateway")]
mod relay;
mod renewed;
mod sample;
mod watch;

pub(crate) use client::Cluster;
pub use connect::{ConnectError, Connection};
pub(crate) use departure::ConfirmDepartures;
pub(crate) use discovery::Catalog;
pub use error::ApiError;
pub(crate) use feed::{check_access, drive};
pub(crate) use form::Form;
pub(crate) use lease::LeaseClient;
pub(crate) use outcome::objects_after;
#[cfg(feature = "gateway")]
pub(crate) use {
    discovery::served, form::JSON, form::PARTIAL, form::PROTOBUF, read::reached, relay::Relay, sample::Sample,
    sample::sample,
};
