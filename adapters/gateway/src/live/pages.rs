//! The states that the later pages of a list are read from.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warmlog_engine::cache::Table;

/// A state keeps the objects that have changed since in memory.
const MAX_STATES: usize = 16;
const STATE_LIFETIME: Duration = Duration::from_mins(1);

/// The states of one feed that clients are paging through, least recently used first.
#[derive(Default)]
pub(super) struct Paging(VecDeque<(u64, Arc<Table>, Instant)>);

impl Paging {
    pub(super) fn keep(&mut self, version: u64, table: Arc<Table>) {
        self.0.retain(|(kept, ..)| *kept != version);
        self.0.push_back((version, table, Instant::now()));
        self.0.drain(..self.0.len().saturating_sub(MAX_STATES));
    }

    pub(super) fn find(&self, version: u64) -> Option<Arc<Table>> {
        self.0.iter().find(|(kept, ..)| *kept == version).map(|(_, table, _)| table.clone())
    }

    pub(super) fn forget_old(&mut self) {
        self.0.retain(|(.., used)| used.elapsed() < STATE_LIFETIME);
    }
}
