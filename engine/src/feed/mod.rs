//! A feed: one list-and-watch stream, as a state machine that is told what the server said and
//! answers with what to ask next.
//!
//! ```text
//! Identifying ─► Probing ─► (Confirming) ─► Watching ─► Identifying, when the watch ends
//!      └────────────┴────────────┴─► Listing ◄──┘└◄─ after a list
//! ```

mod incoming;
mod intake;
mod machine;
mod proof;
mod protocol;
mod samples;

pub use incoming::{Incoming, Malformed};
pub(crate) use intake::Sink;
pub(crate) use machine::Feed;
pub use protocol::*;
pub(crate) use samples::Samples;
