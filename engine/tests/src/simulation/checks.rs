//! What must hold after every commit.

use std::collections::BTreeMap;

use warmlog_engine::cache::{Cache, Table};
use warmlog_engine::controller::Attempt;
use warmlog_engine::health::ControllerState;
use warmlog_store::Time;
use warmlog_store::record::{Doubts, Job, Lane, Subject, TimerKind, Work};

use super::cluster::{Name, Object, Objects, default_for, default_of, name_of, uid_of};
use super::process::{CONTROLLER, Simulation};
use super::schedule::{Debt, Schedule, Target, Wait};
use crate::world::{PODS, SETS};

const LANES: [Lane; 4] = [Lane::Change, Lane::Retry, Lane::Requeue, Lane::Sweep];

pub fn objects_of(table: &Table) -> Objects {
    table.objects().map(|object| (name_of(&object.envelope.key), Object::of(&object.envelope))).collect()
}

fn debt_of(job: &Job) -> Debt {
    let wait = |kind| match kind {
        TimerKind::Requeue => Wait::Requeue,
        TimerKind::Retry => Wait::Retry,
        TimerKind::RetryAfterCrash => Wait::AfterCrash,
    };
    Debt {
        changed: job.due.filter(|(lane, _)| *lane == Lane::Change).map(|(_, since)| since.time),
        is_swept: job.due.is_some_and(|(lane, _)| lane == Lane::Sweep),
        wait: job.timer.map(|timer| (wait(timer.kind), timer.at)),
        failures: job.failures,
    }
}

pub fn schedule_of(work: &Work) -> Schedule {
    let target = |subject| match subject {
        Subject::Live => Target::Live,
        Subject::Removal => Target::Removal,
        Subject::Gone => Target::Nothing,
    };
    Schedule {
        removals: work.removals.iter().map(|(gone, job)| (uid_of(&gone.object.envelope), debt_of(job))).collect(),
        live: debt_of(&work.live),
        running: work.running.map(|running| (target(running.subject), running.lane, running.since.time)),
    }
}

/// A change covers a sweep, so the engine need not keep both.
fn visible(schedule: &Schedule) -> Schedule {
    let mut schedule = schedule.clone();
    schedule.live.is_swept &= schedule.live.changed.is_none();
    schedule
}

impl Simulation {
    /// Outside a list, the cache is the server's state at the cursor.
    pub fn check_cache(&self, cache: &Cache) {
        for (kind, id) in self.model.ids.into_iter().flatten().enumerate() {
            let table = cache.table(id).unwrap();
            let feed = &self.model.feeds[kind];
            assert_eq!((&objects_of(table), table.version()), (&feed.objects, feed.cursor), "the cache is not the log");
            if let Some(cursor) = feed.cursor {
                assert_eq!(&feed.objects, self.cluster.at(cursor, kind), "the cache is not the server at {cursor}");
            }
        }
    }

    /// Nothing is due that should not be, and all is that should, with the right counts and times.
    pub fn check_queue(&self) {
        let work = self
            .run
            .engine
            .state()
            .controllers
            .values()
            .filter(|it| it.spec.name == CONTROLLER)
            .flat_map(|it| it.queue.iter());
        let held = BTreeMap::from_iter(work.map(|(key, work)| (name_of(key), visible(&schedule_of(work)))));
        let owed = self.model.keys.iter().filter(|(_, schedule)| **schedule != Schedule::default());
        let owed: BTreeMap<Name, _> = owed.map(|(name, schedule)| (*name, visible(schedule))).collect();
        assert_eq!(held, owed, "the queue is not what is owed");
    }

    pub fn check_launch(&self, attempt: &Attempt) {
        let name = name_of(attempt.key());
        let run = &self.run;
        let model = &self.model;
        assert!(!run.is_stopping && (run.is_leading || !model.setup.has_lease), "{name} ran with no right to");
        assert!(run.attempts.iter().all(|other| other.attempt.key() != attempt.key()), "{name} runs twice at once");
        assert!(run.attempts.len() < model.setup.workers, "{name} ran with no free worker");
        assert_eq!(model.cluster, Some(self.cluster.id), "{name} ran on another cluster's objects");

        self.check_cache(&attempt.view);
        let floors = [run.floors[SETS], run.floors[PODS].max(run.written.get(&name).copied().unwrap_or(0))];
        for (kind, feed) in model.feeds.iter().enumerate() {
            let needed = self.cluster.last_change(floors[kind], kind);
            assert!(feed.cursor >= Some(needed), "{name} acts on the past: {:?} is before {needed}", feed.cursor);
            let table = attempt.view.table(model.ids.unwrap()[kind]).unwrap();
            for (name, object) in &feed.objects {
                let cached = table.get(&super::cluster::key(*name)).unwrap();
                let json = object.json(kind, *name, default_of(cached.envelope()));
                assert!(cached.recorded().unwrap() == json.as_bytes(), "the body of {object:?} is not the server's");
            }
        }

        let schedule = &model.keys[&name];
        let removed = schedule.removals.first().map(|(uid, _)| *uid);
        assert_eq!(
            (uid_of(attempt.object.envelope()), attempt.departure.is_some(), attempt.number),
            (
                removed.unwrap_or_else(|| model.feeds[SETS].objects[&name].uid),
                removed.is_some(),
                schedule.next().failures + 1
            ),
            "{name} ran for the wrong object, or with the wrong count"
        );
    }

    /// With a free worker, no key that may run is left waiting, and the engine asks to be woken for the next.
    pub fn check_promptness(&self, wake_at: Option<Time>) {
        let run = &self.run;
        let model = &self.model;
        if !model.is_attached || model.is_paused || run.attempts.len() == model.setup.workers {
            return;
        }
        // A key that wrote waits for its events, which `check_launch` and the end of the run bound from both sides.
        let waiting = model.keys.iter().filter(|(name, key)| key.running.is_none() && !run.writers.contains(name));
        let times = waiting.flat_map(|(_, key)| LANES.map(|lane| key.next().opens(lane, model.setup.debounce)));
        let next = times.flatten().min();
        let is_late =
            model.is_sweep_due() || next.is_some_and(|at| at <= model.now || wake_at.is_none_or(|to| to > at));
        assert!(
            !is_late || run.engine.health().controllers.values().next() != Some(&ControllerState::Running),
            "work that opens at {next:?} is left waiting until {wake_at:?}"
        );
    }

    /// Once the faults have ended, everything has been seen and done.
    pub fn check_settled(&self) {
        for kind in [SETS, PODS] {
            assert_eq!(&self.model.feeds[kind].objects, self.cluster.newest(kind), "the cache never caught up");
        }
        for (_, table) in self.run.engine.state().cache.tables() {
            assert_eq!(table.doubts, Doubts::default(), "{} is still in doubt", table.spec);
            for envelope in table.objects().map(|object| &object.envelope) {
                let newest = default_for(name_of(&envelope.key), &table.spec, self.cluster.release);
                assert_eq!(default_of(envelope), newest, "{} of {} has an old default", envelope.key, table.spec);
            }
        }
        assert_eq!(&self.model.heard, self.cluster.newest(PODS), "the listener never caught up");
        if self.model.setup.has_reader {
            self.check_readers_settled();
            self.check_followers_settled();
        }
        assert!(!self.model.is_sweep_due(), "a sweep never came");
        for (name, schedule) in &self.model.keys {
            // A terminal failure keeps its count.
            let settled = Debt { failures: schedule.live.failures, ..Debt::default() };
            assert_eq!(*schedule, Schedule { live: settled, ..Schedule::default() }, "{name} never ran");
        }
    }
}
