//! The reads that a simulated attempt can make, and the model of which of them a key follows.

use std::collections::BTreeMap;

use warmlog_store::Position;
use warmlog_store::record::{CacheId, Members, Read};

use super::cluster::{Name, Object, Objects};

/// Each kind has a cache of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lookup {
    pub kind: usize,
    pub wanted: Wanted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    All,
    Named(Name),
    LabelledFor(Name),
    NotLabelledFor(Name),
    OwnedBy(Name),
}

impl Lookup {
    pub fn finds(&self, name: Name, object: &Object) -> bool {
        match self.wanted {
            Wanted::All => true,
            Wanted::Named(wanted) => name == wanted,
            Wanted::LabelledFor(set) | Wanted::OwnedBy(set) => object.owner == Some(set),
            Wanted::NotLabelledFor(set) => object.owner != Some(set),
        }
    }

    /// Each object's name, UID and content.
    pub fn answer(&self, objects: &Objects) -> Vec<(Name, u64, u64)> {
        let found = objects.iter().filter(|(name, object)| self.finds(**name, object));
        found.map(|(name, object)| (*name, object.uid, object.content)).collect()
    }

    pub fn as_read(&self) -> Read {
        let (namespace, members) = match self.wanted {
            Wanted::All => (None, Members::All),
            Wanted::Named(name) => (Some("ns"), Members::Named(name.to_string().into())),
            Wanted::LabelledFor(set) => (None, Members::Labelled(format!("default,set in ({set},none)").into())),
            Wanted::NotLabelledFor(set) => (Some("ns"), Members::Labelled(format!("set!={set}").into())),
            Wanted::OwnedBy(set) => (Some("ns"), Members::OwnedBy(set.to_string().into())),
        };
        Read { cache: CacheId(self.kind as u64), namespace: namespace.map(Into::into), members }
    }
}

/// What may trigger each key, given the records that were committed.
#[derive(Clone, Debug, Default)]
pub struct Followed {
    saved: BTreeMap<Name, Vec<Lookup>>,
    running: BTreeMap<Name, Vec<Lookup>>,
    objects: BTreeMap<(usize, Name), Object>,
    /// Each with the object's states before and after.
    changes: BTreeMap<Position, (usize, Name, Vec<Object>)>,
}

impl Followed {
    pub fn start(&mut self, key: Name, lookups: Vec<Lookup>) {
        self.running.insert(key, lookups);
    }

    /// An attempt that was cut off leaves the reads of the one before it.
    pub fn end(&mut self, key: Name, has_returned: bool) {
        self.saved.extend(self.running.remove(&key).filter(|_| has_returned).map(|lookups| (key, lookups)));
    }

    pub fn change(&mut self, position: Position, (kind, name): (usize, Name), object: Object, exists: bool) {
        let old = if exists { self.objects.insert((kind, name), object) } else { self.objects.remove(&(kind, name)) };
        self.changes.insert(position, (kind, name, old.into_iter().chain([object]).collect()));
    }

    pub fn has_read(&self, key: Name, change: Position) -> bool {
        let (kind, name, states) = &self.changes[&change];
        let mut lookups = self.saved.get(&key).into_iter().chain(self.running.get(&key)).flatten();
        lookups.any(|lookup| lookup.kind == *kind && states.iter().any(|state| lookup.finds(*name, state)))
    }
}
