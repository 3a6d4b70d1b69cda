//! Every parser of outside bytes, on valid inputs that are generated and then mutated.

mod archives;
mod objects;
mod texts;

use std::fs;

use fastrand::Rng;

use super::rounds;

/// Each round says whether its mutated input was still taken, so that a fuzzer which gets nowhere fails.
pub(crate) fn fuzz(quick: u64, mut round: impl FnMut(&mut Rng) -> bool) {
    let (seeds, mut taken) = (rounds::seeds(quick), 0);
    let rounds = seeds.end - seeds.start;
    rounds::for_each(seeds, |seed| taken += u64::from(round(&mut Rng::with_seed(seed))));
    println!("{rounds} inputs, of which {taken} were taken");
    assert!(rounds < quick || (rounds / 50..rounds).contains(&taken), "{taken} of {rounds} is too few or too many");

    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 1 << 20, "the process has used {peak} kB");
}

/// `tokens` are pieces that mean something to the parser.
pub(crate) fn mutated(bytes: &[u8], tokens: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(1..4) {
        let (at, token) = (rng.usize(..=bytes.len()), *rng.choice(tokens).unwrap());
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

fn mutated_text(text: &str, rng: &mut Rng) -> String {
    const TOKENS: &str = concat!(
        r#", = ! ( ) [ ] { } . / : @ * \ " ' - + % ? & < > 0 é 𝄞 \u0000 \ud800 null 1e999 -1 in notin "#,
        "9223372036854775807 18446744073709551615 99999999999999999999 \t \n \u{a0}",
    );
    let tokens = Vec::from_iter(TOKENS.split(' ').chain([" "]).map(str::as_bytes));
    String::from_utf8_lossy(&mutated(text.as_bytes(), &tokens, rng)).into()
}

/// One of the words, which `|` separates.
fn one_of(words: &'static str, rng: &mut Rng) -> &'static str {
    rng.choice(Vec::from_iter(words.split('|'))).unwrap()
}
