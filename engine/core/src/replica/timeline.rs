//! From a leader's resourceVersions to a standby's positions.

use std::collections::{BTreeMap, VecDeque};

use warmlog_store::Position;
use warmlog_store::record::FeedId;

use crate::cache::{Cache, Table};

/// Past this many changes of a feed, the oldest count as one.
const MAX_CHANGES: usize = 16_384;
/// No leader reaches it. It stands for a list's version until the list ends, and for one that is not a number.
pub(super) const UNKNOWN: u64 = u64::MAX;

/// The changes that a standby has routed, and that no leader is known to have.
pub(crate) struct Timeline(BTreeMap<FeedId, Line>);

struct Line {
    /// Every change after this version has come as an event.
    unbroken_since: u64,
    /// What was queued for the changes up to this version may be gone, or never was.
    floor: u64,
    /// The version of the last event or list.
    last: u64,
    changes: VecDeque<(u64, Position)>,
}

impl Timeline {
    /// Whatever the store holds so far counts as one change.
    pub(crate) fn new(feeds: impl Iterator<Item = FeedId>, cache: &Cache) -> Self {
        let line = |feed| {
            let version = cache.table(feed).and_then(Table::unchanged_since).unwrap_or(UNKNOWN);
            let last = if version == UNKNOWN { 0 } else { version };
            let changes = [(version, Position::default())].into();
            (feed, Line { unbroken_since: version, floor: version, last, changes })
        };
        Self(feeds.map(line).collect())
    }

    /// `version` is `None` for what a list has found.
    pub(crate) fn note_change(&mut self, feed: FeedId, version: Option<u64>, position: Position) {
        let Some(line) = self.0.get_mut(&feed) else { return };
        match version {
            Some(version) => line.last = line.last.max(version),
            None => line.unbroken_since = UNKNOWN,
        }
        line.push(version.unwrap_or(UNKNOWN), position);
    }

    /// A list skips states that a leader may have acted on.
    pub(crate) fn note_list(&mut self, feed: FeedId, cursor: Option<u64>, position: Position) {
        let Some(line) = self.0.get_mut(&feed) else { return };
        let version = cursor.unwrap_or(UNKNOWN);
        let first = line.changes.front().map_or(position, |(_, first)| *first);
        let last = cursor.unwrap_or_default();
        *line = Line { unbroken_since: version, floor: version, last, changes: [(version, first)].into() };
    }

    /// Forgets the changes that a leader has routed, and gives the position of the first that is left.
    ///
    /// It is one position for all feeds. A child's change triggers nothing while its owner is not in the cache, so the
    /// owner's own trigger stands for it too, and so for every earlier change of any feed.
    pub(crate) fn confirm(&mut self, routed: impl Fn(FeedId) -> Option<u64>) -> Option<Position> {
        for (feed, line) in &mut self.0 {
            let routed = routed(*feed).filter(|routed| *routed != UNKNOWN);
            while let Some((version, _)) = line.changes.pop_front_if(|(version, _)| Some(*version) <= routed) {
                line.floor = line.floor.max(version);
            }
        }
        self.0.values().filter_map(|line| Some(line.changes.front()?.1)).min()
    }

    /// The feeds of which a leader has not come as far as this knows nothing, each with that version.
    pub(crate) fn unmet(&self, routed: impl Fn(FeedId) -> Option<u64>) -> impl Iterator<Item = (FeedId, u64)> {
        let floors = self.0.iter().map(|(feed, line)| (*feed, line.floor));
        floors.filter(move |(feed, floor)| *floor == UNKNOWN || routed(*feed) < Some(*floor))
    }

    pub(crate) fn has_listed(&self, feed: FeedId) -> bool {
        self.0.get(&feed).is_some_and(|line| line.floor != UNKNOWN)
    }

    pub(crate) fn unbroken_since(&self, feed: FeedId) -> u64 {
        self.0.get(&feed).map_or(UNKNOWN, |line| line.unbroken_since)
    }

    pub(crate) fn last(&self, feed: FeedId) -> u64 {
        self.0.get(&feed).map_or(0, |line| line.last)
    }
}

impl Line {
    fn push(&mut self, version: u64, position: Position) {
        if self.changes.back().is_some_and(|(last, _)| *last >= version) {
            return;
        }
        self.changes.push_back((version, position));
        if self.changes.len() > MAX_CHANGES
            && let Some((_, oldest)) = self.changes.pop_front()
        {
            self.changes[0].1 = oldest;
        }
    }
}
