//! The feeds and controllers of one run, around one journal.

mod declare;
mod demand;
mod follow;
mod identity;
mod intervene;
mod lead;
mod parts;
mod scopes;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tracing::warn;
use warmlog_store::record::{Cause, ControllerId, EpochCause, Exchange, FeedId, Resource, SweepReason};
use warmlog_store::{Cursor, Erasure, Key, Packer, Position, Record, Text, Time};

use crate::View;
use crate::cache::Indexer;
use crate::controller::{
    Action, Availability, Completed, Controller, Controllers, Failure, Launch, Need, Sent, Ticket,
};
use crate::feed::{Feed, NextRequest, Reply, Sink};
use crate::health::{Awaited, ControllerState, FeedError, Health, PeerStatus, Wait};
use crate::listener::{Delivery, next_delivery};
use crate::replica::SharedListener;
use crate::state::{CLOCK_TOLERANCE, Journal, State};
use crate::text::human_duration;
use identity::ClusterCheck;
use lead::Election;

pub use declare::Opening;
pub use follow::Wishes;
pub use intervene::{Intervention, Receipt};
pub use lead::LeaseObservation;

/// Decides everything and does nothing. After any calls, [`Engine::step`] says what to do.
pub struct Engine {
    journal: Journal,
    feeds: BTreeMap<FeedId, Feed>,
    /// The feeds that the run itself wants. The others are open for the gateway's clients.
    declared: BTreeSet<FeedId>,
    /// The feeds that it has wanted and wants no more, until they are dropped.
    released: BTreeSet<FeedId>,
    /// The feeds of Namespaces that select.
    scopes: Vec<FeedId>,
    controllers: BTreeMap<ControllerId, Controller>,
    indexers: BTreeMap<FeedId, Vec<Indexer>>,
    listeners: BTreeSet<Text>,
    /// Those that run only on the leader.
    shared_listeners: BTreeMap<Text, SharedListener>,
    /// Resources whose requests are recorded without their bodies. `None` until the run has named them.
    sensitive: Option<Vec<Resource>>,
    /// The erasure that the log has not been told of yet.
    erasure: Option<Erasure>,
    /// `None` until the run has declared what it wants.
    awaited: Option<Awaited>,
    /// Why it has not declared that yet.
    server_error: Option<FeedError>,
    expects_clients: bool,
    /// Whether the log keeps sensitive bodies.
    encrypts: bool,
    ready: bool,
    election: Option<Election>,
    peers: Arc<[PeerStatus]>,
    /// Set while it is in doubt whether the cluster is the store's.
    check: Option<ClusterCheck>,
    stop_by: Option<Time>,
    has_wound_down: bool,
    new_epoch: Option<EpochCause>,
    packer: Packer,
    rng: Rng,
}

/// What the caller must do, in the order of the fields.
#[must_use]
pub struct Effects {
    /// Tell the log what it must hold no body of.
    pub erasure: Option<Erasure>,
    /// Commit these together.
    pub records: Vec<Record>,
    /// Begin an epoch, and tell [`Engine::begin_epoch`].
    pub new_epoch: Option<EpochCause>,
    /// Run these.
    pub launches: Vec<Launch>,
    /// Have each feed that is waiting for events answer with none.
    pub interrupt: bool,
    /// Step again no later than this.
    pub wake_at: Option<Time>,
    /// Close the log.
    pub stopped: bool,
}

impl Engine {
    /// Starts a run on a restored state. `next` is the log's next position.
    pub fn new(state: State, next: Position, now: Time, rng: Rng) -> Self {
        let mut engine = Self {
            journal: Journal { now: state.last.time, state, staged: Vec::new(), next, unforeseen: next },
            feeds: BTreeMap::new(),
            declared: BTreeSet::new(),
            released: BTreeSet::new(),
            scopes: Vec::new(),
            controllers: BTreeMap::new(),
            indexers: BTreeMap::new(),
            listeners: BTreeSet::new(),
            shared_listeners: BTreeMap::new(),
            sensitive: None,
            erasure: None,
            awaited: None,
            server_error: None,
            expects_clients: false,
            encrypts: false,
            ready: false,
            election: None,
            peers: Arc::default(),
            check: None,
            stop_by: None,
            has_wound_down: false,
            new_epoch: None,
            packer: Packer::default(),
            rng,
        };
        engine.set_time(now);
        engine.journal.log(Record::Started { release: env!("CARGO_PKG_VERSION").into() });
        engine
    }

    pub fn set_time(&mut self, now: Time) {
        let by = mem::replace(&mut self.journal.now, now).since(now);
        if by > CLOCK_TOLERANCE {
            warn!("the clock went back by {}; timers keep the wait that they had left", human_duration(by));
            self.stop_by = self.stop_by.map(|deadline| deadline - by);
            self.journal.log(Record::ClockSetBack { by });
            self.set_election_back(by);
        }
    }

    pub fn now(&self) -> Time {
        self.journal.now
    }

    pub fn state(&self) -> &State {
        &self.journal.state
    }

    /// Takes in the server's reply to a feed's last request, and gives the next one.
    pub fn advance(&mut self, feed: FeedId, reply: Reply) -> Option<NextRequest> {
        self.feeds.get(&feed)?;
        if let Some(next) = self.observe_cluster(feed, &reply) {
            return Some(next);
        }
        let available = self.available(Feed::is_following);
        let absent = self.absent_controllers();
        let mut router =
            Controllers { available, absent, all: &mut self.controllers, listeners: &mut self.shared_listeners };
        let indexers = self.indexers.get(&feed).map_or([].as_slice(), Vec::as_slice);
        let mut sink = Sink {
            feed,
            journal: &mut self.journal,
            router: &mut router,
            packer: &mut self.packer,
            indexers,
            encrypts: self.encrypts,
        };
        Some(self.feeds.get_mut(&feed)?.advance(reply, &mut sink))
    }

    pub fn finish(&mut self, ticket: &Ticket, result: Result<Action, Failure>) {
        if let Some(controller) = self.controllers.get_mut(&ticket.controller) {
            controller.finish(ticket, result, &mut self.journal);
        }
    }

    /// Notes a write before it is sent, so that a crash cannot hide it. Says whether a feed can see it.
    pub fn begin_write(&mut self, ticket: &Ticket, sent: &Sent) -> bool {
        let controller = self.controllers.get_mut(&ticket.controller);
        controller.is_some_and(|controller| controller.begin_write(ticket, sent, &self.journal, &self.feeds))
    }

    pub fn end_request(&mut self, ticket: &Ticket, request: &Completed) {
        if let Some(controller) = self.controllers.get_mut(&ticket.controller) {
            let sensitive = self.sensitive.as_deref().unwrap_or_default();
            controller.end_request(ticket, request, sensitive, &mut self.journal, &self.feeds, &mut self.packer);
        }
    }

    /// Records a call to a declarative hook. The caller has left out of it what must stay off the disk.
    pub fn end_hook_call(&mut self, ticket: &Ticket, exchange: Exchange) {
        if let Some(controller) = self.controllers.get(&ticket.controller) {
            controller.end_hook_call(ticket, exchange, &mut self.journal);
        }
    }

    /// Records that a running removal is of an object which still exists.
    pub fn note_left_scope(&mut self, ticket: &Ticket) {
        if let Some(controller) = self.controllers.get(&ticket.controller) {
            controller.note_left_scope(ticket, &mut self.journal);
        }
    }

    /// Records what the server says about itself at `path`, for reading the store without it.
    pub fn note_document(&mut self, path: &str, content: &[u8]) {
        self.journal.note_document(path, content, &mut self.packer);
    }

    /// Records the default namespace of the reconcilers' client, for a replay.
    pub fn note_client_namespace(&mut self, namespace: &str) {
        if self.journal.state.client_namespace != namespace {
            self.journal.log(Record::ClientConfigured { namespace: namespace.into() });
        }
    }

    /// Makes one key of a controller due, or with `None` all of them.
    pub fn trigger(&mut self, name: &str, key: Option<Key>) {
        // A controller whose resource is awaited has no objects, and sweeps when they come.
        let id = self.controller_named(name).ok();
        let Some(controller) = id.and_then(|id| self.controllers.get_mut(&id)) else { return };
        match key {
            Some(key) => drop(controller.trigger([key], Cause::Outside, &mut self.journal)),
            None => controller.owe_sweep(SweepReason::Asked, &mut self.journal),
        }
    }

    /// Confirms what a listener was last given, if anything, and gives it what comes next.
    pub fn deliver(&mut self, name: &Text, done: Option<Position>) -> Option<Delivery> {
        if let Some(position) = done {
            let next_feed = |state: &State| Some(state.listeners.get(name)?.backlog.front()?.feed);
            let confirmed = next_feed(&self.journal.state);
            self.journal.log(Record::ListenerAdvanced { listener: name.clone(), position });
            // The table of a namespace that has left stays until its objects are delivered.
            if confirmed != next_feed(&self.journal.state) && confirmed.is_some_and(|it| self.released.contains(&it)) {
                self.drop_unwanted();
            }
        }
        self.view().is_owed(name).then(|| next_delivery(name, &mut self.journal)).flatten()
    }

    /// The state, and the feeds of it that may be served.
    pub fn view(&self) -> View {
        let last_whole =
            |(id, feed): (&FeedId, &Feed)| Some((*id, feed.last_whole(self.journal.state.cache.0.get(id)?)?));
        View {
            state: self.journal.state.clone(),
            conditions: self.feeds.iter().map(|(id, feed)| (*id, feed.condition())).collect(),
            failing: self.feeds.iter().filter(|(_, feed)| feed.last_error().is_some()).map(|(id, _)| *id).collect(),
            whole: self.feeds.iter().filter_map(last_whole).collect(),
            holds: self.controllers.iter().map(|(id, controller)| (*id, controller.holds.clone())).collect(),
            declared: self.awaited.is_some(),
            has_new_scope: self.changed_scopes().next().is_some(),
            stopping: self.stop_by.is_some(),
            has_wound_down: self.has_wound_down,
            is_standing_by: self.is_standing_by(),
            tenure: self.tenure().cloned(),
            lease: self.lease_status(),
            peers: self.peers.clone(),
            leaders_parts: self.leaders_parts(),
            leadership: self.leadership(),
            unforeseen: self.journal.unforeseen,
            held_listeners: self
                .shared_listeners
                .iter()
                .filter(|(_, it)| !it.may_run)
                .map(|(name, _)| name.clone())
                .collect(),
        }
    }

    /// Starts no more attempts, and stops once the running ones have ended or `grace` has passed.
    pub fn stop(&mut self, grace: Duration) {
        let deadline = self.journal.now + grace;
        self.stop_by = Some(self.stop_by.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    /// Starts what is due, and hands over everything that was decided since the last step.
    pub fn step(&mut self) -> Effects {
        let mut launches = Vec::new();
        self.release_controllers();
        self.ask_for_fresh_feeds();
        self.map_deferred();
        let review_at = self.review_writes();
        // No reconciler may act on the past.
        let available = self.available(|feed| feed.is_current() && feed.is_fresh_since(self.fresh_since()));
        self.controllers.values_mut().for_each(|controller| controller.review_holds(&available, &self.journal));
        let patience_ends = self.end_takeover(&available);
        let (wake_at, stopped) = match self.stop_by {
            None if self.is_standing_by() => (None, false),
            None => (self.dispatch(&available, &mut launches), false),
            Some(deadline) => (Some(deadline), self.wind_down(deadline)),
        };
        self.ready = self.ready || self.has_caught_up();
        Effects {
            erasure: self.erasure.take(),
            records: mem::take(&mut self.journal.staged),
            new_epoch: self.new_epoch.take(),
            launches,
            interrupt: self.check.is_some() || self.feeds.iter().any(|(id, feed)| self.needs_interrupting(*id, feed)),
            wake_at: wake_at.into_iter().chain(review_at).chain(patience_ends).min(),
            stopped,
        }
    }

    /// Lets `begin` start an epoch from the state, and goes on at the position that it returns.
    pub fn begin_epoch(&mut self, begin: impl FnOnce(&mut State) -> Position) {
        self.journal.next = begin(&mut self.journal.state);
    }

    /// Whether every declared feed has caught up once. Later trouble upstream does not take it back.
    pub fn is_ready(&self) -> bool {
        self.ready && self.stop_by.is_none()
    }

    pub(crate) fn is_listing(&self) -> bool {
        self.feeds.values().any(Feed::is_listing)
    }

    /// Those of the open feeds.
    pub(crate) fn cursors(&self) -> impl Iterator<Item = Cursor> {
        self.feeds.keys().filter_map(|&feed| {
            let table = self.journal.state.cache.table(feed)?;
            Some(Cursor { feed, spec: table.spec.clone(), version: table.progress.cursor.clone()? })
        })
    }

    pub fn health(&self) -> Health {
        let state_of = |controller: &Controller| match self.stop_by {
            Some(_) => ControllerState::Stopping,
            None if self.is_standing_by() => ControllerState::Standby,
            None if controller.replication.following.is_some() => ControllerState::Waiting,
            None if controller.is_held(&self.journal) || controller.holds.is_unreachable() => ControllerState::Waiting,
            None => ControllerState::Running,
        };
        Health {
            ready: self.is_ready(),
            feeds: self.feeds.iter().map(|(id, feed)| (*id, feed.health())).collect(),
            controllers: self.controllers.iter().map(|(id, controller)| (*id, state_of(controller))).collect(),
            waits: self.controllers.keys().map(|id| (*id, self.waits(*id))).collect(),
            awaited: self.awaited.clone().unwrap_or_default(),
            server_error: self.server_error.clone(),
            lease: self.lease_status(),
            peers: self.peers.to_vec(),
        }
    }

    /// It does not wait for a failing feed that came by itself, or a missing RoleBinding would stall a rollout.
    fn has_caught_up(&self) -> bool {
        let is_current = |id: &FeedId| {
            let is_excused = |feed: &Feed| {
                feed.last_error().is_some()
                    && (self.is_in_a_selected_namespace(*id) || self.is_only_cached_by_a_part(*id))
            };
            self.feeds.get(id).is_none_or(|feed| feed.is_current() || is_excused(feed))
                && !self.is_ahead_of_the_run(*id)
        };
        self.awaited.as_ref().is_some_and(|awaited| awaited.resources.is_empty())
            && self.declared.iter().all(is_current)
    }

    fn needs_interrupting(&self, id: FeedId, feed: &Feed) -> bool {
        self.journal.state.cache.table(id).is_some_and(|table| feed.needs_interrupting(table, self.journal.now))
    }

    fn waits(&self, id: ControllerId) -> Vec<Wait> {
        let reason = |need: &Need| match need {
            Need::Feed(feed) => self.feeds.get(feed)?.last_error().map(|error| error.message.clone()),
            Need::Resource(name) => self.awaited.as_ref()?.resources.get(name).cloned(),
        };
        let State { controllers, cache, .. } = &self.journal.state;
        self.controllers[&id].holds.waits(&controllers[&id], cache, self.journal.now, reason)
    }

    fn available(&self, is_in_step: impl Fn(&Feed) -> bool) -> Availability {
        let (in_step, behind): (Vec<_>, Vec<_>) =
            self.feeds.iter().partition(|(id, feed)| is_in_step(feed) && !self.is_ahead_of_the_run(**id));
        Availability {
            feeds: Arc::new(in_step.into_iter().map(|(id, _)| *id).collect()),
            behind: behind.into_iter().map(|(id, _)| *id).collect(),
            unserved: self.awaited.iter().flat_map(|awaited| awaited.resources.keys().cloned()).collect(),
        }
    }

    fn map_deferred(&mut self) {
        if !self.controllers.values().any(|controller| controller.has_deferred(&self.journal)) {
            return;
        }
        let available = self.available(Feed::is_following);
        self.controllers.values_mut().for_each(|controller| controller.map_deferred(&available, &mut self.journal));
    }

    fn review_writes(&mut self) -> Option<Time> {
        let mut pending = BTreeSet::new();
        let review =
            |controller: &mut Controller| controller.review_writes(&self.journal, &mut self.feeds, &mut pending);
        let wake_at = self.controllers.values_mut().filter_map(review).min();
        for (&feed, open) in &self.feeds {
            let pending = pending.contains(&feed) || open.owes_freshness();
            if self.journal.state.cache.table(feed).is_some_and(|table| table.progress.writes_pending != pending) {
                self.journal.log(Record::WritesPending { feed, pending });
            }
        }
        wake_at
    }

    fn dispatch(&mut self, available: &Availability, launches: &mut Vec<Launch>) -> Option<Time> {
        let controllers = self.controllers.values_mut();
        controllers.filter_map(|controller| controller.dispatch(available, &mut self.journal, launches)).min()
    }

    fn wind_down(&mut self, deadline: Time) -> bool {
        if self.journal.now < deadline && !self.controllers.values().all(Controller::is_idle) {
            return false;
        }
        self.has_wound_down = !self.controllers.values().any(Controller::has_attempts);
        self.controllers.values_mut().for_each(|controller| controller.abandon_attempts(&mut self.journal));
        self.journal.log(Record::Stopped {});
        true
    }
}
