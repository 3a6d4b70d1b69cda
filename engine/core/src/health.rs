//! What only a running process knows. `docs/cli.md` describes the fields that `status` shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::record::{ControllerId, FeedId};

pub struct Health {
    pub ready: bool,
    pub feeds: BTreeMap<FeedId, FeedHealth>,
    pub controllers: BTreeMap<ControllerId, ControllerState>,
    pub waits: BTreeMap<ControllerId, Vec<Wait>>,
    pub awaited: Awaited,
    /// Set while a run that has restored its store waits for the API server.
    pub server_error: Option<FeedError>,
    pub lease: Option<LeaseStatus>,
    pub peers: Vec<PeerStatus>,
}

pub struct FeedHealth {
    pub state: FeedState,
    pub caught_up: bool,
    /// It has met a field that the protobuf table lacks.
    pub takes_json: bool,
    pub last_error: Option<FeedError>,
}

/// Whether an open feed may be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// It has caught up, and is not known to have fallen out of step.
    Current,
    /// The same, but its last request failed, so the server may have moved on.
    Disconnected,
    /// It is catching up or listing, which is worth waiting for.
    Behind,
    /// It is behind, and its last request failed.
    Failing,
}

/// What a run wants and cannot have yet, because the server does not serve it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Awaited {
    /// Resources, each with the reason.
    pub resources: BTreeMap<String, String>,
    /// The controllers that are for one of them, each with its resource.
    pub controllers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FeedState {
    Waiting,
    CatchingUp,
    Listing,
    Repairing,
    Watching,
    Reconnecting,
    Retrying,
    #[default]
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FeedError {
    pub time: Timestamp,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ControllerState {
    Waiting,
    Standby,
    Running,
    Stopping,
    #[default]
    Stopped,
}

/// Something that some or all of a controller's keys cannot run without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// A feed, a resource or the hook.
    #[serde(rename = "for")]
    pub what: String,
    /// Null for a feed that is only catching up or listing.
    pub reason: Option<String>,
    /// The keys that are due, and wait for it.
    pub keys: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeaseStatus {
    pub name: String,
    /// This process's name in the lease.
    pub identity: String,
    pub leading: bool,
    pub holder: Option<String>,
    pub last_error: Option<FeedError>,
    /// Null unless it stands by, and has heard from the leader as its peer.
    #[serde(default)]
    pub following: Option<FollowingStatus>,
    /// The removals that it had no room to keep as a standby, since it started.
    #[serde(default)]
    pub dropped_removals: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowingStatus {
    pub leader: String,
    /// The age of its copy of the leader's queues.
    pub behind_seconds: f64,
    /// Whether a takeover now would run every key of some controller.
    pub would_sweep: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerStatus {
    /// An address, or a name that did not resolve.
    pub address: String,
    /// Null until it has said who it is.
    pub identity: Option<String>,
    pub release: Option<String>,
    pub state: PeerState,
    /// As it last told of itself.
    pub following: Option<FollowingStatus>,
    /// Why it is refused or unreachable.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PeerState {
    Leading,
    Standby,
    /// It is linked, and has no lease to hold.
    Linked,
    Refused,
    #[default]
    Unreachable,
}
