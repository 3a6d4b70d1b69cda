//! The newest entries of a history, with repeats folded.
//!
//! An Event that comes again is counted on its first entry. Of a change that keeps coming, the first few stand alone, and
//! the latest stands for the rest. So both how it began and how it stands can be read.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::Record;

use super::changes::{Point, Repeats};
use super::writes::{NEARBY, RecentWrites, Write};
use super::{ChangeReport, Mark};
use crate::recording::walk::WalkCursor;

const SHOWN_ALONE: usize = 3;
/// After a longer pause, a change is news again.
const PAUSE: SignedDuration = SignedDuration::from_mins(10);
/// The same for edits, each of which a person may have made.
const PAUSE_OF_EDITS: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct HistoryReport {
    pub items: Vec<ChangeReport>,
    pub marks: Vec<Mark>,
    pub omitted: usize,
    pub notices: Vec<String>,
}

#[derive(Default)]
pub(super) struct Entries {
    limit: usize,
    folds: bool,
    /// By the order in which they came.
    items: BTreeMap<usize, ChangeReport>,
    added: usize,
    pub(super) omitted: usize,
    marks: VecDeque<Mark>,
    writes: RecentWrites,
    /// By a hash of what their entries have in common.
    runs: HashMap<u64, Run>,
    hasher: RandomState,
}

struct Run {
    length: usize,
    /// The place of its latest entry in `items`.
    entry: usize,
    ends: Timestamp,
}

impl Entries {
    pub(super) fn new(limit: usize, folds: bool) -> Self {
        Self { limit, folds, ..Self::default() }
    }

    pub(super) fn add(&mut self, mut change: ChangeReport) {
        self.writes.claim(&mut change);
        self.added += 1;
        if let Some(change) = if self.folds { self.fold(change) } else { Some(change) } {
            self.items.insert(self.added, change);
        }
        if self.items.len() > self.limit {
            self.omitted += self.items.pop_first().map_or(0, |(_, old)| 1 + old.repeats.map_or(0, |it| it.count));
        }
        if self.added.is_multiple_of(self.limit) {
            self.runs.retain(|_, run| self.items.contains_key(&run.entry));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn mark(&mut self, mark: Option<Mark>) {
        self.marks.extend(mark);
        self.marks.drain(..self.marks.len().saturating_sub(self.limit));
    }

    pub(super) fn note_write(&mut self, record: &Record, at: WalkCursor<'_>) {
        let Some(write) = Write::of(record, at.state).filter(|write| write.version.is_some()) else { return };
        self.writes.add(&write);
        self.items.values_mut().rev().take(NEARBY).for_each(|change| self.writes.claim(change));
    }

    pub(super) fn into_report(self, notices: Vec<String>) -> HistoryReport {
        let first = self.items.values().next().map(|first| first.position).filter(|_| self.omitted > 0);
        let marks = self.marks.into_iter().filter(|mark| Some(mark.position) > first).collect();
        HistoryReport { items: self.items.into_values().collect(), marks, omitted: self.omitted, notices }
    }

    /// `None` if it has become part of an earlier entry.
    fn fold(&mut self, mut change: ChangeReport) -> Option<ChangeReport> {
        let ChangeReport { uid, name, event, managers, fields, alerts, report, .. } = &change;
        let paths = Vec::from_iter(fields.iter().map(|field| field.path.as_str()));
        let likeness = self.hasher.hash_one((uid, name, *event as u8, managers, &paths, alerts, report));
        let pause = if change.is_edit { PAUSE_OF_EDITS } else { PAUSE };
        let point = Point { position: change.position, time: change.time };
        let ends = point.time.saturating_add(pause).unwrap_or(Timestamp::MAX);

        let earlier =
            self.runs.remove(&likeness).filter(|run| point.time <= run.ends && self.items.contains_key(&run.entry));
        let mut run = Run { length: earlier.as_ref().map_or(0, |run| run.length) + 1, entry: self.added, ends };
        let is_report = report.is_some();
        let folded = earlier.filter(|_| is_report || run.length > SHOWN_ALONE + 1);
        if let Some((place, mut entry)) = folded.and_then(|run| self.items.remove_entry(&run.entry)) {
            let own = Point { position: entry.position, time: entry.time };
            let (count, first) = entry.repeats.map_or((0, own), |it| (it.count, it.first));
            change.repeats = Some(Repeats { count: count + 1, first, last: point });
            if is_report {
                entry.repeats = change.repeats;
                self.items.insert(place, entry);
                run.entry = place;
            }
        }
        let is_new_entry = run.entry == self.added;
        self.runs.insert(likeness, run);
        is_new_entry.then_some(change)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The positions that are shown of eight like changes, which come this many seconds apart.
    fn shown(seconds: i64, is_edit: bool) -> Vec<u64> {
        let mut entries = Entries::new(100, true);
        for position in 0..8 {
            let change = json!({
                "position": position, "time": Timestamp::from_second(position * seconds).unwrap(), "event": "modified",
                "resource": "services", "name": "a", "uid": "a", "resourceVersion": "1", "afterGap": false,
                "managers": [], "fields": [],
            });
            entries.add(ChangeReport { is_edit, ..serde_json::from_value(change).unwrap() });
        }
        entries.into_report(Vec::new()).items.iter().map(|item| item.position.get()).collect()
    }

    #[test]
    fn heartbeats_and_quick_rounds_fold_and_edits_at_a_persons_pace_do_not() {
        assert_eq!([shown(300, false), shown(1, true)], [[0, 1, 2, 7]; 2]);
        assert_eq!([shown(601, false).len(), shown(6, true).len()], [8, 8]);
    }
}
