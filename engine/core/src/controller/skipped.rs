//! A feed that lists skips the states that objects went through meanwhile, so those trigger nothing. An overlapping
//! feed may still show them. No key may settle on such a state.

use std::collections::{BTreeMap, BTreeSet};

use warmlog_store::Record;
use warmlog_store::record::{FeedId, SweepReason};

use super::Controller;
use super::overlap::concerns;
use crate::cache::{Cache, Table};
use crate::feed::Delta;
use crate::state::Journal;

/// Each map has a version for some of the feeds that trigger the controller.
#[derive(Default)]
pub(super) struct Skipped {
    /// The newest change that an overlapping feed got first.
    ahead: BTreeMap<FeedId, u64>,
    /// The same, if an attempt has started since.
    read_ahead: BTreeMap<FeedId, u64>,
    /// The last run may have read ahead of these.
    inherited: BTreeSet<FeedId>,
    /// The feed may have skipped states up to here.
    until: BTreeMap<FeedId, u64>,
}

impl Skipped {
    /// The log does not say where the last list ended, so a restored feed may have skipped anything up to its cursor.
    pub(super) fn restored(cache: &Cache) -> Self {
        let until = cache.tables().filter_map(|(feed, table)| Some((feed, table.version()?))).collect();
        let inherited = cache.tables().filter(|(_, table)| table.progress.writes_pending).map(|(feed, _)| feed);
        Self { until, inherited: inherited.collect(), ..Self::default() }
    }

    /// Forgets the changes that have arrived, and adds the feeds that still lack one which was read to `pending`.
    pub(super) fn review(&mut self, cache: &Cache, pending: &mut BTreeSet<FeedId>) {
        let is_lacked = |feed: &FeedId, version: &mut u64| cache.table(*feed).and_then(Table::version) < Some(*version);
        self.ahead.retain(is_lacked);
        self.read_ahead.retain(is_lacked);
        self.inherited.retain(|feed| cache.table(*feed).is_some_and(|table| table.progress.writes_pending));
        pending.extend(self.read_ahead.keys());
    }
}

impl Controller {
    /// Compares a change in any feed with the triggering feeds that it overlaps.
    pub(super) fn compare_with_triggers(&mut self, change: &Delta, cache: &Cache) {
        let Some(version) = change.version else { return };
        for feed in self.overlaps.triggers_overlapping(change.feed) {
            let Some(table) = cache.table(feed).filter(|table| change.states().any(|it| concerns(table, it))) else {
                continue;
            };
            let theirs = table.get(&change.new.envelope().key).map(|object| object.envelope().version.clone());
            let is_same_state = theirs.as_ref() == (!change.removed).then_some(&change.new.envelope().version);
            let skipped_until = self.skipped.until.get(&feed).copied().filter(|until| version <= *until);
            if table.version() < Some(version) {
                let ahead = self.skipped.ahead.entry(feed).or_default();
                *ahead = version.max(*ahead);
            } else if let Some(until) = skipped_until.filter(|_| !is_same_state) {
                self.overlaps.hold_all_until(change.feed, until);
            }
        }
    }

    /// An attempt starts, and may read what its triggering feeds have yet to get. A crash must not hide that.
    pub(super) fn note_read_ahead(&mut self, journal: &mut Journal) {
        for (&feed, &version) in &self.skipped.ahead {
            self.skipped.read_ahead.insert(feed, version);
            if journal.state.cache.table(feed).is_some_and(|table| !table.progress.writes_pending) {
                journal.log(Record::WritesPending { feed, pending: true });
            }
        }
    }

    /// A key that an overlapping feed has triggered for a new default may have read the old body from `feed`.
    pub(crate) fn note_refresh(&mut self, feed: FeedId, journal: &mut Journal) {
        if !self.overlaps.triggers_overlapping(feed).is_empty() {
            self.owe_sweep(SweepReason::MissedRecords, journal);
        }
    }

    /// `feed` has listed. Nothing tells which keys had read a state that it skipped, so all of them run.
    pub(crate) fn note_list(&mut self, feed: FeedId, journal: &mut Journal) {
        let cache = &journal.state.cache;
        let is_trigger = self.overlaps.is_overlapped(feed);
        if is_trigger || !self.overlaps.triggers_overlapping(feed).is_empty() {
            self.overlaps.hold_all(cache);
        }
        self.skipped.until.extend(cache.table(feed).and_then(Table::version).map(|cursor| (feed, cursor)));
        if is_trigger && (self.skipped.read_ahead.contains_key(&feed) || self.skipped.inherited.contains(&feed)) {
            self.owe_sweep(SweepReason::MissedRecords, journal);
        }
    }
}
