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
        let options = OptionsBuilder::new().shards(1).weight_capacity(bytes).build();
        let options = options.expect("it has a capacity");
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
    pub(super) fn could_hold<K>(&self, count: usize) -> bool {
        count <= self.kept.len() && (count * size_of::<K>()) as u64 <= self.kept.capacity()
    }
}
