//! The `warmlog` command and library against a real kube-apiserver. `./dev test` puts one on PATH.
#![allow(clippy::unwrap_used)]

mod admin;
mod campaign;
mod cli;
mod connect;
mod declarative;
mod deploy;
mod dev;
mod feeds;
mod gateway;
mod guarantees;
mod history;
mod hook;
mod library;
mod replicas;
mod scene;
mod store;
mod telemetry;
