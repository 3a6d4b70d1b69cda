//! `history`: every version of one object.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::Cached;
use warmlog_store::record::FeedSpec;
use warmlog_store::{Position, Record, Topics};

use super::entries::Entries;
use super::object::{Located, MAX_LIMIT, ObjectQuery};
use super::{ChangeReport, HistoryReport, Mark};
use crate::recording::walk::{Source, Step, Transition, WalkCursor, walk};
use crate::recording::{Question, Recording, never_seen};

const DEFAULT_LIMIT: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct HistoryQuery(pub ObjectQuery);

enum Seen<'a> {
    Version(Transition),
    Other(&'a Record),
}

impl Question for HistoryQuery {
    type Answer = HistoryReport;

    fn answer(&self, recording: &Recording) -> Result<HistoryReport, NoAnswer> {
        self.0.locate(recording, DEFAULT_LIMIT)?.history(recording, self.0.fold)
    }
}

impl Located {
    /// One reading finds where the newest versions begin, and a second compares them. So no more than two are ever held.
    pub(super) fn history(self, recording: &Recording, folds: bool) -> Result<HistoryReport, NoAnswer> {
        let Self { resource, key, limit, detail, .. } = &self;
        let compared = if folds || !detail.ignored.is_empty() { MAX_LIMIT } else { *limit };
        let mut entries = Entries::new(*limit, folds);
        let mut newest = VecDeque::<Position>::new();
        let last = self.read(recording, |at, seen| {
            newest.extend(matches!(seen, Seen::Version(_)).then_some(at.stamp.position));
            entries.omitted += newest.drain(..newest.len().saturating_sub(compared)).len();
        })?;
        let (first, last) = newest.front().zip(last).ok_or_else(|| never_seen(resource, key, "in this period"))?;

        let is_own = |spec: &FeedSpec| spec.resource.is_same_as(resource) && spec.covers(key.namespace());
        self.read(recording, |at, seen| match seen {
            Seen::Version(_) if at.stamp.position < *first => {}
            Seen::Version(changed) => {
                let change = ChangeReport::new(at.stamp, &changed, detail);
                (!change.is_ignored).then(|| entries.add(change));
            }
            Seen::Other(record) => {
                entries.note_write(record, at);
                entries.mark(Mark::of(record, at, is_own).filter(|mark| mark.position > *first));
            }
        })?;
        let notice = (last.feed.sensitive || last.feed.metadata_only).then(|| {
            format!("of {resource} only metadata is recorded, so a change to the rest shows as a new version alone")
        });
        Ok(entries.into_report(self.notices.iter().cloned().chain(notice).collect()))
    }

    /// Returns the last version.
    fn read(
        &self,
        recording: &Recording,
        mut take: impl FnMut(WalkCursor<'_>, Seen<'_>),
    ) -> Result<Option<Cached>, NoAnswer> {
        let is_it =
            |object: &Cached| object.envelope().key == self.key && object.feed.resource.is_same_as(&self.resource);
        let mut last = None;
        walk(recording.history()?, self.range, Some(&Topics::named(self.key.name())), |at, step| {
            let changed = match step {
                _ if !at.is_in_range => None,
                Step::Begin => at.state.cache.best(&self.resource, &self.key).map(Transition::present),
                Step::Change(changed) => Some(changed).filter(|changed| is_it(&changed.new)),
                Step::Copy(_) => None,
                Step::Record(record) => return take(at, Seen::Other(record)),
            };
            changed
                .and_then(|changed| after(&mut last, changed))
                .into_iter()
                .for_each(|it| take(at, Seen::Version(it)));
        })?;
        Ok(last.map(|(last, _)| last))
    }
}

/// A change as it follows the version `last` shown, which may have gone since. The feed's own will not do, because feeds
/// come and go.
fn after(last: &mut Option<(Cached, bool)>, changed: Transition) -> Option<Transition> {
    let new = changed.new.envelope();
    let old = match &*last {
        Some((last, is_gone)) if last.envelope().version == new.version && *is_gone == changed.is_removal => {
            return None;
        }
        // An object that left a selector and came back is neither recreated nor updated.
        Some((last, true)) if last.envelope().uid == new.uid => None,
        last => last.as_ref().map(|(last, _)| last.clone()),
    };
    let source = if old.is_some() && changed.source == Source::FirstList { Source::Relist } else { changed.source };
    *last = Some((changed.new.clone(), changed.is_removal));
    Some(Transition { old, source, ..changed })
}
