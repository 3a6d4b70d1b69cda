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
mod fields;
mod guard;
pub mod history;
mod journal;
pub mod lease;
pub mod listener;
mod names;
mod path;
pub mod protobuf;
pub mod query;
pub mod report;
mod selector;
mod state;
pub mod telemetry;
pub mod text;
mod view;

pub use backoff::{Backoff, InvalidBackoff};
pub use engine::{Awaited, Effects, Engine, Intervention, LeaseNews, Opening, Receipt};
pub use fields::FieldSelector;
pub use guard::panic_message;
pub use names::{InvalidName, ResourceName};
pub use path::ApiPath;
pub use selector::{InvalidSelector, Selector};
pub use state::State;
pub use view::{Standing, View};
pub use warmlog_store::{Key, Position};

#[cfg(test)]
mod tests;
