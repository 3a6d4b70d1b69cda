//! What records say about controllers and their queues.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FeedId, FeedSpec, Resource};
use crate::{Body, Key, Object, Position, ResourceVersion, Stamp, Text, Time};

/// Stands for a controller's name in records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ControllerId(pub u64);

/// What decides which keys a controller runs for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControllerSpec {
    /// The name that its queue is kept under.
    pub name: Text,
    pub revision: Option<Text>,
    pub primary: Vec<FeedId>,
    pub owned: Vec<FeedId>,
    pub watched: Vec<FeedId>,
    pub removals: bool,
}

impl ControllerSpec {
    pub fn feeds(&self) -> impl Iterator<Item = FeedId> {
        self.primary.iter().chain(&self.owned).chain(&self.watched).copied()
    }
}

/// How far a controller has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControllerProgress {
    /// The record that it has routed up to, or `None` while it routes every record.
    pub left: Option<Stamp>,
    pub owed_sweep: Option<SweepReason>,
    pub last_sweep: Time,
}

/// The record that made a key due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// A change to the object itself.
    Itself(Position),
    /// A change to an object that it owns.
    Owned(Position),
    /// A change that a mapping function led to it.
    Mapped(Position),
    /// A call by the program itself.
    Outside,
    /// An operator, through the admin endpoint.
    Admin,
    /// A change to something that its last attempt read.
    Read(Position),
    /// Objects that bear on it came or went with their whole feed, as with a namespace.
    Rescoped,
}

impl Cause {
    /// The record of the change, if one object changed.
    pub fn change(self) -> Option<Position> {
        match self {
            Self::Itself(change) | Self::Owned(change) | Self::Mapped(change) | Self::Read(change) => Some(change),
            Self::Outside | Self::Admin | Self::Rescoped => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SweepReason {
    /// The controller or one of its feeds is new.
    New,
    NoRevision,
    NewRevision,
    NewDefinition,
    /// Changes were logged without it, or records were lost.
    MissedRecords,
    Periodic,
    /// A mapping function failed, so any key may have been meant.
    MappingFailed,
    Asked,
    Admin,
    /// Another process has led since this one last did.
    TookOver,
}

impl fmt::Display for SweepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "it has not seen these objects",
            Self::NoRevision => "it declares no revision",
            Self::NewRevision => "its revision changed",
            Self::NewDefinition => "its definition changed",
            Self::MissedRecords => "it missed records",
            Self::MappingFailed => "a mapping function failed, or lacked a sensitive object's body",
            Self::Asked => "it was asked to",
            Self::Admin => "an operator asked for it",
            Self::TookOver => "it has taken over as leader",
            Self::Periodic => "its sweep interval has passed",
        })
    }
}

/// A process's part in a leader election.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It has run with no lease.
    #[default]
    Alone,
    /// As far as it knows, it was the last leader.
    Led {
        /// Its identity, and the Lease's UID and count of transitions.
        term: Text,
    },
    /// It has seen another process lead.
    StoodBy {
        /// The other's identity.
        leader: Text,
    },
}

/// The line that a key waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Lane {
    /// Something changed.
    Change,
    /// The last attempt failed.
    Retry,
    /// The last attempt asked to run again.
    Requeue,
    /// Every key runs.
    Sweep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded {
        /// When it asked to run again.
        requeue_at: Option<Time>,
    },
    Failed {
        error: String,
        /// When it runs again if nothing changes. A terminal error has no retry.
        retry_at: Option<Time>,
    },
    /// The process died during it. It counts as a failure.
    Crashed {
        /// When it runs again, whatever changes.
        retry_at: Time,
    },
    /// A clean stop ran out of patience. The key is due again, and has not failed.
    Abandoned,
}

/// A request that an attempt made, and its answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    pub began: Time,
    pub method: Text,
    /// The path, and the query unless the request is sensitive.
    pub url: String,
    /// The object that a write is to, if the URL or the answer names it.
    pub object: Option<Key>,
    pub status: Option<u16>,
    pub version: Option<ResourceVersion>,
    /// What was sent, packed without a dictionary, unless it is sensitive or very large.
    pub request: Option<Body>,
    /// What came back, on the same terms.
    pub reply: Option<Body>,
}

impl Exchange {
    /// It begins the URL of a call to a declarative hook, and the path of its controller's manifest.
    pub const HOOK: &str = "hook:";

    /// The URL of such a call names the hook, and the resources that its answer can hold objects of.
    pub fn hook_url<'a>(hook: &str, resources: impl Iterator<Item = &'a Resource>) -> String {
        format!("{}{hook}?{}", Self::HOOK, Vec::from_iter(resources.map(Resource::to_string)).join("&"))
    }

    pub fn is_to_hook(&self) -> bool {
        self.url.starts_with(Self::HOOK)
    }

    pub(crate) fn is_hooks_answer_on(&self, resource: &Resource) -> bool {
        self.is_to_hook() && self.url.split(['?', '&']).skip(1).any(|named| named == resource.to_string())
    }
}

/// An object that went, for the removal handler. It does not depend on its feed being kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub feed: Arc<FeedSpec>,
    /// Its last known state, packed without a dictionary.
    pub object: Arc<Object>,
}

/// Everything that one key is owed. Removals run first, in order, and then the live object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// Predecessors of the live object, oldest first.
    pub removals: Vec<(Removal, Job)>,
    pub live: Job,
    pub running: Option<Running>,
}

/// The schedule of one object, live or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The first trigger that no attempt has answered.
    pub due: Option<(Lane, Stamp)>,
    /// The retry or requeue that it waits for.
    pub timer: Option<Timer>,
    pub failures: u32,
    pub last_error: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub at: Time,
    pub kind: TimerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimerKind {
    /// A success that asked to run again.
    Requeue,
    /// A failure.
    Retry,
    /// A crash during the attempt.
    RetryAfterCrash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running {
    /// The record of its start.
    pub since: Stamp,
    pub lane: Lane,
    /// The job that its outcome counts for.
    pub subject: Subject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    Live,
    /// The oldest removal.
    Removal,
    /// An object that has gone since. The outcome counts for nothing.
    Gone,
}
