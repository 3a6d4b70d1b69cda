//! A change, on its way from a feed to whoever routes it.

use warmlog_store::record::FeedId;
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
    /// Objects from a first list trigger nothing, because a sweep follows it.
    pub is_from_first_list: bool,
}

impl Delta {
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
