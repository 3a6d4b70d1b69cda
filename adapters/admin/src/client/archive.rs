//! A store's history as the bytes of an archive.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use warmlog_engine::NoAnswer;
use warmlog_inspect::export::ExportQuery;

use super::{StoreClient, url};
use crate::Route;

const CHUNK_BYTES: usize = 64 << 10;

impl StoreClient {
    pub async fn export(&self, query: ExportQuery, out: impl Write) -> Result<(), NoAnswer> {
        save(self.archive(query, None, ()).await?, out).await
    }

    /// A reader in this process that has the newest state. Another process's is fetched into `download`.
    pub async fn newest_state(self, download: &Path, max_bytes: u64) -> Result<Self, NoAnswer> {
        if self.process().is_none() {
            return Ok(self);
        }
        let query = ExportQuery { state_only: true, ..ExportQuery::default() };
        let mut bytes = 0;
        let chunks = self.archive(query, None, ()).await?.map(move |chunk| {
            bytes += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            if bytes > max_bytes {
                Err(NoAnswer::unavailable("its state is larger than this store's budget"))
            } else {
                chunk
            }
        });
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(download).map_err(failed)?;
        save(chunks.boxed(), file).await?;
        Self::open(download).await
    }

    /// `permit` is held for as long as the log is being read, which ends if a chunk is not taken within `patience`.
    pub async fn archive(
        &self,
        query: ExportQuery,
        patience: Option<Duration>,
        permit: impl Send + 'static,
    ) -> Result<BoxStream<'static, Result<Bytes, NoAnswer>>, NoAnswer> {
        if let Some(process) = self.process() {
            return process.bytes(&url(ExportQuery::ROUTE, &query)).await;
        }
        let (export, permit) = self.work(move |recording| Ok((query.prepare(recording)?, permit))).await?;
        let (chunks, mut receiver) = mpsc::channel(4);
        let pipe =
            Pipe { chunks, patience: patience.unwrap_or(Duration::MAX), runtime: tokio::runtime::Handle::current() };
        let write = move || {
            let _permit = permit;
            export.write_to(BufWriter::with_capacity(CHUNK_BYTES, pipe))
        };
        let written = tokio::task::spawn_blocking(write);
        let end = async { written.await.map_err(io::Error::other).flatten().err().map(failed).map(Err) };
        let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(chunks.map(Ok).chain(stream::once(end).filter_map(std::future::ready)).boxed())
    }
}

pub(super) async fn save(
    mut chunks: BoxStream<'_, Result<Bytes, NoAnswer>>,
    mut out: impl Write,
) -> Result<(), NoAnswer> {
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

fn failed(error: io::Error) -> NoAnswer {
    NoAnswer::Unavailable(format!("the export failed: {error}"))
}
