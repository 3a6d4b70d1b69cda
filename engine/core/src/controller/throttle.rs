//! Which waiting key goes next: real changes and timers in order of arrival, and sweeps behind them.

use std::collections::HashMap;
use std::time::Duration;

use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::keyed::HashMapStateStore;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use warmlog_store::record::Lane;
use warmlog_store::{Key, Stamp, Time};

use super::Tuning;
use crate::state::Queue;

const FORGET_IDLE_KEYS_EVERY: Duration = Duration::from_secs(10);
/// Any bucket is full after this long, and governor's clock cannot take a leap of centuries.
const LONGEST_STEP: Duration = Duration::from_hours(1);

type Limiter<K, S> = RateLimiter<K, S, FakeRelativeClock, NoOpMiddleware<Nanos>>;

pub(super) enum Pick {
    Run(Key, Lane),
    WaitUntil(Option<Time>),
}

pub(super) struct Throttle {
    /// Follows the engine's time, which is governor's only use for a clock that can be set.
    clock: FakeRelativeClock,
    now: Time,
    debounce: Duration,
    retries: Limiter<NotKeyed, InMemoryState>,
    retries_resume: Time,
    per_key: Limiter<Key, HashMapStateStore<Key>>,
    /// Keys over their ceiling, and when they may run again.
    held: HashMap<Key, Time>,
    last_forgetting: Time,
    /// For each lane, the last of the parked keys at its head. A namespace that is down can leave thousands there.
    passed: [Option<(Stamp, Key)>; 4],
}

impl Throttle {
    pub(super) fn new(tuning: &Tuning, now: Time) -> Self {
        let clock = FakeRelativeClock::default();
        let retry_quota = Quota::per_second(tuning.retry_rate).allow_burst(tuning.retry_burst);
        Self {
            retries: RateLimiter::direct_with_clock(retry_quota, clock.clone()),
            per_key: RateLimiter::hashmap_with_clock(Quota::per_second(tuning.key_rate), clock.clone()),
            clock,
            now,
            debounce: tuning.debounce,
            retries_resume: now,
            held: HashMap::new(),
            last_forgetting: now,
            passed: Default::default(),
        }
    }

    /// A parked key may have been let go.
    pub(super) fn rewind(&mut self) {
        self.passed = Default::default();
    }

    /// A key is back from an attempt, perhaps at a place that was passed.
    pub(super) fn rewind_to(&mut self, lane: Lane, place: (Stamp, Key)) {
        self.passed[lane as usize].take_if(|passed| place <= *passed);
    }

    /// Picks a key that is neither `parked` nor `busy`, and charges the bucket that it falls under. A key that is
    /// parked stays so until [`rewind`](Self::rewind).
    pub(super) fn next(
        &mut self,
        queue: &Queue,
        now: Time,
        parked: impl Fn(&Key) -> bool,
        busy: impl Fn(&Key) -> bool,
    ) -> Pick {
        self.set_time(now);
        for lane in [Lane::Change, Lane::Requeue, Lane::Retry, Lane::Sweep] {
            let passed = &mut self.passed[lane as usize];
            let at_head = queue.lane_after(lane, passed.clone()).take_while(|(_, key)| parked(key));
            *passed = at_head.last().cloned().or(passed.take());
        }
        loop {
            let head = |lane| {
                let is_free = |key: &Key| !parked(key) && !busy(key) && !self.held.contains_key(key);
                let mut waiting = queue.lane_after(lane, self.passed[lane as usize].clone());
                let (stamp, key) = waiting.find(|(_, key)| is_free(key))?;
                Some((*stamp, lane, key.clone()))
            };
            let heads = [Lane::Change, Lane::Requeue, Lane::Retry].map(head);
            let heads = || heads.iter().flatten();
            let ready = heads().filter(|(stamp, lane, _)| self.opens_at(*stamp, *lane) <= now).min().cloned();
            let Some((_, lane, key)) = ready.or_else(|| head(Lane::Sweep)) else {
                let timers = heads().map(|(stamp, lane, _)| self.opens_at(*stamp, *lane));
                return Pick::WaitUntil(timers.chain(self.held.values().copied()).min());
            };
            if self.charge(&key, lane) {
                return Pick::Run(key, lane);
            }
        }
    }

    fn opens_at(&self, stamp: Stamp, lane: Lane) -> Time {
        match lane {
            Lane::Change if !self.debounce.is_zero() => stamp.time + self.debounce,
            Lane::Change | Lane::Sweep => self.now,
            Lane::Requeue => stamp.time,
            Lane::Retry => stamp.time.max(self.retries_resume),
        }
    }

    fn charge(&mut self, key: &Key, lane: Lane) -> bool {
        let checked = if lane == Lane::Retry { self.retries.check() } else { self.per_key.check_key(key) };
        let Err(refusal) = checked else { return true };
        let until = self.now + refusal.wait_time_from(self.clock.now()).max(Duration::from_micros(1));
        if lane == Lane::Retry {
            self.retries_resume = until;
        } else {
            self.held.insert(key.clone(), until);
        }
        false
    }

    fn set_time(&mut self, now: Time) {
        if now < self.now {
            self.held.clear();
            self.rewind();
            self.retries_resume = now;
            self.last_forgetting = now;
        }
        self.clock.advance(now.since(self.now).min(LONGEST_STEP));
        self.now = now;
        self.held.retain(|_, until| *until > now);
        if now.since(self.last_forgetting) >= FORGET_IDLE_KEYS_EVERY {
            self.per_key.retain_recent();
            self.per_key.shrink_to_fit();
            self.last_forgetting = now;
            self.rewind();
        }
    }
}
