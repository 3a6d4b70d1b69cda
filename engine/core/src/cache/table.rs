//! One feed's objects, by key, namespace, owner and label.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;
use serde_json::Value;
use warmlog_apimachinery::Selector;
use warmlog_store::record::{Doubts, Encoding, FeedProgress, FeedSpec, ListReason, Schema, Traffic, Transfer};
use warmlog_store::{Body, Dictionaries, Envelope, IndexId, IndexValues, Key, Object, Stamp, Uid};

use super::Cached;
use super::index::{Index, Term};
use super::window::{EventType, Window, WindowEvent};

#[derive(Clone, Default)]
pub struct Table {
    pub spec: Arc<FeedSpec>,
    pub progress: FeedProgress,
    /// An operator has asked for a list, and none has ended since.
    pub owes_list: bool,
    pub doubts: Doubts,
    pub traffic: Traffic,
    pub dictionaries: Dictionaries,
    /// A namespace is a range of keys, and needs no index.
    objects: OrdMap<Key, Arc<Object>>,
    /// `None` until a list or a snapshot has brought all of the objects. Until then, readers look at each.
    index: Option<Index>,
    window: Window,
    gaps: u64,
}

impl Table {
    pub fn spec(&self) -> &Arc<FeedSpec> {
        &self.spec
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// The version that the objects are at. `None` during a list, and for versions that are not numbers.
    pub fn version(&self) -> Option<u64> {
        self.progress.cursor.as_ref()?.number()
    }

    /// The version of the last change or list, which bookmarks do not move.
    pub(crate) fn unchanged_since(&self) -> Option<u64> {
        self.progress.unchanged_since.or(self.version())
    }

    /// Whether the objects are exactly the server's at `version`.
    pub fn is_at(&self, version: u64) -> bool {
        self.progress.unchanged_since.is_some_and(|since| since <= version) && Some(version) <= self.version()
    }

    /// Whether the gateway's clients use it.
    pub fn is_demanded(&self) -> bool {
        self.progress.demanded
    }

    /// How often it has changed other than by events. A client's watch can follow it only while this stays the same.
    pub fn gaps(&self) -> u64 {
        self.gaps
    }

    /// Every change after `version`, each with its own, or `None` if they are not all held.
    pub fn changes_after(&self, version: u64) -> Option<impl Iterator<Item = (EventType, u64, Cached)>> {
        let floor = self.window.floor().or(self.progress.unchanged_since)?;
        let changes =
            self.window.after(version).map(|change| (change.kind, change.version, self.cached(&change.object)));
        (floor <= version).then_some(changes)
    }

    pub fn after(&self, key: Option<&Key>) -> impl Iterator<Item = &Arc<Object>> {
        let start = key.cloned().map_or(Bound::Unbounded, Bound::Excluded);
        self.objects.range((start, Bound::Unbounded)).map(|(_, object)| object)
    }

    pub fn get(&self, key: &Key) -> Option<Cached> {
        self.objects.get(key).map(|object| self.cached(object))
    }

    /// The objects that match, in order of key, leaving out those up to `after`.
    pub fn select<'a>(
        &'a self,
        namespace: Option<&'a str>,
        selector: &'a Selector,
        after: Option<&'a Key>,
    ) -> impl Iterator<Item = Cached> {
        let start = Key::start_of(namespace);
        let from = after.filter(|after| **after > start).cloned().unwrap_or(start);
        self.under(selector.required_label().map(|(name, value)| Term::label(name, value)), from)
            .take_while(move |object| namespace.is_none() || object.envelope.key.namespace() == namespace)
            .filter(move |object| Some(&object.envelope.key) != after && selector.matches(&object.envelope))
            .map(|object| self.cached(object))
    }

    /// The objects that name `owner`. As for the garbage collector, a reference cannot cross namespaces.
    pub fn owned_by<'a>(&'a self, namespace: Option<&'a str>, owner: &'a Uid) -> impl Iterator<Item = Cached> {
        self.under(Some(Term::owner(owner)), Key::start_of(namespace))
            .take_while(move |child| namespace.is_none() || child.envelope.key.namespace() == namespace)
            .filter(move |child| child.envelope.owners.iter().any(|reference| reference.uid == *owner))
            .map(|child| self.cached(child))
    }

    pub fn indexed<'a>(&'a self, index: IndexId, value: &'a str) -> impl Iterator<Item = Cached> {
        self.under(Some(Term::custom(index, value)), Key::start_of(None))
            .filter(move |object| object.indexed.as_slice().iter().any(|found| found.0 == index && found.1 == value))
            .map(|object| self.cached(object))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    pub fn cached(&self, object: &Arc<Object>) -> Cached {
        Cached { object: object.clone(), feed: self.spec.clone(), dictionaries: self.dictionaries.clone() }
    }

    /// The likeliest to have the same labels and owners: the object's last version, and those with the nearest names.
    pub(crate) fn share_metadata(&self, envelope: &mut Envelope) {
        let before = self.objects.get_prev(&envelope.key);
        if !before.is_some_and(|(_, before)| envelope.share_with(&before.envelope))
            && let Some((_, after)) = self.objects.get_next(&envelope.key)
        {
            envelope.share_with(&after.envelope);
        }
    }

    pub fn put(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let old = self.objects.insert(object.envelope.key.clone(), object.clone());
        self.index.iter_mut().for_each(|index| index.replace(old.as_deref(), Some(&object)));
        old
    }

    pub(crate) fn build_index(&mut self) {
        self.index = Some(Index::of(self.objects.values().map(Arc::as_ref)));
    }

    pub fn start_list(&mut self, reason: ListReason) {
        self.drop_cursor();
        self.count_list(reason);
    }

    pub(crate) fn start_repair(&mut self, reason: ListReason) {
        self.drop_cursor();
        add(self.traffic.repairs.entry(reason).or_default(), 1);
    }

    pub(crate) fn count_list(&mut self, reason: ListReason) {
        add(self.progress.lists.entry(reason).or_default(), 1);
    }

    pub(crate) fn count_transfer(&mut self, transfer: Transfer, bytes: u64) {
        add(self.traffic.bytes.entry(transfer).or_default(), bytes);
        add(&mut self.traffic.audits, (transfer == Transfer::Audit).into());
    }

    pub(crate) fn end_refresh(&mut self, schema: Schema, has_changed: bool) {
        self.progress.schema = Some(schema);
        if has_changed {
            self.note_gap();
        }
    }

    fn drop_cursor(&mut self) {
        self.progress.cursor = None;
        self.progress.unchanged_since = None;
        self.note_gap();
    }

    fn note_gap(&mut self) {
        self.window = Window::default();
        self.gaps += 1;
    }

    pub(crate) fn set_demanded(&mut self, demanded: bool) {
        self.progress.demanded = demanded;
        self.window = Window::default();
    }

    /// Outside a list, a change moves the cursor.
    pub(crate) fn note_change(&mut self, kind: EventType, object: &Arc<Object>, stamp: Stamp) {
        self.progress.last_change = stamp.position;
        let Some(cursor) = &mut self.progress.cursor else { return };
        cursor.clone_from(&object.envelope.version);
        match (std::mem::replace(&mut self.progress.unchanged_since, cursor.number()), cursor.number()) {
            _ if !self.progress.demanded => {}
            (Some(after), Some(version)) if after < version => {
                self.window.push(WindowEvent { kind, object: object.clone(), version, after, time: stamp.time })
            }
            // Versions that do not rise cannot be resumed from.
            _ => self.window = Window::default(),
        }
    }

    pub(crate) fn reindex(&mut self, key: &Key, indexed: IndexValues) {
        if let Some(object) = self.objects.get(key) {
            self.put(Arc::new(Object { indexed, ..Object::clone(object) }));
        }
    }

    pub fn remove(&mut self, key: &Key) {
        let old = self.objects.remove(key);
        self.index.iter_mut().for_each(|index| index.replace(old.as_deref(), None));
    }

    pub(super) fn fill_in(&mut self, stand_ins: &[Value]) {
        self.progress.indexes.clear();
        for stand_in in stand_ins {
            let metadata = &stand_in["metadata"];
            let key = Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default());
            self.get(&key).and_then(|cached| cached.filled_in(stand_ins)).map(|filled| self.put(filled.object));
        }
    }

    pub fn has_index(&self, index: IndexId) -> bool {
        self.progress.indexes.contains(&index)
    }

    /// The server's version and the CRD at the last list, which decide how objects are serialized.
    pub fn schema(&self) -> Option<&Schema> {
        self.progress.schema.as_ref()
    }

    /// Takes those of `old`'s objects that this feed is known to cover.
    pub(super) fn inherit(&mut self, old: &Self) {
        let spec = self.spec.clone();
        let comparable = spec.resource.is_same_as(&old.spec.resource)
            && (spec.encoding == old.spec.encoding
                || ![spec.encoding, old.spec.encoding].contains(&Encoding::Protobuf))
            && (spec.fields.is_empty() || spec.fields == old.spec.fields);
        let Some(selector) = spec.labels.parse::<Selector>().ok().filter(|_| comparable) else { return };
        // Inherited objects have no index values.
        self.progress.indexes.clear();
        let offset = self.dictionaries.as_slice().len() as u32;
        if !spec.sensitive {
            old.dictionaries.as_slice().iter().for_each(|dictionary| self.dictionaries.push(dictionary.clone()));
        }
        for Cached { object, .. } in old.select(spec.namespace.as_deref(), &selector, None) {
            let mut copy = Object::bare(object.envelope.clone());
            if let (Body::Packed { dictionary, frame }, false) = (&object.body, spec.sensitive) {
                copy.body = Body::Packed {
                    dictionary: dictionary.map(|index| index.saturating_add(offset)),
                    frame: frame.clone(),
                };
            }
            self.put(Arc::new(copy));
        }
    }

    pub(crate) fn drop_bodies(&mut self) {
        for object in self.objects.clone().values() {
            self.put(Arc::new(Object::bare(object.envelope.clone())));
        }
        self.dictionaries = Dictionaries::default();
        self.window = Window::default();
    }

    /// Keeps only what is true of any cluster.
    pub(crate) fn forget_cluster(&mut self) {
        let progress = FeedProgress { cursor: None, schema: None, unchanged_since: None, ..self.progress.clone() };
        *self = Self {
            spec: self.spec.clone(),
            progress,
            traffic: self.traffic.clone(),
            gaps: self.gaps + 1,
            ..Self::default()
        };
    }

    /// The objects from `from` on that may have `term`, or with `None` all of them.
    fn under(&self, term: Option<Term>, from: Key) -> Box<dyn Iterator<Item = &Arc<Object>> + '_> {
        match self.index.as_ref().zip(term) {
            Some((index, term)) => Box::new(index.keys(term, from).filter_map(|key| self.objects.get(key))),
            None => Box::new(self.objects.range(from..).map(|(_, object)| object)),
        }
    }
}

/// A count that was read from a disk can be anything.
fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more);
}
