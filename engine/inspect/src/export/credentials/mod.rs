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
use ring::hmac;
use serde_json::{Map, Value};
use warmlog_engine::text::{clipped, counted};

use names::{Place, is_credential, is_reference, is_user, may_name_a_secret};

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
    /// The names of the Secrets that are recorded or referred to.
    secrets: HashSet<String>,
    quotings: usize,
}

/// Values that are masked wherever else they turn up, as when a reconciler copies one or an error quotes it.
#[derive(Default)]
struct Followed {
    /// Each with the name that it was found under.
    values: Vec<(String, String)>,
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
            secrets: HashSet::new(),
            quotings: 0,
        })
    }

    pub(super) fn note(&self) -> Option<String> {
        let more = self.names.len().saturating_sub(MAX_NAMES_TOLD);
        let names = self.names.iter().take(MAX_NAMES_TOLD).cloned().chain((more > 0).then(|| format!("{more} more")));
        let count = counted(self.masks.len(), "credential");
        let names = Vec::from_iter(names).join(", ");
        (!self.masks.is_empty()).then(|| format!("has {count} masked ({names}); an export with --no-redact keeps them"))
    }

    /// Notes a Secret's name, so that it is not taken for a credential.
    pub(super) fn note_secret(&mut self, name: &str) {
        self.secrets.insert(name.into());
    }

    /// Ends the first reading of a history. The values that it found are now masked wherever they stand, also in
    /// records that come before the one which gave them away.
    pub(super) fn start_over(&mut self) {
        self.masks.clear();
        self.names.clear();
        self.followed.values.retain(|(value, _)| !self.secrets.contains(value));
        self.followed.build_finder();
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
        masked += &text[done..];
        for (value, name) in self.followed.found_in(&masked) {
            masked = masked.replace(&value, &self.mask(&name, &value));
        }
        std::mem::replace(text, masked) != *text
    }

    fn visit(&mut self, field: &str, json: &mut Value) -> bool {
        match json {
            _ if is_reference(field) => {
                let named = json["name"].as_str().or(json.as_str()).filter(|_| field.starts_with("secret"));
                named.into_iter().for_each(|name| self.note_secret(name));
                false
            }
            Value::String(text) => self.visit_string(field, text, Place::Schema),
            // Shorter numbers are settings.
            Value::Number(number)
                if number.as_u64() > Some(99_999) && is_credential(field, "Digits", Place::Schema) =>
            {
                let mask = self.mask(field, &number.to_string());
                *json = u32::from_str_radix(&mask[mask.len() - 7..], 16).unwrap_or_default().into();
                true
            }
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
        // With a name beside it, a `key` selects from a Secret.
        let holds_a_key = text("name").is_none() && field.to_lowercase().ends_with("credentials");
        let mut has_changed = false;
        for (name, value) in fields {
            has_changed |= match (name.as_str(), value) {
                ("name" | "namespace" | "kind" | "apiVersion" | "uid" | "resourceVersion", Value::String(_))
                    if !is_users_map =>
                {
                    false
                }
                ("value", Value::String(text)) if !is_users_map => {
                    self.visit_string(&name_of_value, text, Place::Variable)
                }
                ("key", Value::String(text)) if holds_a_key => self.visit_string(field, text, Place::Key),
                (name, Value::String(text)) if field == "binaryData" => self.visit_encoded(name, text),
                (name, Value::String(text)) if is_users_map => self.visit_string(name, text, Place::Key),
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
            has_changed |= self.visit_string(name.as_deref().unwrap_or(field), text, Place::Key);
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
        let has_changed = !text.starts_with(ENCODED_PEM) && self.visit_string(name, &mut text, Place::Key);
        if has_changed {
            *encoded = BASE64_STANDARD.encode(text);
        }
        has_changed
    }

    fn mask(&mut self, name: &str, value: &str) -> String {
        let is_a_secrets_name =
            may_name_a_secret(name) && self.secrets.contains(value.rsplit('/').next().unwrap_or(value));
        if self.masks.contains(value) || is_a_secrets_name {
            return value.into();
        }
        let mask = mask_of(&self.key, value);
        if self.masks.insert(mask.clone()) && !is_user(name) {
            self.followed.add(value, name);
        }
        self.names.insert(clipped(name.trim_start_matches('-'), 64));
        mask
    }
}

fn mask_of(key: &hmac::Key, value: &str) -> String {
    format!("masked{:02x}", hmac::sign(key, value.as_bytes()).as_ref()[..MASK_BYTES].iter().format(""))
}

impl Followed {
    fn add(&mut self, value: &str, name: &str) {
        // A password such as `postgres` is also the name of an image, a host and a user.
        let could_be_a_name = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        let could_be_a_number = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_digit());
        let is_known = || self.found_in(value).first().is_some_and(|(known, _)| known == value);
        if value.len() < 6 || could_be_a_name || could_be_a_number || self.values.len() == MAX_FOLLOWED || is_known() {
            return;
        }
        self.values.push((value.into(), name.into()));
        if self.recent().len() > MAX_RECENT {
            self.build_finder();
        }
    }

    fn build_finder(&mut self) {
        let values = self.values.iter().map(|(value, _)| value);
        self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok();
    }

    fn recent(&self) -> &[(String, String)] {
        &self.values[self.finder.as_ref().map_or(0, AhoCorasick::patterns_len)..]
    }

    /// The longest first, because a shorter one may be part of it.
    fn found_in(&self, text: &str) -> Vec<(String, String)> {
        let older = self.finder.iter().flat_map(|finder| finder.find_iter(text)).map(|it| &self.values[it.pattern()]);
        let recent = self.recent().iter().filter(|(value, _)| text.contains(value));
        let mut found = Vec::from_iter(older.chain(recent).cloned());
        found.sort_by_key(|(value, _)| Reverse(value.len()));
        found
    }
}
