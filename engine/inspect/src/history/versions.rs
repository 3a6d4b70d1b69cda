//! `history`: every version of one object.

use std::collections::VecDeque;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::Cached;
use warmlog_store::record::{EpochCause, ListReason, Resource};
use warmlog_store::{Key, Position, Record, ResourceVersion, Stamp, Time, Topics};

use super::ChangeReport;
use super::object::{Located, ObjectQuery};
use super::writes::Write;
use crate::recording::walk::{Source, Step, Transition, WalkCursor, walk};
use crate::recording::{Question, Recording, never_seen};

pub use super::changes::Event;

const DEFAULT_LIMIT: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct HistoryQuery(pub ObjectQuery);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryReport {
    pub items: Vec<ChangeReport>,
    pub marks: Vec<Mark>,
    pub omitted: usize,
    pub notices: Vec<String>,
}

/// A place where changes may have been missed, or seen late.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    pub position: Position,
    pub time: Timestamp,
    pub kind: MarkKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MarkKind {
    Restart,
    Gap,
    Epoch,
}

struct Versions<'a> {
    resource: &'a Resource,
    key: Key,
    limit: usize,
    /// The version last seen, and whether it has gone since.
    last: Option<(Cached, bool)>,
    changes: VecDeque<(Stamp, Transition)>,
    writes: VecDeque<(ResourceVersion, Time, String)>,
    marks: VecDeque<Mark>,
    omitted: usize,
}

impl Question for HistoryQuery {
    type Answer = HistoryReport;

    fn answer(&self, recording: &Recording) -> Result<HistoryReport, NoAnswer> {
        let Located { resource, key, range, limit, mut notices } = self.0.locate(recording, DEFAULT_LIMIT)?;
        let resource = &resource;
        let mut versions = Versions {
            key,
            resource,
            limit,
            last: None,
            changes: VecDeque::new(),
            writes: VecDeque::new(),
            marks: VecDeque::new(),
            omitted: 0,
        };
        walk(recording.history()?, range, Some(&Topics::named(&self.0.name)), |at, step| versions.take(at, step))?;

        let Versions { key, changes, writes, marks, omitted, .. } = versions;
        let (first, newest) =
            changes.front().zip(changes.back()).ok_or_else(|| never_seen(resource, &key, "in this period"))?;
        if newest.1.new.feed.sensitive || newest.1.new.feed.metadata_only {
            notices.push(format!(
                "of {resource} only metadata is recorded, so a change to the rest shows as a new version alone"
            ));
        }
        let describe = |(stamp, changed): &(Stamp, Transition)| {
            // A write that changes nothing answers with the version of an earlier change.
            let made = |(version, began, _): &&(_, Time, _)| {
                *version == changed.new.envelope().version && *began <= stamp.time
            };
            ChangeReport {
                writer: writes.iter().find(made).map(|(.., writer)| writer.clone()),
                ..ChangeReport::new(*stamp, changed, self.0.managed_fields)
            }
        };
        let marks = marks.into_iter().filter(|mark| omitted == 0 || mark.position > first.0.position).collect();
        Ok(HistoryReport { items: changes.iter().map(describe).collect(), marks, omitted, notices })
    }
}

impl Versions<'_> {
    fn take(&mut self, at: WalkCursor<'_>, step: Step<'_>) {
        match step {
            _ if !at.is_in_range => {}
            Step::Begin => {
                if let Some(new) = at.state.cache.best(self.resource, &self.key) {
                    self.add(at.stamp, Transition { old: None, new, is_removal: false, source: Source::FirstList });
                }
            }
            Step::Change(changed)
                if changed.new.envelope().key == self.key && changed.new.feed.resource.is_same_as(self.resource) =>
            {
                self.add(at.stamp, changed)
            }
            Step::Change(_) | Step::Copy(_) => {}
            Step::Record(record) => {
                self.note_write(record, at);
                if let Some((kind, message)) = self.mark(record, at).filter(|_| self.last.is_some()) {
                    self.marks.push_back(Mark {
                        position: at.stamp.position,
                        time: at.stamp.time.into(),
                        kind,
                        message,
                    });
                    self.marks.drain(..self.marks.len().saturating_sub(self.limit));
                }
            }
        }
    }

    /// It goes by the version last shown and not by the feed's own, because feeds come and go.
    fn add(&mut self, stamp: Stamp, changed: Transition) {
        let new = changed.new.envelope();
        let is_removal = changed.is_removal;
        let old = match &self.last {
            Some((last, is_gone)) if last.envelope().version == new.version && *is_gone == is_removal => return,
            // An object that left a selector and came back is neither recreated nor updated.
            Some((last, true)) if last.envelope().uid == new.uid => None,
            last => last.as_ref().map(|(last, _)| last.clone()),
        };
        let source = if old.is_some() && changed.source == Source::FirstList { Source::Relist } else { changed.source };
        self.last = Some((changed.new.clone(), is_removal));
        self.changes.push_back((stamp, Transition { old, source, ..changed }));
        self.omitted += self.changes.drain(..self.changes.len().saturating_sub(self.limit)).len();
    }

    fn note_write(&mut self, record: &Record, at: WalkCursor<'_>) {
        let write = Write::of(record, at.state).filter(|write| write.object == self.key && write.is_to(self.resource));
        if let Some((version, write)) = write.and_then(|write| Some((write.version?, write)))
            && self.writes.back().is_none_or(|(last, ..)| last != version)
        {
            self.writes.push_back((version.clone(), write.began, write.writer));
            self.writes.drain(..self.writes.len().saturating_sub(2 * self.limit + 10));
        }
    }

    fn mark(&self, record: &Record, at: WalkCursor<'_>) -> Option<(MarkKind, String)> {
        match record {
            Record::Started { .. } => Some((
                MarkKind::Restart,
                "warmlog started; changes that it missed are logged after this, later than they were made".into(),
            )),
            Record::ListStarted { feed, reason } | Record::RepairStarted { feed, reason }
                if *reason != ListReason::FirstUse =>
            {
                let verb = if matches!(record, Record::ListStarted { .. }) { "listed" } else { "was repaired" };
                let spec = &at.state.cache.table(*feed)?.spec;
                (spec.resource.is_same_as(self.resource) && spec.covers(self.key.namespace()))
                    .then(|| (MarkKind::Gap, format!("changes may have been missed: {spec} {verb}, because {reason}")))
            }
            Record::EpochBegan { cause } => Some((
                MarkKind::Epoch,
                match cause {
                    EpochCause::Damage(what) => format!("records may have been lost to damage: {what}"),
                    EpochCause::PowerLoss => "the machine stopped, and the last second may have been lost".into(),
                    EpochCause::NewerFormat => "the log began anew beside that of a newer release".into(),
                    EpochCause::Outage => "the store could not be written for a while before this".into(),
                    EpochCause::Seeded => "the store was seeded from another, which has what came before".into(),
                    EpochCause::OtherCluster => "the store was pointed at another cluster".into(),
                },
            )),
            _ => None,
        }
    }
}
