//! A watch: perhaps the objects, and then each change that the feed logs.

use std::sync::Arc;

use axum::response::Response;
use tokio::time::{Instant, sleep_until};
use warmlog_engine::cache::{Cached, EventType, Table};
use warmlog_engine::health::Condition;

use super::feeds::FeedView;
use super::negotiation::Negotiated;
use super::response::{CHUNK_BYTES, Client, Ended, ResponseWriter};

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
    negotiated: Arc<Negotiated>,
    writer: ResponseWriter,
    /// The client has everything up to here.
    version: u64,
    /// The feed's count of gaps when the watch began.
    gaps: u64,
    bookmarks: bool,
}

pub(super) fn respond(start: Start, negotiated: Arc<Negotiated>, client: Client) -> Response {
    let (writer, response) = ResponseWriter::open(negotiated.encoder.content_type(true), client);
    let deadline = start.deadline;
    let mut watch =
        Watch { negotiated, writer, version: start.version, gaps: start.table.gaps(), bookmarks: start.bookmarks };
    let objects = start.sends_objects.then_some(start.table);
    tokio::spawn(async move {
        if let Some(table) = objects {
            watch.send_objects(&table).await?;
        }
        watch.follow(deadline).await?;
        watch.writer.finish().await
    });
    response
}

impl Watch {
    async fn send(&mut self, kind: EventType, object: &Cached) -> Result<(), Ended> {
        let Negotiated { feed, encoder, .. } = &*self.negotiated;
        if object.object.body.size() >= Some(CHUNK_BYTES) {
            return self.writer.write_shared(feed.events.get(kind, object, encoder)?).await;
        }
        encoder.change(kind, &object.recorded()?, &mut self.writer.buffer);
        self.writer.flush_if_full().await
    }

    async fn send_objects(&mut self, table: &Table) -> Result<(), Ended> {
        for object in table.after(None) {
            self.send(EventType::Added, &table.cached(object)).await?;
        }
        if self.bookmarks {
            self.negotiated.encoder.bookmark(self.version, true, &mut self.writer.buffer);
        }
        self.writer.flush().await
    }

    async fn follow(&mut self, deadline: Instant) -> Result<(), Ended> {
        let mut feed_views = self.negotiated.feed.feed_view.subscribe();
        while Instant::now() < deadline {
            let FeedView { table, condition } = feed_views.borrow_and_update().clone();
            if table.gaps() != self.gaps || table.version().is_none() {
                self.negotiated.encoder.expired(self.version, &mut self.writer.buffer);
                break;
            }
            // After a clean end, the client asks again from where it is, and the API server answers.
            if condition == Condition::Failing {
                break;
            }
            let Some(changes) = table.changes_after(self.version).map(|changes| Vec::from_iter(changes.take(BATCH)))
            else {
                self.writer.note_cut_off();
                break;
            };
            let cursor = table.version().unwrap_or(0);
            drop(table);

            for (kind, version, object) in &changes {
                self.send(*kind, object).await?;
                self.version = *version;
            }
            if changes.len() == BATCH {
                continue;
            }
            if self.bookmarks && cursor > self.version {
                self.version = cursor;
                self.negotiated.encoder.bookmark(cursor, false, &mut self.writer.buffer);
            }
            self.writer.flush().await?;
            tokio::select! {
                _ = feed_views.changed() => {}
                () = sleep_until(deadline) => {}
                () = self.writer.closed() => return Err(Ended),
            }
        }
        Ok(())
    }
}
