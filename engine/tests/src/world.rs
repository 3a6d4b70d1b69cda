//! A controller for Sets that owns Pods, with the server, the disk and the clock around it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use warmlog_engine::cache::{Indexer, Table};
use warmlog_engine::controller::*;
use warmlog_engine::feed::{NextRequest, Reply, Request};
use warmlog_engine::health::Awaited;
use warmlog_engine::lease::{LeaseRecord, Tenure, Term};
use warmlog_engine::{Engine, LeaseObservation, State};
use warmlog_store::record::{ControllerSpec, FeedId, FeedSpec, ListReason, ListenerSpec, Work};
use warmlog_store::{Body, Fold, IndexValues, Key, Position, Record, Stamp, Time};

use crate::server::{Connection, Server};
use crate::{resource, secs};

pub const SETS: usize = 0;
pub const PODS: usize = 1;
/// It follows Pods, with a short backlog.
pub const LISTENER: &str = "pods";

pub struct World {
    pub server: Server,
    pub specs: [FeedSpec; 2],
    /// `None` runs the feeds alone.
    pub controller: Option<ControllerSpec>,
    pub tuning: Tuning,
    /// What Pods are to the controller.
    pub relation: Relation,
    pub filter: Option<Filter>,
    /// Those of Pods.
    pub indexers: Vec<Indexer>,
    /// With it, the controller runs only after [`World::lead`].
    pub has_lease: bool,
    /// Its name in the Lease.
    pub identity: &'static str,
    /// Whether the disk keeps sensitive bodies.
    pub encrypts: bool,
    pub now: Time,
    pub engine: Engine,
    pub feeds: Vec<Wire>,
    /// Attempts that have started and not ended.
    pub running: Vec<Launch>,
    pub wake_at: Option<Time>,
    pub stopped: bool,
    /// Everything that was committed.
    pub log: Vec<(Stamp, Record)>,
}

pub struct Wire {
    pub id: FeedId,
    pub next: NextRequest,
    connection: Connection,
}

/// The tests end attempts themselves.
pub struct Never;

impl Reconciler for Never {
    fn reconcile(&self, _: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(std::future::pending())
    }
}

pub fn key(name: &str) -> Key {
    Key::new(Some("ns"), name)
}

pub fn own_term(number: i32) -> Term {
    Term { holder: "this".into(), lease: "uid".into(), number }
}

pub fn led_by_another() -> LeaseObservation {
    let record = LeaseRecord { uid: "uid".into(), holder: "other".into(), ..LeaseRecord::default() };
    LeaseObservation { record: Some(record), is_led_by_another: true, error: None }
}

pub fn ok() -> Result<Action, Failure> {
    Ok(Action::await_change())
}

pub fn failure() -> Result<Action, Failure> {
    Err(Failure::new("no").with_detail("because"))
}

impl World {
    /// Nothing has started yet.
    pub fn new() -> Self {
        let now = Time::default() + Duration::from_hours(500_000);
        let spec = |resource| FeedSpec { resource, ..FeedSpec::default() };
        let mut server = Server::default();
        server.cluster = "one";
        server.version = 10;
        Self {
            server,
            specs: [spec(resource("apps", "v1", "Set")), spec(resource("", "v1", "Pod"))],
            controller: Some(ControllerSpec {
                name: "sets".into(),
                revision: Some("1".into()),
                ..ControllerSpec::default()
            }),
            tuning: Tuning::default(),
            relation: Relation::Owned,
            filter: None,
            indexers: Vec::new(),
            has_lease: false,
            identity: "this",
            encrypts: false,
            now,
            engine: Engine::new(State::default(), Position::default(), now, Rng::with_seed(0)),
            feeds: Vec::new(),
            running: Vec::new(),
            wake_at: None,
            stopped: false,
            log: Vec::new(),
        }
    }

    /// Running, with these Sets, a Pod `<name>-0` for each, and nothing due.
    pub fn settled(names: &[&str]) -> Self {
        Self::new().settle_with(names)
    }

    pub fn settle_with(mut self, names: &[&str]) -> Self {
        for name in names {
            self.touch(name);
            self.put_pod(&format!("{name}-0"), name);
        }
        self.restart();
        assert_eq!(self.succeed_all(), names);
        self.pass(secs(2));
        self
    }

    pub fn touch(&mut self, name: &str) {
        let mark = self.server.version;
        self.server.edit("Set", &key(name), |set| set["spec"] = mark.into());
    }

    pub fn put_pod(&mut self, name: &str, owner: &str) {
        let uid =
            self.server.objects("Set").get(&key(owner)).map_or(json!("gone"), |set| set["metadata"]["uid"].clone());
        self.put_pod_with(name, json!([{"apiVersion": "apps/v1", "kind": "Set", "name": owner, "uid": uid}]));
    }

    pub fn put_pod_with(&mut self, name: &str, owners: Value) {
        let mark = self.server.version;
        self.server
            .edit("Pod", &key(name), |pod| (pod["metadata"]["ownerReferences"], pod["spec"]) = (owners, mark.into()));
    }

    /// The fold of the log, by way of a snapshot in the middle of it.
    pub fn restored(&self) -> State {
        let (early, late) = self.log.split_at(self.log.len() / 2);
        let mut before = State::default();
        let mut state = State::default();
        early.iter().for_each(|(stamp, record)| before.apply(*stamp, as_stored(record.clone(), self.encrypts)));
        before.snapshot().for_each(|record| state.apply(before.last, record));
        late.iter().for_each(|(stamp, record)| state.apply(*stamp, as_stored(record.clone(), self.encrypts)));
        state
    }

    /// Starts from the log, as after kill -9. The run has not said what it wants yet.
    pub fn boot_bare(&mut self) {
        let next = self.log.last().map_or(Position::default(), |(stamp, _)| stamp.position).next();
        self.engine = Engine::new(self.restored(), next, self.now, Rng::with_seed(0));
        self.engine.set_encrypts(self.encrypts);
        if self.has_lease {
            self.engine.require_lease("ns/lease".into(), self.identity.into());
        }
        self.running.clear();
        self.feeds.clear();
    }

    /// The same, with feeds that have not asked anything yet.
    pub fn boot(&mut self) {
        self.boot_bare();
        self.feeds = Vec::from(self.specs.clone().map(|spec| {
            let (id, opening) = self.engine.open_feed(spec, secs(300));
            Wire { id, next: opening.unwrap().next, connection: Connection::default() }
        }));
        if let Some(spec) = self.controller.clone() {
            let spec = ControllerSpec { primary: vec![self.feeds[SETS].id], owned: vec![self.feeds[PODS].id], ..spec };
            let route = |feed: usize, relation| Route {
                feeds: vec![self.feeds[feed].id],
                relation,
                filter: self.filter.clone(),
            };
            let routes = vec![route(SETS, Relation::Primary), route(PODS, self.relation.clone())];
            self.engine.attach(Definition {
                spec,
                routes,
                reads: Vec::new(),
                follows: None,
                tuning: self.tuning,
                reconciler: Arc::new(Never),
                unserved: Vec::new(),
            });
        }
        self.engine.listen(LISTENER.into(), ListenerSpec { feeds: vec![self.feeds[PODS].id], backlog: 5 });
        self.engine.set_indexes(self.feeds[PODS].id, self.indexers.clone());
        self.engine.declare(&self.feeds.iter().map(|wire| wire.id).collect(), Awaited::default());
        self.step();
    }

    pub fn restart(&mut self) {
        self.boot();
        self.sync();
    }

    /// Wins the lease, for longer than any test takes.
    pub fn lead(&mut self, after: Option<i32>, number: i32) {
        let tenure = Tenure::until(Instant::now() + Duration::from_hours(1));
        self.engine.lead(after.map(own_term).as_ref(), own_term(number), None, tenure);
        self.step();
    }

    /// Loses the lease, which cuts every attempt off.
    pub fn step_down(&mut self) {
        self.engine.step_down();
        self.running.drain(..).for_each(|launch| self.engine.abandon(&launch.attempt.ticket));
        self.step();
    }

    /// Sees another process renew the lease.
    pub fn see_leader(&mut self) {
        self.engine.observe_lease(led_by_another());
        self.step();
    }

    pub fn step(&mut self) {
        let effects = self.engine.step();
        for record in effects.records {
            self.append(record);
        }
        if let Some(cause) = effects.new_epoch {
            let record = Record::EpochBegan { cause };
            let stamp = self.append(record.clone());
            let begin = |state: &mut State| {
                state.apply(stamp, record);
                stamp.position.next()
            };
            self.engine.begin_epoch(begin);
        }
        self.running.extend(effects.launches);
        self.wake_at = effects.wake_at;
        self.stopped = effects.stopped;
        for wire in self.feeds.iter_mut().filter(|wire| effects.interrupt && wire.next.request == Request::Read) {
            wire.next = self.engine.advance(wire.id, Reply::Events(Vec::new())).unwrap();
        }
    }

    pub fn append(&mut self, record: Record) -> Stamp {
        let position = self.log.last().map_or(Position::default(), |(stamp, _)| stamp.position).next();
        let stamp = Stamp { time: self.now, position };
        self.log.push((stamp, as_stored(record, self.encrypts)));
        stamp
    }

    /// Lets the server answer one request. Returns false if it has nothing to say.
    pub fn exchange(&mut self, feed: usize) -> bool {
        let Wire { next, connection, .. } = &mut self.feeds[feed];
        let Some(reply) = self.server.answer(&self.specs[feed], connection, &next.request) else {
            return false;
        };
        if matches!(reply, Reply::Ended) {
            self.pass(secs(3));
        }
        self.reply(feed, reply);
        true
    }

    pub fn reply(&mut self, feed: usize, reply: Reply) {
        self.feeds[feed].next = self.engine.advance(self.feeds[feed].id, reply).unwrap();
        self.step();
    }

    pub fn sync(&mut self) {
        while self.exchange(SETS) | self.exchange(PODS) {}
    }

    pub fn pass(&mut self, duration: Duration) {
        self.set_time(self.now + duration);
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
        self.engine.set_time(now);
        self.step();
    }

    pub fn running(&self) -> Vec<&str> {
        self.running.iter().map(|launch| launch.attempt.key().name()).collect()
    }

    pub fn finish(&mut self, name: &str, result: Result<Action, Failure>) -> Attempt {
        let index = self
            .running()
            .iter()
            .position(|running| *running == name)
            .unwrap_or_else(|| panic!("{name} is not running"));
        let launch = self.running.remove(index);
        self.engine.finish(&launch.attempt.ticket, result);
        self.step();
        launch.attempt
    }

    /// Lets attempts succeed until none starts. Returns their names, in order.
    pub fn succeed_all(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        while let Some(name) = self.running().first().map(ToString::to_string) {
            self.finish(&name, ok());
            names.push(name);
        }
        names
    }

    pub fn table(&self, feed: usize) -> &Table {
        self.engine.state().cache.table(self.feeds[feed].id).unwrap()
    }

    pub fn work(&self, name: &str) -> Option<&Work> {
        self.engine.state().controllers.values().next()?.queue.get(&key(name))
    }

    /// The lists that a feed has begun, but for its first.
    pub fn relists(&self, feed: usize) -> Vec<(ListReason, u64)> {
        self.table(feed)
            .progress
            .lists
            .iter()
            .map(|(reason, count)| (*reason, *count))
            .filter(|(reason, _)| *reason != ListReason::FirstUse)
            .collect()
    }

    pub fn repairs(&self, feed: usize) -> Vec<(ListReason, u64)> {
        self.table(feed).traffic.repairs.clone().into_iter().collect()
    }

    pub fn assert_in_step(&self) {
        for feed in [SETS, PODS] {
            let table = self.table(feed);
            let cached: BTreeMap<_, Value> = table
                .objects()
                .map(|object| (object.envelope.key.clone(), table.cached(object).decode().unwrap()))
                .collect();
            assert_eq!(cached, self.server.objects(&table.spec.resource.kind));
        }
    }
}

/// Without what the disk does not keep of a sensitive object.
pub fn as_stored(mut record: Record, encrypts: bool) -> Record {
    for object in record.objects_mut().into_iter().filter(|object| matches!(object.body, Body::Sensitive(_))) {
        let object = Arc::make_mut(object);
        if !encrypts {
            object.body = Body::Sensitive(None);
        }
        if let IndexValues::Sensitive(_) = object.indexed {
            object.indexed = IndexValues::Stored(Box::default());
        }
    }
    record
}
