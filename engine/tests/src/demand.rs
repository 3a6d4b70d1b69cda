//! Feeds that the gateway's clients use: their window of changes, and bookmarks on request.

use std::time::Duration;

use fastrand::Rng;
use warmlog_engine::cache::{EventType, Table};
use warmlog_engine::feed::Request;
use warmlog_engine::health::Awaited;
use warmlog_engine::{Engine, State};
use warmlog_store::record::{FeedSpec, ListReason};
use warmlog_store::{Fold, Position};

use crate::world::*;
use crate::{resource, secs};

fn demanded() -> World {
    let mut world = World::settled(&["a"]);
    world.engine.demand(world.specs[PODS].clone(), secs(300), 0).unwrap();
    world.step();
    world
}

fn replay(table: &Table, after: u64) -> Option<Vec<(EventType, u64)>> {
    Some(table.changes_after(after)?.map(|(kind, version, _)| (kind, version)).collect())
}

#[test]
fn the_window_replays_exactly_what_the_server_did_or_nothing() {
    for seed in 0..50 {
        let mut world = demanded();
        let mut rng = Rng::with_seed(seed);
        let mut history = Vec::new();
        let mut listed_at = world.server.version;
        for _ in 0..60 {
            let name = format!("pod-{}", rng.u8(..4));
            let existed = world.server.objects("Pod").contains_key(&key(&name));
            match rng.u8(..10) {
                0 => {
                    world.server.compact();
                    listed_at = world.server.version;
                }
                1 => world.touch("a"),
                2 | 3 if existed => {
                    world.server.delete("Pod", &key(&name));
                    history.push((EventType::Deleted, world.server.version));
                }
                _ => {
                    world.put_pod(&name, "a");
                    history.push((if existed { EventType::Modified } else { EventType::Added }, world.server.version));
                }
            }
            world.sync();
            let after = rng.u64(10..=world.server.version);
            let expected = Vec::from_iter(history.iter().copied().filter(|(_, version)| *version > after));
            assert_eq!(replay(world.table(PODS), after), (after >= listed_at).then(|| expected.clone()), "seed {seed}");

            // What is older than the snapshot is gone, but a client that was up to date can go on.
            let restored = world.restored();
            let restored = restored.cache.table(world.feeds[PODS].id).unwrap();
            assert!(replay(restored, after).is_none_or(|changes| changes == expected), "seed {seed}");
            assert_eq!(replay(restored, history.last().map_or(0, |last| last.1).max(listed_at)), Some(Vec::new()));
        }
    }
}

#[test]
fn the_window_forgets_old_changes_but_for_the_last_hundred() {
    let mut world = demanded();
    let start = world.server.version;
    (0..150).for_each(|_| world.put_pod("busy", "a"));
    world.sync();
    assert_eq!(replay(world.table(PODS), start).unwrap().len(), 150);

    world.pass(Duration::from_mins(6));
    world.put_pod("busy", "a");
    world.sync();
    assert_eq!(
        [50, 51].map(|skipped| replay(world.table(PODS), start + skipped).map(|changes| changes.len())),
        [None, Some(100)]
    );
}

#[test]
fn a_feed_that_no_client_uses_keeps_no_window() {
    let mut world = World::settled(&["a"]);
    let start = world.server.version;
    world.put_pod("b", "a");
    world.sync();
    assert_eq!(replay(world.table(PODS), start), None);
}

#[test]
fn a_hurried_feed_asks_for_a_bookmark_and_then_watches_at_leisure() {
    let mut world = demanded();
    world.touch("a");
    let timeout_asked = |world: &World| match world.feeds[PODS].next.request {
        Request::Watch { timeout, .. } => timeout,
        ref other => panic!("{other:?}"),
    };
    world.engine.request_bookmark(world.feeds[PODS].id, world.server.version, secs(5));
    world.step();
    assert_eq!(timeout_asked(&world), secs(3));
    assert!(world.exchange(PODS) && world.exchange(PODS));
    assert!(world.table(PODS).version() == Some(world.server.version) && timeout_asked(&world) >= secs(150));
}

#[test]
fn a_hurried_feed_that_gets_no_bookmark_gives_up_without_a_list() {
    let mut world = demanded();
    world.server.quiet = true;
    world.touch("a");
    world.engine.request_bookmark(world.feeds[PODS].id, world.server.version, secs(5));
    world.step();
    world.sync();
    assert_eq!(
        (world.relists(PODS), &world.feeds[PODS].next.request),
        (Vec::<(ListReason, u64)>::new(), &Request::Read)
    );
}

#[test]
fn demanded_feeds_are_limited_and_kept_only_by_a_run_with_a_gateway() {
    let spec = |kind| FeedSpec { resource: resource("", "v1", kind), ..FeedSpec::default() };
    let start = |state: State, has_gateway: bool| {
        let next = state.last.position.next();
        let mut engine = Engine::new(state, next, World::new().now, Rng::with_seed(0));
        if has_gateway {
            engine.expect_clients();
        }
        engine.declare(&[].into(), Awaited::default());
        engine
    };
    let mut engine = start(State::default(), true);
    let [first, second, third] = ["One", "Two", "Three"].map(|kind| engine.demand(spec(kind), secs(300), 2));
    assert!(third.is_none() && engine.demand(spec("Two"), secs(300), 2).is_some());
    let _ = engine.step();
    assert!(engine.is_ready());

    let (feed, opening) = first.unwrap();
    engine.release(feed);
    assert!(
        opening
            .unwrap()
            .closed
            .try_recv()
            .is_err_and(|error| error == tokio::sync::oneshot::error::TryRecvError::Closed)
    );
    let mut restored = State::default();
    engine.state().snapshot().for_each(|record| restored.apply(engine.state().last, record));
    assert!(restored.last.position > Position::default());
    assert_eq!(start(restored.clone(), true).remembered(), [(second.unwrap().0, spec("Two"))]);
    assert_eq!(start(restored, false).state().cache.tables().count(), 0);
}
