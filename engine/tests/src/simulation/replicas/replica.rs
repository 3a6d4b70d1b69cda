//! One replica: a store, and the process that runs on it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use warmlog_engine::controller::{Attempt, Definition, Relation, Route, Tuning};
use warmlog_engine::feed::Request;
use warmlog_engine::health::Awaited;
use warmlog_engine::lease::{LeaseRecord, Tenure};
use warmlog_engine::listener::Delivery;
use warmlog_engine::state::ControllerState;
use warmlog_engine::{Engine, State};
use warmlog_store::record::{ControllerSpec, EpochCause, FeedId, FeedSpec, ListenerSpec};
use warmlog_store::{Fold, Time};

use crate::simulation::checks::schedule_of;
use crate::simulation::cluster::{Name, name_of};
use crate::simulation::connection::Connection;
use crate::simulation::disk::Disk;
use crate::simulation::follower::followed_cache;
use crate::simulation::process::CONTROLLER;
use crate::simulation::schedule::Schedule;
use crate::world::{LISTENER, Never, PODS, SETS, as_stored};
use crate::{resource, secs};

/// What stays the same for all of a seed.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub has_links: bool,
    pub has_sensitive_sets: bool,
    pub encrypts: bool,
    /// Whether it follows its reads of Pods, in place of owning them.
    pub follows_reads: bool,
    pub workers: usize,
}

#[derive(Clone)]
pub struct Store {
    pub identity: String,
    pub disk: Disk,
    /// The UIDs of the removals that its own feed has shown it.
    pub removals: BTreeSet<u64>,
    /// The keys that were triggered here by hand, which no other replica's attempt answers.
    pub asked: BTreeSet<Name>,
    /// The same for a sweep, until one has begun here.
    pub is_sweep_asked: bool,
    /// It was seeded, and has not led since.
    pub is_seeded: bool,
}

/// All that dies with the process.
pub struct Process {
    pub engine: Engine,
    pub revision: Option<u8>,
    /// Empty until the run has declared its feeds.
    pub wires: Vec<Wire>,
    pub attempts: Vec<Attempt>,
    /// Those that ended with a tenure, and that the engine has not been told of.
    pub cut_off: Vec<Attempt>,
    /// What the listener has taken in, and has not confirmed.
    pub delivery: Option<Delivery>,
    pub tenure: Option<Tenure>,
    pub seen_lease: Option<LeaseRecord>,
    pub is_frozen: bool,
    /// It has taken calls since its last commit.
    pub is_dirty: bool,
}

pub struct Wire {
    pub id: FeedId,
    pub request: Request,
    pub connection: Connection,
    /// That of the server which it last reached.
    pub release: Option<u64>,
}

impl Setup {
    pub fn spec(&self, kind: usize) -> FeedSpec {
        let resource = if kind == SETS { resource("apps", "v1", "Set") } else { resource("", "v1", "Pod") };
        FeedSpec { resource, sensitive: kind == SETS && self.has_sensitive_sets, ..FeedSpec::default() }
    }
}

impl Store {
    pub fn empty(identity: String, setup: Setup) -> Self {
        let disk = Disk::new(setup.encrypts);
        Self {
            identity,
            disk,
            removals: BTreeSet::new(),
            asked: BTreeSet::new(),
            is_sweep_asked: false,
            is_seeded: false,
        }
    }

    /// `state` is that of the process on this store.
    pub fn seed(&self, state: &State, identity: String, setup: Setup, now: Time) -> Self {
        let mut copy = State::default();
        state.snapshot().for_each(|record| copy.apply(state.last, as_stored(record, setup.encrypts)));
        let mut seed = copy.into_seed(|spec| spec.sensitive).unwrap();
        let mut disk = Disk::new(setup.encrypts);
        disk.begin_epoch(&mut seed, now, state.last.position, EpochCause::Seeded);
        Self { identity, disk, is_seeded: true, ..self.clone() }
    }
}

impl Process {
    pub fn start(store: &Store, setup: Setup, revision: Option<u8>, now: Time, rng: Rng) -> Self {
        let mut engine = Engine::new(store.disk.restore(), store.disk.next_position(), now, rng);
        engine.set_encrypts(setup.encrypts);
        engine.require_lease("ns/lease".into(), store.identity.clone());
        engine.share_listener(LISTENER.into());
        Self {
            engine,
            revision,
            wires: Vec::new(),
            attempts: Vec::new(),
            cut_off: Vec::new(),
            delivery: None,
            tenure: None,
            seen_lease: None,
            is_frozen: false,
            is_dirty: true,
        }
    }

    /// Opens the feeds, which a real run does only after discovery.
    pub fn declare(&mut self, setup: Setup) {
        let ids = [SETS, PODS].map(|kind| self.engine.open_feed(setup.spec(kind), secs(300)).0);
        self.wires = ids
            .map(|id| Wire { id, request: Request::Identify, connection: Connection::default(), release: None })
            .into();
        let route = |kind: usize, relation| Route { feeds: vec![ids[kind]], relation, filter: None };
        let owned = Vec::from_iter((!setup.follows_reads).then_some(PODS));
        self.engine.attach(Definition {
            spec: ControllerSpec {
                name: CONTROLLER.into(),
                revision: self.revision.map(|revision| revision.to_string().into()),
                primary: vec![ids[SETS]],
                owned: owned.iter().map(|kind| ids[*kind]).collect(),
                watched: Vec::new(),
                removals: true,
            },
            routes: [route(SETS, Relation::Primary)]
                .into_iter()
                .chain(owned.iter().map(|kind| route(*kind, Relation::Owned)))
                .collect(),
            reads: vec![ids[PODS]],
            follows: setup.follows_reads.then(|| [followed_cache(PODS, ids[PODS])].into()),
            tuning: Tuning {
                workers: setup.workers.try_into().unwrap(),
                // A rate limit or a periodic sweep would hide what a takeover does.
                key_rate: NonZeroU32::new(1000).unwrap(),
                sweep_every: Duration::from_hours(10_000),
                ..Tuning::default()
            },
            reconciler: Arc::new(Never),
            unserved: Vec::new(),
        });
        self.engine.listen(LISTENER.into(), ListenerSpec { feeds: vec![ids[PODS]], backlog: 8 });
        self.engine.declare(&ids.into(), Awaited::default());
    }

    pub fn is_leading(&self) -> bool {
        self.tenure.as_ref().is_some_and(|tenure| !tenure.has_lapsed())
    }

    pub fn controller(&self) -> Option<&ControllerState> {
        self.engine.state().controllers.values().next()
    }

    pub fn queue(&self) -> BTreeMap<Name, Schedule> {
        let work = self.controller().into_iter().flat_map(|controller| controller.queue.iter());
        work.map(|(key, work)| (name_of(key), schedule_of(work))).collect()
    }

    pub fn queued_removals(&self) -> Vec<u64> {
        self.queue().into_values().flat_map(|schedule| schedule.removals).map(|(uid, _)| uid).collect()
    }
}
