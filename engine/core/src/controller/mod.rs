//! Controllers: changes are routed to keys, keys wait in a durable queue, and attempts run them.

mod attempt;
mod dispatch;
mod following;
mod holds;
mod launch;
mod mapping;
mod needs;
mod outage;
mod overlap;
mod reads;
mod request;
mod requests;
mod rescope;
mod route;
mod secrets;
mod skipped;
mod sweep;
mod takeover;
mod throttle;
mod writes;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

pub use attempt::{Action, Attempt, Departure, Failure, Next, Reconciler, is_withheld, now};
pub use dispatch::{Controller, MAX_ERROR_BYTES, Ticket, label};
pub use holds::Holds;
pub use launch::Launch;
pub use needs::{Availability, Need, Reads};
pub use reads::MAX_READS;
pub use request::{Answer, Sent};
pub use requests::Completed;
pub(crate) use rescope::Rescoping;
pub use route::{Controllers, Filter, Mapper, Relation, Route};
pub use secrets::Secrets;
pub(crate) use takeover::Succession;
use warmlog_store::record::{ControllerSpec, FeedId, FollowedCache};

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
    /// The caches of those feeds, each with its own in order, if a change to what an attempt has read runs its key.
    pub follows: Option<Arc<[FollowedCache]>>,
    /// The part that can change between runs with no sweep.
    pub tuning: Tuning,
    pub reconciler: Arc<dyn Reconciler>,
    /// The resources that the server does not serve. Meanwhile the controller routes changes, and runs nothing.
    pub unserved: Vec<String>,
}

impl Definition {
    /// Every feed that its attempts may read.
    pub fn feeds(&self) -> impl Iterator<Item = FeedId> {
        self.spec.feeds().chain(self.reads.iter().copied())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub workers: NonZeroUsize,
    pub timeout: Duration,
    pub debounce: Duration,
    pub backoff: Backoff,
    pub retry_rate: NonZeroU32,
    pub retry_burst: NonZeroU32,
    /// Attempts a second for one key, which holds back a key that triggers itself.
    pub key_rate: NonZeroU32,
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
