//! The sensitive objects that an attempt has read, so that their values can be masked in all that it leaves behind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use warmlog_store::Key;

use crate::cache::Cached;

/// Shorter values, such as `true` and `5432`, are all over any request.
const SHORTEST_MASKED: usize = 6;
const RESERVED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What is escaped by the strictest encoders, by Go, by Python and by JavaScript.
const RESERVED_IN_URLS: [&AsciiSet; 4] = [
    &RESERVED,
    &RESERVED.remove(b'~'),
    &RESERVED.remove(b'~').remove(b'/'),
    &RESERVED.remove(b'~').remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
];
/// The maps whose keys are users' text. Any other key is the name of a field.
const KEYED_BY_USERS: [&str; 5] = ["data", "binaryData", "stringData", "labels", "annotations"];

/// Clones share what they have been shown.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<SeenValues>>);

#[derive(Default)]
struct SeenValues {
    /// Most attempts never need a mask, so these are decoded only for the first.
    objects: BTreeMap<(Key, usize), Cached>,
    /// Each sensitive value, with its mask. A value that is in several places takes the first place's mask.
    values: BTreeMap<Vec<u8>, String>,
    masks: Option<Arc<Replacements>>,
    has_seen_any: bool,
}

struct Replacements {
    finder: AhoCorasick,
    with: Vec<String>,
}

impl Secrets {
    /// Notes that `object` was read. One that is not sensitive is passed over.
    pub fn note(&self, object: &Cached) {
        if object.feed().sensitive && !object.feed().metadata_only {
            let identity = (object.envelope().key.clone(), Arc::as_ptr(&object.object).addr());
            let mut noted = self.0.lock();
            noted.objects.insert(identity, object.clone());
            noted.has_seen_any = true;
        }
    }

    /// Notes a sensitive object, a list of them or a patch to one, which is called `name` unless it says.
    pub fn note_json(&self, name: &str, json: &Value) {
        let mut noted = self.0.lock();
        noted.has_seen_any = true;
        match json["items"].as_array() {
            Some(items) => items.iter().for_each(|item| noted.take_in(name, item)),
            None => noted.take_in(name, json),
        }
    }

    /// Notes a value that is of no object.
    pub fn note_value(&self, value: &str, mask: &str) {
        self.0.lock().add(value.into(), mask.into());
    }

    /// Whether it has been shown no sensitive object.
    pub fn is_empty(&self) -> bool {
        !self.0.lock().has_seen_any
    }

    /// Does the slow part of masking now, so that the engine's thread need not.
    pub fn prepare(&self) {
        self.0.lock().masks();
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.lock().masks().map_or_else(|| text.into(), |masks| masks.in_text(text))
    }

    /// The same for the body of a request or a reply. JSON stays JSON of the same shape.
    pub fn mask_body(&self, body: &Bytes) -> Bytes {
        self.0.lock().masks().map_or_else(|| body.clone(), |masks| masks.in_body(body))
    }

    /// For a replay: a recorded body, with the value of a stand-in in place of each mask.
    pub fn unmask_body(&self, body: &Bytes) -> Bytes {
        let noted = self.0.lock();
        let pairs = noted.values.iter().flat_map(|(value, mask)| {
            let plain = String::from_utf8(value.clone()).ok().map(|value| (mask.clone(), value));
            plain.into_iter().chain([(in_base64(mask), BASE64_STANDARD.encode(value))])
        });
        Replacements::new(pairs).map_or_else(|| body.clone(), |values| values.in_body(body))
    }
}

impl SeenValues {
    fn masks(&mut self) -> Option<Arc<Replacements>> {
        for object in mem::take(&mut self.objects).values() {
            self.take_in("", &object.decode().unwrap_or_default());
        }
        if self.masks.is_none() {
            self.masks =
                Replacements::new(self.values.iter().flat_map(|(value, mask)| spellings(value, mask))).map(Arc::new);
        }
        self.masks.clone()
    }

    fn take_in(&mut self, name: &str, object: &Value) {
        let metadata = &object["metadata"];
        let name = metadata["name"].as_str().unwrap_or(name);
        let mut found = Vec::new();
        match object.as_object() {
            Some(fields) => {
                let content = fields
                    .iter()
                    .filter(|(field, _)| !["apiVersion", "kind", "metadata", "type"].contains(&field.as_str()));
                content.for_each(|(field, value)| strings_in(field, value, &mut found));
            }
            None => {
                for operation in object.as_array().into_iter().flatten() {
                    let field = operation["path"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
                    strings_in(field, &operation["value"], &mut found);
                }
            }
        }
        for (field, text) in found {
            // A Secret holds base64, and a stand-in or another kind may not. A value that only looks like it is masked too.
            let is_encoded =
                object["data"][field] == text && object["kind"] != "ConfigMap" || object["binaryData"][field] == text;
            let decoded = BASE64_STANDARD.decode(text).ok().filter(|_| is_encoded || object.is_array());
            let value = decoded.unwrap_or_else(|| text.into());
            // Its name and its namespace are in the log in any case.
            let is_public =
                [Some(name), metadata["namespace"].as_str()].contains(&str::from_utf8(&value).ok().or(Some("")));
            if value.trim_ascii().len() >= SHORTEST_MASKED && !is_public {
                self.add(value, format!("[masked:{name}:{field}]"));
            }
        }
    }

    fn add(&mut self, value: Vec<u8>, mask: String) {
        if self.values.get(&value).is_none_or(|known| mask < *known) {
            self.values.insert(value, mask);
            self.masks = None;
        }
    }
}

fn strings_in<'a>(field: &'a str, value: &'a Value, found: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::String(text) => found.push((field, text)),
        Value::Array(items) => items.iter().for_each(|item| strings_in(field, item, found)),
        Value::Object(fields) => fields.iter().for_each(|(field, value)| strings_in(field, value, found)),
        _ => {}
    }
}

/// The ways in which a program is likely to write `value`, each with what takes its place.
fn spellings(value: &[u8], mask: &str) -> Vec<(String, String)> {
    let text = String::from_utf8_lossy(value);
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let in_json = unquoted(Value::from(&*text).to_string());
    let as_bytes = value.escape_ascii().to_string().replace("\\\"", "\"");
    let plain = [
        // A mask names its object, and must not be masked in turn.
        mask.to_owned(),
        text.to_string(),
        text.trim().to_owned(),
        in_json.clone(),
        unquoted(format!("{text:?}")),
        unquoted(format!("{value:?}")),
        in_json.chars().map(in_ascii_json).collect(),
        in_json.chars().map(in_html_safe_json).collect(),
        // Python's `repr`, of text and of bytes.
        unquoted(format!("{text:?}")).replace("\\\"", "\"").replace('\'', "\\'"),
        as_bytes.clone(),
        as_bytes.replace("\\'", "'"),
    ];
    let in_urls = RESERVED_IN_URLS.map(|reserved| utf8_percent_encode(text.trim(), reserved).to_string());
    let in_forms = in_urls.clone().map(|spelling| spelling.replace("%20", "+"));
    // Inside longer base64, such as that of `user:password`, it can start at any of three offsets.
    let inner = (0..3).filter_map(|offset| value.get(offset..)).map(|rest| &rest[..rest.len() / 3 * 3]);
    let encoded =
        inner.filter(|inner| inner.len() >= SHORTEST_MASKED).chain([value]).map(|bytes| BASE64_STANDARD.encode(bytes));
    let plain = plain.into_iter().chain(in_urls).chain(in_forms).map(|spelling| (spelling, mask.to_owned()));
    plain.chain(encoded.chain([in_base64(mask)]).map(|spelling| (spelling, in_base64(mask)))).collect()
}

/// As Python writes JSON.
fn in_ascii_json(c: char) -> String {
    if c.is_ascii() {
        c.into()
    } else {
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    }
}

/// As Go writes JSON.
fn in_html_safe_json(c: char) -> String {
    if "<>&".contains(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
}

/// With no padding, so that base64 around it stays valid.
fn in_base64(mask: &str) -> String {
    BASE64_STANDARD.encode(format!("{mask}{}", " ".repeat(mask.len().next_multiple_of(3) - mask.len())))
}

impl Replacements {
    fn new(pairs: impl Iterator<Item = (String, String)>) -> Option<Self> {
        let (found, with): (Vec<_>, Vec<_>) = BTreeMap::from_iter(pairs).into_iter().unzip();
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&found).ok();
        Some(Self { finder: (!found.is_empty()).then(build)??, with })
    }

    fn in_text(&self, text: &str) -> String {
        self.finder.replace_all(text, &self.with)
    }

    fn in_body(&self, body: &Bytes) -> Bytes {
        let Ok(mut json) = serde_json::from_slice::<Value>(body) else {
            return self.finder.replace_all_bytes(body, &self.with).into();
        };
        let before = json.clone();
        self.in_json("", &mut json);
        if json == before { body.clone() } else { json.to_string().into() }
    }

    fn in_json(&self, field: &str, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.in_text(text),
            Value::Number(number) if self.finder.is_match(&number.to_string()) => *json = 0.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.in_json(field, item)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(field, value)| self.in_json(field, value));
                if KEYED_BY_USERS.contains(&field) {
                    *fields = mem::take(fields).into_iter().map(|(key, value)| (self.in_text(&key), value)).collect();
                }
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MASK: &str = "[masked:db:password]";

    fn having(value: &str) -> Secrets {
        let secrets = Secrets::default();
        let data = json!({"password": BASE64_STANDARD.encode(value)});
        secrets.note_json("", &json!({"kind": "Secret", "metadata": {"name": "db"}, "type": "Opaque", "data": data}));
        secrets
    }

    #[test]
    fn every_usual_spelling_is_masked() {
        let value = "p@ss \"wörd\"/7\n";
        let spellings = [
            value.into(),
            value.trim().into(),
            format!("{value:?}"),
            format!("{:?}", value.as_bytes()),
            json!(value).to_string(),
            "p%40ss%20%22w%C3%B6rd%22%2F7".into(),
        ];
        for spelling in spellings {
            assert_eq!(having(value).mask(&spelling).trim_matches(['"', '[', ']']), MASK.trim_matches(['[', ']']));
        }
    }

    #[test]
    fn the_spellings_of_python_go_and_javascript_are_masked() {
        let spellings = [
            r#"a'b\"c\\ \u00e9/<"#,
            r#"a'b\"c\\ é/\u003c"#,
            r#"a\'b"c\\ é/<"#,
            r#"a\'b"c\\ \xc3\xa9/<"#,
            "a%27b%22c%5C%20%C3%A9/%3C",
            "a%27b%22c%5C+%C3%A9%2F%3C",
            "a'b%22c%5C%20%C3%A9%2F%3C",
        ];
        assert_eq!(spellings.map(|spelling| having(r#"a'b"c\ é/<"#).mask(spelling)), [MASK; 7]);
    }

    #[test]
    fn a_value_inside_longer_base64_is_masked_and_leaves_it_valid() {
        for user in ["", "a:", "ab:", "abc:"] {
            let masked = having("correct-horse").mask(&BASE64_STANDARD.encode(format!("{user}correct-horse")));
            let decoded = String::from_utf8(BASE64_STANDARD.decode(masked).unwrap()).unwrap();
            assert!(decoded.contains(MASK) && !decoded.contains("rect-hor"), "{decoded}");
        }
    }

    #[test]
    fn the_shortest_value_that_is_masked_has_six_bytes() {
        assert_eq!([having("abcde").mask("abcde"), having("abcdef").mask("abcdef")], ["abcde", MASK]);
    }

    #[test]
    fn json_keeps_its_shape_and_a_stand_in_takes_the_place_of_the_mask() {
        let body = |value: &str| json!({"password": value, "blob": BASE64_STANDARD.encode(value), "type": "Opaque"});
        let masked = having("password").mask_body(&body("password").to_string().into());
        assert_eq!(serde_json::from_slice::<Value>(&masked).unwrap()["password"], MASK);
        assert_eq!(having("password").mask_body(&masked), masked);
        assert_eq!(having("stand-in").unmask_body(&masked), body("stand-in").to_string());
    }
}
