//! What `status` and `queue` say. A live store and a stopped one answer through the same code.

mod gateway;
mod queue;
mod status;

use std::collections::BTreeMap;

pub use gateway::*;
pub use queue::*;
pub use status::*;
use warmlog_store::record::{ControllerId, FeedId};
use warmlog_store::{Epoch, Reading, Store};

use crate::{Awaited, State};

/// A store at one position.
pub struct Overview {
    store: Store,
    epoch: Epoch,
    pub(crate) state: State,
    /// `None` for a stopped store.
    pub(crate) health: Option<Health>,
}

/// What only a running process knows.
pub struct Health {
    pub(crate) ready: bool,
    pub(crate) feeds: BTreeMap<FeedId, FeedHealth>,
    pub(crate) controllers: BTreeMap<ControllerId, ControllerState>,
    pub(crate) awaited: Awaited,
}

pub(crate) struct FeedHealth {
    pub(crate) state: FeedState,
    pub(crate) caught_up: bool,
    pub(crate) last_error: Option<FeedError>,
}

impl Overview {
    pub(crate) fn live(store: Store, epoch: Epoch, state: State, health: Health) -> Self {
        Self { store, epoch, state, health: Some(health) }
    }

    /// The end of a stopped store's log.
    pub fn stopped(store: Store, reading: Reading<State>) -> Self {
        Self { store, epoch: reading.epoch, state: reading.state, health: None }
    }
}
