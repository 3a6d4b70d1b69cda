//! Calling the engine from async code, and reading what it has published.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, mpsc, oneshot, watch};
use warmlog_store::Store;

use super::{Call, Commit, Published};
use crate::history::{Memo, Recording};
use crate::query::{Follower, NoAnswer, PageQuery};
use crate::report::Overview;
use crate::{Engine, View};

/// The engine has stopped.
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

    /// The committed state, and the health of the run.
    async fn overview(&self) -> Result<Overview, Stopped> {
        let (state, health) = self.call(|engine| (engine.state().clone(), engine.health())).await?;
        let Published { epoch, durable, .. } = *self.published.borrow();
        Ok(Overview::live(self.store.clone(), epoch, durable, state, health))
    }

    /// All that has been committed, for questions about it.
    pub async fn recording(&self, memo: Arc<Memo>) -> Result<Recording, Stopped> {
        let overview = self.overview().await?;
        // Taken after the state, so that they reach at least as far.
        let tails = self.published.borrow().tails.clone();
        Ok(Recording::live(self.store.clone(), tails, overview, memo))
    }

    /// Every commit from now on. A receiver that falls far behind is told that it has.
    pub fn commits(&self) -> Result<broadcast::Receiver<Arc<Commit>>, Stopped> {
        Ok(self.commits.upgrade().ok_or(Stopped)?.subscribe())
    }

    /// Follows a query from now on.
    pub async fn follow(&self, query: PageQuery) -> Result<Follower, NoAnswer> {
        let stopped = || NoAnswer::Unavailable(Stopped.to_string());
        let commits = self.commits().map_err(|_| stopped())?;
        let overview = self.overview().await.map_err(|_| stopped())?;
        tokio::task::spawn_blocking(move || Follower::new(&overview, &query, Some(commits)))
            .await
            .map_err(|_| stopped())?
    }

    /// The state after the last commit. It never waits for the engine.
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

    /// Whether every feed has caught up. It never waits for the engine.
    pub fn is_ready(&self) -> bool {
        self.published.borrow().ready && !self.has_stopped()
    }

    /// How long ago the engine last ended a step, which it does at least once a second. It never waits for the engine.
    pub fn since_last_step(&self) -> Duration {
        self.published.borrow().at.elapsed()
    }

    /// Whether commits reach the disk. It never waits for the engine.
    pub fn is_durable(&self) -> bool {
        self.published.borrow().durable
    }

    /// Whether the engine has stopped.
    pub fn has_stopped(&self) -> bool {
        self.calls.is_closed()
    }

    /// Waits until every feed has caught up.
    pub async fn ready(&self) -> Result<(), Stopped> {
        self.published.clone().wait_for(|published| published.ready).await.map(drop).map_err(|_| Stopped)
    }

    /// Runs `work` for as long as the engine does.
    pub async fn while_running(&self, work: impl Future) {
        tokio::select! {
            _ = work => {}
            () = self.calls.closed() => {}
        }
    }
}
