//! The stream of records: from the disk until it has caught up, then from each commit, and back if it falls behind.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warmlog_engine::driver::{Commit, Stopped};
use warmlog_engine::query::{RecordCursor, RecordEvent, RecordLine, RecordsQuery};

use super::reader::url;
use super::{QueryError, Reader};

pub(crate) const RECORDS_ROUTE: &str = "/v1/records";

struct Records<W> {
    reader: Reader,
    wait_for_turn: W,
    cursor: RecordCursor,
    /// Set once the disk has nothing more that these will not bring.
    commits: Option<Receiver<Arc<Commit>>>,
}

impl Reader {
    /// Each read of the disk holds a turn from `wait_for_turn`.
    pub(crate) async fn records<T: Future<Output: Send + 'static> + Send + 'static>(
        self,
        query: RecordsQuery,
        mut wait_for_turn: impl FnMut() -> T + Send + 'static,
    ) -> Result<BoxStream<'static, Result<RecordEvent, QueryError>>, QueryError> {
        if let Some(process) = self.process() {
            return process.lines(&url(RECORDS_ROUTE, &query)).await;
        }
        let turn = wait_for_turn().await;
        let cursor = self.work(move |recording| (RecordCursor::new(&query, recording), turn).0).await?;
        let pages = stream::try_unfold(Records { reader: self, wait_for_turn, cursor, commits: None }, Records::next);
        let events = |lines: Vec<_>| stream::iter(lines).map(|line| Ok(RecordEvent::Record(Box::new(line))));
        Ok(pages.map_ok(events).try_flatten().boxed())
    }
}

impl<T: Future<Output: Send + 'static>, W: FnMut() -> T> Records<W> {
    async fn next(mut self) -> Result<Option<(Vec<RecordLine>, Self)>, QueryError> {
        if let Some(commits) = &mut self.commits {
            let lines = match commits.recv().await {
                Ok(commit) => self.cursor.follow(&commit),
                Err(RecvError::Lagged(_)) => None,
                Err(RecvError::Closed) => return Err(QueryError::unavailable(Stopped)),
            };
            if let Some(lines) = lines {
                return Ok(Some((lines, self)));
            }
        }
        let (turn, mut cursor) = ((self.wait_for_turn)().await, self.cursor);
        // Before the disk is read, so that nothing falls between the two.
        let commits =
            self.reader.engine().map(|handle| handle.commits()).transpose().map_err(QueryError::unavailable)?;
        let read = move |recording: &_| (cursor.read_on(recording).map(|page| (page, cursor)), turn).0;
        let ((lines, is_last), cursor) = self.reader.work(read).await?;
        if lines.is_empty() && commits.is_none() {
            return Ok(None);
        }
        Ok(Some((lines, Self { cursor, commits: commits.filter(|_| is_last), ..self })))
    }
}
