//! What the log says about one controller.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use warmlog_store::record::*;
use warmlog_store::{Key, Object, Record, Stamp};

use super::Queue;
use crate::cache::Cache;

#[derive(Clone, Default)]
pub struct ControllerState {
    pub spec: Arc<ControllerSpec>,
    pub progress: ControllerProgress,
    pub queue: Queue,
    pub paused: bool,
    pub defers_mappings: bool,
    /// `None` unless it follows reads.
    pub followed: Option<Arc<[FollowedCache]>>,
    /// Only for live objects, and never empty.
    pub read_sets: OrdMap<Key, ReadSet>,
}

impl ControllerState {
    pub fn followed_caches(&self) -> &[FollowedCache] {
        self.followed.as_deref().unwrap_or_default()
    }

    /// Every feed whose changes can make a key due. One may come twice.
    pub(crate) fn routed_feeds(&self) -> impl Iterator<Item = FeedId> {
        self.spec.feeds().chain(self.followed_feeds())
    }

    /// What it is for. With no namespace selected it has no feed, and only the removals that it owes can tell.
    pub fn resource<'a>(&'a self, cache: &'a Cache) -> Option<&'a Resource> {
        let removed = || self.queue.iter().flat_map(|(_, work)| &work.removals).map(|(it, _)| &it.feed).next();
        Some(&cache.tables_of(&self.spec.primary).next().map(|table| &table.spec).or_else(removed)?.resource)
    }

    /// A removal as this controller keeps it, if it has a use for it.
    pub(crate) fn kept(&self, removal: &Removal, cache: &Cache) -> Option<Removal> {
        // With no namespace selected, no feed says whether the body may go on the disk.
        let wary = FeedSpec { sensitive: true, resource: removal.feed.resource.clone(), ..FeedSpec::default() };
        let primary = match self.spec.primary[..] {
            [] => &wary,
            _ => &cache.tables_of(&self.spec.primary).next()?.spec,
        };
        let is_wanted = self.spec.removals && primary.resource.is_same_as(&removal.feed.resource);
        is_wanted.then(|| as_kept_by(primary, removal))
    }

    /// Drops the work that `spec` has no use for.
    pub(super) fn redefine(&mut self, spec: Arc<ControllerSpec>, cache: &Cache) {
        self.spec = spec;
        self.progress.left = None;
        let before = self.clone();
        let primary = cache.by_namespace(&before.spec.primary);
        let is_live = |key: &Key| primary.find(key, cache).is_some();
        // The last namespace to leave takes the last feed with it, and its removals are still owed.
        let has_no_feed = before.spec.removals && before.spec.primary.is_empty();
        let keep = |removal: &Removal| if has_no_feed { Some(removal.clone()) } else { before.kept(removal, cache) };
        self.queue.retain(is_live, keep);
        before.read_sets.keys().filter(|key| !is_live(key)).for_each(|key| _ = self.read_sets.remove(key));
    }

    /// Nothing is known of what the attempts read before they were followed, unless there was no cache to read.
    pub(super) fn follow(&mut self, caches: Option<Arc<[FollowedCache]>>, has_parts: bool) {
        if self.followed.is_none() && caches.as_ref().is_some_and(|caches| has_parts || !caches.is_empty()) {
            self.owe_sweep(SweepReason::NewDefinition);
        }
        let before = std::mem::replace(&mut self.followed, caches);
        let kept = BTreeSet::from_iter(self.followed_caches().iter().map(|cache| cache.id));
        if before.as_deref().unwrap_or_default().iter().any(|cache| !kept.contains(&cache.id)) {
            self.change_reads(|reads| reads.iter().filter(|read| kept.contains(&read.cache)).cloned().collect());
        }
    }

    pub(super) fn save_reads(&mut self, key: Key, reads: ReadSet) {
        if reads.is_empty() {
            self.read_sets.remove(&key);
        } else {
            self.read_sets.insert(key, reads);
        }
    }

    pub(super) fn forget_index_values(&mut self, feed: FeedId) {
        let caches = self.followed_caches().iter().filter(|cache| cache.feeds.contains(&feed));
        let caches = Vec::from_iter(caches.map(|cache| cache.id));
        self.change_reads(|reads| without_index_values(reads, |cache| caches.contains(&cache)));
    }

    pub(super) fn forget_keys(&mut self) {
        self.queue = Queue::default();
        self.read_sets = OrdMap::new();
    }

    /// A sweep for a failed mapping is held back, so any other reason goes before it.
    pub(super) fn owe_sweep(&mut self, reason: SweepReason) {
        if self.progress.owed_sweep.is_none_or(|owed| owed == SweepReason::MappingFailed) {
            self.progress.owed_sweep = Some(reason);
        }
    }

    /// Why settled keys cannot be left alone when the controller comes back as `spec`.
    pub(super) fn sweep_for(&self, spec: &ControllerSpec, cache: &Cache) -> Option<SweepReason> {
        let changed_since = |left: Stamp| {
            let mut tables = self.routed_feeds().filter_map(|feed| cache.table(feed));
            tables.any(|table| table.progress.last_change > left.position)
        };
        if spec.revision.is_none() {
            Some(SweepReason::NoRevision)
        } else if spec.revision != self.spec.revision {
            Some(SweepReason::NewRevision)
        } else if *spec != *self.spec {
            Some(SweepReason::NewDefinition)
        } else {
            self.progress.left.is_some_and(changed_since).then_some(SweepReason::MissedRecords)
        }
    }

    pub(super) fn snapshot(&self, controller: ControllerId) -> impl Iterator<Item = Record> {
        let Self { spec, progress, queue, paused, defers_mappings, followed, read_sets } = self;
        let work =
            queue.iter().map(move |(key, work)| Record::KeySaved { controller, key: key.clone(), work: work.clone() });
        let reads = read_sets.iter().map(move |(key, reads)| Record::ReadSetSaved {
            controller,
            key: key.clone(),
            reads: reads.clone(),
        });
        [Record::ControllerAttached { controller, spec: spec.clone() }]
            .into_iter()
            .chain(followed.is_some().then(|| Record::ReadsFollowed { controller, caches: followed.clone() }))
            .chain(reads)
            .chain(work)
            .chain([Record::ControllerSaved { controller, progress: progress.clone() }])
            .chain(paused.then_some(Record::ControllerPaused { controller, paused: true }))
            .chain(defers_mappings.then_some(Record::MappingsDeferred { controller, deferred: true }))
    }

    fn followed_feeds(&self) -> impl Iterator<Item = FeedId> {
        self.followed_caches().iter().flat_map(|cache| cache.feeds.iter().copied().chain(cache.scope))
    }

    fn change_reads(&mut self, change: impl Fn(&[Read]) -> ReadSet) {
        for (key, reads) in &self.read_sets.clone() {
            let changed = change(reads);
            if changed != *reads {
                self.save_reads(key.clone(), changed);
            }
        }
    }
}

/// A removal must not keep a body on the disk once its resource is sensitive.
pub(crate) fn as_kept_by(primary: &FeedSpec, removal: &Removal) -> Removal {
    if !primary.sensitive || removal.feed.sensitive {
        return removal.clone();
    }
    Removal {
        feed: Arc::new(FeedSpec { sensitive: true, ..FeedSpec::clone(&removal.feed) }),
        object: Arc::new(Object::bare(removal.object.envelope.clone())),
    }
}
