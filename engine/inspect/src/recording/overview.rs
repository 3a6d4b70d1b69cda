//! A store or an archive at one position.

use std::sync::Arc;

use jiff::Timestamp;
use warmlog_engine::State;
use warmlog_engine::cache::{Cache, Table};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::health::Health;
use warmlog_store::record::FeedId;
use warmlog_store::{Dictionaries, Epoch, History, Store};

use super::{Past, notices_of};

pub struct Overview {
    pub origin: Origin,
    pub epoch: Epoch,
    pub state: State,
    /// Set for the present of a live store.
    pub health: Option<Health>,
    /// Set for a moment that was asked for.
    pub(crate) past: Option<Past>,
}

pub enum Origin {
    Live { store: Store, durable: bool },
    Recorded(Arc<History>),
}

impl Overview {
    /// The committed state of a running engine, and its health.
    pub async fn live(engine: &Handle) -> Result<Self, Stopped> {
        let (state, health) = engine.call(|engine| (engine.state().clone(), engine.health())).await?;
        let origin = Origin::Live { store: engine.store().clone(), durable: engine.is_durable() };
        Ok(Self { origin, epoch: engine.epoch(), state, health: Some(health), past: None })
    }

    pub fn recorded(history: Arc<History>, epoch: Epoch, state: State, past: Option<Past>) -> Self {
        Self { origin: Origin::Recorded(history), epoch, state, health: None, past }
    }

    pub fn cache(&self) -> &Cache {
        &self.state.cache
    }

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
    pub fn caveats(&self, tables: &[(FeedId, &Table)]) -> Vec<String> {
        let listing = tables.iter().filter(|(_, table)| table.progress.cursor.is_none());
        let listing = listing.map(|(_, table)| {
            format!("the list of {} had not finished, so objects may be missing or stale", table.spec)
        });
        self.past.iter().flat_map(|past| past.notices(tables)).chain(listing).collect()
    }
}
