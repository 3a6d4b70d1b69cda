//! A typed listener, and the task that feeds it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{error, warn};
use warmlog_engine::cache::Cached;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::listener::{Content, Delivery};
use warmlog_engine::text::{printable, span};
use warmlog_engine::{Backoff, panic_message};
use warmlog_store::Text;

use super::{BoxError, Feed, Object};
use crate::run::{ListenerPlan, Source};

const BACKLOG: usize = 10_000;

type Handler<K> = Box<dyn FnMut(Change<K>) -> BoxFuture<'static, Result<(), BoxError>> + Send>;

/// What a listener is told.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change<K> {
    /// An object appeared.
    Added(Arc<K>),
    /// An object changed, from the first to the second.
    Updated(Arc<K>, Arc<K>),
    /// An object went, in this last known state.
    Removed(Arc<K>),
    /// These are all of the objects. Whatever the listener knew before is void.
    Reset(Vec<Arc<K>>),
}

/// Gets every change of a feed, in the order of the log and one at a time. Give it to
/// [`Manager::listen`](super::Manager::listen).
///
/// Its position is stored, so after a restart it goes on where it stopped, and may get the last change
/// again. It begins with a [`Change::Reset`], and gets another whenever changes were lost to it.
#[must_use = "a listener runs only once it is given to a manager"]
pub struct Listener<K> {
    name: String,
    source: Result<Source, String>,
    backlog: usize,
    handler: Handler<K>,
}

impl<K: Object> Listener<K> {
    /// A listener whose position is stored under `name`. After an error or a panic, `handler` gets
    /// the same change again, with backoff. An object that does not decode is logged, and counts as absent.
    pub fn new<Handling, E>(
        name: &str,
        feed: Feed<K>,
        mut handler: impl FnMut(Change<K>) -> Handling + Send + 'static,
    ) -> Self
    where
        Handling: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let handler: Handler<K> =
            Box::new(move |change| handler(change).map(|result| result.map_err(Into::into)).boxed());
        Self { name: name.into(), source: feed.source, backlog: BACKLOG, handler }
    }

    /// The most changes that it may fall behind by, before it gets a reset instead. The default is 10,000.
    pub fn backlog(mut self, changes: usize) -> Self {
        self.backlog = changes;
        self
    }

    pub(super) fn plan(&self) -> Result<ListenerPlan, String> {
        Ok(ListenerPlan { name: self.name.clone(), source: self.source.clone()?, backlog: self.backlog })
    }

    pub(super) async fn run(mut self, handle: Handle) -> Result<(), Stopped> {
        let name = Text::from(&self.name);
        let (mut done, mut failures) = (None, 0_u32);
        loop {
            let (listener, confirmed) = (name.clone(), done.take());
            let Some(Delivery { position, content }) =
                handle.call(move |engine| engine.deliver(&listener, confirmed)).await?
            else {
                handle.wait_for(|view| view.is_owed(&name)).await?;
                continue;
            };
            match self.tell(content).await {
                Ok(()) => (done, failures) = (Some(position), 0),
                Err(problem) => {
                    failures = failures.saturating_add(1);
                    let delay = Backoff::RECONNECT.delay(failures);
                    warn!("listener {name}: failed; again in {}: {}", span(delay), printable(&problem));
                    tokio::time::sleep(delay).await;
                }
            }
        }
    }

    async fn tell(&mut self, content: Content) -> Result<(), String> {
        let decode = |cached: Cached| {
            cached
                .decode()
                .map(Arc::new)
                .inspect_err(|problem| error!("listener {}: {}", self.name, printable(&problem.to_string())))
                .ok()
        };
        let change = match content {
            Content::Reset(objects) => Change::Reset(objects.into_iter().filter_map(decode).collect()),
            Content::Pair(old, new) => match (old.and_then(decode), new.and_then(decode)) {
                (None, Some(new)) => Change::Added(new),
                (Some(old), Some(new)) => Change::Updated(old, new),
                (Some(old), None) => Change::Removed(old),
                (None, None) => return Ok(()),
            },
        };
        match AssertUnwindSafe(async { (self.handler)(change).await }).catch_unwind().await {
            Ok(result) => result.map_err(|error| super::describe(&*error)),
            Err(panic) => Err(format!("it panicked: {}", panic_message(&*panic))),
        }
    }
}

impl<K> fmt::Debug for Listener<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.name)
    }
}
