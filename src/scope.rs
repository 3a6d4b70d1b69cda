//! What users' code runs inside. It is how a plain `kube::Client` or `Cache`, kept in the user's own
//! context, knows which attempt it serves.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use warmlog_engine::View;
use warmlog_engine::cache::{Cache, Cached};
use warmlog_engine::controller::{Attempt, Reads, Ticket};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_runtime::Wiring;
use warmlog_store::record::Lane;

use crate::decoded::Decoded;

tokio::task_local!(static SCOPE: Scope);

type OnStart = Box<dyn FnOnce(&Handle) + Send>;

#[derive(Clone, Default)]
pub(crate) struct Link {
    engine: Arc<watch::Sender<Option<Result<Handle, ()>>>>,
    /// It holds the program's reconcilers, which hold this.
    wiring: Arc<Mutex<Weak<Wiring>>>,
    early: Arc<Mutex<Vec<OnStart>>>,
    /// The first thing that was read and is not recorded. Only a replay can meet one in an attempt.
    unrecorded: Arc<Mutex<Option<String>>>,
    decoded: Arc<Decoded>,
}

struct Scope {
    link: Link,
    view: Cache,
    reads: Reads,
    /// `None` in a mapping function.
    ticket: Option<Ticket>,
}

impl Link {
    pub(crate) fn new(decoded: Decoded) -> Self {
        Self { decoded: Arc::new(decoded), ..Self::default() }
    }

    pub(crate) fn decoded(&self) -> &Decoded {
        &self.decoded
    }

    pub(crate) fn connect(&self, handle: &Handle, wiring: &Arc<Wiring>) {
        *self.wiring.lock() = Arc::downgrade(wiring);
        self.engine.send_replace(Some(Ok(handle.clone())));
        std::mem::take(&mut *self.early.lock()).into_iter().for_each(|call| call(handle));
    }

    /// Releases whoever waits for an engine that will not come.
    pub(crate) fn abandon(&self) {
        self.engine.send_modify(|engine| _ = engine.get_or_insert(Err(())));
        self.early.lock().clear();
    }

    /// Makes the call before any controller has joined, or now if the manager has started.
    pub(crate) fn on_start(&self, call: impl FnOnce(&Handle) + Send + 'static) {
        let mut early = self.early.lock();
        match self.engine.borrow().clone() {
            Some(Ok(handle)) => call(&handle),
            Some(Err(())) => {}
            None => early.push(Box::new(call)),
        }
    }

    pub(crate) async fn wiring(&self) -> Result<Arc<Wiring>, Stopped> {
        self.started().await?;
        self.wiring.lock().upgrade().ok_or(Stopped)
    }

    pub(crate) fn handle(&self) -> Option<Handle> {
        self.engine.borrow().clone()?.ok()
    }

    pub(crate) async fn started(&self) -> Result<Handle, Stopped> {
        let _ = self.engine.subscribe().wait_for(Option::is_some).await;
        let handle = self.handle().ok_or(Stopped)?;
        // The engine starts a moment before its controllers join.
        handle.wait_for(View::is_declared).await?;
        Ok(handle)
    }

    pub(crate) fn in_attempt<F: Future>(&self, attempt: &Attempt, work: F) -> impl Future<Output = F::Output> + use<F> {
        SCOPE.scope(
            Scope {
                link: self.clone(),
                view: attempt.view.clone(),
                reads: attempt.ticket.reads.clone(),
                ticket: Some(attempt.ticket.clone()),
            },
            work,
        )
    }

    pub(crate) fn in_mapping<T>(&self, view: &Cache, reads: &Reads, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(Scope { link: self.clone(), view: view.clone(), reads: reads.clone(), ticket: None }, work)
    }

    /// The view and the reads of the current attempt or mapping function, if it is this manager's.
    pub(crate) fn view(&self) -> Option<(Cache, Reads)> {
        self.current(|scope| Some((scope.view.clone(), scope.reads.clone())))
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.current(|scope| scope.ticket.clone())
    }

    /// The lane that the current attempt's key waited in.
    pub(crate) fn lane(&self) -> Option<Lane> {
        self.current(|scope| Some(scope.ticket.as_ref()?.due.0))
    }

    pub(crate) fn note_unrecorded(&self, what: impl FnOnce() -> String) {
        self.unrecorded.lock().get_or_insert_with(what);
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
        self.unrecorded.lock().take()
    }

    fn current<T>(&self, read: impl FnOnce(&Scope) -> Option<T>) -> Option<T> {
        SCOPE.try_with(|scope| Arc::ptr_eq(&scope.link.engine, &self.engine).then(|| read(scope))?).ok()?
    }
}
