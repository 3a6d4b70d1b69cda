//! A store's history as the bytes of an archive.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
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
    /// A reader in this process that has the newest state. Another process's is fetched into `download`.
    pub(crate) async fn newest_state(self, download: &Path, max_bytes: u64) -> Result<Self, QueryError> {
        if self.process().is_none() {
            return Ok(self);
        }
        let (query, mut bytes) = (ExportQuery { state_only: true, ..ExportQuery::default() }, 0);
        let chunks = self.archive(query, None, ()).await?.map(move |chunk| {
            bytes += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            if bytes > max_bytes {
                Err(QueryError::unavailable("its state is larger than this store's budget"))
            } else {
                chunk
            }
        });
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(download).map_err(failed)?;
        save(chunks.boxed(), file).await?;
        Self::open(download).await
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
