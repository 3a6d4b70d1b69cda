//! Custom indexes. Their values are logged with each object, so a restore calls no user code.

use std::sync::Arc;

use warmlog_store::{IndexId, IndexValues, Key, Text};
use xxhash_rust::xxh3::xxh3_64;

use super::{Cached, DecodeError, Table, guarded};

type Values = dyn Fn(&Cached) -> Result<Vec<String>, DecodeError> + Send + Sync;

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

    pub fn id(&self) -> IndexId {
        self.id
    }

    pub fn name(&self) -> &str {
        &self.name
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
    /// The values of sensitive objects are never stored, so those that were restored with a body are read again.
    pub(crate) fn index_sensitive(&mut self, indexers: &[Indexer]) {
        if !self.spec.sensitive || indexers.is_empty() {
            return;
        }
        let restored = self.objects().map(|object| self.cached(object)).filter(Cached::has_body);
        for object in Vec::from_iter(restored) {
            self.reindex(&object.envelope().key, index_values(indexers, &object));
        }
    }

    pub fn index_named(&self, name: &str) -> Option<IndexId> {
        self.progress.indexes.iter().copied().find(|index| index.0 >> 32 << 32 == name_bits(name))
    }
}

pub fn index_values(indexers: &[Indexer], object: &Cached) -> IndexValues {
    let values = indexers.iter().flat_map(|indexer| indexer.of(object)).collect();
    if object.feed.sensitive { IndexValues::Sensitive(values) } else { IndexValues::Stored(values) }
}

/// The objects whose stored values are not those of `indexers`, with their new values. Only a new index reads any object.
pub fn changed_values(indexers: &[Indexer], table: &Table) -> Vec<(Key, IndexValues)> {
    let (known, new): (Vec<_>, Vec<_>) = indexers.iter().partition(|indexer| table.has_index(indexer.id));
    if table.spec.sensitive || new.is_empty() {
        return Vec::new();
    }
    let changed = table.objects().filter_map(|object| {
        let cached = table.cached(object);
        let kept = object.indexed.as_slice().iter().filter(|(id, _)| known.iter().any(|indexer| indexer.id == *id));
        let added = new.iter().flat_map(|indexer| indexer.of(&cached));
        let values = IndexValues::Stored(kept.cloned().chain(added).collect());
        (values != object.indexed).then(|| (object.envelope.key.clone(), values))
    });
    changed.collect()
}
