//! What a reconciler is given, and what it gives back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use warmlog_store::record::{ControllerSpec, Resource};
use warmlog_store::{Key, Position};

use crate::cache::{Cache, Cached, DecodeError};

/// Brings one object's world in line with it.
pub trait Reconciler: Send + Sync + 'static {
    /// Runs one attempt. The future is dropped if it outlasts the controller's timeout.
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>>;
}

/// One run of a reconciler for one key.
#[derive(Clone)]
pub struct Attempt {
    /// The controller that it runs for.
    pub controller: Arc<ControllerSpec>,
    /// One more than the key's failures in a row.
    pub number: u32,
    /// The record of its start. It grows with each attempt.
    pub position: Position,
    /// When it started.
    pub time: Timestamp,
    /// The object, or for a removal its last known state.
    pub object: Cached,
    /// Set for a removal.
    pub departure: Option<Departure>,
    /// The cache at `position`. It does not change.
    pub view: Cache,
}

impl Attempt {
    /// The object's namespace and name.
    pub fn key(&self) -> &Key {
        &self.object.envelope().key
    }

    /// The object's children, for each feed that the controller owns.
    pub fn owned(&self) -> impl Iterator<Item = (&Resource, impl Iterator<Item = Cached>)> {
        let tables = self.view.tables_of(&self.controller.owned);
        tables.map(|table| (&table.spec.resource, table.owned_by(self.object.envelope())))
    }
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

/// What follows a successful attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub(crate) requeue_after: Option<Duration>,
}

impl Action {
    /// Runs again after `delay`, or sooner if something changes. The timer survives restarts.
    pub const fn requeue(delay: Duration) -> Self {
        Self { requeue_after: Some(delay) }
    }

    /// Runs again only when something changes, or in a sweep.
    pub const fn await_change() -> Self {
        Self { requeue_after: None }
    }
}

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub struct Failure {
    summary: String,
    detail: String,
}

impl Failure {
    /// A failure in words that quote no object.
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), detail: String::new() }
    }

    /// Adds text that may quote an object. It is dropped for a controller that reads sensitive ones.
    #[must_use]
    pub fn with_detail(self, detail: impl fmt::Display) -> Self {
        Self { detail: detail.to_string(), ..self }
    }

    pub(crate) fn text(&self, sensitive: bool) -> String {
        match self.detail.trim() {
            "" => self.summary.clone(),
            _ if sensitive => format!("{} (the rest is withheld, as it may quote a sensitive object)", self.summary),
            detail => format!("{}: {detail}", self.summary),
        }
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self::new(error.to_string())
    }
}
