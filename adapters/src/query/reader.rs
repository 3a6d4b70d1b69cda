//! A store that can be asked, wherever it is: stopped, held by another process, or held by this one.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;
use tracing::warn;
use warmlog_engine::driver::Handle;
use warmlog_engine::query::{Follower, ObjectPage, PageQuery, WatchEvent};
use warmlog_engine::report::{Overview, QueueReport, Status};
use warmlog_engine::text::span;
use warmlog_store::Store;

use super::QueryError;
use super::process::{PATIENCE, Process, out_of_reach};

/// Runs [`Query`](super::Query)s against a store, live or stopped. It never changes the store. Cloning is cheap.
#[derive(Clone)]
pub struct Reader(Source);

#[derive(Clone)]
enum Source {
    Stopped(Arc<Overview>),
    Process(Process),
    Engine(Handle),
}

impl Reader {
    /// Finds the process that holds the store, or reads the store as it is now if there is none.
    pub async fn open(store: impl AsRef<Path>) -> Result<Self, QueryError> {
        let (store, start) = (Store::at(store.as_ref()).map_err(QueryError::unavailable)?, Instant::now());
        loop {
            let to_read = store.clone();
            match spawn_blocking(move || to_read.read()).await.map_err(QueryError::unavailable)? {
                Ok(reading) => {
                    reading
                        .damage
                        .as_ref()
                        .inspect(|damage| warn!("the store is damaged, and this is what came before: {damage}"));
                    return Ok(Self(Source::Stopped(Arc::new(Overview::stopped(store, reading)))));
                }
                Err(warmlog_store::Error::Locked(_)) => {}
                Err(error) => return Err(QueryError::unavailable(error)),
            }
            if let Some(process) = Process::find(store.path())? {
                return Ok(Self(Source::Process(process)));
            }
            if start.elapsed() > PATIENCE {
                return Err(out_of_reach(format_args!(
                    "it has had no admin endpoint for {}; was it built without the `admin` feature?",
                    span(PATIENCE)
                )));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub(crate) fn of(handle: Handle) -> Self {
        Self(Source::Engine(handle))
    }

    pub(super) async fn page(&self, query: PageQuery) -> Result<ObjectPage, QueryError> {
        self.ask(&url("/v1/objects", &query), move |overview| overview.page(&query).map_err(QueryError::from_page))
            .await
    }

    pub(super) async fn follow(
        &self,
        query: PageQuery,
    ) -> Result<BoxStream<'static, Result<WatchEvent, QueryError>>, QueryError> {
        let follower = match &self.0 {
            Source::Process(process) => return process.lines(&url("/v1/watch", &query)).await,
            Source::Stopped(overview) => Follower::new(overview, &query, None),
            Source::Engine(handle) => handle.follow(query).await,
        };
        let follower = follower.map_err(QueryError::from_page)?;
        Ok(stream::unfold(follower, async |mut follower| Some((Ok(follower.next().await?), follower))).boxed())
    }

    /// Asks another process at `path`, or works the answer out here.
    async fn ask<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        answer: impl FnOnce(&Overview) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, QueryError> {
        let overview = match &self.0 {
            Source::Process(process) => return process.get(path).await,
            Source::Stopped(overview) => overview.clone(),
            Source::Engine(handle) => Arc::new(handle.overview().await.map_err(QueryError::unavailable)?),
        };
        spawn_blocking(move || answer(&overview)).await.map_err(QueryError::unavailable)?
    }
}

fn url(route: &str, query: &PageQuery) -> String {
    format!("{route}?{}", serde_urlencoded::to_string(query).expect("a query is flat"))
}

/// For `warmlog status`. It is no method, because the library does not export the report.
pub async fn status(reader: &Reader) -> Result<Status, QueryError> {
    reader.ask("/v1/status", |overview| overview.status().map_err(QueryError::unavailable)).await
}

/// For `warmlog queue`.
pub async fn queue(reader: &Reader) -> Result<QueueReport, QueryError> {
    reader.ask("/v1/queue", |overview| Ok(overview.queue())).await
}
