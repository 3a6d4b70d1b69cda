//! What `status` and `queue` say. A live store and a stopped one answer through the same code.

mod gateway;
mod queue;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use gateway::*;
use jiff::Timestamp;
pub use queue::*;
pub use status::*;
use warmlog_store::record::{ControllerId, FeedId};
use warmlog_store::{Dictionaries, Epoch, History, Store};

use crate::cache::{Cache, Table};
use crate::history::{Past, notices_of};
use crate::{Awaited, State};

/// A store or an archive at one position.
pub struct Overview {
    origin: Origin,
    pub(crate) epoch: Epoch,
    pub(crate) state: State,
    /// Set for the present of a live store.
    pub(crate) health: Option<Health>,
    /// Set for a moment that was asked for.
    past: Option<Past>,
}

enum Origin {
    Live { store: Store, durable: bool },
    Recorded(Arc<History>),
}

/// What only a running process knows.
pub struct Health {
    pub(crate) ready: bool,
    pub(crate) feeds: BTreeMap<FeedId, FeedHealth>,
    pub(crate) controllers: BTreeMap<ControllerId, ControllerState>,
    pub(crate) waits: BTreeMap<ControllerId, Vec<Wait>>,
    pub(crate) awaited: Awaited,
    /// Set while a run that has restored its store waits for the API server.
    pub(crate) server_error: Option<FeedError>,
    pub(crate) lease: Option<LeaseStatus>,
}

pub(crate) struct FeedHealth {
    pub(crate) state: FeedState,
    pub(crate) caught_up: bool,
    pub(crate) last_error: Option<FeedError>,
}

impl Overview {
    pub(crate) fn live(store: Store, epoch: Epoch, durable: bool, state: State, health: Health) -> Self {
        Self { origin: Origin::Live { store, durable }, epoch, state, health: Some(health), past: None }
    }

    pub(crate) fn recorded(history: Arc<History>, epoch: Epoch, state: State, past: Option<Past>) -> Self {
        Self { origin: Origin::Recorded(history), epoch, state, health: None, past }
    }

    /// Its objects.
    pub fn cache(&self) -> &Cache {
        &self.state.cache
    }

    /// The moment that it is of.
    pub fn time(&self) -> Timestamp {
        match (&self.origin, &self.past) {
            (_, Some(past)) => past.time,
            (Origin::Recorded(history), None) => history.end.time.into(),
            (Origin::Live { .. }, None) => Timestamp::now(),
        }
    }

    /// What the server had said about itself at `path`.
    pub fn document(&self, path: &str) -> Option<Vec<u8>> {
        Dictionaries::default().unpack(self.state.documents.get(path)?).ok()?
    }

    /// What holds for any answer from it.
    pub fn general_notices(&self) -> Vec<String> {
        let Origin::Recorded(history) = &self.origin else { return Vec::new() };
        let source = if history.store().is_some() { "the store is stopped" } else { "the archive ends here" };
        let stopped = self.past.is_none().then(|| format!("{source}; this is its state at {:.0}", self.time()));
        stopped.into_iter().chain(notices_of(history)).collect()
    }

    /// What the recording has lost, or was made without.
    pub fn omissions(&self) -> Vec<String> {
        match &self.origin {
            Origin::Recorded(history) => notices_of(history),
            Origin::Live { .. } => Vec::new(),
        }
    }

    /// Why these feeds may not show what the server held.
    pub fn doubts(&self, tables: &[(FeedId, &Table)]) -> Vec<String> {
        let listing = tables.iter().filter(|(_, table)| table.progress.cursor.is_none());
        let listing = listing.map(|(_, table)| {
            format!("the list of {} had not finished, so objects may be missing or stale", table.spec)
        });
        self.past.iter().flat_map(|past| past.notices(&self.state, tables)).chain(listing).collect()
    }
}
