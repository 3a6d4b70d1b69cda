//! Everything that the log can say.
//!
//! bincode is positional, so the fields of a record and of every type in it are part of the
//! format, as is the order of an enum's variants. `docs/store.md` says how to add to them.

mod controller;
mod feed;
mod gateway;
mod listener;
mod part;
mod reads;

use std::sync::Arc;

pub use controller::*;
pub use feed::*;
pub use gateway::*;
pub use listener::*;
pub use part::*;
pub use reads::*;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Malformed};
use crate::{Body, Dictionary, IndexId, IndexValues, Key, Object, Position, ResourceVersion, Text, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EpochCause {
    Damage(String),
    /// The machine stopped while the store was open, so the last second may be lost.
    PowerLoss,
    NewerFormat,
    OtherCluster,
    /// The store could not be written for a while, so that stretch is not in it.
    Outage,
    /// The state was copied from a peer or an archive.
    Seeded,
}

macro_rules! records {
    ($($(#[$doc:meta])* $tag:literal $name:ident { $($field:ident: $type:ty),* },)*) => {
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "a variant's sentence covers its fields")]
        pub enum Record {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        impl Record {
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => stringify!($name),)*
                }
            }

            /// Appends the fields to `out`, and returns the tag.
            pub(crate) fn encode(&self, out: &mut Vec<u8>) -> u16 {
                match self {
                    $(Self::$name { $($field),* } => {
                        codec::encode(&($($field,)*), out);
                        $tag
                    })*
                }
            }

            /// Returns `None` for a tag that this release does not know.
            pub(crate) fn decode(tag: u16, bytes: &[u8]) -> Result<Option<Self>, Malformed> {
                Ok(match tag {
                    $($tag => {
                        let ($($field,)*) = codec::decode(bytes)?;
                        Some(Self::$name { $($field),* })
                    })*
                    _ => None,
                })
            }
        }
    };
}

records! {
    1 Started { release: Text },
    2 Stopped {},
    /// The line of positions was broken here.
    3 EpochBegan { cause: EpochCause },
    /// The feeds come from this cluster. If it is another one, all objects and queues are dropped.
    4 ClusterSeen { cluster: ClusterIdentity },
    /// The server describes itself so at this path: discovery, an OpenAPI schema, or a CRD. It is packed without a dictionary.
    5 DocumentSeen { path: Text, body: Arc<Body> },
    /// The reconcilers' client has this default namespace.
    6 ClientConfigured { namespace: Text },

    /// A feed was made, or discovery now describes its resource differently.
    10 FeedDefined { feed: FeedId, spec: Arc<FeedSpec> },
    11 FeedDropped { feed: FeedId },
    /// The feed's bodies are packed with this dictionary from now on.
    12 DictionaryTrained { feed: FeedId, dictionary: Arc<Dictionary> },
    /// The feed has no cursor until the list ends.
    13 ListStarted { feed: FeedId, reason: ListReason },
    /// The feed's objects are those of the server at `cursor`.
    14 Listed { feed: FeedId, cursor: ResourceVersion, schema: Schema },
    /// The feed caught up from its cursor, with no list.
    15 Resumed { feed: FeedId },
    /// The cursor moved with no change to any object.
    16 Bookmark { feed: FeedId, cursor: ResourceVersion },
    /// An object was added or changed. Outside a list, its version is the new cursor, unless it had that version before.
    17 Put { feed: FeedId, object: Arc<Object> },
    /// An object went, in this last known state. Outside a list, its version is the new cursor.
    18 Removed { feed: FeedId, object: Arc<Object> },
    /// In snapshots: how far a feed has come.
    19 FeedSaved { feed: FeedId, progress: FeedProgress },
    /// Every object has its values for these custom indexes, and no others count.
    20 IndexesDefined { feed: FeedId, indexes: Vec<IndexId> },
    /// An object's values changed with the indexes, and not with the object.
    21 Indexed { feed: FeedId, key: Key, values: IndexValues },
    /// While this holds, a restart must catch up with a consistent read.
    22 WritesPending { feed: FeedId, pending: bool },
    /// While this holds, the gateway's clients use the feed, and its last changes are kept for their watches.
    23 FeedDemanded { feed: FeedId, demanded: bool },
    /// An operator asked for a list, which is owed until one ends.
    24 ListAsked { feed: FeedId },
    /// As for a list, the feed has no cursor until `Listed`. It compares metadata, and fetches only what differs.
    25 RepairStarted { feed: FeedId, reason: ListReason },
    /// A list began beside the watch, for the bodies that differ while their versions do not.
    26 RefreshStarted { feed: FeedId, reason: ListReason },
    /// The feed's bodies are spelled as under `schema`, but for its doubts. If any has changed for it, the gateway's clients must list.
    27 Refreshed { feed: FeedId, schema: Schema, has_changed: bool },
    /// What the feed has yet to check in the background.
    28 Doubted { feed: FeedId, doubts: Doubts },
    /// A list, a repair or an audit has ended, whole or not, and took this many bytes once they were unzipped.
    29 Transferred { feed: FeedId, transfer: Transfer, bytes: u64 },

    30 ControllerAttached { controller: ControllerId, spec: Arc<ControllerSpec> },
    31 ControllerDropped { controller: ControllerId },
    /// A record made this key due.
    32 Triggered { controller: ControllerId, key: Key, cause: Cause },
    /// The removal handler is owed a call.
    33 RemovalQueued { controller: ControllerId, removal: Removal },
    /// Every key is due, behind real changes.
    34 Swept { controller: ControllerId, reason: SweepReason },
    /// An attempt began, on the cache as it stands at this position.
    35 AttemptStarted { controller: ControllerId, key: Key, lane: Lane },
    36 AttemptEnded { controller: ControllerId, key: Key, outcome: Outcome },
    /// The wall clock was set back, and every timer moves with it.
    37 ClockSetBack { by: std::time::Duration },
    /// How far a controller has come: in snapshots, and as a takeover has it from the last leader.
    38 ControllerSaved { controller: ControllerId, progress: ControllerProgress },
    /// The work that one key is owed: in snapshots, and as a standby has it from the leader.
    39 KeySaved { controller: ControllerId, key: Key, work: Work },
    /// A sweep is owed, and will follow when the controller can run.
    40 SweepOwed { controller: ControllerId, reason: SweepReason },
    /// The key's running attempt made a request.
    41 Requested { controller: ControllerId, key: Key, exchange: Box<Exchange> },
    /// The removal that the key's running attempt is for only left the feed's selectors.
    42 LeftScope { controller: ControllerId, key: Key },
    /// An operator ended the wait of a key that has failed. It keeps its count of failures.
    43 RetryAsked { controller: ControllerId, key: Key },
    /// While this holds, the controller queues its keys and starts no attempt.
    44 ControllerPaused { controller: ControllerId, paused: bool },
    /// The process won its lease, or saw another lead. A takeover owes every controller a sweep, for now.
    45 RoleChanged { role: Role, took_over: bool },
    /// A standby leaves changes from before `changes` to its sweep, and forgets removals from before `removals`.
    46 Shed { controller: ControllerId, changes: Time, removals: Time },
    /// The keys of one namespace are due, in place of the sweep that a first list has just made owed.
    47 NamespaceSwept { controller: ControllerId, namespace: Text },
    /// While this holds, changes wait in memory for a cache that their mapping reads. A restart then owes a sweep.
    48 MappingsDeferred { controller: ControllerId, deferred: bool },
    /// A new revision ended the wait of a key that has failed. It keeps its count of failures.
    49 Revised { controller: ControllerId, key: Key },

    50 ListenerAttached { listener: Text, spec: ListenerSpec },
    51 ListenerDropped { listener: Text },
    /// A listener is given the state at this position.
    52 ListenerReset { listener: Text },
    /// A listener has finished with the change or the reset at `position`.
    53 ListenerAdvanced { listener: Text, position: Position },
    /// Where a listener stands, with no backlog: in snapshots, and when a standby has lost track of the leader's.
    54 ListenerSaved { listener: Text, phase: ListenerPhase },
    /// In snapshots: the next change of a listener's backlog.
    55 PairSaved { listener: Text, pair: Pair },
    /// Namespaces have come or gone. Their objects join the listener's backlog, as additions and removals.
    56 ListenerRescoped { listener: Text, spec: ListenerSpec },

    60 ClientWrote { write: Box<ClientWrite> },

    /// The key's running attempt cannot go on without `what`. It is abandoned next, and has not failed.
    70 AttemptWaited { controller: ControllerId, key: Key, what: Text },
    /// Namespaces have come or gone. No sweep is owed for that, because their objects are routed.
    71 ControllerRescoped { controller: ControllerId, spec: Arc<ControllerSpec> },
    /// The controller follows its attempts' reads of these caches, or with `None` follows none.
    72 ReadsFollowed { controller: ControllerId, caches: Option<Arc<[FollowedCache]>> },
    /// The key's last attempt read this, and the one before it read something else.
    73 ReadSetSaved { controller: ControllerId, key: Key, reads: ReadSet },

    /// In snapshots: what a feed has fetched.
    80 TrafficSaved { feed: FeedId, traffic: Traffic },
    /// A sensitive object that was restored without its body has it again. Nothing else about it has changed.
    81 BodyFetched { feed: FeedId, object: Arc<Object> },
    /// The run covers these of a feed of Namespaces, in order of name.
    82 NamespacesSelected { feed: FeedId, namespaces: Arc<[Text]> },

    90 PartSaved { part: Text, spec: PartSpec },
    91 PartDropped { part: Text },
}

impl Record {
    pub fn objects_mut(&mut self) -> Vec<&mut Arc<Object>> {
        match self {
            Self::Put { object, .. } | Self::Removed { object, .. } | Self::BodyFetched { object, .. } => vec![object],
            Self::RemovalQueued { removal, .. } => vec![&mut removal.object],
            Self::KeySaved { work, .. } => work.removals.iter_mut().map(|(removal, _)| &mut removal.object).collect(),
            Self::PairSaved { pair, .. } => pair.old.iter_mut().chain(&mut pair.new).collect(),
            _ => Vec::new(),
        }
    }
}
