//! Who made a change, as far as `metadata.managedFields` tells.

use serde_json::Value;

use super::fields::{FieldPath, Segment};

/// The managers of the update from `old` to `new`, which gave a value to each of `set`.
pub(super) fn of_update(old: &Value, new: &Value, set: &[&FieldPath]) -> Vec<String> {
    // The writer of a field owns it. Of several owners, the newest is the one that changed it.
    let owner = |path: &&FieldPath| {
        let owners = entries(new).filter_map(|entry| Some((owned_depth(&entry["fieldsV1"], &path.0)?, entry)));
        owners.max_by_key(|(depth, entry)| (*depth, entry["time"].as_str())).map(|(_, entry)| entry)
    };
    let owners = names(set.iter().filter_map(owner));
    if !owners.is_empty() {
        return owners;
    }
    // A removal leaves nothing to own, but moves its writer's time.
    let is_touched = |entry: &&Value| {
        !entries(old).any(|before| {
            ["manager", "operation", "subresource", "time"].iter().all(|field| before[field] == entry[field])
        })
    };
    names(entries(new).filter(is_touched))
}

pub(super) fn of_object(object: &Value) -> Vec<String> {
    names(entries(object))
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn names<'a>(entries: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let names = entries.filter_map(|entry| entry["manager"].as_str()).map(String::from);
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// How much of `path` a set of fields spells out, if it covers it. A value that is owned whole looks
/// like a map whose keys have all passed to others, so the deepest claim is the true one.
fn owned_depth(fields: &Value, path: &[Segment]) -> Option<usize> {
    let children = fields.as_object()?;
    let is_element = |name: &str, key: &str, id: &Value| {
        name.strip_prefix("k:")
            .and_then(|keys| serde_json::from_str::<Value>(keys).ok())
            .is_some_and(|keys| keys[key] == *id)
    };
    let below = match path.split_first() {
        _ if children.is_empty() => return Some(0),
        None | Some((Segment::Index(_), _)) => return Some(0),
        Some((Segment::Field(name), rest)) => owned_depth(&fields[format!("f:{name}")], rest),
        Some((Segment::Keyed(key, id), rest)) => children
            .iter()
            .filter(|(name, _)| is_element(name, key, id))
            .find_map(|(_, child)| owned_depth(child, rest)),
    };
    Some(below? + 1)
}
