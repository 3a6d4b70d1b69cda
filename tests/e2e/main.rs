//! The `warmlog` command against a real kube-apiserver. `./dev test` puts one on PATH.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod faults;
mod feeds;
mod hooks;
mod reading;
mod restarts;
mod scene;
mod secrets;
mod tools;
