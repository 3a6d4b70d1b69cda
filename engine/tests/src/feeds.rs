use std::time::Duration;

use serde_json::Value;
use warmlog_engine::cache::Indexer;
use warmlog_engine::feed::{FaultKind, Query, Reply, Request, Source};
use warmlog_store::Record;
use warmlog_store::record::EpochCause;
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
fn without_a_bookmark_a_start_repairs_and_a_reconnect_does_not() {
    let mut world = World::settled(&["a"]);
    world.server.no_bookmarks = true;
    world.server.version += 5;
    world.reply(PODS, Reply::Ended);
    world.sync();
    assert_eq!(world.repairs(PODS), []);
    world.restart();
    assert_eq!((world.repairs(PODS), world.relists(PODS)), (vec![(Unproven, 1)], vec![]));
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
fn with_a_key_a_sensitive_feed_resumes_and_its_index_is_read_again() {
    let mut world = World::new();
    world.specs[PODS].sensitive = true;
    world.indexers = vec![Indexer::new("kind", 1, |pod| Ok(vec![pod.decode::<Value>()?["spec"].is_u64().to_string()]))];
    let mut world = world.settle_with(&["a", "b"]);
    // The first start with a key lists, and stores bodies that have not changed.
    world.encrypts = true;
    world.restart();
    world.put_pod("b-0", "b");
    world.restart();
    world.assert_in_step();
    assert_eq!((world.relists(PODS), world.running()), (vec![(Sensitive, 1)], vec!["b"]));
    assert_eq!(world.table(PODS).indexed(world.indexers[0].id(), "true").count(), 2);

    world.finish("b", failure());
    world.encrypts = false;
    world.restart();
    world.assert_in_step();
    assert_eq!((world.relists(PODS), world.work("b").unwrap().live.failures), (vec![(Sensitive, 2)], 1));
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

#[test]
fn a_first_list_is_consistent_if_lost_records_may_have_told_of_writes() {
    for (cause, source) in [(EpochCause::Seeded, Source::AtLeast(0)), (EpochCause::PowerLoss, Source::Latest)] {
        let mut world = World::new();
        world.append(Record::EpochBegan { cause });
        world.boot();
        while !matches!(world.feeds[PODS].next.request, Request::List(_)) {
            assert!(world.exchange(PODS));
        }
        assert_eq!(world.feeds[PODS].next.request, Request::List(Query::Bodies(source)));
    }
}
