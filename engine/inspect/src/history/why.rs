//! `why`: each attempt for one key, with what triggered it, what it asked of the server, and how it ended.
//! For a client of the gateway, which has its own queue, its writes and what it had been sent before each.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_apimachinery::ApiPath;
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::{Cached, decode_shallow};
use warmlog_engine::state::{ControllerState, next_job};
use warmlog_store::record::{Cause, ControllerId, Exchange, Lane, Outcome, Resource, Subject, SweepReason};
use warmlog_store::{Body, Dictionaries, Key, Position, Record, Stamp, Topics};

use super::causes::Causes;
use super::dependencies::{Dependency, dependencies};
use super::object::{Located, ObjectQuery};
use super::{ChangeReport, HistoryReport};
use crate::recording::walk::{Range, Step, WalkCursor, walk};
use crate::recording::{Question, Recording, never_seen};
use crate::report::{QueuedKey, queued_keys};

const DEFAULT_LIMIT: usize = 20;
/// Triggers merge, so one attempt can have thousands. Of those, and of what a client was sent, the last are shown.
pub(super) const MAX_CAUSES: usize = 10;
const MAX_REQUESTS: usize = 200;
const MAX_DEPENDENTS: usize = 1000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct WhyQuery(pub ObjectQuery);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhyReport {
    pub attempts: Vec<AttemptReport>,
    pub client_writes: Vec<ClientWriteReport>,
    /// For an object that no controller covers and no client has written, its own changes.
    #[serde(default)]
    pub changes: Vec<ChangeReport>,
    pub omitted: usize,
    /// What the key is owed at the end of the period.
    pub next: Vec<QueuedKey>,
    /// What its last attempts read by then, under controllers that follow reads.
    #[serde(default)]
    pub depends_on: Vec<Dependency>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptReport {
    pub controller: String,
    pub position: Position,
    pub time: Timestamp,
    /// One more than the failures in a row before it.
    pub number: u32,
    pub removal: bool,
    pub triggers: Vec<Trigger>,
    pub omitted_triggers: usize,
    pub requests: Vec<RequestReport>,
    pub omitted_requests: usize,
    pub result: AttemptResult,
    pub ended: Option<Timestamp>,
    pub error: Option<String>,
    /// The retry or the requeue that it set.
    pub next_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    pub way: Way,
    /// That of the change.
    pub position: Option<Position>,
    pub change: Option<ChangeReport>,
    /// Why there was a sweep.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    Itself,
    Owned,
    Mapping,
    /// Something changed that its last attempt had read.
    Read,
    /// Objects that bear on it came or went with their namespace or their cache.
    Scope,
    Outside,
    Admin,
    AdminRetry,
    Revision,
    Retry,
    Timer,
    Sweep,
    /// The trigger is no longer retained, or an attempt for it was cut off.
    Earlier,
}

impl Way {
    pub fn of(cause: Cause) -> Self {
        match cause {
            Cause::Itself(_) => Self::Itself,
            Cause::Owned(_) => Self::Owned,
            Cause::Mapped(_) => Self::Mapping,
            Cause::Read(_) => Self::Read,
            Cause::Rescoped => Self::Scope,
            Cause::Outside => Self::Outside,
            Cause::Admin => Self::Admin,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AttemptResult {
    Succeeded,
    Failed,
    Crashed,
    Abandoned,
    Waited,
    Unfinished,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestReport {
    pub method: String,
    pub url: String,
    pub status: Option<u16>,
    pub resource_version: Option<String>,
    pub body: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientWriteReport {
    pub position: Position,
    pub time: Timestamp,
    pub writer: String,
    pub verb: String,
    pub resource: String,
    pub subresource: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
    pub status: Option<u16>,
    pub resource_version: Option<String>,
    /// The changes to the object and its dependents that were logged for clients since the write before.
    pub sent: Vec<ChangeReport>,
    pub omitted_sent: usize,
}

impl Question for WhyQuery {
    type Answer = WhyReport;

    fn answer(&self, recording: &Recording) -> Result<WhyReport, NoAnswer> {
        let located = self.0.locate(recording, DEFAULT_LIMIT)?;
        let Located { resource, key, .. } = &located;
        let (range, limit) = (located.range, located.limit);
        let history = recording.history()?;
        // A trigger can be any time before its attempt.
        let whole = Range { since: None, ..range };
        let mut runs = Runs { resource, key, range, limit, found: Found::default() };
        let end = walk(history, whole, Some(&Topics::named(&self.0.name)), |at, step| runs.take(at, step))?;
        let Found { mut attempts, omitted, family, .. } = runs.found;
        if family.is_empty() && attempts.is_empty() {
            return Err(never_seen(resource, key, "up to the end of this period"));
        }

        let positions = attempts.iter().flat_map(|attempt| &attempt.triggers).filter_map(|trigger| trigger.position);
        let causes = Causes::read(history, &located, &family, positions.collect())?;
        for trigger in attempts.iter_mut().flat_map(|attempt| &mut attempt.triggers) {
            trigger.change = trigger.position.and_then(|position| causes.change_at(position));
        }

        let is_own = |item: &QueuedKey| Key::new(item.namespace.as_deref(), &item.name) == *key;
        let is_for_it =
            |stored: &&ControllerState| stored.resource(&end.cache).is_some_and(|it| it.is_same_as(resource));
        let controllers = Vec::from_iter(end.controllers.values().filter(is_for_it)).into_iter();
        let depends_on = controllers.clone().flat_map(|stored| dependencies(stored, key)).collect();
        let mut next =
            Vec::from_iter(controllers.clone().flat_map(|stored| queued_keys(stored, end.last, true)).filter(is_own));
        if recording.is_live() && range.until.is_none() {
            let present = recording.overview(None)?;
            next.iter_mut().for_each(|item| item.waits_for = present.wait_of(item));
        }
        let (client_writes, omitted_writes) = causes.into_client_writes();
        let mut report = WhyReport {
            attempts: attempts.into(),
            client_writes,
            changes: Vec::new(),
            omitted: omitted + omitted_writes,
            next,
            depends_on,
            notices: located.notices.clone(),
        };
        let is_recorded = family.contains(&(resource.to_string(), key.clone()));
        if is_recorded && controllers.count() + report.attempts.len() + report.client_writes.len() == 0 {
            let HistoryReport { items, omitted, notices, .. } = located.history(recording, false)?;
            report = WhyReport { changes: items, omitted, notices, ..report };
        }
        Ok(report)
    }
}

pub(super) type Member = (String, Key);

struct Runs<'a> {
    resource: &'a Resource,
    key: &'a Key,
    range: Range,
    limit: usize,
    found: Found,
}

#[derive(Default)]
struct Found {
    attempts: VecDeque<AttemptReport>,
    omitted: usize,
    /// For each controller, the triggers that no attempt has answered, and how many more there were.
    waiting: HashMap<ControllerId, (VecDeque<Trigger>, usize)>,
    sweeps: HashMap<ControllerId, String>,
    /// The object and its newest dependents.
    family: HashSet<Member>,
    dependents: VecDeque<Member>,
}

fn trigger(way: Way, position: Option<Position>) -> Trigger {
    Trigger { way, position, change: None, reason: None }
}

impl Runs<'_> {
    fn take(&mut self, at: WalkCursor<'_>, step: Step<'_>) {
        match step {
            Step::Begin => at
                .state
                .cache
                .tables()
                .flat_map(|(_, table)| table.objects().map(|object| table.cached(object)))
                .for_each(|object| self.note_member(&object)),
            Step::Change(changed) | Step::Copy(changed) => self.note_member(&changed.new),
            Step::Record(record) => drop(self.take_record(record, at)),
        }
    }

    fn note_member(&mut self, object: &Cached) {
        let envelope = object.envelope();
        let Found { family, dependents, .. } = &mut self.found;
        let member = (object.feed.resource.to_string(), envelope.key.clone());
        let names_it =
            envelope.owners.iter().any(|owner| owner.kind == self.resource.kind && owner.name == self.key.name());
        if envelope.key == *self.key && object.feed.resource.is_same_as(self.resource) {
            family.insert(member);
        } else if names_it
            && self.key.namespace().is_none_or(|own| envelope.key.namespace() == Some(own))
            && family.insert(member.clone())
        {
            dependents.push_back(member);
            dependents.drain(..dependents.len().saturating_sub(MAX_DEPENDENTS)).for_each(|old| _ = family.remove(&old));
        }
    }

    fn take_record(&mut self, record: &Record, at: WalkCursor<'_>) -> Option<()> {
        let (controller, key) = match record {
            Record::Swept { controller, reason } => {
                return self.found.sweeps.insert(*controller, reason.to_string()).map(drop);
            }
            Record::NamespaceSwept { controller, namespace } if self.key.namespace() == Some(namespace) => {
                return self.found.sweeps.insert(*controller, SweepReason::New.to_string()).map(drop);
            }
            Record::RemovalQueued { controller, removal } => (controller, &removal.object.envelope.key),
            Record::Triggered { controller, key, .. }
            | Record::KeySaved { controller, key, .. }
            | Record::RetryAsked { controller, key }
            | Record::Revised { controller, key }
            | Record::AttemptStarted { controller, key, .. }
            | Record::Requested { controller, key, .. }
            | Record::AttemptWaited { controller, key, .. }
            | Record::AttemptEnded { controller, key, .. } => (controller, key),
            _ => return None,
        };
        let stored = at.state.controllers.get(controller).filter(|_| key == self.key)?;
        let running = self
            .found
            .attempts
            .iter_mut()
            .rfind(|attempt| attempt.controller == stored.spec.name)
            .filter(|attempt| attempt.ended.is_none());
        stored.resource(&at.state.cache).map_or(running.is_some(), |it| it.is_same_as(self.resource)).then_some(())?;
        let waiting = match record {
            Record::Triggered { cause, .. } => trigger(Way::of(*cause), cause.change()),
            Record::RetryAsked { .. } => trigger(Way::AdminRetry, None),
            Record::Revised { .. } => trigger(Way::Revision, None),
            Record::RemovalQueued { .. } => trigger(Way::Itself, None),
            // The leader has answered a standby's triggers.
            Record::KeySaved { work, .. } if work.live.due.is_none() && work.removals.is_empty() => {
                return self.found.waiting.remove(controller).map(drop);
            }
            Record::AttemptStarted { lane, .. } => return self.start(*controller, *lane, at),
            Record::Requested { exchange, .. } => return running.map(|attempt| attempt.add_request(exchange)),
            Record::AttemptWaited { what, .. } => {
                running?.wait(what, at.stamp);
                return self.hand_on_triggers(*controller, &stored.spec.name);
            }
            Record::AttemptEnded { outcome, .. } => return running.map(|attempt| attempt.end(outcome, at.stamp)),
            _ => return None,
        };
        let (triggers, omitted) = self.found.waiting.entry(*controller).or_default();
        triggers.push_back(waiting);
        *omitted += triggers.drain(..triggers.len().saturating_sub(MAX_CAUSES)).len();
        None
    }

    /// An attempt that waited has not answered its triggers, so they are the next one's too.
    fn hand_on_triggers(&mut self, controller: ControllerId, name: &str) -> Option<()> {
        let waited = self.found.attempts.iter().rfind(|attempt| attempt.controller == name)?;
        let (waiting, _) = self.found.waiting.entry(controller).or_default();
        let unanswered = waited.triggers.iter().filter(|trigger| !matches!(trigger.way, Way::Sweep | Way::Earlier));
        unanswered.rev().for_each(|earlier| waiting.push_front(trigger(earlier.way, earlier.position)));
        None
    }

    fn start(&mut self, controller: ControllerId, lane: Lane, at: WalkCursor<'_>) -> Option<()> {
        let stored = at.state.controllers.get(&controller)?;
        let work = stored.queue.get(self.key)?;
        let removal = work.running?.subject == Subject::Removal;
        // A removal answers only its own trigger, and its successor's wait on.
        let (waiting, omitted) = self.found.waiting.entry(controller).or_default();
        let (mut triggers, later): (Vec<_>, Vec<_>) = waiting.drain(..).partition(|trigger| {
            matches!(trigger.way, Way::AdminRetry | Way::Revision)
                || removal == (trigger.way == Way::Itself && trigger.position.is_none())
        });
        waiting.extend(later.into_iter().filter(|_| removal));
        let omitted_triggers = if removal { 0 } else { mem::take(omitted) };
        match lane {
            Lane::Change if triggers.is_empty() => triggers.push(trigger(Way::Earlier, None)),
            Lane::Change => {}
            Lane::Retry => triggers.push(trigger(Way::Retry, None)),
            Lane::Requeue => triggers.push(trigger(Way::Timer, None)),
            Lane::Sweep => triggers
                .push(Trigger { reason: self.found.sweeps.get(&controller).cloned(), ..trigger(Way::Sweep, None) }),
        }
        self.range.since.is_none_or(|since| since.is_before(at.stamp)).then_some(())?;
        let attempts = &mut self.found.attempts;
        attempts.push_back(AttemptReport {
            controller: stored.spec.name.to_string(),
            position: at.stamp.position,
            time: at.stamp.time.into(),
            number: next_job(work).1.failures.saturating_add(1),
            removal,
            triggers,
            omitted_triggers,
            requests: Vec::new(),
            omitted_requests: 0,
            result: AttemptResult::Unfinished,
            ended: None,
            error: None,
            next_at: None,
        });
        self.found.omitted += attempts.drain(..attempts.len().saturating_sub(self.limit)).len();
        None
    }
}

impl AttemptReport {
    fn add_request(&mut self, exchange: &Exchange) {
        // Discovery is no part of the work.
        let path = exchange.url.split('?').next().unwrap_or_default();
        if ApiPath::parse(path).is_none() && !exchange.is_to_hook() {
            return;
        }
        if self.requests.len() == MAX_REQUESTS {
            return self.omitted_requests += 1;
        }
        self.requests.push(RequestReport {
            method: exchange.method.to_string(),
            url: if exchange.is_to_hook() { path } else { &exchange.url }.into(),
            status: exchange.status,
            resource_version: exchange.version.as_ref().map(ToString::to_string),
            body: exchange.request.as_ref().and_then(parse_body),
        });
    }

    fn wait(&mut self, what: &str, stamp: Stamp) {
        self.result = AttemptResult::Waited;
        self.error = Some(format!("it cannot run without {what}"));
        self.ended = Some(stamp.time.into());
    }

    fn end(&mut self, outcome: &Outcome, stamp: Stamp) {
        let next_at;
        (self.result, self.error, next_at) = match outcome {
            Outcome::Succeeded { requeue_at } => (AttemptResult::Succeeded, None, *requeue_at),
            Outcome::Failed { error, retry_at } => (AttemptResult::Failed, Some(error.clone()), *retry_at),
            Outcome::Crashed { retry_at } => (AttemptResult::Crashed, None, Some(*retry_at)),
            Outcome::Abandoned => (AttemptResult::Abandoned, None, None),
        };
        self.ended = Some(stamp.time.into());
        self.next_at = next_at.map(Into::into);
    }
}

fn parse_body(body: &Body) -> Option<Value> {
    let bytes = Dictionaries::default().unpack(body).ok()??;
    Some(decode_shallow(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into()))
}
