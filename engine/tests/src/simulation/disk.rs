//! The newest generation of a store. Nothing older is kept, so a restore has only its snapshot to go by.

use warmlog_engine::State;
use warmlog_store::record::{EpochCause, Outcome};
use warmlog_store::{Body, Fold, Position, Record, Stamp, Time};

use super::cluster::SECRET;
use crate::world::as_stored;

#[derive(Clone, Default)]
pub struct Disk {
    encrypts: bool,
    start: Stamp,
    snapshot: Vec<Record>,
    tail: Vec<(Stamp, Record)>,
}

impl Disk {
    pub fn new(encrypts: bool) -> Self {
        Self { encrypts, ..Self::default() }
    }

    pub fn next_position(&self) -> Position {
        self.tail.last().map_or(self.start, |(stamp, _)| *stamp).position.next()
    }

    pub fn append(&mut self, time: Time, record: &Record) -> Stamp {
        let stamp = Stamp { time, position: self.next_position() };
        self.tail.push((stamp, as_stored(record.clone(), self.encrypts)));
        stamp
    }

    pub fn begin_generation(&mut self, state: &State) {
        *self = Self { start: state.last, snapshot: self.stored_snapshot(state), ..Self::new(self.encrypts) };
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

    pub fn stored_snapshot(&self, state: &State) -> Vec<Record> {
        state.snapshot().map(|record| as_stored(record, self.encrypts)).collect()
    }
}

/// `sensitive` is by kind. Only Pods have owners, and only they are written to.
pub fn assert_keeps_secrets(record: &Record, [sets, pods]: [bool; 2]) {
    let mut stored = as_stored(record.clone(), false);
    for object in stored.objects_mut() {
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
