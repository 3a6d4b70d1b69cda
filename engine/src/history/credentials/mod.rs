//! Masking the credentials that people put where no Secret is: in `env`, arguments, annotations and ConfigMaps.

mod names;
#[cfg(test)]
mod tests;
mod text;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use names::{Place, is_credential, is_reference};
use ring::hmac;
use serde_json::{Map, Value};

use crate::text::{clipped, counted};

/// A mask is letters and digits in a multiple of four, so that it is also a name, part of a URL and base64.
const MASK_BYTES: usize = 7;
/// JSON that is quoted in more strings than this is searched as text.
const MAX_QUOTINGS: usize = 3;
const MAX_FOLLOWED: usize = 10_000;
/// The finder is rebuilt once this many values have been found since the last time.
const MAX_RECENT: usize = 32;
const MAX_NAMES_TOLD: usize = 12;
/// `-----BEGIN` in base64.
const ENCODED_PEM: &str = "LS0tLS1CRUdJT";

pub(super) struct Credentials {
    /// It is never stored, so a guess at a value cannot be checked against its mask.
    key: hmac::Key,
    masks: HashSet<String>,
    names: BTreeSet<String>,
    followed: Followed,
    quotings: usize,
}

/// Values that are masked wherever else they turn up, as when a reconciler copies one or an error quotes it.
#[derive(Default)]
struct Followed {
    values: Vec<String>,
    /// It finds the first `patterns_len` of them.
    finder: Option<AhoCorasick>,
}

impl Credentials {
    pub(super) fn new() -> Result<Self, String> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new());
        Ok(Self {
            key: key.map_err(|_| "the system has no randomness to make masks from")?,
            masks: HashSet::new(),
            names: BTreeSet::new(),
            followed: Followed::default(),
            quotings: 0,
        })
    }

    /// What it masked, if anything.
    pub(super) fn note(&self) -> Option<String> {
        let more = self.names.len().saturating_sub(MAX_NAMES_TOLD);
        let names = self.names.iter().take(MAX_NAMES_TOLD).cloned().chain((more > 0).then(|| format!("{more} more")));
        let (count, names) = (counted(self.masks.len(), "credential"), Vec::from_iter(names).join(", "));
        (!self.masks.is_empty()).then(|| format!("has {count} masked ({names}); an export with --no-redact keeps them"))
    }

    /// Masks an object, a list or a patch. Says whether anything changed.
    pub(super) fn mask_json(&mut self, json: &mut Value) -> bool {
        let followed = self.followed.values.len();
        let has_changed = self.visit("", json);
        // A copy may come before the field that gives it away.
        (self.followed.values.len() > followed && self.visit("", json)) | has_changed
    }

    pub(super) fn mask_text(&mut self, text: &mut String) -> bool {
        let findings = Vec::from_iter(text::find(text).into_iter().map(|(range, name)| (range, name.to_owned())));
        let mut masked = String::new();
        let mut done = 0;
        for (range, name) in &findings {
            masked += &text[done..range.start];
            masked += &self.mask(name, &text[range.clone()]);
            done = range.end;
        }
        let masked = self.followed.replace(masked + &text[done..], |value| mask_of(&self.key, value));
        std::mem::replace(text, masked) != *text
    }

    fn visit(&mut self, field: &str, json: &mut Value) -> bool {
        match json {
            _ if is_reference(field) => false,
            Value::String(text) => self.visit_string(field, text, Place::Field),
            Value::Array(items) => self.visit_list(field, items),
            Value::Object(fields) => self.visit_object(field, fields),
            _ => false,
        }
    }

    fn visit_object(&mut self, field: &str, fields: &mut Map<String, Value>) -> bool {
        let text = |name| fields.get(name).and_then(Value::as_str);
        // An element of `env`, an operation of a JSON patch, or `password: {value: …}`.
        let name_of_value = text("name").or(text("path")).or(text("key")).unwrap_or(field).to_owned();
        let is_users_map = ["data", "stringData", "annotations"].contains(&field);
        let mut has_changed = false;
        for (name, value) in fields {
            has_changed |= match (name.as_str(), value) {
                ("name" | "namespace" | "kind" | "apiVersion" | "uid" | "resourceVersion", Value::String(_))
                    if !is_users_map =>
                {
                    false
                }
                ("value", Value::String(text)) if !is_users_map => {
                    self.visit_string(&name_of_value, text, Place::Setting)
                }
                (name, Value::String(text)) if field == "binaryData" => self.visit_encoded(name, text),
                (name, Value::String(text)) if is_users_map => self.visit_string(name, text, Place::Field),
                (name, value) => self.visit(name, value),
            };
        }
        has_changed
    }

    fn visit_list(&mut self, field: &str, items: &mut [Value]) -> bool {
        let mut has_changed = false;
        let mut flag: Option<String> = None;
        for item in items {
            let after = flag.take();
            let Value::String(text) = item else {
                has_changed |= self.visit(field, item);
                continue;
            };
            // A flag's value may be the next argument.
            flag = (text.starts_with('-') && !text.contains(['=', ' '])).then(|| text.clone());
            let name = after.filter(|_| !text.starts_with("--"));
            has_changed |= self.visit_string(name.as_deref().unwrap_or(field), text, Place::Field);
        }
        has_changed
    }

    fn visit_string(&mut self, name: &str, text: &mut String, place: Place) -> bool {
        if is_credential(name, text, place) {
            let mask = self.mask(name, text);
            return std::mem::replace(text, mask) != *text;
        }
        if text.starts_with(ENCODED_PEM) {
            return self.visit_encoded(name, text);
        }
        let is_json = self.quotings < MAX_QUOTINGS && text.starts_with(['{', '[']);
        let Some(mut quoted) = is_json.then(|| serde_json::from_str::<Value>(text).ok()).flatten() else {
            return self.mask_text(text);
        };
        self.quotings += 1;
        let has_changed = self.visit("", &mut quoted);
        self.quotings -= 1;
        if has_changed {
            *text = quoted.to_string();
        }
        has_changed
    }

    fn visit_encoded(&mut self, name: &str, encoded: &mut String) -> bool {
        let Ok(bytes) = BASE64_STANDARD.decode(&*encoded) else { return self.mask_text(encoded) };
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        let has_changed = !text.starts_with(ENCODED_PEM) && self.visit_string(name, &mut text, Place::Field);
        if has_changed {
            *encoded = BASE64_STANDARD.encode(text);
        }
        has_changed
    }

    fn mask(&mut self, name: &str, value: &str) -> String {
        if self.masks.contains(value) {
            return value.into();
        }
        let mask = mask_of(&self.key, value);
        if self.masks.insert(mask.clone()) {
            self.followed.add(value);
        }
        self.names.insert(clipped(name.trim_start_matches('-'), 64));
        mask
    }
}

fn mask_of(key: &hmac::Key, value: &str) -> String {
    format!("masked{:02x}", hmac::sign(key, value.as_bytes()).as_ref()[..MASK_BYTES].iter().format(""))
}

impl Followed {
    fn add(&mut self, value: &str) {
        // A password such as `postgres` is also the name of an image, a host and a user.
        let could_be_a_name = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        let could_be_a_number = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_digit());
        if value.len() < 6 || could_be_a_name || could_be_a_number || self.values.len() == MAX_FOLLOWED {
            return;
        }
        self.values.push(value.into());
        if self.recent().len() > MAX_RECENT {
            self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.values).ok();
        }
    }

    fn recent(&self) -> &[String] {
        &self.values[self.finder.as_ref().map_or(0, AhoCorasick::patterns_len)..]
    }

    fn replace(&self, text: String, mask: impl Fn(&str) -> String) -> String {
        let older = self.finder.iter().flat_map(|finder| finder.find_iter(&text)).map(|it| &self.values[it.pattern()]);
        let recent = self.recent().iter().filter(|value| text.contains(*value));
        let found = BTreeSet::from_iter(older.chain(recent).map(|value| (Reverse(value.len()), value)));
        found.into_iter().fold(text, |text, (_, value)| text.replace(value, &mask(value)))
    }
}
