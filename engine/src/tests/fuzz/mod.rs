//! Every parser of outside bytes, on valid inputs that are generated and then mutated.

mod archives;
mod objects;
mod texts;

use fastrand::Rng;
pub(crate) use warmlog_rounds::fuzz;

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
