//! A list, or one page of it, written an object at a time.

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::response::Response;
use http::header::CONTENT_LENGTH;
use warmlog_engine::cache::Table;
use warmlog_store::{Key, Object};

use super::negotiation::Negotiated;
use super::response::{Client, Ended, ResponseWriter};
use crate::protocol::Token;
use crate::protocol::encode::ListMeta;

pub(super) struct Page {
    pub(super) table: Arc<Table>,
    pub(super) version: u64,
    pub(super) after: Option<Key>,
    pub(super) limit: Option<NonZeroUsize>,
}

pub(super) fn respond(page: Page, negotiated: Arc<Negotiated>, client: Client) -> Response {
    let meta = page.meta();
    if meta.token.is_some() {
        negotiated.feed.paging.lock().keep(page.version, page.table.clone());
    }
    let (mut writer, mut response) = ResponseWriter::open(negotiated.encoder.content_type(false), client);
    let sizes = page.objects().map(|object| object.body.size().unwrap_or(0));
    if let Some(length) = negotiated.encoder.begin_list(&meta, sizes, &mut writer.buffer) {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    tokio::spawn(async move { page.send(&negotiated, writer).await });
    response
}

impl Page {
    fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.table.after(self.after.as_ref()).take(self.limit.map_or(usize::MAX, NonZeroUsize::get))
    }

    fn meta(&self) -> ListMeta {
        let last = self.limit.and_then(|limit| self.table.after(self.after.as_ref()).nth(limit.get() - 1));
        let last = last.map(|object| &object.envelope.key);
        let remaining = last.map(|last| self.table.after(Some(last)).count()).filter(|remaining| *remaining > 0);
        ListMeta {
            version: self.version,
            token: remaining
                .and(last)
                .map(|last| Token::after(last, self.version, self.table.spec().namespace.as_deref()).encode()),
            // The server cannot count what a selector will let through, and does not try.
            remaining: remaining.filter(|_| !self.table.spec().is_filtered()),
        }
    }

    async fn send(&self, negotiated: &Negotiated, mut writer: ResponseWriter) -> Result<(), Ended> {
        for (index, object) in self.objects().enumerate() {
            negotiated.encoder.item(index, &self.table.cached(object).recorded()?, &mut writer.buffer);
            writer.flush_if_full().await?;
        }
        negotiated.encoder.end_list(&mut writer.buffer);
        writer.finish().await
    }
}
