//! What passes between a feed and the task that talks to the API server for it.

use std::time::Duration;

use warmlog_apimachinery::Incoming;
use warmlog_store::record::{ClusterIdentity, Resource, Schema};
use warmlog_store::{Key, ResourceVersion, Uid};

#[derive(Debug, PartialEq, Eq)]
pub struct NextRequest {
    pub after: Duration,
    /// What to ask. Anything but [`Request::Read`] closes an open watch.
    pub request: Request,
}

impl From<Request> for NextRequest {
    fn from(request: Request) -> Self {
        Self { after: Duration::ZERO, request }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Which cluster this is, and how it serves the resource. Answered by [`Reply::Identified`].
    Identify,
    /// How far the resource has come. Answered by [`Reply::Probed`].
    Probe {
        /// Whether to ask etcd and not the watch cache.
        consistent: bool,
        witnesses: Vec<Key>,
    },
    /// One page of a consistent list. Answered by [`Reply::Page`].
    List { token: Option<String> },
    /// Opens a watch with bookmarks. Answered by [`Reply::Opened`].
    Watch {
        from: ResourceVersion,
        timeout: Duration,
        /// Whether to send a consistent read beside it. The server sends no bookmark until its watch
        /// cache has passed the last event that it replayed, and from etcd 3.5 on such a read moves it.
        nudge: bool,
    },
    /// More of the open watch. Answered by [`Reply::Events`] or [`Reply::Ended`].
    Read,
}

#[derive(Debug)]
pub enum Reply {
    Identified(Identity),
    /// The version that the resource has reached.
    Probed {
        target: ResourceVersion,
        lookups: Vec<Lookup>,
    },
    Page(Page),
    Opened,
    Events(Vec<Event>),
    /// The watch ended cleanly, which proves nothing.
    Ended,
    Failed(Fault),
}

/// Who serves a feed.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cluster: ClusterIdentity,
    /// The server's version and the CRD, which decide how objects are serialized.
    pub schema: Schema,
    pub resource: Resource,
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub key: Key,
    /// The version of the resource at which it was read.
    pub at: ResourceVersion,
    /// The object's UID and version, if there is one.
    pub found: Option<(Uid, ResourceVersion)>,
}

#[derive(Debug)]
pub struct Page {
    pub objects: Vec<Incoming>,
    pub version: ResourceVersion,
    /// The continue token, unless this is the last page.
    pub token: Option<String>,
    /// The server's estimate of the objects to come.
    pub remaining: Option<usize>,
}

#[derive(Debug)]
pub enum Event {
    Put(Incoming),
    /// An object was deleted, or left the selector.
    Removed(Incoming),
    /// The watch has reached this version.
    Bookmark(ResourceVersion),
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The server no longer has this version or continue token.
    Expired,
    /// The server has not reached this version.
    TooNew,
    Throttled(Duration),
    NotServed,
    Forbidden,
    /// The credentials or the request were refused. Renewed credentials may mend it.
    Refused,
    Other,
}

impl Fault {
    pub fn other(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Other, message: message.into() }
    }
}
