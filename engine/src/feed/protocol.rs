//! What passes between a feed and the task that talks to the API server for it.

use std::time::Duration;

use warmlog_store::record::{ClusterIdentity, Resource, Schema};
use warmlog_store::{Key, ResourceVersion, Uid};

use super::Incoming;

/// The next thing to do for a feed.
#[derive(Debug, PartialEq, Eq)]
pub struct Order {
    /// How long to wait first.
    pub after: Duration,
    /// What to ask. Anything but [`Request::Read`] closes an open watch.
    pub request: Request,
}

impl From<Request> for Order {
    fn from(request: Request) -> Self {
        Self { after: Duration::ZERO, request }
    }
}

/// A question for the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Which cluster this is, and how it serves the resource. Answered by [`Reply::Identified`].
    Identify,
    /// How far the resource has come. Answered by [`Reply::Probed`].
    Probe {
        /// Whether to ask etcd and not the watch cache.
        consistent: bool,
        /// Objects to look up as well.
        witnesses: Vec<Key>,
    },
    /// One page of a consistent list. Answered by [`Reply::Page`].
    List {
        /// The continue token, after the first page.
        token: Option<String>,
    },
    /// Opens a watch with bookmarks. Answered by [`Reply::Opened`].
    Watch {
        /// The version to start after.
        from: ResourceVersion,
        /// When the server should end it.
        timeout: Duration,
        /// Whether to send a consistent read beside it. The server sends no bookmark until its watch
        /// cache has passed the last event that it replayed, and from etcd 3.5 on such a read moves it.
        nudge: bool,
    },
    /// More of the open watch. Answered by [`Reply::Events`] or [`Reply::Ended`].
    Read,
}

/// The server's answer.
#[derive(Debug)]
pub enum Reply {
    /// The resource is served.
    Identified(Identity),
    /// The version that the resource has reached.
    Probed {
        /// The version.
        target: ResourceVersion,
        /// The witnesses.
        sightings: Vec<Sighting>,
    },
    /// Part of a list.
    Page(Page),
    /// The watch is open.
    Opened,
    /// Some of its events, in order.
    Events(Vec<Event>),
    /// The watch ended cleanly, which proves nothing.
    Ended,
    /// The request failed.
    Failed(Fault),
}

/// Who serves a feed.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The cluster.
    pub cluster: ClusterIdentity,
    /// What decides how it spells objects.
    pub schema: Schema,
    /// The resource, as discovery describes it now.
    pub resource: Resource,
}

/// What the server holds under one key.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The key.
    pub key: Key,
    /// The version of the resource at which it was read.
    pub at: ResourceVersion,
    /// The object's UID and version, if there is one.
    pub found: Option<(Uid, ResourceVersion)>,
}

/// Part of a list.
#[derive(Debug)]
pub struct Page {
    /// The objects.
    pub objects: Vec<Incoming>,
    /// The version of the whole list.
    pub version: ResourceVersion,
    /// The continue token, unless this is the last page.
    pub token: Option<String>,
    /// The server's estimate of the objects to come.
    pub remaining: Option<usize>,
}

/// One watch event.
#[derive(Debug)]
pub enum Event {
    /// An object was added or changed.
    Put(Incoming),
    /// An object was deleted, or left the selector.
    Removed(Incoming),
    /// The watch has reached this version.
    Bookmark(ResourceVersion),
}

/// A failed request.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What it means for the feed.
    pub kind: FaultKind,
    /// What to tell a person.
    pub message: String,
}

/// What a failure means for a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The server no longer has this version or continue token.
    Expired,
    /// The server has not reached this version.
    TooNew,
    /// The server asks for this wait.
    Throttled(Duration),
    /// The server does not serve the resource.
    NotServed,
    /// The right to read it was taken away.
    Forbidden,
    /// The credentials or the request were refused. Renewed credentials may mend it.
    Refused,
    /// Anything else. It may pass.
    Other,
}

impl Fault {
    /// A failure that is simply retried.
    pub fn other(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Other, message: message.into() }
    }
}
