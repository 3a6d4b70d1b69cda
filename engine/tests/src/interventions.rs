use serde_json::{Value, json};
use warmlog_store::record::ListReason;

use crate::secs;
use crate::world::*;

/// The receipt's message, or the refusal.
pub(super) fn ask(world: &mut World, action: &str, mut fields: Value) -> Result<String, String> {
    fields["action"] = action.into();
    let answer = world.engine.intervene(serde_json::from_value(fields).unwrap());
    world.step();
    answer.map(|receipt| receipt.message).map_err(|refusal| refusal.to_string())
}

pub(super) fn whole(world: &World) -> Value {
    json!({"controller": world.engine.state().controllers.values().next().unwrap().spec.name})
}

pub(super) fn one(world: &World, name: &str) -> Value {
    json!({"controller": whole(world)["controller"], "key": key(name).to_string()})
}

#[test]
fn a_retry_ends_any_wait_and_keeps_the_count_of_failures() {
    let mut world = World::settled(&["a"]);
    let a = one(&world, "a");
    assert!(ask(&mut world, "retry", a.clone()).unwrap_err().contains("has not failed"));
    ask(&mut world, "trigger", a.clone()).unwrap();
    assert!(ask(&mut world, "retry", a.clone()).unwrap_err().contains("is running now"));
    world.finish("a", failure());
    ask(&mut world, "retry", a.clone()).unwrap();
    assert_eq!(world.running(), ["a"]);

    // No trigger cuts the wait after a crash short.
    world.restart();
    ask(&mut world, "trigger", a.clone()).unwrap();
    assert!(world.running().is_empty());
    ask(&mut world, "retry", a).unwrap();
    assert_eq!(world.finish("a", ok()).number, 3);
    assert_eq!(world.work("a"), None);
}

#[test]
fn a_paused_controller_loses_no_work_and_stays_paused_after_a_crash() {
    let mut world = World::settled(&["a", "b", "c"]);
    let all = whole(&world);
    let a = one(&world, "a");
    ask(&mut world, "trigger", a.clone()).unwrap();
    ask(&mut world, "pause", all.clone()).unwrap();
    world.finish("a", failure());
    world.touch("b");
    world.restart();
    world.pass(secs(600));
    assert!(ask(&mut world, "retry", a).unwrap().ends_with("which is paused"));
    assert!(world.running().is_empty());
    ask(&mut world, "resume", all.clone()).unwrap();
    assert_eq!(sorted(world.succeed_all()), ["a", "b"]);
    ask(&mut world, "trigger", all).unwrap();
    assert_eq!(sorted(world.succeed_all()), ["a", "b", "c"]);
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

#[test]
fn a_list_that_was_asked_for_outlasts_a_crash_and_triggers_no_unchanged_key() {
    let mut world = World::settled(&["a"]);
    ask(&mut world, "relist", json!({"resource": "sets"})).unwrap();
    world.restart();
    world.restart();
    assert_eq!((world.relists(0), world.relists(1)), (vec![(ListReason::Asked, 1)], vec![]));
    assert!(world.running().is_empty());
}
