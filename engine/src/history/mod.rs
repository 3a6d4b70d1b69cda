//! Questions about the past. Each is a fold of part of the log, by the same [`State`](crate::State) as a live run.
//!
//! A live store, a stopped one and an archive are each a [`Recording`], and answer alike.

mod activity;
mod attempts;
mod causes;
mod changes;
mod credentials;
mod diff;
mod export;
mod fields;
mod loops;
mod managers;
mod memo;
mod past;
mod recording;
mod redact;
mod scrub;
mod seed;
mod sieve;
mod tally;
mod top;
mod tree;
mod verify;
mod versions;
mod walk;
mod when;
mod why;
mod writes;

pub use activity::Slice;
pub use attempts::{Attempts, RecordedAttempt, Rerun};
pub use changes::Change;
pub use diff::*;
pub use export::{Export, ExportQuery};
pub use fields::{FieldChange, FieldPath, Pattern, compare};
pub use memo::Memo;
pub(crate) use past::{Past, notices_of};
pub(crate) use recording::resolve;
pub use recording::{Question, Recording};
pub use top::*;
pub use tree::*;
pub use verify::*;
pub use versions::*;
pub use when::When;
pub use why::*;
