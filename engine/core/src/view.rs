//! The state after a commit, for readers outside the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warmlog_store::record::{ControllerId, FeedId, ListenerPhase};
use warmlog_store::{Position, Text, Time};

use crate::State;
use crate::cache::Table;
use crate::controller::Holds;
use crate::health::{Condition, LeaseStatus, PeerStatus};
use crate::lease::{Mark, Tenure, Term};
use crate::replica::{Leadership, Summary};

/// The state, and the feeds of it that may be served. It never changes, and cloning is cheap.
#[derive(Clone, Default)]
pub struct View {
    pub state: State,
    pub conditions: BTreeMap<FeedId, Condition>,
    /// The feeds whose last request failed.
    pub failing: BTreeSet<FeedId>,
    /// The last whole state of each feed that has been current in this run.
    pub whole: BTreeMap<FeedId, Arc<Table>>,
    pub holds: BTreeMap<ControllerId, Holds>,
    pub declared: bool,
    /// Other namespaces match a selector than the run has declared.
    pub has_new_scope: bool,
    pub stopping: bool,
    pub has_wound_down: bool,
    pub is_standing_by: bool,
    pub tenure: Option<Tenure>,
    pub lease: Option<LeaseStatus>,
    pub peers: Arc<[PeerStatus]>,
    /// The parts that the leader last said it has, while this process stands by.
    pub leaders_parts: Option<Arc<BTreeSet<Text>>>,
    pub(crate) leadership: Option<Leadership>,
    pub(crate) unforeseen: Position,
    /// The listeners that wait for this process to lead.
    pub(crate) held_listeners: Vec<Text>,
}

impl View {
    pub fn position(&self) -> Position {
        self.state.last.position
    }

    /// Whether the run's controllers have joined, but for those whose resource is awaited.
    pub fn is_declared(&self) -> bool {
        self.declared
    }

    /// Whether the engine has stopped, and every attempt had ended by itself.
    pub fn has_wound_down(&self) -> bool {
        self.has_wound_down
    }

    /// Whether its controllers may run: it holds its lease, or has none to hold.
    pub fn is_leading(&self) -> bool {
        // A tenure lapses even while the engine is stuck, and publishes nothing.
        self.declared && !self.is_standing_by && !self.tenure.as_ref().is_some_and(Tenure::has_lapsed)
    }

    /// What it tells its standbys at `now`, from when it wins the lease until it sees another lead.
    pub fn summary(&self, now: Time) -> Option<Summary> {
        Some(self.leadership.as_ref()?.summary(&self.state, self.unforeseen, now))
    }

    /// What it writes into the Lease for `term`. What `earlier` says of controllers stands until it knows better.
    pub fn mark(&self, term: Term, earlier: Option<Mark>) -> Mark {
        let Mark { mut removals, mut paused, .. } = earlier.unwrap_or_default();
        let is_kept = |name: &Text| !self.declared || self.state.controllers.values().any(|it| it.spec.name == *name);
        removals.retain(|name, _| is_kept(name));
        paused.retain(|name, _| is_kept(name));
        if let Some(own) = self.leadership.as_ref().filter(|own| own.term == term) {
            removals.extend(own.finished_removals(&self.state));
            paused.extend(own.pauses(&self.state));
        }
        Mark { term, unforeseen: self.unforeseen, removals, paused }
    }

    /// A feed's objects, once it has caught up. As with an informer, its last whole state stands while it recovers.
    pub fn table(&self, feed: FeedId) -> Option<&Table> {
        self.whole.get(&feed).map(Arc::as_ref)
    }

    /// A feed's objects as they stand, whether or not it has caught up.
    pub fn partial(&self, feed: FeedId) -> Option<&Table> {
        self.state.cache.table(feed)
    }

    /// The open feeds. A table that a commit did not change is the same allocation as before.
    pub fn feeds(&self) -> impl Iterator<Item = (FeedId, &Arc<Table>, Condition)> {
        self.conditions.iter().filter_map(|(feed, condition)| Some((*feed, self.state.cache.0.get(feed)?, *condition)))
    }

    pub fn is_owed(&self, listener: &str) -> bool {
        let is_held = self.stopping || self.held_listeners.iter().any(|held| held == listener);
        let Some(listener) = self.state.listeners.get(listener).filter(|_| !is_held) else { return false };
        let is_current = |feed| matches!(self.conditions.get(feed), Some(Condition::Current | Condition::Disconnected));
        let mut feeds = listener.spec.feeds.iter();
        // A reset speaks for every namespace. Changes need not wait for one that is down.
        match listener.phase {
            ListenerPhase::Following => {
                !listener.backlog.is_empty() && (listener.spec.feeds.is_empty() || feeds.any(is_current))
            }
            _ => feeds.all(is_current),
        }
    }
}
