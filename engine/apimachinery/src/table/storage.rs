//! Volumes, their claims, and ConfigMaps.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::cells::{age_of, cells, elements, is_deleting, joined, or, text};

pub(super) fn volume(object: &Value, now: Timestamp) -> Vec<Value> {
    let spec = &object["spec"];
    let claim =
        text(&spec["claimRef"]["name"]).map(|name| format!("{}/{name}", or(&spec["claimRef"]["namespace"], "")));
    cells![
        or(&spec["capacity"]["storage"], "0"),
        access_modes(spec),
        or(&spec["persistentVolumeReclaimPolicy"], ""),
        phase(object),
        claim.unwrap_or_default(),
        class(object),
        or(&spec["volumeAttributesClassName"], "<unset>"),
        or(&object["status"]["reason"], ""),
        age_of(object, now),
        or(&spec["volumeMode"], "<unset>"),
    ]
}

pub(super) fn claim(object: &Value, now: Timestamp) -> Vec<Value> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let volume = text(&spec["volumeName"]);
    cells![
        phase(object),
        volume.unwrap_or_default(),
        volume.map_or("", |_| or(&status["capacity"]["storage"], "0")),
        volume.map(|_| access_modes(status)).unwrap_or_default(),
        class(object),
        or(&spec["volumeAttributesClassName"], "<unset>"),
        age_of(object, now),
        or(&spec["volumeMode"], "<unset>"),
    ]
}

pub(super) fn config_map(object: &Value, now: Timestamp) -> Vec<Value> {
    let entries = ["data", "binaryData"].map(|field| object[field].as_object().map_or(0, Map::len));
    cells![entries.iter().sum::<usize>(), age_of(object, now)]
}

fn access_modes(holder: &Value) -> String {
    let modes =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    let given = modes.into_iter().filter(|(mode, _)| elements(&holder["accessModes"]).iter().any(|it| it == mode));
    joined(given.map(|(_, short)| short), "")
}

fn phase(object: &Value) -> &str {
    if is_deleting(object) { "Terminating" } else { or(&object["status"]["phase"], "") }
}

fn class(object: &Value) -> &str {
    let annotated = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotated.unwrap_or_else(|| or(&object["spec"]["storageClassName"], ""))
}
