use std::time::Duration;

use warmlog_engine::feed::{FaultKind, Reply, Request};
use warmlog_store::Record;
use warmlog_store::record::ListReason::*;

use crate::secs;
use crate::server::fault;
use crate::world::*;

#[test]
fn a_restart_catches_up_without_a_list_and_runs_only_the_owners_of_changes() {
    let mut world = World::settled(&["a", "b", "c"]);
    world.put_pod("a-0", "a");
    world.server.delete("Pod", &key("c-0"));
    world.restart();
    world.assert_in_step();
    assert_eq!((world.relists(SETS), world.relists(PODS)), (vec![], vec![]));
    assert_eq!(world.succeed_all(), ["a", "c"]);
}

#[test]
fn nothing_runs_until_every_feed_of_the_controller_has_caught_up() {
    let mut world = World::settled(&["a"]);
    world.touch("a");
    world.put_pod("a-1", "a");
    world.boot();
    while world.exchange(SETS) {}
    assert!(world.running().is_empty() && !world.engine.is_ready());
    world.sync();
    assert_eq!(world.running[0].attempt.owned().flat_map(|(_, pods)| pods).count(), 2);
    assert!(world.engine.is_ready());
}

#[test]
fn a_cursor_ahead_of_a_quiet_watch_cache_is_confirmed_and_not_listed() {
    let mut world = World::settled(&["a"]);
    world.server.quiet = true;
    world.restart();
    assert!(world.engine.is_ready() && world.relists(SETS).is_empty());
}

#[test]
fn a_gap_logs_and_triggers_only_the_differences() {
    let mut world = World::settled(&["a", "b", "c", "d"]);
    world.put_pod("b-0", "b");
    world.server.delete("Pod", &key("d-0"));
    world.server.compact();
    let before = world.log.len();
    world.restart();
    world.assert_in_step();
    assert_eq!(world.relists(PODS), [(Gap, 1)]);
    assert_eq!(world.log[before..].iter().filter(|(_, record)| matches!(record, Record::Put { .. })).count(), 1);
    assert_eq!(world.succeed_all(), ["b", "d"]);
}

#[test]
fn a_partial_list_removes_nothing_and_starts_over() {
    for crash in [false, true] {
        let mut world = World::settled(&["a", "b", "c", "d", "e", "f", "g"]);
        world.server.delete("Pod", &key("a-0"));
        world.server.compact();
        world.reply(PODS, fault(FaultKind::Expired));
        (0..3).for_each(|_| assert!(world.exchange(PODS)));
        assert!(matches!(world.feeds[PODS].next.request, Request::List { token: Some(_) }));
        if crash {
            world.boot()
        } else {
            world.reply(PODS, fault(FaultKind::Expired))
        }
        assert_eq!(world.table(PODS).count(), 7);

        world.sync();
        world.assert_in_step();
        assert_eq!(world.relists(PODS), if crash { vec![(Gap, 1), (Unfinished, 1)] } else { vec![(Gap, 2)] });
        assert_eq!(world.succeed_all(), ["a"]);
    }
}

#[test]
fn a_restored_etcd_is_noticed_even_once_it_has_passed_the_cursor() {
    for (writes_since, quiet, reconnect) in (0..8).map(|bits| ((bits & 1) * 20, bits & 2 > 0, bits & 4 > 0)) {
        let mut world = World::settled(&["a", "b"]);
        let backup = world.server.clone();
        world.put_pod("a-1", "a");
        world.put_pod("a-0", "a");
        world.sync();
        world.succeed_all();

        world.server = backup;
        world.server.version += writes_since;
        world.server.quiet = quiet;
        if reconnect {
            world.reply(PODS, fault(FaultKind::Other))
        } else {
            world.boot()
        }
        world.sync();
        world.assert_in_step();
        assert_eq!(world.relists(PODS), [(Rewound, 1)], "{writes_since} {quiet} {reconnect}");
    }
}

#[test]
fn nothing_of_another_cluster_is_acted_on() {
    let mut world = World::new();
    world.controller.as_mut().unwrap().removals = true;
    let mut world = world.settle_with(&["a", "b"]);
    world.touch("a");
    world.sync();
    world.finish("a", failure());

    world.server = World::new().server;
    world.server.cluster = "two";
    world.touch("z");
    world.restart();
    world.pass(secs(600));
    world.assert_in_step();
    assert_eq!(world.relists(PODS), [(OtherCluster, 1)]);
    assert_eq!(world.succeed_all(), ["z"]);
}

#[test]
fn without_a_bookmark_a_start_lists_and_a_reconnect_does_not() {
    let mut world = World::settled(&["a"]);
    world.server.no_bookmarks = true;
    world.server.version += 5;
    world.reply(PODS, Reply::Ended);
    world.sync();
    assert_eq!(world.relists(PODS), []);
    world.restart();
    assert_eq!(world.relists(PODS), [(Unproven, 1)]);
}

#[test]
fn a_new_server_version_or_definition_lists() {
    let mut world = World::settled(&["a"]);
    world.server.schema.server = "v1.99".into();
    world.restart();
    world.server.schema.definition = Some("2".into());
    world.restart();
    world.restart();
    assert_eq!(world.relists(SETS), [(ServerChanged, 1), (DefinitionChanged, 1)]);
    assert!(world.running().is_empty());
}

#[test]
fn a_sensitive_feed_lists_at_each_start_and_triggers_only_what_changed() {
    let mut world = World::new();
    world.specs[PODS].sensitive = true;
    let mut world = world.settle_with(&["a", "b"]);
    world.put_pod("b-0", "b");
    world.restart();
    world.assert_in_step();
    assert_eq!(world.relists(PODS), [(Sensitive, 1)]);
    assert_eq!(world.running(), ["b"]);

    world.finish("b", failure());
    assert!(!world.work("b").unwrap().live.last_error.as_ref().unwrap().contains("because"));
}

#[test]
fn reconnects_back_off_with_jitter_up_to_a_cap_and_obey_retry_after() {
    let mut world = World::settled(&["a"]);
    let waits: Vec<_> =
        (0..12).map(|_| (world.reply(PODS, fault(FaultKind::Other)), world.feeds[PODS].next.after).1).collect();
    for (failures, wait) in waits.iter().enumerate() {
        let most = (Duration::from_millis(400) * (1 << failures)).min(secs(30));
        assert!((most / 2..=most).contains(wait), "{wait:?} after {failures} failures");
    }
    assert_ne!(waits[10], waits[11]);

    world.reply(PODS, fault(FaultKind::Throttled(secs(90))));
    assert_eq!(world.feeds[PODS].next.after, secs(90));
    world.sync();
    assert_eq!(world.relists(PODS), []);
}

#[test]
fn a_watch_that_ends_at_once_is_not_reopened_at_once() {
    let mut world = World::new();
    world.restart();
    world.reply(PODS, Reply::Ended);
    assert!(world.feeds[PODS].next.after > Duration::ZERO);
}

#[test]
fn a_controller_goes_on_in_an_outage_and_pauses_when_the_server_refuses() {
    for (kind, running) in [(FaultKind::Other, 1), (FaultKind::Forbidden, 0), (FaultKind::NotServed, 0)] {
        let mut world = World::settled(&["a"]);
        world.reply(PODS, fault(kind));
        world.touch("a");
        world.exchange(SETS);
        assert_eq!(world.running().len(), running, "{kind:?}");
        world.sync();
        assert_eq!((world.running().len(), world.relists(PODS)), (1, vec![]));
    }
}
