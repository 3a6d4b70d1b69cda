//! What users' code runs inside. It is how a plain `kube::Client` or `Cache`, kept in the user's own
//! context, knows which attempt it serves.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::watch;
use warmlog_engine::cache::{Cache, Cached};
use warmlog_engine::controller::{Attempt, Reads, Ticket};
use warmlog_engine::driver::{Handle, Stopped};

use crate::locked;

tokio::task_local!(static SCOPE: Scope);

/// One manager's engine, for the handles that are made before it starts.
#[derive(Clone, Default)]
pub(crate) struct Link {
    engine: Arc<watch::Sender<Option<Result<Handle, ()>>>>,
    /// The first thing that was read and is not recorded. Only a replay can meet one in an attempt.
    unrecorded: Arc<Mutex<Option<String>>>,
}

struct Scope {
    link: Link,
    view: Cache,
    reads: Reads,
    /// `None` in a mapping function.
    attempt: Option<(Ticket, Timestamp)>,
}

/// The time at which the current attempt began, or outside one the system's time.
///
/// An attempt that reads the time from here sees one moment, like its view of the cache.
pub fn now() -> Timestamp {
    SCOPE.try_with(|scope| scope.attempt.as_ref().map(|(_, time)| *time)).ok().flatten().unwrap_or_else(Timestamp::now)
}

impl Link {
    pub(super) fn connect(&self, handle: Handle) {
        self.engine.send_replace(Some(Ok(handle)));
    }

    /// Releases whoever waits for an engine that will not come.
    pub(super) fn abandon(&self) {
        self.engine.send_modify(|engine| _ = engine.get_or_insert(Err(())));
    }

    pub(super) fn handle(&self) -> Option<Handle> {
        self.engine.borrow().clone()?.ok()
    }

    pub(super) async fn started(&self) -> Result<Handle, Stopped> {
        let _ = self.engine.subscribe().wait_for(Option::is_some).await;
        self.handle().ok_or(Stopped)
    }

    pub(super) fn in_attempt<F: Future>(&self, attempt: &Attempt, work: F) -> impl Future<Output = F::Output> + use<F> {
        SCOPE.scope(
            Scope {
                link: self.clone(),
                view: attempt.view.clone(),
                reads: attempt.ticket.reads.clone(),
                attempt: Some((attempt.ticket.clone(), attempt.time)),
            },
            work,
        )
    }

    pub(super) fn in_mapping<T>(&self, view: &Cache, reads: &Reads, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(Scope { link: self.clone(), view: view.clone(), reads: reads.clone(), attempt: None }, work)
    }

    /// The view and the reads of the current attempt or mapping function, if it is this manager's.
    pub(super) fn view(&self) -> Option<(Cache, Reads)> {
        self.current(|scope| Some((scope.view.clone(), scope.reads.clone())))
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.current(|scope| Some(scope.attempt.as_ref()?.0.clone()))
    }

    pub(super) fn note_unrecorded(&self, what: impl FnOnce() -> String) {
        locked(&self.unrecorded).get_or_insert_with(what);
    }

    pub(crate) fn note_if_bare(&self, object: &Cached) {
        if !object.has_body() {
            self.note_unrecorded(|| {
                format!(
                    "it reads {} {}, whose body is not recorded; give a stand-in for it",
                    object.feed().resource.kind,
                    object.envelope().key
                )
            });
        }
    }

    pub(crate) fn take_unrecorded(&self) -> Option<String> {
        locked(&self.unrecorded).take()
    }

    fn current<T>(&self, read: impl FnOnce(&Scope) -> Option<T>) -> Option<T> {
        SCOPE.try_with(|scope| Arc::ptr_eq(&scope.link.engine, &self.engine).then(|| read(scope))?).ok()?
    }
}
