//! Everything with a socket. **Internal to `warmlog`**: nothing here is a stable interface.

#[cfg(feature = "admin")]
pub mod admin;
pub mod cluster;
#[cfg(feature = "hook")]
pub mod hook;
pub mod run;
