//! What the gateway has done since the process started. `docs/gateway.md` describes each field.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewayStatus {
    pub url: String,
    pub bypass: bool,
    /// `None` until a client has sent a token.
    pub last_request: Option<Timestamp>,
    pub local: BTreeMap<Local, u64>,
    pub upstream: BTreeMap<Upstream, u64>,
    pub unauthorized: u64,
    pub cut_off: u64,
    pub writes_logged: u64,
    pub writes_dropped: u64,
}

/// What a feed answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Local {
    List,
    ConsistentList,
    Page,
    StreamingList,
    Watch,
}

/// Why a request went to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Upstream {
    Write,
    Get,
    Discovery,
    Upgrade,
    OtherIdentity,
    Impersonation,
    Form,
    Parameters,
    NoFeed,
    TinyFeed,
    FeedLimit,
    Refused,
    NotCaughtUp,
    VersionNotHeld,
    Bypass,
}
