//! A change, on its way from a feed to whoever routes it.

use warmlog_store::record::{Cause, FeedId};
use warmlog_store::{Position, Record};

use crate::cache::Cached;
use crate::state::Journal;

/// An object before and after one record.
#[derive(Clone)]
pub struct Delta {
    pub feed: FeedId,
    pub position: Position,
    pub old: Option<Cached>,
    /// For a removal, the last known state.
    pub new: Cached,
    pub removed: bool,
    /// A version at which the server had it, if versions are numbers.
    pub version: Option<u64>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The object changed.
    Server,
    /// Objects from a first list trigger nothing, because a sweep follows it.
    FirstList,
    /// It came or went with its namespace. No record of its own says so.
    Scope,
}

impl Delta {
    pub fn is_from_first_list(&self) -> bool {
        self.origin == Origin::FirstList
    }

    /// What it is to a key that it reaches in this `way`.
    pub fn cause(&self, way: fn(Position) -> Cause) -> Cause {
        if self.origin == Origin::Scope { Cause::Rescoped } else { way(self.position) }
    }

    /// A relation that the change ended counts as much as one that it began.
    pub fn states(&self) -> impl Iterator<Item = &Cached> + Clone {
        self.old.iter().chain([&self.new])
    }
}

pub trait Router {
    /// The change has just been logged.
    fn route(&mut self, change: &Delta, journal: &mut Journal);

    /// Logs `listed`, which ends a list of `feed`, together with whatever follows from it.
    fn end_list(&mut self, feed: FeedId, listed: Record, journal: &mut Journal);

    /// Bodies of `feed` may have changed with no change to their versions.
    fn end_refresh(&mut self, feed: FeedId, journal: &mut Journal);
}
