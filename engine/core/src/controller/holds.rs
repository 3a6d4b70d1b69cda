//! Which of a controller's keys must wait, and for what. A fault holds up only the work that needs what it broke.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use warmlog_store::record::FeedId;
use warmlog_store::{Key, Text, Time};

use super::Definition;
use super::needs::{Availability, Need};
use crate::cache::Cache;
use crate::health::Wait;
use crate::state::{ControllerState, places};

/// Only a hook can be out of reach.
pub(super) const HOOK: &str = "the hook";

/// Cloning is cheap.
#[derive(Clone, Default)]
pub struct Holds {
    all: OrdSet<Need>,
    namespaces: OrdMap<Text, OrdSet<Need>>,
    /// The keys whose attempts read a feed before it had caught up, by that feed.
    reads: OrdMap<Need, OrdSet<Key>>,
    pub(super) unreachable: Option<Arc<str>>,
}

impl Holds {
    /// Takes in what is in step now. Says whether that may have let a key go.
    pub(super) fn review(&mut self, definition: &Definition, cache: &Cache, available: &Availability) -> bool {
        let before = self.clone();
        self.all = definition.unserved.iter().cloned().map(Need::Resource).collect();
        self.namespaces.clear();
        for feed in definition.spec.feeds().filter(|feed| available.behind.contains(feed)) {
            match namespace_served_by(feed, definition, cache) {
                Some(namespace) => self.namespaces.entry(namespace).or_default().insert(Need::Feed(feed)),
                None => self.all.insert(Need::Feed(feed)),
            };
        }
        for need in before.reads.keys().filter(|need| available.meets(need)) {
            self.reads.remove(need);
        }
        self.reads.len() != before.reads.len() || self.all != before.all || self.namespaces != before.namespaces
    }

    pub(super) fn hold(&mut self, key: &Key, need: &Need) {
        self.reads.entry(need.clone()).or_default().insert(key.clone());
    }

    /// After a change, a key may no longer read what it waited for. Says whether it was waiting.
    pub(super) fn release(&mut self, key: &Key) -> bool {
        let Some(need) = self.read_by(key).cloned() else { return false };
        self.reads[&need].remove(key);
        if self.reads[&need].is_empty() {
            self.reads.remove(&need);
        }
        true
    }

    pub fn of(&self, key: &Key) -> impl Iterator<Item = &Need> {
        let in_namespace = key.namespace().and_then(|namespace| self.namespaces.get(namespace));
        self.all.iter().chain(in_namespace.into_iter().flatten()).chain(self.read_by(key))
    }

    /// Whether no feed of the controller's own objects can have a key that may run.
    pub(crate) fn cover_every_key(&self, primary: &[FeedId], cache: &Cache) -> bool {
        let is_held = |namespace: &Text| self.namespaces.contains_key(namespace);
        let is_each_held = || cache.tables_of(primary).all(|table| table.spec.namespace.as_ref().is_some_and(is_held));
        // With no namespace selected, it may still owe removals.
        !self.all.is_empty() || (!primary.is_empty() && is_each_held())
    }

    pub(crate) fn is_unreachable(&self) -> bool {
        self.unreachable.is_some()
    }

    /// Each thing that is waited for, with the keys that would be running but for it. `reason` says why it is lacking.
    pub fn waits(
        &self,
        stored: &ControllerState,
        cache: &Cache,
        now: Time,
        reason: impl Fn(&Need) -> Option<String>,
    ) -> Vec<Wait> {
        let needs = self.all.iter().chain(self.namespaces.values().flatten()).chain(self.reads.keys());
        let mut counts: OrdMap<&Need, usize> = needs.map(|need| (need, 0_usize)).collect();
        if counts.is_empty() && self.unreachable.is_none() {
            return Vec::new();
        }
        let due = stored.queue.iter().filter(|(_, work)| places(work).any(|(_, stamp)| stamp.time <= now));
        let due = Vec::from_iter(due.map(|(key, _)| key));
        for need in due.iter().flat_map(|key| self.of(key)) {
            *counts.entry(need).or_default() += 1;
        }
        let for_feeds =
            counts.into_iter().map(|(need, keys)| Wait { what: need.name(cache), reason: reason(need), keys });
        let for_hook = |why: &Arc<str>| Wait { what: HOOK.into(), reason: Some(why.to_string()), keys: due.len() };
        for_feeds.chain(self.unreachable.as_ref().map(for_hook)).collect()
    }

    fn read_by(&self, key: &Key) -> Option<&Need> {
        self.reads.iter().find(|(_, keys)| keys.contains(key)).map(|(need, _)| need)
    }
}

impl Need {
    pub fn name(&self, cache: &Cache) -> String {
        match self {
            Self::Feed(feed) => cache.table(*feed).map(|table| table.spec.to_string()).unwrap_or_default(),
            Self::Resource(name) => name.clone(),
        }
    }
}

/// The one namespace whose keys need one of the controller's feeds, or `None` if all keys do.
pub(super) fn namespace_served_by(feed: FeedId, definition: &Definition, cache: &Cache) -> Option<Text> {
    // A cluster-scoped owner can have children in any namespace.
    let primary = cache.tables_of(&definition.spec.primary).next();
    let is_cluster_scoped = primary.is_some_and(|table| !table.spec.resource.namespaced);
    cache.table(feed)?.spec.namespace.clone().filter(|_| !(is_cluster_scoped && definition.spec.owned.contains(&feed)))
}
