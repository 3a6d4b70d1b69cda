//! Paths into an object, the differences between two objects, and patterns that pick paths out.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What identifies an element in the lists of the Kubernetes API, the likeliest first.
const LIST_KEYS: [&str; 9] = ["mountPath", "name", "type", "uid", "containerPort", "port", "ip", "key", "manager"];

/// A replay leaves these out, since reconcilers take them from the clock.
pub static CONDITION_TIMES: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let times = ["lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime", "lastProbeTime"];
    times.iter().filter_map(|time| format!("conditions.{time}").parse().ok()).collect()
});

/// Where a value is. It prints as `spec.containers[name=app].image`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldPath(pub(super) Vec<Segment>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Segment {
    Field(String),
    Keyed(&'static str, Value),
    Index(usize),
}

/// One value that differs. A side that lacks it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    /// Where.
    pub path: String,
    /// The value before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    /// The value after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
    /// With `lines=true`, in place of both: their lines, each after `-`, `+` or a space.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
}

/// Field names in a row, such as `env.value`, at any depth and through any lists. `*` is any one name,
/// and a name with dots goes in brackets: `annotations[example.com/key]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(Vec<String>);

/// Every value that differs. Elements of a list are matched by their key, where they have one.
pub fn compare(old: &Value, new: &Value) -> Vec<(FieldPath, FieldChange)> {
    let mut changes = Vec::new();
    descend(&mut FieldPath::default(), Some(old), Some(new), &mut changes);
    changes
}

fn descend(
    path: &mut FieldPath,
    old: Option<&Value>,
    new: Option<&Value>,
    changes: &mut Vec<(FieldPath, FieldChange)>,
) {
    // Go writes null for some of what it leaves out elsewhere.
    let old = old.filter(|old| !old.is_null());
    let new = new.filter(|new| !new.is_null());
    let mut into = |path: &mut FieldPath, segment, old: Option<&Value>, new: Option<&Value>| {
        path.0.push(segment);
        descend(path, old, new, changes);
        path.0.pop();
    };
    let has_fields = |value: &Value| value.as_object().is_some_and(|fields| !fields.is_empty());
    let is_element = matches!(path.0.last(), Some(Segment::Keyed(..)));
    match (old, new) {
        _ if old == new => {}
        // A map that appears is shown by its fields, so that a first label looks like any other.
        (Some(Value::Object(_)), Some(Value::Object(_))) | (Some(_), None) | (None, Some(_))
            if old.is_some() && new.is_some() || (!is_element && old.or(new).is_some_and(has_fields)) =>
        {
            for name in BTreeSet::from_iter(
                [old, new].into_iter().flatten().filter_map(Value::as_object).flat_map(|fields| fields.keys()),
            ) {
                into(
                    path,
                    Segment::Field(name.clone()),
                    old.and_then(|old| old.get(name)),
                    new.and_then(|new| new.get(name)),
                );
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if let Some(key) = list_key(old, new) => {
            let find = |list: &'_ [Value], id: &Value| list.iter().position(|element| element[key] == *id);
            for element in old.iter().chain(new.iter().filter(|element| find(old, &element[key]).is_none())) {
                let id = &element[key];
                into(
                    path,
                    Segment::Keyed(key, id.clone()),
                    find(old, id).map(|at| &old[at]),
                    find(new, id).map(|at| &new[at]),
                );
            }
            let order = |list: &[Value], other: &[Value]| {
                Value::from_iter(list.iter().map(|element| element[key].clone()).filter(|id| find(other, id).is_some()))
            };
            let (old, new) = (order(old, new), order(new, old));
            if old != new {
                changes.push((
                    path.clone(),
                    FieldChange { path: format!("{path}[*].{key}"), old: Some(old), new: Some(new), lines: Vec::new() },
                ));
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            old.iter()
                .zip(new)
                .enumerate()
                .for_each(|(index, (old, new))| into(path, Segment::Index(index), Some(old), Some(new)));
        }
        _ => changes.push((
            path.clone(),
            FieldChange { path: path.to_string(), old: old.cloned(), new: new.cloned(), lines: Vec::new() },
        )),
    }
}

fn list_key(old: &[Value], new: &[Value]) -> Option<&'static str> {
    /// Matching is quadratic.
    const LONGEST: usize = 1000;
    let identifies = |key: &str, list: &[Value]| {
        let mut seen = HashSet::new();
        list.len() <= LONGEST
            && list
                .iter()
                .all(|element| (element[key].is_string() || element[key].is_number()) && seen.insert(&element[key]))
    };
    LIST_KEYS.into_iter().find(|key| identifies(key, old) && identifies(key, new))
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Field(name) if name.is_empty() || name.contains(['.', '[', ']']) => write!(f, "[{name}]"),
            Segment::Field(name) => write!(f, "{}{name}", if at == 0 { "" } else { "." }),
            Segment::Keyed(key, Value::String(id)) => write!(f, "[{key}={id}]"),
            Segment::Keyed(key, id) => write!(f, "[{key}={id}]"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

impl Pattern {
    pub(crate) fn ends(&self, names: &[impl AsRef<str>]) -> bool {
        let tail = names.len().checked_sub(self.0.len()).map(|start| &names[start..]);
        tail.is_some_and(|tail| self.0.iter().zip(tail).all(|(own, name)| own == "*" || own == name.as_ref()))
    }

    /// Whether `path` leads to what it matches, or into that.
    pub(super) fn covers(&self, path: &FieldPath) -> bool {
        let names =
            path.0.iter().filter_map(|segment| if let Segment::Field(name) = segment { Some(name) } else { None });
        let names = Vec::from_iter(names);
        (1..=names.len()).any(|length| self.ends(&names[..length]))
    }

    pub fn remove_from(&self, value: &mut Value) {
        self.remove_below(value, &mut Vec::new());
    }

    fn remove_below(&self, value: &mut Value, names: &mut Vec<String>) {
        match value {
            Value::Array(elements) => elements.iter_mut().for_each(|element| self.remove_below(element, names)),
            Value::Object(fields) => fields.retain(|name, value| {
                names.push(name.clone());
                let is_match = self.ends(names);
                self.remove_below(value, names);
                names.pop();
                !is_match
            }),
            _ => {}
        }
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |problem| {
            format!("the path {text:?} {problem}; use a form such as env.value or annotations[example.com/key]")
        };
        let mut names = Vec::new();
        let mut rest = text.trim().trim_start_matches('.');
        while !rest.is_empty() {
            let (name, after) = match rest.strip_prefix('[') {
                Some(inner) => match inner.split_once(']').ok_or_else(|| invalid("lacks a ]"))? {
                    ("" | "*", after) => (None, after),
                    (name, _) if name.contains('=') || name.parse::<usize>().is_ok() => {
                        return Err(invalid("picks one element, but a path holds for all of a list"));
                    }
                    (name, after) => (Some(name.trim_matches(['"', '\''])), after),
                },
                None => {
                    let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    (Some(name), after)
                }
            };
            if name.is_some_and(|name| name.is_empty() || name.contains(']')) {
                return Err(invalid("has an empty or broken name"));
            }
            names.extend(name.map(String::from));
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        if names.is_empty() { Err(invalid("names no field")) } else { Ok(Self(names)) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(old: Value, new: Value) -> Value {
        compare(&old, &new).into_iter().map(|(_, change)| json!([change.path, change.old, change.new])).collect()
    }

    #[test]
    fn elements_are_matched_by_key_and_a_new_order_is_a_change() {
        let a = json!({"name": "a", "image": "1"});
        let b = json!({"name": "b"});
        assert_eq!(
            shown(
                json!({"c": [a], "args": ["x", "y"], "n": null}),
                json!({"c": [b, {"name": "a", "image": "2"}], "args": ["x", "z"]})
            ),
            json!([["args[1]", "y", "z"], ["c[name=a].image", "1", "2"], ["c[name=b]", null, b]])
        );
        assert_eq!(shown(json!({"c": [a, b]}), json!({"c": [b, a]})), json!([["c[*].name", ["a", "b"], ["b", "a"]]]));
        assert_eq!(
            shown(json!({}), json!({"labels": {"a.b/c": "1"}, "e": {}})),
            json!([["e", null, {}], ["labels[a.b/c]", null, "1"]])
        );
    }

    #[test]
    fn a_pattern_matches_at_any_depth_and_through_lists() {
        let without = |pattern: &str| {
            let mut value = json!({"spec": {"containers": [{"env": [{"name": "a", "value": "b"}]}]}, "x.y": 1});
            pattern.parse::<Pattern>().unwrap().remove_from(&mut value);
            value
        };
        for pattern in ["env.value", ".spec.containers[*].env[].value", "containers.*.value"] {
            assert_eq!(without(pattern)["spec"]["containers"][0]["env"], json!([{"name": "a"}]), "{pattern}");
        }
        assert!(without("['x.y']").get("x.y").is_none());
        assert!(["", "a..b", "a[b", "a[0].b", "env[name=a]", "a]"].iter().all(|text| text.parse::<Pattern>().is_err()));
    }
}
