//! The `warmlog` command and library against a real kube-apiserver. `./dev test` puts one on PATH.
#![allow(clippy::unwrap_used)]

mod actions;
mod admin;
mod bad_input;
mod caches;
mod campaign;
mod completion;
mod controllers;
mod deploy;
mod embedded;
mod faults;
mod feeds;
mod gateway;
mod hardships;
mod history;
mod hooks;
mod limits;
mod operations;
mod operator;
mod page;
mod patches;
mod queries;
mod reading;
mod replicas;
mod restarts;
mod scene;
mod secrets;
mod soak;
mod telemetry;
mod tools;
mod writes;
