//! Starting attempts, and turning their results into records.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tracing::{debug, info, warn};
use warmlog_store::record::{ControllerId, Lane, Outcome, SweepReason};
use warmlog_store::{Dictionaries, Key, Position, Record, Stamp, Time};

use super::attempt::Next;
use super::requests::Requests;
use super::throttle::{Pick, Throttle};
use super::{Action, Attempt, Definition, Departure, Failure, Reconciler, Secrets, next_job, places};
use crate::cache::Cached;
use crate::journal::Journal;
use crate::panic_message;
use crate::state::{ControllerState, State};
use crate::text::{clipped, counted, printable, span};

pub(crate) const MAX_ERROR_BYTES: usize = 1024;
/// A mapping function that fails on every event must not run every key for each.
const MAPPING_SWEEP_GAP: Duration = Duration::from_secs(10);

/// A controller that takes part in this run.
pub(crate) struct Controller {
    pub(super) id: ControllerId,
    pub(crate) definition: Definition,
    throttle: Throttle,
    /// Attempts that have not returned. It outlasts a queue that was voided under them.
    in_flight: BTreeMap<Key, Position>,
    pub(super) requests: Requests,
}

/// An attempt to run, once its start is committed.
pub struct Launch {
    /// What the reconciler is given.
    pub attempt: Attempt,
    /// Who runs it.
    pub reconciler: Arc<dyn Reconciler>,
    /// How long it may take.
    pub timeout: Duration,
}

/// Names a running attempt.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub(crate) controller: ControllerId,
    pub(super) key: Key,
    started: Position,
    /// The lane that the key waited in, and since when.
    pub(crate) due: (Lane, Stamp),
    /// The sensitive objects that it has read.
    pub secrets: Secrets,
}

impl Controller {
    /// Logs the controller's arrival. Attempts that its last run left open were cut off by a crash.
    pub(crate) fn attach(id: ControllerId, definition: Definition, journal: &mut Journal) -> Self {
        journal.log(Record::ControllerAttached { controller: id, spec: Arc::new(definition.spec.clone()) });
        let throttle = Throttle::new(&definition.tuning, journal.now);
        let controller = Self { id, definition, throttle, in_flight: BTreeMap::new(), requests: Requests::default() };
        let ControllerState { spec, queue, paused, .. } = controller.state(journal).clone();
        if paused {
            warn!("controller {}: paused, and runs nothing until `warmlog resume`", spec.name);
        }
        for (key, _) in queue.iter().filter(|(_, work)| work.running.is_some()) {
            let (failures, delay) = controller.next_failure(key, journal);
            warn!("{}: the process died during attempt {failures}; next in {}", controller.label(key), span(delay));
            controller.end(key, Outcome::Crashed { retry_at: journal.now + delay }, journal);
        }
        controller
    }

    /// Takes on other feeds during a run.
    pub(crate) fn redefine(&mut self, definition: Definition, journal: &mut Journal) {
        if definition.spec != self.definition.spec {
            journal.log(Record::ControllerAttached { controller: self.id, spec: Arc::new(definition.spec.clone()) });
        }
        self.definition = definition;
    }

    /// Starts attempts while there are free workers. Returns when there may be more to start.
    pub(crate) fn dispatch(&mut self, journal: &mut Journal, launches: &mut Vec<Launch>) -> Option<Time> {
        if self.state(journal).paused {
            return None;
        }
        self.sweep_if_owed(journal);
        while self.in_flight.len() < self.definition.tuning.workers.get() {
            let queue = &self.state(journal).queue;
            match self
                .throttle
                .next(queue, journal.now, |key| self.in_flight.contains_key(key) || self.requests.is_waiting(key))
            {
                Pick::Run(key, lane) => launches.extend(self.start(key, lane, journal)),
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

    pub(crate) fn abandon(&mut self, ticket: &Ticket, journal: &mut Journal) {
        if self.take_back(ticket, journal).is_some() {
            self.end(&ticket.key, Outcome::Abandoned, journal);
        }
    }

    pub(crate) fn finish(&mut self, ticket: &Ticket, result: Result<Action, Failure>, journal: &mut Journal) {
        let (Some(tainted), key) = (self.take_back(ticket, journal), &ticket.key) else { return };
        let outcome = match Failure::or_next(result) {
            Ok(Next::After(delay)) => Outcome::Succeeded { requeue_at: Some(journal.now + delay) },
            Ok(_) => Outcome::Succeeded { requeue_at: None },
            Err(failure) => self.failed(ticket, &failure, tainted || self.hides_sensitive_requests(journal), journal),
        };
        if matches!(outcome, Outcome::Succeeded { .. }) {
            debug!("{}: succeeded", self.label(key));
        }
        self.end(key, outcome, journal);
    }

    fn failed(
        &self,
        Ticket { key, secrets, .. }: &Ticket,
        failure: &Failure,
        withhold: bool,
        journal: &Journal,
    ) -> Outcome {
        let error = clipped(&secrets.mask(&failure.text(withhold)), MAX_ERROR_BYTES);
        let (failures, backoff) = self.next_failure(key, journal);
        let delay = match failure.next {
            Next::After(delay) => Some(delay),
            Next::Backoff => Some(backoff),
            Next::OnChange => None,
        };
        let next = delay.map_or_else(|| "not retrying".into(), |delay| format!("next in {}", span(delay)));
        warn!("{}: attempt {failures} failed; {next}: {}", self.label(key), printable(&error));
        Outcome::Failed { error, retry_at: delay.map(|delay| journal.now + delay) }
    }

    pub(crate) fn note_left_scope(&self, ticket: &Ticket, journal: &mut Journal) {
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

    fn sweep_if_owed(&self, journal: &mut Journal) {
        let ControllerState { spec, progress, .. } = self.state(journal);
        let since = journal.now.since(progress.last_sweep);
        let owed =
            progress.owed_sweep.filter(|reason| *reason != SweepReason::MappingFailed || since >= MAPPING_SWEEP_GAP);
        if let Some(reason) = owed.or((since >= self.definition.tuning.sweep_every).then_some(SweepReason::Periodic)) {
            let keys = journal.state.cache.tables_of(&spec.primary).map(|table| table.count()).sum();
            info!("controller {}: sweeping {}, because {reason}", spec.name, counted(keys, "key"));
            journal.log(Record::Swept { controller: self.id, reason });
        }
    }

    fn start(&mut self, key: Key, lane: Lane, journal: &mut Journal) -> Option<Launch> {
        let due = self.state(journal).queue.get(&key).and_then(|work| places(work).find(|(place, _)| *place == lane));
        let position = journal.log(Record::AttemptStarted { controller: self.id, key: key.clone(), lane });
        let Some(mut attempt) = journal.state.attempt(self.id, &key, Stamp { time: journal.now, position }) else {
            // The queue holds no key without an object. Should it, the key must not block a worker.
            self.end(&key, Outcome::Succeeded { requeue_at: None }, journal);
            return None;
        };
        attempt.ticket.due = due.unwrap_or(attempt.ticket.due);
        self.in_flight.insert(key, position);
        let Definition { reconciler, tuning, .. } = &self.definition;
        Some(Launch { attempt, reconciler: reconciler.clone(), timeout: tuning.timeout })
    }

    fn end(&self, key: &Key, outcome: Outcome, journal: &mut Journal) {
        journal.log(Record::AttemptEnded { controller: self.id, key: key.clone(), outcome });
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

/// How a log line names a key.
pub(crate) fn label(controller: &str, key: &Key) -> String {
    format!("controller {controller}, {}", printable(&key.to_string()))
}

impl State {
    /// The attempt that the record at `start` began, if this is the state right after it.
    pub(crate) fn attempt(&self, controller: ControllerId, key: &Key, start: Stamp) -> Option<Attempt> {
        let (ControllerState { spec, queue, .. }, view) = (self.controllers.get(&controller)?, self.cache.clone());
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
            },
            controller: spec.clone(),
            number: job.failures.saturating_add(1),
            position: start.position,
            time: start.time.into(),
            departure: removal.map(|_| Departure::Deleted),
            object,
            view,
        })
    }
}

impl Launch {
    /// Runs the reconciler. A panic and a timeout are failures like any other.
    pub async fn run(self) -> Result<Action, Failure> {
        let Self { attempt, reconciler, timeout } = self;
        let reconciling = AssertUnwindSafe(async { reconciler.reconcile(attempt).await }).catch_unwind();
        match tokio::time::timeout(timeout, reconciling).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(Failure::new(Failure::PANICKED).with_detail(panic_message(&*panic))),
            Err(_) => Err(Failure::new(format!("{} after {}", Failure::TIMED_OUT, span(timeout)))),
        }
    }
}
