//! The admin endpoint and its page, and a client for any store.
//! **Internal to `warmlog`**: nothing here is a stable interface.

mod address;
mod client;
mod paths;
mod plan;
#[cfg(feature = "server")]
pub mod server;

pub use client::StoreClient;
pub use paths::Route;
pub use plan::{AdminPlan, TlsFiles};
