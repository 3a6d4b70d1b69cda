//! What records say about listeners.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FeedId;
use crate::{Object, Position};

/// What a listener follows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListenerSpec {
    /// The feeds of one resource, one for each namespace.
    pub feeds: Vec<FeedId>,
    /// The most changes that it may be behind by.
    pub backlog: usize,
}

/// Where a listener stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListenerPhase {
    /// It is owed a reset, and no changes are kept for it.
    #[default]
    Overtaken,
    /// It was given the state at this position, and has not finished with it.
    Resetting(Position),
    /// It has had everything but its backlog.
    Following,
}

/// A change that a listener has not had yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    /// The record that made it.
    pub position: Position,
    /// The feed that it came by.
    pub feed: FeedId,
    /// The object before, or for a removal its last known state.
    pub old: Option<Arc<Object>>,
    /// The object after.
    pub new: Option<Arc<Object>>,
}
