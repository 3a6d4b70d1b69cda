//! A store that can be asked, wherever it is: stopped, archived, held by another process, or held by this one.

mod archive;
mod process;
mod records;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde::Serialize;
use tokio::task::spawn_blocking;
use warmlog_engine::driver::Handle;
use warmlog_engine::text::human_duration;
use warmlog_engine::{Intervention, NoAnswer, Receipt};
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::objects::{Follower, PageQuery, WatchEvent};
use warmlog_inspect::recording::{Question, Recording, StateCache, When};
use warmlog_store::{History, Store};

use crate::Route;
use crate::paths::WATCH_ROUTE;
use archive::save;
use process::{PATIENCE, Process};

const KEEP_PAST_STATE: Duration = Duration::from_secs(30);

/// Cloning is cheap.
#[derive(Clone)]
pub struct StoreClient(Source);

#[derive(Clone)]
enum Source {
    Recorded(Arc<Recording>),
    Process(Process),
    Engine(Arc<Live>),
}

struct Live {
    handle: Handle,
    state_cache: Arc<StateCache>,
    is_forgetting: AtomicBool,
}

impl StoreClient {
    /// Opens an archive or a store's folder. If a process holds the store, that process is asked.
    /// Otherwise the store is read as it is now.
    pub async fn open(store: impl AsRef<Path>) -> Result<Self, NoAnswer> {
        let path = store.as_ref();
        let start = Instant::now();
        loop {
            let owned = path.to_owned();
            let open = move || {
                if owned.is_file() { History::of_archive(&owned) } else { History::of_stopped(&Store::at(owned)?) }
            };
            match blocking(open).await? {
                Ok(history) => return Ok(Self::of_recording(Arc::new(Recording::of(history)))),
                Err(warmlog_store::Error::Locked(_)) => {}
                Err(error) => return Err(NoAnswer::unavailable(error)),
            }
            if let Some(process) = Process::find(path)? {
                return Ok(Self(Source::Process(process)));
            }
            if start.elapsed() > PATIENCE {
                return Err(Process::out_of_reach(format_args!(
                    "it has had no admin endpoint for {}; was it built without the `admin` feature?",
                    human_duration(PATIENCE)
                )));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// An `https` URL is verified against the `authorities` in PEM, or else against the system's.
    pub fn connect(url: &str, token: &str, authorities: Option<&[u8]>) -> Result<Self, NoAnswer> {
        Ok(Self(Source::Process(Process::at(url, token, authorities)?)))
    }

    pub fn of(handle: Handle) -> Self {
        Self(Source::Engine(Arc::new(Live {
            handle,
            state_cache: Arc::default(),
            is_forgetting: AtomicBool::new(false),
        })))
    }

    pub fn of_recording(recording: Arc<Recording>) -> Self {
        Self(Source::Recorded(recording))
    }

    pub async fn follow(&self, query: PageQuery) -> Result<BoxStream<'static, Result<WatchEvent, NoAnswer>>, NoAnswer> {
        let follower = match &self.0 {
            _ if query.at.is_some() => {
                return Err(NoAnswer::Invalid("a moment in the past has no changes to follow".into()));
            }
            Source::Process(process) => return process.lines(&url(WATCH_ROUTE, &query)).await,
            Source::Recorded(_) => {
                self.work(move |recording| Follower::new(&*recording.overview(None)?, &query, None)).await?
            }
            Source::Engine(live) => Follower::live(&live.handle, query).await?,
        };
        Ok(stream::unfold(follower, async |mut follower| Some((Ok(follower.next().await?), follower))).boxed())
    }

    pub async fn ask<Q: Question + Route>(&self, question: Q) -> Result<Q::Answer, NoAnswer> {
        self.ask_with_permit(question, ()).await
    }

    /// The permit is held until the work has ended, even if the caller has gone.
    pub(crate) async fn ask_with_permit<Q: Question + Route>(
        &self,
        question: Q,
        permit: impl Send + 'static,
    ) -> Result<Q::Answer, NoAnswer> {
        match &self.0 {
            Source::Process(process) => process.get(&url(Q::ROUTE, &question)).await,
            _ => self.work_with_permit(permit, move |recording| question.answer(recording)).await,
        }
    }

    fn process(&self) -> Option<&Process> {
        if let Source::Process(process) = &self.0 { Some(process) } else { None }
    }

    pub(crate) fn engine(&self) -> Option<&Handle> {
        if let Source::Engine(live) = &self.0 { Some(&live.handle) } else { None }
    }

    pub async fn intervene(&self, intervention: Intervention) -> Result<Receipt, NoAnswer> {
        match &self.0 {
            Source::Process(process) => process.post(Intervention::ROUTE, &intervention).await,
            Source::Engine(live) => {
                let taken = live.handle.call(move |engine| engine.intervene(intervention)).await;
                taken.map_err(NoAnswer::unavailable)?
            }
            Source::Recorded(_) => Err(NoAnswer::Invalid(
                "an action needs a running process, and this is a stopped store or an archive".into(),
            )),
        }
    }

    /// A recording in this process that goes back to `since`. Another process's is fetched as an archive.
    pub async fn recording(&self, since: Option<When>) -> Result<Arc<Recording>, NoAnswer> {
        match &self.0 {
            Source::Recorded(recording) => Ok(recording.clone()),
            Source::Engine(live) => Ok(Arc::new(
                Recording::live(&live.handle, live.state_cache.clone()).await.map_err(NoAnswer::unavailable)?,
            )),
            Source::Process(process) => {
                let (file, path) = tempfile::NamedTempFile::new().map_err(NoAnswer::unavailable)?.into_parts();
                let query = ExportQuery { since, from_snapshot: true, no_redact: true, ..ExportQuery::default() };
                save(process.bytes(&url(ExportQuery::ROUTE, &query)).await?, file).await?;
                // The file stays open, so it can still be read after it is deleted.
                let history = blocking(move || History::of_archive(&path)).await?.map_err(NoAnswer::unavailable)?;
                Ok(Arc::new(Recording::of(history)))
            }
        }
    }

    async fn work_with_permit<T: Send + 'static>(
        &self,
        permit: impl Send + 'static,
        work: impl FnOnce(&Recording) -> Result<T, NoAnswer> + Send + 'static,
    ) -> Result<T, NoAnswer> {
        let work = move |recording: &Recording| {
            let _permit = permit;
            work(recording)
        };
        self.work(work).await
    }

    /// Off the threads that run feeds, and off the engine's.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recording) -> Result<T, NoAnswer> + Send + 'static,
    ) -> Result<T, NoAnswer> {
        let recording = self.recording(None).await?;
        let source = self.0.clone();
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
        blocking(work).await?
    }
}

impl Live {
    async fn forget_past(self: Arc<Self>) {
        while !self.state_cache.forget(KEEP_PAST_STATE) {
            tokio::time::sleep(KEEP_PAST_STATE).await;
        }
        self.is_forgetting.store(false, Ordering::Relaxed);
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, NoAnswer> {
    spawn_blocking(work).await.map_err(NoAnswer::unavailable)
}

pub(crate) fn url(route: &str, query: &impl Serialize) -> String {
    format!("{route}?{}", serde_urlencoded::to_string(query).expect("a query is flat"))
}
