//! A store's history as the bytes of an archive.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use warmlog_engine::history::ExportQuery;

use super::reader::url;
use super::{QueryError, Reader};

const CHUNK_BYTES: usize = 64 << 10;

impl Reader {
    /// Not for users of the library.
    #[doc(hidden)]
    pub async fn export(&self, query: ExportQuery, out: impl Write) -> Result<(), QueryError> {
        save(self.archive(query, None, ()).await?, out).await
    }

    /// `turn` is held for as long as the log is being read, which ends if a chunk is not taken within `patience`.
    pub(crate) async fn archive(
        &self,
        query: ExportQuery,
        patience: Option<Duration>,
        turn: impl Send + 'static,
    ) -> Result<BoxStream<'static, Result<Bytes, QueryError>>, QueryError> {
        if let Some(process) = self.process() {
            return process.bytes(&url(ExportQuery::ROUTE, &query)).await;
        }
        let (export, turn) = self.work(move |recording| Ok((query.prepare(recording)?, turn))).await?;
        let (chunks, mut receiver) = mpsc::channel(4);
        let pipe =
            Pipe { chunks, patience: patience.unwrap_or(Duration::MAX), runtime: tokio::runtime::Handle::current() };
        let write = move || (export.write_to(BufWriter::with_capacity(CHUNK_BYTES, pipe)), turn).0;
        let written = tokio::task::spawn_blocking(write);
        let end = async { written.await.map_err(io::Error::other).flatten().err().map(failed).map(Err) };
        let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(chunks.map(Ok).chain(stream::once(end).filter_map(std::future::ready)).boxed())
    }
}

pub(super) async fn save(
    mut chunks: BoxStream<'_, Result<Bytes, QueryError>>,
    mut out: impl Write,
) -> Result<(), QueryError> {
    while let Some(chunk) = chunks.try_next().await? {
        out.write_all(&chunk).map_err(failed)?;
    }
    out.flush().map_err(failed)
}

struct Pipe {
    chunks: mpsc::Sender<Bytes>,
    patience: Duration,
    runtime: tokio::runtime::Handle,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.runtime.block_on(self.chunks.send_timeout(Bytes::copy_from_slice(bytes), self.patience));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("its reader has gone, or does not read"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failed(error: io::Error) -> QueryError {
    QueryError::Unavailable(format!("the export failed: {error}"))
}
