//! What records say about listeners.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FeedId;
use crate::{Object, Position};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListenerSpec {
    /// The feeds of one resource, one for each namespace.
    pub feeds: Vec<FeedId>,
    pub backlog: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListenerPhase {
    /// It fell too far behind, so it gets a reset and no changes are kept for it.
    #[default]
    Overtaken,
    /// It was given the state at this position, and has not finished with it.
    Resetting(Position),
    Following,
}

/// A change that a listener has not had yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub position: Position,
    pub feed: FeedId,
    /// The object before, or for a removal its last known state.
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}
