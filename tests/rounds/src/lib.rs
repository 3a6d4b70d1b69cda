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
    let seeds = seeds(quick);
    let mut taken = 0;
    let rounds = seeds.end - seeds.start;
    for_each(seeds, |seed| taken += u64::from(round(&mut Rng::with_seed(seed))));
    println!("{rounds} inputs, of which {taken} were taken");
    assert!(rounds < quick || (rounds / 50..rounds).contains(&taken), "{taken} of {rounds} is too few or too many");

    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    assert!(peak.is_some_and(|peak: u64| peak < 1 << 20), "the process has used {peak:?} kB");
}

/// A copy with a few random edits. `tokens` are pieces that mean something to the parser.
pub fn mutated(bytes: &[u8], tokens: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..=bytes.len());
        let token = *rng.choice(tokens).expect("there is a token");
        let end = (at + rng.usize(1..12)).min(bytes.len());
        match rng.u8(..40) {
            0..10 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            10..20 => drop(bytes.splice(at..at, token.iter().copied())),
            20..26 => drop(bytes.splice(at..end, token.iter().copied())),
            26..32 => drop(bytes.drain(at..end)),
            32..37 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            37 => drop(bytes.splice(at..at, token.repeat(rng.usize(..2000)))),
            _ => bytes.truncate(at),
        }
    }
    bytes
}

/// Flips, inserts, drops or repeats some of it.
pub fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(1..20));
        match rng.u8(..5) {
            0 if at < bytes.len() => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes.insert(at, *rng.choice(b"\n\r\0\xff\"\\{}[],:%&=;/").expect("it is not empty")),
            2 => drop(bytes.drain(at..end)),
            3 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            _ => bytes.insert(at, rng.u8(..)),
        }
    }
}
