//! Listeners: every change of a resource, in order, from a durable position.
//!
//! What a listener has not had yet is part of the state, as a bounded backlog. So it needs no old
//! generation, holds up neither a feed nor retention, and gets a reset once it is too far behind.

use warmlog_store::record::{ListenerPhase, Pair};
use warmlog_store::{Position, Record, Text};

use crate::State;
use crate::cache::{Cached, Table};
use crate::controller::Secrets;
use crate::state::Journal;

pub struct Delivery {
    pub position: Position,
    pub content: Content,
}

pub enum Content {
    /// An object appeared or changed.
    Put { old: Option<Cached>, new: Cached },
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
