//! Counting what happened to each key in a period, for `top`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use warmlog_engine::NoAnswer;
use warmlog_engine::state::ControllerState;
use warmlog_store::record::{ControllerId, Outcome};
use warmlog_store::{Key, Position, Record, ResourceVersion, Text, Time, Topics};

use super::Point;
use super::loops::{FieldConflicts, Rewrites, SelfTriggers};
use super::top::{BusyKey, Finding, FindingKind};
use super::writes::{RecentWrites, Write};
use crate::recording::Recording;
use crate::recording::walk::{Range, Source, Step, Transition, WalkCursor, walk};

/// Past this many keys, the quieter half is forgotten.
const MAX_KEYS: usize = 200_000;
/// A fight is found by comparing versions, which only the keys with the most changes are worth.
const FIGHT_SUSPECTS: usize = 100;
const IDLE_WRITES_WORTH_TELLING: u64 = 5;

type Subject = (Text, Key);

/// Its last change, which waits for the record of the write that may have made it, and its last writes.
type Suspect = (Option<Transition>, Vec<(ResourceVersion, String)>);

#[derive(Default)]
struct Tally {
    changes: u64,
    attempts: u64,
    failures: u64,
    writes: u64,
    /// Its newest version, and when that was first known.
    version: Option<(ResourceVersion, Time)>,
    /// Most keys only change.
    work: Option<Box<Work>>,
}

#[derive(Default)]
struct Work {
    idle_writes: BTreeMap<String, u64>,
    echoes: BTreeMap<Text, SelfTriggers>,
    rewrites: Rewrites,
    conflicts: FieldConflicts,
}

#[derive(Default)]
pub(super) struct Count {
    tallies: HashMap<Subject, Tally>,
    last_change: (Position, ResourceVersion),
    /// The controllers whose requests are recorded.
    reporting: Vec<Text>,
    of_clients: RecentWrites,
    pub(super) since: Option<Point>,
    forgot_keys: bool,
}

fn subject_of(changed: &Transition) -> Subject {
    (compact_str::format_compact!("{}", changed.new.feed.resource), changed.new.envelope().key.clone())
}

impl Count {
    pub(super) fn take(&mut self, at: WalkCursor<'_>, step: Step<'_>) {
        match step {
            _ if !at.is_in_range => {}
            Step::Begin => drop(self.since.get_or_insert(at.stamp.into())),
            Step::Change(changed) if changed.source == Source::FirstList => {}
            Step::Change(changed) => {
                let version = &changed.new.envelope().version;
                self.last_change = (at.stamp.position, version.clone());
                let tally = self.tally(subject_of(&changed));
                tally.changes += 1;
                tally.saw(version, at.stamp.time);
            }
            Step::Copy(changed) => self.last_change = (at.stamp.position, changed.new.envelope().version.clone()),
            Step::Record(record) => {
                Write::of(record, at.state).into_iter().for_each(|write| self.wrote(&write, record, at));
                self.take_record(record, at);
            }
        }
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(&str, &Key) -> bool) {
        self.tallies.retain(|(resource, key), tally| tally.total() > 0 && is_wanted(resource, key));
    }

    pub(super) fn notice(&self) -> Option<String> {
        self.forgot_keys
            .then(|| format!("the period has over {MAX_KEYS} keys, so the counts of quiet ones may be too low"))
    }

    pub(super) fn busiest_first(&self) -> Vec<BusyKey> {
        let mut tallies = Vec::from_iter(&self.tallies);
        tallies.sort_by_key(|((resource, key), tally)| (Reverse(tally.total()), resource, key.namespace(), key.name()));
        tallies.into_iter().map(|(subject, tally)| tally.report(subject, &self.reporting)).collect()
    }

    fn take_record(&mut self, record: &Record, at: WalkCursor<'_>) -> Option<()> {
        match record {
            Record::Triggered { controller, key, cause } if cause.change() == Some(self.last_change.0) => {
                let version = self.last_change.1.clone();
                self.self_triggers(*controller, key, at, |_| ())?.triggered(version);
            }
            Record::AttemptStarted { controller, key, .. } => {
                let of_clients = std::mem::take(&mut self.of_clients);
                if let Some(rounds) = self.self_triggers(*controller, key, at, |tally| tally.attempts += 1) {
                    rounds.note_clients(&of_clients);
                    rounds.started(at.stamp.time);
                }
                self.of_clients = of_clients;
            }
            Record::AttemptEnded { controller, key, outcome } => {
                let has_failed = matches!(outcome, Outcome::Failed { .. } | Outcome::Crashed { .. });
                self.self_triggers(*controller, key, at, |tally| tally.failures += u64::from(has_failed))?
                    .ended(at.stamp.time);
            }
            Record::Requested { controller, key, exchange } => {
                let name = &at.state.controllers.get(controller)?.spec.name;
                if !self.reporting.contains(name) {
                    self.reporting.push(name.clone());
                }
                let version = exchange.version.clone().filter(|_| exchange.object.is_some())?;
                self.self_triggers(*controller, key, at, |_| ())?.wrote(version);
            }
            _ => {}
        }
        None
    }

    fn wrote(&mut self, write: &Write<'_>, record: &Record, at: WalkCursor<'_>) {
        if matches!(record, Record::ClientWrote { .. }) {
            self.of_clients.add(write);
        }
        let tally = self.tally((write.resource().into(), write.object.clone()));
        tally.writes += 1;
        let Some(version) = write.version else { return };
        let was_there = match &tally.version {
            Some((known, since)) => known == version && *since < write.began,
            None => at.state.cache.tables().any(|(_, table)| {
                write.is_to(&table.spec.resource)
                    && table.get(&write.object).is_some_and(|cached| cached.envelope().version == *version)
            }),
        };
        tally.saw(version, at.stamp.time);
        if write.is_update && was_there {
            *tally.work.get_or_insert_default().idle_writes.entry(write.writer.clone()).or_default() += 1;
        } else if write.is_update && matches!(record, Record::ClientWrote { .. }) {
            tally.work.get_or_insert_default().rewrites.wrote(&write.writer, version, at.stamp.time);
        }
    }

    fn self_triggers(
        &mut self,
        controller: ControllerId,
        key: &Key,
        at: WalkCursor<'_>,
        count: impl FnOnce(&mut Tally),
    ) -> Option<&mut SelfTriggers> {
        let stored @ ControllerState { spec, .. } = at.state.controllers.get(&controller)?;
        let resource = stored.resource(&at.state.cache)?;
        let tally = self.tally((compact_str::format_compact!("{resource}"), key.clone()));
        count(tally);
        Some(tally.work.get_or_insert_default().echoes.entry(spec.name.clone()).or_default())
    }

    fn tally(&mut self, subject: Subject) -> &mut Tally {
        if self.tallies.len() >= MAX_KEYS {
            let mut totals = Vec::from_iter(self.tallies.values().map(Tally::total));
            let median = *totals.select_nth_unstable(MAX_KEYS / 2).1;
            self.tallies.retain(|_, tally| tally.total() > median);
            self.forgot_keys = true;
        }
        self.tallies.entry(subject).or_default()
    }

    pub(super) fn find_conflicts(&mut self, recording: &Recording, range: Range) -> Result<(), NoAnswer> {
        let mut suspects = Vec::from_iter(
            self.tallies
                .iter()
                .filter(|(_, tally)| tally.changes > 3)
                .map(|(subject, tally)| (Reverse(tally.changes), subject.clone())),
        );
        suspects.sort();
        let mut suspects: HashMap<Subject, Suspect> =
            suspects.into_iter().take(FIGHT_SUSPECTS).map(|(_, subject)| (subject, Default::default())).collect();
        if suspects.is_empty() {
            return Ok(());
        }
        let topics = Topics { names: suspects.keys().map(|(_, key)| key.name().into()).collect(), ..Topics::default() };
        let mut judge = |subject: &Subject, changed: Option<Transition>, writers: &[(ResourceVersion, String)]| {
            if let (Some(Transition { old: Some(old), new, .. }), Some(tally)) =
                (changed, self.tallies.get_mut(subject))
            {
                let writer = writers.iter().find(|(version, _)| *version == new.envelope().version);
                tally.work.get_or_insert_default().conflicts.updated(
                    &old,
                    &new,
                    writer.map(|(_, writer)| writer.as_str()),
                );
            }
        };
        walk(recording.history()?, range, Some(&topics), |at, step| match step {
            Step::Change(changed) if at.is_in_range => {
                let subject = subject_of(&changed);
                if let Some((last, writers)) = suspects.get_mut(&subject) {
                    judge(&subject, last.replace(changed), writers);
                }
            }
            Step::Record(record) if let Some(write) = Write::of(record, at.state) => {
                if let (Some((_, writers)), Some(version)) =
                    (suspects.get_mut(&(write.resource().into(), write.object)), write.version)
                {
                    writers.drain(..writers.len().saturating_sub(8));
                    writers.push((version.clone(), write.writer));
                }
            }
            _ => {}
        })?;
        suspects.into_iter().for_each(|(subject, (last, writers))| judge(&subject, last, &writers));
        Ok(())
    }
}

impl Tally {
    fn total(&self) -> u64 {
        self.changes + self.writes + self.attempts
    }

    fn saw(&mut self, version: &ResourceVersion, now: Time) {
        if self.version.as_ref().is_none_or(|(known, _)| known != version && known.number() <= version.number()) {
            self.version = Some((version.clone(), now));
        }
    }

    fn report(&self, (resource, key): &Subject, reporting: &[Text]) -> BusyKey {
        BusyKey {
            resource: resource.to_string(),
            namespace: key.namespace().map(Into::into),
            name: key.name().into(),
            changes: self.changes,
            writes: self.writes,
            idle_writes: self.work.iter().flat_map(|work| work.idle_writes.values()).sum(),
            attempts: self.attempts,
            failures: self.failures,
            findings: self.work.as_ref().map(|work| work.findings(reporting)).unwrap_or_default(),
        }
    }
}

impl Work {
    fn findings(&self, reporting: &[Text]) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut add = |kind, message| findings.push(Finding { kind, message });
        let mut told_of = Vec::new();
        for (name, self_triggers) in &self.echoes {
            if let Some(rounds) = self_triggers.proven() {
                add(
                    FindingKind::TriggersItself,
                    format!("controller {name} triggered it with its own writes, {rounds} times in a row"),
                );
            } else if let Some(rounds) = self_triggers.likely().filter(|_| !reporting.contains(name)) {
                let cause = match &self_triggers.client {
                    Some(client) => format!("{client} made such changes through the gateway, and may be its hook"),
                    None => "its writes are not recorded, so they may be the cause".into(),
                };
                told_of.extend(self_triggers.client.as_deref());
                let message = format!("a change ran controller {name} again at once, {rounds} times in a row; {cause}");
                add(FindingKind::MayTriggerItself, message);
            }
        }
        if let Some((writer, rounds)) = self.rewrites.likely().filter(|(writer, _)| !told_of.contains(writer)) {
            add(FindingKind::MayTriggerItself, format!("{writer} changed it again at once, {rounds} times in a row"));
        }
        for (writer, count) in self.idle_writes.iter().filter(|(_, count)| **count >= IDLE_WRITES_WORTH_TELLING) {
            add(FindingKind::IdleWrites, format!("{count} writes by {writer} changed nothing"));
        }
        if let Some((path, managers, undos)) = self.conflicts.worst() {
            let managers = Vec::from_iter(managers.iter().map(String::as_str)).join(" and ");
            add(FindingKind::Fight, format!("{managers} undid each other's change to {path}, {undos} times"));
        }
        findings
    }
}
