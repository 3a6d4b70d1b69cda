//! States that are being paged through, so that each page does not fold its state again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmlog_engine::NoAnswer;
use warmlog_store::{Moment, Position};

use super::Overview;

/// They share most of their memory with the engine's own state.
const RECENT_STATES: usize = 16;

/// The past state that was last asked for, and a few that were the present a moment ago.
#[derive(Default)]
pub struct StateCache {
    past: Mutex<Option<(Moment, Kept)>>,
    recent: Mutex<VecDeque<Kept>>,
}

struct Kept {
    overview: Arc<Overview>,
    used: Instant,
}

impl Kept {
    fn new(overview: &Arc<Overview>) -> Self {
        Self { overview: overview.clone(), used: Instant::now() }
    }

    fn use_at(&mut self, position: Position) -> Option<Arc<Overview>> {
        (self.overview.state.last.position == position).then(|| {
            self.used = Instant::now();
            self.overview.clone()
        })
    }
}

impl StateCache {
    /// Lets go of what was not used within `idle`. Says whether it holds nothing now.
    pub fn forget(&self, idle: Duration) -> bool {
        let mut recent = self.recent.lock();
        recent.retain(|kept| kept.used.elapsed() < idle);
        let Some(mut past) = self.past.try_lock() else { return false };
        past.take_if(|(_, kept)| kept.used.elapsed() >= idle);
        past.is_none() && recent.is_empty()
    }

    /// The lock is held during `fold`, so that there is one past state in memory at a time.
    pub(super) fn past(
        &self,
        at: Moment,
        fold: impl FnOnce() -> Result<Overview, NoAnswer>,
    ) -> Result<Arc<Overview>, NoAnswer> {
        let mut past = self.past.lock();
        let overview = match past.take().filter(|(when, _)| *when == at) {
            Some((_, kept)) => kept.overview,
            None => Arc::new(fold()?),
        };
        *past = Some((at, Kept::new(&overview)));
        Ok(overview)
    }

    pub(super) fn keep(&self, overview: &Arc<Overview>) {
        let mut recent = self.recent.lock();
        let position = overview.state.last.position;
        if overview.health.is_some() && recent.iter_mut().all(|kept| kept.use_at(position).is_none()) {
            recent.truncate(RECENT_STATES - 1);
            recent.push_front(Kept::new(overview));
        }
    }

    pub(super) fn at(&self, position: Position) -> Option<Arc<Overview>> {
        let recent = self.recent.lock().iter_mut().find_map(|kept| kept.use_at(position));
        recent.or_else(|| self.past.lock().as_mut()?.1.use_at(position))
    }
}
