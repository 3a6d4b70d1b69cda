//! Listeners: every change of a resource, in order, from a durable position.
//!
//! What a listener has not had yet is part of the state, as a bounded backlog. So it needs no old
//! generation, holds up neither a feed nor retention, and gets a reset once it is too far behind.

use imbl::Vector;
use warmlog_store::record::{FeedId, ListenerPhase, ListenerSpec, Pair};
use warmlog_store::{Position, Record, Text};

use crate::State;
use crate::cache::{Cache, Cached, Table};
use crate::controller::Secrets;
use crate::journal::Journal;

#[derive(Clone, Default)]
pub(crate) struct ListenerState {
    pub(crate) spec: ListenerSpec,
    pub(crate) phase: ListenerPhase,
    pub(crate) backlog: Vector<Pair>,
}

/// What a listener is given next. It is given again until its position is confirmed.
pub struct Delivery {
    /// What to confirm.
    pub position: Position,
    /// What to tell.
    pub content: Content,
}

/// What a listener is told.
pub enum Content {
    /// An object appeared or changed.
    Put {
        /// As it was, unless it is new.
        old: Option<Cached>,
        /// As it is.
        new: Cached,
    },
    /// An object went, in this last known state.
    Removed(Cached),
    /// Every object, to start over from.
    Reset(Vec<Cached>),
}

impl Content {
    /// A handler's error, without the values of the sensitive objects that it was given.
    pub fn mask(&self, error: &str) -> String {
        let secrets = Secrets::default();
        match self {
            Self::Put { old, new } => old.iter().chain([new]).for_each(|object| secrets.note(object)),
            Self::Removed(last) => secrets.note(last),
            Self::Reset(objects) => objects.iter().for_each(|object| secrets.note(object)),
        }
        secrets.mask(error)
    }
}

impl ListenerState {
    pub(crate) fn attach(&mut self, spec: ListenerSpec, cache: &Cache) {
        let lost_bodies = !self.backlog.is_empty() && cache.tables_of(&spec.feeds).any(|table| table.spec.sensitive);
        if spec.feeds != self.spec.feeds || lost_bodies {
            self.overtake();
        }
        self.spec = spec;
    }

    pub(crate) fn push(&mut self, pair: &Pair) {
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
        (self.phase, self.backlog) = (ListenerPhase::Overtaken, Vector::new());
    }

    pub(crate) fn reset(&mut self, position: Position) {
        (self.phase, self.backlog) = (ListenerPhase::Resetting(position), Vector::new());
    }

    pub(crate) fn advance(&mut self, position: Position) {
        if self.phase == ListenerPhase::Resetting(position) {
            self.phase = ListenerPhase::Following;
        } else if self.backlog.front().is_some_and(|pair| pair.position == position) {
            self.backlog.pop_front();
        }
    }
}

/// A reset is logged, because the changes after it must be kept from then on.
pub(crate) fn next_delivery(name: &Text, journal: &mut Journal) -> Option<Delivery> {
    let State { cache, listeners, .. } = journal.state.clone();
    let listener = listeners.get(name)?;
    if listener.phase != ListenerPhase::Following {
        let objects = cache
            .tables_of(&listener.spec.feeds)
            .flat_map(|table: &Table| table.objects().map(|object| table.cached(object)));
        let position = journal.log(Record::ListenerReset { listener: name.clone() });
        return Some(Delivery { position, content: Content::Reset(objects.collect()) });
    }
    let Pair { position, feed, old, new } = listener.backlog.front()?;
    let table = cache.table(*feed)?;
    let [old, new] = [old, new].map(|object| object.as_ref().map(|object| table.cached(object)));
    let content = match new {
        Some(new) => Content::Put { old, new },
        None => Content::Removed(old?),
    };
    Some(Delivery { position: *position, content })
}
