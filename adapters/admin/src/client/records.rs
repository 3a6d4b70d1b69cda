//! The stream of records: from the disk until it has caught up, then from each commit, and back if it falls behind.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warmlog_engine::NoAnswer;
use warmlog_engine::driver::{Commit, Stopped};
use warmlog_inspect::records::{RecordCursor, RecordEvent, RecordLine, RecordsQuery};

use super::{StoreClient, url};
use crate::Route;

struct Records<W> {
    reader: StoreClient,
    acquire_permit: W,
    cursor: RecordCursor,
    /// Set once the disk has nothing more that these will not bring.
    commits: Option<Receiver<Arc<Commit>>>,
}

impl StoreClient {
    /// Each read of the disk holds a permit from `acquire_permit`.
    pub async fn records<T: Future<Output: Send + 'static> + Send + 'static>(
        self,
        query: RecordsQuery,
        mut acquire_permit: impl FnMut() -> T + Send + 'static,
    ) -> Result<BoxStream<'static, Result<RecordEvent, NoAnswer>>, NoAnswer> {
        if let Some(process) = self.process() {
            return process.lines(&url(RecordsQuery::ROUTE, &query)).await;
        }
        let permit = acquire_permit().await;
        let cursor = self.work_with_permit(permit, move |recording| RecordCursor::new(&query, recording)).await?;
        let pages = stream::try_unfold(Records { reader: self, acquire_permit, cursor, commits: None }, Records::next);
        let events = |lines: Vec<_>| stream::iter(lines).map(|line| Ok(RecordEvent::Record(Box::new(line))));
        Ok(pages.map_ok(events).try_flatten().boxed())
    }
}

impl<T: Future<Output: Send + 'static>, W: FnMut() -> T> Records<W> {
    async fn next(mut self) -> Result<Option<(Vec<RecordLine>, Self)>, NoAnswer> {
        if let Some(commits) = &mut self.commits {
            let lines = match commits.recv().await {
                Ok(commit) => self.cursor.follow(&commit),
                Err(RecvError::Lagged(_)) => None,
                Err(RecvError::Closed) => return Err(NoAnswer::unavailable(Stopped)),
            };
            if let Some(lines) = lines {
                return Ok(Some((lines, self)));
            }
        }
        let permit = (self.acquire_permit)().await;
        let mut cursor = self.cursor;
        // Subscribe before reading the disk, so that no commit falls between the two.
        let commits = self.reader.engine().map(|handle| handle.commits()).transpose().map_err(NoAnswer::unavailable)?;
        let read = move |recording: &_| cursor.read_on(recording).map(|page| (page, cursor));
        let ((lines, is_last), cursor) = self.reader.work_with_permit(permit, read).await?;
        if lines.is_empty() && commits.is_none() {
            return Ok(None);
        }
        Ok(Some((lines, Self { cursor, commits: commits.filter(|_| is_last), ..self })))
    }
}
