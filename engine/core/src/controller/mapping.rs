//! Calling mapping functions. One that read a cache which was behind decides nothing, and is called again later.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use warmlog_store::record::{Cause, FeedId, SweepReason};
use warmlog_store::{Key, Record};

use super::needs::{Availability, Need, Reads};
use super::{Controller, Mapper};
use crate::cache::guarded;
use crate::feed::Delta;
use crate::state::Journal;

/// Each deferred change pins two versions of an object. Past this many, the controller is swept instead.
const MAX_DEFERRED: usize = 10_000;

pub(super) type Deferred = BTreeMap<Need, VecDeque<Mapping>>;

pub(super) struct Mapping {
    pub(super) mapper: Mapper,
    pub(super) change: Delta,
    /// The overlapping feeds that had yet to get the change.
    pub(super) lagging: Vec<FeedId>,
}

impl Controller {
    pub(super) fn map(&mut self, mut mapping: Mapping, available: &Availability, journal: &mut Journal) {
        let cache = &journal.state.cache;
        mapping.lagging.retain(|feed| self.overlaps.lacks(*feed, &mapping.change, cache));
        let Mapping { mapper, change, lagging } = &mapping;
        let mut readable = available.feeds.clone();
        for feed in lagging {
            Arc::make_mut(&mut readable).remove(feed);
        }

        let reads = Reads::of(readable);
        let call = |object| guarded("a mapping function", object, || mapper(object, cache, &reads));
        let mapped = Vec::from_iter(change.states().map(call));
        if let Some(need) = reads.unmet() {
            return self.defer(need.clone(), mapping, journal);
        }
        // After a restore, sensitive objects are bare envelopes until their feed has listed.
        let was_blind = change.old.as_ref().is_some_and(|old| !old.has_body());
        if was_blind || reads.has_failed() || mapped.contains(&None) {
            self.owe_sweep(SweepReason::MappingFailed, journal);
        }
        let is_swept = |key: &Key| change.is_from_first_list() && self.is_in_namespace_of(change, key, journal);
        let keys = Vec::from_iter(mapped.into_iter().flatten().flatten().filter(|key| !is_swept(key)));
        self.trigger_and_hold(keys, change.cause(Cause::Mapped), journal);
    }

    pub(crate) fn has_deferred(&self, journal: &Journal) -> bool {
        !self.deferred.is_empty() || self.state(journal).defers_mappings
    }

    /// Maps the changes that were waiting for what is now in step.
    pub(crate) fn map_deferred(&mut self, available: &Availability, journal: &mut Journal) {
        for need in Vec::from_iter(self.deferred.keys().filter(|need| available.meets(need)).cloned()) {
            let waiting = self.deferred.get(&need).map_or(0, VecDeque::len);
            for _ in 0..waiting {
                let Some(mapping) = self.next_deferred(&need, journal) else { break };
                self.map(mapping, available, journal);
            }
        }
        self.deferred.retain(|_, waiting| !waiting.is_empty());
        self.note_deferred(journal);
    }

    /// The changes that the last run had deferred were only in its memory.
    pub(super) fn recover_deferred(&mut self, journal: &mut Journal) {
        if self.state(journal).defers_mappings {
            self.owe_sweep(SweepReason::MissedRecords, journal);
            self.note_deferred(journal);
        }
    }

    fn next_deferred(&mut self, need: &Need, journal: &Journal) -> Option<Mapping> {
        self.deferred.get_mut(need)?.pop_front_if(|Mapping { change, lagging, .. }| {
            let is_lacked = |feed: &FeedId| self.overlaps.lacks(*feed, change, &journal.state.cache);
            !lagging.iter().any(|feed| *need == Need::Feed(*feed) && is_lacked(feed))
        })
    }

    fn defer(&mut self, need: Need, mapping: Mapping, journal: &mut Journal) {
        let waiting = self.deferred.entry(need).or_default();
        waiting.push_back(mapping);
        if waiting.len() > MAX_DEFERRED {
            waiting.clear();
            self.owe_sweep(SweepReason::MappingFailed, journal);
        }
    }

    fn note_deferred(&self, journal: &mut Journal) {
        let deferred = !self.deferred.is_empty();
        if self.state(journal).defers_mappings != deferred {
            journal.log(Record::MappingsDeferred { controller: self.id, deferred });
        }
    }

    fn is_in_namespace_of(&self, change: &Delta, key: &Key, journal: &Journal) -> bool {
        self.is_namespaced(journal) && key.namespace() == change.new.feed.namespace.as_deref()
    }
}
