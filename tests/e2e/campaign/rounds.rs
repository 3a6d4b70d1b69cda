//! Seeded rounds, and a count of what happened in them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use fastrand::Rng;
use futures::FutureExt;

const REPORT_EVERY: u64 = 100;

/// Shared by the lanes that play them side by side.
pub struct Rounds {
    name: &'static str,
    seeds: Range<u64>,
    next: Cell<u64>,
    passed: Cell<u64>,
    counts: RefCell<BTreeMap<String, u64>>,
    began: Instant,
}

impl Rounds {
    pub fn new(name: &'static str, quick: u64) -> Self {
        let seeds = warmlog_rounds::seeds(quick);
        let first = seeds.start;
        Self { name, seeds, next: first.into(), passed: 0.into(), counts: RefCell::default(), began: Instant::now() }
    }

    /// Whether there are enough of them for every kind of luck.
    pub fn are_many(&self) -> bool {
        self.seeds.end - self.seeds.start >= REPORT_EVERY
    }

    pub fn next_seed(&self) -> Option<u64> {
        Some(self.next.replace(self.next.get() + 1)).filter(|seed| self.seeds.contains(seed))
    }

    pub async fn play(&self, seed: u64, round: impl AsyncFnOnce(&mut Rng)) {
        let played = AssertUnwindSafe(round(&mut Rng::with_seed(seed))).catch_unwind().await;
        assert!(played.is_ok(), "{} failed with WARMLOG_SEED={seed}, after {}", self.name, self.report());
        self.passed.set(self.passed.get() + 1);
        if self.passed.get().is_multiple_of(REPORT_EVERY) || self.passed.get() == self.seeds.end - self.seeds.start {
            println!("{}: {}", self.name, self.report());
        }
    }

    pub fn note(&self, what: impl Into<String>) {
        *self.counts.borrow_mut().entry(what.into()).or_default() += 1;
    }

    pub fn count(&self, what: &str) -> u64 {
        self.counts.borrow().get(what).copied().unwrap_or(0)
    }

    fn report(&self) -> String {
        let counts: String = self.counts.borrow().iter().map(|(what, count)| format!("\n{count:6} {what}")).collect();
        let seconds = self.began.elapsed().as_secs();
        format!("{} rounds from seed {} in {seconds} s{counts}", self.passed.get(), self.seeds.start)
    }
}
