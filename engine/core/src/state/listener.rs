//! What a listener has not had yet.

use imbl::Vector;
use warmlog_store::record::{FeedId, ListenerPhase, ListenerSpec, Pair};
use warmlog_store::{Body, Position};

#[derive(Clone, Default)]
pub struct ListenerState {
    pub spec: ListenerSpec,
    pub phase: ListenerPhase,
    pub backlog: Vector<Pair>,
}

impl ListenerState {
    pub fn attach(&mut self, spec: ListenerSpec) {
        let mut objects = self.backlog.iter().flat_map(|pair| pair.old.iter().chain(&pair.new));
        let lost_bodies = objects.any(|object| object.body == Body::Sensitive(None));
        if spec.feeds != self.spec.feeds || lost_bodies {
            self.overtake();
        }
        self.spec = spec;
    }

    pub fn push(&mut self, pair: &Pair) {
        if self.phase == ListenerPhase::Overtaken || !self.spec.feeds.contains(&pair.feed) {
            return;
        }
        self.backlog.push_back(pair.clone());
        if self.backlog.len() > self.spec.backlog {
            self.overtake();
        }
    }

    pub(crate) fn forget_changes_of(&mut self, feed: FeedId) {
        if self.backlog.iter().any(|pair| pair.feed == feed) {
            self.overtake();
        }
    }

    pub(crate) fn overtake(&mut self) {
        self.enter(ListenerPhase::Overtaken);
    }

    pub fn reset(&mut self, position: Position) {
        self.enter(ListenerPhase::Resetting(position));
    }

    pub(crate) fn enter(&mut self, phase: ListenerPhase) {
        self.phase = phase;
        self.backlog = Vector::new();
    }

    pub fn advance(&mut self, position: Position) {
        if self.phase == ListenerPhase::Resetting(position) {
            self.phase = ListenerPhase::Following;
        } else if self.backlog.front().is_some_and(|pair| pair.position == position) {
            self.backlog.pop_front();
        }
    }
}
