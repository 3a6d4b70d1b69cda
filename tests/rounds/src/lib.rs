//! Seeded tests, whose length and first seed the environment can set.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fs};

use fastrand::Rng;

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

/// Each round says whether its mutated input was still taken, so that a fuzzer which gets nowhere fails.
/// So does one that makes the process use 1 GiB.
pub fn fuzz(quick: u64, mut round: impl FnMut(&mut Rng) -> bool) {
    let (seeds, mut taken) = (seeds(quick), 0);
    let rounds = seeds.end - seeds.start;
    for_each(seeds, |seed| taken += u64::from(round(&mut Rng::with_seed(seed))));
    println!("{rounds} inputs, of which {taken} were taken");
    assert!(rounds < quick || (rounds / 50..rounds).contains(&taken), "{taken} of {rounds} is too few or too many");

    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    assert!(peak.is_some_and(|peak: u64| peak < 1 << 20), "the process has used {peak:?} kB");
}
