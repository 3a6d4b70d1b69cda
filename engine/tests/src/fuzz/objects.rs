//! JSON from the server, on its way through a feed into the cache and out again.

use fastrand::Rng;
use serde_json::{Value, json};
use warmlog_apimachinery::Incoming;
use warmlog_engine::cache::Cached;
use warmlog_engine::feed::{Event, Reply};
use warmlog_inspect::history::compare;
use warmlog_store::record::FeedSpec;

use super::{fuzz, mutated_text, one_of};
use crate::world::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const NAMES: &str = "name|value|ports|type|a.b||kind|metadata|managedFields|resourceVersion|finalizers|op|path|\
    fieldsV1|f:spec|f:name|k:{\"name\":\"a\"}|v:\"a\"|i:0|.|manager|time|conditions";

pub(super) fn any_value(depth: u8, rng: &mut Rng) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 12 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.choice([json!(0), json!(-1), json!(u64::MAX), json!(0.5)]).unwrap(),
        3 | 4 => one_of("|a|b|\"\\\n|é𝄞|128Mi|/spec/0/name|2026-03-01T03:12:00Z|]}", rng).into(),
        5..7 => (0..rng.u8(..4)).map(|_| any_value(depth - 1, rng)).collect(),
        _ => (0..rng.u8(..5)).map(|_| (one_of(NAMES, rng), any_value(depth - 1, rng))).collect(),
    }
}

pub(super) fn any_object(rng: &mut Rng) -> Value {
    let time = one_of("2026-03-01T03:12:00Z|0001-01-01T00:00:00Z|9999-12-31T23:59:59Z", rng);
    let managed = json!({"manager": one_of("a|b", rng), "time": time, "fieldsV1": any_value(3, rng)});
    let mut metadata = json!({
        "generation": rng.i64(..),
        "labels": {"app": one_of("|web", rng)},
        "annotations": {LAST_APPLIED: any_value(2, rng).to_string()},
        "ownerReferences": [{"apiVersion": one_of("apps/v1||a/b/c", rng), "kind": "Set", "name": "a", "uid": "u"}],
        "finalizers": ["f"],
        "creationTimestamp": time,
        "deletionTimestamp": null,
        "managedFields": [managed, any_value(2, rng)],
    });
    let fields = metadata.as_object_mut().unwrap();
    fields.retain(|_, _| rng.u8(..4) > 0);
    let identity = [("namespace", "ns"), ("name", "p"), ("uid", "u"), ("resourceVersion", "20")];
    fields.extend(identity.map(|(name, value)| (name.into(), value.into())));
    let mut object = json!({"metadata": metadata, "spec": any_value(3, rng), "status": any_value(2, rng)});
    if rng.bool() {
        object["kind"] = "Pod".into();
        object["apiVersion"] = "v1".into();
    }
    object
}

/// What a feed of this form must keep of an object, leaving its type aside.
fn kept(mut object: Value, spec: &FeedSpec) -> Value {
    let is_kept = |name: &str| name == "metadata" || !(spec.metadata_only || name == "kind" || name == "apiVersion");
    object.as_object_mut().unwrap().retain(|name, _| is_kept(name));
    if let Some(metadata) = object["metadata"].as_object_mut().filter(|_| spec.drops_managed_fields) {
        metadata.remove("managedFields");
    }
    object
}

fn record(world: &mut World, json: &str) -> Option<Cached> {
    let incoming = Incoming::parse(json, &world.specs[PODS]).ok()?;
    let key = incoming.envelope().key.clone();
    world.reply(PODS, Reply::Events(vec![Event::Put(incoming)]));
    Some(world.table(PODS).get(&key).unwrap())
}

#[test]
fn an_object_is_refused_or_comes_out_of_the_cache_as_it_went_in() {
    fuzz(2000, |rng| {
        let mut world = World::new();
        let spec = &mut world.specs[PODS];
        [spec.metadata_only, spec.drops_managed_fields, spec.sensitive] = [4, 2, 4].map(|odds| rng.u8(..odds) == 0);
        world.restart();
        let valid = any_object(rng);
        let json = if rng.bool() { format!("{valid}") } else { format!("{valid:#}") };
        let first = record(&mut world, &json).unwrap();
        assert_eq!(first.decode::<Value>().unwrap()["kind"], "Pod");
        assert_eq!(kept(first.decode().unwrap(), first.feed()), kept(valid, first.feed()));

        let json = mutated_text(&json, rng);
        let Some(second) = record(&mut world, &json) else { return false };
        second.json().unwrap();
        compare(&first.shown(), &second.shown());
        if let Ok(sent) = serde_json::from_str(&json) {
            assert_eq!(kept(second.decode().unwrap(), second.feed()), kept(sent, second.feed()));
        }
        true
    });
}
