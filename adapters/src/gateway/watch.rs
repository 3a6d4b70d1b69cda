//! A watch: perhaps the objects, and then each change that the feed logs.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use tokio::time::{Instant, sleep_until};
use warmlog_engine::Standing;
use warmlog_engine::cache::{ChangeKind, Table};

use super::feeds::Sight;
use super::offers::Offer;
use super::outlet::{Client, Ended, Outlet};

/// Where the client names no timeout, the API server takes one from this range too.
const DEFAULT_SECONDS: std::ops::Range<u64> = 1800..3600;
/// How many changes are taken from the window at once. A client that is stuck holds on to no more.
const BATCH: usize = 64;

pub(super) struct Start {
    pub(super) table: Arc<Table>,
    /// The changes after this one are sent.
    pub(super) version: u64,
    pub(super) sends_objects: bool,
    pub(super) bookmarks: bool,
    pub(super) deadline: Instant,
}

struct Watch {
    offer: Arc<Offer>,
    outlet: Outlet,
    /// The client has everything up to here.
    version: u64,
    /// The feed's count of lists when the watch began. One more means a gap.
    lists: u64,
    bookmarks: bool,
}

/// When a watch that is asked for now ends.
pub(crate) fn deadline(timeout: Option<Duration>) -> Instant {
    Instant::now() + timeout.unwrap_or_else(|| Duration::from_secs(fastrand::u64(DEFAULT_SECONDS)))
}

pub(super) fn respond(start: Start, offer: Arc<Offer>, client: Client) -> Response {
    let (outlet, response) = Outlet::open(offer.encoder.content_type(true), client);
    let deadline = start.deadline;
    let mut watch =
        Watch { offer, outlet, version: start.version, lists: start.table.lists(), bookmarks: start.bookmarks };
    let objects = start.sends_objects.then_some(start.table);
    tokio::spawn(async move {
        if let Some(table) = objects {
            watch.send_objects(&table).await?;
        }
        watch.follow(deadline).await?;
        watch.outlet.finish().await
    });
    response
}

impl Watch {
    async fn send_objects(&mut self, table: &Table) -> Result<(), Ended> {
        for object in table.after(None) {
            self.offer.encoder.change(ChangeKind::Added, &table.cached(object).recorded()?, &mut self.outlet.buffer);
            self.outlet.flush_if_full().await?;
        }
        if self.bookmarks {
            self.offer.encoder.bookmark(self.version, true, &mut self.outlet.buffer);
        }
        self.outlet.flush().await
    }

    async fn follow(&mut self, deadline: Instant) -> Result<(), Ended> {
        let mut sights = self.offer.feed.sight.subscribe();
        while Instant::now() < deadline {
            let Sight { table, standing } = sights.borrow_and_update().clone();
            if table.lists() != self.lists || table.version().is_none() {
                self.offer.encoder.expired(self.version, &mut self.outlet.buffer);
                break;
            }
            // After a clean end, the client asks again from where it is, and the API server answers.
            if standing == Standing::Failing {
                break;
            }
            let Some(changes) = table.changes_after(self.version).map(|changes| Vec::from_iter(changes.take(BATCH)))
            else {
                self.outlet.note_cut_off();
                break;
            };
            let cursor = table.version().unwrap_or(0);
            drop(table);

            for (kind, version, object) in &changes {
                self.offer.encoder.change(*kind, &object.recorded()?, &mut self.outlet.buffer);
                self.version = *version;
                self.outlet.flush_if_full().await?;
            }
            if changes.len() == BATCH {
                continue;
            }
            if self.bookmarks && cursor > self.version {
                self.version = cursor;
                self.offer.encoder.bookmark(cursor, false, &mut self.outlet.buffer);
            }
            self.outlet.flush().await?;
            tokio::select! {
                _ = sights.changed() => {}
                () = sleep_until(deadline) => {}
                () = self.outlet.closed() => return Err(Ended),
            }
        }
        Ok(())
    }
}
