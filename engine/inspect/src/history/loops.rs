//! Work that goes round in circles. It usually succeeds, so no failure shows it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use serde_json::Value;
use warmlog_engine::cache::Cached;
use warmlog_store::{ResourceVersion, Time};

use super::changes::Update;
use super::writes::RecentWrites;

/// A new object takes a few rounds to settle.
const ROUNDS_OF_A_LOOP: u64 = 5;
/// Where writes are not recorded, only speed tells a loop from a busy object, and more rounds are needed.
const ROUNDS_OF_A_LIKELY_LOOP: u64 = 10;
const QUICK: Duration = Duration::from_secs(1);
const UNDOS_OF_A_FIGHT: u64 = 3;
/// How many of an attempt's latest triggers and writes are compared.
const REMEMBERED: usize = 32;

#[derive(Default)]
struct Streak {
    now: u64,
    longest: u64,
}

impl Streak {
    fn round(&mut self, goes_on: bool) {
        self.now = if goes_on { self.now + 1 } else { 0 };
        self.longest = self.longest.max(self.now);
    }
}

#[derive(Default)]
pub(super) struct SelfTriggers {
    triggers: VecDeque<ResourceVersion>,
    written: VecDeque<ResourceVersion>,
    last_end: Option<Time>,
    by_own_write: Streak,
    at_once: Streak,
    /// The client of the gateway whose writes have set off its attempts, if one has.
    pub(super) client: Option<String>,
}

impl SelfTriggers {
    pub(super) fn triggered(&mut self, by: ResourceVersion) {
        remember(&mut self.triggers, by);
    }

    pub(super) fn wrote(&mut self, version: ResourceVersion) {
        remember(&mut self.written, version);
    }

    pub(super) fn note_clients(&mut self, writes: &RecentWrites) {
        let client = self.triggers.iter().find_map(|version| writes.writer_of(version.as_str(), None));
        self.client = client.or(self.client.take());
    }

    pub(super) fn started(&mut self, now: Time) {
        let own = self.triggers.iter().filter(|version| self.written.contains(version)).count();
        // With someone else's change among them it would have run anyway, which tells nothing either way.
        if own == 0 || own == self.triggers.len() {
            self.by_own_write.round(own > 0);
        }
        self.at_once.round(!self.triggers.is_empty() && self.last_end.is_some_and(|end| now.since(end) < QUICK));
        self.triggers.clear();
        self.written.clear();
    }

    pub(super) fn ended(&mut self, now: Time) {
        self.last_end = Some(now);
    }

    pub(super) fn proven(&self) -> Option<u64> {
        Some(self.by_own_write.longest).filter(|rounds| *rounds >= ROUNDS_OF_A_LOOP)
    }

    /// The rounds in a row that came at once, whoever made the change.
    pub(super) fn likely(&self) -> Option<u64> {
        Some(self.at_once.longest).filter(|rounds| *rounds >= ROUNDS_OF_A_LIKELY_LOOP)
    }
}

/// Whether a client of the gateway answers each of its own changes to an object with another.
#[derive(Default)]
pub(super) struct Rewrites {
    last: Option<(String, ResourceVersion, Time)>,
    streak: Streak,
    writer: String,
}

impl Rewrites {
    pub(super) fn wrote(&mut self, writer: &str, version: &ResourceVersion, now: Time) {
        let last = self.last.replace((writer.into(), version.clone(), now));
        self.streak.round(last.is_some_and(|(by, left, at)| by == writer && left != *version && now.since(at) < QUICK));
        if self.streak.now == self.streak.longest {
            writer.clone_into(&mut self.writer);
        }
    }

    pub(super) fn likely(&self) -> Option<(&str, u64)> {
        (self.streak.longest >= ROUNDS_OF_A_LIKELY_LOOP).then_some((&self.writer, self.streak.longest))
    }
}

/// The fields of one object that one manager sets back after another has changed them.
#[derive(Default)]
pub(super) struct FieldConflicts(HashMap<String, Field>);

#[derive(Default)]
struct Field {
    /// What its last change replaced, and who made that change.
    last: Option<(Option<Value>, String)>,
    undos: u64,
    managers: BTreeSet<String>,
}

impl FieldConflicts {
    const MAX_FIELDS: usize = 1000;

    pub(super) fn updated(&mut self, old: &Cached, new: &Cached, writer: Option<&str>) {
        let Update { managers, changes, .. } = Update::of(old, new, true, false);
        let manager = managers.first().map(String::as_str).or(writer).unwrap_or("someone else");
        for (_, change) in changes {
            if self.0.len() >= Self::MAX_FIELDS && !self.0.contains_key(&change.path) {
                continue;
            }
            let field = self.0.entry(change.path).or_default();
            if let Some((replaced, other)) = field.last.replace((change.old, manager.into()))
                && replaced == change.new
                && other != manager
            {
                field.undos += 1;
                field.managers.extend([other, manager.into()]);
            }
        }
    }

    /// The field that is fought over most: its path, its managers, and how often a change was undone.
    pub(super) fn worst(&self) -> Option<(&str, &BTreeSet<String>, u64)> {
        let conflicts = self.0.iter().filter(|(_, field)| field.undos >= UNDOS_OF_A_FIGHT);
        conflicts
            .max_by_key(|(path, field)| (field.undos, std::cmp::Reverse(*path)))
            .map(|(path, field)| (path.as_str(), &field.managers, field.undos))
    }
}

fn remember(versions: &mut VecDeque<ResourceVersion>, version: ResourceVersion) {
    versions.drain(..versions.len().saturating_sub(REMEMBERED));
    versions.push_back(version);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_that_another_writer_also_set_off_prove_no_loop() {
        let rounds = |triggers: &[&[&str]]| {
            let mut self_triggers = SelfTriggers::default();
            for round in triggers.iter().cycle().take(12) {
                self_triggers.wrote("1".into());
                round.iter().for_each(|version| self_triggers.triggered((*version).into()));
                self_triggers.started(Time::default());
            }
            self_triggers.proven()
        };
        assert_eq!(rounds(&[&["1"]]), Some(12));
        assert_eq!(rounds(&[&["1", "2"]]), None);
        assert_eq!(rounds(&[&["1"], &["2"]]), None);
        assert_eq!(rounds(&[&["1"], &["1", "2"]]), Some(6));
    }
}
