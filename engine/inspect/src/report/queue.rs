//! The keys that controllers are owed work on. `docs/cli.md` describes each field.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::health::ControllerState as RunState;
use warmlog_engine::state::{ControllerState, next_job, places};
use warmlog_store::record::Lane;
use warmlog_store::{Key, Stamp};

use crate::recording::{Overview, Question, Recording, When};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueReport {
    /// The moment that it is of.
    #[serde(default)]
    pub time: Timestamp,
    pub items: Vec<QueuedKey>,
    pub omitted: usize,
    #[serde(default)]
    pub notices: Vec<String>,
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
    /// What keeps it from running, besides its timer, in a live process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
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
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct QueueQuery {
    pub at: Option<When>,
    pub controller: Option<String>,
    /// Only the keys whose last attempt failed.
    pub failing: bool,
    /// Part of `namespace/name` or of the last error, in any case.
    pub search: Option<String>,
    /// Sorts by controller and key, so that a key keeps its place while its state changes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_key: bool,
    /// How many keys to pass over.
    pub offset: Option<usize>,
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
        let search = self.search.as_deref().unwrap_or_default().to_lowercase();
        let is_found = |item: &QueuedKey| {
            let texts = [Some(Key::new(item.namespace.as_deref(), &item.name).to_string()), item.last_error.clone()];
            texts.iter().flatten().any(|text| text.to_lowercase().contains(&search))
        };
        let mut items = Vec::from_iter(
            keys.filter(|key| (!self.failing || key.failures > 0) && (search.is_empty() || is_found(key))),
        );
        let all = items.len();
        match self.by_key {
            true => items
                .sort_by(|a, b| (&a.controller, &a.namespace, &a.name).cmp(&(&b.controller, &b.namespace, &b.name))),
            false => items.sort_by_key(|item| (item.state, item.reason, item.at)),
        }
        let shown = items.into_iter().skip(self.offset.unwrap_or(0)).take(self.limit.unwrap_or(usize::MAX));
        let items = Vec::from_iter(shown.map(|item| QueuedKey { waits_for: overview.wait_of(&item), ..item }));
        Ok(QueueReport {
            time: overview.time(),
            omitted: all - items.len(),
            items,
            notices: recording.readings(&[self.at])?,
        })
    }
}

impl Overview {
    pub(crate) fn wait_of(&self, key: &QueuedKey) -> Option<String> {
        let health = self.health.as_ref().filter(|_| !matches!(key.state, KeyState::Running | KeyState::Failed))?;
        let (id, stored) = self.state.controllers.iter().find(|(_, stored)| stored.spec.name == key.controller)?;
        let held = health.waits.get(id).into_iter().flatten().filter(|wait| wait.keys > 0);
        let held = Vec::from_iter(held.map(|wait| wait.what.as_str())).join(" or ");
        Some(match health.controllers.get(id) {
            None if health.server_error.is_none() => {
                health.awaited.controllers.get(&key.controller).map_or("a run that has its controller", |it| it).into()
            }
            _ if key.at > Some(self.time()) => return None,
            None => "the API server".into(),
            Some(_) if stored.paused => "its controller to be resumed".into(),
            Some(RunState::Standby) => "this process to lead".into(),
            Some(RunState::Waiting) if !held.is_empty() => held,
            Some(RunState::Waiting) => "its feeds".into(),
            Some(_) if !held.is_empty() => format!("{held}, or its turn"),
            Some(_) if key.state == KeyState::Retrying => "its turn under the retry rate".into(),
            Some(_) => "its turn".into(),
        })
    }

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
            waits_for: None,
        }
    })
}
