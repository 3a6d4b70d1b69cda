//! From what the server sent to records: only differences are logged, and only real ones are routed.

use std::io;
use std::sync::Arc;

use memchr::memmem;
use serde_json::Value;
use warmlog_apimachinery::Incoming;
use warmlog_store::record::{Encoding, FeedId, Schema};
use warmlog_store::{Body, Object, Packer, Record, ResourceVersion};

use super::{Delta, Router, Samples};
use crate::cache::{Cached, Indexer, Table, index_values};
use crate::state::Journal;

pub struct Sink<'a> {
    pub feed: FeedId,
    pub journal: &'a mut Journal,
    pub router: &'a mut dyn Router,
    pub packer: &'a mut Packer,
    pub indexers: &'a [Indexer],
}

impl Sink<'_> {
    pub(super) fn table(&self) -> &Table {
        self.journal.state.cache.table(self.feed).expect("an open feed is never dropped")
    }

    /// Logs the object unless the cache has it already. Says whether it did.
    pub(super) fn put(&mut self, incoming: Incoming) -> io::Result<bool> {
        let cached = self.table().get(&incoming.envelope.key);
        let (old, predecessor) = match cached {
            Some(cached) if cached.envelope().uid != incoming.envelope.uid => (None, Some(cached)),
            cached => (cached, None),
        };
        let unchanged = old.as_ref().is_some_and(|old| same_content(old, &incoming));
        if unchanged && old.as_ref().is_some_and(|old| old.envelope().version == incoming.envelope.version) {
            if self.table().spec.sensitive {
                // A restore left the envelope alone. The body comes back with no record.
                let object = self.pack_and_index(incoming)?;
                self.journal.state.table(self.feed, |table| drop(table.put(object)));
            }
            return Ok(false);
        }

        let object = self.pack_and_index(incoming)?;
        if let Some(predecessor) = predecessor {
            self.remove(predecessor.object, &object.envelope.version);
        }
        let new = self.table().cached(&object);
        let version = object.envelope.version.number();
        let is_from_first_list = self.table().progress.schema.is_none();
        let position = self.journal.log(Record::Put { feed: self.feed, object });
        if !unchanged {
            self.route(&Delta { feed: self.feed, position, old, new, removed: false, version, is_from_first_list });
        }
        Ok(true)
    }

    /// The object was gone by the version `by`.
    pub(super) fn remove(&mut self, last: Arc<Object>, by: &ResourceVersion) {
        let old = self.table().get(&last.envelope.key);
        let new = self.table().cached(&last);
        let position = self.journal.log(Record::Removed { feed: self.feed, object: last });
        let version = by.number();
        self.route(&Delta { feed: self.feed, position, old, new, removed: true, version, is_from_first_list: false });
    }

    pub(super) fn end_list(&mut self, cursor: ResourceVersion, schema: Schema) {
        self.router.end_list(self.feed, Record::Listed { feed: self.feed, cursor, schema }, self.journal);
    }

    pub(super) fn pack(&mut self, Incoming { envelope, bytes }: Incoming) -> io::Result<Arc<Object>> {
        let body = if self.table().spec.sensitive {
            Body::Sensitive(Some(bytes.into()))
        } else {
            let dictionaries = self.table().dictionaries.clone();
            self.packer.pack(&dictionaries, &bytes)?
        };
        Ok(Arc::new(Object::new(envelope, body)))
    }

    fn pack_and_index(&mut self, incoming: Incoming) -> io::Result<Arc<Object>> {
        let mut object = self.pack(incoming)?;
        if !self.indexers.is_empty() {
            let indexed = index_values(self.indexers, &self.table().cached(&object));
            Arc::make_mut(&mut object).indexed = indexed;
        }
        Ok(object)
    }

    fn route(&mut self, change: &Delta) {
        self.router.route(change, self.journal);
    }
}

fn same_content(old: &Cached, new: &Incoming) -> bool {
    let old_version = &old.envelope().version;
    let new_version = &new.envelope.version;
    // Most changes alter the length, which spares unpacking the old body.
    let same_length = |old: usize| old + new_version.as_str().len() == new.bytes.len() + old_version.as_str().len();
    if old_version != new_version && !old.object.body.size().is_some_and(same_length) {
        return false;
    }
    let Ok(Some(old_bytes)) = old.dictionaries.unpack(&old.object.body) else {
        return old.feed.sensitive && old_version == new_version;
    };
    if old.feed.encoding == Encoding::Protobuf {
        return old_bytes == new.bytes;
    }
    if old_version != new_version {
        // With only metadata, the version is the one sign of a change to the rest.
        return !old.feed.metadata_only && around(&old_bytes, old_version) == around(&new.bytes, new_version);
    }
    // A list and a watch may spell one object differently.
    let parsed = |json| serde_json::from_slice::<Value>(json).ok();
    old_bytes == new.bytes || parsed(&old_bytes).is_some_and(|old| Some(old) == parsed(&new.bytes))
}

fn around<'a>(json: &'a [u8], version: &ResourceVersion) -> (&'a [u8], &'a [u8]) {
    let field = format!("\"resourceVersion\":\"{version}\"");
    memmem::find(json, field.as_bytes()).map_or((json, &[]), |at| (&json[..at], &json[at + field.len()..]))
}

impl Sink<'_> {
    pub(super) fn learn<'a>(&mut self, samples: &mut Samples, objects: impl Iterator<Item = &'a Incoming> + Clone) {
        let table = self.table();
        if !table.spec.sensitive
            && table.dictionaries.as_slice().is_empty()
            && let Some(dictionary) = samples.add(objects.map(|object| object.bytes.as_slice()))
        {
            self.journal.log(Record::DictionaryTrained { feed: self.feed, dictionary: Arc::new(dictionary) });
        }
    }
}
