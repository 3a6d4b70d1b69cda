use std::sync::Arc;

use serde_json::json;
use warmlog_engine::controller::Relation;
use warmlog_store::Key;

use crate::secs;
use crate::world::*;

fn runs_after(world: &mut World, change: impl FnOnce(&mut World)) -> Vec<String> {
    change(world);
    world.sync();
    world.succeed_all()
}

fn reference(api_version: &str, kind: &str, name: &str) -> serde_json::Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "u"})
}

#[test]
fn group_and_kind_must_match_and_the_version_need_not() {
    let owners = json!([
        reference("apps/v1beta1", "Set", "a"),
        reference("other/v1", "Set", "b"),
        reference("apps/v1", "Job", "c")
    ]);
    assert_eq!(runs_after(&mut World::settled(&["a", "b", "c"]), |world| world.put_pod_with("p", owners)), ["a"]);
}

#[test]
fn a_reference_that_does_not_parse_is_skipped_and_the_others_count() {
    let owners =
        json!([reference("apps/v1/x", "Set", "a"), reference("apps/", "Set", "a"), reference("apps/v1", "Set", "b")]);
    assert_eq!(runs_after(&mut World::settled(&["a", "b"]), |world| world.put_pod_with("p", owners)), ["b"]);
}

#[test]
fn a_child_that_changes_hands_runs_both_owners() {
    assert_eq!(runs_after(&mut World::settled(&["a", "b", "c"]), |world| world.put_pod("a-0", "c")), ["a", "c"]);
}

#[test]
fn an_owner_that_is_not_in_the_cache_is_not_queued() {
    let mut world = World::settled(&["a"]);
    assert!(runs_after(&mut world, |world| world.put_pod("p", "nobody")).is_empty());
    assert_eq!(world.work("nobody"), None);
}

#[test]
fn a_cluster_scoped_owner_has_a_key_with_no_namespace() {
    let mut world = World::new();
    world.specs[SETS].resource.namespaced = false;
    world.server.edit("Set", &Key::new(None, "global"), |_| {});
    world.restart();
    world.succeed_all();
    world.put_pod_with("p", json!([reference("apps/v1", "Set", "global")]));
    world.sync();
    assert_eq!(*world.finish("global", ok()).key(), Key::new(None, "global"));
}

#[test]
fn an_update_that_changes_nothing_is_cached_and_triggers_nothing() {
    let mut world = World::settled(&["a"]);
    assert!(runs_after(&mut world, |world| world.server.edit("Pod", &key("a-0"), |_| {})).is_empty());
    world.assert_in_step();
}

#[test]
fn a_mapping_is_asked_about_the_old_and_the_new_object_and_a_failure_sweeps_at_a_bounded_rate() {
    let mut world = World::new();
    world.relation = Relation::Watched(Arc::new(|pod, _, _| {
        let owner = &pod.envelope().owners[0].name;
        assert_ne!(owner, "poison");
        Ok(vec![key(owner)])
    }));
    let mut world = world.settle_with(&["a", "b", "c"]);
    assert_eq!(runs_after(&mut world, |world| world.put_pod("a-0", "c")), ["a", "c"]);

    world.pass(secs(10));
    assert_eq!(runs_after(&mut world, |world| world.put_pod("p", "poison")), ["a", "b", "c"]);
    assert!(runs_after(&mut world, |world| world.put_pod("q", "poison")).is_empty());
    world.restart();
    assert_eq!(runs_after(&mut world, |world| world.pass(secs(10))), ["a", "b", "c"]);
}

#[test]
fn a_filter_holds_back_updates_but_no_addition_or_removal() {
    let mut world = World::new();
    world.filter = Some(Arc::new(|_, _| Ok(false)));
    let mut world = world.settle_with(&["a"]);
    assert!(runs_after(&mut world, |world| world.put_pod("a-0", "a")).is_empty());
    assert_eq!(runs_after(&mut world, |world| world.put_pod("a-1", "a")), ["a"]);
    assert_eq!(runs_after(&mut world, |world| world.server.delete("Pod", &key("a-0"))), ["a"]);
}

#[test]
fn a_mapping_that_cannot_see_a_sensitive_body_sweeps() {
    let mut world = World::new();
    world.specs[PODS].sensitive = true;
    world.relation = Relation::Watched(Arc::new(|pod, _, _| {
        Ok(Vec::from_iter(pod.decode::<serde_json::Value>()?["for"].as_str().map(key)))
    }));
    let mut world = world.settle_with(&["a", "b"]);
    assert_eq!(
        runs_after(&mut world, |world| world.server.edit("Pod", &key("p"), |pod| pod["for"] = "b".into())),
        ["b"]
    );
    world.pass(secs(10));
    assert!(runs_after(&mut world, World::boot).is_empty());

    world.server.delete("Pod", &key("p"));
    assert_eq!(runs_after(&mut world, World::boot), ["a", "b"]);
}
