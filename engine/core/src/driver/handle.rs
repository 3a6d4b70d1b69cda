//! Calling the engine from async code, and reading what it has published.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use warmlog_store::{Epoch, OpenTails, Store};

use super::{Call, Commit, Published};
use crate::{Engine, View};

#[derive(Debug, thiserror::Error)]
#[error("warmlog has stopped")]
pub struct Stopped;

/// A way to reach the engine from async code.
#[derive(Clone)]
pub struct Handle {
    pub(super) calls: mpsc::Sender<Call>,
    pub(super) published: watch::Receiver<Published>,
    pub(super) interrupts: watch::Receiver<()>,
    pub(super) commits: broadcast::WeakSender<Arc<Commit>>,
    pub(super) store: Store,
    /// The one that the engine was started from.
    pub(super) runtime: runtime::Handle,
}

impl Handle {
    /// Runs `call` on the engine, and returns once all that it led to is committed.
    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, replied) = oneshot::channel();
        let call: Call = Box::new(move |engine| {
            let value = call(engine);
            Box::new(move || drop(reply.send(value)))
        });
        self.calls.send(call).await.map_err(|_| Stopped)?;
        replied.await.map_err(|_| Stopped)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn epoch(&self) -> Epoch {
        self.published.borrow().epoch
    }

    /// The generations that only this process can read.
    pub fn open_tails(&self) -> OpenTails {
        self.published.borrow().tails.clone()
    }

    /// Every commit from now on. A receiver that falls far behind is told that it has.
    pub fn commits(&self) -> Result<broadcast::Receiver<Arc<Commit>>, Stopped> {
        Ok(self.commits.upgrade().ok_or(Stopped)?.subscribe())
    }

    pub fn view(&self) -> View {
        self.published.borrow().view.clone()
    }

    /// Waits until the engine has stepped since the last call, which it does at least once a second.
    pub async fn stepped(&mut self) -> Result<(), Stopped> {
        self.published.changed().await.map_err(|_| Stopped)
    }

    /// Waits for a commit after which `test` holds.
    pub async fn wait_for(&self, test: impl Fn(&View) -> bool) -> Result<(), Stopped> {
        self.published.clone().wait_for(|published| test(&published.view)).await.map(drop).map_err(|_| Stopped)
    }

    /// Waits until feeds should stop waiting for events. It also ends if that was asked since the last call.
    pub async fn interrupted(&mut self) {
        if self.interrupts.changed().await.is_err() {
            std::future::pending().await
        }
    }

    pub fn is_ready(&self) -> bool {
        self.published.borrow().ready && !self.has_stopped()
    }

    /// How long ago the engine last ended a step, which it does at least once a second. It never waits for the engine.
    pub fn since_last_step(&self) -> Duration {
        self.published.borrow().at.elapsed()
    }

    pub fn is_durable(&self) -> bool {
        self.published.borrow().durable
    }

    pub fn has_stopped(&self) -> bool {
        self.calls.is_closed()
    }

    pub async fn ready(&self) -> Result<(), Stopped> {
        self.published.clone().wait_for(|published| published.ready).await.map(drop).map_err(|_| Stopped)
    }

    /// Runs `task` where the attempts run, from any thread.
    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) -> tokio::task::AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }

    /// Runs `work` for as long as the engine does.
    pub async fn while_running(&self, work: impl Future) {
        tokio::select! {
            _ = work => {}
            () = self.calls.closed() => {}
        }
    }
}
