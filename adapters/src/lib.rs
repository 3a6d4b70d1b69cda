//! Everything with a socket. **Internal to `warmlog`**: nothing here is a stable interface.

mod address;
#[cfg(feature = "admin")]
mod admin;
pub mod cluster;
#[cfg(feature = "hook")]
pub mod hook;
pub mod library;
pub mod ops;
pub mod query;
pub mod run;
