//! The replicas, the cluster and the clocks, and the calls that a process takes by itself.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{array, mem, thread};

use fastrand::Rng;
use warmlog_engine::Engine;
use warmlog_engine::cache::Cached;
use warmlog_engine::controller::{Action, Attempt, Failure};
use warmlog_engine::feed::{Reply, Request};
use warmlog_engine::lease::{LeaseRecord, Tenure};
use warmlog_engine::listener::Content;
use warmlog_store::record::{EpochCause, SweepReason};
use warmlog_store::{Record, Stamp, Time};

use super::link::Link;
use super::model::{Input, Model};
use super::replica::{Process, Setup, Store};
use crate::secs;
use crate::simulation::checks::objects_of;
use crate::simulation::cluster::{Cluster, Object, default_of, key, name_of, uid_of};
use crate::simulation::connection::Scope;
use crate::simulation::schedule::Ending;
use crate::world::{LISTENER, PODS, SETS};

pub const REPLICAS: usize = 3;

pub struct Fleet {
    pub rng: Rng,
    pub setup: Setup,
    /// Out of four, how often a change and a fault are passed over.
    pub calm: [u8; 2],
    /// The true time, which no replica knows.
    pub elapsed: Duration,
    pub cluster: Cluster,
    pub lease: LeaseRecord,
    /// That of the processes which start from now on.
    pub revision: Option<u8>,
    pub replicas: [Replica; REPLICAS],
    /// By the replica that asks, and then the one that answers.
    pub links: BTreeMap<(usize, usize), Link>,
    pub model: Model,
    pub trace: Vec<(usize, Stamp, Record)>,
    pub reached: BTreeMap<&'static str, u64>,
}

pub struct Replica {
    pub store: Store,
    /// What a power loss leaves.
    pub synced: Store,
    pub process: Process,
    /// What its clock showed when the seed began.
    pub clock: Time,
    /// Each feed takes one in this many of its chances.
    pub lag: [u8; 2],
}

impl Fleet {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setup = Setup {
            has_links: rng.u8(..4) > 0,
            has_sensitive_sets: rng.u8(..8) == 0,
            encrypts: rng.bool(),
            follows_reads: rng.bool(),
            workers: rng.usize(1..=4),
        };
        let replicas = array::from_fn(|at| {
            let store = Store::empty(format!("replica-{at}"), setup);
            let clock = Time::default() + Duration::from_hours(500_000) + secs(rng.u64(..2) * rng.u64(..5000));
            let process = Process::start(&store, setup, Some(0), clock, rng.fork());
            Replica { synced: store.clone(), store, process, clock, lag: [1, rng.u8(1..4)] }
        });
        Self {
            calm: [rng.u8(..4), rng.u8(..4)],
            rng,
            setup,
            elapsed: Duration::ZERO,
            cluster: Cluster::new(),
            lease: LeaseRecord { uid: "lease".into(), ..LeaseRecord::default() },
            revision: Some(0),
            replicas,
            links: BTreeMap::new(),
            model: Model::new(setup.follows_reads),
            trace: Vec::new(),
            reached: BTreeMap::new(),
        }
    }

    pub fn reach(&mut self, case: &'static str) {
        *self.reached.entry(case).or_default() += 1;
    }

    pub fn now(&self, at: usize) -> Time {
        self.replicas[at].clock + self.elapsed
    }

    pub fn process(&self, at: usize) -> &Process {
        &self.replicas[at].process
    }

    pub fn leader(&self) -> Option<usize> {
        (0..REPLICAS).find(|at| self.process(*at).is_leading())
    }

    /// For one call. The clock is read once for each commit.
    pub fn engine(&mut self, at: usize) -> &mut Engine {
        let now = self.now(at);
        if self.process(at).engine.now() != now {
            self.commit(at);
            self.replicas[at].process.engine.set_time(now);
        }
        let process = &mut self.replicas[at].process;
        process.is_dirty = true;
        &mut process.engine
    }

    pub fn commit(&mut self, at: usize) {
        let Replica { store, process, .. } = &mut self.replicas[at];
        if !mem::take(&mut process.is_dirty) {
            return;
        }
        if process.engine.tenure().is_some_and(Tenure::has_lapsed) {
            process.engine.step_down();
        }
        let effects = process.engine.step();
        let first = self.trace.len();
        for record in effects.records {
            if let Record::Removed { feed, object } = &record
                && *feed == process.wires[SETS].id
            {
                store.removals.insert(uid_of(&object.envelope));
            }
            match &record {
                Record::Swept { .. } => store.is_sweep_asked = false,
                Record::ControllerSaved { progress, .. } => {
                    store.is_sweep_asked |= progress.owed_sweep == Some(SweepReason::Admin)
                }
                _ => {}
            }
            self.trace.push((at, store.disk.append(process.engine.now(), &record), record));
        }
        if self.trace.len() > first {
            self.note_cases(first);
            self.check_removals(at);
        }
        effects.launches.into_iter().for_each(|launch| self.launch(at, launch.attempt));
        for kind in (0..self.process(at).wires.len()).filter(|_| effects.interrupt) {
            if matches!(self.process(at).wires[kind].request, Request::Read | Request::Audit(_)) {
                self.advance(at, kind, Reply::Events(Vec::new()));
            }
        }
        self.commit(at);
    }

    fn note_cases(&mut self, first: usize) {
        for (_, _, record) in &self.trace[first..] {
            let case = match record {
                Record::RepairStarted { .. } => "repair",
                Record::Swept { reason: SweepReason::TookOver, .. } => "takeover with a sweep",
                Record::ReadSetSaved { .. }
                    if self.trace[first..].iter().any(|it| it.2.kind() == "ControllerSaved") =>
                {
                    "read set taken over"
                }
                Record::RefreshStarted { .. } => "upgrade",
                Record::RoleChanged { took_over: true, .. } => "takeover",
                _ => continue,
            };
            *self.reached.entry(case).or_default() += 1;
        }
    }

    /// A replica keeps each removal that it has seen until some leader has finished with it.
    fn check_removals(&self, at: usize) {
        let queued = self.process(at).queued_removals();
        for uid in self.replicas[at].store.removals.difference(&self.model.delivered) {
            assert!(queued.contains(uid), "replica {at} forgot the removal of {uid}, which was never delivered");
        }
    }

    fn launch(&mut self, at: usize, attempt: Attempt) {
        let Replica { store, process, .. } = &mut self.replicas[at];
        let name = name_of(attempt.key());
        assert!(process.is_leading(), "{name} ran on replica {at}, which does not lead");
        let tables = [SETS, PODS].map(|kind| attempt.view.table(process.wires[kind].id).unwrap());
        let default = |kind: usize, name| default_of(tables[kind].get(&key(name)).unwrap().envelope());
        let input = match attempt.departure {
            Some(_) => Input::Removal { uid: uid_of(attempt.object.envelope()) },
            None => {
                let objects = tables.map(objects_of);
                for lookup in self.model.lookups(name, objects.each_ref()) {
                    attempt.ticket.reads.follow(|| lookup.as_read());
                    attempt.ticket.reads.admit(process.wires[PODS].id);
                }
                self.model.input(name, process.revision, objects.each_ref(), default)
            }
        };
        store.is_seeded = false;
        self.model.start(name, input);
        process.attempts.push(attempt);
    }

    pub fn end_attempt(&mut self, at: usize, index: usize, ending: Ending) {
        let attempt = self.replicas[at].process.attempts.remove(index);
        self.model.end(name_of(attempt.key()), if attempt.ticket.reads.must_wait() { Ending::CutOff } else { ending });
        let result = match ending {
            Ending::Success => Ok(Action::await_change()),
            Ending::Requeue(delay) => Ok(Action::requeue(delay)),
            Ending::Failure => Err(Failure::new("no")),
            Ending::FailureUntil(delay) => Err(Failure::new("no").then(Action::requeue(delay))),
            Ending::TerminalFailure => Err(Failure::new("no").then(Action::await_change())),
            Ending::Crash | Ending::CutOff => return self.engine(at).abandon(&attempt.ticket),
        };
        self.engine(at).finish(&attempt.ticket, result);
    }

    /// The tenure ends, and its attempts with it, whatever the engine is doing.
    pub fn lapse(&mut self, at: usize) {
        let process = &mut self.replicas[at].process;
        process.tenure.iter().for_each(Tenure::end);
        process.is_dirty = true;
        for attempt in process.attempts.drain(..) {
            self.model.end(name_of(attempt.key()), Ending::CutOff);
            process.cut_off.push(attempt);
        }
    }

    pub fn abandon_attempts(&mut self, at: usize) {
        for attempt in mem::take(&mut self.replicas[at].process.cut_off) {
            self.engine(at).abandon(&attempt.ticket);
        }
    }

    /// kill -9, which loses the calls since the last commit. The next process does nothing until it is thawed.
    pub fn kill(&mut self, at: usize) {
        self.lapse(at);
        self.cut_links(at);
        let now = self.now(at);
        let Replica { store, process, .. } = &mut self.replicas[at];
        *process = Process::start(store, self.setup, self.revision, now, self.rng.fork());
        process.is_frozen = true;
    }

    pub fn lose_power(&mut self, at: usize) {
        let Replica { store, synced, .. } = &self.replicas[at];
        let mut store_after = synced.clone();
        let mut state = store_after.disk.restore();
        store_after.disk.begin_epoch(&mut state, self.now(at), store.disk.next_position(), EpochCause::PowerLoss);
        self.reach("power loss");
        self.restart_on(at, store_after);
    }

    /// The replica comes back with another store, which is empty or is seeded from `peer`.
    pub fn replace(&mut self, at: usize, peer: Option<usize>) {
        let identity = format!("replica-{at}-{}", self.rng.u64(..));
        peer.into_iter().for_each(|peer| self.commit(peer));
        let store = match peer.map(|peer| &self.replicas[peer]) {
            Some(peer) => peer.store.seed(peer.process.engine.state(), identity, self.setup, self.now(at)),
            None => Store::empty(identity, self.setup),
        };
        self.reach(if peer.is_some() { "seeded store" } else { "empty store" });
        self.restart_on(at, store);
    }

    fn restart_on(&mut self, at: usize, store: Store) {
        self.replicas[at].synced = store.clone();
        self.replicas[at].store = store;
        self.kill(at);
    }

    pub fn declare(&mut self, at: usize) {
        if self.process(at).wires.is_empty() {
            self.engine(at);
            self.replicas[at].process.declare(self.setup);
        }
    }

    /// Takes a feed's request to the server, and the reply back. Returns false if the server has nothing to say.
    pub fn exchange(&mut self, at: usize, kind: usize) -> bool {
        self.commit(at);
        let scope = Scope { cluster: &self.cluster, kind, spec: &self.setup.spec(kind) };
        let wire = &mut self.replicas[at].process.wires[kind];
        let Some(reply) = wire.connection.answer(&scope, &wire.request, &mut self.rng) else { return false };
        if matches!(reply, Reply::Ended) {
            self.elapsed += secs(3);
        }
        self.reply(at, kind, reply);
        true
    }

    pub fn reply(&mut self, at: usize, kind: usize, reply: Reply) {
        let now = self.now(at);
        // Its callers have just committed, and another commit could interrupt the request that this answers.
        self.replicas[at].process.engine.set_time(now);
        self.advance(at, kind, reply);
    }

    fn advance(&mut self, at: usize, kind: usize, reply: Reply) {
        let process = &mut self.replicas[at].process;
        let wire = &mut process.wires[kind];
        if let Reply::Identified(identity) = &reply {
            wire.release = identity.schema.server.parse().ok();
        }
        wire.connection.take_reply(&reply);
        wire.request = process.engine.advance(wire.id, reply).unwrap().request;
        wire.connection.take_request(&wire.request);
        process.is_dirty = true;
    }

    /// The listener confirms what it last had, and takes what comes next. Returns false if nothing does.
    pub fn listen(&mut self, at: usize) -> bool {
        self.commit(at);
        let done = self.replicas[at].process.delivery.take().map(|delivery| delivery.position);
        let delivery = self.engine(at).deliver(&LISTENER.into(), done);
        self.commit(at);
        let Some(delivery) = delivery else { return false };
        assert!(self.process(at).is_leading(), "the listener ran on replica {at}, which does not lead");
        let entry = |pod: &Cached| (name_of(&pod.envelope().key), Object::of(pod.envelope()));
        match &delivery.content {
            Content::Reset(pods) => {
                self.model.heard = pods.iter().map(entry).collect();
                self.reach("listener reset");
            }
            Content::Put { new, .. } => self.model.heard.extend([entry(new)]),
            Content::Removed(last) => _ = self.model.heard.remove(&entry(last).0),
        }
        self.replicas[at].process.delivery = Some(delivery);
        true
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if thread::panicking() {
            for (at, stamp, record) in &self.trace[self.trace.len().saturating_sub(300)..] {
                println!("replica {at}: {} {:?} {record:?}", stamp.position, stamp.time);
            }
            println!("{:?}\n{:?}\n{:?}", self.setup, self.lease, self.model);
        }
    }
}
