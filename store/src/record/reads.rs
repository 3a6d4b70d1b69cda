//! What records say about the reads that a controller follows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FeedId, Resource};
use crate::{IndexId, Text};

/// Names one of a program's caches alike in every run and every replica, whichever feeds it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CacheId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowedCache {
    pub id: CacheId,
    pub resource: Resource,
    /// The name of the index that it is read by, if any.
    pub index: Option<Text>,
    pub feeds: Vec<FeedId>,
    /// The feed of the namespaces that it covers, if it selects them by label.
    pub scope: Option<FeedId>,
}

/// What a key's last attempt read, in order and with no repeats.
pub type ReadSet = Arc<[Read]>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Read {
    pub cache: CacheId,
    /// `None` for all. With a name, it stands for an object that has no namespace.
    pub namespace: Option<Text>,
    pub members: Members,
}

/// The objects that a read asked for, whether or not there were any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Members {
    All,
    Named(Text),
    /// By a selector, in its canonical form.
    Labelled(Text),
    /// By their owner's UID.
    OwnedBy(Text),
    Indexed(IndexId, Text),
}

/// Index values are pieces of bodies. This widens the reads that have one, in the caches that `must_hide` them.
pub fn without_index_values(reads: &[Read], must_hide: impl Fn(CacheId) -> bool) -> ReadSet {
    let widen = |read: &Read| match read.members {
        Members::Indexed(..) if must_hide(read.cache) => Read { members: Members::All, ..read.clone() },
        _ => read.clone(),
    };
    std::collections::BTreeSet::from_iter(reads.iter().map(widen)).into_iter().collect()
}
