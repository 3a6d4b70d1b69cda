//! What a reconciler is given, and what it gives back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use warmlog_store::record::{ControllerSpec, FollowedCache, Resource};
use warmlog_store::{Key, Position};

use super::{Secrets, Ticket};
use crate::cache::{Cache, Cached, DecodeError};

/// Brings one object's world in line with it.
pub trait Reconciler: Send + Sync + 'static {
    /// Runs one attempt. The future is dropped if it outlasts the controller's timeout.
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>>;

    /// Whether the engine is told of its requests. If not, any error may quote a sensitive object that it was given.
    fn reports_requests(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct Attempt {
    pub ticket: Ticket,
    pub controller: Arc<ControllerSpec>,
    /// One more than the key's failures in a row.
    pub number: u32,
    /// The record of its start. It grows with each attempt.
    pub position: Position,
    pub time: Timestamp,
    /// The object, or for a removal its last known state.
    pub object: Cached,
    /// Set for a removal.
    pub departure: Option<Departure>,
    /// The cache at `position`. It does not change.
    pub view: Cache,
    /// The caches whose reads its controller follows.
    pub followed: Arc<[FollowedCache]>,
}

impl Attempt {
    /// Runs `work` as if in an attempt that began at `time`.
    pub fn as_of<F: Future>(time: Timestamp, work: F) -> impl Future<Output = F::Output> {
        BEGAN.scope(time, work)
    }

    pub fn key(&self) -> &Key {
        &self.object.envelope().key
    }

    /// Whether it is for a removal, and another object has taken the name.
    pub fn has_successor(&self) -> bool {
        self.departure.is_some() && self.view.find(&self.controller.primary, self.key()).is_some()
    }

    /// The object's children, for each feed that the controller owns.
    pub fn owned(&self) -> impl Iterator<Item = (&Resource, impl Iterator<Item = Cached>)> {
        let tables = self.view.tables_of(&self.controller.owned);
        tables.map(|table| (&table.spec.resource, table.owned_by(self.key().namespace(), &self.object.envelope().uid)))
    }
}

tokio::task_local!(pub(super) static BEGAN: Timestamp);

/// The time at which the current attempt began, or outside one the system's time.
///
/// An attempt that reads the time from here sees one moment, like its view of the cache.
pub fn now() -> Timestamp {
    BEGAN.try_with(|began| *began).unwrap_or_else(|_| Timestamp::now())
}

/// How an object left a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Departure {
    /// It no longer exists.
    Deleted,
    /// It exists, but the feed's selector no longer matches it.
    LeftScope,
}

/// When a key runs next, as a reconciler or an error policy decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action(pub(crate) Next);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    After(Duration),
    OnChange,
    Backoff,
}

impl Action {
    /// Runs again after `delay`, or sooner if something changes. The timer survives restarts.
    pub const fn requeue(delay: Duration) -> Self {
        Self(Next::After(delay))
    }

    /// Runs again only when something changes, or in a sweep. From an error policy, it makes the error terminal.
    pub const fn await_change() -> Self {
        Self(Next::OnChange)
    }

    /// Runs again after the controller's backoff, as an error does by default. From a reconciler, it counts as a failure.
    pub const fn backoff() -> Self {
        Self(Next::Backoff)
    }
}

/// kube has no backoff, so [`Action::backoff`] becomes a requeue after the default first wait, 5 seconds.
///
/// There is no conversion back, because kube's `Action` does not show its delay.
#[cfg(feature = "kube")]
impl From<Action> for kube::runtime::controller::Action {
    fn from(Action(next): Action) -> Self {
        match next {
            Next::After(delay) => Self::requeue(delay),
            Next::OnChange => Self::await_change(),
            Next::Backoff => Self::requeue(crate::Backoff::default().delay(1)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    summary: String,
    detail: String,
    pub next: Next,
    pub(super) is_unreachable: bool,
}

impl Failure {
    const OWN_ERROR: &str = "the reconciler failed";
    // Metrics tell these apart by their text in the log.
    pub const PANICKED: &str = "the reconciler panicked";
    pub const TIMED_OUT: &str = "the attempt timed out";
    pub const BACKED_OFF: &str = "the reconciler asked to back off";

    /// A reconciler's own error, which needs no introduction.
    pub fn from_error(error: impl fmt::Display) -> Self {
        Self::new(Self::OWN_ERROR).with_detail(error)
    }

    /// A failure in words that quote no object.
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), detail: String::new(), next: Next::Backoff, is_unreachable: false }
    }

    /// The reconciler never got the call, so the trouble is the controller's and not the key's.
    pub fn unreachable(summary: impl Into<String>) -> Self {
        Self { is_unreachable: true, ..Self::new(summary) }
    }

    /// Adds text that may quote an object. It is dropped if that could be a sensitive one.
    #[must_use]
    pub fn with_detail(self, detail: impl fmt::Display) -> Self {
        Self { detail: detail.to_string(), ..self }
    }

    /// Replaces the backoff.
    #[must_use]
    pub fn then(self, Action(next): Action) -> Self {
        Self { next, ..self }
    }

    /// Drops the detail if it may quote a sensitive object.
    #[must_use]
    pub fn withheld_if(self, sensitive: bool) -> Self {
        Self { summary: self.text(sensitive), detail: String::new(), ..self }
    }

    /// For a summary that names what a hook has answered.
    #[must_use]
    pub fn with_masked_summary(self, secrets: &Secrets) -> Self {
        Self { summary: secrets.mask(&self.summary), ..self }
    }

    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable
    }

    pub(super) fn masked(self, secrets: &Secrets) -> Self {
        Self { detail: secrets.mask(&self.detail), ..self }
    }

    /// A success that asks to back off is a failure.
    pub fn or_next(result: Result<Action, Self>) -> Result<Next, Self> {
        match result? {
            Action(Next::Backoff) => Err(Self::new(Self::BACKED_OFF)),
            Action(next) => Ok(next),
        }
    }

    pub fn text(&self, sensitive: bool) -> String {
        match self.detail.trim() {
            "" => self.summary.clone(),
            _ if sensitive => format!("{} (the rest is withheld, as it may quote a sensitive object)", self.summary),
            detail if self.summary == Self::OWN_ERROR => detail.into(),
            detail => format!("{}: {detail}", self.summary),
        }
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self::new(error.to_string())
    }
}

/// Whether an error's text was kept out of the log or the archive, and so cannot be compared.
pub fn is_withheld(error: &str) -> bool {
    error.contains(" is withheld, as it may quote a ")
}
