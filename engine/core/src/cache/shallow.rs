//! JSON that can be decoded whatever its depth. The API server takes 10,000 levels, and serde_json 127.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

/// Less than serde's 128, because the value is nested in an answer that a client must decode.
const MAX_SHOWN_DEPTH: usize = 100;

/// Each value that lies too deep becomes a note, with a hash so that a change in it shows. `None` if it is not JSON.
pub fn decode_shallow(json: &[u8]) -> Option<Value> {
    // `json` is dealt with up to `done`.
    let mut kept = Vec::new();
    let mut done = 0;
    for (at, _) in brackets(json).filter(|(_, depth)| *depth == MAX_SHOWN_DEPTH) {
        if b"{[".contains(&json[at]) {
            kept.extend(&json[done..at]);
            done = at;
        } else {
            kept.extend(format!("\"(nested too deeply to show; hash {:016x})\"", xxh3_64(&json[done..at])).bytes());
            done = at + 1;
        }
    }
    if done == 0 {
        return serde_json::from_slice(json).ok();
    }
    kept.extend(&json[done..]);
    serde_json::from_slice(&kept).ok()
}

pub fn depth_of(json: &[u8]) -> usize {
    brackets(json).map(|(_, depth)| depth + 1).max().unwrap_or_default()
}

/// The place of each bracket and brace outside strings, with the number of those that are open around its pair.
fn brackets(json: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut is_escaped = false;
    json.iter().enumerate().filter_map(move |(at, byte)| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' if !is_in_string => {
                depth += 1;
                return Some((at, depth - 1));
            }
            b'}' | b']' if !is_in_string => {
                depth = depth.checked_sub(1)?;
                return Some((at, depth));
            }
            _ => {}
        }
        None
    })
}
