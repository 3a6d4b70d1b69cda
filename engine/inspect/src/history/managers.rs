//! Who made a change, as far as `metadata.managedFields` proves it.
//!
//! A write leaves its own manager's entry with a new time or with more fields, and every other entry with no more than it
//! had. Within one second it may leave no trace but that its manager alone owns what changed. Taking a field or an element
//! away may leave none at all.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fields::{FieldPath, Segment};

/// The server's own names for what nobody is known to have written.
const PLACEHOLDERS: [&str; 2] = ["before-first-apply", "ancient-changes"];

/// The managers of the update from `old` to `new`, which gave a value to each of `set`. Unless `is_one_write`, there may be
/// several.
pub(super) fn of_update(old: &Value, new: &Value, set: &[&FieldPath], is_one_write: bool) -> Vec<String> {
    let has_written = |entry: &&Value| {
        let is_same =
            |before: &&Value| ["manager", "operation", "subresource"].iter().all(|it| before[it] == entry[it]);
        !entries(old)
            .filter(is_same)
            .any(|before| before["time"] == entry["time"] && has_all(&before["fieldsV1"], &entry["fieldsV1"]))
    };
    // With none before, as in a feed that has begun to keep them, every entry would look new.
    let writers = names(entries(new).filter(has_written).filter(|_| entries(old).next().is_some()));
    // The server changes some fields itself, as for a Binding, and leaves them to those who had them.
    let owners: Option<Vec<_>> = set.iter().map(|path| sole_owner(old, new, path)).collect();
    let is_latest = |entry: &&Value| {
        entry["time"].is_null() || entries(new).all(|it| it["time"].as_str() <= entry["time"].as_str())
    };
    let owners = owners.filter(|owners| owners.iter().all(is_latest)).unwrap_or_default();
    let managers = if writers.is_empty() { names(owners.into_iter()) } else { writers };
    if is_one_write && managers.len() > 1 { Vec::new() } else { managers.into_iter().collect() }
}

/// Of an object that may have been written since, it is known only if nobody has.
pub(super) fn of_creation(object: &Value, is_one_write: bool) -> Vec<String> {
    let managers = names(entries(object));
    let is_as_created = || entries(object).all(|entry| entry["time"] == object["metadata"]["creationTimestamp"]);
    if managers.len() == 1 && (is_one_write || is_as_created()) { managers.into_iter().collect() } else { Vec::new() }
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn names<'a>(entries: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let names = entries.filter_map(|entry| entry["manager"].as_str());
    names.filter(|name| !PLACEHOLDERS.contains(name)).map(String::from).collect()
}

fn has_all(fields: &Value, of: &Value) -> bool {
    of.as_object().into_iter().flatten().all(|(name, below)| fields.get(name).is_some_and(|own| has_all(own, below)))
}

/// The entry that owns the value at `path`, or one that holds it, as a whole.
fn sole_owner<'a>(old: &Value, new: &'a Value, path: &FieldPath) -> Option<&'a Value> {
    let claims = |object| entries(object).filter_map(|entry| Some((claim(&entry["fieldsV1"], &path.0)?, entry)));
    let (deepest, owner) = claims(new).max_by_key(|(claim, _)| *claim)?;
    let is_shared = claims(new).filter(|(claim, _)| *claim == deepest).count() > 1;
    // A map or a list whose members are owned one by one may itself be owned, by whoever made it.
    let had_members = entries(old).filter_map(|entry| claim(&entry["fieldsV1"], &path.0)).any(|claim| claim > deepest);
    (!deepest.has_members && !had_members && !is_shared).then_some(owner)
}

/// How far a set of fields follows a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    depth: usize,
    has_members: bool,
}

fn claim(fields: &Value, path: &[Segment]) -> Option<Claim> {
    let members = fields.as_object()?;
    let is_element = |name: &str, key: &str, id: &Value| {
        let keys = name.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Value>(keys).ok());
        keys.is_some_and(|keys| keys[key] == *id)
    };
    let below = path.split_first().and_then(|(segment, rest)| match segment {
        Segment::Field(name) => claim(&fields[format!("f:{name}")], rest),
        Segment::Keyed(key, id) => claim(members.iter().find(|(name, _)| is_element(name, key, id))?.1, rest),
        Segment::Index(_) => None,
    });
    let here = Claim { depth: 0, has_members: !members.is_empty() };
    Some(below.map_or(here, |below| Claim { depth: below.depth + 1, ..below }))
}
