//! A feed's last changes, from which the gateway serves watches.
//!
//! Every watch reads the same window, so a slow client costs no buffer. It falls out of the window.

use std::sync::Arc;
use std::time::Duration;

use imbl::Vector;
use warmlog_store::{Object, Time};

const MAX_CHANGES: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
const MAX_AGE: Duration = Duration::from_mins(5);
/// Age alone does not shrink the window below this, as on the API server.
const MIN_CHANGES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone)]
pub(super) struct WindowEvent {
    pub(super) kind: EventType,
    pub(super) object: Arc<Object>,
    pub(super) version: u64,
    /// The version of the change or the list before it.
    pub(super) after: u64,
    pub(super) time: Time,
}

/// An unbroken run of changes, up to the feed's newest.
#[derive(Clone, Default)]
pub(super) struct Window {
    changes: Vector<WindowEvent>,
    bytes: usize,
}

impl Window {
    pub(super) fn push(&mut self, change: WindowEvent) {
        let now = change.time;
        self.bytes += change.object.body.stored_size();
        self.changes.push_back(change);
        while let Some(oldest) = self.changes.front() {
            let count = self.changes.len();
            let is_old = now.since(oldest.time) > MAX_AGE;
            if count <= MAX_CHANGES && (self.bytes <= MAX_BYTES || count == 1) && (!is_old || count <= MIN_CHANGES) {
                break;
            }
            self.bytes -= oldest.object.body.stored_size();
            self.changes.pop_front();
        }
    }

    pub(super) fn floor(&self) -> Option<u64> {
        self.changes.front().map(|oldest| oldest.after)
    }

    pub(super) fn after(&self, version: u64) -> impl Iterator<Item = &WindowEvent> {
        let first =
            self.changes.binary_search_by_key(&version, |change| change.version).map_or_else(|at| at, |at| at + 1);
        (first..self.changes.len()).map(|index| &self.changes[index])
    }
}
