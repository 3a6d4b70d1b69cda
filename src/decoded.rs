//! Objects that have been decoded, kept within a budget so that the next read need not decode them again.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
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
    kept: Cache<Slot, Kept, BySize>,
    read_in_a_sweep: Mutex<HashSet<Slot, DefaultHashBuilder>>,
    hasher: DefaultHashBuilder,
}

#[derive(Clone)]
struct Kept {
    /// The version that was decoded. While this is held, no other can have its address.
    source: Weak<warmlog_store::Object>,
    object: Arc<dyn Any + Send + Sync>,
    bytes: u64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Slot, Kept> for BySize {
    fn weight(&self, _: &Slot, kept: &Kept) -> u64 {
        kept.bytes
    }
}

impl Default for Decoded {
    fn default() -> Self {
        Self::with_budget(DEFAULT_BUDGET)
    }
}

impl Decoded {
    pub(crate) fn with_budget(bytes: u64) -> Self {
        // Shards would split the budget, and leave no room for a large object.
        let mut options = OptionsBuilder::new();
        options.shards(1).weight_capacity(bytes);
        // By default, objects that are read in turn never displace older ones if they take over half of the budget.
        let options = options.hot_allocation(0.5).ghost_allocation(1.0).build().expect("it has a capacity");
        Self {
            kept: Cache::with_options(options, BySize, DefaultHashBuilder::default(), DefaultLifecycle::default()),
            read_in_a_sweep: Mutex::default(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    /// `lane` is that of the attempt that reads. A sweep reads most objects once, so it keeps only those that it reads again.
    pub(crate) fn get<K: Object>(&self, cached: &Cached, lane: Option<Lane>) -> Result<Arc<K>, DecodeError> {
        // Its values must not stay in memory after it is deleted.
        if cached.feed.sensitive {
            return cached.decode().map(Arc::new);
        }
        let slot = self.hasher.hash_one((TypeId::of::<K>(), Arc::as_ptr(&cached.feed), &cached.envelope().key));
        let kept = self.kept.get(&slot).filter(|kept| kept.source.as_ptr() == Arc::as_ptr(&cached.object));
        if let Some(object) = kept.and_then(|kept| kept.object.downcast().ok()) {
            return Ok(object);
        }
        let object: Arc<K> = Arc::new(cached.decode()?);
        if lane != Some(Lane::Sweep) || self.is_read_again(slot) {
            let bytes = (size_of::<K>() + size_of::<warmlog_store::Object>() + cached.decoded_size()) as u64;
            self.kept.insert(slot, Kept { source: Arc::downgrade(&cached.object), object: object.clone(), bytes });
        }
        Ok(object)
    }

    fn is_read_again(&self, slot: Slot) -> bool {
        let mut read = self.read_in_a_sweep.lock();
        if read.len() == REMEMBERED_READS {
            read.clear();
        }
        !read.insert(slot)
    }

    /// Whether the budget could have room for this many objects.
    pub(crate) fn could_hold<K>(&self, count: usize) -> bool {
        count <= self.kept.len() && (count * size_of::<K>()) as u64 <= self.kept.capacity()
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

    /// How many of them are still kept once all have been read.
    fn read_in_turn(decoded: &Decoded, maps: &[Cached]) -> usize {
        let read = Vec::from_iter(maps.iter().map(|map| Arc::downgrade(&decoded.get::<ConfigMap>(map, None).unwrap())));
        read.iter().filter(|map| map.strong_count() > 0).count()
    }

    #[test]
    fn objects_that_fit_the_budget_displace_those_that_are_read_no_more() {
        for (count, bytes) in [(800, 10_000), (4, 2_400_000)] {
            let decoded = Decoded::with_budget(12_000_000);
            let (old, new) = (maps("old", count, bytes), maps("new", 800, 10_000));
            assert!((0..3).all(|_| read_in_turn(&decoded, &old) == count));
            assert!((0..10).any(|_| read_in_turn(&decoded, &new) == new.len()), "after {count} of {bytes} bytes");
        }
    }
}
