//! From what the server sent to records: only differences are logged, and only real ones are routed.

use std::io;
use std::sync::Arc;

use warmlog_apimachinery::Incoming;
use warmlog_store::record::{Doubts, Encoding, FeedId, Schema, Transfer};
use warmlog_store::{Body, Object, Packer, Record, ResourceVersion};

use super::content::same_content;
use super::training::Training;
use super::{Delta, Origin, Router};
use crate::cache::{Cached, Indexer, Table, index_values};
use crate::state::Journal;

pub struct Sink<'a> {
    pub feed: FeedId,
    pub journal: &'a mut Journal,
    pub router: &'a mut dyn Router,
    pub packer: &'a mut Packer,
    pub indexers: &'a [Indexer],
    /// Whether the log keeps sensitive bodies.
    pub encrypts: bool,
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
        let is_from_first_list = self.table().schema().is_none();
        // What a new feed has inherited may be in another encoding.
        let can_stay = |old: &Cached| {
            let has_its_encoding =
                || old.recorded().is_ok_and(|body| Encoding::of(&body) == Encoding::of(&incoming.bytes));
            old.envelope().version == incoming.envelope.version
                && (!is_from_first_list || !old.has_body() || has_its_encoding())
        };
        if unchanged && old.as_ref().is_some_and(can_stay) {
            if old.is_some_and(|old| !old.has_body()) {
                self.fill_in(incoming)?;
            }
            return Ok(false);
        }

        let object = self.pack_and_index(incoming)?;
        if let Some(predecessor) = predecessor {
            self.remove(predecessor.object, &object.envelope.version);
        }
        let new = self.table().cached(&object);
        let version = object.envelope.version.number();
        let position = self.journal.log(Record::Put { feed: self.feed, object });
        if !unchanged {
            let origin = if is_from_first_list { Origin::FirstList } else { Origin::Server };
            self.route(&Delta { feed: self.feed, position, old, new, removed: false, version, origin });
        }
        Ok(true)
    }

    /// A restore left the envelope alone.
    fn fill_in(&mut self, incoming: Incoming) -> io::Result<()> {
        let object = self.pack_and_index(incoming)?;
        if self.encrypts {
            self.journal.log(Record::BodyFetched { feed: self.feed, object });
        } else {
            self.journal.state.table(self.feed, |table| drop(table.put(object)));
        }
        Ok(())
    }

    /// The object was gone by the version `by`.
    pub(super) fn remove(&mut self, last: Arc<Object>, by: &ResourceVersion) {
        let old = self.table().get(&last.envelope.key);
        let new = self.table().cached(&last);
        let position = self.journal.log(Record::Removed { feed: self.feed, object: last });
        let version = by.number();
        self.route(&Delta { feed: self.feed, position, old, new, removed: true, version, origin: Origin::Server });
    }

    pub(super) fn end_list(&mut self, cursor: ResourceVersion, schema: Schema) {
        self.router.end_list(self.feed, Record::Listed { feed: self.feed, cursor, schema }, self.journal);
    }

    pub(super) fn end_refresh(&mut self, schema: Schema, has_changed: bool) {
        self.journal.log(Record::Refreshed { feed: self.feed, schema, has_changed });
        self.router.end_refresh(self.feed, self.journal);
    }

    pub(super) fn change_doubts(&mut self, change: impl FnOnce(&mut Doubts)) {
        let mut doubts = self.table().doubts;
        change(&mut doubts);
        if doubts != self.table().doubts {
            self.journal.log(Record::Doubted { feed: self.feed, doubts });
        }
    }

    pub(super) fn count(&mut self, transfer: Transfer, bytes: u64) {
        if bytes > 0 {
            self.journal.log(Record::Transferred { feed: self.feed, transfer, bytes });
        }
    }

    pub(super) fn pack(&mut self, Incoming { mut envelope, bytes }: Incoming) -> io::Result<Arc<Object>> {
        self.table().share_metadata(&mut envelope);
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

    pub(super) fn learn<'a>(&mut self, training: &mut Training, objects: impl Iterator<Item = &'a Incoming> + Clone) {
        let current = self.table().dictionaries.clone();
        if !self.table().spec.sensitive
            && let Some(dictionary) = training.add(objects.map(|object| object.bytes.as_slice()), &current, self.packer)
        {
            self.journal.log(Record::DictionaryTrained { feed: self.feed, dictionary });
        }
    }
}
