//! The second half of `why`: the changes behind triggers, and the writes of the gateway's clients.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::mem;

use warmlog_store::record::ClientWrite;
use warmlog_store::{Error, History, Position, Record, Stamp, Topics};

use super::changes::Detail;
use super::object::Located;
use super::why::{MAX_CAUSES, Member};
use super::writes::{NEARBY, RecentWrites, Write};
use super::{ChangeReport, ClientWriteReport};
use crate::recording::walk::{Range, Source, Step, Transition, WalkCursor, walk};

/// A larger object is compared at once, so that its versions are not held.
const LARGEST_HELD: usize = 32 << 10;

pub(super) struct Causes<'a> {
    family: &'a HashSet<Member>,
    range: Range,
    limit: usize,
    detail: &'a Detail,
    positions: BTreeSet<Position>,
    triggers: BTreeMap<Position, Seen>,
    /// What was logged for clients since their last write, and how much more there was.
    unanswered: (VecDeque<Seen>, usize),
    writes: VecDeque<(ClientWriteReport, Vec<Seen>)>,
    omitted: usize,
    recent: RecentWrites,
}

/// A change, which is compared with its predecessor only if it is shown.
#[derive(Clone)]
struct Seen {
    report: ChangeReport,
    uncompared: Option<(Stamp, Transition)>,
}

impl Seen {
    fn new(stamp: Stamp, changed: Transition, detail: &Detail) -> Self {
        match changed.new.object.body.size() > Some(LARGEST_HELD) {
            true => Self { report: ChangeReport::new(stamp, &changed, detail), uncompared: None },
            false => Self { report: ChangeReport::bare(stamp, &changed.new), uncompared: Some((stamp, changed)) },
        }
    }

    fn describe(&self, detail: &Detail) -> ChangeReport {
        let writer = self.report.writer.clone();
        let compared = self.uncompared.as_ref().map(|(stamp, changed)| ChangeReport::new(*stamp, changed, detail));
        ChangeReport { writer, ..compared.unwrap_or_else(|| self.report.clone()) }
    }
}

impl<'a> Causes<'a> {
    pub(super) fn read(
        history: &History,
        Located { range, limit, detail, .. }: &'a Located,
        family: &'a HashSet<Member>,
        positions: BTreeSet<Position>,
    ) -> Result<Self, Error> {
        let (range, limit) = (*range, *limit);
        let whole = Range { since: None, ..range };
        // A change is shown against the version before it, which is found by its object's name.
        let mut names: HashSet<_> = family.iter().map(|(_, key)| key.name().into()).collect();
        if !positions.is_empty() {
            walk(history, whole, Some(&Topics { positions: positions.clone(), ..Topics::default() }), |_, step| {
                if let Step::Change(changed) | Step::Copy(changed) = step {
                    names.insert(changed.new.envelope().key.name().into());
                }
            })?;
        }
        let (triggers, unanswered, writes, recent) = Default::default();
        let mut causes =
            Self { family, range, limit, detail, positions, triggers, unanswered, writes, omitted: 0, recent };
        walk(history, whole, Some(&Topics { names, ..Topics::default() }), |at, step| causes.take(at, step))?;
        Ok(causes)
    }

    pub(super) fn change_at(&self, position: Position) -> Option<ChangeReport> {
        self.triggers.get(&position).map(|seen| seen.describe(self.detail))
    }

    /// They come with the number of earlier ones.
    pub(super) fn into_client_writes(self) -> (Vec<ClientWriteReport>, usize) {
        let describe = |(write, sent): (_, Vec<Seen>)| ClientWriteReport {
            sent: sent.iter().map(|seen| seen.describe(self.detail)).collect(),
            ..write
        };
        (self.writes.into_iter().map(describe).collect(), self.omitted)
    }

    fn take(&mut self, at: WalkCursor<'_>, step: Step<'_>) {
        let is_copy = matches!(step, Step::Copy(_));
        match step {
            Step::Begin => {}
            Step::Change(changed) | Step::Copy(changed) => self.changed(changed, is_copy, at),
            Step::Record(record) => {
                let Some(write) = Write::of(record, at.state) else { return };
                self.recent.add(&write);
                let nearby = self.triggers.values_mut().rev().take(NEARBY).chain(&mut self.unanswered.0);
                nearby.for_each(|seen| self.recent.claim(&mut seen.report));
                if let (Record::ClientWrote { write: by_client }, true) =
                    (record, self.family.contains(&(write.resource(), write.object.clone())))
                {
                    self.client_wrote(by_client, write, at.stamp);
                }
            }
        }
    }

    fn changed(&mut self, changed: Transition, is_copy: bool, at: WalkCursor<'_>) {
        let resource = &changed.new.feed.resource;
        let key = &changed.new.envelope().key;
        let is_sent = !is_copy
            && changed.source != Source::FirstList
            && self.family.contains(&(resource.to_string(), key.clone()))
            && at
                .state
                .cache
                .tables()
                .any(|(_, table)| table.is_demanded() && table.spec.resource.is_same_as(resource));
        let is_trigger = self.positions.contains(&at.stamp.position);
        if !is_trigger && !is_sent {
            return;
        }
        let mut seen = Seen::new(at.stamp, changed, self.detail);
        self.recent.claim(&mut seen.report);
        if is_trigger {
            self.triggers.insert(at.stamp.position, seen.clone());
        }
        if is_sent {
            let (unanswered, omitted) = &mut self.unanswered;
            unanswered.push_back(seen);
            *omitted += unanswered.drain(..unanswered.len().saturating_sub(MAX_CAUSES)).len();
        }
    }

    fn client_wrote(&mut self, by_client: &ClientWrite, write: Write<'_>, stamp: Stamp) {
        let (unanswered, omitted) = &mut self.unanswered;
        let sent = Vec::from_iter(
            unanswered.drain(..unanswered.partition_point(|seen| seen.report.position <= by_client.after)),
        );
        let report = ClientWriteReport {
            position: stamp.position,
            time: by_client.began.into(),
            verb: by_client.verb.to_string(),
            resource: write.resource(),
            subresource: by_client.subresource.as_ref().map(ToString::to_string),
            namespace: write.object.namespace().map(Into::into),
            name: write.object.name().into(),
            status: by_client.status,
            resource_version: write.version.map(ToString::to_string),
            writer: write.writer,
            sent: Vec::new(),
            omitted_sent: mem::take(omitted),
        };
        if self.range.since.is_none_or(|since| since.is_before(stamp)) {
            self.writes.push_back((report, sent));
            self.omitted += self.writes.drain(..self.writes.len().saturating_sub(self.limit)).len();
        }
    }
}
