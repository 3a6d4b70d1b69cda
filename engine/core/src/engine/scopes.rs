//! Namespaces that are selected by label. The run is told when they change, and declares its feeds again.
//!
//! Until it has, their feed counts as behind. So nothing runs for a namespace that is known to have left.

use std::collections::BTreeMap;
use std::sync::Arc;

use warmlog_store::record::FeedId;
use warmlog_store::{Record, Text};

use super::Engine;
use crate::cache::Table;
use crate::feed::Feed;

impl Engine {
    /// Names the open feeds of Namespaces that select. Gives the namespaces of each that has ever listed, which the
    /// caller must now declare.
    pub fn select_namespaces(&mut self, scopes: Vec<FeedId>) -> BTreeMap<FeedId, Arc<[Text]>> {
        self.scopes = scopes;
        for feed in Vec::from_iter(self.changed_scopes()) {
            let namespaces = self.journal.state.cache.table(feed).into_iter().flat_map(names).map(Text::from).collect();
            self.journal.log(Record::NamespacesSelected { feed, namespaces });
        }
        self.scopes.iter().filter_map(|feed| Some((*feed, self.journal.state.scopes.get(feed)?.clone()))).collect()
    }

    /// Whether the run covers other namespaces than `feed` has.
    pub(super) fn is_ahead_of_the_run(&self, feed: FeedId) -> bool {
        let state = &self.journal.state;
        let is_applied = || {
            let (covered, table) = state.scopes.get(&feed).zip(state.cache.table(feed))?;
            names(table).eq(covered.iter().map(Text::as_str)).then_some(())
        };
        self.scopes.contains(&feed) && is_applied().is_none()
    }

    pub(super) fn changed_scopes(&self) -> impl Iterator<Item = FeedId> {
        let is_following = |feed: &FeedId| self.feeds.get(feed).is_some_and(Feed::is_following);
        self.scopes.iter().copied().filter(is_following).filter(|feed| self.is_ahead_of_the_run(*feed))
    }

    pub(super) fn is_in_a_selected_namespace(&self, id: FeedId) -> bool {
        let state = &self.journal.state;
        let is_selected = |namespace: &Text| {
            self.scopes.iter().filter_map(|scope| state.scopes.get(scope)).any(|all| all.contains(namespace))
        };
        state.cache.table(id).and_then(|table| table.spec.namespace.as_ref()).is_some_and(is_selected)
    }
}

fn names(namespaces: &Table) -> impl Iterator<Item = &str> {
    namespaces.objects().map(|namespace| namespace.envelope.key.name())
}
