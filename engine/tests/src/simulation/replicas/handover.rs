//! Takeovers while the links are up and drained, which must keep exactly what the leader owed.

use std::collections::BTreeMap;
use std::time::Duration;

use warmlog_store::record::{Lane, ListenerPhase};
use warmlog_store::{Record, Time};

use super::chance::NAMES;
use super::fleet::{Fleet, REPLICAS};
use crate::simulation::cluster::{Name, name_of};
use crate::simulation::schedule::{Debt, Ending, Schedule, Wait};
use crate::world::{LISTENER, SETS};

/// Two clocks are compared only as well as a round trip allows, and smaller errors than a second are left alone.
const CLOCK_ERROR: Duration = Duration::from_secs(2);

/// What a leader leaves to the next.
struct Legacy {
    /// On the clock of the next.
    queue: BTreeMap<Name, Schedule>,
    is_paused: bool,
    owes_sweep: bool,
    revision: Option<u8>,
}

impl Fleet {
    pub fn hand_over(&mut self) {
        let leader = self.drain();
        for _ in 0..self.rng.u8(..20) {
            self.end_an_attempt(leader);
            self.commit(leader);
        }
        self.drain();
        let heir = (leader + self.rng.usize(1..REPLICAS)) % REPLICAS;
        if self.rng.u8(..6) == 0 {
            self.replace(heir, Some(leader));
            self.drain();
        }
        let lags = self.rng.u8(..3) == 0 && self.run_ahead_of(heir, leader);
        let mut legacy = self.legacy(leader, heir);
        let case = match self.rng.u8(..3) {
            0 => {
                self.stop(leader);
                self.move_link(heir, leader);
                "handover after a clean stop"
            }
            1 => {
                self.kill(leader);
                "handover after a kill"
            }
            _ => {
                self.replicas[leader].process.is_frozen = true;
                self.lapse(leader);
                "handover after a freeze"
            }
        };
        // Nobody has answered this change. A standby that lags would have to run all that it gets after it, too.
        if !lags && self.rng.bool() {
            let name = self.rng.u8(..NAMES[SETS]);
            self.cluster.put(SETS, name, None);
            legacy.queue.entry(name).or_default().live.changed = Some(Time::default());
        }
        let is_seeded = self.replicas[heir].store.is_seeded;
        if self.take_over(heir, legacy) {
            self.reach(case);
            is_seeded.then(|| self.reach("handover to a seeded store"));
            lags.then(|| self.reach("handover to a standby that lags"));
        }
    }

    /// The leader goes on, and its reports arrive ahead of the heir's own events. Says whether anything changed.
    fn run_ahead_of(&mut self, heir: usize, leader: usize) -> bool {
        let before = self.cluster.version();
        for _ in 0..3 {
            let kind = self.rng.usize(..2);
            self.change_an_object(kind);
            self.catch_up(leader);
            self.end_an_attempt(leader);
            self.listen(leader);
            self.drain_link(heir, leader);
        }
        self.campaign(leader);
        self.cluster.version() > before
    }

    fn legacy(&self, leader: usize, heir: usize) -> Legacy {
        let process = self.process(leader);
        let (theirs, ours) = (self.now(leader), self.now(heir));
        let mut queue = process.queue();
        for schedule in queue.values_mut() {
            schedule.end(Ending::CutOff, theirs);
            debts(schedule)
                .flat_map(|debt| &mut debt.wait)
                .for_each(|(_, at)| *at = *at + ours.since(theirs) - theirs.since(ours));
        }
        let controller = process.controller().unwrap();
        Legacy {
            queue,
            is_paused: controller.paused,
            owes_sweep: controller.progress.owed_sweep.is_some(),
            revision: process.revision,
        }
    }

    /// Says whether it could be held to the legacy.
    fn take_over(&mut self, heir: usize, legacy: Legacy) -> bool {
        let first = self.trace.len();
        let is_sweep_asked = self.replicas[heir].store.is_sweep_asked;
        self.campaign(heir);
        self.catch_up(heir);
        let records = Vec::from_iter(self.trace[first..].iter().filter(|(at, ..)| *at == heir).map(|it| it.2.clone()));
        let controller = self.process(heir).controller().unwrap();
        assert_eq!(controller.paused, legacy.is_paused, "a pause was lost, or came back");
        let sweeps = controller.progress.owed_sweep.is_some() || records.iter().any(|it| it.kind() == "Swept");
        if legacy.revision.is_none() || legacy.revision != self.process(heir).revision {
            assert!(sweeps, "another revision did not sweep");
            self.reach("handover to another revision");
            return false;
        }
        if legacy.owes_sweep {
            assert!(sweeps, "a sweep that was owed was lost");
            return false;
        }
        // A list skips states that the leader may have acted on, and no leader answers a sweep that was asked here.
        if is_sweep_asked || records.iter().any(|record| matches!(record, Record::Listed { .. })) {
            return false;
        }
        assert!(!sweeps, "settled work was swept");
        legacy.is_paused.then(|| self.reach("pause kept"));
        self.check_queue(heir, legacy.queue);
        let phase = self.process(heir).engine.state().listeners[LISTENER].phase;
        assert_eq!(phase, ListenerPhase::Following, "the listener gets a reset");
        self.reach("listener goes on");
        true
    }

    /// The heir runs only what was due, and owes the rest as the leader did.
    fn check_queue(&mut self, heir: usize, mut owed: BTreeMap<Name, Schedule>) {
        let now = self.now(heir);
        let mut queue = self.process(heir).queue();
        for name in 0..NAMES[SETS] {
            let mut owed = owed.remove(&name).unwrap_or_default();
            let mut held = queue.remove(&name).unwrap_or_default();
            let was_asked = self.replicas[heir].store.asked.contains(&name);
            if let Some((_, lane, _)) = held.running {
                let is_due = owed.next().opens(lane, Duration::ZERO).is_some_and(|at| at <= now + CLOCK_ERROR);
                assert!(
                    is_due || (was_asked && lane != Lane::Retry),
                    "{name} ran from {lane:?} with no cause: {owed:?}"
                );
                owed.start(lane, now);
                let attempt = self.process(heir).attempts.iter().find(|attempt| name_of(attempt.key()) == name);
                assert_eq!(attempt.unwrap().number, owed.next().failures + 1, "{name} ran with the wrong count");
            }
            if was_asked && (held.live.changed.is_some() || (held.live.is_swept && owed.live.changed.is_none())) {
                owed.live.changed = held.live.changed;
                owed.live.is_swept = held.live.is_swept;
            }
            self.note_kept(name, &owed);
            for (held, owed) in debts(&mut held).zip(debts(&mut owed)) {
                owed.changed = owed.changed.and(held.changed.or(owed.changed));
                // A change covers a sweep.
                owed.is_swept &= owed.changed.is_none();
                if let Some(((_, held), (_, owed))) = held.wait.zip(owed.wait.as_mut())
                    && held.since(*owed).max(owed.since(held)) <= CLOCK_ERROR
                {
                    *owed = held;
                }
            }
            owed.running = held.running;
            assert_eq!(held, owed, "{name} is not owed what the leader owed it");
        }
    }

    fn note_kept(&mut self, name: Name, owed: &Schedule) {
        let wait = owed.next().wait.map(|(wait, _)| wait);
        let cases = [
            (owed.next().failures > 0, "failure count kept"),
            (wait == Some(Wait::Retry), "retry time kept"),
            (wait == Some(Wait::Requeue), "timer kept"),
            (!owed.removals.is_empty(), "removal kept"),
            (*owed == Schedule::default() && self.cluster.newest(SETS).contains_key(&name), "settled key left alone"),
        ];
        cases.into_iter().filter(|(holds, _)| *holds).for_each(|(_, case)| self.reach(case));
    }
}

fn debts(schedule: &mut Schedule) -> impl Iterator<Item = &mut Debt> {
    schedule.removals.iter_mut().map(|(_, debt)| debt).chain([&mut schedule.live])
}
