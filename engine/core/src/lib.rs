//! Every decision that warmlog makes. **Internal to `warmlog`**: nothing here is a stable interface.
//!
//! [`Engine`] is synchronous, and does no I/O: replies and the time go in, and records, requests
//! and attempts come out. [`driver`] runs it against a log. `ARCHITECTURE.md` follows one event.

mod backoff;
pub mod cache;
pub mod controller;
pub mod driver;
mod engine;
pub mod feed;
pub mod health;
pub mod lease;
pub mod listener;
mod no_answer;
pub mod replica;
mod sensitivity;
pub mod state;
pub mod text;
mod view;

pub use backoff::{Backoff, InvalidBackoff};
pub use engine::{Effects, Engine, Intervention, LeaseObservation, Opening, Receipt, Wishes};
pub use no_answer::{NoAnswer, resolve};
pub use sensitivity::Sensitivity;
pub use state::State;
pub use view::View;
