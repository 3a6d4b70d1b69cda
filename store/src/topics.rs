//! What a record is about, so that one object's history can be read with no scan.

use std::collections::{BTreeSet, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Position, Record, Text};

/// The topic of the records that say what feeds and controllers there are, and when each began or broke off.
const STRUCTURE: u32 = 0;

/// Part of a log: its structure, and the records about some names or at some positions.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    /// Object names, in any namespace and of any kind. A change to an object also concerns its owners.
    pub names: HashSet<Text>,
    pub positions: BTreeSet<Position>,
}

impl Topics {
    pub fn named(name: &str) -> Self {
        Self { names: [name.into()].into(), ..Self::default() }
    }

    pub(crate) fn covers(&self, position: Option<Position>, record: &Record) -> bool {
        names(record).is_none_or(|names| names.iter().any(|name| self.names.contains(*name)))
            || position.is_some_and(|position| self.positions.contains(&position))
    }

    pub(crate) fn hashes(&self) -> impl Iterator<Item = u32> {
        self.names.iter().map(|name| hash(name)).chain([STRUCTURE])
    }
}

pub(crate) fn hashes(record: &Record) -> Vec<u32> {
    names(record).map_or(vec![STRUCTURE], |names| names.into_iter().map(hash).collect())
}

fn hash(name: &str) -> u32 {
    xxh3_64(name.as_bytes()) as u32
}

/// `None` for structure.
fn names(record: &Record) -> Option<Vec<&str>> {
    use Record::*;
    Some(match record {
        Put { object, .. } | Removed { object, .. } => {
            let owners = object.envelope.owners.iter().map(|owner| owner.name.as_str());
            owners.chain([object.envelope.key.name()]).collect()
        }
        Triggered { key, .. }
        | AttemptStarted { key, .. }
        | AttemptEnded { key, .. }
        | KeySaved { key, .. }
        | ReadSetSaved { key, .. }
        | RetryAsked { key, .. }
        | Revised { key, .. }
        | AttemptWaited { key, .. }
        | LeftScope { key, .. } => vec![key.name()],
        RemovalQueued { removal, .. } => vec![removal.object.envelope.key.name()],
        Requested { key, exchange, .. } => exchange.object.iter().chain([key]).map(|key| key.name()).collect(),
        ClientWrote { write } => write.name.as_deref().into_iter().collect(),
        Bookmark { .. }
        | Indexed { .. }
        | Doubted { .. }
        | Transferred { .. }
        | BodyFetched { .. }
        | WritesPending { .. }
        | MappingsDeferred { .. }
        | DocumentSeen { .. }
        | ListenerAttached { .. }
        | ListenerDropped { .. }
        | ListenerRescoped { .. }
        | ListenerReset { .. }
        | NamespacesSelected { .. }
        | PartSaved { .. }
        | PartDropped { .. }
        | ListenerAdvanced { .. }
        | ListenerSaved { .. }
        | PairSaved { .. } => Vec::new(),
        _ => return None,
    })
}
