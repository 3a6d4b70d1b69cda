//! Every parser of outside bytes, on valid inputs that are generated and then mutated.

mod archives;
mod objects;
mod texts;

use fastrand::Rng;
use warmlog_rounds::{fuzz, mutated};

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
