//! Text that came from outside, on its way to a log line or a terminal.

use std::error::Error;
use std::fmt::Write;
use std::io::{self, Read};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;

pub fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line with no control characters, so that it can neither forge log lines nor control a terminal.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut line, c| {
        if is_terminal_control(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
        line
    })
}

pub fn clipped(text: &str, bytes: usize) -> String {
    let text = text.trim();
    if text.len() <= bytes { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(bytes)]) }
}

/// A variant without fields, as JSON spells it, so that tables, labels and spans use the same word.
pub fn variant_name(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}

/// An error and its sources, leaving out those that the text already holds.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source()).fold(error.to_string(), |mut text, cause| {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
        text
    })
}

/// A duration in its two largest units, as kubectl prints ages.
pub fn human_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two = |large: u64, large_unit: &str, small: u64, small_unit: &str| match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => two(60, "m", 1, "s"),
        3600..86_400 => two(3600, "h", 60, "m"),
        _ => two(86_400, "d", 3600, "h"),
    }
}

/// `1 object` or `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text as editors and shells save it: UTF-8, or UTF-16 with its byte order mark.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes).read_to_string(&mut text)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clipped(" ééé ", 3), "é...");
        assert_eq!(clipped(" ééé ", 6), "ééé");
    }

    #[test]
    fn spans_have_two_units() {
        let spans = [0, 59, 60, 61, 3660, 90_000].map(|seconds| human_duration(Duration::from_secs(seconds)));
        assert_eq!(spans, ["0ms", "59s", "1m", "1m1s", "1h1m", "1d1h"]);
    }
}
