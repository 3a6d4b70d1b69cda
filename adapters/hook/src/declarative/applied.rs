//! Telling that a child is already right, from the child alone, so that a restart forgets nothing.
//!
//! An annotation holds a hash of what was last applied, which shows a change in the answer. `managedFields` shows a
//! change by anyone else, even where the server spells a value otherwise than the hook.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};
use warmlog_store::{Key, Uid};

use super::api::MANAGER;
use super::parent::annotations;

const HASH_ANNOTATION: &str = "warmlog/applied";
const METACONTROLLER: &str = "metacontroller";
const METACONTROLLERS_ANNOTATION: &str = "metacontroller.k8s.io/last-applied-configuration";
/// The rest of an object's metadata is the server's, though a hook may echo it.
const WRITTEN_METADATA: [&str; 5] = ["name", "labels", "annotations", "finalizers", "ownerReferences"];

/// Leaves only what can be applied. The object must have `metadata`. An error begins with a field.
pub(super) fn clean(object: &mut Value, key: &Key, parent: &Uid) -> Result<(), String> {
    drop_nulls(object);
    encode_string_data(object)?;
    object.as_object_mut().map(|fields| fields.remove("status"));
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut).ok_or("metadata: it is missing")?;
    metadata.retain(|name, _| WRITTEN_METADATA.contains(&name.as_str()));
    metadata.extend(key.namespace().map(|namespace| ("namespace".into(), namespace.into())));
    for field in ["labels", "annotations"] {
        let Some(entries) = metadata.get_mut(field) else { continue };
        let entries = entries.as_object_mut().ok_or_else(|| format!("metadata.{field}: it is not a map"))?;
        entries.retain(|name, _| name != HASH_ANNOTATION && name != METACONTROLLERS_ANNOTATION);
        if let Some((name, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            return Err(format!("metadata.{field}[{name}]: it is not a string"));
        }
    }
    if let Some(owners) = metadata.get_mut("ownerReferences") {
        let owners = owners.as_array_mut().ok_or("metadata.ownerReferences: it is not a list")?;
        owners.retain(|owner| owner["uid"] != parent.as_str());
    }
    metadata.retain(|_, value| !is_empty(value));
    Ok(())
}

/// The server never stores a Secret's `stringData`, so no later change to those values would show.
pub(super) fn encode_string_data(object: &mut Value) -> Result<(), String> {
    let is_secret = object["kind"] == "Secret" && object["apiVersion"] == "v1";
    let Some(strings) = object.as_object_mut().filter(|_| is_secret).and_then(|it| it.remove("stringData")) else {
        return Ok(());
    };
    if !object["data"].is_object() && !object["data"].is_null() {
        return Err("data: it is not a map".into());
    }
    for (name, text) in strings.as_object().ok_or("stringData: it is not a map")? {
        object["data"][name] =
            BASE64_STANDARD.encode(text.as_str().ok_or("stringData: a value is not a string")?).into();
    }
    Ok(())
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

pub(super) fn hash(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    digest(&SHA256, value.to_string().as_bytes()).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The parent's UID is a salt, since the child may be a Secret.
fn mark(desired: &Value, parent: &Uid) -> String {
    hash(&json!([parent, desired]))
}

/// What is sent for a `desired` child that is clean. `controller` is the reference to its parent.
pub(super) fn configuration(desired: &Value, parent: &Uid, controller: Value) -> Value {
    let mut object = desired.clone();
    let metadata = &mut object["metadata"];
    metadata["annotations"][HASH_ANNOTATION] = mark(desired, parent).into();
    let others = metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
    metadata["ownerReferences"] = others.into_iter().chain([controller]).collect();
    object
}

pub(super) fn is_right(desired: &Value, observed: &Value, key: &Key, parent: &Uid) -> bool {
    let [own, others] = [true, false].map(|own| fields_of(observed, |entry| is_own(entry) == own));
    was_applied(desired, observed, key, parent) && holds(desired, observed, Ownership { own: &own, others: &others })
}

/// Whether the answer that a child was last written from is this one.
pub(super) fn was_applied(desired: &Value, observed: &Value, key: &Key, parent: &Uid) -> bool {
    let by_metacontroller = || {
        let mut last = serde_json::from_str(annotations(observed)[METACONTROLLERS_ANNOTATION].as_str()?).ok()?;
        clean(&mut last, key, parent).ok().map(|()| last)
    };
    match annotations(observed)[HASH_ANNOTATION].as_str() {
        Some(own) => own == mark(desired, parent),
        None => by_metacontroller().as_ref() == Some(desired),
    }
}

/// Whether two versions of a child differ in nothing but the notes of who applied what.
pub(super) fn are_alike(one: &Value, other: &Value) -> bool {
    let without_notes = |object: &Value| {
        let mut object = object.clone();
        let annotations = json!({HASH_ANNOTATION: null, METACONTROLLERS_ANNOTATION: null});
        let metadata =
            json!({"annotations": annotations, "managedFields": null, "resourceVersion": null, "generation": null});
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        drop_nulls(&mut object);
        object
    };
    without_notes(one) == without_notes(other)
}

/// `managedFields` with Metacontroller's fields as warmlog's, if it has any. Otherwise no apply could remove them.
pub(super) fn taken_over(observed: &Value) -> Option<Value> {
    entries(observed).find(|entry| is_own(entry) && entry["manager"] == METACONTROLLER)?;
    let own = json!({
        "manager": MANAGER, "operation": "Apply", "apiVersion": observed["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields_of(observed, is_own),
    });
    Some(entries(observed).filter(|entry| !is_own(entry)).cloned().chain([own]).collect())
}

fn entries(observed: &Value) -> impl Iterator<Item = &Value> {
    observed["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_own(entry: &Value) -> bool {
    entry["subresource"].is_null()
        && (entry["manager"] == METACONTROLLER || (entry["manager"] == MANAGER && entry["operation"] == "Apply"))
}

fn fields_of(observed: &Value, is_counted: impl Fn(&Value) -> bool) -> Value {
    let mut fields = json!({});
    let sets = entries(observed).filter(|entry| is_counted(entry)).map(|entry| &entry["fieldsV1"]);
    sets.filter(|set| set.is_object()).for_each(|set| json_patch::merge(&mut fields, set));
    fields
}

/// The parts of `managedFields` at one path. Null claims nothing, and an empty map claims the value whole.
#[derive(Clone, Copy)]
struct Ownership<'a> {
    own: &'a Value,
    others: &'a Value,
}

impl Ownership<'_> {
    fn at(self, member: &str) -> Self {
        Self { own: &self.own[member], others: &self.others[member] }
    }
}

/// Whether each value of `desired` is in `observed`, or is still claimed, however the server has rewritten it.
fn holds(desired: &Value, observed: &Value, ownership: Ownership<'_>) -> bool {
    // A map or a list that has lost all its members to others is also claimed with none.
    let is_claimed_whole = is_empty(ownership.own) && (ownership.others.is_null() || is_empty(ownership.others));
    match desired {
        _ if desired == observed || (is_empty(desired) && observed.is_null()) => true,
        Value::Object(_) if ownership.own.is_null() && is_empty(ownership.others) => false,
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            (is_claimed_whole && (observed.get(name).is_some() || is_zero(value)))
                || holds(value, &observed[name], ownership.at(&format!("f:{name}")))
        }),
        Value::Array(_) if is_claimed_whole => observed.as_array().is_some_and(|found| !found.is_empty()),
        Value::Array(items) => {
            ownership.own.is_object() && items.iter().all(|item| holds_item(item, observed, ownership))
        }
        _ => is_empty(ownership.own),
    }
}

/// The server leaves such a value out, or puts its default there.
fn is_zero(value: &Value) -> bool {
    *value == "" || *value == 0 || *value == false
}

/// In a list that is merged, an element is claimed under its keys or its value.
fn holds_item(item: &Value, observed: &Value, ownership: Ownership<'_>) -> bool {
    let found = observed.as_array().map_or(&[][..], Vec::as_slice);
    let is_under = |member: &String| {
        let keys: Map<String, Value> = serde_json::from_str(member.strip_prefix("k:")?).ok()?;
        // The server may have defaulted a key, as it does a port's protocol.
        let agree = |given: &Value, stored: &Value| given.is_null() || is_zero(given) || given == stored;
        keys.iter().all(|(key, value)| agree(&item[key], value)).then_some(())?;
        let element = found.iter().find(|element| keys.iter().all(|(key, value)| agree(value, &element[key])))?;
        holds(item, element, ownership.at(member)).then_some(())
    };
    found.contains(item) || ownership.own.as_object().into_iter().flat_map(Map::keys).any(|it| is_under(it).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn desired() -> Value {
        let container = json!({"name": "app", "args": ["a"], "ports": [{"containerPort": 80}], "cpu": "0.5"});
        json!({"metadata": {"name": "a"}, "spec": {"containers": [container], "volumes": []}})
    }

    /// As the server has it, with defaults, another spelling, and a container of someone else's.
    fn observed() -> Value {
        let port = json!({r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}});
        let container = json!({".": {}, "f:name": {}, "f:args": {}, "f:cpu": {}, "f:ports": port});
        let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: container}}});
        let mut object = configuration(&desired(), &"parent".into(), json!({}));
        object["metadata"]["managedFields"] = json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": fields}]);
        let ports = json!([{"containerPort": 80, "protocol": "TCP"}]);
        object["spec"] =
            json!({"containers": [{"name": "proxy"}, {"name": "app", "args": ["a"], "ports": ports, "cpu": "500m"}]});
        object
    }

    fn is_as(desired: &Value, observed: &Value) -> bool {
        is_right(desired, observed, &Key::parse("a"), &"parent".into())
    }

    #[test]
    fn defaults_and_other_writers_fields_leave_a_child_right() {
        assert!(is_as(&desired(), &observed()));
    }

    #[test]
    fn a_field_that_the_hook_drops_or_another_writer_takes_makes_it_wrong() {
        let mut fewer = desired();
        fewer["spec"]["containers"][0].as_object_mut().unwrap().remove("args");
        assert!(!is_as(&fewer, &observed()));
        for (field, value) in [("args", json!(["b"])), ("cpu", json!("1")), ("ports", json!([]))] {
            let mut edited = observed();
            edited["spec"]["containers"][1][field] = value;
            let owned = &mut edited["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:containers"];
            owned[r#"k:{"name":"app"}"#].as_object_mut().unwrap().remove(&format!("f:{field}"));
            assert!(!is_as(&desired(), &edited), "{field}");
        }
    }

    #[test]
    fn an_echo_of_what_was_applied_cleans_to_the_same() {
        let mut echo = configuration(&desired(), &"parent".into(), json!({"uid": "parent"}));
        json_patch::merge(
            &mut echo,
            &json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "status": {"ready": true}}),
        );
        clean(&mut echo, &Key::parse("a"), &"parent".into()).unwrap();
        assert_eq!(echo, desired());
    }

    fn any_json(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let names = ["metadata", "labels", "annotations", "ownerReferences", "data", "stringData", "f:data", "k:{}"];
        match rng.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => Value::Null,
            1 => rng.u8(..2).into(),
            2 => "text".into(),
            3 => (0..rng.u8(..3)).map(|_| any_json(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..5)).map(|_| (names[rng.usize(..names.len())], any_json(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn whatever_cleans_is_right_once_it_is_applied() {
        let mut cleaned = 0;
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut object = any_json(&mut rng, 3);
            json_patch::merge(&mut object, &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}}));
            if clean(&mut object, &Key::parse("a"), &"parent".into()).is_ok() {
                let mut applied = configuration(&object, &"parent".into(), json!({}));
                let owners = json!({"f:metadata": {"f:ownerReferences": {".": {}}}});
                applied["metadata"]["managedFields"] =
                    json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": owners}]);
                assert!(is_as(&object, &applied), "seed {seed}");
                assert!(!is_as(&object, &any_json(&mut rng, 3)), "seed {seed}");
                cleaned += 1;
            }
        }
        assert!(cleaned > 500);
    }
}
