//! A typed listener, and the task that feeds it.

use std::collections::HashMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{error, warn};
use warmlog_engine::cache::{Cached, DecodeError, panic_message};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::listener::{Content, Delivery};
use warmlog_engine::text::{human_duration, printable};
use warmlog_engine::{Backoff, Engine};
use warmlog_runtime::{ListenerPlan, Source};
use warmlog_store::{Key, Text};

use crate::error::BoxError;
use crate::feed::{Feed, Object};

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
    /// An object changed or went, in a state that does not fit the Rust type.
    #[non_exhaustive]
    Undecodable {
        /// Its namespace.
        namespace: Option<String>,
        /// Its name.
        name: String,
        /// Whether it went. That is a [`Change::Removed`] instead if the listener was given it earlier in this run.
        removed: bool,
        /// It names the field.
        error: String,
    },
}

/// Gets every change of a feed, in the order of the log and one at a time. Give it to
/// [`Manager::listen`](crate::manager::Manager::listen).
///
/// Its position is stored, so after a restart it goes on where it stopped, and may get the last change
/// again. It begins with a [`Change::Reset`], and gets another whenever changes were lost to it.
#[must_use = "a listener runs only once it is given to a manager"]
pub struct Listener<K> {
    name: String,
    source: Result<Source, String>,
    backlog: usize,
    is_leader_only: bool,
    handler: Handler<K>,
    /// For each object that has stopped decoding, the state that the listener was last given.
    last_decoded: HashMap<Key, Arc<K>>,
}

impl<K: Object> Listener<K> {
    /// A listener whose position is stored under `name`. After an error or a panic, `handler` gets
    /// the same change again, with backoff. An object that does not decode never counts as absent: a change to it is a
    /// [`Change::Undecodable`], and a reset waits until it is mended or gone.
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
        Self {
            name: name.into(),
            source: feed.source,
            backlog: BACKLOG,
            is_leader_only: false,
            handler,
            last_decoded: HashMap::new(),
        }
    }

    /// The most changes that it may fall behind by, before it gets a reset instead. The default is 10,000.
    pub fn backlog(mut self, changes: usize) -> Self {
        self.backlog = changes;
        self
    }

    /// Runs it only while this process holds its lease, for a handler whose effects the replicas share.
    ///
    /// Between [peers](crate::manager::Builder::peers), a new leader goes on where the last one stopped, and may repeat
    /// its last few changes. Otherwise it begins with a reset. If the lease is lost, the handler's future is dropped.
    pub fn leader_only(mut self) -> Self {
        self.is_leader_only = true;
        self
    }

    pub(crate) fn plan(&self) -> Result<ListenerPlan, String> {
        Ok(ListenerPlan {
            name: self.name.clone(),
            source: self.source.clone()?,
            backlog: self.backlog,
            is_leader_only: self.is_leader_only,
        })
    }

    pub(crate) async fn run(mut self, handle: Handle) -> Result<(), Stopped> {
        let name = Text::from(&self.name);
        let mut done = None;
        let mut failures = 0_u32;
        loop {
            let listener = name.clone();
            let confirmed = done.take();
            let next = move |engine: &mut Engine| (engine.deliver(&listener, confirmed), engine.tenure().cloned());
            let (Some(Delivery { position, content }), tenure) = handle.call(next).await? else {
                handle.wait_for(|view| view.is_owed(&name)).await?;
                continue;
            };
            let delivered = match tenure.filter(|_| self.is_leader_only) {
                Some(tenure) => tenure.limit(self.deliver(content)).await,
                None => Some(self.deliver(content).await),
            };
            match delivered {
                None => {}
                Some(Ok(())) => {
                    done = Some(position);
                    failures = 0;
                }
                Some(Err(problem)) => {
                    failures = failures.saturating_add(1);
                    let delay = Backoff::RECONNECT.delay(failures);
                    warn!("listener {name}: failed; retrying in {}: {}", human_duration(delay), printable(&problem));
                    tokio::time::sleep(delay).await;
                }
            }
        }
    }

    async fn deliver(&mut self, content: Content) -> Result<(), String> {
        let change = match &content {
            Content::Reset(objects) => {
                let objects = objects.iter().map(|object| object.decode().map(Arc::new)).collect::<Result<_, _>>();
                Change::Reset(objects.map_err(|error| format!("its reset would lack an object: {error}"))?)
            }
            Content::Put { old, new } => self.put(old.as_ref(), new),
            Content::Removed(last) => match last.decode().map(Arc::new) {
                Ok(last) => Change::Removed(last),
                Err(error) => match self.last_decoded.get(&last.envelope().key) {
                    Some(earlier) => Change::Removed(earlier.clone()),
                    None => self.undecodable(last, true, &error),
                },
            },
        };
        let is_decoded = !matches!(change, Change::Undecodable { .. });
        match AssertUnwindSafe(async { (self.handler)(change).await }).catch_unwind().await {
            Ok(result) => result.map_err(|error| content.mask(&crate::error::describe(&*error)))?,
            Err(panic) => return Err(content.mask(&format!("it panicked: {}", panic_message(&*panic)))),
        }
        match &content {
            Content::Reset(_) => self.last_decoded.clear(),
            Content::Put { new: object, .. } | Content::Removed(object) if is_decoded => {
                self.last_decoded.remove(&object.envelope().key);
            }
            _ => {}
        }
        Ok(())
    }

    fn put(&mut self, old: Option<&Cached>, new: &Cached) -> Change<K> {
        let key = &new.envelope().key;
        let old = old.and_then(|old| old.decode().map(Arc::new).ok().or_else(|| self.last_decoded.get(key).cloned()));
        match (old, new.decode().map(Arc::new)) {
            (None, Ok(new)) => Change::Added(new),
            (Some(old), Ok(new)) => Change::Updated(old, new),
            (old, Err(error)) => {
                self.last_decoded.extend(old.map(|old| (key.clone(), old)));
                self.undecodable(new, false, &error)
            }
        }
    }

    fn undecodable(&self, object: &Cached, removed: bool, error: &DecodeError) -> Change<K> {
        let key = &object.envelope().key;
        let error = error.to_string();
        error!("listener {}: {}", self.name, printable(&error));
        Change::Undecodable { namespace: key.namespace().map(Into::into), name: key.name().into(), removed, error }
    }
}

impl<K> fmt::Debug for Listener<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.name)
    }
}
