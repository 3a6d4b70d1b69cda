//! What one key is owed, by the guarantees.

use std::time::Duration;

use warmlog_store::Time;
use warmlog_store::record::Lane;

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Success,
    Requeue(Duration),
    Failure,
    FailureUntil(Duration),
    TerminalFailure,
    Crash,
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Requeue,
    Retry,
    AfterCrash,
}

/// The debt to one object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Debt {
    pub changed: Option<Time>,
    pub is_swept: bool,
    pub wait: Option<(Wait, Time)>,
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Live,
    Removal,
    /// It went during the attempt.
    Nothing,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// By UID, oldest first.
    pub removals: Vec<(u64, Debt)>,
    pub live: Debt,
    pub running: Option<(Target, Lane, Time)>,
}

impl Debt {
    /// When it may run from `lane`, if it has a cause to.
    pub fn opens(&self, lane: Lane, debounce: Duration) -> Option<Time> {
        match (lane, self.wait) {
            (Lane::Retry, Some((Wait::Retry | Wait::AfterCrash, at))) | (Lane::Requeue, Some((Wait::Requeue, at))) => {
                Some(at)
            }
            (_, Some((Wait::AfterCrash, _))) => None,
            (Lane::Change, _) => {
                self.changed.map(|at| if debounce.is_zero() { Time::default() } else { at + debounce })
            }
            (Lane::Sweep, None | Some((Wait::Requeue, _))) if self.changed.is_none() => {
                self.is_swept.then_some(Time::default())
            }
            _ => None,
        }
    }

    fn fail(&mut self, wait: Option<(Wait, Time)>) {
        self.failures += 1;
        self.wait = wait;
    }
}

impl Schedule {
    /// The debt that the next attempt is for.
    pub fn next(&self) -> &Debt {
        self.removals.first().map_or(&self.live, |(_, debt)| debt)
    }

    fn next_mut(&mut self) -> &mut Debt {
        self.removals.first_mut().map_or(&mut self.live, |(_, debt)| debt)
    }

    pub fn remove(&mut self, handled: Option<u64>, now: Time) {
        self.live = Debt::default();
        if let Some((target @ Target::Live, ..)) = &mut self.running {
            *target = Target::Nothing;
        }
        let under_way = usize::from(matches!(self.running, Some((Target::Removal, ..))));
        if let Some(uid) = handled.filter(|uid| self.removals[under_way..].iter().all(|(queued, _)| queued != uid)) {
            self.removals.push((uid, Debt { changed: Some(now), ..Debt::default() }));
        }
    }

    pub fn retry(&mut self, now: Time) {
        let debt = self.next_mut();
        debt.changed = debt.changed.or(Some(now));
        debt.wait = None;
    }

    pub fn start(&mut self, lane: Lane, now: Time) {
        self.running = Some((if self.removals.is_empty() { Target::Live } else { Target::Removal }, lane, now));
        *self.next_mut() = Debt { failures: self.next().failures, ..Debt::default() };
    }

    pub fn end(&mut self, ending: Ending, now: Time) {
        let Some((target, lane, began)) = self.running.take() else { return };
        let debt = self.next_mut();
        let backoff = now + Duration::from_secs((5 << debt.failures.min(10)).min(300));
        match ending {
            _ if target == Target::Nothing => {}
            Ending::Success | Ending::Requeue(_) | Ending::TerminalFailure if target == Target::Removal => {
                self.removals.remove(0);
            }
            Ending::Success => debt.failures = 0,
            Ending::Requeue(delay) => (debt.failures, debt.wait) = (0, Some((Wait::Requeue, now + delay))),
            Ending::Failure => debt.fail(Some((Wait::Retry, backoff))),
            Ending::FailureUntil(delay) => debt.fail(Some((Wait::Retry, now + delay))),
            Ending::TerminalFailure => debt.fail(None),
            Ending::Crash => debt.fail(Some((Wait::AfterCrash, backoff))),
            Ending::CutOff if lane == Lane::Sweep => debt.is_swept = true,
            Ending::CutOff => debt.changed = debt.changed.or(Some(began)),
        }
    }

    /// A standby leaves old changes to the leader, and no removal.
    pub fn shed(&mut self, now: Time) {
        if self.running.is_none() {
            self.live.is_swept |= self.live.changed.take_if(|at| now.since(*at) > Duration::from_mins(5)).is_some();
        }
    }

    pub fn set_back(&mut self, by: Duration) {
        self.running.iter_mut().for_each(|(.., began)| *began = *began - by);
        for debt in self.removals.iter_mut().map(|(_, debt)| debt).chain([&mut self.live]) {
            debt.changed.iter_mut().chain(debt.wait.iter_mut().map(|(_, at)| at)).for_each(|at| *at = *at - by);
        }
    }
}
