//! Standing by, and taking over.

use std::time::Duration;

use warmlog_engine::feed::Request;

use crate::secs;
use crate::world::*;

#[test]
fn a_takeover_reads_consistently_and_runs_recent_changes_ahead_of_its_sweep() {
    let mut world = World::settled(&["a", "b", "c", "d", "e", "f"]);
    world.has_lease = true;
    world.tuning.workers = 1.try_into().unwrap();
    world.controller.as_mut().unwrap().removals = true;
    world.restart();
    world.see_leader();
    ["b", "d"].into_iter().for_each(|name| world.touch(name));
    world.server.delete("Set", &key("e"));
    world.sync();
    world.pass(Duration::from_mins(10));
    world.server.delete("Set", &key("f"));
    world.sync();
    world.pass(Duration::from_mins(6));
    world.touch("d");
    world.sync();
    world.see_leader();
    assert_eq!(world.running(), [""; 0]);

    // The old leader's last write, which this process has not heard of when it wins.
    world.touch("c");
    world.lead(None, 2);
    world.exchange(SETS);
    assert!(matches!(world.feeds[SETS].next.request, Request::Probe { consistent: true, .. }));
    assert_eq!(world.running(), [""; 0]);
    world.sync();
    assert_eq!(world.succeed_all(), ["e", "f", "d", "c", "b", "a"]);
}

#[test]
fn a_standby_sheds_nothing_while_no_leader_is_seen() {
    let mut world = World::new();
    world.controller.as_mut().unwrap().removals = true;
    world = world.settle_with(&["a"]);
    world.has_lease = true;
    world.restart();
    world.server.delete("Set", &key("a"));
    world.sync();
    world.pass(Duration::from_hours(5));
    world.engine.observe_lease(Default::default());
    world.lead(None, 1);
    world.sync();
    assert_eq!(world.succeed_all(), ["a"]);
}

#[test]
fn only_a_term_that_follows_its_own_leaves_settled_work_alone() {
    let mut world = World::settled(&["a"]);
    world.has_lease = true;
    let mut run = |after, term| {
        world.restart();
        world.lead(after, term);
        world.sync();
        world.succeed_all().len()
    };
    let runs = [run(None, 1), run(Some(1), 1), run(Some(1), 2), run(Some(3), 4), run(None, 5)];
    assert_eq!(runs, [1, 0, 0, 1, 1]);
}

#[test]
fn a_crash_right_after_a_takeover_still_owes_the_read_and_the_sweep() {
    let mut world = World::settled(&["a"]);
    world.has_lease = true;
    world.restart();
    world.lead(None, 1);
    world.boot();
    world.lead(Some(1), 1);
    world.exchange(SETS);
    assert!(matches!(world.feeds[SETS].next.request, Request::Probe { consistent: true, .. }));
    world.sync();
    assert_eq!(world.succeed_all(), ["a"]);
}

#[test]
fn an_attempt_that_a_lost_lease_cut_off_is_due_again_and_has_not_failed() {
    let mut world = World::settled(&["a"]);
    world.has_lease = true;
    world.restart();
    world.lead(None, 1);
    world.sync();
    let tenure = world.engine.tenure().unwrap().clone();
    world.step_down();
    world.pass(secs(5));
    assert!(tenure.has_lapsed() && world.running.is_empty());
    world.lead(Some(1), 1);
    assert_eq!(world.finish("a", ok()).number, 1);
}

#[test]
fn a_takeover_before_the_controller_has_joined_still_owes_the_read_after_a_crash() {
    for has_feeds in [false, true] {
        let mut world = World::settled(&["a"]);
        world.has_lease = true;
        let controller = world.controller.take();
        if has_feeds {
            world.restart()
        } else {
            world.boot_bare()
        }
        world.lead(None, 1);
        world.controller = controller;
        world.boot();
        world.lead(Some(1), 1);
        world.exchange(SETS);
        assert!(matches!(world.feeds[SETS].next.request, Request::Probe { consistent: true, .. }));
    }
}

#[test]
fn a_view_stops_leading_when_its_tenure_lapses_though_the_engine_takes_no_step() {
    let mut world = World::settled(&["a"]);
    world.has_lease = true;
    world.restart();
    world.lead(None, 1);
    let view = world.engine.view();
    assert!(view.is_leading());
    world.engine.tenure().unwrap().end();
    assert!(!view.is_leading());
}
