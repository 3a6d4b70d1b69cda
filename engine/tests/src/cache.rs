use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use warmlog_apimachinery::Selector;
use warmlog_engine::State;
use warmlog_store::{Fold, Key, Record, Stamp};

use crate::world::*;

#[test]
fn indexes_agree_with_a_scan_and_old_views_do_not_change() {
    type Test = fn(&Value) -> bool;
    let selectors: [(&str, Test); 6] = [
        ("", |_| true),
        ("app=1", |labels| labels["app"] == "1"),
        ("app=1,tier!=0", |labels| labels["app"] == "1" && labels["tier"] != "0"),
        ("app in (0,2),tier", |labels| labels["app"] != "1" && !labels["tier"].is_null()),
        ("!tier", |labels| labels["tier"].is_null()),
        ("app>0,app<2", |labels| labels["app"] == "1"),
    ];
    let mut rng = Rng::with_seed(7);
    let mut world = World::settled(&["owner"]);
    let owner = world.table(SETS).get(&key("owner")).unwrap();
    let first_view = world.table(PODS).clone();

    for _ in 0..200 {
        // "ns-2" sorts before "ns", and "ns2" after it.
        let key = Key::new(rng.choice(["ns", "ns-2", "ns2"]), &format!("p{}", rng.u8(..6)));
        let labels = if rng.bool() {
            json!({"app": rng.u8(..3).to_string()})
        } else {
            json!({"app": rng.u8(..3).to_string(), "tier": rng.u8(..2).to_string()})
        };
        let owners = json!([{"uid": if rng.bool() { owner.envelope().uid.as_str() } else { "other" }}]);
        if rng.u8(..4) == 0 {
            world.server.delete("Pod", &key);
        } else {
            world.server.edit("Pod", &key, |pod| {
                (pod["metadata"]["labels"], pod["metadata"]["ownerReferences"]) = (labels, owners)
            });
        }
        // A list builds the index anew, which the changes after it then differ from.
        if rng.u8(..20) == 0 {
            world.server.compact();
            world.restart();
        }
        world.sync();

        let scan = |namespace: Option<&str>, test: &dyn Fn(&Value) -> bool| -> Vec<Key> {
            let all = world.server.objects("Pod").into_iter();
            all.filter(|(key, pod)| namespace.is_none_or(|_| key.namespace() == namespace) && test(&pod["metadata"]))
                .map(|(key, _)| key)
                .collect()
        };
        let keys = |found: &mut dyn Iterator<Item = warmlog_engine::cache::Cached>| {
            Vec::from_iter(found.map(|cached| cached.envelope().key.clone()))
        };
        for (namespace, (text, test)) in
            [None, Some("ns")].into_iter().flat_map(|namespace| selectors.map(|selector| (namespace, selector)))
        {
            let selector: Selector = text.parse().unwrap();
            let expected = scan(namespace, &|metadata| test(&metadata["labels"]));
            assert_eq!(keys(&mut world.table(PODS).select(namespace, &selector, None)), expected, "{text}");
            let rest = keys(&mut world.table(PODS).select(namespace, &selector, expected.first()));
            assert_eq!(rest, expected.get(1..).unwrap_or_default(), "{text}");
        }
        let children =
            scan(Some("ns"), &|metadata| metadata["ownerReferences"][0]["uid"] == owner.envelope().uid.as_str());
        assert_eq!(keys(&mut world.table(PODS).owned_by(Some("ns"), &owner.envelope().uid)), children);
    }
    assert!(first_view.count() == 1 && world.repairs(PODS).iter().any(|(_, count)| *count > 5));
}

#[test]
fn the_pods_of_one_owner_share_one_list_of_owners_live_and_after_a_restore() {
    let mut world = World::settled(&["a", "b"]);
    ["a-3", "a-1", "a-2"].into_iter().for_each(|name| world.put_pod(name, "a"));
    world.sync();
    let copies = |state: &State| {
        let pods = state.cache().tables().map(|(_, table)| table).find(|table| table.spec.resource.kind == "Pod");
        HashSet::<_>::from_iter(pods.unwrap().objects().map(|pod| pod.envelope.owners.as_ptr())).len()
    };
    assert_eq!(copies(&world.restored()), 2);

    let mut restored = State::default();
    for mut record in world.restored().snapshot() {
        // As a disk gives it.
        if let Record::Put { object, .. } = &mut record {
            let envelope = &mut Arc::make_mut(object).envelope;
            envelope.owners = envelope.owners.to_vec().into();
        }
        restored.apply(Stamp::default(), record);
    }
    assert_eq!(copies(&restored), 2);
}
