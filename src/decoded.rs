//! Objects that have been decoded, kept within a budget so that the next read need not decode them again.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;
use warmlog_engine::cache::{Cached, DecodeError};
use warmlog_store::record::Lane;

use crate::feed::Object;

/// It holds about 2,500 pods without their managedFields.
pub(crate) const DEFAULT_BUDGET: u64 = 64 << 20;
/// How many of a sweep's last reads are remembered, to notice one that is repeated.
const REMEMBERED_READS: usize = 14_000;

/// A hash of the type, the feed and the key, so that a new version takes the place of the old one.
type Slot = u64;

pub(crate) struct Decoded {
    budget: u64,
    shelf: Mutex<Shelf>,
    read_in_a_sweep: Mutex<HashSet<Slot>>,
    hasher: RandomState,
}

struct Shelf {
    kept: LruCache<Slot, Kept>,
    bytes: u64,
}

struct Kept {
    /// The version that was decoded. While this is held, no other can have its address.
    source: Weak<warmlog_store::Object>,
    object: Arc<dyn Any + Send + Sync>,
    bytes: u64,
}

/// One read of any number of objects.
pub(crate) struct Reading<'a> {
    decoded: &'a Decoded,
    lane: Option<Lane>,
    /// What is left of the budget. A larger read would push out its own first objects, and never find one again.
    room: u64,
}

impl Default for Decoded {
    fn default() -> Self {
        Self::with_budget(DEFAULT_BUDGET)
    }
}

impl Decoded {
    pub(crate) fn with_budget(budget: u64) -> Self {
        let shelf = Mutex::new(Shelf { kept: LruCache::unbounded(), bytes: 0 });
        Self { budget, shelf, read_in_a_sweep: Mutex::default(), hasher: RandomState::new() }
    }

    /// `lane` is that of the attempt that reads. A sweep reads most objects once, so it keeps only those that it reads again.
    pub(crate) fn reading(&self, lane: Option<Lane>) -> Reading<'_> {
        Reading { decoded: self, lane, room: self.budget }
    }

    /// Whether this many objects could all be kept now.
    pub(crate) fn could_hold(&self, count: usize) -> bool {
        count <= self.shelf.lock().kept.len()
    }

    fn find<K: Object>(&self, slot: Slot, cached: &Cached) -> Option<(Arc<K>, u64)> {
        let mut shelf = self.shelf.lock();
        let kept = shelf.kept.get(&slot).filter(|kept| kept.source.as_ptr() == Arc::as_ptr(&cached.object))?;
        Some((kept.object.clone().downcast().ok()?, kept.bytes))
    }

    fn is_read_again(&self, slot: Slot) -> bool {
        let mut read = self.read_in_a_sweep.lock();
        if read.len() == REMEMBERED_READS {
            read.clear();
        }
        !read.insert(slot)
    }
}

impl Shelf {
    /// Gives those that had to go, since freeing them is too slow to do under the lock.
    fn put(&mut self, slot: Slot, kept: Kept, budget: u64) -> Vec<Kept> {
        self.bytes += kept.bytes;
        let mut gone = Vec::from_iter(self.kept.put(slot, kept).inspect(|old| self.bytes -= old.bytes));
        while self.bytes > budget
            && let Some((_, oldest)) = self.kept.pop_lru()
        {
            self.bytes -= oldest.bytes;
            gone.push(oldest);
        }
        gone
    }
}

impl Reading<'_> {
    pub(crate) fn get<K: Object>(&mut self, cached: &Cached) -> Result<Arc<K>, DecodeError> {
        // Its values must not stay in memory after it is deleted.
        if cached.feed.sensitive {
            return cached.decode().map(Arc::new);
        }
        let decoded = self.decoded;
        let slot = decoded.hasher.hash_one((TypeId::of::<K>(), Arc::as_ptr(&cached.feed), &cached.envelope().key));
        if let Some((object, bytes)) = decoded.find(slot, cached) {
            self.room = self.room.saturating_sub(bytes);
            return Ok(object);
        }
        let object: Arc<K> = Arc::new(cached.decode()?);
        if self.room > 0 && (self.lane != Some(Lane::Sweep) || decoded.is_read_again(slot)) {
            let bytes = (size_of::<K>() + size_of::<warmlog_store::Object>() + cached.decoded_size()) as u64;
            if bytes <= self.room {
                let kept = Kept { source: Arc::downgrade(&cached.object), object: object.clone(), bytes };
                let _gone = decoded.shelf.lock().put(slot, kept, decoded.budget);
            }
            self.room = self.room.saturating_sub(bytes);
        }
        Ok(object)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;
    use warmlog_apimachinery::Incoming;
    use warmlog_store::Body;
    use warmlog_store::record::FeedSpec;

    use super::*;

    fn maps(prefix: &str, count: usize, bytes: usize) -> Vec<Cached> {
        let feed = Arc::new(FeedSpec::default());
        let map = |number| {
            let (name, text) = (format!("{prefix}-{number}"), "x".repeat(bytes));
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": text}});
            let json = map.to_string();
            let Incoming { envelope, bytes } = Incoming::parse(&json, &feed).unwrap();
            let object = Arc::new(warmlog_store::Object::new(envelope, Body::Sensitive(Some(bytes.into()))));
            Cached { object, feed: feed.clone(), dictionaries: Default::default() }
        };
        (0..count).map(map).collect()
    }

    /// Reads them all, and gives those that are kept.
    fn read(decoded: &Decoded, maps: &[Cached]) -> Vec<Arc<ConfigMap>> {
        let mut reading = decoded.reading(None);
        let read = Vec::from_iter(maps.iter().map(|map| Arc::downgrade(&reading.get(map).unwrap())));
        read.iter().filter_map(Weak::upgrade).collect()
    }

    #[test]
    fn objects_that_fit_the_budget_displace_older_ones_at_once() {
        for (count, bytes) in [(80, 10_000), (4, 240_000)] {
            let decoded = Decoded::with_budget(1_200_000);
            let old = maps("old", count, bytes);
            assert!((0..3).all(|_| read(&decoded, &old).len() == count));
            assert_eq!(read(&decoded, &maps("new", 80, 10_000)).len(), 80);
        }
    }

    #[test]
    fn a_read_past_the_budget_finds_its_first_objects_again() {
        let (decoded, maps) = (Decoded::with_budget(550_000), maps("a", 20, 100_000));
        let (first, again) = (read(&decoded, &maps), read(&decoded, &maps));
        assert!(first.len() == 5 && first.iter().zip(&again).all(|(first, again)| Arc::ptr_eq(first, again)));
        assert!(read(&Decoded::with_budget(0), &maps).is_empty());
    }
}
