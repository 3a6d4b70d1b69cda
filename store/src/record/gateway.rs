//! What records say about the gateway's clients.

use serde::{Deserialize, Serialize};

use crate::{Position, ResourceVersion, Text, Time, Uid};

/// A write that passed through the gateway. No body is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientWrite {
    /// When it came.
    pub began: Time,
    /// The last record committed by then. The client cannot have been sent a later one.
    pub after: Position,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: Text,
    /// The resource's API group.
    pub group: Text,
    /// The resource's name in URLs.
    pub plural: Text,
    /// Such as `status`.
    pub subresource: Option<Text>,
    /// The object's namespace.
    pub namespace: Option<Text>,
    /// The object's name, if the URL or the answer gives it.
    pub name: Option<Text>,
    /// The client's `User-Agent`.
    pub agent: Text,
    /// The HTTP status, or `None` if no answer came.
    pub status: Option<u16>,
    /// The UID in the answer.
    pub uid: Option<Uid>,
    /// The version that it left the object at.
    pub version: Option<ResourceVersion>,
}
