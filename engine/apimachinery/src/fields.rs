//! Field selectors, in the syntax of `kubectl --field-selector`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use warmlog_store::record::Resource;

use crate::InvalidSelector;

/// A field selector. The default one matches everything. It prints in a canonical form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(BTreeSet<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    path: String,
    equals: bool,
    value: String,
    /// What the server takes the field for where it is absent, if it knows the field.
    zero: Option<&'static str>,
}

const NAME: &str = "metadata.name";

impl FieldSelector {
    pub fn name(&self) -> Option<&str> {
        self.required(NAME)
    }

    pub fn namespace(&self) -> Option<&str> {
        self.required("metadata.namespace")
    }

    fn required(&self, path: &str) -> Option<&str> {
        self.0.iter().find(|term| term.path == path && term.equals).map(|term| term.value.as_str())
    }

    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.0.insert(Term { path: NAME.into(), equals: true, value: name.into(), zero: None });
        self
    }

    /// Puts the path that the API server reads in place of each field that only stands for one.
    #[must_use]
    pub fn for_resource(self, resource: &Resource) -> Self {
        let resolve = |term: Term| match selectable(resource).find(|(field, _)| *field == term.path) {
            Some((_, path)) => Term { path: path.into(), zero: Some(zero_of(path)), ..term },
            None => term,
        };
        Self(self.0.into_iter().map(resolve).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.path.as_str())
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|Term { path, equals, value, zero }| {
            let is_equal = match field(object, path) {
                Value::String(text) => text == value,
                // The server leaves out a field that has its zero value.
                Value::Null => zero.map_or(["", "false", "0"].contains(&value.as_str()), |zero| zero == value),
                other => value.parse::<Value>().is_ok_and(|value| value == *other),
            };
            is_equal == *equals
        })
    }
}

pub fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    let mut values = path.split('|').map(|path| path.split('.').fold(object, |value, name| &value[name]));
    values.find(|value| !value.is_null()).unwrap_or(&Value::Null)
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
    let mut chars = value.trim().chars();
    let mut plain = String::new();
    while let Some(c) = chars.next() {
        let escaped =
            if c == '\\' { chars.next().filter(|c| "\\,=".contains(*c)) } else { Some(c).filter(|c| *c != '=') };
        plain.push(escaped.ok_or("has a '\\' or '=' in its value that is not escaped with '\\'")?);
    }
    Ok(Term { path: path.into(), equals, value: plain, zero: None })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |Term { path, equals, value, .. }: &Term| {
            let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            format!("{path}{}={value}", if *equals { "" } else { "!" })
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(term)).join(","))
    }
}

/// The fields that the API server can select on, besides the name and the namespace. In `a>b`, the field `a`
/// selects on the path `b`. In `a>b|c`, it selects on `c` where `b` is not set.
const SELECTABLE: [(&str, &str); 11] = [
    (
        "pods",
        "spec.nodeName spec.host>spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork status.phase status.podIP status.nominatedNodeName",
    ),
    (
        "events",
        "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath reason reportingComponent type source>source.component|reportingComponent",
    ),
    (
        "events.events.k8s.io",
        "regarding.kind regarding.namespace regarding.name regarding.uid regarding.apiVersion regarding.resourceVersion regarding.fieldPath reason reportingController type",
    ),
    ("secrets", "type"),
    ("services", "spec.clusterIP spec.type"),
    ("namespaces", "status.phase"),
    ("nodes", "spec.unschedulable"),
    ("replicationcontrollers", "status.replicas"),
    ("replicasets.apps", "status.replicas"),
    ("jobs.batch", "status.successful>status.succeeded"),
    ("certificatesigningrequests.certificates.k8s.io", "spec.signerName"),
];

fn zero_of(path: &str) -> &'static str {
    match path {
        "spec.hostNetwork" | "spec.unschedulable" => "false",
        "status.replicas" | "status.succeeded" => "0",
        _ => "",
    }
}

/// Each field that the API server can select a built-in resource by, with the path that it reads.
pub fn selectable(resource: &Resource) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let fields = SELECTABLE.iter().find(|(name, _)| *name == resource.to_string());
    let fields = fields.into_iter().flat_map(|(_, fields)| fields.split(' '));
    fields.map(|entry| entry.split_once('>').unwrap_or((entry, entry)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_stands_for_another_selects_on_that_one() {
        let jobs = Resource { group: "batch".into(), plural: "jobs".into(), ..Resource::default() };
        let selector = "status.successful=2".parse::<FieldSelector>().unwrap().for_resource(&jobs);
        assert!(selector.matches(&serde_json::json!({"status": {"succeeded": 2}})));
    }

    #[test]
    fn escapes_survive_and_spellings_print_alike() {
        let selector: FieldSelector = r"z != , metadata.name==a\,b\=c\\".parse().unwrap();
        assert_eq!((selector.name(), selector.to_string().as_str()), (Some(r"a,b=c\"), r"metadata.name=a\,b\=c\\,z!="));
        assert!(["a", "=b", "a=b=c", r"a=\b", "a b=c"].iter().all(|text| text.parse::<FieldSelector>().is_err()));
    }
}
