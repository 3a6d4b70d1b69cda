//! From a term, such as a label or an owner's UID, to the keys that may have it.
//!
//! It may name keys that do not, so readers check what they find. That lets it keep a term as a short hash, and be built
//! in one sort, which is several times faster and smaller than a tree that takes the objects one by one.

use std::sync::Arc;

use imbl::OrdSet;
use itertools::Itertools;
use warmlog_store::{IndexId, Key, Object, Uid};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(u32);

impl Term {
    pub(super) fn label(name: &str, value: &str) -> Self {
        Self::of(xxh3_64(name.as_bytes()), value)
    }

    pub(super) fn owner(uid: &Uid) -> Self {
        Self::of(0, uid.as_str())
    }

    pub(super) fn custom(index: IndexId, value: &str) -> Self {
        Self::of(index.0, value)
    }

    fn of(kind: u64, value: &str) -> Self {
        Self(xxh3_64_with_seed(value.as_bytes(), kind) as u32)
    }

    fn all(Object { envelope, indexed, .. }: &Object) -> impl Iterator<Item = Self> {
        let labels = envelope.labels.iter().map(|(name, value)| Self::label(name, value));
        let owners = envelope.owners.iter().map(|owner| Self::owner(&owner.uid));
        labels.chain(owners).chain(indexed.as_slice().iter().map(|(index, value)| Self::custom(*index, value)))
    }
}

#[derive(Clone)]
pub(super) struct Index {
    /// The objects that it was built from, which may have changed or gone since.
    built: Arc<Sorted>,
    changed: OrdSet<(Term, Key)>,
}

struct Sorted {
    keys: Box<[Key]>,
    /// Each with a place in `keys`.
    terms: Box<[(Term, u32)]>,
}

impl Index {
    /// `objects` are in order of key.
    pub(super) fn of<'a>(objects: impl ExactSizeIterator<Item = &'a Object>) -> Self {
        let mut keys = Vec::with_capacity(objects.len());
        let mut terms = Vec::new();
        for (place, object) in (0..).zip(objects) {
            keys.push(object.envelope.key.clone());
            terms.extend(Term::all(object).map(|term| (term, place)));
        }
        terms.sort_unstable_by_key(|(Term(hash), place)| u64::from(*hash) << 32 | u64::from(*place));
        Self { built: Arc::new(Sorted { keys: keys.into(), terms: terms.into() }), changed: OrdSet::new() }
    }

    pub(super) fn replace(&mut self, old: Option<&Object>, new: Option<&Object>) {
        let same_terms = |object: &Object, other: &Object| {
            object.envelope.labels == other.envelope.labels
                && object.envelope.owners == other.envelope.owners
                && object.indexed == other.indexed
        };
        if old.zip(new).is_some_and(|(old, new)| same_terms(old, new)) {
            return;
        }
        if let Some(old) = old {
            Term::all(old).for_each(|term| drop(self.changed.remove(&(term, old.envelope.key.clone()))));
        }
        if let Some(new) = new {
            self.changed.extend(Term::all(new).map(|term| (term, new.envelope.key.clone())));
        }
    }

    /// The keys under `term`, in order and each once, starting at `from`.
    pub(super) fn keys(&self, term: Term, from: Key) -> impl Iterator<Item = &Key> {
        let Sorted { keys, terms } = &*self.built;
        let entry = |(term, place): &(Term, u32)| (*term, &keys[*place as usize]);
        let built = terms[terms.partition_point(|other| entry(other) < (term, &from))..].iter().map(entry);
        let changed = self.changed.range((term, from)..).map(|(term, key)| (*term, key));
        built.merge(changed).take_while(move |(found, _)| *found == term).map(|(_, key)| key).dedup()
    }
}
