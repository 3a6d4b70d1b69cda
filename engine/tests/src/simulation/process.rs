//! The life of a process: it starts from the disk, takes calls, commits them together, and dies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use fastrand::Rng;
use warmlog_engine::cache::Indexer;
use warmlog_engine::controller::{Attempt, Definition, Relation, Route, Tuning};
use warmlog_engine::feed::{Reply, Request};
use warmlog_engine::health::Awaited;
use warmlog_engine::{Engine, State};
use warmlog_store::record::{ControllerSpec, EpochCause, FeedId, FeedSpec, ListenerSpec};
use warmlog_store::{Fold, Position, Record, Stamp, Time};

use super::cluster::{Cluster, Name, SECRET, name_of};
use super::connection::Connection;
use super::disk::{Disk, assert_keeps_secrets};
use super::follower::{Answers, FOLLOWER};
use super::model::{Call, Model, SWEEP_EVERY, Setup};
use super::reader::{READER, Seen};
use crate::world::{LISTENER, Never, PODS, SETS};
use crate::{resource, secs};

pub const CONTROLLER: &str = "sets";
/// The other feeds are numbered as their kinds are.
pub const POD_METADATA: usize = 4;

pub struct Simulation {
    pub rng: Rng,
    /// Out of four, how often a change and a fault are passed over. Calm seeds get to timers and long waits.
    pub calm: [u8; 2],
    /// The watch cache takes one in this many of its chances to catch up.
    pub lag: u8,
    pub now: Time,
    pub cluster: Cluster,
    pub specs: Vec<FeedSpec>,
    pub revision: Option<u8>,
    /// The term in the Lease, and whether it is this store's.
    pub lease: (i32, bool),
    /// The version of the last write that an attempt made.
    pub last_write: u64,
    pub run: Run,
    pub model: Model,
    pub seen: Seen,
    pub answers: Answers,
    disk: Disk,
    /// The state at the last commit.
    committed: State,
    /// What a power loss leaves.
    synced: (Disk, Model),
    pub trace: Vec<(Stamp, Record)>,
    pub commits: u64,
}

/// All that dies with the process.
pub struct Run {
    pub engine: Engine,
    /// Not yet committed, each with the last record before it.
    calls: VecDeque<(Position, Call)>,
    /// Empty until the run has declared its feeds.
    pub wires: Vec<Wire>,
    pub attempts: Vec<Running>,
    pub readers: Vec<Attempt>,
    pub is_leading: bool,
    pub is_stopping: bool,
    /// For each kind, a version that every attempt must have seen.
    pub floors: [u64; 2],
    /// The same for one key, from its own writes.
    pub written: BTreeMap<Name, u64>,
    /// The keys whose last attempt tried to write.
    pub writers: BTreeSet<Name>,
}

pub struct Running {
    pub attempt: Attempt,
    pub is_cut_off: bool,
}

pub struct Wire {
    pub id: FeedId,
    pub request: Request,
    pub connection: Connection,
    /// It has left the server, and has not reached the engine.
    pub reply: Option<Reply>,
    /// A request is not sent before the commit that led to it.
    pub is_committed: bool,
    /// Watches that ended since the feed last probed.
    pub ended_watches: u8,
}

impl Run {
    fn new(engine: Engine, floors: [u64; 2]) -> Self {
        let (calls, wires, attempts, written, writers) = Default::default();
        Self {
            engine,
            calls,
            wires,
            attempts,
            readers: Vec::new(),
            is_leading: false,
            is_stopping: false,
            floors,
            written,
            writers,
        }
    }
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = Time::default() + Duration::from_hours(500_000);
        let setup = Setup {
            sensitive: [rng.u8(..6) == 0, rng.u8(..6) == 0],
            encrypts: rng.bool(),
            handles_removals: rng.u8(..4) > 0,
            has_lease: rng.bool(),
            has_reader: rng.bool(),
            workers: rng.usize(1..=4),
            debounce: secs(if rng.u8(..4) == 0 { 2 } else { 0 }),
        };
        let spec =
            |resource, kind: usize| FeedSpec { resource, sensitive: setup.sensitive[kind], ..Default::default() };
        let mut specs = vec![spec(resource("apps", "v1", "Set"), SETS), spec(resource("", "v1", "Pod"), PODS)];
        if setup.has_reader {
            let plain = |kind| FeedSpec { resource: resource("", "v1", kind), ..FeedSpec::default() };
            specs.extend([plain("Config"), plain("Link"), FeedSpec { metadata_only: true, ..specs[PODS].clone() }]);
        }
        let engine = Engine::new(State::default(), Position::default(), now, rng.fork());
        let mut simulation = Self {
            calm: [rng.u8(..4), rng.u8(..4)],
            lag: rng.choice([1, 1, 4, 20]).unwrap(),
            rng,
            now,
            cluster: Cluster::new(),
            specs,
            revision: Some(0),
            lease: (0, false),
            last_write: 0,
            run: Run::new(engine, [0; 2]),
            model: Model::new(setup),
            seen: Seen::new(),
            answers: Answers::new(),
            disk: Disk::new(setup.encrypts),
            committed: State::default(),
            synced: (Disk::new(setup.encrypts), Model::new(setup)),
            trace: Vec::new(),
            commits: 0,
        };
        simulation.restart();
        simulation
    }

    /// Tells the model of a call that the engine is about to take. It counts once it is committed.
    pub fn note(&mut self, call: Call) {
        self.run.calls.push_back((self.run.engine.state().last.position, call));
    }

    /// kill -9, which loses the calls since the last commit.
    pub fn restart(&mut self) {
        let state = self.disk.restore();
        let restored = self.disk.stored_snapshot(&state);
        let live = self.disk.stored_snapshot(&self.committed);
        restored.iter().zip(&live).for_each(|(restored, live)| assert_eq!(restored, live, "a restore differs"));
        assert_eq!(restored.len(), live.len(), "a restore differs");
        self.model.take_call(Call::Boot);
        self.boot(state);
    }

    pub fn sync(&mut self) {
        self.synced = (self.disk.clone(), self.model.clone());
    }

    pub fn lose_power(&mut self) {
        let past = self.disk.next_position();
        (self.disk, self.model) = self.synced.clone();
        [Call::Boot, Call::LoseRecords(self.now)].into_iter().for_each(|call| self.model.take_call(call));
        let mut state = self.disk.restore();
        self.disk.begin_epoch(&mut state, self.now, past, EpochCause::PowerLoss);
        self.committed = state.clone();
        self.sync();
        self.boot(state);
    }

    fn boot(&mut self, state: State) {
        let mut engine = Engine::new(state, self.disk.next_position(), self.now, self.rng.fork());
        engine.set_encrypts(self.model.setup.encrypts);
        if self.model.setup.has_lease {
            engine.require_lease("ns/lease".into(), "this".into());
        }
        let cached = self.cluster.cached;
        // A takeover's consistent read stays owed, however often the process dies before it.
        let floors = [cached.max(self.run.floors[SETS]), cached.max(self.run.floors[PODS]).max(self.last_write)];
        self.run = Run::new(engine, floors);
        self.run.calls.push_back((Position::default(), Call::SetTime(self.now)));
    }

    /// Opens the feeds, which a real run does only after discovery.
    pub fn declare(&mut self, has_controller: bool) {
        let all = Vec::from_iter(self.specs.iter().map(|spec| self.run.engine.open_feed(spec.clone(), secs(300)).0));
        let ids = [all[SETS], all[PODS]];
        self.note(Call::Open(ids));
        self.run.wires = Vec::from_iter(all.iter().map(|&id| {
            let request = Request::Identify;
            let connection = Connection::default();
            Wire { id, request, connection, reply: None, is_committed: false, ended_watches: 0 }
        }));
        if has_controller {
            self.note(Call::Attach { revision: self.revision });
            self.run.engine.attach(self.definition(ids));
        }
        if has_controller && self.model.setup.has_reader {
            self.run.engine.attach(self.reader(&all));
            self.run.engine.attach(self.follower(&all));
        }
        let engine = &mut self.run.engine;
        engine
            .set_sensitive(self.specs.iter().filter(|spec| spec.sensitive).map(|spec| spec.resource.clone()).collect());
        engine.listen(LISTENER.into(), ListenerSpec { feeds: vec![ids[PODS]], backlog: 5 });
        engine.set_indexes(ids[PODS], vec![Indexer::new("spec", self.rng.u32(..2), |_| Ok(vec![SECRET.into()]))]);
        engine.declare(&all.into_iter().collect(), Awaited::default());
    }

    fn definition(&self, [sets, pods]: [FeedId; 2]) -> Definition {
        let Setup { handles_removals, workers, debounce, .. } = self.model.setup;
        let route = |feed, relation| Route { feeds: vec![feed], relation, filter: None };
        Definition {
            spec: ControllerSpec {
                name: CONTROLLER.into(),
                revision: self.revision.map(|revision| revision.to_string().into()),
                primary: vec![sets],
                owned: vec![pods],
                watched: Vec::new(),
                removals: handles_removals,
            },
            routes: vec![route(sets, Relation::Primary), route(pods, Relation::Owned)],
            reads: Vec::new(),
            follows: None,
            tuning: Tuning {
                workers: workers.try_into().unwrap(),
                debounce,
                // The model has no rate limits.
                key_rate: NonZeroU32::new(1000).unwrap(),
                sweep_every: SWEEP_EVERY,
                ..Tuning::default()
            },
            reconciler: Arc::new(Never),
            unserved: Vec::new(),
        }
    }

    /// The clock is read once for each commit.
    pub fn set_time(&mut self, now: Time) {
        self.commit();
        self.now = now;
        self.note(Call::SetTime(now));
        self.run.engine.set_time(now);
    }

    pub fn commit(&mut self) {
        let effects = self.run.engine.step();
        for record in effects.records {
            let stamp = self.disk.append(self.now, &record);
            self.trace.push((stamp, record.clone()));
            while let Some((_, call)) = self.run.calls.pop_front_if(|(after, _)| *after < stamp.position) {
                self.model.take_call(call);
            }
            self.check_secrets(&record);
            self.check_trigger_was_read(stamp.position, &record);
            self.model.take_record(&record, self.is_of_reader(&record));
        }
        mem::take(&mut self.run.calls).into_iter().for_each(|(_, call)| self.model.take_call(call));
        self.committed = self.run.engine.state().clone();
        self.commits += 1;

        self.check_cache(self.committed.cache());
        self.check_queue();
        self.check_idle_followers_are_current();
        for launch in effects.launches {
            if launch.attempt.controller.name == READER {
                self.launch_reader(launch.attempt);
                continue;
            }
            if launch.attempt.controller.name == FOLLOWER {
                self.launch_follower(launch.attempt);
                continue;
            }
            self.check_launch(&launch.attempt);
            self.run.writers.remove(&name_of(launch.attempt.key()));
            self.run.attempts.push(Running { attempt: launch.attempt, is_cut_off: false });
        }
        self.check_promptness(effects.wake_at);

        for wire in &mut self.run.wires {
            if effects.interrupt && matches!(wire.request, Request::Read | Request::Audit(_)) {
                wire.reply.get_or_insert(Reply::Events(Vec::new()));
            }
            wire.is_committed = true;
        }
        effects.new_epoch.into_iter().for_each(|cause| self.begin_epoch(cause));
        if effects.stopped {
            self.restart();
            self.commit();
        }
    }

    fn check_secrets(&self, record: &Record) {
        let is_plain = |feed| self.run.engine.state().cache.table(feed).is_some_and(|table| !table.spec.sensitive);
        if !matches!(record, Record::Put { feed, .. } | Record::Removed { feed, .. } if is_plain(*feed)) {
            assert_keeps_secrets(record, self.model.setup.sensitive);
        }
    }

    /// Whether it is about the reader or the follower, or a feed that only they have.
    fn is_of_reader(&self, record: &Record) -> bool {
        use Record::*;
        match record {
            ListStarted { feed, .. }
            | RepairStarted { feed, .. }
            | RefreshStarted { feed, .. }
            | Refreshed { feed, .. }
            | Listed { feed, .. }
            | Bookmark { feed, .. }
            | Put { feed, .. }
            | Removed { feed, .. } => !self.model.ids.unwrap().contains(feed),
            Swept { controller, .. } | AttemptStarted { controller, .. } | Shed { controller, .. } => {
                self.run.engine.state().controllers[controller].spec.name != CONTROLLER
            }
            _ => false,
        }
    }

    /// Only right after a commit.
    pub fn begin_epoch(&mut self, cause: EpochCause) {
        self.run.engine.begin_epoch(|state| {
            self.disk.begin_epoch(state, self.now, self.disk.next_position(), cause);
            self.committed = state.clone();
            self.disk.next_position()
        });
        self.model.take_call(Call::LoseRecords(self.now));
        self.sync();
    }

    /// Takes a snapshot, and deletes every record before it.
    pub fn apply_retention(&mut self) {
        self.committed.snapshot().for_each(|record| self.check_secrets(&record));
        self.disk.begin_generation(&self.committed);
        self.sync();
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if thread::panicking() {
            for (stamp, record) in &self.trace[self.trace.len().saturating_sub(40)..] {
                println!("{} {:?} {record:?}", stamp.position, stamp.time);
            }
            println!("{:?}", self.model);
        }
    }
}
