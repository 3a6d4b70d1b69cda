//! The right to run attempts, which ends by itself, whatever the engine's thread or the API server is doing.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use tokio::sync::watch;

/// One unbroken stretch of leading. Once it has lapsed, nothing brings it back. Clones are the same tenure.
#[derive(Clone)]
pub struct Tenure(watch::Sender<Instant>);

impl Tenure {
    /// One that lapses at `end`, unless it is extended.
    pub fn until(end: Instant) -> Self {
        Self(watch::Sender::new(end))
    }

    /// Returns false if it is too late.
    pub fn extend(&self, to: Instant) -> bool {
        self.0.send_if_modified(|end| {
            let holds = Instant::now() < *end;
            *end = if holds { to } else { *end };
            holds
        })
    }

    pub fn end(&self) {
        self.extend(Instant::now());
    }

    pub fn has_lapsed(&self) -> bool {
        Instant::now() >= *self.0.borrow()
    }

    /// Runs `work` until it ends, or drops it when the tenure does.
    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let mut lapse = pin!(self.lapse());
        // After the process was frozen, a socket can wake the task before the timer does. So the clock is read too.
        poll_fn(|context| match lapse.as_mut().poll(context) {
            Poll::Pending if !self.has_lapsed() => work.as_mut().poll(context).map(Some),
            _ => Poll::Ready(None),
        })
        .await
    }

    async fn lapse(&self) {
        let mut changes = self.0.subscribe();
        while !self.has_lapsed() {
            let end = *changes.borrow_and_update();
            let _ = tokio::time::timeout_at(end.into(), changes.changed()).await;
        }
    }
}
