//! A response body that is written a chunk at a time, by a task that gives up on a client that does not read.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tracing::{error, warn};
use warmlog_engine::cache::DecodeError;
use warmlog_http::server::Connection;

use super::Counters;

/// hyper queues up to 16 of them for a client that does not read.
pub(super) const CHUNK_BYTES: usize = 32 << 10;

pub(super) struct Client {
    pub(super) connection: Connection,
    pub(super) patience: Duration,
    pub(super) counters: Arc<Counters>,
}

/// Dropping it before [`ResponseWriter::finish`] breaks the response off, so that a part cannot pass for the whole.
pub(super) struct ResponseWriter {
    pub(super) buffer: Vec<u8>,
    /// `None` is the clean end.
    chunks: Sender<Option<Bytes>>,
    client: Client,
}

pub(super) struct Ended;

impl From<DecodeError> for Ended {
    fn from(error: DecodeError) -> Self {
        error!("the gateway aborted a response: {error}");
        Self
    }
}

impl ResponseWriter {
    pub(super) fn open(content_type: String, client: Client) -> (Self, Response) {
        let (chunks, receiver) = mpsc::channel(1);
        let next = async |mut receiver: Receiver<Option<Bytes>>| match receiver.recv().await {
            Some(chunk) => Ok(chunk.map(|chunk| (chunk, receiver))),
            None => Err(io::Error::other("the answer was broken off")),
        };
        let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-cache, private".into())];
        let response = (headers, Body::from_stream(stream::try_unfold(receiver, next))).into_response();
        (Self { buffer: Vec::new(), chunks, client }, response)
    }

    pub(super) async fn flush_if_full(&mut self) -> Result<(), Ended> {
        if self.buffer.len() >= CHUNK_BYTES { self.flush().await } else { Ok(()) }
    }

    pub(super) async fn flush(&mut self) -> Result<(), Ended> {
        let chunk = mem::take(&mut self.buffer);
        if chunk.is_empty() { Ok(()) } else { self.send(Some(chunk.into())).await }
    }

    pub(super) async fn write_shared(&mut self, chunk: Bytes) -> Result<(), Ended> {
        self.flush().await?;
        self.send(Some(chunk)).await
    }

    pub(super) async fn finish(mut self) -> Result<(), Ended> {
        self.flush().await?;
        self.send(None).await
    }

    pub(super) async fn closed(&self) {
        self.chunks.closed().await;
    }

    pub(super) fn note_cut_off(&self) {
        if self.client.counters.count(|status| &mut status.cut_off) == 1 {
            warn!("the gateway cut off a client that read too slowly; `warmlog status` counts further cases");
        }
    }

    async fn send(&self, chunk: Option<Bytes>) -> Result<(), Ended> {
        self.chunks.send_timeout(chunk, self.client.patience).await.map_err(|error| {
            if matches!(error, SendTimeoutError::Timeout(_)) {
                self.note_cut_off();
                self.client.connection.cut();
            }
            Ended
        })
    }
}
