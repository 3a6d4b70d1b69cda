//! Controllers: changes are routed to keys, keys wait in a durable queue, and attempts run them.

mod attempt;
mod dispatch;
mod holds;
mod mapping;
mod needs;
mod outage;
mod overlap;
mod queue;
mod request;
mod requests;
mod route;
mod secrets;
mod skipped;
mod sweep;
mod throttle;
mod writes;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use attempt::Next;
pub use attempt::{Action, Attempt, Departure, Failure, Reconciler};
pub(crate) use dispatch::{Controller, MAX_ERROR_BYTES, label};
pub use dispatch::{Launch, Ticket};
pub(crate) use holds::Holds;
pub use needs::Reads;
pub(crate) use needs::{Need, Supply};
pub(crate) use queue::{Queue, next_job, places};
pub use request::{Answer, Sent};
pub use requests::Completed;
pub(crate) use route::Change;
pub use route::{Filter, Mapper, Relation, Route};
pub use secrets::Secrets;
use warmlog_store::record::{ControllerSpec, FeedId};

use crate::Backoff;

/// A controller, as it is given to the engine.
#[derive(Clone)]
pub struct Definition {
    /// The part that is logged, and compared between runs.
    pub spec: ControllerSpec,
    /// How changes lead to its keys. Their feeds are those of `spec`.
    pub routes: Vec<Route>,
    /// Other feeds that its attempts may read. Only an attempt that does read one waits for it.
    pub reads: Vec<FeedId>,
    /// The part that can change between runs with no sweep.
    pub tuning: Tuning,
    /// What runs its attempts.
    pub reconciler: Arc<dyn Reconciler>,
    /// Those of its resources that are not served. It routes changes meanwhile, and runs nothing.
    pub unserved: Vec<String>,
}

impl Definition {
    /// Every feed that its attempts may read.
    pub(crate) fn feeds(&self) -> impl Iterator<Item = FeedId> {
        self.spec.feeds().chain(self.reads.iter().copied())
    }
}

/// How fast and how patiently a controller works.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The most attempts at once.
    pub workers: NonZeroUsize,
    /// How long an attempt may take.
    pub timeout: Duration,
    /// How long a change waits for more of them.
    pub debounce: Duration,
    /// The wait after a key fails.
    pub backoff: Backoff,
    /// Retries a second, over all keys.
    pub retry_rate: NonZeroU32,
    /// Retries that may go at once before `retry_rate` applies.
    pub retry_burst: NonZeroU32,
    /// Attempts a second for one key, which holds back a key that triggers itself.
    pub key_rate: NonZeroU32,
    /// How often every key runs, changed or not.
    pub sweep_every: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        const TEN: NonZeroU32 = NonZeroU32::new(10).expect("not zero");
        Self {
            workers: const { NonZeroUsize::new(4).expect("not zero") },
            timeout: Duration::from_mins(1),
            debounce: Duration::ZERO,
            backoff: Backoff::default(),
            retry_rate: TEN,
            retry_burst: TEN.saturating_mul(TEN),
            key_rate: TEN,
            sweep_every: Duration::from_hours(10),
        }
    }
}
