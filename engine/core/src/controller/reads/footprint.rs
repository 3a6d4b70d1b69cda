//! As much of an object as decides which reads it answers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use warmlog_store::record::{CacheId, Cause};
use warmlog_store::{IndexId, Key, Object, Position, Text};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::controller) struct Footprint {
    pub(super) cache: CacheId,
    pub(super) key: Key,
    pub(super) labels: Arc<[(Text, Text)]>,
    /// Their UIDs.
    pub(super) owners: Box<[Text]>,
    pub(super) indexed: Box<[(IndexId, Text)]>,
}

impl Footprint {
    pub(super) fn of(cache: CacheId, Object { envelope, indexed, .. }: &Object) -> Self {
        Self {
            cache,
            key: envelope.key.clone(),
            labels: envelope.labels.clone(),
            owners: envelope.owners.iter().map(|owner| owner.uid.as_str().into()).collect(),
            indexed: indexed.as_slice().into(),
        }
    }
}

/// Changes to hold against read sets that are not known yet. An object that only churns takes one place.
#[derive(Default)]
pub(in crate::controller) struct Trail {
    in_order: BTreeSet<(Position, Arc<Footprint>)>,
    latest: HashMap<Arc<Footprint>, (Position, Cause)>,
}

impl Trail {
    pub(super) fn push(&mut self, footprint: Footprint, position: Position, cause: Cause) {
        let footprint = Arc::new(footprint);
        if let Some((earlier, _)) = self.latest.remove(&footprint) {
            self.in_order.remove(&(earlier, footprint.clone()));
        }
        self.latest.insert(footprint.clone(), (position, cause));
        self.in_order.insert((position, footprint));
    }

    /// The newest first.
    pub(super) fn after(&self, start: Position) -> impl Iterator<Item = (&Footprint, Cause)> {
        let later = self.in_order.iter().rev().take_while(move |(position, _)| *position > start);
        later.map(|(_, footprint)| (&**footprint, self.latest[footprint].1))
    }

    pub(in crate::controller) fn forget_before(&mut self, kept: Position) {
        while self.in_order.first().is_some_and(|(position, _)| *position < kept) {
            self.forget_oldest();
        }
        if self.in_order.is_empty() {
            self.latest = HashMap::new();
        }
    }

    /// Returns the position of the newest change that it had to forget.
    pub(in crate::controller) fn keep_last(&mut self, count: usize) -> Option<Position> {
        (count..self.in_order.len()).filter_map(|_| self.forget_oldest()).max()
    }

    fn forget_oldest(&mut self) -> Option<Position> {
        let (position, footprint) = self.in_order.pop_first()?;
        self.latest.remove(&footprint);
        Some(position)
    }
}
