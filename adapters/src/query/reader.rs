//! A store that can be asked, wherever it is: stopped, archived, held by another process, or held by this one.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::task::spawn_blocking;
use warmlog_engine::driver::Handle;
use warmlog_engine::history::{ExportQuery, Memo, Question, Recording, When};
use warmlog_engine::query::{Follower, NoAnswer, PageQuery, WatchEvent};
use warmlog_engine::text::span;
use warmlog_engine::{Intervention, Receipt};
use warmlog_store::{History, Store};

use super::QueryError;
use super::archive::save;
use super::process::{PATIENCE, Process};

pub(crate) const WATCH_ROUTE: &str = "/v1/watch";
/// How long a live process keeps a past state after its last use.
const KEEP_PAST_STATE: Duration = Duration::from_secs(30);

/// Runs [`Query`](super::Query)s against a store or an archive. It never changes either. Cloning is cheap.
#[derive(Clone)]
pub struct Reader(Source);

#[derive(Clone)]
enum Source {
    Recorded(Arc<Recording>),
    Process(Process),
    Engine(Arc<Live>),
}

struct Live {
    handle: Handle,
    memo: Arc<Memo>,
    is_forgetting: AtomicBool,
}

impl Reader {
    /// Opens an archive or a store's folder. If a process holds the store, that process is asked.
    /// Otherwise the store is read as it is now.
    pub async fn open(store: impl AsRef<Path>) -> Result<Self, QueryError> {
        let (path, start) = (store.as_ref(), Instant::now());
        loop {
            let owned = path.to_owned();
            let open = move || {
                if owned.is_file() { History::of_archive(&owned) } else { History::of_stopped(&Store::at(owned)?) }
            };
            match blocking(open).await? {
                Ok(history) => return Ok(Self::of_recording(Arc::new(Recording::of(history)))),
                Err(warmlog_store::Error::Locked(_)) => {}
                Err(error) => return Err(QueryError::unavailable(error)),
            }
            if let Some(process) = Process::find(path)? {
                return Ok(Self(Source::Process(process)));
            }
            if start.elapsed() > PATIENCE {
                return Err(Process::out_of_reach(format_args!(
                    "it has had no admin endpoint for {}; was it built without the `admin` feature?",
                    span(PATIENCE)
                )));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Asks the admin endpoint at `url`, such as `http://127.0.0.1:8081`, with the token of its store's `admin.token`.
    pub fn connect(url: &str, token: &str) -> Result<Self, QueryError> {
        Ok(Self(Source::Process(Process::at(url, token, None)?)))
    }

    /// The same for an `https` URL whose certificate comes from an authority in `pem`, and not from one of the system's.
    pub fn connect_trusting(url: &str, token: &str, pem: &[u8]) -> Result<Self, QueryError> {
        Ok(Self(Source::Process(Process::at(url, token, Some(pem))?)))
    }

    pub(crate) fn of(handle: Handle) -> Self {
        Self(Source::Engine(Arc::new(Live { handle, memo: Arc::default(), is_forgetting: AtomicBool::new(false) })))
    }

    pub(crate) fn of_recording(recording: Arc<Recording>) -> Self {
        Self(Source::Recorded(recording))
    }

    pub(crate) async fn follow(
        &self,
        query: PageQuery,
    ) -> Result<BoxStream<'static, Result<WatchEvent, QueryError>>, QueryError> {
        let follower = match &self.0 {
            _ if query.at.is_some() => {
                return Err(QueryError::Invalid("a moment in the past has no changes to follow".into()));
            }
            Source::Process(process) => return process.lines(&url(WATCH_ROUTE, &query)).await,
            Source::Recorded(_) => {
                self.work(move |recording| Follower::new(&*recording.overview(None)?, &query, None)).await?
            }
            Source::Engine(live) => live.handle.follow(query).await.map_err(QueryError::from_engine)?,
        };
        Ok(stream::unfold(follower, async |mut follower| Some((Ok(follower.next().await?), follower))).boxed())
    }

    /// `turn` ends with the work, and not with a caller that has gone.
    pub(crate) async fn ask_holding<Q: Question>(
        &self,
        question: Q,
        turn: impl Send + 'static,
    ) -> Result<Q::Answer, QueryError> {
        match &self.0 {
            Source::Process(process) => process.get(&url(Q::ROUTE, &question)).await,
            _ => self.work(move |recording| (question.answer(recording), turn).0).await,
        }
    }

    pub(super) fn process(&self) -> Option<&Process> {
        if let Source::Process(process) = &self.0 { Some(process) } else { None }
    }

    #[cfg(feature = "admin")]
    pub(super) fn engine(&self) -> Option<&Handle> {
        if let Source::Engine(live) = &self.0 { Some(&live.handle) } else { None }
    }

    pub(crate) async fn intervene(&self, intervention: Intervention) -> Result<Receipt, QueryError> {
        match &self.0 {
            Source::Process(process) => process.post(Intervention::ROUTE, &intervention).await,
            Source::Engine(live) => {
                let taken = live.handle.call(move |engine| engine.intervene(intervention)).await;
                taken.map_err(QueryError::unavailable)?.map_err(QueryError::from_engine)
            }
            Source::Recorded(_) => Err(QueryError::Invalid(
                "an action needs a running process, and this is a stopped store or an archive".into(),
            )),
        }
    }

    /// A recording in this process that goes back to `since`. Another process's is fetched as an archive.
    pub(crate) async fn recording(&self, since: Option<When>) -> Result<Arc<Recording>, QueryError> {
        match &self.0 {
            Source::Recorded(recording) => Ok(recording.clone()),
            Source::Engine(live) => {
                Ok(Arc::new(live.handle.recording(live.memo.clone()).await.map_err(QueryError::unavailable)?))
            }
            Source::Process(process) => {
                let (file, path) = tempfile::NamedTempFile::new().map_err(QueryError::unavailable)?.into_parts();
                let query = ExportQuery { since, from_snapshot: true, no_redact: true, ..ExportQuery::default() };
                save(process.bytes(&url(ExportQuery::ROUTE, &query)).await?, file).await?;
                // It stays open, and so outlives its name.
                let history = blocking(move || History::of_archive(&path)).await?.map_err(QueryError::unavailable)?;
                Ok(Arc::new(Recording::of(history)))
            }
        }
    }

    /// Off the threads that run feeds, and off the engine's.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recording) -> Result<T, NoAnswer> + Send + 'static,
    ) -> Result<T, QueryError> {
        let (recording, source) = (self.recording(None).await?, self.0.clone());
        let runtime = tokio::runtime::Handle::current();
        let work = move || {
            let answer = work(&recording);
            if let Source::Engine(live) = source
                && !live.is_forgetting.swap(true, Ordering::Relaxed)
            {
                runtime.spawn(live.forget_past());
            }
            answer
        };
        blocking(work).await?.map_err(QueryError::from_engine)
    }
}

impl Live {
    async fn forget_past(self: Arc<Self>) {
        while !self.memo.forget(KEEP_PAST_STATE) {
            tokio::time::sleep(KEEP_PAST_STATE).await;
        }
        self.is_forgetting.store(false, Ordering::Relaxed);
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, QueryError> {
    spawn_blocking(work).await.map_err(QueryError::unavailable)
}

pub(super) fn url(route: &str, query: &impl Serialize) -> String {
    format!("{route}?{}", serde_urlencoded::to_string(query).expect("a query is flat"))
}
