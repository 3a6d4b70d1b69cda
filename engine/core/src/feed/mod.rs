//! A feed: one list-and-watch stream, as a state machine that is told what the server said and
//! answers with what to ask next.
//!
//! ```text
//! Identifying ─► Probing ─► (Confirming) ─► Watching ─► Identifying, when the watch ends
//!      └────────────┴────────────┴─► Repairing ◄─┘└◄─ after a repair or a list
//!                                    or Listing
//! ```
//!
//! An audit runs beside the watch.

mod content;
mod delta;
mod fetches;
mod intake;
mod machine;
mod proof;
mod protocol;
mod training;

pub use delta::{Delta, Origin, Router};
pub use intake::Sink;
pub use machine::{CATCH_UP_TIMEOUT, Feed};
pub use protocol::*;
pub use training::Samples;
