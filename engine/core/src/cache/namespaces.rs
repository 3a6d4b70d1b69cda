//! One source's feeds by namespace, so that finding an object costs no more among a thousand of them.

use std::collections::BTreeMap;

use warmlog_store::record::FeedId;
use warmlog_store::{Key, Text};

use super::{Cache, Cached};

/// A feed of all namespaces is under the empty name.
#[derive(Clone, Debug, Default)]
pub struct ByNamespace(BTreeMap<Text, FeedId>);

impl ByNamespace {
    /// The feeds that can have objects of `namespace`, or with `None` all of them.
    pub fn covering(&self, namespace: Option<&str>) -> Vec<FeedId> {
        match namespace {
            Some(_) => Vec::from_iter(self.feed_of(namespace)),
            None => self.0.values().copied().collect(),
        }
    }

    pub fn feed_of(&self, namespace: Option<&str>) -> Option<FeedId> {
        self.0.get("").or_else(|| self.0.get(namespace?)).copied()
    }

    pub fn find(&self, key: &Key, cache: &Cache) -> Option<Cached> {
        cache.table(self.feed_of(key.namespace())?)?.get(key)
    }
}

impl Cache {
    pub fn by_namespace(&self, feeds: &[FeedId]) -> ByNamespace {
        let entry = |feed: &FeedId| Some((self.table(*feed)?.spec.namespace.clone().unwrap_or_default(), *feed));
        ByNamespace(feeds.iter().filter_map(entry).collect())
    }
}
