//! The feeds that a cache stands for, which change with the server's resources and namespaces.

use std::sync::Arc;

use parking_lot::RwLock;
use warmlog_engine::cache::{ByNamespace, Cache};
use warmlog_store::record::FeedId;

#[derive(Clone, Default)]
pub struct Binding(Arc<RwLock<Bound>>);

#[derive(Clone, Default)]
pub enum Bound {
    /// The run has not started, or waits for the resource or its namespaces.
    #[default]
    Awaited,
    To(Arc<BoundFeeds>),
    /// The program has removed the cache.
    Removed,
}

pub struct BoundFeeds {
    pub feeds: ByNamespace,
    /// The feed of Namespaces that decides which those are, if one does.
    pub scope: Option<FeedId>,
    pub is_namespaced: bool,
    /// The newest of the feeds that it began with. Feeds are numbered in the order in which they were made.
    pub newest_at_first: Option<FeedId>,
}

impl Binding {
    pub fn get(&self) -> Bound {
        self.0.read().clone()
    }

    pub fn set(&self, feeds: Option<&[FeedId]>, scope: Option<FeedId>, cache: &Cache) {
        let bind = |feeds: &[FeedId]| {
            let is_namespaced = cache.tables_of(feeds).next().is_none_or(|table| table.spec.resource.namespaced);
            let newest_at_first = match self.get() {
                Bound::To(before) => before.newest_at_first,
                _ => feeds.iter().max().copied(),
            };
            Bound::To(Arc::new(BoundFeeds { feeds: cache.by_namespace(feeds), scope, is_namespaced, newest_at_first }))
        };
        *self.0.write() = feeds.map(bind).unwrap_or_default();
    }

    pub(crate) fn remove(&self) {
        *self.0.write() = Bound::Removed;
    }
}
