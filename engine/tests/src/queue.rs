use std::num::NonZeroUsize;
use std::time::Duration;

use warmlog_engine::controller::{Action, Departure};
use warmlog_store::Record;
use warmlog_store::record::EpochCause;

use crate::secs;
use crate::world::*;

const INSTANT: Duration = Duration::from_micros(1);

fn run(world: &mut World, name: &str) {
    world.touch(name);
    world.sync();
}

fn with_removals() -> World {
    let mut world = World::new();
    world.controller.as_mut().unwrap().removals = true;
    world
}

/// Checks that `name` starts after exactly `wait`.
#[track_caller]
fn starts_after(world: &mut World, name: &str, wait: Duration) {
    assert_eq!(world.wake_at, Some(world.now + wait));
    world.pass(wait - INSTANT);
    assert!(!world.running().contains(&name), "early");
    world.pass(INSTANT);
    assert!(world.running().contains(&name), "late");
}

#[test]
fn a_key_that_fails_a_thousand_times_waits_the_cap() {
    let mut world = World::new();
    world.tuning.sweep_every = Duration::MAX;
    let mut world = world.settle_with(&["a"]);
    run(&mut world, "a");
    for failures in 1..=1000 {
        assert_eq!(world.finish("a", failure()).number, failures);
        starts_after(
            &mut world,
            "a",
            secs([5, 10, 20, 40, 80, 160].get(failures as usize - 1).copied().unwrap_or(300)),
        );
    }
    world.finish("a", ok());
    assert_eq!(world.work("a"), None);
}

#[test]
fn backoff_and_requeue_timers_survive_a_restart_and_its_sweep() {
    for (result, wait, number) in [(failure(), 5, 2), (Ok(Action::requeue(secs(60))), 60, 1)] {
        let mut world = World::settled(&["a"]);
        run(&mut world, "a");
        world.finish("a", result);
        world.pass(secs(2));
        if number == 2 {
            world.controller.as_mut().unwrap().revision = None;
        }
        world.restart();
        starts_after(&mut world, "a", secs(wait - 2));
        assert_eq!(world.finish("a", ok()).number, number);
    }
}

#[test]
fn a_change_runs_a_failing_key_at_once_and_keeps_its_count() {
    let mut world = World::settled(&["a"]);
    run(&mut world, "a");
    world.finish("a", failure());
    run(&mut world, "a");
    assert_eq!(world.finish("a", failure()).number, 2);
    starts_after(&mut world, "a", secs(10));
}

#[test]
fn an_attempt_cut_off_by_a_crash_is_a_failure_that_no_change_cuts_short() {
    let mut world = World::settled(&["a"]);
    run(&mut world, "a");
    for wait in [5, 10, 20] {
        world.touch("a");
        world.restart();
        starts_after(&mut world, "a", secs(wait));
    }
}

#[test]
fn a_trigger_during_an_attempt_runs_the_key_again_and_not_beside_it() {
    let mut world = World::settled(&["a"]);
    run(&mut world, "a");
    run(&mut world, "a");
    assert_eq!(world.running(), ["a"]);
    assert_eq!(world.succeed_all(), ["a", "a"]);
}

#[test]
fn ten_thousand_triggers_for_a_waiting_key_are_one_run_in_its_old_place() {
    let mut world = World::new();
    world.tuning.workers = NonZeroUsize::MIN;
    let mut world = world.settle_with(&["a", "b", "c"]);
    ["a", "b", "c"].iter().for_each(|name| run(&mut world, name));
    let trigger = world
        .log
        .iter()
        .rev()
        .filter(|(_, record)| matches!(record, Record::Triggered { .. }))
        .nth(1)
        .unwrap()
        .1
        .clone();
    world.finish("a", ok());
    world.finish("b", ok());
    run(&mut world, "b");
    run(&mut world, "a");
    (0..10_000).for_each(|_| _ = world.append(trigger.clone()));
    world.restart();
    assert_eq!(world.succeed_all(), ["b", "a"]);
}

#[test]
fn real_changes_go_ahead_of_a_sweep_within_the_worker_limit() {
    let mut world = World::new();
    world.tuning.workers = NonZeroUsize::new(2).unwrap();
    let mut world = world.settle_with(&["a", "b", "c", "d", "e"]);
    world.controller.as_mut().unwrap().revision = Some("2".into());
    world.restart();
    run(&mut world, "e");
    assert_eq!(world.running(), ["a", "b"]);
    assert_eq!(world.succeed_all(), ["a", "b", "e", "c", "d"]);
}

#[test]
fn settled_keys_are_swept_for_each_stated_reason_and_no_other() {
    type Downtime = fn(&mut World);
    let sits_out: Downtime = |world| {
        let controller = world.controller.take();
        world.restart();
        world.controller = controller;
    };
    let cases: [(Downtime, usize); 7] = [
        (|_| {}, 0),
        (sits_out, 0),
        (|world| world.controller.as_mut().unwrap().revision = None, 2),
        (|world| world.controller.as_mut().unwrap().removals = true, 2),
        (|world| world.specs[PODS].labels = "other".into(), 2),
        (|world| world.now = world.now + Duration::from_hours(10), 2),
        (|world| _ = world.append(Record::EpochBegan { cause: EpochCause::PowerLoss }), 2),
    ];
    for (index, (downtime, swept)) in cases.into_iter().enumerate() {
        let mut world = World::settled(&["a", "b"]);
        downtime(&mut world);
        world.restart();
        assert_eq!(world.succeed_all().len(), swept, "case {index}");
    }

    let mut world = World::settled(&["a", "b"]);
    world.put_pod("a-0", "a");
    sits_out(&mut world);
    // The sweep is still owed if the process dies before it has caught up.
    world.boot();
    world.restart();
    assert_eq!(world.succeed_all(), ["a", "b"]);
}

#[test]
fn retries_leave_the_queue_at_the_buckets_rate_and_hold_up_no_change() {
    let names: Vec<_> = (0..130).map(|n| format!("s{n:03}")).collect();
    let mut world = World::new();
    world.tuning.workers = NonZeroUsize::MAX;
    names.iter().for_each(|name| world.touch(name));
    world.restart();
    names.iter().for_each(|name| drop(world.finish(name, failure())));

    world.pass(secs(5));
    assert_eq!(world.running().len(), 100);
    run(&mut world, "new");
    assert_eq!(world.running().len(), 101);
    starts_after(&mut world, "s100", Duration::from_millis(100));
    world.pass(secs(1));
    assert_eq!(world.running().len(), 112);
}

#[test]
fn a_key_that_triggers_itself_is_held_to_its_ceiling() {
    let mut world = World::settled(&["a", "b"]);
    run(&mut world, "a");
    for _ in 0..10 {
        run(&mut world, "a");
        world.finish("a", ok());
    }
    run(&mut world, "b");
    assert_eq!(world.running(), ["b"]);
    starts_after(&mut world, "a", Duration::from_millis(100));
}

#[test]
fn a_reconciler_never_runs_for_an_object_that_is_gone() {
    let mut world = World::settled(&["a"]);
    run(&mut world, "a");
    run(&mut world, "a");
    world.server.delete("Set", &key("a"));
    world.sync();
    world.finish("a", failure());
    world.pass(secs(600));
    assert_eq!((world.running().len(), world.work("a")), (0, None));
}

#[test]
fn a_removal_runs_until_it_succeeds_ahead_of_a_successor_that_starts_afresh() {
    for gap in [false, true] {
        let mut world = with_removals().settle_with(&["a"]);
        run(&mut world, "a");
        let old = world.finish("a", failure()).object.envelope().uid.clone();
        world.server.delete("Set", &key("a"));
        world.touch("a");
        if gap {
            world.server.compact();
        }
        world.restart();
        assert_eq!(world.finish("a", failure()).number, 1);
        world.restart();
        starts_after(&mut world, "a", secs(5));

        let removal = world.finish("a", ok());
        let successor = world.finish("a", ok());
        assert_eq!(
            (removal.departure, removal.number, &removal.object.envelope().uid),
            (Some(Departure::Deleted), 2, &old)
        );
        assert_eq!((successor.departure, successor.number), (None, 1));
        assert_ne!(successor.object.envelope().uid, old);
    }
}

#[test]
fn a_queued_removal_outlives_its_feed_and_the_feeds_dictionary() {
    let mut world = with_removals();
    (0..120).for_each(|n| world.touch(&format!("s{n}")));
    world.restart();
    world.succeed_all();
    run(&mut world, "a");
    world.succeed_all();
    assert_eq!(world.table(SETS).dictionaries.as_slice().len(), 1);
    let last = world.server.objects("Set")[&key("a")]["spec"].clone();
    world.server.delete("Set", &key("a"));
    world.sync();
    world.finish("a", failure());

    world.specs[SETS].labels = "!other".into();
    world.restart();
    world.succeed_all();
    world.pass(secs(5));
    assert_eq!(world.finish("a", ok()).object.decode::<serde_json::Value>().unwrap()["spec"], last);
}

#[test]
fn a_clock_that_is_set_back_does_not_lengthen_a_wait() {
    for restart in [false, true] {
        let mut world = World::settled(&["a"]);
        run(&mut world, "a");
        world.finish("a", failure());
        world.now = world.now - Duration::from_hours(24);
        if restart {
            world.restart()
        } else {
            world.pass(Duration::ZERO)
        }
        starts_after(&mut world, "a", secs(5));
    }
}

#[test]
fn a_clean_stop_waits_for_attempts_and_counts_no_failure_for_those_it_gives_up() {
    let mut world = World::settled(&["a", "b", "c"]);
    run(&mut world, "a");
    run(&mut world, "b");
    world.engine.stop(secs(20));
    run(&mut world, "c");
    world.finish("a", ok());
    assert_eq!((world.running(), world.stopped), (vec!["b"], false));
    world.pass(secs(20));
    assert!(world.stopped);

    world.restart();
    assert_eq!(world.running[0].attempt.number, 1);
    assert_eq!(world.succeed_all(), ["b", "c"]);
}

#[test]
fn a_controller_whose_feed_is_replaced_keeps_its_backoff_and_misses_no_removal() {
    type Replace = fn(&mut warmlog_store::record::FeedSpec);
    let replacements: [Replace; 3] = [
        |spec| spec.namespace = Some("ns".into()),
        |spec| spec.resource.version = "v2".into(),
        |spec| spec.sensitive = true,
    ];
    for replace in replacements {
        let mut world = with_removals().settle_with(&["a", "b", "c"]);
        run(&mut world, "a");
        world.finish("a", failure());
        world.server.delete("Set", &key("b"));
        replace(&mut world.specs[SETS]);
        world.restart();
        assert_eq!(world.finish("b", ok()).departure, Some(Departure::Deleted));
        assert_eq!(world.succeed_all(), ["c"]);
        starts_after(&mut world, "a", secs(5));
        assert_eq!(world.finish("a", ok()).number, 2);
    }
}

#[test]
fn a_queued_removal_gives_up_its_body_when_its_resource_becomes_sensitive() {
    let mut world = with_removals().settle_with(&["a"]);
    world.server.delete("Set", &key("a"));
    world.sync();
    world.finish("a", failure());
    world.specs[SETS].sensitive = true;
    world.restart();
    assert_eq!(world.work("a").unwrap().removals[0].0.object.body, warmlog_store::Body::Sensitive(None));
}

#[test]
fn a_controller_that_is_left_out_keeps_what_it_is_owed_however_long() {
    for days in [6, 800] {
        let mut world = World::settled(&["a"]);
        run(&mut world, "a");
        world.finish("a", failure());
        let controller = world.controller.take();
        let sets = world.specs[SETS].clone();
        world.specs[SETS].resource = crate::resource("apps", "v1", "Other");
        world.restart();
        world.pass(Duration::from_hours(24 * days));
        world.restart();

        world.controller = controller;
        world.specs[SETS] = sets;
        world.restart();
        assert_eq!(world.finish("a", ok()).number, 2);
    }
}

#[test]
fn a_debounce_makes_a_burst_one_attempt_that_more_changes_cannot_put_off() {
    let mut world = World::new();
    world.tuning.debounce = secs(2);
    let mut world = world.settle_with(&["a"]);
    run(&mut world, "a");
    world.pass(secs(1));
    run(&mut world, "a");
    starts_after(&mut world, "a", secs(1));
    assert_eq!(world.succeed_all(), ["a"]);
}

#[test]
fn a_clock_that_a_power_loss_set_back_does_not_lengthen_a_wait() {
    let mut world = World::settled(&["a"]);
    world.touch("a");
    world.sync();
    world.finish("a", failure());
    world.now = world.now - secs(3600);
    world.append(warmlog_store::Record::EpochBegan { cause: warmlog_store::record::EpochCause::PowerLoss });
    world.restart();
    assert_eq!(world.work("a").unwrap().live.timer.unwrap().at, world.now + secs(5));
}

#[test]
fn an_attempt_that_is_cut_off_after_the_clock_went_back_does_not_wait_for_its_old_start() {
    let mut world = World::settled(&["a"]);
    world.tuning.debounce = secs(2);
    world.restart();
    world.touch("a");
    world.sync();
    world.pass(secs(2));
    assert_eq!(world.running(), ["a"]);
    world.set_time(world.now - secs(3600));
    world.step_down();
    world.pass(secs(2));
    assert_eq!(world.running(), ["a"]);
}
