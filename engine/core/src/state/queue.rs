//! The durable queue. It is a fold of records, and decides nothing.
//!
//! - A key stays due until an attempt that began after the trigger succeeds.
//! - A running key is in no lane, so it never runs twice at once.
//! - Triggers for a waiting key merge, and it keeps its place.
//! - Removals run before a successor of the same name.
//! - A change cuts a retry wait short, unless the wait follows a crash. A sweep never does.

use std::ops::Bound;
use std::time::Duration;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use warmlog_store::record::{Job, Lane, Outcome, Removal, Running, Subject, Timer, TimerKind, Work};
use warmlog_store::{Key, Position, Stamp, Time};

/// Stands for the position of a trigger that only this replica has had, and so that no leader can have answered.
pub(crate) const ASKED_HERE: Position = Position::LAST;

#[derive(Clone, Default)]
pub struct Queue {
    /// Holds no key that is owed nothing.
    work: OrdMap<Key, Work>,
    /// For each [`Lane`], exactly the [`places`] of `work`.
    lanes: [OrdSet<(Stamp, Key)>; 4],
    /// How often a job has become due. Only its growth means anything, so no snapshot holds it.
    adds: u64,
}

impl Queue {
    pub fn get(&self, key: &Key) -> Option<&Work> {
        self.work.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Work)> {
        self.work.iter()
    }

    pub(crate) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Key> {
        differing_keys(&self.work, &other.work)
    }

    pub fn adds(&self) -> u64 {
        self.adds
    }

    /// The keys in a lane, by when they became due or will, leaving out those up to `after`.
    pub(crate) fn lane_after(&self, lane: Lane, after: Option<(Stamp, Key)>) -> impl Iterator<Item = &(Stamp, Key)> {
        self.lanes[lane as usize].range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }

    /// The keys whose last attempt failed, and that are not running again.
    pub fn failing(&self) -> Vec<Key> {
        let failing = self.iter().filter(|(_, work)| work.running.is_none() && next_job(work).1.failures > 0);
        failing.map(|(key, _)| key.clone()).collect()
    }

    pub fn trigger(&mut self, key: &Key, lane: Lane, stamp: Stamp) {
        self.update(key, |work| make_due(&mut work.live, lane, stamp));
    }

    /// For a standby, to which it matters how recent a change is, and not how long the key has waited.
    pub(crate) fn note_latest_change(&mut self, key: &Key, stamp: Stamp) {
        self.update(key, |work| {
            let position = work.live.due.map_or(stamp.position, |(_, since)| since.position.max(stamp.position));
            work.live.due = Some((Lane::Change, Stamp { position, ..stamp }));
        });
    }

    /// The keys that [`shed`](Self::shed) would change.
    pub fn stale(&self, changes: Time, removals: Time) -> impl Iterator<Item = &Key> {
        let is_stale = move |work: &Work| {
            work.running.is_none()
                && (is_change_before(&work.live, changes)
                    || work.removals.iter().any(|(_, job)| waits_since(job) < Some(removals)))
        };
        self.work.iter().filter(move |(_, work)| is_stale(work)).map(|(key, _)| key)
    }

    pub fn shed(&mut self, changes: Time, removals: Time) {
        for key in Vec::from_iter(self.stale(changes, removals).cloned()) {
            self.update(&key, |work| {
                work.removals.retain(|(_, job)| waits_since(job) >= Some(removals));
                if is_change_before(&work.live, changes) {
                    work.live.due = work.live.due.map(|(_, since)| (Lane::Sweep, since));
                }
            });
        }
    }

    pub(crate) fn add_removal(&mut self, removal: Removal, stamp: Stamp) {
        self.update(&removal.object.envelope.key.clone(), |work| {
            let running = usize::from(work.running.is_some_and(|running| running.subject == Subject::Removal));
            let uid = &removal.object.envelope.uid;
            // One object can leave a selector many times.
            match work.removals.iter_mut().skip(running).find(|(queued, _)| queued.object.envelope.uid == *uid) {
                Some((queued, _)) => *queued = removal,
                None => work.removals.push((removal, Job { due: Some((Lane::Change, stamp)), ..Job::default() })),
            }
        });
    }

    /// Makes the key's next job due, whatever it waits for.
    pub(crate) fn end_wait(&mut self, key: &Key, stamp: Stamp) {
        self.update(key, |work| {
            let job = work.removals.first_mut().map_or(&mut work.live, |(_, job)| job);
            job.timer = None;
            make_due(job, Lane::Change, stamp);
        });
    }

    /// The object is gone, and a successor starts with a clean record.
    pub(crate) fn forget_live(&mut self, key: &Key) {
        self.update(key, |work| {
            work.live = Job::default();
            disown(work, Subject::Live);
        });
    }

    pub fn start(&mut self, key: &Key, lane: Lane, since: Stamp) {
        let mut by_timer = false;
        self.update(key, |work| {
            let (job, subject) = match work.removals.first_mut() {
                Some((_, job)) => (job, Subject::Removal),
                None => (&mut work.live, Subject::Live),
            };
            by_timer = job.due.is_none();
            job.due = None;
            job.timer = None;
            work.running = Some(Running { since, lane, subject });
        });
        self.adds += u64::from(by_timer);
    }

    pub fn end(&mut self, key: &Key, outcome: Outcome) {
        self.update(key, |work| end(work, outcome));
    }

    /// Drops the work that a new definition has no use for. `keep` treats all of a key's removals alike.
    pub fn retain(&mut self, is_live: impl Fn(&Key) -> bool, keep: impl Fn(&Removal) -> Option<Removal>) {
        for (key, work) in &self.work.clone() {
            if !is_live(key) {
                self.forget_live(key);
            }
            if !work.removals.is_empty() {
                self.update(key, |work| {
                    work.removals =
                        work.removals.drain(..).filter_map(|(removal, job)| Some((keep(&removal)?, job))).collect();
                    if work.removals.is_empty() {
                        disown(work, Subject::Removal);
                    }
                });
            }
        }
    }

    pub fn set_back(&mut self, by: Duration) {
        for key in self.work.clone().keys() {
            self.update(key, |work| {
                // An attempt that is cut off is due again as of its start.
                work.running.iter_mut().for_each(|running| running.since.time = running.since.time - by);
                for job in work.removals.iter_mut().map(|(_, job)| job).chain([&mut work.live]) {
                    job.timer = job.timer.map(|timer| Timer { at: timer.at - by, ..timer });
                    job.due = job.due.map(|(lane, since)| (lane, Stamp { time: since.time - by, ..since }));
                }
            });
        }
    }

    pub fn update(&mut self, key: &Key, change: impl FnOnce(&mut Work)) {
        let mut work = self.work.remove(key).unwrap_or_default();
        for (lane, stamp) in places(&work) {
            self.lanes[lane as usize].remove(&(stamp, key.clone()));
        }
        let due_before = due_jobs(&work);
        change(&mut work);
        self.adds += due_jobs(&work).saturating_sub(due_before);
        for (lane, stamp) in places(&work) {
            self.lanes[lane as usize].insert((stamp, key.clone()));
        }
        if work != Work::default() {
            self.work.insert(key.clone(), work);
        }
    }
}

/// It passes over what the two maps share.
pub(crate) fn differing_keys<'a, V: PartialEq>(
    a: &'a OrdMap<Key, V>,
    b: &'a OrdMap<Key, V>,
) -> impl Iterator<Item = &'a Key> {
    a.diff(b).map(|(DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. })| key)
}

/// Makes the attempt that is running due again.
pub(crate) fn cut_off(work: &mut Work) {
    end(work, Outcome::Abandoned);
}

fn end(work: &mut Work, outcome: Outcome) {
    let Some(running) = work.running.take() else { return };
    match (running.subject, work.removals.first_mut()) {
        (Subject::Live, _) => settle(&mut work.live, running, outcome),
        (Subject::Removal, Some(_))
            if matches!(outcome, Outcome::Succeeded { .. } | Outcome::Failed { retry_at: None, .. }) =>
        {
            drop(work.removals.remove(0))
        }
        (Subject::Removal, Some((_, job))) => settle(job, running, outcome),
        (Subject::Removal, None) | (Subject::Gone, _) => {}
    }
}

/// The job that a key's next attempt is for.
pub fn next_job(work: &Work) -> (Option<&Removal>, &Job) {
    work.removals.first().map_or((None, &work.live), |(removal, job)| (Some(removal), job))
}

/// The lanes that a key waits in, the one that comes first in front.
pub fn places(work: &Work) -> impl Iterator<Item = (Lane, Stamp)> + use<> {
    let (_, job) = next_job(work);
    let due = job.due.filter(|(lane, _)| match job.timer.map(|timer| timer.kind) {
        None | Some(TimerKind::Requeue) => true,
        Some(TimerKind::Retry) => *lane == Lane::Change,
        // An object that kills the process after changing itself would otherwise do so at every start.
        Some(TimerKind::RetryAfterCrash) => false,
    });
    let timer = job.timer.map(|Timer { at, kind }| {
        let lane = if kind == TimerKind::Requeue { Lane::Requeue } else { Lane::Retry };
        (lane, Stamp { time: at, position: Position::default() })
    });
    let waiting = work.running.is_none();
    due.into_iter().chain(timer).filter(move |_| waiting)
}

fn due_jobs(work: &Work) -> u64 {
    work.removals.iter().map(|(_, job)| job).chain([&work.live]).map(|job| u64::from(job.due.is_some())).sum()
}

fn is_change_before(job: &Job, time: Time) -> bool {
    job.due.is_some_and(|(lane, since)| lane == Lane::Change && since.time < time)
}

fn waits_since(job: &Job) -> Option<Time> {
    job.due.map(|(_, since)| since.time).or(job.timer.map(|timer| timer.at))
}

fn make_due(job: &mut Job, lane: Lane, stamp: Stamp) {
    if job.due.is_none_or(|(waiting_in, _)| lane < waiting_in) {
        job.due = Some((lane, stamp));
    }
}

fn disown(work: &mut Work, subject: Subject) {
    if let Some(running) = work.running.as_mut().filter(|running| running.subject == subject) {
        running.subject = Subject::Gone;
    }
}

fn settle(job: &mut Job, running: Running, outcome: Outcome) {
    let mut fail = |error: &str, at: Option<_>, kind| {
        job.failures = job.failures.saturating_add(1);
        job.last_error = Some(error.into());
        job.timer = at.map(|at| Timer { at, kind });
    };
    match outcome {
        Outcome::Failed { error, retry_at } => fail(&error, retry_at, TimerKind::Retry),
        Outcome::Crashed { retry_at } => {
            fail("the process died during the attempt", Some(retry_at), TimerKind::RetryAfterCrash)
        }
        Outcome::Succeeded { requeue_at } => {
            let timer = requeue_at.map(|at| Timer { at, kind: TimerKind::Requeue });
            *job = Job { due: job.due, timer, ..Job::default() };
        }
        Outcome::Abandoned if running.lane == Lane::Sweep => make_due(job, Lane::Sweep, running.since),
        Outcome::Abandoned => make_due(job, Lane::Change, running.since),
    }
}
