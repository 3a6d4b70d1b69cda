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
    let mut depth = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (at, byte) in json.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' if !is_in_string => {
                if depth == MAX_SHOWN_DEPTH {
                    kept.extend(&json[done..at]);
                    done = at;
                }
                depth += 1;
            }
            b'}' | b']' if !is_in_string => {
                depth = depth.checked_sub(1)?;
                if depth == MAX_SHOWN_DEPTH {
                    kept.extend(
                        format!("\"(nested too deeply to show; hash {:016x})\"", xxh3_64(&json[done..at])).bytes(),
                    );
                    done = at + 1;
                }
            }
            _ => {}
        }
    }
    if done == 0 {
        return serde_json::from_slice(json).ok();
    }
    kept.extend(&json[done..]);
    serde_json::from_slice(&kept).ok()
}
