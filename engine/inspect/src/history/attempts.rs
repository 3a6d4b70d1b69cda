//! Recorded attempts, each with all that is needed to run it again.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, MAX_ERROR_BYTES, Next, is_withheld};
use warmlog_engine::text::{clipped, human_duration};
use warmlog_engine::{NoAnswer, State};
use warmlog_store::record::{ControllerId, Exchange, Outcome};
use warmlog_store::{Body, Key, Record, Stamp, Text};

use crate::recording::walk::{Range, Step, WalkCursor, walk_until};
use crate::recording::{Recording, When};

/// Which attempts to read: those that began in a period, for some keys or all.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    pub since: Option<When>,
    pub until: Option<When>,
    /// Empty means all.
    pub keys: Vec<Key>,
}

pub struct RecordedAttempt {
    pub controller: Text,
    pub key: Key,
    pub start: Stamp,
    /// An error says why it cannot be run again.
    pub rerun: Result<Rerun, &'static str>,
}

pub struct Rerun {
    pub attempt: Attempt,
    /// In the order in which they were answered.
    pub exchanges: Vec<Exchange>,
    /// The discovery documents as of the end, because the reconciler may have had them cached.
    pub documents: OrdMap<Text, Arc<Body>>,
    /// The default namespace of its client.
    pub namespace: Text,
    pub scopes: Scopes,
    /// `None` for a success, and the wait until its next run.
    result: (Option<String>, Option<Duration>),
}

/// The namespaces that matched each selector.
pub type Scopes = HashMap<String, Arc<[Text]>>;

type Running = HashMap<(ControllerId, Key), (Stamp, Option<(Attempt, Scopes, Vec<Exchange>)>)>;

impl Attempts {
    /// Gives each to `take` as it ends. It returns what the reader should know about the answer.
    pub fn read(
        &self,
        recording: &Recording,
        mut take: impl FnMut(RecordedAttempt) -> ControlFlow<()>,
    ) -> Result<Vec<String>, NoAnswer> {
        let (range, notices) = recording.range(self.since, self.until)?;
        let mut running = Running::new();
        // An attempt that began inside the period may end after it.
        let end = walk_until(recording.history()?, Range { until: None, ..range }, None, |at, step| {
            let is_over = range.until.is_some_and(|until| until.is_before(at.stamp));
            match step {
                _ if is_over && running.is_empty() => return ControlFlow::Break(()),
                Step::Begin => self.note_expired(range, at, &mut running),
                Step::Record(Record::AttemptStarted { controller, key, .. })
                    if at.is_in_range && !is_over && self.covers(key) =>
                {
                    let attempt = at
                        .state
                        .attempt(*controller, key, at.stamp)
                        .map(|attempt| (attempt, scopes(at.state), Vec::new()));
                    running.insert((*controller, key.clone()), (at.stamp, attempt));
                }
                Step::Record(record) => {
                    return follow(record, at, &mut running).map_or(ControlFlow::Continue(()), &mut take);
                }
                Step::Change(_) | Step::Copy(_) => {}
            }
            ControlFlow::Continue(())
        })?;
        let mut unfinished = Vec::from_iter(running.into_iter().filter_map(|((controller, key), (start, _))| {
            let controller = end.controllers.get(&controller)?.spec.name.clone();
            Some(RecordedAttempt { controller, key, start, rerun: Err("the recording ends before it does") })
        }));
        unfinished.sort_by_key(|attempt| attempt.start.position);
        let _ = unfinished.into_iter().try_for_each(take);
        Ok(notices)
    }

    fn covers(&self, key: &Key) -> bool {
        self.keys.is_empty() || self.keys.contains(key)
    }

    /// Those that are running in the first snapshot began on a state that is no longer retained.
    fn note_expired(&self, range: Range, at: WalkCursor<'_>, running: &mut Running) {
        for (id, controller) in &at.state.controllers {
            for (key, work) in controller.queue.iter().filter(|(key, _)| self.covers(key)) {
                if let Some(since) = work
                    .running
                    .map(|running| running.since)
                    .filter(|start| range.since.is_none_or(|since| since.is_before(*start)))
                {
                    running.entry((*id, key.clone())).or_insert((since, None));
                }
            }
        }
    }
}

fn scopes(state: &State) -> Scopes {
    let selector = |feed| Some(state.cache.table(feed)?.spec.labels.clone());
    state.scopes.iter().filter_map(|(feed, namespaces)| Some((selector(*feed)?, namespaces.clone()))).collect()
}

fn follow(record: &Record, at: WalkCursor<'_>, running: &mut Running) -> Option<RecordedAttempt> {
    // It ran too early to count, and runs again.
    if let Record::AttemptWaited { controller, key, .. } = record {
        running.remove(&(*controller, key.clone()));
    }
    let (Record::Requested { controller, key, .. }
    | Record::LeftScope { controller, key }
    | Record::AttemptEnded { controller, key, .. }) = record
    else {
        return None;
    };
    let id = (*controller, key.clone());
    let Record::AttemptEnded { outcome, .. } = record else {
        let (attempt, _, exchanges) = running.get_mut(&id)?.1.as_mut()?;
        match record {
            Record::Requested { exchange, .. } => exchanges.push(Exchange::clone(exchange)),
            _ => attempt.departure = Some(Departure::LeftScope),
        }
        return None;
    };
    let (start, attempt) = running.remove(&id)?;
    let wait = |at_time: &Option<_>| at_time.map(|time: warmlog_store::Time| time.since(at.stamp.time));
    let result = match outcome {
        Outcome::Succeeded { requeue_at } => Ok((None, wait(requeue_at))),
        Outcome::Failed { error, .. } if error.starts_with("the attempt timed out") => {
            Err("it timed out, so what else it would have done is not recorded")
        }
        Outcome::Failed { error, retry_at } => Ok((Some(error.clone()), wait(retry_at))),
        Outcome::Crashed { .. } | Outcome::Abandoned => {
            Err("the process ended during it, so what else it would have done is not recorded")
        }
    };
    let rerun =
        attempt.ok_or("the state that it began on is no longer retained").and_then(|(attempt, scopes, exchanges)| {
            Ok(Rerun {
                attempt,
                exchanges,
                scopes,
                documents: at.state.documents.clone(),
                namespace: at.state.client_namespace.clone(),
                result: result?,
            })
        });
    Some(RecordedAttempt {
        controller: at.state.controllers.get(controller)?.spec.name.clone(),
        key: key.clone(),
        start,
        rerun,
    })
}

impl Rerun {
    pub fn error(&self) -> Option<&str> {
        self.result.0.as_deref()
    }

    /// The recorded result and `result` in words, if they differ. A backoff is the same as any wait after a failure.
    pub fn differs_from(&self, result: Result<Action, Failure>) -> Option<(String, String)> {
        let (error, next) = match Failure::or_next(result) {
            Ok(next) => (None, next),
            Err(failure) => (Some(clipped(&failure.text(false), MAX_ERROR_BYTES)), failure.next),
        };
        let (recorded_error, recorded_wait) = &self.result;
        let is_same_error = error == recorded_error.as_deref().map(|error| self.attempt.ticket.secrets.mask(error))
            || (error.is_some() && recorded_error.as_deref().is_some_and(is_withheld));
        let is_same_wait = match (next, recorded_wait) {
            (Next::After(wait), Some(recorded)) => wait.abs_diff(*recorded) < Duration::from_millis(1),
            (Next::Backoff, Some(_)) | (Next::OnChange, None) => true,
            _ => false,
        };
        let words = |error: &Option<String>, next| {
            let next = match next {
                Next::After(wait) => format!("again in {}", human_duration(wait)),
                Next::Backoff => "again after its backoff".into(),
                Next::OnChange => "again on a change".into(),
            };
            error
                .as_ref()
                .map_or_else(|| format!("succeeded, to run {next}"), |error| format!("failed, to run {next}: {error}"))
        };
        (!is_same_error || !is_same_wait)
            .then(|| (words(recorded_error, recorded_wait.map_or(Next::OnChange, Next::After)), words(&error, next)))
    }
}
