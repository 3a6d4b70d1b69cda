//! Questions about the past: `history`, `diff`, `top`, `why`, `tree` and `verify`, and the attempts for a replay.

mod activity;
mod attempts;
mod causes;
mod changes;
mod dependencies;
mod diff;
mod fields;
mod loops;
mod managers;
mod object;
mod tally;
mod top;
mod tree;
mod verify;
mod versions;
mod why;
mod writes;

pub use activity::Slice;
pub use attempts::{Attempts, RecordedAttempt, Rerun, Scopes};
pub use changes::ChangeReport;
pub use dependencies::Dependency;
pub use diff::*;
pub use fields::{CONDITION_TIMES, FieldChange, FieldPath, Pattern, compare};
pub use object::ObjectQuery;
pub use top::*;
pub use tree::*;
pub use verify::*;
pub use versions::*;
pub use why::*;
