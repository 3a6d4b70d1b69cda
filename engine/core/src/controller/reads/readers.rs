//! From an object to the keys that have read it, in time that does not grow with the other keys.
//!
//! A read is known by a hash. Should two collide, a key runs once more than it must.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use imbl::OrdMap;
use warmlog_apimachinery::Selector;
use warmlog_store::record::{CacheId, Members, Read, ReadSet};
use warmlog_store::{Key, Text};

use super::Footprint;
use crate::cache::Indexer;
use crate::state::differing_keys;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadId(u64);

/// A label, or a label with a value, in one cache and namespace. Every match of some selectors has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Anchor(u64);

#[derive(Default)]
pub(in crate::controller) struct Readers {
    /// What the rest was built from.
    read_sets: OrdMap<Key, ReadSet>,
    keys: BTreeSet<(ReadId, Key)>,
    selectors: BTreeMap<Anchor, BTreeMap<ReadId, Arc<Selector>>>,
}

impl Readers {
    /// It takes time in proportion to what differs from the last call.
    pub(super) fn update(&mut self, read_sets: &OrdMap<Key, ReadSet>) {
        if self.read_sets.ptr_eq(read_sets) {
            return;
        }
        let before = std::mem::replace(&mut self.read_sets, read_sets.clone());
        for key in differing_keys(&before, read_sets) {
            before.get(key).into_iter().flat_map(|reads| reads.iter()).for_each(|read| self.remove(read, key));
            read_sets.get(key).into_iter().flat_map(|reads| reads.iter()).for_each(|read| self.insert(read, key));
        }
    }

    /// The reads that the object is an answer to. It may name some that no key has made.
    pub(super) fn answered_by(&self, footprint: &Footprint) -> Vec<ReadId> {
        let Footprint { cache, key, owners, indexed, .. } = footprint;
        let own = key.namespace().map(Text::from);
        let id =
            |namespace: &Option<Text>, members| id_of(&Read { cache: *cache, namespace: namespace.clone(), members });
        let mut reads = vec![id(&own, Members::Named(key.name().into()))];
        for namespace in [&None].into_iter().chain(own.is_some().then_some(&own)) {
            reads.push(id(namespace, Members::All));
            reads.extend(owners.iter().map(|owner| id(namespace, Members::OwnedBy(owner.clone()))));
            reads.extend(indexed.iter().map(|(index, value)| id(namespace, Members::Indexed(*index, value.clone()))));
            reads.extend(self.selecting(footprint, namespace.as_deref()));
        }
        reads
    }

    pub(super) fn keys_of(&self, read: ReadId) -> impl Iterator<Item = &Key> {
        self.keys.range((read, Key::start_of(None))..).take_while(move |(id, _)| *id == read).map(|(_, key)| key)
    }

    pub(super) fn has_read(&self, key: &Key, footprint: &Footprint) -> bool {
        self.read_sets.get(key).is_some_and(|reads| reads.iter().any(|read| read.cache == footprint.cache))
            && self.answered_by(footprint).into_iter().any(|read| self.keys.contains(&(read, key.clone())))
    }

    fn selecting(&self, footprint: &Footprint, namespace: Option<&str>) -> impl Iterator<Item = ReadId> {
        let Footprint { cache, labels, .. } = footprint;
        let value_of = |name: &str| labels.iter().find(|(label, _)| label == name).map(|(_, value)| value.as_str());
        let terms = labels.iter().flat_map(|(name, value)| [(name.as_str(), None), (name, Some(value.as_str()))]);
        let anchors = terms.map(Some).chain([None]).map(move |term| anchor(*cache, namespace, term));
        let candidates = anchors.filter_map(|anchor| self.selectors.get(&anchor)).flatten();
        candidates.filter(move |(_, selector)| selector.matches_labels(value_of)).map(|(read, _)| *read)
    }

    fn insert(&mut self, read: &Read, key: &Key) {
        let id = id_of(read);
        if let Some(selector) = selector_of(read).filter(|_| self.keys_of(id).next().is_none()).map(Arc::new) {
            // With `app=web,instance=N` for each of many keys, the first label would make each a candidate.
            let crowd = |anchors: &Vec<Anchor>| -> usize {
                anchors.iter().filter_map(|anchor| self.selectors.get(anchor)).map(BTreeMap::len).sum()
            };
            for anchor in anchorings(read, &selector).into_iter().min_by_key(crowd).unwrap_or_default() {
                self.selectors.entry(anchor).or_default().insert(id, selector.clone());
            }
        }
        self.keys.extend(ids_of(read).map(|id| (id, key.clone())));
    }

    fn remove(&mut self, read: &Read, key: &Key) {
        ids_of(read).for_each(|id| _ = self.keys.remove(&(id, key.clone())));
        let id = id_of(read);
        let Some(selector) = selector_of(read).filter(|_| self.keys_of(id).next().is_none()) else { return };
        for anchor in anchorings(read, &selector).into_iter().flatten() {
            let selectors = self.selectors.entry(anchor).or_default();
            selectors.remove(&id);
            if selectors.is_empty() {
                self.selectors.remove(&anchor);
            }
        }
    }
}

/// One that was read from a disk may not parse, and then matches everything.
fn selector_of(read: &Read) -> Option<Selector> {
    let Members::Labelled(text) = &read.members else { return None };
    Some(text.parse().unwrap_or_default())
}

/// The ways to file a selector. Each match has at least one anchor of each way.
fn anchorings(read: &Read, selector: &Selector) -> Vec<Vec<Anchor>> {
    let anchor = |term| anchor(read.cache, read.namespace.as_deref(), term);
    let ways = selector.required_labels().map(|(label, values)| match values {
        Some(values) => values.iter().map(|value| anchor(Some((label, Some(value))))).collect(),
        None => vec![anchor(Some((label, None)))],
    });
    let ways = Vec::from_iter(ways);
    if ways.is_empty() { vec![vec![anchor(None)]] } else { ways }
}

/// An object that an index cannot place is an answer to every read of that index.
fn ids_of(read: &Read) -> impl Iterator<Item = ReadId> {
    let unplaced = match read.members {
        Members::Indexed(index, _) => Some(Members::Indexed(index, Indexer::UNKNOWN.into())),
        _ => None,
    };
    [id_of(read)].into_iter().chain(unplaced.map(|members| id_of(&Read { members, ..read.clone() })))
}

fn id_of(read: &Read) -> ReadId {
    ReadId(hash(read))
}

fn anchor(cache: CacheId, namespace: Option<&str>, term: Option<(&str, Option<&str>)>) -> Anchor {
    Anchor(hash(&(cache, namespace, term)))
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CACHE: CacheId = CacheId(1);

    fn reading(selectors: impl Iterator<Item = String>) -> OrdMap<Key, ReadSet> {
        let read = |text: String| Read { cache: CACHE, namespace: None, members: Members::Labelled(text.into()) };
        selectors.enumerate().map(|(n, text)| (Key::new(None, &n.to_string()), ReadSet::from([read(text)]))).collect()
    }

    #[test]
    fn a_label_that_all_selectors_share_does_not_make_each_a_candidate() {
        let mut readers = Readers::default();
        readers.update(&reading((0..1000).map(|n| format!("app=web,instance=i{n},tier"))));
        assert_eq!(readers.selectors.values().map(BTreeMap::len).max(), Some(1));
    }

    #[test]
    fn nothing_is_left_of_read_sets_that_have_gone() {
        let mut readers = Readers::default();
        readers.update(&reading(["a=b", "a=b", "a in (b,c),d", "!e"].map(String::from).into_iter()));
        readers.update(&reading(["d"].map(String::from).into_iter()));
        assert_eq!((readers.keys.len(), readers.selectors.len()), (1, 1));
        readers.update(&OrdMap::new());
        assert!(readers.keys.is_empty() && readers.selectors.is_empty());
    }
}
