//! The keys that controllers are owed work on. `docs/cli.md` describes each field.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::state::{ControllerState, next_job, places};
use warmlog_store::Stamp;
use warmlog_store::record::Lane;

use crate::recording::{Overview, Question, Recording, When};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueReport {
    pub items: Vec<QueuedKey>,
    pub omitted: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuedKey {
    pub controller: String,
    pub namespace: Option<String>,
    pub name: String,
    pub state: KeyState,
    pub reason: Lane,
    pub removal: bool,
    pub at: Option<Timestamp>,
    pub failures: u32,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum KeyState {
    Running,
    Interrupted,
    Failed,
    Retrying,
    Due,
    Scheduled,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueQuery {
    pub at: Option<When>,
    pub controller: Option<String>,
    /// Only the keys whose last attempt failed.
    pub failing: bool,
    pub limit: Option<usize>,
}

impl Question for QueueQuery {
    type Answer = QueueReport;

    fn is_heavy(&self) -> bool {
        self.at.is_some()
    }

    /// Running and failing keys come first.
    fn answer(&self, recording: &Recording) -> Result<QueueReport, NoAnswer> {
        let overview = recording.overview(self.at)?;
        let is_asked = |stored: &&ControllerState| self.controller.as_ref().is_none_or(|name| stored.spec.name == name);
        let asked = Vec::from_iter(overview.state.controllers.values().filter(is_asked));
        if let (Some(name), []) = (&self.controller, asked.as_slice()) {
            return Err(NoAnswer::NotRecorded(format!("there is no controller {name:?}")));
        }
        let keys = asked.into_iter().flat_map(|stored| overview.keys_of(stored));
        let mut items = Vec::from_iter(keys.filter(|key| !self.failing || key.failures > 0));
        items.sort_by_key(|item| (item.state, item.reason, item.at));
        let omitted = items.drain(items.len().min(self.limit.unwrap_or(usize::MAX))..).count();
        Ok(QueueReport { items, omitted })
    }
}

impl Overview {
    pub(super) fn keys_of(&self, stored: &ControllerState) -> impl Iterator<Item = QueuedKey> {
        queued_keys(stored, self.state.last, self.health.is_some() || self.past.is_some())
    }
}

/// `is_alive` is false where the process is known to have ended after the record `last`.
pub(crate) fn queued_keys(stored: &ControllerState, last: Stamp, is_alive: bool) -> impl Iterator<Item = QueuedKey> {
    let attached = is_alive && stored.progress.left.is_none();
    stored.queue.iter().map(move |(key, work)| {
        let (state, reason, stamp) = match (work.running, places(work).next()) {
            (Some(running), _) if attached => (KeyState::Running, running.lane, running.since),
            (Some(running), _) => (KeyState::Interrupted, running.lane, running.since),
            (None, Some((lane @ Lane::Retry, at))) => (KeyState::Retrying, lane, at),
            (None, Some((lane @ Lane::Requeue, at))) => (KeyState::Scheduled, lane, at),
            (None, Some((lane, since))) => (KeyState::Due, lane, since),
            (None, None) => (KeyState::Failed, Lane::Change, last),
        };
        let (removal, job) = next_job(work);
        QueuedKey {
            controller: stored.spec.name.to_string(),
            namespace: key.namespace().map(Into::into),
            name: key.name().into(),
            state,
            reason,
            removal: removal.is_some(),
            at: (state != KeyState::Failed).then(|| stamp.time.into()),
            failures: job.failures,
            last_error: job.last_error.as_deref().map(Into::into),
        }
    })
}
