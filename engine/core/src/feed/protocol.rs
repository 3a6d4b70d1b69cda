//! What passes between a feed and the task that talks to the API server for it.

use std::time::Duration;

use warmlog_apimachinery::Incoming;
use warmlog_store::record::{ClusterIdentity, Resource, Schema};
use warmlog_store::{Key, ResourceVersion, Text};

#[derive(Debug, PartialEq, Eq)]
pub struct NextRequest {
    pub after: Duration,
    /// What to ask. Anything but [`Request::Read`] and [`Request::Audit`] closes an open watch.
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
    /// Begins a list, and drops an open audit. Answered by [`Reply::Page`].
    List(Query),
    /// More of that list. After a failure, it asks for the same page again.
    NextPage,
    /// Opens a watch with bookmarks. Answered by [`Reply::Opened`].
    Watch {
        from: ResourceVersion,
        timeout: Duration,
        /// Whether to send a consistent read beside it. The server sends no bookmark until its watch
        /// cache has passed the last event that it replayed, and from etcd 3.5 on such a read moves it.
        nudge: bool,
    },
    /// More of the open watch or audit. Answered by [`Reply::Events`], [`Reply::Ended`] or [`Reply::Audited`].
    Read,
    /// Begins a list that runs beside the watch, and outlasts it. Answered as [`Request::Read`] is.
    Audit(Query),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Every object of the feed.
    Bodies(Source),
    /// The key, UID and version of each.
    Metadata(Source),
    /// Those in one namespace, from the watch cache.
    Namespace(Text),
    /// Those of these keys: from the watch cache, or at exactly one version.
    Keys { keys: Vec<Key>, at: Option<ResourceVersion> },
}

/// Where a list may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The watch cache, however far it has come.
    Cache,
    /// The watch cache if it has reached this version, and otherwise as for `Pages`.
    AtLeast(u64),
    /// The same, for the version of a consistent read.
    Latest,
    /// A consistent list in pages. It may go to etcd, and no one answer has to be whole within the server's minute.
    Pages,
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
    /// An audit's failure leaves the watch as it is.
    Audited(Result<Page, Fault>),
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
    pub found: Option<Incoming>,
}

/// Some objects of a list, as they arrived.
#[derive(Debug, Default)]
pub struct Page {
    pub objects: Vec<Incoming>,
    /// The size of the answer that they came in, unzipped.
    pub bytes: u64,
    /// The server's estimate of the objects to come.
    pub remaining: Option<usize>,
    /// Whether the list can go on from here after a failure.
    pub is_resumable: bool,
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The objects were all that the server had at this version.
    At(ResourceVersion),
    /// They are of several versions, as when a list outlasts its continue token.
    Mixed,
}

#[derive(Debug)]
pub enum Event {
    Put(Incoming),
    /// An object was deleted, or left the selector.
    Removed(Incoming),
    /// The watch has reached this version.
    Bookmark(ResourceVersion),
}

impl Event {
    pub fn version(&self) -> &ResourceVersion {
        match self {
            Self::Put(object) | Self::Removed(object) => &object.envelope.version,
            Self::Bookmark(version) => version,
        }
    }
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
    /// The server cannot send metadata alone.
    NoMetadataForm,
    /// An object in protobuf has a field with no name. From now on the requests ask for JSON.
    UnknownField,
    Other,
}

impl Fault {
    pub fn other(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Other, message: message.into() }
    }
}
