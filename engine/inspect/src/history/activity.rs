//! How much happened in each slice of a period.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::record::Outcome;
use warmlog_store::{Record, Time};

use super::writes::Write;
use crate::recording::walk::{Source, Step, WalkCursor};

pub(super) const MAX_SLICES: u32 = 240;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Slice {
    /// When it begins.
    pub time: Timestamp,
    pub changes: u64,
    pub attempts: u64,
    pub failures: u64,
    pub writes: u64,
}

pub(super) struct Activity {
    since: Time,
    width: Duration,
    pub(super) slices: Vec<Slice>,
}

impl Activity {
    pub(super) fn new(since: Time, until: Time, count: u32) -> Self {
        let width = (until.since(since) / count.max(1)).max(Duration::from_micros(1));
        let slice = |number| Slice { time: (since + width * number).into(), ..Slice::default() };
        Self { since, width, slices: (0..count).map(slice).collect() }
    }

    pub(super) fn take(&mut self, at: WalkCursor<'_>, step: &Step<'_>) {
        let number = at.stamp.time.since(self.since).div_duration_f64(self.width) as usize;
        let Some(slice) = self.slices.iter_mut().take(number.saturating_add(1)).next_back() else { return };
        match step {
            Step::Change(changed) => slice.changes += u64::from(changed.source != Source::FirstList),
            Step::Record(Record::AttemptStarted { .. }) => slice.attempts += 1,
            Step::Record(Record::AttemptEnded {
                outcome: Outcome::Failed { .. } | Outcome::Crashed { .. }, ..
            }) => slice.failures += 1,
            Step::Record(record) => slice.writes += u64::from(Write::of(record, at.state).is_some()),
            Step::Begin | Step::Copy(_) => {}
        }
    }
}
