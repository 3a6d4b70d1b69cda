//! The one way to change the state: by a record, which is applied at once and staged for the next commit.

use std::sync::Arc;

use warmlog_store::record::Cause;
use warmlog_store::{Dictionaries, Fold, Packer, Position, Record, Stamp, Time};

use crate::State;

/// More than a large cluster has group versions and CRDs in use.
const MAX_DOCUMENTS: usize = 1024;

pub struct Journal {
    /// Ahead of the log by `staged`, so nothing from it may leave the engine before a commit.
    pub state: State,
    pub staged: Vec<Record>,
    pub next: Position,
    pub now: Time,
    /// The last record that a standby would not have made from its own feeds.
    pub unforeseen: Position,
}

impl Journal {
    pub fn log(&mut self, record: Record) -> Position {
        let position = self.next;
        self.next = position.next();
        if is_unforeseen(&record) {
            self.unforeseen = position;
        }
        self.state.apply(Stamp { time: self.now, position }, record.clone());
        self.staged.push(record);
        position
    }

    /// Logs what the server says about itself at `path`, unless that is known. A replay needs what a reconciler had cached.
    pub fn note_document(&mut self, path: &str, bytes: &[u8], packer: &mut Packer) {
        let Ok(body) = packer.pack(&Dictionaries::default(), bytes) else { return };
        let known = self.state.documents.get(path);
        if known.map_or(self.state.documents.len() < MAX_DOCUMENTS, |known| **known != body) {
            self.log(Record::DocumentSeen { path: path.into(), body: Arc::new(body) });
        }
    }
}

fn is_unforeseen(record: &Record) -> bool {
    use Record::*;
    matches!(
        record,
        Started { .. }
            | ControllerAttached { .. }
            | ControllerRescoped { .. }
            | ReadsFollowed { .. }
            | ControllerPaused { .. }
            | Triggered { cause: Cause::Outside | Cause::Admin, .. }
            | RetryAsked { .. }
            | Revised { .. }
            | SweepOwed { .. }
            | Swept { .. }
            | NamespaceSwept { .. }
    )
}
