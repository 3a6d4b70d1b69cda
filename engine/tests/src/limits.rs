//! Objects at the ends of what a cluster can hold.

use serde_json::{Value, json};
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::{Event, Reply};
use warmlog_inspect::history::compare;

use crate::world::*;

fn pod(version: u32, spec: &str) -> String {
    let metadata = json!({"namespace": "ns", "name": "p", "uid": "u", "resourceVersion": version.to_string()});
    format!(r#"{{"metadata":{metadata},"spec":{spec},"status":"]\"["}}"#)
}

#[test]
fn an_object_nested_as_deeply_as_go_allows_is_recorded_and_says_why_it_does_not_decode() {
    let mut world = World::settled(&[]);
    let [old, new] = [(20, "1"), (21, "2")].map(|(version, core)| {
        let spec = [r#"{"a":["#.repeat(4999), core.into(), "]}".repeat(4999)].concat();
        let incoming = Incoming::parse(&pod(version, &spec), &world.specs[PODS]).unwrap();
        world.reply(PODS, Reply::Events(vec![Event::Put(incoming)]));
        assert_eq!(world.table(PODS).version(), Some(version.into()));
        let cached = world.table(PODS).get(&key("p")).unwrap();
        assert!(cached.json().unwrap().get().contains(&spec));
        cached
    });
    let error = new.decode::<Value>().unwrap_err().to_string();
    assert_eq!(error, "Pod ns/p does not decode: it is nested more than 127 levels deep");

    // Queries see all but the depths, and that something changed there.
    assert_eq!(new.shown()["status"], "]\"[");
    let changes = compare(&old.shown()["spec"], &new.shown()["spec"]);
    let [(_, change)] = changes.as_slice() else { panic!("{changes:?}") };
    assert!(change.new.as_ref().unwrap().as_str().unwrap().starts_with("(nested too deeply to show"));
}

#[test]
fn an_object_far_larger_than_etcd_takes_is_refused_by_its_size() {
    let spec = &World::new().specs[PODS];
    let of_size = |bytes: usize| pod(20, &format!("\"{}\"", "x".repeat(bytes)));
    assert!(Incoming::parse(&of_size(10 << 20), spec).is_ok());
    let large = of_size(16 << 20);
    let expected = format!("the server sent an object of {} bytes, and the limit is 16 MiB", large.len());
    assert_eq!(Incoming::parse(&large, spec).unwrap_err().to_string(), expected);
    assert_eq!(Incoming::from_protobuf(large.as_bytes(), &Default::default()).unwrap_err().to_string(), expected);
}
