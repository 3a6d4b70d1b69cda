//! Keys that wait: for a feed that overlaps the one which triggered them, for what they read, and for their hook.

use std::sync::Arc;
use std::time::Duration;

use warmlog_engine::controller::{Failure, Relation};
use warmlog_engine::feed::{FaultKind, Request};
use warmlog_store::record::FeedSpec;

use crate::secs;
use crate::server::fault;
use crate::world::{PODS, SETS, World, key, ok};

/// The second feed is of Sets too.
fn overlapping() -> World {
    let mut world = World::new();
    world.specs[PODS] = FeedSpec { metadata_only: true, ..world.specs[SETS].clone() };
    world.settle_with(&["a"])
}

#[test]
fn a_key_that_never_rests_runs_while_an_overlapping_feed_lags_and_again_when_it_has_caught_up() {
    let mut world = overlapping();
    for _ in 0..2 {
        world.touch("a");
        world.exchange(SETS);
    }
    assert!(world.running().is_empty());
    world.exchange(PODS);
    assert_eq!(world.succeed_all(), ["a"]);

    world.restart();
    assert_eq!(world.succeed_all(), ["a"], "the second change was still owed");
}

#[test]
fn an_overlapping_feed_that_stands_still_is_asked_for_a_bookmark_and_then_for_a_proof() {
    let mut world = overlapping();
    world.touch("a");
    world.exchange(SETS);
    world.pass(secs(1));
    assert!(matches!(world.feeds[PODS].next.request, Request::Watch { timeout, .. } if timeout == secs(3)));
    world.exchange(PODS);
    world.pass(secs(5));
    assert_eq!((&world.feeds[PODS].next.request, world.running().len()), (&Request::Identify, 0));
    world.sync();
    assert_eq!(world.succeed_all(), ["a"]);
}

#[test]
fn a_gap_sweeps_only_if_an_attempt_may_have_read_a_state_that_the_feed_skipped() {
    for (runs_meanwhile, expected) in [(false, [].as_slice()), (true, &["a"])] {
        let mut world = overlapping();
        world.touch("passing");
        world.exchange(PODS);
        if runs_meanwhile {
            world.engine.trigger("sets", Some(key("a")));
            world.step();
            assert_eq!(world.succeed_all(), ["a"]);
        }
        world.server.delete("Set", &key("passing"));
        world.exchange(PODS);
        world.server.compact();
        world.restart();
        assert_eq!(world.succeed_all(), expected);
    }
}

#[test]
fn a_mapping_that_is_deferred_at_a_crash_is_made_up_for_by_a_sweep() {
    let mut world = World::new();
    world.relation = Relation::Watched(Arc::new(|pod, cache, reads| {
        reads.admit(cache.tables().next().unwrap().0);
        Ok(vec![key(&pod.envelope().owners[0].name)])
    }));
    let mut world = world.settle_with(&["a", "b"]);
    for (crashes, expected) in [(false, ["a"].as_slice()), (true, &["a", "b"])] {
        world.reply(SETS, fault(FaultKind::Other));
        world.put_pod("a-0", "a");
        world.exchange(PODS);
        assert!(world.running().is_empty());
        if crashes {
            world.restart()
        } else {
            world.sync()
        }
        assert_eq!(world.succeed_all(), expected);
    }
}

#[test]
fn a_key_that_waits_for_what_it_read_tries_again_when_it_changes_and_holds_up_no_key_behind_it() {
    let mut world = World::settled(&["a", "b"]);
    let configs =
        warmlog_store::record::FeedSpec { resource: crate::resource("", "v1", "Config"), ..Default::default() };
    let (never_listed, _open) = world.engine.open_feed(configs, Duration::from_mins(5));
    world.touch("a");
    world.sync();
    world.running[0].attempt.ticket.reads.admit(never_listed);
    world.finish("a", Err(Failure::new("whatever it made of that")));
    world.touch("b");
    world.sync();
    assert_eq!((world.succeed_all(), world.work("a").unwrap().live.failures), (vec!["b".into()], 0));
    world.touch("a");
    world.sync();
    assert_eq!(world.succeed_all(), ["a"]);
}

#[test]
fn one_key_a_second_tries_a_hook_that_is_down_and_all_run_once_it_is_back() {
    let names = ["a", "b", "c", "d"];
    let mut world = World::settled(&names);
    names.iter().for_each(|name| world.touch(name));
    world.sync();
    names.iter().for_each(|name| drop(world.finish(name, Err(Failure::unreachable("refused")))));
    world.pass(Duration::from_millis(999));
    assert!(world.running().is_empty());
    world.pass(Duration::from_millis(1));
    assert_eq!(world.running(), ["a"]);
    assert_eq!(world.finish("a", ok()).number, 1);
    assert_eq!(world.running(), ["b", "c", "d"]);
}
