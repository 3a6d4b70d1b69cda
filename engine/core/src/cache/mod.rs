//! The live objects of every feed. All of it is persistent maps, so a clone is a view that costs
//! next to nothing and never changes.

mod cached;
mod guard;
mod index;
mod indexer;
mod namespaces;
mod shallow;
mod size;
mod table;
mod window;

use std::sync::Arc;

use imbl::OrdMap;
use serde_json::Value;
use warmlog_store::Key;
use warmlog_store::record::{FeedId, Resource};

pub use cached::{Cached, DecodeError, best, merged};
pub use guard::{guarded, panic_message};
pub use indexer::{Indexer, changed_values, index_values};
pub use namespaces::ByNamespace;
pub use shallow::{decode_shallow, depth_of};
pub use table::Table;
pub use window::EventType;

#[derive(Clone, Default)]
pub struct Cache(pub OrdMap<FeedId, Arc<Table>>);

impl Cache {
    pub fn table(&self, feed: FeedId) -> Option<&Table> {
        self.0.get(&feed).map(Arc::as_ref)
    }

    pub(crate) fn table_mut(&mut self, feed: FeedId) -> Option<&mut Table> {
        self.0.get_mut(&feed).map(Arc::make_mut)
    }

    pub fn tables(&self) -> impl Iterator<Item = (FeedId, &Table)> {
        self.0.iter().map(|(feed, table)| (*feed, &**table))
    }

    pub fn tables_of<'a>(&'a self, feeds: &'a [FeedId]) -> impl Iterator<Item = &'a Table> {
        feeds.iter().filter_map(|feed| self.table(*feed))
    }

    /// Starts a controller's new feeds off with the objects of those that they replace. Their first
    /// list is then compared with what the controller knew, so it keeps its backoff and misses no removal.
    pub(crate) fn hand_over(&mut self, old: &[FeedId], new: &[FeedId]) {
        let replaced: Vec<_> =
            old.iter().filter(|feed| !new.contains(feed)).filter_map(|feed| self.table(*feed).cloned()).collect();
        for feed in new {
            if let Some(table) = self.table_mut(*feed).filter(|table| table.progress.schema.is_none()) {
                replaced.iter().for_each(|old| table.inherit(old));
            }
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> + Clone {
        Vec::from_iter(self.tables().map(|(_, table)| &table.spec.resource)).into_iter()
    }

    /// An object, from whichever feed has most of it.
    pub fn best(&self, resource: &Resource, key: &Key) -> Option<Cached> {
        let tables = self.tables().filter(|(_, table)| table.spec.resource.is_same_as(resource));
        best(tables.filter_map(|(_, table)| table.get(key)))
    }

    /// For a replay: gives sensitive objects the bodies that `stand_ins` have for them. Their indexes no longer count.
    pub fn fill_in(&mut self, stand_ins: &[Value]) {
        for feed in Vec::from_iter(self.tables().filter(|(_, table)| table.spec.sensitive).map(|(feed, _)| feed)) {
            self.table_mut(feed).into_iter().for_each(|table| table.fill_in(stand_ins));
        }
    }

    pub fn find(&self, feeds: &[FeedId], key: &Key) -> Option<Cached> {
        self.tables_of(feeds).find_map(|table| table.get(key))
    }
}
