//! The cheapest way to fetch some of a feed's objects: one by one, by namespace, or with all the others.

use std::collections::BTreeMap;

use warmlog_store::{Key, Text};

use crate::cache::Table;

/// What a request costs the server, in bytes of a list that cost the same.
const REQUEST_COST: usize = 100 << 10;
/// The same for an object in a list, beyond its size.
const OBJECT_COST: usize = 1 << 10;
/// So few requests cost next to nothing, and spare a small feed a list.
const FREE_REQUESTS: usize = 16;

/// Counts of objects, by namespace.
#[derive(Default)]
pub(super) struct Tally {
    namespaces: BTreeMap<Option<Text>, Counts>,
    object_cost: usize,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    all: usize,
    wanted: usize,
}

impl Tally {
    /// The objects of `table` say how large one is.
    pub(super) fn new(table: &Table) -> Self {
        let bytes: usize = table.objects().filter_map(|object| object.body.size()).sum();
        Self { namespaces: BTreeMap::new(), object_cost: OBJECT_COST + bytes / table.count().max(1) }
    }

    pub(super) fn add(&mut self, key: &Key, is_wanted: bool) {
        let counts = self.namespaces.entry(key.namespace().map(Into::into)).or_default();
        counts.all += 1;
        counts.wanted += usize::from(is_wanted);
    }

    /// Those that are cheaper to list than to fetch from one by one.
    pub(super) fn namespaces_to_list(&self) -> Vec<Text> {
        let namespaces = self.namespaces.iter().filter(|(_, counts)| self.is_list_cheaper(**counts));
        namespaces.filter_map(|(namespace, _)| namespace.clone()).collect()
    }

    pub(super) fn is_full_list_cheaper_than_keys(&self) -> bool {
        self.is_list_cheaper(self.total())
    }

    /// Unless namespaces save a fifth, one request is better than many.
    pub(super) fn is_full_list_cheapest(&self) -> bool {
        let least = |counts: &Counts| self.cost_by_key(*counts).min(self.cost_of_list(*counts));
        let in_parts: usize = self.namespaces.values().map(least).sum();
        self.is_full_list_cheaper_than_keys() && in_parts * 5 > self.cost_of_list(self.total()) * 4
    }

    fn total(&self) -> Counts {
        let sum = |count: fn(&Counts) -> usize| self.namespaces.values().map(count).sum();
        Counts { all: sum(|counts| counts.all), wanted: sum(|counts| counts.wanted) }
    }

    fn is_list_cheaper(&self, counts: Counts) -> bool {
        counts.wanted > FREE_REQUESTS && self.cost_of_list(counts) < self.cost_by_key(counts)
    }

    fn cost_by_key(&self, counts: Counts) -> usize {
        counts.wanted * (REQUEST_COST + self.object_cost)
    }

    fn cost_of_list(&self, counts: Counts) -> usize {
        REQUEST_COST + counts.all * self.object_cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each namespace, its objects and how many of them are wanted. `None` is the full list.
    fn choice(object_bytes: usize, namespaces: &[(usize, usize)]) -> Option<Vec<Text>> {
        let mut tally = Tally { object_cost: OBJECT_COST + object_bytes, ..Tally::default() };
        for (namespace, &(all, wanted)) in namespaces.iter().enumerate() {
            let key = Key::new(Some(&namespace.to_string()), "a");
            (0..all).for_each(|number| tally.add(&key, number < wanted));
        }
        (!tally.is_full_list_cheapest()).then(|| tally.namespaces_to_list())
    }

    #[test]
    fn the_choice_follows_the_share_of_changes_their_place_and_their_size() {
        assert_eq!(choice(5_000, &[(2500, 3); 20]), Some(vec![]));
        assert_eq!(choice(5_000, &[(2500, 500); 20]), None);
        assert_eq!(choice(5_000, &[(2500, 3), (2500, 2000), (9000, 0)]), Some(vec!["1".into()]));
        assert_eq!(choice(100_000, &[(2000, 400)]), Some(vec![]));
        assert_eq!(choice(500, &[(5, 5)]), Some(vec![]));
    }
}
