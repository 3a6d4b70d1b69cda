//! When a standby may forget a removal. No sweep finds what has gone, so it takes a leader's word.

use std::collections::BTreeMap;

use warmlog_store::record::{ControllerSpec, FeedId, FeedSpec, Removal};
use warmlog_store::{Envelope, Key, Text, Uid};
use xxhash_rust::xxh3::xxh3_64;

use super::timeline::{Timeline, UNKNOWN};
use crate::cache::Cache;
use crate::lease::Dealt;
use crate::state::Queue;

/// These two keep a controller's part of the Lease under 2 KiB.
const MAX_EXCEPTIONS: usize = 64;
const MAX_CURSORS: usize = 16;

/// The objects that a controller is for.
pub(crate) struct Scope {
    pub(crate) hash: u64,
    /// By namespace, each with its turn in [`Dealt::through`].
    feeds: BTreeMap<Option<Text>, (FeedId, usize)>,
}

impl Scope {
    pub(crate) fn of(spec: &ControllerSpec, cache: &Cache) -> Self {
        let specs = spec.primary.iter().filter_map(|feed| Some((*feed, &cache.table(*feed)?.spec)));
        let specs = BTreeMap::from_iter(specs.map(|(feed, spec)| (spec.namespace.clone(), (feed, spec))));
        let name = |FeedSpec { resource, namespace, labels, fields, .. }: &FeedSpec| {
            format!("{resource} {namespace:?} {labels:?} {fields:?}")
        };
        let hash = xxh3_64(String::from_iter(specs.values().map(|(_, spec)| name(spec))).as_bytes());
        let turns = specs.into_iter().enumerate().map(|(turn, (namespace, (feed, _)))| (namespace, (feed, turn)));
        Self { hash, feeds: turns.collect() }
    }

    pub(crate) fn feeds(&self) -> impl Iterator<Item = FeedId> {
        self.feeds.values().map(|(feed, _)| *feed)
    }

    fn through(&self, key: &Key, dealt: &Dealt) -> Option<u64> {
        dealt.through(self.feed_of(key).filter(|_| dealt.scope == self.hash)?.1)
    }

    fn feed_of(&self, key: &Key) -> Option<(FeedId, usize)> {
        self.feeds.get(&None).or_else(|| self.feeds.get(&key.namespace().map(Text::from))).copied()
    }
}

/// The removals in a standby's queue, with what it knows of when each happened.
pub(crate) struct KeptRemovals {
    scope: Scope,
    by_key: BTreeMap<Key, Vec<Kept>>,
    count: usize,
    /// It has dropped the removals of objects that existed up to just before this version.
    whole_since: u64,
}

struct Kept {
    uid: Uid,
    /// The object existed at this version.
    existed: u64,
    /// It had gone by this one. `None` for no later than where its feed's events begin, and [`UNKNOWN`] until a
    /// leader says how far it has come.
    gone_by: Option<u64>,
    /// The leader that is followed has it in its queue.
    is_leaders: bool,
}

impl KeptRemovals {
    pub(crate) fn new(scope: Scope, queue: &Queue) -> Self {
        let mut kept = Self { scope, by_key: BTreeMap::new(), count: 0, whole_since: 0 };
        removals_in(queue).for_each(|envelope| kept.note(envelope, 0, None));
        kept
    }

    /// The object was last seen at `seen`, or just before the version in its envelope.
    pub(crate) fn note(&mut self, envelope: &Envelope, seen: u64, gone_by: Option<u64>) {
        let existed = envelope.version.number().unwrap_or_default().saturating_sub(1).max(seen);
        match self.find(envelope) {
            Some(kept) => {
                kept.existed = existed.max(kept.existed);
                kept.gone_by = gone_by;
            }
            None => {
                let kept = Kept { uid: envelope.uid.clone(), existed, gone_by, is_leaders: false };
                self.by_key.entry(envelope.key.clone()).or_default().push(kept);
                self.count += 1;
            }
        }
    }

    /// The leader owes it. The version in its envelope may be from long before it went.
    pub(crate) fn note_leaders(&mut self, Removal { object, .. }: &Removal) {
        if !self.has(&object.envelope) {
            self.note(&object.envelope, 0, Some(UNKNOWN));
        }
        self.note_handed_on(&object.envelope);
    }

    /// What this leader or an earlier one has had in its queue had happened by the versions that it reports.
    pub(crate) fn note_seen_by(&mut self, dealt: &Dealt) {
        for (key, all) in &mut self.by_key {
            for kept in all.iter_mut().filter(|kept| kept.gone_by == Some(UNKNOWN)) {
                kept.gone_by = self.scope.through(key, dealt).or(kept.gone_by);
            }
        }
    }

    pub(crate) fn note_handed_on(&mut self, envelope: &Envelope) {
        self.find(envelope).into_iter().for_each(|kept| kept.is_leaders = true);
    }

    /// What one leader had in its queue says nothing of the next.
    pub(crate) fn forget_leader(&mut self) {
        self.by_key.values_mut().flatten().for_each(|kept| kept.is_leaders = false);
    }

    /// Forgets those that `dealt` speaks for and that are not `owed`, and gives their keys.
    pub(crate) fn forget_finished(
        &mut self,
        dealt: &Dealt,
        timeline: &Timeline,
        owed: impl Fn(&Key, &Uid) -> bool,
    ) -> Vec<Key> {
        let is_finished = |key: &Key, kept: &Kept| {
            (kept.is_leaders || dealt.since <= kept.existed)
                && self.is_past(key, kept, dealt, timeline)
                && !dealt.except.contains(&hash(&kept.uid))
                && !owed(key, &kept.uid)
        };
        let finished = self.all().filter(|(key, kept)| is_finished(key, kept));
        let finished = Vec::from_iter(finished.map(|(key, kept)| (key.clone(), kept.uid.clone())));
        finished.into_iter().map(|(key, uid)| self.forget(key, &uid)).collect()
    }

    /// Those that the leader has passed without knowing of their objects.
    pub(crate) fn unknown_to(&self, dealt: &Dealt, timeline: &Timeline) -> impl Iterator<Item = (&Key, &Uid)> {
        let is_unknown = move |(key, kept): &(&Key, &Kept)| {
            !kept.is_leaders && kept.existed < dealt.since && self.is_past(key, kept, dealt, timeline)
        };
        self.all().filter(is_unknown).map(|(key, kept)| (key, &kept.uid))
    }

    /// Forgets the oldest until `limit` are left, besides those that `dealt` names or that are `owed`. Gives their keys.
    pub(crate) fn forget_oldest(
        &mut self,
        limit: usize,
        dealt: Option<&Dealt>,
        owed: impl Fn(&Key, &Uid) -> bool,
    ) -> Vec<Key> {
        if self.count <= limit {
            return Vec::new();
        }
        let is_named = |uid: &Uid| dealt.is_some_and(|dealt| dealt.except.contains(&hash(uid)));
        let unowed = self.all().filter(|(key, kept)| !is_named(&kept.uid) && !owed(key, &kept.uid));
        let mut oldest = Vec::from_iter(unowed.map(|(key, kept)| (kept.existed, key.clone(), kept.uid.clone())));
        oldest.sort_unstable_by_key(|(existed, ..)| *existed);
        oldest.truncate(oldest.len().saturating_sub(limit));
        // Another standby may still have them, and must not take this one's word that they are done.
        let newest = oldest.last().map_or(0, |(existed, ..)| existed.saturating_add(1));
        self.whole_since = self.whole_since.max(newest);
        oldest.into_iter().map(|(_, key, uid)| self.forget(key, &uid)).collect()
    }

    pub(crate) fn has(&self, Envelope { key, uid, .. }: &Envelope) -> bool {
        self.by_key.get(key).is_some_and(|all| all.iter().any(|kept| kept.uid == *uid))
    }

    /// How many of those that `dealt` names as owed are not here.
    pub(crate) fn lacks(&self, dealt: &Dealt) -> usize {
        let is_here = |owed: &&u64| self.all().any(|(_, kept)| hash(&kept.uid) == **owed);
        dealt.except.iter().filter(|_| dealt.scope == self.scope.hash).filter(|owed| !is_here(owed)).count()
    }

    /// [`Dealt::since`] for a process that begins to lead where `earlier` left off.
    pub(crate) fn since(&self, earlier: Option<&Dealt>, timeline: &Timeline) -> u64 {
        // A feed that is listing has its say when it has ended.
        let starts = self.scope.feeds().map(|feed| timeline.unbroken_since(feed)).filter(|start| *start != UNKNOWN);
        let own = starts.max().unwrap_or_default();
        let joins_up = |earlier: &&Dealt| {
            let mut feeds = self.scope.feeds.values();
            earlier.scope == self.scope.hash
                && feeds.all(|(feed, turn)| Some(timeline.unbroken_since(*feed)) <= earlier.through(*turn))
                && self.lacks(earlier) == 0
        };
        earlier.filter(joins_up).map_or(own, |earlier| earlier.since.min(own)).max(self.whole_since)
    }

    fn is_past(&self, key: &Key, kept: &Kept, dealt: &Dealt, timeline: &Timeline) -> bool {
        // Its namespace has left the scope here, and a leader with the same scope has seen that too.
        let Some((feed, _)) = self.scope.feed_of(key) else { return dealt.scope == self.scope.hash };
        let start = || Some(timeline.unbroken_since(feed).max(kept.existed));
        kept.gone_by
            .or_else(start)
            .zip(self.scope.through(key, dealt))
            .is_some_and(|(gone_by, through)| gone_by <= through)
    }

    fn all(&self) -> impl Iterator<Item = (&Key, &Kept)> {
        self.by_key.iter().flat_map(|(key, all)| all.iter().map(move |kept| (key, kept)))
    }

    fn find(&mut self, Envelope { key, uid, .. }: &Envelope) -> Option<&mut Kept> {
        self.by_key.get_mut(key)?.iter_mut().find(|kept| kept.uid == *uid)
    }

    fn forget(&mut self, key: Key, uid: &Uid) -> Key {
        let mut all = self.by_key.remove(&key).unwrap_or_default();
        self.count -= all.extract_if(.., |kept| kept.uid == *uid).count();
        self.by_key.extend((!all.is_empty()).then(|| (key.clone(), all)));
        key
    }
}

/// Narrows the removals that a leader has `seen` to those that are not in its queue.
pub(super) fn without_owed(seen: Dealt, queue: &Queue) -> Dealt {
    let mut owed = Vec::from_iter(removals_in(queue).map(|it| (it.version.number().unwrap_or_default(), &it.uid)));
    owed.sort_unstable_by_key(|(version, _)| *version);
    // No object goes before its last known version.
    let limit = owed.get(MAX_EXCEPTIONS).map_or(u64::MAX, |(version, _)| version.saturating_sub(1));
    let least = |turn| seen.through.iter().skip(turn).step_by(MAX_CURSORS).copied().fold(limit, u64::min);
    Dealt {
        through: (0..seen.through.len().min(MAX_CURSORS)).map(least).collect(),
        except: owed.iter().take(MAX_EXCEPTIONS).map(|(_, uid)| hash(uid)).collect(),
        ..seen
    }
}

pub(crate) fn removals_in(queue: &Queue) -> impl Iterator<Item = &Envelope> {
    queue.iter().flat_map(|(_, work)| &work.removals).map(|(removal, _)| &removal.object.envelope)
}

fn hash(uid: &Uid) -> u64 {
    xxh3_64(uid.as_str().as_bytes())
}
