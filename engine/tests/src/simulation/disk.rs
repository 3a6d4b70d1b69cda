//! The newest generation of a store. Nothing older is kept, so a restore has only its snapshot to go by.

use std::sync::Arc;

use warmlog_engine::State;
use warmlog_store::record::{EpochCause, Outcome};
use warmlog_store::{Body, Fold, IndexValues, Object, Position, Record, Stamp, Time};

use super::cluster::SECRET;

#[derive(Clone, Default)]
pub struct Disk {
    start: Stamp,
    snapshot: Vec<Record>,
    tail: Vec<(Stamp, Record)>,
}

impl Disk {
    pub fn next_position(&self) -> Position {
        self.tail.last().map_or(self.start, |(stamp, _)| *stamp).position.next()
    }

    pub fn append(&mut self, time: Time, record: &Record) -> Stamp {
        let stamp = Stamp { time, position: self.next_position() };
        self.tail.push((stamp, as_stored(record.clone())));
        stamp
    }

    pub fn begin_generation(&mut self, state: &State) {
        *self = Self { start: state.last, snapshot: stored_snapshot(state), tail: Vec::new() };
    }

    /// `past` is above every position that the old epoch may have given out.
    pub fn begin_epoch(&mut self, state: &mut State, time: Time, past: Position, cause: EpochCause) {
        state.apply(Stamp { time, position: Position::new(past.get() + 1000) }, Record::EpochBegan { cause });
        self.begin_generation(state);
    }

    pub fn restore(&self) -> State {
        let mut state = State::default();
        self.snapshot.iter().for_each(|record| state.apply(self.start, record.clone()));
        self.tail.iter().for_each(|(stamp, record)| state.apply(*stamp, record.clone()));
        state
    }
}

pub fn stored_snapshot(state: &State) -> Vec<Record> {
    state.snapshot().map(as_stored).collect()
}

fn objects_in(record: &mut Record) -> Vec<&mut Arc<Object>> {
    match record {
        Record::Put { object, .. } | Record::Removed { object, .. } => vec![object],
        Record::RemovalQueued { removal, .. } => vec![&mut removal.object],
        Record::KeySaved { work, .. } => work.removals.iter_mut().map(|(removal, _)| &mut removal.object).collect(),
        Record::PairSaved { pair, .. } => pair.old.iter_mut().chain(&mut pair.new).collect(),
        _ => Vec::new(),
    }
}

/// Without what is never serialized.
fn as_stored(mut record: Record) -> Record {
    for object in objects_in(&mut record).into_iter().filter(|object| matches!(object.body, Body::Sensitive(_))) {
        let indexed = match &object.indexed {
            IndexValues::Sensitive(_) => Object::bare(object.envelope.clone()).indexed,
            stored => stored.clone(),
        };
        *object = Arc::new(Object { indexed, ..Object::bare(object.envelope.clone()) });
    }
    record
}

/// `sensitive` is by kind. Only Pods have owners, and only they are written to.
pub fn assert_keeps_secrets(record: &Record, [sets, pods]: [bool; 2]) {
    let mut stored = as_stored(record.clone());
    for object in objects_in(&mut stored) {
        let is_bare = object.body == Body::Sensitive(None) && object.indexed.as_slice().is_empty();
        let is_sensitive = if object.envelope.owners.is_empty() { sets } else { pods };
        assert!(is_bare || !is_sensitive, "a sensitive object is in a record: {record:?}");
    }
    let is_leak = match record {
        Record::Requested { exchange, .. } => pods && (exchange.request.is_some() || exchange.reply.is_some()),
        Record::AttemptEnded { outcome: Outcome::Failed { error, .. }, .. } => (sets || pods) && error.contains(SECRET),
        _ => false,
    };
    assert!(!is_leak, "a sensitive object is quoted in a record: {record:?}");
}
