//! The one way to change the state: by a record, which is applied at once and staged for the next commit.

use warmlog_store::{Fold, Position, Record, Stamp, Time};

use crate::State;

pub(crate) struct Journal {
    /// Ahead of the log by `staged`, so nothing from it may leave the engine before a commit.
    pub(crate) state: State,
    pub(crate) staged: Vec<Record>,
    pub(crate) next: Position,
    pub(crate) now: Time,
}

impl Journal {
    pub(crate) fn log(&mut self, record: Record) -> Position {
        let position = self.next;
        self.next = position.next();
        self.state.apply(Stamp { time: self.now, position }, record.clone());
        self.staged.push(record);
        position
    }
}
