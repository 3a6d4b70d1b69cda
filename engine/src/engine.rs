//! The feeds and controllers of one run, around one journal.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tracing::{info, warn};
use warmlog_store::record::{ClusterIdentity, ControllerId, EpochCause, FeedId, FeedSpec};
use warmlog_store::{Packer, Position, Record, Time};

use crate::controller::{Action, Controller, Definition, Failure, Launch, Ticket};
use crate::feed::{Feed, Order, Reply, Request, Sink};
use crate::journal::Journal;
use crate::report::{ControllerState, FeedState, Health};
use crate::state::{self, State};
use crate::text::span;

/// A smaller step back is the clock being trimmed, and not worth a record.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);
const KEEP_ABSENT_CONTROLLERS: Duration = Duration::from_hours(7 * 24);

/// Decides everything and does nothing. After any calls, [`Engine::step`] says what to do.
pub struct Engine {
    journal: Journal,
    feeds: BTreeMap<FeedId, Feed>,
    controllers: BTreeMap<ControllerId, Controller>,
    /// `None` until the run has declared what it wants.
    awaited: Option<Awaited>,
    ready: bool,
    stop_by: Option<Time>,
    new_epoch: Option<EpochCause>,
    packer: Packer,
    rng: Rng,
}

/// What a run wants and cannot have yet, because the server does not serve it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Awaited {
    /// Resources, each with the reason.
    pub resources: BTreeMap<String, String>,
    /// The controllers that need them.
    pub controllers: Vec<String>,
}

/// What the caller must do, in the order of the fields.
#[must_use]
pub struct Effects {
    /// Commit these together.
    pub records: Vec<Record>,
    /// Begin an epoch, and tell [`Engine::begin_epoch`].
    pub new_epoch: Option<EpochCause>,
    /// Run these.
    pub launches: Vec<Launch>,
    /// Step again no later than this.
    pub wake_at: Option<Time>,
    /// Close the log.
    pub stopped: bool,
}

impl Engine {
    /// Starts a run on a restored state. `next` is the log's next position.
    pub fn new(state: State, next: Position, now: Time, rng: Rng) -> Self {
        let mut engine = Self {
            journal: Journal { now: state.last.time, state, staged: Vec::new(), next },
            feeds: BTreeMap::new(),
            controllers: BTreeMap::new(),
            awaited: None,
            ready: false,
            stop_by: None,
            new_epoch: None,
            packer: Packer::default(),
            rng,
        };
        engine.set_time(now);
        engine.journal.log(Record::Started { release: env!("CARGO_PKG_VERSION").into() });
        engine
    }

    /// Sets the time of the next commit.
    pub fn set_time(&mut self, now: Time) {
        let by = mem::replace(&mut self.journal.now, now).since(now);
        if by > CLOCK_TOLERANCE {
            warn!("the clock went back by {}; timers keep the wait that they had left", span(by));
            self.stop_by = self.stop_by.map(|deadline| deadline - by);
            self.journal.log(Record::ClockSetBack { by });
        }
    }

    /// The time last set.
    pub fn now(&self) -> Time {
        self.journal.now
    }

    /// The state, with every record so far.
    pub fn state(&self) -> &State {
        &self.journal.state
    }

    /// Finds or makes a feed. The first caller in a run gets its first order, and must drive it.
    pub fn open_feed(&mut self, spec: FeedSpec, watch_timeout: Duration) -> (FeedId, Option<Order>) {
        let cache = &self.journal.state.cache;
        let recorded = cache.tables().find(|(_, table)| table.spec.is_same_stream(&spec)).map(|(feed, _)| feed);
        let feed = recorded.unwrap_or_else(|| {
            // Named after its first record, so that a dropped feed's id is never used again.
            let feed = FeedId(self.journal.next.get());
            self.journal.log(Record::FeedDefined { feed, spec: Arc::new(spec) });
            feed
        });
        match self.journal.state.cache.table(feed) {
            Some(table) if !self.feeds.contains_key(&feed) => {
                self.feeds.insert(feed, Feed::new(table, watch_timeout, self.rng.fork()));
                (feed, Some(Request::Identify.into()))
            }
            _ => (feed, None),
        }
    }

    /// Gives a controller the queue that is stored under its name, or a new definition. Its feeds must be open.
    pub fn attach(&mut self, definition: Definition) {
        let stored = &self.journal.state.controllers;
        let known = stored.iter().find(|(_, controller)| controller.spec.name == definition.spec.name);
        let id = known.map_or(ControllerId(self.journal.next.get()), |(id, _)| *id);
        match self.controllers.get_mut(&id) {
            Some(controller) => controller.redefine(definition, &mut self.journal),
            None => drop(self.controllers.insert(id, Controller::attach(id, definition, &mut self.journal))),
        }
    }

    /// Says what the run wants. Other feeds are closed.
    pub fn declare(&mut self, wanted: &BTreeSet<FeedId>, awaited: Awaited) {
        self.feeds.retain(|feed, _| wanted.contains(feed));
        // An awaited name may be a slip of the pen for something that is stored.
        if awaited.resources.is_empty() {
            self.drop_unwanted();
        }
        self.awaited = Some(awaited);
    }

    /// Whether the server lacks a resource that the run wants.
    pub fn misses_a_resource(&self) -> bool {
        self.awaited.as_ref().is_some_and(|awaited| !awaited.resources.is_empty())
            || self.feeds.values().any(|feed| feed.health().state == FeedState::Waiting)
    }

    /// Takes in the server's reply to a feed's last order, and gives the next one.
    pub fn advance(&mut self, feed: FeedId, reply: Reply) -> Option<Order> {
        if let Reply::Identified(identity) = &reply {
            self.see_cluster(&identity.cluster);
        }
        let mut sink =
            Sink { feed, journal: &mut self.journal, controllers: &self.controllers, packer: &mut self.packer };
        Some(self.feeds.get_mut(&feed)?.advance(reply, &mut sink))
    }

    /// Takes in the result of an attempt.
    pub fn finish(&mut self, ticket: &Ticket, result: Result<Action, Failure>) {
        if let Some(controller) = self.controllers.get_mut(&ticket.controller) {
            controller.finish(ticket, result, &mut self.journal);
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
        let (wake_at, stopped) = match self.stop_by {
            None => (self.dispatch(&mut launches), false),
            Some(deadline) => (Some(deadline), self.wind_down(deadline)),
        };
        let nothing_awaited = self.awaited.as_ref().is_some_and(|awaited| awaited.resources.is_empty());
        self.ready |= nothing_awaited && self.feeds.values().all(Feed::is_current);
        Effects {
            records: mem::take(&mut self.journal.staged),
            new_epoch: self.new_epoch.take(),
            launches,
            wake_at,
            stopped,
        }
    }

    /// Lets `begin` start an epoch from the state, and goes on at the position that it returns.
    pub fn begin_epoch<E>(&mut self, begin: impl FnOnce(&mut State) -> Result<Position, E>) -> Result<(), E> {
        self.journal.next = begin(&mut self.journal.state)?;
        Ok(())
    }

    /// Whether every feed has caught up once. Later trouble upstream does not take it back.
    pub fn is_ready(&self) -> bool {
        self.ready && self.stop_by.is_none()
    }

    /// What only a running process knows.
    pub fn health(&self) -> Health {
        let state_of = |controller| match self.stop_by {
            Some(_) => ControllerState::Stopping,
            None if can_run(controller, &self.feeds) => ControllerState::Running,
            None => ControllerState::Waiting,
        };
        Health {
            ready: self.is_ready(),
            feeds: self.feeds.iter().map(|(id, feed)| (*id, feed.health())).collect(),
            controllers: self.controllers.iter().map(|(id, controller)| (*id, state_of(controller))).collect(),
            awaited: self.awaited.clone().unwrap_or_default(),
        }
    }

    fn drop_unwanted(&mut self) {
        let State { cache, controllers, .. } = self.journal.state.clone();
        // A controller that sits out a run keeps its queue while its objects are recorded, or it is owed work.
        let is_kept = |stored: &state::ControllerState| {
            stored.queue.iter().next().is_some() || stored.spec.primary.iter().any(|feed| self.feeds.contains_key(feed))
        };
        let mut kept_feeds = BTreeSet::from_iter(self.feeds.keys().copied());
        for (&controller, stored) in controllers.iter().filter(|(id, _)| !self.controllers.contains_key(id)) {
            if is_kept(stored)
                && stored.progress.left.is_none_or(|left| self.journal.now.since(left.time) < KEEP_ABSENT_CONTROLLERS)
            {
                info!("controller {}: not part of this run; its queue is kept", stored.spec.name);
                kept_feeds.extend(&stored.spec.primary);
            } else {
                info!("controller {}: not part of this run, and forgotten", stored.spec.name);
                self.journal.log(Record::ControllerDropped { controller });
            }
        }
        for (feed, table) in cache.tables().filter(|(feed, _)| !kept_feeds.contains(feed)) {
            info!("{}: no longer recorded, because nothing asks for it", table.spec);
            self.journal.log(Record::FeedDropped { feed });
        }
    }

    fn dispatch(&mut self, launches: &mut Vec<Launch>) -> Option<Time> {
        let runnable = self.controllers.values_mut().filter(|controller| can_run(controller, &self.feeds));
        runnable.filter_map(|controller| controller.dispatch(&mut self.journal, launches)).min()
    }

    fn wind_down(&mut self, deadline: Time) -> bool {
        if self.journal.now < deadline && !self.controllers.values().all(Controller::is_idle) {
            return false;
        }
        self.controllers.values_mut().for_each(|controller| controller.abandon_attempts(&mut self.journal));
        self.journal.log(Record::Stopped {});
        true
    }

    fn see_cluster(&mut self, seen: &ClusterIdentity) {
        let known = &self.journal.state.cluster;
        let mut cluster = seen.clone();
        if known.differs_from(seen) {
            warn!(
                "this store was written against another cluster; its objects and queues are void, and every feed lists"
            );
            self.feeds.values_mut().for_each(Feed::forget_cluster);
            self.new_epoch = Some(EpochCause::OtherCluster);
        } else if cluster.system_uid.is_none() {
            cluster.system_uid.clone_from(&known.system_uid);
        }
        if cluster != *known {
            self.journal.log(Record::ClusterSeen { cluster });
        }
    }
}

/// No reconciler may act on the past.
fn can_run(controller: &Controller, feeds: &BTreeMap<FeedId, Feed>) -> bool {
    controller.definition.complete
        && controller.definition.spec.feeds().all(|feed| feeds.get(&feed).is_some_and(Feed::is_current))
}
