//! YAML that kubectl reads back to the same object, whatever its text and its depth.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::LitStr;

/// Enough for the server's 10,000 levels. Only the part that is used takes memory.
const DEEP_STACK_BYTES: usize = 512 << 20;
const DEEPEST: usize = 10_100;
/// The library cannot be told to quote a key. So text that needs quotes gets a last NUL, which forces them, and comes out so.
const END_OF_QUOTED: &str = r#"\0""#;

/// What a terminal or a page would not show as it is, or YAML does not allow.
static UNSEEN: LazyLock<Regex> = LazyLock::new(|| regex(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\x{FFFE}\x{FFFF}--\n]"));
/// Text that can pass for no number, time or piece of syntax in kubectl's YAML 1.1.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:[A-Za-z/]|--[a-z]|[0-9a-f]{8}-|\d+(?:\.\d+){2}|\d+[mkKMGTshd])(?:[:,]? ?[A-Za-z0-9_./@=+()-])*$")
});
/// Lines that a block can hold with no word on their indentation or their last line breaks.
static BLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"^\S.*\n(?:(?s:.*)\S\n?)?$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub fn to_yaml(value: &Value) -> Result<String, String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, min_fold_chars: 0 };
    let mut text = String::new();
    serde_saphyr::to_fmt_writer_with_options(&mut text, &Styled(value), options).map_err(|error| error.to_string())?;
    // These stand only between double quotes.
    let escape = |found: &Captures<'_>| String::from_iter(found[0].chars().map(|c| format!(r"\U{:08x}", u32::from(c))));
    Ok(UNSEEN.replace_all(&text.replace(END_OF_QUOTED, "\""), escape).into())
}

/// Decodes JSON for `use_it`, which runs on a larger stack if the JSON is too deep for this one.
pub fn with_any_depth<T: Send>(json: &str, use_it: impl FnOnce(Value) -> T + Send) -> Result<T, String> {
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(use_it(value));
    }
    if warmlog_engine::cache::depth_of(json.as_bytes()) > DEEPEST {
        return Err("an object is nested more deeply than the API server allows".into());
    }
    let decode = move || {
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.disable_recursion_limit();
        Value::deserialize(&mut parser).map(use_it).map_err(|error| error.to_string())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, decode);
        thread.map_err(|error| error.to_string())?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Styled<'a>(&'a Value);

struct Text<'a>(&'a str);

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if BLOCK.is_match(text) && !UNSEEN.is_match(text) && !text.contains(END_OF_QUOTED) => {
                LitStr(text).serialize(serializer)
            }
            Value::String(text) => Text(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Styled)),
            Value::Object(fields) => {
                let mut map = serializer.serialize_map(Some(fields.len()))?;
                fields.iter().try_for_each(|(name, value)| map.serialize_entry(&Text(name), &Styled(value)))?;
                map.end()
            }
            other => other.serialize(serializer),
        }
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The library quotes such words as `no` and `null` itself.
        if PLAIN.is_match(self.0) {
            self.0.serialize(serializer)
        } else {
            format!("{}\0", self.0).serialize(serializer)
        }
    }
}
