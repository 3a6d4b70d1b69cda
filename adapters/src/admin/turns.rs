//! How much is answered at once. The rest waits in a short line, or is turned away.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Refusal;

/// Apart, so that `status` is answered while the log is being read.
pub(super) struct Turns {
    pub(super) heavy: Line,
    pub(super) light: Line,
    pub(super) streams: Line,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            heavy: Line::new("questions about history", 2, 16),
            light: Line::new("questions", 8, 128),
            streams: Line::new("streams", 32, 0),
        }
    }
}

pub(super) struct Line {
    what: &'static str,
    size: usize,
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// The next in line goes when this is dropped.
pub(super) struct Turn {
    _place: Option<OwnedSemaphorePermit>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Line {
    fn new(what: &'static str, at_once: usize, waiting: usize) -> Self {
        let size = at_once + waiting;
        Self { what, size, places: Semaphore::new(size).into(), turns: Semaphore::new(at_once).into() }
    }

    pub(super) async fn join(&self) -> Result<Turn, Refusal> {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            let problem = format!("there are {} {} already; ask again later", self.size, self.what);
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, problem));
        };
        Ok(Turn { _place: Some(place), ..self.wait().await })
    }

    /// For what holds a place in another line, and so is bounded already.
    pub(super) fn wait(&self) -> impl Future<Output = Turn> + use<> {
        let turns = self.turns.clone();
        async { Turn { _place: None, _turn: turns.acquire_owned().await.ok() } }
    }
}
