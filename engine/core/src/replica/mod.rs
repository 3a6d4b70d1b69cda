//! What a leader tells of its work, and what a standby may conclude from it.
//!
//! Every replica routes the same changes from feeds of its own. A leader says how far its feeds have come, and what it
//! still owes there. A standby may then forget what it queued for the changes up to those versions, and nothing else.
//! Positions belong to one store, so replicas speak of keys, UIDs and resourceVersions.

mod leader;
mod listener;
mod removals;
mod report;
mod summary;
mod timeline;

pub(crate) use leader::Leader;
pub(crate) use listener::SharedListener;
pub(crate) use removals::{KeptRemovals, Scope, removals_in};
pub use report::{Owed, Report, Update};
pub(crate) use summary::{Comparable, Leadership, contents_of, definition_of, sensitive_in, stream_of};
pub use summary::{ControllerSummary, Cursor, Cursors, Summary};
pub(crate) use timeline::Timeline;
