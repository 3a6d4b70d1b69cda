//! Starting attempts, and turning their results into records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, warn};
use warmlog_store::record::{ControllerId, Lane, Outcome, Subject, Work};
use warmlog_store::{Dictionaries, Key, Position, Record, Stamp, Time};

use super::attempt::Next;
use super::holds::HOOK;
use super::mapping::Deferred;
use super::outage::Outage;
use super::overlap::Overlaps;
use super::reads::{Readers, Trail};
use super::requests::Requests;
use super::skipped::Skipped;
use super::takeover::Replication;
use super::throttle::{Pick, Throttle};
use super::{Action, Attempt, Availability, Definition, Departure, Failure, Holds, Launch, Need, Reads, Secrets};
use crate::cache::{ByNamespace, Cached};
use crate::state::{ControllerState, Journal, State, next_job, places};
use crate::text::{clipped, human_duration, printable};

pub const MAX_ERROR_BYTES: usize = 1024;

pub struct Controller {
    pub(super) id: ControllerId,
    pub definition: Definition,
    /// The feeds of its own objects.
    pub(super) primary: ByNamespace,
    /// The program has removed it, and it waits for its running attempts.
    pub(crate) is_leaving: bool,
    pub(super) throttle: Throttle,
    /// Attempts that have not returned. It outlasts a queue that was voided under them.
    in_flight: BTreeMap<Key, Position>,
    pub(super) requests: Requests,
    pub holds: Holds,
    pub(super) overlaps: Overlaps,
    pub(super) skipped: Skipped,
    pub(super) deferred: Deferred,
    pub(super) readers: Readers,
    /// The changes to followed caches since its oldest running attempt began.
    pub(super) trail: Trail,
    pub(super) outage: Option<Outage>,
    pub(crate) replication: Replication,
}

/// Names a running attempt.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub controller: ControllerId,
    pub(super) key: Key,
    pub(super) started: Position,
    /// The lane that the key waited in, and since when.
    pub due: (Lane, Stamp),
    /// The sensitive objects that it has read.
    pub secrets: Secrets,
    pub reads: Reads,
}

impl Controller {
    /// Logs the controller's arrival. Attempts that its last run left open were cut off by a crash.
    pub fn attach(id: ControllerId, definition: Definition, journal: &mut Journal) -> Self {
        let revision = &definition.spec.revision;
        let stored = journal.state.controllers.get(&id);
        let is_revised = revision.is_some() && stored.is_some_and(|stored| stored.spec.revision != *revision);
        let before = stored.map(|stored| stored.spec.clone()).unwrap_or_default();
        journal.log(Record::ControllerAttached { controller: id, spec: Arc::new(definition.spec.clone()) });
        let mut controller = Self {
            id,
            primary: journal.state.cache.by_namespace(&definition.spec.primary),
            is_leaving: false,
            throttle: Throttle::new(&definition.tuning, journal.now),
            definition,
            in_flight: BTreeMap::new(),
            requests: Requests::default(),
            holds: Holds::default(),
            overlaps: Overlaps::default(),
            skipped: Skipped::restored(&journal.state.cache),
            deferred: Deferred::default(),
            readers: Readers::default(),
            trail: Trail::default(),
            outage: None,
            replication: Replication::default(),
        };
        controller.overlaps.define(&controller.definition, &journal.state.cache);
        controller.recover_deferred(journal);
        let ControllerState { spec, queue, paused, .. } = controller.state(journal).clone();
        if paused {
            warn!("controller {}: paused, and runs nothing until `warmlog resume`", spec.name);
        }
        for (key, _) in queue.iter().filter(|(_, work)| work.running.is_some()) {
            let (failures, delay) = controller.next_failure(key, journal);
            warn!(
                "{}: the process died during attempt {failures}; next in {}",
                controller.label(key),
                human_duration(delay)
            );
            controller.end(key, Outcome::Crashed { retry_at: journal.now + delay }, journal);
        }
        if is_revised {
            controller.end_waits_of_old_revision(journal);
        }
        controller.queue_departures(&before, journal);
        controller.follow_caches(journal);
        controller
    }

    /// New code may be the mend, and a sweep cuts no wait short.
    pub(super) fn end_waits_of_old_revision(&self, journal: &mut Journal) {
        for key in self.state(journal).queue.failing() {
            journal.log(Record::Revised { controller: self.id, key });
        }
    }

    pub(crate) fn redefine(&mut self, definition: Definition, available: &Availability, journal: &mut Journal) {
        let is_new = definition.spec != self.definition.spec;
        let rescoping = self.rescoping(&definition, &journal.state).filter(|_| !self.is_leaving);
        let before = std::mem::replace(&mut self.definition, definition).spec;
        self.primary = journal.state.cache.by_namespace(&self.definition.spec.primary);
        self.overlaps.define(&self.definition, &journal.state.cache);
        let is_back = std::mem::take(&mut self.is_leaving);
        if is_back {
            self.throttle = Throttle::new(&self.definition.tuning, journal.now);
        }
        if let Some(changes) = rescoping {
            self.rescope(changes, available, journal);
        } else if is_new || is_back {
            journal
                .log(Record::ControllerAttached { controller: self.id, spec: Arc::new(self.definition.spec.clone()) });
            self.queue_departures(&before, journal);
        }
        if is_new {
            self.follow_anew(journal);
        }
        self.follow_caches(journal);
    }

    /// Drops all that it kept about objects, whose versions mean nothing in another cluster.
    pub(crate) fn forget_cluster(&mut self, journal: &Journal) {
        self.deferred.clear();
        self.follow_anew(journal);
        self.holds = Holds::default();
        self.outage = None;
        self.skipped = Skipped::default();
        self.overlaps = Overlaps::default();
        self.overlaps.define(&self.definition, &journal.state.cache);
    }

    pub(crate) fn review_holds(&mut self, available: &Availability, journal: &Journal) {
        if self.holds.review(&self.definition, &journal.state.cache, available) {
            self.throttle.rewind();
        }
    }

    /// Lets a key try again that waits for something it read.
    pub fn release(&mut self, key: &Key) {
        if self.holds.release(key) {
            self.throttle.rewind();
        }
    }

    /// Whether none of its keys can run, for want of a feed.
    pub fn is_held(&self, journal: &Journal) -> bool {
        self.holds.cover_every_key(&self.definition.spec.primary, &journal.state.cache)
    }

    /// Starts attempts while there are free workers. Returns when there may be more to start.
    pub(crate) fn dispatch(
        &mut self,
        available: &Availability,
        journal: &mut Journal,
        launches: &mut Vec<Launch>,
    ) -> Option<Time> {
        let is_stopped = self.is_leaving || self.state(journal).paused;
        if is_stopped || self.is_held(journal) || self.replication.following.is_some() {
            return None;
        }
        self.sweep_if_owed(journal);
        if self.overlaps.holds_all(&journal.state.cache, available) {
            return None;
        }
        while self.in_flight.len() < self.definition.tuning.workers.get() {
            if let Some(Err(next_turn)) = self.outage.as_mut().map(|outage| outage.take_turn(journal.now)) {
                return Some(next_turn);
            }
            let queue = &self.state(journal).queue;
            let is_held = |key: &Key| self.holds.of(key).next().is_some();
            let is_busy = |key: &Key| {
                self.in_flight.contains_key(key)
                    || self.requests.is_waiting(key)
                    || self.overlaps.holds(key, &journal.state.cache, available)
            };
            match self.throttle.next(queue, journal.now, is_held, is_busy) {
                Pick::Run(key, lane) => launches.extend(self.start(key, lane, available, journal)),
                Pick::WaitUntil(time) => return time,
            }
        }
        None
    }

    /// Frees an attempt's worker. Says whether its error may quote a sensitive object, unless its queue was voided.
    fn take_back(&mut self, Ticket { key, started, .. }: &Ticket, journal: &Journal) -> Option<bool> {
        self.in_flight.remove(key);
        let tainted = self.requests.close(key, journal.now);
        let running = self.state(journal).queue.get(key)?.running?;
        (running.since.position == *started).then_some(tainted)
    }

    pub fn abandon(&mut self, ticket: &Ticket, journal: &mut Journal) {
        if self.take_back(ticket, journal).is_some() {
            self.end(&ticket.key, Outcome::Abandoned, journal);
        }
        self.shorten_trail(journal);
    }

    pub fn finish(&mut self, ticket: &Ticket, result: Result<Action, Failure>, journal: &mut Journal) {
        if let Some(tainted) = self.take_back(ticket, journal) {
            self.save_reads(ticket, journal);
            self.settle(ticket, result, tainted, journal);
        }
        self.shorten_trail(journal);
    }

    fn shorten_trail(&mut self, journal: &Journal) {
        self.trail.forget_before(self.in_flight.values().min().copied().unwrap_or(journal.next));
    }

    fn settle(&mut self, ticket: &Ticket, result: Result<Action, Failure>, tainted: bool, journal: &mut Journal) {
        let key = &ticket.key;
        if let Some(need) = ticket.reads.unmet() {
            return self.postpone(ticket, need, journal);
        }
        if let Some(failure) = result.as_ref().err().filter(|failure| failure.is_unreachable) {
            self.note_unreachable(&failure.text(false), journal);
            return self.end_to_wait(key, HOOK, journal);
        }
        self.note_reached(ticket.started);
        let outcome = match Failure::or_next(result) {
            Ok(Next::After(delay)) => Outcome::Succeeded { requeue_at: Some(journal.now + delay) },
            Ok(_) => Outcome::Succeeded { requeue_at: None },
            Err(failure) => self.failed(key, &failure, tainted || self.hides_sensitive_requests(journal), journal),
        };
        if matches!(outcome, Outcome::Succeeded { .. }) {
            debug!("{}: succeeded", self.label(key));
        }
        self.end(key, outcome, journal);
    }

    fn postpone(&mut self, Ticket { key, .. }: &Ticket, need: &Need, journal: &mut Journal) {
        // The key that changed meanwhile may read something else now.
        let is_as_it_was = |work: &Work| {
            work.running.is_some_and(|running| running.subject != Subject::Gone) && next_job(work).1.due.is_none()
        };
        if self.state(journal).queue.get(key).is_some_and(is_as_it_was) {
            self.holds.hold(key, need);
        }
        self.end_to_wait(key, &need.name(&journal.state.cache), journal);
    }

    fn end_to_wait(&mut self, key: &Key, what: &str, journal: &mut Journal) {
        debug!("{}: waits for {}", self.label(key), printable(what));
        journal.log(Record::AttemptWaited { controller: self.id, key: key.clone(), what: what.into() });
        self.end(key, Outcome::Abandoned, journal);
    }

    fn failed(&self, key: &Key, failure: &Failure, withhold: bool, journal: &Journal) -> Outcome {
        let error = clipped(&failure.text(withhold), MAX_ERROR_BYTES);
        let (failures, backoff) = self.next_failure(key, journal);
        let delay = match failure.next {
            Next::After(delay) => Some(delay),
            Next::Backoff => Some(backoff),
            Next::OnChange => None,
        };
        let next = delay.map_or_else(|| "not retrying".into(), |delay| format!("next in {}", human_duration(delay)));
        warn!("{}: attempt {failures} failed; {next}: {}", self.label(key), printable(&error));
        Outcome::Failed { error, retry_at: delay.map(|delay| journal.now + delay) }
    }

    pub fn note_left_scope(&self, ticket: &Ticket, journal: &mut Journal) {
        if self.is_running(ticket) {
            journal.log(Record::LeftScope { controller: self.id, key: ticket.key.clone() });
        }
    }

    pub(super) fn is_running(&self, ticket: &Ticket) -> bool {
        self.in_flight.get(&ticket.key) == Some(&ticket.started)
    }

    pub(crate) fn abandon_attempts(&mut self, journal: &mut Journal) {
        for key in std::mem::take(&mut self.in_flight).keys() {
            self.end(key, Outcome::Abandoned, journal);
        }
    }

    pub(crate) fn has_attempts(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Stopping before the cache holds the last writes would cost the next start a consistent read.
    pub(crate) fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.requests.is_empty()
    }

    fn start(&mut self, key: Key, lane: Lane, available: &Availability, journal: &mut Journal) -> Option<Launch> {
        let due = self.state(journal).queue.get(&key).and_then(|work| places(work).find(|(place, _)| *place == lane));
        let position = journal.log(Record::AttemptStarted { controller: self.id, key: key.clone(), lane });
        let Some(mut attempt) = journal.state.attempt(self.id, &key, Stamp { time: journal.now, position }) else {
            // The queue holds no key without an object. Should it, the key must not block a worker.
            self.end(&key, Outcome::Succeeded { requeue_at: None }, journal);
            return None;
        };
        attempt.ticket.due = due.unwrap_or(attempt.ticket.due);
        attempt.ticket.reads = Reads::of_attempt(available.feeds.clone(), self.definition.follows.is_some());
        if let Some(cause) = self.overlaps.start(&key, &journal.state.cache, available) {
            self.trigger([key.clone()], cause, journal);
        }
        self.note_read_ahead(journal);
        self.in_flight.insert(key, position);
        let Definition { reconciler, tuning, .. } = &self.definition;
        Some(Launch { attempt, reconciler: reconciler.clone(), timeout: tuning.timeout })
    }

    fn end(&mut self, key: &Key, outcome: Outcome, journal: &mut Journal) {
        journal.log(Record::AttemptEnded { controller: self.id, key: key.clone(), outcome });
        for (lane, stamp) in self.state(journal).queue.get(key).into_iter().flat_map(places) {
            self.throttle.rewind_to(lane, (stamp, key.clone()));
        }
    }

    /// The count and the wait that one more failure brings.
    fn next_failure(&self, key: &Key, journal: &Journal) -> (u32, Duration) {
        let before = self.state(journal).queue.get(key).map_or(0, |work| next_job(work).1.failures);
        let failures = before.saturating_add(1);
        (failures, self.definition.tuning.backoff.delay(failures))
    }

    fn hides_sensitive_requests(&self, journal: &Journal) -> bool {
        !self.definition.reconciler.reports_requests()
            && self
                .definition
                .spec
                .feeds()
                .filter_map(|feed| journal.state.cache.table(feed))
                .any(|table| table.spec.sensitive)
    }

    pub(super) fn state<'a>(&self, journal: &'a Journal) -> &'a ControllerState {
        journal.state.controllers.get(&self.id).expect("an attached controller is never dropped")
    }

    fn label(&self, key: &Key) -> String {
        label(&self.definition.spec.name, key)
    }
}

pub fn label(controller: &str, key: &Key) -> String {
    format!("controller {controller}, {}", printable(&key.to_string()))
}

impl State {
    /// The attempt that the record at `start` began, if this is the state right after it.
    pub fn attempt(&self, controller: ControllerId, key: &Key, start: Stamp) -> Option<Attempt> {
        let ControllerState { spec, queue, followed, .. } = self.controllers.get(&controller)?;
        let view = self.cache.clone();
        let (removal, job) = next_job(queue.get(key)?);
        let object = match removal {
            Some(removal) => Cached {
                object: removal.object.clone(),
                feed: removal.feed.clone(),
                dictionaries: Dictionaries::default(),
            },
            None => view.find(&spec.primary, key)?,
        };
        let secrets = Secrets::default();
        secrets.note(&object);
        Some(Attempt {
            ticket: Ticket {
                controller,
                key: key.clone(),
                started: start.position,
                due: (Lane::Change, start),
                secrets,
                reads: Reads::default(),
            },
            controller: spec.clone(),
            number: job.failures.saturating_add(1),
            position: start.position,
            time: start.time.into(),
            departure: removal.map(|_| Departure::Deleted),
            object,
            view,
            followed: followed.clone().unwrap_or_default(),
        })
    }
}
