//! Field selectors, in the syntax of `kubectl --field-selector`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::InvalidSelector;

/// A field selector. The default one matches everything. It prints in a canonical form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(BTreeSet<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    path: String,
    equals: bool,
    value: String,
}

const NAME: &str = "metadata.name";

impl FieldSelector {
    /// The one name that it allows.
    pub fn name(&self) -> Option<&str> {
        self.required(NAME)
    }

    /// The one namespace that it allows.
    pub fn namespace(&self) -> Option<&str> {
        self.required("metadata.namespace")
    }

    fn required(&self, path: &str) -> Option<&str> {
        self.0.iter().find(|term| term.path == path && term.equals).map(|term| term.value.as_str())
    }

    /// Narrows it to one name.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.0.insert(Term { path: NAME.into(), equals: true, value: name.into() });
        self
    }

    /// The same selector on other fields.
    pub fn try_map_paths<E>(self, map: impl Fn(&str) -> Result<String, E>) -> Result<Self, E> {
        self.0.into_iter().map(|term| Ok(Term { path: map(&term.path)?, ..term })).collect::<Result<_, _>>().map(Self)
    }

    /// The fields that it looks at.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.path.as_str())
    }

    /// Whether an object matches.
    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|Term { path, equals, value }| {
            let is_equal = match field(object, path) {
                Value::String(text) => text == value,
                // The server leaves out a field that has its zero value.
                Value::Null => ["", "false", "0"].contains(&value.as_str()),
                other => value.parse::<Value>().is_ok_and(|value| value == *other),
            };
            is_equal == *equals
        })
    }
}

/// The value at a dotted path, or null.
pub(crate) fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, name| &value[name])
}

impl FromStr for FieldSelector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let parse = |text: &str| term(text).map_err(|problem| InvalidSelector { term: text.into(), problem });
        terms.map(str::trim).filter(|text| !text.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn term(text: &str) -> Result<Term, &'static str> {
    let (path, value) = text.split_once('=').ok_or("has no operator; use = or !=, as in status.phase=Running")?;
    let (path, equals, value) = match path.strip_suffix('!') {
        Some(path) => (path, false, value),
        None => (path, true, value.strip_prefix('=').unwrap_or(value)),
    };
    let path = path.trim();
    if path.is_empty() || !path.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err("does not start with a field, such as status.phase");
    }
    let (mut chars, mut plain) = (value.trim().chars(), String::new());
    while let Some(c) = chars.next() {
        let escaped =
            if c == '\\' { chars.next().filter(|c| "\\,=".contains(*c)) } else { Some(c).filter(|c| *c != '=') };
        plain.push(escaped.ok_or("has a '\\' or '=' in its value that is not escaped with '\\'")?);
    }
    Ok(Term { path: path.into(), equals, value: plain })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |Term { path, equals, value }: &Term| {
            let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            format!("{path}{}={value}", if *equals { "" } else { "!" })
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(term)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_survive_and_spellings_print_alike() {
        let selector: FieldSelector = r"z != , metadata.name==a\,b\=c\\".parse().unwrap();
        assert_eq!((selector.name(), selector.to_string().as_str()), (Some(r"a,b=c\"), r"metadata.name=a\,b\=c\\,z!="));
        assert!(["a", "=b", "a=b=c", r"a=\b", "a b=c"].iter().all(|text| text.parse::<FieldSelector>().is_err()));
    }
}
