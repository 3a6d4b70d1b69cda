//! Custom indexes. Their values are logged with each object, so a restore calls no user code.

use std::sync::Arc;

use warmlog_store::record::FeedId;
use warmlog_store::{IndexId, IndexValues, Record, Text};
use xxhash_rust::xxh3::xxh3_64;

use super::{Cached, DecodeError, Table};
use crate::guard::guarded;
use crate::journal::Journal;

type Values = dyn Fn(&Cached) -> Result<Vec<String>, DecodeError> + Send + Sync;

/// One version of one named index.
#[derive(Clone)]
pub struct Indexer {
    name: Arc<str>,
    id: IndexId,
    values: Arc<Values>,
}

impl Indexer {
    /// What an object is under if the function fails on it, because it may belong under any value.
    pub const UNKNOWN: &str = "\0unknown";

    /// `values` gives what an object is found under.
    pub fn new(
        name: &str,
        version: u32,
        values: impl Fn(&Cached) -> Result<Vec<String>, DecodeError> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), id: IndexId(name_bits(name) | u64::from(version)), values: Arc::new(values) }
    }

    /// What its values are stored under.
    pub fn id(&self) -> IndexId {
        self.id
    }

    /// Whether an object is under `value`, by the function and not by what was stored.
    pub fn finds(&self, object: &Cached, value: &str) -> bool {
        self.of(object).any(|(_, found)| found == value || found == Self::UNKNOWN)
    }

    /// Whether the function failed on an object when it was stored.
    pub fn is_unknown(&self, object: &Cached) -> bool {
        object.object.indexed.as_slice().iter().any(|(id, value)| *id == self.id && value == Self::UNKNOWN)
    }

    fn of(&self, object: &Cached) -> impl Iterator<Item = (IndexId, Text)> {
        let values = guarded(&format!("the index {}", self.name), object, || (self.values)(object));
        values.unwrap_or_else(|| vec![Self::UNKNOWN.into()]).into_iter().map(|value| (self.id, value.into()))
    }
}

/// The version has the low half to itself, so that a reader of the store can find an index by its name alone.
fn name_bits(name: &str) -> u64 {
    xxh3_64(name.as_bytes()) << 32
}

impl Table {
    pub(crate) fn index_named(&self, name: &str) -> Option<IndexId> {
        self.progress.indexes.iter().copied().find(|index| index.0 >> 32 << 32 == name_bits(name))
    }
}

/// Every index's values for a new object.
pub(crate) fn index_values(indexers: &[Indexer], object: &Cached) -> IndexValues {
    let values = indexers.iter().flat_map(|indexer| indexer.of(object)).collect();
    if object.feed.sensitive { IndexValues::Sensitive(values) } else { IndexValues::Stored(values) }
}

/// Makes the stored values those of `indexers`. Only an index that is new reads any object.
pub(crate) fn rebuild_indexes(feed: FeedId, indexers: &[Indexer], journal: &mut Journal) {
    let Some(table) = journal.state.cache.table(feed).cloned() else { return };
    let indexes: Vec<_> = indexers.iter().map(Indexer::id).collect();
    if indexes == table.progress.indexes {
        return;
    }
    let is_known = |id: &IndexId| table.progress.indexes.contains(id);
    // A sensitive feed has no bodies yet, and gets its values as it lists.
    if !table.spec.sensitive && !indexes.iter().all(is_known) {
        for object in table.objects() {
            let cached = table.cached(object);
            let kept = object.indexed.as_slice().iter().filter(|(id, _)| is_known(id) && indexes.contains(id)).cloned();
            let new = indexers.iter().filter(|indexer| !is_known(&indexer.id)).flat_map(|indexer| indexer.of(&cached));
            let values = IndexValues::Stored(kept.chain(new).collect());
            if values != object.indexed {
                journal.log(Record::Indexed { feed, key: object.envelope.key.clone(), values });
            }
        }
    }
    journal.log(Record::IndexesDefined { feed, indexes });
}
