//! Nodes, namespaces, Leases and Events.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{age, age_of, cells, elements, joined, or, or_none, text};
use crate::Event;

pub(super) fn node(object: &Value, now: Timestamp) -> Vec<Value> {
    let (status, system) = (&object["status"], &object["status"]["nodeInfo"]);
    let ready = elements(&status["conditions"]).iter().rfind(|condition| condition["type"] == "Ready");
    let ready = ready.map_or("Unknown", |ready| if ready["status"] == "True" { "Ready" } else { "NotReady" });
    let cordoned = (object["spec"]["unschedulable"] == true).then_some("SchedulingDisabled");
    let roles = object["metadata"]["labels"].as_object().into_iter().flatten().filter_map(|(name, value)| {
        let of_name = name.strip_prefix("node-role.kubernetes.io/").filter(|role| !role.is_empty());
        of_name.or(text(value).filter(|_| name == "kubernetes.io/role"))
    });
    let address = |kind: &str| {
        let first = elements(&status["addresses"]).iter().find(|address| address["type"] == kind);
        or_none(first.map_or(&Value::Null, |address| &address["address"]))
    };
    cells![
        joined([ready].into_iter().chain(cordoned), ""),
        joined(BTreeSet::from_iter(roles), "<none>"),
        age_of(object, now),
        or(&system["kubeletVersion"], ""),
        address("InternalIP"),
        address("ExternalIP"),
        or(&system["osImage"], "<unknown>"),
        or(&system["kernelVersion"], "<unknown>"),
        or(&system["containerRuntimeVersion"], "<unknown>"),
    ]
}

pub(super) fn namespace(object: &Value, now: Timestamp) -> Vec<Value> {
    cells![or(&object["status"]["phase"], ""), age_of(object, now)]
}

pub(super) fn lease(object: &Value, now: Timestamp) -> Vec<Value> {
    cells![or(&object["spec"]["holderIdentity"], ""), age_of(object, now)]
}

pub(super) fn event(object: &Value, now: Timestamp) -> Vec<Value> {
    let event = Event(object);
    let subject = event.subject();
    let name = text(&subject["name"]).map(|name| format!("/{name}")).unwrap_or_default();
    let instance = event.instance().map(|instance| format!(", {instance}")).unwrap_or_default();
    cells![
        age(event.last_seen(), now),
        or(&object["type"], ""),
        or(&object["reason"], ""),
        or(&subject["kind"], "").to_lowercase() + &name,
        or(&subject["fieldPath"], ""),
        format!("{}{instance}", event.component().unwrap_or_default()),
        event.message(),
        age(event.first_seen(), now),
        event.count(),
    ]
}
