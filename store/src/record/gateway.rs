//! What records say about the gateway's clients.

use serde::{Deserialize, Serialize};

use crate::{Position, ResourceVersion, Text, Time, Uid};

/// A write that passed through the gateway. No body is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientWrite {
    pub began: Time,
    /// The last record committed by then. The client cannot have been sent a later one.
    pub after: Position,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: Text,
    pub group: Text,
    pub plural: Text,
    pub subresource: Option<Text>,
    pub namespace: Option<Text>,
    pub name: Option<Text>,
    pub agent: Text,
    pub status: Option<u16>,
    pub uid: Option<Uid>,
    pub version: Option<ResourceVersion>,
}
