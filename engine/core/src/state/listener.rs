//! What a listener has not had yet.

use imbl::Vector;
use warmlog_store::record::{FeedId, ListenerPhase, ListenerSpec, Pair};
use warmlog_store::{Body, Position};

use crate::cache::Cache;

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

    /// The tables of the feeds that leave must stay until the backlog has no more of them.
    pub(super) fn rescope(&mut self, spec: ListenerSpec, cache: &Cache, position: Position) {
        let before = std::mem::replace(&mut self.spec, spec.clone());
        let objects_of = |feeds: &ListenerSpec, others: &ListenerSpec| {
            let only_there = Vec::from_iter(feeds.feeds.iter().copied().filter(|feed| !others.feeds.contains(feed)));
            let tables = only_there.into_iter().filter_map(|feed| Some((feed, cache.table(feed)?)));
            tables.flat_map(|(feed, table)| table.objects().map(move |object| (feed, Some(object.clone()))))
        };
        let left = objects_of(&before, &spec).map(|(feed, old)| Pair { position, feed, old, new: None });
        let came = objects_of(&spec, &before).map(|(feed, new)| Pair { position, feed, old: None, new });
        left.chain(came).for_each(|pair| self.keep(pair));
    }

    pub fn push(&mut self, pair: &Pair) {
        if self.spec.feeds.contains(&pair.feed) {
            self.keep(pair.clone());
        }
    }

    fn keep(&mut self, pair: Pair) {
        if self.phase == ListenerPhase::Overtaken {
            return;
        }
        self.backlog.push_back(pair);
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
