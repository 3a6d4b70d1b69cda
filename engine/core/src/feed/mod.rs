//! A feed: one list-and-watch stream, as a state machine that is told what the server said and
//! answers with what to ask next.
//!
//! ```text
//! Identifying ─► Probing ─► (Confirming) ─► Watching ─► Identifying, when the watch ends
//!      └────────────┴────────────┴─► Listing ◄──┘└◄─ after a list
//! ```

mod delta;
mod intake;
mod machine;
mod proof;
mod protocol;
mod samples;

pub use delta::{Delta, Router};
pub use intake::Sink;
pub use machine::Feed;
pub use protocol::*;
pub use samples::Samples;
