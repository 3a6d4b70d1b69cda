//! The second half of `why`: the changes behind triggers, and the writes of the gateway's clients.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::mem;

use warmlog_store::record::ClientWrite;
use warmlog_store::{Error, History, Position, Record, ResourceVersion, Stamp, Time, Topics};

use super::why::{MAX_CAUSES, Member};
use super::writes::Write;
use super::{ChangeReport, ClientWriteReport};
use crate::recording::walk::{Range, Source, Step, Transition, WalkCursor, walk};

/// A write's record comes just before or after the change that it made.
const RECENT_WRITES: usize = 64;

pub(super) struct Causes<'a> {
    family: &'a HashSet<Member>,
    range: Range,
    limit: usize,
    positions: BTreeSet<Position>,
    triggers: BTreeMap<Position, Seen>,
    /// What was logged for clients since their last write, and how much more there was.
    unanswered: (VecDeque<Seen>, usize),
    writes: VecDeque<(ClientWriteReport, Vec<Seen>)>,
    omitted: usize,
    recent: VecDeque<(ResourceVersion, Time, String)>,
}

/// A change, which is compared with its predecessor only if it is shown.
#[derive(Clone)]
struct Seen {
    stamp: Stamp,
    changed: Transition,
    writer: Option<String>,
}

impl Seen {
    /// A write that changes nothing answers with the version of an earlier change.
    fn claim(&mut self, (version, began, writer): &(ResourceVersion, Time, String)) {
        if self.changed.new.envelope().version == *version && *began <= self.stamp.time {
            self.writer.get_or_insert_with(|| writer.clone());
        }
    }

    fn describe(&self, managed_fields: bool) -> ChangeReport {
        ChangeReport { writer: self.writer.clone(), ..ChangeReport::new(self.stamp, &self.changed, managed_fields) }
    }
}

impl<'a> Causes<'a> {
    pub(super) fn read(
        history: &History,
        range: Range,
        limit: usize,
        family: &'a HashSet<Member>,
        positions: BTreeSet<Position>,
    ) -> Result<Self, Error> {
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
        let mut causes = Self { family, range, limit, positions, triggers, unanswered, writes, omitted: 0, recent };
        walk(history, whole, Some(&Topics { names, ..Topics::default() }), |at, step| causes.take(at, step))?;
        Ok(causes)
    }

    pub(super) fn change_at(&self, position: Position, managed_fields: bool) -> Option<ChangeReport> {
        self.triggers.get(&position).map(|seen| seen.describe(managed_fields))
    }

    /// They come with the number of earlier ones.
    pub(super) fn into_client_writes(self, managed_fields: bool) -> (Vec<ClientWriteReport>, usize) {
        let describe = |(write, sent): (_, Vec<Seen>)| ClientWriteReport {
            sent: sent.iter().map(|seen| seen.describe(managed_fields)).collect(),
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
                if let Some(version) = write.version {
                    let made = (version.clone(), write.began, write.writer.clone());
                    self.triggers
                        .values_mut()
                        .rev()
                        .take(RECENT_WRITES)
                        .chain(&mut self.unanswered.0)
                        .for_each(|seen| seen.claim(&made));
                    self.recent.drain(..self.recent.len().saturating_sub(RECENT_WRITES));
                    self.recent.push_back(made);
                }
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
        let mut seen = Seen { stamp: at.stamp, changed, writer: None };
        self.recent.iter().for_each(|made| seen.claim(made));
        if self.positions.contains(&at.stamp.position) {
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
            unanswered.drain(..unanswered.partition_point(|seen| seen.stamp.position <= by_client.after)),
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
