//! How much is answered at once. The rest waits in a short line, or is turned away.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Refusal;

/// Apart, so that `status` is answered while the log is being read.
pub(super) struct Limits {
    pub(super) heavy: Limiter,
    pub(super) light: Limiter,
    pub(super) streams: Limiter,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            heavy: Limiter::new("questions about history", 2, 16),
            light: Limiter::new("questions", 8, 128),
            streams: Limiter::new("streams", 32, 0),
        }
    }
}

pub(super) struct Limiter {
    what: &'static str,
    size: usize,
    queued: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

pub(super) struct Permit {
    _queued: Option<OwnedSemaphorePermit>,
    _running: Option<OwnedSemaphorePermit>,
}

impl Limiter {
    fn new(what: &'static str, at_once: usize, waiting: usize) -> Self {
        let size = at_once + waiting;
        Self { what, size, queued: Semaphore::new(size).into(), running: Semaphore::new(at_once).into() }
    }

    pub(super) async fn admit(&self) -> Result<Permit, Refusal> {
        let Ok(queued) = self.queued.clone().try_acquire_owned() else {
            let problem = format!("there are {} {} already; ask again later", self.size, self.what);
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, problem));
        };
        Ok(Permit { _queued: Some(queued), ..self.wait().await })
    }

    /// Skips the queue's limit, for a caller that another limiter already bounds.
    pub(super) fn wait(&self) -> impl Future<Output = Permit> + use<> {
        let running = self.running.clone();
        async { Permit { _queued: None, _running: running.acquire_owned().await.ok() } }
    }
}
