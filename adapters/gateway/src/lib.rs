//! A Kubernetes API on loopback: one list-and-watch [`protocol`], over a [`live`] or a [`frozen`] state.
//! **Internal to `warmlog`**: nothing here is a stable interface.

pub mod endpoint;
pub mod frozen;
pub mod live;
pub mod protocol;
