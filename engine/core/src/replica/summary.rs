//! Where a leader stands, without its keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warmlog_store::record::{ControllerId, FeedId, FeedSpec, ListenerPhase, Schema, SweepReason};
use warmlog_store::{Envelope, Position, Text, Time};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::Scope;
use crate::State;
use crate::cache::{Cache, Table};
use crate::lease::{Dealt, Term};
use crate::state::{ControllerState, ListenerState};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub term: Term,
    /// By the leader's clock.
    pub time: Time,
    /// A position that tells this run of the leader from its others.
    pub started: Position,
    pub unforeseen: Position,
    pub controllers: BTreeMap<Text, ControllerSummary>,
    /// How far each listener that runs only on the leader has been served.
    pub listeners: BTreeMap<Text, Cursors>,
    /// The resources that its errors do not quote.
    pub sensitive: BTreeSet<String>,
    /// The parts that it has added while it runs.
    pub parts: Arc<BTreeSet<Text>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerSummary {
    pub revision: Option<Text>,
    pub definition: String,
    pub paused: bool,
    pub owed_sweep: Option<SweepReason>,
    pub last_sweep: Time,
    /// Every change up to here has been routed. A feed that is not in step is left out.
    pub cursors: Cursors,
    pub removals: Option<Dealt>,
}

/// By the feed's stream.
pub type Cursors = BTreeMap<String, Cursor>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub version: u64,
    /// Equal versions have equal bodies only under one schema.
    pub schema: Schema,
    /// A hash of the objects, once the leader has stopped and will see no more.
    pub last_contents: Option<u64>,
}

/// The feeds whose bodies are those of their schema, and so can be compared with another replica's by version.
pub(crate) type Comparable = BTreeSet<FeedId>;

impl Cursor {
    /// Its version, if that means the same for this process's `feed`.
    pub(crate) fn version_for(&self, feed: FeedId, cache: &Cache, comparable: &Comparable) -> Option<u64> {
        (comparable.contains(&feed) && cache.table(feed)?.schema() == Some(&self.schema)).then_some(self.version)
    }
}

/// What a summary needs that is not in the state.
#[derive(Clone)]
pub(crate) struct Leadership {
    pub(crate) term: Term,
    pub(crate) started: Position,
    pub(crate) has_wound_down: bool,
    /// The feeds that have missed nothing, as far as can be known.
    pub(crate) in_step: BTreeSet<FeedId>,
    pub(crate) comparable: Comparable,
    /// [`Dealt::since`] for each controller, once its takeover has ended.
    pub(crate) since: BTreeMap<ControllerId, Option<u64>>,
    /// The listeners that run only here.
    pub(crate) listeners: Vec<Text>,
}

impl Leadership {
    pub(crate) fn summary(&self, state: &State, unforeseen: Position, time: Time) -> Summary {
        let listener = |name: &Text| Some((name.clone(), self.served(state.listeners.get(name)?, &state.cache)));
        let controller = |(stored, since): (&ControllerState, Option<u64>)| {
            let ControllerState { spec, progress, paused, defers_mappings, .. } = stored;
            let routed = stored.routed_feeds().filter(|_| since.is_some() && !defers_mappings);
            let summary = ControllerSummary {
                revision: spec.revision.clone(),
                definition: definition_of(stored, &state.cache),
                paused: *paused,
                owed_sweep: progress.owed_sweep,
                last_sweep: progress.last_sweep,
                cursors: routed.filter_map(|feed| self.cursor(feed, &state.cache, u64::MAX)).collect(),
                removals: self.seen_removals(stored, since, &state.cache),
            };
            (spec.name.clone(), summary)
        };
        let present = state.parts.iter().filter(|(_, part)| part.absent_since.is_none());
        Summary {
            term: self.term.clone(),
            time,
            started: self.started,
            unforeseen,
            controllers: self.controllers(state).map(controller).collect(),
            listeners: self.listeners.iter().filter_map(listener).collect(),
            sensitive: sensitive_in(&state.cache),
            parts: Arc::new(present.map(|(name, _)| name.clone()).collect()),
        }
    }

    /// For the Lease, which has no room for a queue.
    pub(crate) fn finished_removals(&self, state: &State) -> impl Iterator<Item = (Text, Dealt)> {
        self.controllers(state).filter_map(|(stored, since)| {
            let seen = self.seen_removals(stored, since, &state.cache)?;
            Some((stored.spec.name.clone(), super::removals::without_owed(seen, &stored.queue)))
        })
    }

    pub(crate) fn pauses(&self, state: &State) -> impl Iterator<Item = (Text, bool)> {
        self.controllers(state).map(|(stored, _)| (stored.spec.name.clone(), stored.paused))
    }

    fn controllers<'a>(&self, state: &'a State) -> impl Iterator<Item = (&'a ControllerState, Option<u64>)> {
        self.since.iter().filter_map(|(id, since)| Some((state.controllers.get(id)?, *since)))
    }

    fn seen_removals(&self, stored: &ControllerState, since: Option<u64>, cache: &Cache) -> Option<Dealt> {
        let scope = Scope::of(&stored.spec, cache);
        let version = |feed: FeedId| cache.table(feed).filter(|_| self.in_step.contains(&feed))?.version();
        Some(Dealt {
            scope: scope.hash,
            since: since.filter(|_| stored.spec.removals)?,
            through: scope.feeds().map(|feed| version(feed).unwrap_or_default()).collect(),
            except: Vec::new(),
        })
    }

    fn served(&self, listener: &ListenerState, cache: &Cache) -> Cursors {
        let mut owed = BTreeMap::new();
        // A repair leaves changes that are not in the order of their versions.
        for pair in &listener.backlog {
            let before = super::listener::version_of(pair).unwrap_or_default().saturating_sub(1);
            owed.entry(pair.feed).and_modify(|least| *least = before.min(*least)).or_insert(before);
        }
        let feeds = listener.spec.feeds.iter().filter(|_| listener.phase == ListenerPhase::Following);
        feeds.filter_map(|feed| self.cursor(*feed, cache, owed.get(feed).copied().unwrap_or(u64::MAX))).collect()
    }

    fn cursor(&self, feed: FeedId, cache: &Cache, at_most: u64) -> Option<(String, Cursor)> {
        let table = cache.table(feed).filter(|_| self.in_step.contains(&feed) && self.comparable.contains(&feed))?;
        let last_contents = self.has_wound_down.then(|| contents_of(table));
        let cursor = Cursor { version: table.version()?.min(at_most), schema: table.schema()?.clone(), last_contents };
        Some((stream_of(&table.spec), cursor))
    }
}

/// The same for two tables that have the same objects at the same versions.
pub(crate) fn contents_of(table: &Table) -> u64 {
    let mut hash = Xxh3::new();
    for Envelope { key, uid, version, .. } in table.objects().map(|object| &object.envelope) {
        hash.update(format!("{key} {uid} {version}\n").as_bytes());
    }
    hash.digest()
}

pub(crate) fn sensitive_in(cache: &Cache) -> BTreeSet<String> {
    cache.tables().filter(|(_, table)| table.spec.sensitive).map(|(_, table)| table.spec.resource.to_string()).collect()
}

/// Names a feed alike in every replica, however it is encoded or stored.
pub(crate) fn stream_of(spec: &FeedSpec) -> String {
    let FeedSpec { resource, namespace, labels, fields, metadata_only, drops_managed_fields, .. } = spec;
    format!(
        "{resource}/{} {namespace:?} {labels:?} {fields:?} {metadata_only} {drops_managed_fields}",
        resource.version
    )
}

/// The same for all of a controller's spec but its revision, and for the caches that it follows.
pub(crate) fn definition_of(stored: &ControllerState, cache: &Cache) -> String {
    let spec = &stored.spec;
    let lines = |lines: BTreeSet<String>| Vec::from_iter(lines).join("\n");
    let streams = |feeds| lines(cache.tables_of(feeds).map(|table| stream_of(&table.spec)).collect());
    let mut all = Vec::from([&spec.primary, &spec.owned, &spec.watched].map(|feeds| streams(feeds)));
    let followed = stored.followed_caches().iter().map(|it| format!("{:?} {}", it.id, streams(&it.feeds)));
    all.extend(stored.followed.is_some().then(|| lines(followed.collect())));
    format!("{:x} {}", xxh3_64(all.join("\0").as_bytes()), spec.removals)
}
