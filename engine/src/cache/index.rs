//! From a term, such as a label or an owner's UID, to the keys that may have it.

use std::hash::{Hash, Hasher};

use imbl::OrdSet;
use warmlog_store::{IndexId, Key, Object, Uid};
use xxhash_rust::xxh3::Xxh3Default;

/// The hash of what is looked up. It keeps entries small, and readers check what they find.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(u64);

impl Term {
    pub(super) fn label(name: &str, value: &str) -> Self {
        Self::of(("label", name, value))
    }

    pub(super) fn owner(uid: &Uid) -> Self {
        Self::of(("owner", uid))
    }

    pub(super) fn custom(index: IndexId, value: &str) -> Self {
        Self::of(("custom", index, value))
    }

    fn of(value: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    fn all(Object { envelope, indexed, .. }: &Object) -> impl Iterator<Item = Self> {
        let labels = envelope.labels.iter().map(|(name, value)| Self::label(name, value));
        let owners = envelope.owners.iter().map(|owner| Self::owner(&owner.uid));
        labels.chain(owners).chain(indexed.as_slice().iter().map(|(index, value)| Self::custom(*index, value)))
    }
}

#[derive(Clone, Default)]
pub(super) struct Index(OrdSet<(Term, Key)>);

impl Index {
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
            Term::all(old).for_each(|term| drop(self.0.remove(&(term, old.envelope.key.clone()))));
        }
        if let Some(new) = new {
            self.0.extend(Term::all(new).map(|term| (term, new.envelope.key.clone())));
        }
    }

    /// The keys under `term`, in order, starting at `from`.
    pub(super) fn keys(&self, term: Term, from: Key) -> impl Iterator<Item = &Key> {
        self.0.range((term, from)..).take_while(move |(found, _)| *found == term).map(|(_, key)| key)
    }
}
