//! The `warmlog` crate, as a Rust program uses it.

pub mod caches;
pub mod controllers;
mod decoded;
mod departures;
pub mod embedded;
mod operations;
pub mod operator;
mod parts;
mod patches;
mod porting;
pub mod queries;
mod reads;
mod scopes;
mod streams;
pub mod writes;
