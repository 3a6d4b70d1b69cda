//! Feeds that the gateway's clients ask for. They outlive a restart, and have no say in readiness.

use std::time::Duration;

use tracing::info;
use warmlog_store::Record;
use warmlog_store::record::{ClientWrite, FeedId, FeedSpec};

use super::{Engine, Opening};

impl Engine {
    /// Says that the run has a gateway, so that its feeds are kept. It comes before any feed is opened.
    pub fn expect_clients(&mut self) {
        self.expects_clients = true;
    }

    /// The feeds that clients used in an earlier run.
    pub fn remembered(&self) -> Vec<(FeedId, FeedSpec)> {
        let demanded = self.journal.state.cache.tables().filter(|(_, table)| table.progress.demanded);
        demanded.map(|(feed, table)| (feed, FeedSpec::clone(&table.spec))).collect()
    }

    /// Opens a feed for a client, unless that would make more than `limit` beyond the run's own.
    pub fn demand(
        &mut self,
        spec: FeedSpec,
        watch_timeout: Duration,
        limit: usize,
    ) -> Option<(FeedId, Option<Opening>)> {
        let is_open = self.find_feed(&spec).is_some_and(|feed| self.feeds.contains_key(&feed));
        if !is_open && self.started_by_clients().len() >= limit {
            return None;
        }
        let (feed, opening) = self.open_feed(spec, watch_timeout);
        if !self.is_demanded(feed) {
            self.journal.log(Record::FeedDemanded { feed, demanded: true });
        }
        Some((feed, opening))
    }

    /// The open feeds that the run itself does not want.
    pub fn started_by_clients(&self) -> Vec<FeedId> {
        self.feeds.keys().copied().filter(|feed| !self.declared.contains(feed)).collect()
    }

    /// Drops a feed that no client has used for a while, unless the run itself wants it.
    pub fn release(&mut self, feed: FeedId) {
        if !self.is_demanded(feed) {
            return;
        }
        self.journal.log(Record::FeedDemanded { feed, demanded: false });
        if self.declared.contains(&feed) {
            return;
        }
        self.feeds.remove(&feed);
        let state = &self.journal.state;
        let holds_a_queue = state.controllers.values().any(|stored| stored.spec.primary.contains(&feed));
        if let Some(table) = state.cache.table(feed).filter(|_| !holds_a_queue) {
            info!("{}: no longer recorded, because no client of the gateway uses it", table.spec);
            self.journal.log(Record::FeedDropped { feed });
        }
    }

    /// Has a feed ask for bookmarks until it has reached `version`, or `patience` has passed. It never lists for it.
    pub fn request_bookmark(&mut self, feed: FeedId, version: u64, patience: Duration) {
        if let Some(open) = self.feeds.get_mut(&feed) {
            open.request_bookmark(version, self.journal.now + patience);
        }
    }

    pub fn note_write(&mut self, write: ClientWrite) {
        self.journal.log(Record::ClientWrote { write: Box::new(write) });
    }

    fn is_demanded(&self, feed: FeedId) -> bool {
        self.journal.state.cache.table(feed).is_some_and(|table| table.progress.demanded)
    }
}
