//! Running one attempt.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;

use super::attempt::BEGAN;
use super::{Action, Attempt, Failure, Reconciler, Ticket};
use crate::cache::panic_message;
use crate::text::human_duration;

/// An attempt to run, once its start is committed.
pub struct Launch {
    pub attempt: Attempt,
    pub reconciler: Arc<dyn Reconciler>,
    pub timeout: Duration,
}

impl Launch {
    /// Runs the reconciler. A panic and a timeout are failures like any other.
    pub async fn run(self) -> Result<Action, Failure> {
        let Self { attempt, reconciler, timeout } = self;
        let Ticket { reads, secrets, .. } = attempt.ticket.clone();
        let reconciling = BEGAN.scope(attempt.time, async { reconciler.reconcile(attempt).await });
        let mut reconciling = pin!(AssertUnwindSafe(reconciling).catch_unwind());
        // Whatever it made of a read that came too early, it gets no further than its next `await`.
        let reconciling = poll_fn(|context| match reconciling.poll_unpin(context) {
            Poll::Pending if reads.must_wait() => Poll::Ready(Ok(Ok(Action::await_change()))),
            polled => polled,
        });
        let result = match tokio::time::timeout(timeout, reconciling).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(Failure::new(Failure::PANICKED).with_detail(panic_message(&*panic))),
            Err(_) => Err(Failure::new(format!("{} after {}", Failure::TIMED_OUT, human_duration(timeout)))),
        };
        // The read set is searched for secrets on the engine's thread.
        if reads.are_followed() {
            secrets.prepare();
        }
        result.map_err(|failure| failure.masked(&secrets))
    }
}
