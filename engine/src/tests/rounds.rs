//! Seeded tests, whose length and first seed the environment can set.

use std::env;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// `WARMLOG_ROUNDS` seeds, or `quick` of them, from `WARMLOG_SEED` on.
pub fn seeds(quick: u64) -> Range<u64> {
    let number = |name| Some(env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a number")));
    let first: u64 = number("WARMLOG_SEED").unwrap_or(0);
    first..first.saturating_add(number("WARMLOG_ROUNDS").unwrap_or(quick))
}

/// Stops at the first round that panics, and names its seed.
pub fn for_each(seeds: Range<u64>, mut round: impl FnMut(u64)) {
    for seed in seeds {
        let result = catch_unwind(AssertUnwindSafe(|| round(seed)));
        assert!(result.is_ok(), "seed {seed} failed; repeat it with WARMLOG_SEED={seed} WARMLOG_ROUNDS=1");
    }
}
