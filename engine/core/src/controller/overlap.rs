//! Two feeds of one resource get each change at different moments. A key that one of them triggers waits until the
//! others have the change too, or its attempt could read the older object and never run again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde_json::Value;
use warmlog_apimachinery::{FieldSelector, Selector};
use warmlog_store::record::{Cause, FeedId};
use warmlog_store::{Key, Position, Time};

use super::Definition;
use super::needs::Availability;
use crate::cache::{Cache, Cached, Table};
use crate::feed::{Delta, Feed};
use crate::state::Journal;

/// A feed that has stood still for this long may never get the event, and is asked for a bookmark.
const BOOKMARK_AFTER: Duration = Duration::from_secs(1);
/// If that does not move it either, it is asked to prove where it stands.
const PROOF_AFTER: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(super) struct Overlaps {
    /// For each feed that triggers the controller, the others that it may read the same objects from.
    others: BTreeMap<FeedId, Vec<FeedId>>,
    lags: BTreeMap<FeedId, Lag>,
}

/// The versions that one feed has yet to reach.
#[derive(Default)]
struct Lag {
    newest: u64,
    /// What every key waits for, after a sweep.
    swept: u64,
    keys: HashMap<Key, Expected>,
    /// The size at which `keys` is next rid of those that were deleted before they ran.
    prune_at: usize,
    /// Where the feed last moved to, and when.
    moved: Option<(u64, Time)>,
    /// A consistent read that was asked for, and the version that it will vouch for.
    proof: Option<(Position, u64)>,
    vouched: u64,
}

/// A key waits only for the first of its changes, so that one which never rests still runs.
struct Expected {
    first: u64,
    latest: u64,
    cause: Cause,
}

impl Overlaps {
    pub(super) fn define(&mut self, definition: &Definition, cache: &Cache) {
        let feeds = BTreeSet::from_iter(definition.feeds());
        let tables = Vec::from_iter(cache.tables().filter(|(feed, _)| feeds.contains(feed)));
        let others = |feed: FeedId| {
            let spec = &cache.table(feed)?.spec;
            let shares_objects = |other: &Table| {
                other.spec.resource.is_same_as(&spec.resource)
                    && (spec.namespace.is_none() || other.spec.covers(spec.namespace.as_deref()))
            };
            let others = tables.iter().filter(|(other, table)| *other != feed && shares_objects(table));
            Some((feed, others.map(|(other, _)| *other).collect()))
        };
        self.others = definition.spec.feeds().filter_map(others).collect();
        self.lags.retain(|feed, _| feeds.contains(feed));
    }

    /// Whether `feed` triggers the controller, and another feed may have the same objects.
    pub(super) fn is_overlapped(&self, feed: FeedId) -> bool {
        self.others.get(&feed).is_some_and(|others| !others.is_empty())
    }

    /// The triggering feeds that may have the same objects as `other`.
    pub(super) fn triggers_overlapping(&self, other: FeedId) -> Vec<FeedId> {
        self.others.iter().filter(|(_, others)| others.contains(&other)).map(|(feed, _)| *feed).collect()
    }

    /// Notes and returns the feeds that `change` has yet to reach.
    pub(super) fn expect(&mut self, change: &Delta, cache: &Cache) -> Vec<FeedId> {
        let Some(version) = change.version else { return Vec::new() };
        let lacks_it =
            |table: &Table| table.version() < Some(version) && change.states().any(|state| concerns(table, state));
        let others = self.others.get(&change.feed).into_iter().flatten().copied();
        let lagging = Vec::from_iter(others.filter(|other| cache.table(*other).is_some_and(lacks_it)));
        for feed in &lagging {
            let lag = self.lags.entry(*feed).or_default();
            lag.newest = lag.newest.max(version);
        }
        lagging
    }

    /// Whether `feed` is still short of a change that it was expected to get.
    pub(super) fn lacks(&self, feed: FeedId, change: &Delta, cache: &Cache) -> bool {
        self.lags.get(&feed).is_some_and(|lag| Some(lag.reached(feed, cache)) < change.version)
    }

    /// The key waits for every change that a feed lacks, not only for its trigger. An earlier change may have been
    /// routed before the key existed, or before it referred to that object.
    pub(super) fn hold(&mut self, key: &Key, cause: Cause) {
        for lag in self.lags.values_mut() {
            let first = lag.keys.get(key).map_or(lag.newest, |expected| expected.first);
            lag.keys.insert(key.clone(), Expected { first, latest: lag.newest, cause });
        }
    }

    /// A sweep stands in for changes that were never routed, so the feeds are compared instead.
    pub(super) fn hold_all(&mut self, cache: &Cache) {
        for (feed, others) in self.others.clone() {
            for other in others {
                let tables = cache.table(feed).zip(cache.table(other));
                if let Some(version) = tables.and_then(|(ahead, behind)| newest_lacked(ahead, behind)) {
                    self.hold_all_until(other, version);
                }
            }
        }
    }

    /// Every key waits until `feed` has reached `version`.
    pub(super) fn hold_all_until(&mut self, feed: FeedId, version: u64) {
        let lag = self.lags.entry(feed).or_default();
        lag.swept = lag.swept.max(version);
        lag.newest = lag.newest.max(version);
    }

    /// A feed that is not in step holds no key here, because no attempt can read it.
    pub(super) fn holds(&self, key: &Key, cache: &Cache, available: &Availability) -> bool {
        self.readable(available)
            .any(|(feed, lag)| lag.keys.get(key).is_some_and(|it| it.first > lag.reached(feed, cache)))
    }

    pub(super) fn holds_all(&self, cache: &Cache, available: &Availability) -> bool {
        self.readable(available).any(|(feed, lag)| lag.swept > lag.reached(feed, cache))
    }

    /// Takes in that `key` runs. Returns the change that it must run again for, if a feed still lacks one.
    pub(super) fn start(&mut self, key: &Key, cache: &Cache, available: &Availability) -> Option<Cause> {
        let mut again = None;
        for (&feed, lag) in self.lags.iter_mut().filter(|(feed, _)| available.feeds.contains(feed)) {
            let reached = lag.reached(feed, cache);
            if let Some(expected) = lag.keys.remove(key).filter(|expected| expected.latest > reached) {
                again = Some(expected.cause);
                lag.keys.insert(key.clone(), Expected { first: expected.latest, ..expected });
            }
        }
        again
    }

    /// Forgets what has arrived, and adds the feeds that a key still waits for to `pending`. Returns when to look again.
    pub(super) fn review(
        &mut self,
        journal: &Journal,
        feeds: &mut BTreeMap<FeedId, Feed>,
        pending: &mut BTreeSet<FeedId>,
    ) -> Option<Time> {
        let mut wake_at = Vec::new();
        self.lags.retain(|&feed, lag| {
            let Some(open) = feeds.get_mut(&feed) else { return false };
            if let Some((_, version)) = lag.proof.take_if(|(asked, _)| open.is_fresh_since(*asked)) {
                lag.vouched = version;
            }
            let reached = lag.reached(feed, &journal.state.cache);
            if reached >= lag.newest {
                return false;
            }
            lag.prune(reached);
            wake_at.extend(lag.request_progress(open, reached, journal));
            pending.extend((lag.swept > reached || !lag.keys.is_empty()).then_some(feed));
            true
        });
        wake_at.into_iter().min()
    }

    fn readable(&self, available: &Availability) -> impl Iterator<Item = (FeedId, &Lag)> {
        self.lags.iter().map(|(feed, lag)| (*feed, lag)).filter(|(feed, _)| available.feeds.contains(feed))
    }
}

impl Lag {
    fn reached(&self, feed: FeedId, cache: &Cache) -> u64 {
        cache.table(feed).and_then(Table::version).unwrap_or_default().max(self.vouched)
    }

    fn prune(&mut self, reached: u64) {
        if self.keys.len() >= self.prune_at {
            self.keys.retain(|_, expected| expected.latest > reached);
            self.prune_at = self.keys.len() * 2;
        }
    }

    fn request_progress(&mut self, open: &mut Feed, reached: u64, journal: &Journal) -> Option<Time> {
        self.moved.take_if(|(to, at)| *to != reached || *at > journal.now || !open.is_current());
        let (_, since) = *self.moved.get_or_insert((reached, journal.now));
        match journal.now.since(since) {
            _ if !open.is_current() || self.proof.is_some() => None,
            still if still < BOOKMARK_AFTER => Some(since + BOOKMARK_AFTER),
            still if still < PROOF_AFTER => {
                open.request_bookmark(self.newest, since + PROOF_AFTER);
                Some(since + PROOF_AFTER)
            }
            _ => {
                open.want_fresh(journal.next);
                self.proof = Some((journal.next, self.newest));
                None
            }
        }
    }
}

/// Whether a change to or from this state can reach `table`.
pub(super) fn concerns(table: &Table, object: &Cached) -> bool {
    table.get(&object.envelope().key).is_some() || may_select(table, object)
}

fn may_select(table: &Table, object: &Cached) -> bool {
    let spec = &table.spec;
    let envelope = object.envelope();
    let lacks_fields = || {
        let body = object.decode::<Value>().ok().filter(|_| !object.feed.metadata_only);
        body.zip(spec.fields.parse::<FieldSelector>().ok())
            .is_some_and(|(body, fields)| !fields.for_resource(&spec.resource).matches(&body))
    };
    spec.covers(envelope.key.namespace())
        && spec.labels.parse::<Selector>().is_ok_and(|labels| labels.matches(envelope))
        && (spec.fields.is_empty() || !lacks_fields())
}

/// The version that `behind` must reach to agree with `ahead`, if it does not yet.
fn newest_lacked(ahead: &Table, behind: &Table) -> Option<u64> {
    // A feed that is listing is compared when it has finished.
    let reached = behind.version()?;
    let cursor = ahead.version().filter(|cursor| *cursor > reached)?;
    let mut only_behind = behind.objects().filter(|object| ahead.get(&object.envelope.key).is_none());
    // Nothing says when an object that a list left out was removed.
    if only_behind.any(|object| may_select(ahead, &behind.cached(object))) {
        return Some(cursor);
    }
    let newer = ahead.objects().filter(|object| object.envelope.version.number() > Some(reached));
    newer.filter(|object| concerns(behind, &ahead.cached(object))).filter_map(|it| it.envelope.version.number()).max()
}
