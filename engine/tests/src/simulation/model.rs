//! The reference model: what the store must hold, given the calls that were committed.
//!
//! Of the records it takes only what the engine is free to choose, such as when to list or which key to run, and it
//! asserts that each choice had a cause. Triggers, outcomes and timers it works out for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use warmlog_store::record::{FeedId, Lane, ListReason};
use warmlog_store::{Envelope, Record, Time};

use super::cluster::{Name, Object, Objects, default_of, name_of};
use super::lookups::Followed;
use super::schedule::{Ending, Schedule};
use crate::world::{PODS, SETS};

pub const SWEEP_EVERY: Duration = Duration::from_hours(10);

/// What stays the same for all of a seed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub sensitive: [bool; 2],
    pub encrypts: bool,
    pub handles_removals: bool,
    pub has_lease: bool,
    pub has_reader: bool,
    pub workers: usize,
    pub debounce: Duration,
}

/// Something that the engine was told.
#[derive(Debug)]
pub enum Call {
    Boot,
    SetTime(Time),
    LoseRecords(Time),
    Open([FeedId; 2]),
    Attach { revision: Option<u8> },
    Identify { kind: usize, cluster: u64, release: u64 },
    Excuse(usize, ListReason),
    End(Name, Ending),
    Trigger(Name),
    Retry(Name),
    RetryAll,
    Sweep,
    Pause(bool),
    Relist(usize),
    Lead { after: Option<i32>, term: i32 },
    SeeLeader,
    HearAll(Objects),
    Hear(Name, Option<Object>, Option<Object>),
}

#[derive(Clone, Debug, Default)]
pub struct Feed {
    pub objects: Objects,
    defaults: BTreeMap<Name, u64>,
    pub cursor: Option<u64>,
    /// The cursor, or during a list the one that it began at.
    pub last_cursor: u64,
    /// The server's release at the last whole list.
    pub release: Option<u64>,
    is_list_asked: bool,
    /// It has reached another release than that since its bodies were last compared.
    has_met_other_release: bool,
    is_repairing: bool,
    may_be_rewound: bool,
    /// The reasons that it has to list.
    excuses: BTreeSet<ListReason>,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub setup: Setup,
    pub now: Time,
    last_record: Time,
    pub ids: Option<[FeedId; 2]>,
    pub cluster: Option<u64>,
    pub feeds: [Feed; 2],
    pub keys: BTreeMap<Name, Schedule>,
    pub is_attached: bool,
    pub is_paused: bool,
    revision: Option<u8>,
    is_sweep_owed: bool,
    last_sweep: Time,
    term: Option<i32>,
    follows_leader: bool,
    /// The Pods, as the listener makes them out.
    pub heard: Objects,
    pub followed: Followed,
}

impl Model {
    pub fn new(setup: Setup) -> Self {
        Self { setup, ..Self::default() }
    }

    pub fn take_call(&mut self, call: Call) {
        let now = self.now;
        match call {
            Call::Boot => self.boot(),
            Call::SetTime(time) => self.set_time(time),
            // An epoch begins with a record of its own. Small steps of the clock since the one before count as one.
            Call::LoseRecords(time) => {
                self.now = self.last_record;
                self.set_time(time);
                self.is_sweep_owed = true;
                self.last_record = time;
            }
            Call::Open(ids) => self.ids = Some(ids),
            Call::Attach { revision } => {
                self.is_sweep_owed |= revision.is_none() || revision != self.revision;
                self.end_all(Ending::Crash);
                if revision.is_some() && revision != self.revision {
                    self.retry_all();
                }
                self.revision = revision;
                self.is_attached = true;
            }
            Call::Identify { kind, cluster, release } => self.identify(kind, cluster, release),
            Call::Excuse(kind, reason) => _ = self.feeds.get_mut(kind).map(|feed| feed.excuses.insert(reason)),
            Call::End(name, ending) => self.key(name).end(ending, now),
            Call::Trigger(name) => self.trigger(name),
            Call::Retry(name) => self.key(name).retry(now),
            Call::RetryAll => self.retry_all(),
            Call::Sweep => self.is_sweep_owed = true,
            Call::Pause(paused) => self.is_paused = paused,
            Call::Relist(kind) => {
                self.feeds[kind].is_list_asked = true;
                self.feeds[kind].excuses.insert(ListReason::Asked);
            }
            Call::Lead { after, term } => {
                self.is_sweep_owed |= after.is_none() || after != self.term;
                self.term = Some(term);
                self.follows_leader = false;
            }
            Call::SeeLeader => (self.term, self.follows_leader) = (None, true),
            Call::HearAll(pods) => self.heard = pods,
            Call::Hear(name, last, None) => {
                assert_eq!(self.heard.remove(&name).map(|pod| pod.uid), last.map(|pod| pod.uid), "a wrong removal")
            }
            Call::Hear(name, old, Some(new)) => assert_eq!(self.heard.insert(name, new), old, "a change was skipped"),
        }
    }

    pub fn take_record(&mut self, record: &Record, is_of_reader: bool) {
        let now = self.now;
        let ids = self.ids;
        let kind = |feed: &FeedId| ids.unwrap().iter().position(|id| id == feed).unwrap();
        self.last_record = now;
        match record {
            _ if is_of_reader => {}
            Record::ListStarted { feed, reason } | Record::RepairStarted { feed, reason } => {
                let feed = &mut self.feeds[kind(feed)];
                assert!(feed.excuses.contains(reason), "a list for {reason:?}, with only {:?}", feed.excuses);
                let is_list = matches!(record, Record::ListStarted { .. });
                let needs_bodies = feed.release.is_none() || feed.is_list_asked;
                let is_gap = matches!(reason, ListReason::Gap | ListReason::Unproven | ListReason::Unfinished);
                assert!(!is_list || !is_gap || needs_bodies, "a full list where a repair would do");
                feed.may_be_rewound |= *reason == ListReason::Rewound;
                feed.is_repairing = !is_list;
                feed.cursor = None;
            }
            Record::Listed { feed, cursor, schema } => {
                let feed = &mut self.feeds[kind(feed)];
                self.is_sweep_owed |= feed.release.replace(schema.server.parse().unwrap()).is_none();
                feed.cursor = cursor.number();
                feed.is_list_asked &= feed.is_repairing;
                feed.excuses.retain(|reason| *reason == ListReason::Asked && feed.is_list_asked);
            }
            Record::RefreshStarted { feed, reason } => {
                let feed = &self.feeds[kind(feed)];
                let has_cause = feed.has_met_other_release || (*reason == ListReason::Rewound && feed.may_be_rewound);
                assert!(has_cause, "bodies were compared for {reason:?}");
            }
            Record::Refreshed { feed, schema, .. } => {
                let feed = &mut self.feeds[kind(feed)];
                let release = schema.server.parse().ok();
                feed.has_met_other_release = std::mem::replace(&mut feed.release, release) != release;
            }
            Record::Bookmark { feed, cursor } => self.feeds[kind(feed)].cursor = cursor.number(),
            Record::Put { feed, object } | Record::Removed { feed, object } => {
                let exists = matches!(record, Record::Put { .. });
                self.change(kind(feed), &object.envelope, exists);
            }
            Record::Swept { reason, .. } => {
                assert!(self.is_sweep_due(), "settled work was swept, for {reason:?}");
                self.is_sweep_owed = false;
                self.last_sweep = now;
                self.feeds[SETS]
                    .objects
                    .keys()
                    .for_each(|name| self.keys.entry(*name).or_default().live.is_swept = true);
            }
            Record::AttemptStarted { key, lane, .. } => self.start(name_of(key), *lane),
            Record::Shed { .. } => {
                assert!(self.follows_leader, "work was shed with no leader to do it");
                self.keys.values_mut().for_each(|schedule| schedule.shed(now));
            }
            Record::Stopped {} if self.is_attached => self.end_all(Ending::CutOff),
            _ => {}
        }
        self.feeds.iter_mut().for_each(|feed| feed.last_cursor = feed.cursor.unwrap_or(feed.last_cursor));
    }

    pub fn is_sweep_due(&self) -> bool {
        self.is_sweep_owed || self.now.since(self.last_sweep) >= SWEEP_EVERY
    }

    fn key(&mut self, name: Name) -> &mut Schedule {
        self.keys.entry(name).or_default()
    }

    /// The last record is all that a new process knows of the clock.
    fn boot(&mut self) {
        self.now = self.last_record;
        self.is_attached = false;
        self.follows_leader = false;
        for (feed, is_sensitive) in self.feeds.iter_mut().zip(self.setup.sensitive) {
            let causes = [
                (feed.release.is_none(), ListReason::FirstUse),
                (feed.cursor.is_none(), ListReason::Unfinished),
                (feed.is_list_asked, ListReason::Asked),
                (is_sensitive && !self.setup.encrypts, ListReason::Sensitive),
            ];
            feed.excuses = causes.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect();
        }
    }

    fn set_time(&mut self, time: Time) {
        let by = std::mem::replace(&mut self.now, time).since(time);
        if by > Duration::from_secs(1) {
            self.keys.values_mut().for_each(|schedule| schedule.set_back(by));
            self.last_sweep = self.last_sweep - by;
        }
    }

    fn identify(&mut self, kind: usize, cluster: u64, release: u64) {
        if self.cluster.replace(cluster).is_some_and(|known| known != cluster) {
            let void = Feed { excuses: [ListReason::OtherCluster].into(), ..Feed::default() };
            self.feeds = [void.clone(), void];
            self.keys = BTreeMap::new();
        }
        if self.feeds.get(kind).and_then(|feed| feed.release).is_some_and(|listed| listed != release) {
            self.feeds[kind].has_met_other_release = true;
        }
    }

    fn change(&mut self, kind: usize, envelope: &Envelope, exists: bool) {
        let name = name_of(&envelope.key);
        let object = Object::of(envelope);
        let feed = &mut self.feeds[kind];
        let has_new_default = feed.defaults.insert(name, default_of(envelope)) != Some(default_of(envelope));
        let old = if exists { feed.objects.insert(name, object) } else { feed.objects.remove(&name) };
        assert!(old.map_or(exists, |old| old.uid == object.uid), "{old:?} is not the predecessor of {object:?}");
        if exists && old == Some(object) {
            assert!(has_new_default, "{object:?} was logged twice");
        } else {
            feed.cursor = feed.cursor.map(|_| object.version);
        }
        let has_changed = has_new_default || old.is_none_or(|old| old.content != object.content);
        let is_news = !exists || (feed.release.is_some() && has_changed);

        self.is_sweep_owed |= !self.is_attached;
        if kind == SETS && !exists {
            let handled = (self.is_attached && self.setup.handles_removals).then_some(object.uid);
            let now = self.now;
            self.key(name).remove(handled, now);
        } else if is_news && self.is_attached {
            let keys = if kind == PODS { [old.and_then(|old| old.owner), object.owner] } else { [Some(name), None] };
            keys.into_iter().flatten().for_each(|name| self.trigger(name));
        }
    }

    fn trigger(&mut self, name: Name) {
        if self.feeds[SETS].objects.contains_key(&name) {
            let changed = &mut self.keys.entry(name).or_default().live.changed;
            *changed = changed.filter(|_| !self.follows_leader).or(Some(self.now));
        }
    }

    fn start(&mut self, name: Name, lane: Lane) {
        assert!(!self.is_paused, "{name} ran while its controller was paused");
        assert!(!self.is_sweep_due(), "{name} ran, and a sweep that was owed did not begin");
        let now = self.now;
        let debounce = self.setup.debounce;
        let schedule = self.key(name);
        assert!(schedule.running.is_none(), "{name} runs twice at once");
        let has_cause = schedule.next().opens(lane, debounce).is_some_and(|at| at <= now);
        assert!(has_cause, "{name} ran from {lane:?} at {now:?} with no cause: {schedule:?}");
        schedule.start(lane, now);
    }

    fn retry_all(&mut self) {
        let failing = self.keys.values_mut().filter(|key| key.running.is_none() && key.next().failures > 0);
        failing.for_each(|key| key.retry(self.now));
    }

    fn end_all(&mut self, ending: Ending) {
        self.keys.values_mut().for_each(|schedule| schedule.end(ending, self.now));
    }
}
