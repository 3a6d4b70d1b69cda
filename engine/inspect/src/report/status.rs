//! The store, its feeds and its controllers. `docs/cli.md` describes each field.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::Table;
use warmlog_engine::health::{Awaited, ControllerState, FeedError, FeedState, LeaseStatus, PeerStatus, Wait};
use warmlog_store::record::{Encoding, FeedId, ListReason, ListenerPhase, Transfer};
use warmlog_store::{Error, Position};

use super::{GatewayStatus, KeyState, QueuedKey};
use crate::recording::{Origin, Overview, Question, Recording};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub live: bool,
    pub ready: bool,
    pub store: StoreStatus,
    pub feeds: Vec<FeedStatus>,
    pub controllers: Vec<ControllerStatus>,
    pub listeners: Vec<ListenerStatus>,
    pub lease: Option<LeaseStatus>,
    #[serde(default)]
    pub peers: Vec<PeerStatus>,
    pub gateway: Option<GatewayStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerStatus {
    pub name: String,
    pub backlog: usize,
    pub needs_reset: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreStatus {
    pub epoch: String,
    pub position: Position,
    pub durable: bool,
    pub oldest_position: Option<Position>,
    pub oldest: Option<Timestamp>,
    pub newest: Timestamp,
    pub bytes: u64,
    pub generations: usize,
    pub set_aside: usize,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FeedStatus {
    pub resource: String,
    pub version: Option<String>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub field_selector: Option<String>,
    pub metadata_only: bool,
    pub protobuf: bool,
    #[serde(default)]
    pub drops_managed_fields: bool,
    pub sensitive: bool,
    pub demanded: bool,
    pub state: FeedState,
    pub cursor: Option<String>,
    pub objects: usize,
    pub resumes: u64,
    pub lists: BTreeMap<ListReason, u64>,
    #[serde(default)]
    pub repairs: BTreeMap<ListReason, u64>,
    #[serde(default)]
    pub audits: u64,
    /// What its lists, repairs and audits have taken, unzipped.
    #[serde(default)]
    pub bytes: BTreeMap<Transfer, u64>,
    pub last_error: Option<FeedError>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControllerStatus {
    pub name: String,
    /// What it is for.
    pub resource: Option<String>,
    pub revision: Option<String>,
    pub state: ControllerState,
    pub paused: bool,
    pub running: usize,
    pub due: usize,
    pub retrying: usize,
    pub scheduled: usize,
    pub failed: usize,
    /// Those whose last attempt failed, whatever their state.
    pub failing: usize,
    #[serde(default)]
    pub waits: Vec<Wait>,
}

impl ControllerStatus {
    /// For a controller that cannot join the run yet.
    fn wait_for(&mut self, what: &str, reason: Option<&String>) {
        self.state = ControllerState::Waiting;
        self.waits = vec![Wait { what: what.into(), reason: reason.cloned(), keys: self.due }];
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusQuery {}

impl Question for StatusQuery {
    type Answer = Status;

    fn is_heavy(&self) -> bool {
        false
    }

    fn answer(&self, recording: &Recording) -> Result<Status, NoAnswer> {
        Ok(recording.overview(None)?.status()?)
    }
}

impl Overview {
    fn status(&self) -> Result<Status, Error> {
        let usage = match &self.origin {
            Origin::Live { store, .. } => store.usage(),
            Origin::Recorded(history) => history.usage(),
        }?;
        let store = StoreStatus {
            epoch: self.epoch.to_string(),
            position: self.state.last.position,
            durable: !matches!(self.origin, Origin::Live { durable: false, .. }),
            oldest_position: usage.oldest.map(|oldest| oldest.position),
            oldest: usage.oldest.map(|oldest| oldest.time.into()),
            newest: self.state.last.time.into(),
            bytes: usage.bytes,
            generations: usage.generations,
            set_aside: usage.set_aside,
        };
        let listeners = self.state.listeners.iter().map(|(name, listener)| ListenerStatus {
            name: name.to_string(),
            backlog: listener.backlog.len(),
            needs_reset: listener.phase != ListenerPhase::Following,
        });
        let ready = self.health.as_ref().is_some_and(|health| health.ready);
        Ok(Status {
            live: self.health.is_some(),
            ready,
            store,
            feeds: self.feeds(),
            controllers: self.controllers(),
            listeners: listeners.collect(),
            lease: self.health.as_ref().and_then(|health| health.lease.clone()),
            peers: self.health.as_ref().map(|health| health.peers.clone()).unwrap_or_default(),
            gateway: None,
        })
    }

    fn server_error(&self) -> Option<&FeedError> {
        self.health.as_ref()?.server_error.as_ref()
    }

    fn feeds(&self) -> Vec<FeedStatus> {
        let awaited =
            self.health.iter().flat_map(|health| &health.awaited.resources).map(|(resource, reason)| FeedStatus {
                resource: resource.clone(),
                state: FeedState::Waiting,
                last_error: Some(FeedError { time: self.state.last.time.into(), message: reason.clone() }),
                ..FeedStatus::default()
            });
        self.state.cache.tables().map(|(feed, table)| self.feed(feed, table)).chain(awaited).collect()
    }

    fn feed(&self, feed: FeedId, table: &Table) -> FeedStatus {
        let Table { spec, progress, traffic, .. } = table;
        let health = self.health.as_ref().and_then(|health| health.feeds.get(&feed));
        let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
        FeedStatus {
            resource: spec.resource.to_string(),
            version: Some(spec.resource.version.to_string()),
            namespace: spec.namespace.as_ref().map(ToString::to_string),
            selector: unless_empty(&spec.labels),
            field_selector: unless_empty(&spec.fields),
            metadata_only: spec.metadata_only,
            protobuf: spec.encoding != Encoding::Json && !health.is_some_and(|health| health.takes_json),
            drops_managed_fields: spec.drops_managed_fields,
            sensitive: spec.sensitive,
            demanded: progress.demanded,
            state: health
                .map(|health| health.state)
                .or(self.server_error().map(|_| FeedState::Retrying))
                .unwrap_or_default(),
            cursor: progress.cursor.as_ref().map(ToString::to_string),
            objects: table.count(),
            resumes: progress.resumes,
            lists: progress.lists.clone(),
            repairs: traffic.repairs.clone(),
            audits: traffic.audits,
            bytes: traffic.bytes.clone(),
            last_error: health.map_or(self.server_error(), |health| health.last_error.as_ref()).cloned(),
        }
    }

    fn controllers(&self) -> Vec<ControllerStatus> {
        let stored = self.state.controllers.iter().map(|(id, stored)| {
            let keys: Vec<QueuedKey> = self.keys_of(stored).collect();
            let count = |states: &[KeyState]| keys.iter().filter(|key| states.contains(&key.state)).count();
            ControllerStatus {
                name: stored.spec.name.to_string(),
                resource: self
                    .state
                    .cache
                    .tables_of(&stored.spec.primary)
                    .next()
                    .map(|it| it.spec.resource.to_string()),
                revision: stored.spec.revision.as_ref().map(ToString::to_string),
                state: self.health.as_ref().and_then(|health| health.controllers.get(id).copied()).unwrap_or_default(),
                paused: stored.paused,
                running: count(&[KeyState::Running]),
                due: count(&[KeyState::Due, KeyState::Interrupted]),
                retrying: count(&[KeyState::Retrying]),
                scheduled: count(&[KeyState::Scheduled]),
                failed: count(&[KeyState::Failed]),
                failing: keys.iter().filter(|key| key.failures > 0).count(),
                waits: self.health.as_ref().and_then(|health| health.waits.get(id).cloned()).unwrap_or_default(),
            }
        });
        let mut all: Vec<_> = stored.collect();
        for (status, error) in all.iter_mut().zip(self.server_error().into_iter().cycle()) {
            status.wait_for("the API server", Some(&error.message));
        }
        let Some(Awaited { resources, controllers }) = self.health.as_ref().map(|health| &health.awaited) else {
            return all;
        };
        for (name, resource) in controllers {
            if all.iter().all(|status| status.name != *name) {
                all.push(ControllerStatus { name: name.clone(), ..Default::default() });
            }
            for status in all.iter_mut().filter(|status| status.name == *name) {
                status.wait_for(resource, resources.get(resource));
            }
        }
        all
    }
}
