//! Reads are watches: a key runs again when something changes that its last attempt read.
//!
//! - A read set is logged with the end of its attempt, and only if it differs from the last.
//! - The changes that came during that attempt are held against it then, so none falls between two sets.
//! - A standby holds the changes that its leader has not confirmed against the leader's sets, when it takes over.

mod footprint;
mod readers;
mod widen;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use warmlog_store::record::{CacheId, Cause, FeedId, FollowedCache, Lane, Members, Read, ReadSet, Subject};
use warmlog_store::{IndexValues, Key, Object, Position, Record};

use super::{Controller, Ticket};
use crate::cache::Cache;
use crate::feed::Delta;
use crate::state::{Journal, differing_keys};
use footprint::Footprint;
pub(super) use footprint::Trail;
pub(super) use readers::Readers;
pub use widen::MAX_READS;

/// A change with more readers is logged only for those that are not yet due. `why` then shows a key's first change alone.
const MAX_REPEATED_TRIGGERS: usize = 64;

impl Controller {
    /// Logs the caches that it follows now, and runs the readers of what has come or gone with that.
    pub(super) fn follow_caches(&mut self, journal: &mut Journal) {
        let before = self.state(journal).clone();
        let caches = self.definition.follows.clone();
        if before.followed == caches {
            return;
        }
        journal.log(Record::ReadsFollowed { controller: self.id, caches: caches.clone() });
        self.follow_anew(journal);
        let Some(caches) = caches else { return };

        let mut unknowable = BTreeSet::new();
        for old in before.followed_caches() {
            match caches.iter().find(|new| new.id == old.id) {
                Some(new) if old.feeds.iter().all(|feed| journal.state.cache.table(*feed).is_some()) => {
                    let [old_feeds, new_feeds] = [old, new].map(|cache| BTreeSet::from_iter(cache.feeds.clone()));
                    for feed in old_feeds.symmetric_difference(&new_feeds) {
                        self.route_table_to_readers(new.id, *feed, journal);
                    }
                }
                _ => drop(unknowable.insert(old.id)),
            }
        }
        let readers = before.read_sets.iter().filter(|_| !unknowable.is_empty());
        let readers = readers.filter(|(_, reads)| reads.iter().any(|read| unknowable.contains(&read.cache)));
        self.trigger(readers.map(|(key, _)| key.clone()), Cause::Rescoped, journal);
    }

    pub(super) fn route_to_readers(&mut self, change: &Delta, journal: &mut Journal) {
        for cache in self.caches_with(change.feed).into_iter().filter(|_| !change.is_from_first_list()) {
            let states = change.states().map(|state| &*state.object);
            self.route_objects_to_readers(cache, states, (change.position, Cause::Read(change.position)), journal);
        }
    }

    /// The objects of a first list are routed together, so that a reader of them all is triggered once.
    pub(super) fn route_first_list_to_readers(&mut self, feed: FeedId, journal: &mut Journal) {
        self.caches_with(feed).into_iter().for_each(|cache| self.route_table_to_readers(cache, feed, journal));
    }

    /// An object that changed while an index was away gets its values only now.
    pub(crate) fn route_reindexing(&mut self, feed: FeedId, old: &Object, new: &IndexValues, journal: &mut Journal) {
        let caches = self.definition.follows.clone().unwrap_or_default();
        for cache in caches.iter().filter(|cache| cache.index.is_some() && cache.feeds.contains(&feed)) {
            let [before, after] = [&old.indexed, new].map(|values| BTreeSet::from_iter(values.as_slice()));
            let differing = before.symmetric_difference(&after).map(|value| (*value).clone()).collect();
            let moved = Object { indexed: IndexValues::Stored(differing), ..old.clone() };
            let cause = (journal.state.last.position, Cause::Rescoped);
            self.route_objects_to_readers(cache.id, [&moved].into_iter(), cause, journal);
        }
    }

    /// Logs what an attempt has read, and runs its key again if any of that has changed since it began.
    pub(super) fn save_reads(&mut self, ticket: &Ticket, journal: &mut Journal) {
        let key = &ticket.key;
        let stored = self.state(journal);
        let is_live = stored.queue.get(key).and_then(|work| work.running).is_some_and(|it| it.subject == Subject::Live);
        let Some(reads) = ticket.reads.take_followed().filter(|_| is_live) else { return };

        let count = reads.len();
        let cache_of = |read: &Read| stored.followed_caches().iter().find(|cache| cache.id == read.cache);
        let storable = |read: Read| Some(storable(cache_of(&read)?, read, ticket, &journal.state.cache));
        let reads = Vec::from_iter(reads.into_iter().filter_map(storable));
        let has_lost_a_cache = reads.len() < count;
        let reads = ReadSet::from_iter(widen::within_limit(reads.into_iter().collect()));
        if stored.read_sets.get(key).map_or(!reads.is_empty(), |before| *before != reads) {
            journal.log(Record::ReadSetSaved { controller: self.id, key: key.clone(), reads });
        }
        let missed = self.missed_by(ticket, journal).or(has_lost_a_cache.then_some(Cause::Rescoped));
        if let Some(cause) = missed {
            self.trigger([key.clone()], cause, journal);
        }
    }

    /// Takes the last leader's read sets for its own, and routes the changes that that leader may not have had.
    pub(super) fn adopt_reads(&mut self, theirs: &OrdMap<Key, ReadSet>, unconfirmed: &Trail, journal: &mut Journal) {
        let ours = self.state(journal).read_sets.clone();
        for key in differing_keys(&ours, theirs) {
            if self.primary.find(key, &journal.state.cache).is_some() {
                let reads = theirs.get(key).cloned().unwrap_or_default();
                journal.log(Record::ReadSetSaved { controller: self.id, key: key.clone(), reads });
            }
        }
        self.update_readers(journal);
        let mut answered = BTreeMap::new();
        for (footprint, cause) in unconfirmed.after(Position::default()) {
            self.readers.answered_by(footprint).into_iter().for_each(|read| _ = answered.entry(read).or_insert(cause));
        }
        for (read, cause) in answered {
            self.trigger_readers(self.readers.keys_of(read).cloned().collect(), cause, journal);
        }
    }

    fn missed_by(&mut self, Ticket { key, started, .. }: &Ticket, journal: &Journal) -> Option<Cause> {
        self.update_readers(journal);
        let (_, cause) = self.trail.after(*started).find(|(footprint, _)| self.readers.has_read(key, footprint))?;
        // The read set before this one may have caught the change.
        (!self.is_due(key, journal)).then_some(cause)
    }

    fn route_table_to_readers(&mut self, cache: CacheId, feed: FeedId, journal: &mut Journal) {
        let Some(table) = journal.state.cache.0.get(&feed).cloned() else { return };
        let objects = table.objects().map(Arc::as_ref);
        self.route_objects_to_readers(cache, objects, (journal.state.last.position, Cause::Rescoped), journal);
    }

    fn route_objects_to_readers<'a>(
        &mut self,
        cache: CacheId,
        objects: impl Iterator<Item = &'a Object>,
        (position, cause): (Position, Cause),
        journal: &mut Journal,
    ) {
        self.update_readers(journal);
        let mut answered = BTreeSet::new();
        for footprint in objects.map(|object| Footprint::of(cache, object)) {
            let reads = self.readers.answered_by(&footprint).into_iter();
            answered.extend(reads.filter(|read| self.readers.keys_of(*read).next().is_some()));
            let is_running = self.has_attempts();
            if let Some(following) = &mut self.replication.following {
                following.trail.push(footprint.clone(), position, cause);
                following.limit_trail();
            }
            if is_running {
                self.trail.push(footprint, position, cause);
            }
        }
        let keys = answered.into_iter().flat_map(|read| self.readers.keys_of(read)).cloned();
        self.trigger_readers(keys.collect(), cause, journal);
    }

    fn trigger_readers(&mut self, mut keys: Vec<Key>, cause: Cause, journal: &mut Journal) {
        // A standby must know each key's latest trigger.
        if keys.len() > MAX_REPEATED_TRIGGERS && self.replication.following.is_none() {
            let due = Vec::from_iter(keys.extract_if(.., |key| self.is_due(key, journal)));
            due.iter().for_each(|key| self.release(key));
        }
        self.trigger(keys, cause, journal);
    }

    fn is_due(&self, key: &Key, journal: &Journal) -> bool {
        self.state(journal).queue.get(key).and_then(|work| work.live.due).is_some_and(|(lane, _)| lane == Lane::Change)
    }

    fn update_readers(&mut self, journal: &Journal) {
        self.readers.update(&journal.state.controllers[&self.id].read_sets);
    }

    fn caches_with(&self, feed: FeedId) -> Vec<CacheId> {
        let caches = self.definition.follows.as_deref().unwrap_or_default().iter();
        caches.filter(|cache| cache.feeds.binary_search(&feed).is_ok()).map(|cache| cache.id).collect()
    }
}

fn storable(followed: &FollowedCache, read: Read, ticket: &Ticket, cache: &Cache) -> Read {
    let is_sensitive = || cache.tables_of(&followed.feeds).next().is_none_or(|table| table.spec.sensitive);
    if matches!(read.members, Members::Indexed(..)) && is_sensitive() {
        return Read { members: Members::All, ..read };
    }
    // A Secret often repeats the name of some object, and names are in the log anyway.
    let names_an_object = || match &read.members {
        Members::Named(name) => cache.find(&followed.feeds, &Key::new(read.namespace.as_deref(), name)).is_some(),
        _ => false,
    };
    let is_secret =
        |text: &str| ticket.secrets.mask(text) != text && ticket.key.namespace() != Some(text) && !names_an_object();
    widen::storable(read.clone(), is_secret)
}
