//! Read your writes, with events that come late or never.

use serde_json::{Value, json};
use warmlog_engine::controller::{Answer, Completed, Sent};
use warmlog_engine::feed::Request;
use warmlog_store::record::ListReason;

use crate::secs;
use crate::world::*;

const PODS_URL: &str = "/api/v1/namespaces/ns/pods";

/// `a` is running, and is due again.
fn running(mut world: World) -> World {
    world.tuning.workers = std::num::NonZeroUsize::MIN;
    let mut world = world.settle_with(&["a", "b"]);
    for _ in 0..2 {
        world.touch("a");
        world.sync();
    }
    world
}

fn begin(world: &mut World, method: &str, url: &str) -> Sent {
    let sent = Sent { method: method.into(), url: url.into(), body: "".into() };
    world.engine.begin_write(&world.running[0].attempt.ticket, &sent);
    world.step();
    sent
}

/// The running attempt makes one request, and succeeds.
fn write(world: &mut World, method: &str, url: &str, status: u16, reply: Value) {
    let sent = begin(world, method, url);
    let answer = Some(Answer::new(&sent, status, reply.to_string().into()));
    world
        .engine
        .end_request(&world.running[0].attempt.ticket, &Completed { sent, began: world.now, answer, found: None });
    world.finish("a", ok());
}

fn pod(world: &World, name: &str) -> Value {
    world.server.objects("Pod")[&key(name)].clone()
}

#[test]
fn a_key_waits_for_its_write_without_a_worker() {
    let mut world = running(World::new());
    world.put_pod("new", "a");
    let created = pod(&world, "new");
    write(&mut world, "POST", PODS_URL, 201, created);
    world.touch("b");
    world.exchange(SETS);
    assert_eq!(world.succeed_all(), ["b"]);
    world.exchange(PODS);
    assert_eq!(world.running(), ["a"]);
    assert!(!world.table(PODS).progress.writes_pending);
}

#[test]
fn a_deletion_is_waited_for_though_its_answer_has_no_new_version() {
    for answers_with_status in [true, false] {
        let mut world = running(World::new());
        let mut last = pod(&world, "a-0");
        world.server.delete("Pod", &key("a-0"));
        let url = format!("{PODS_URL}/a-0");
        if answers_with_status {
            write(
                &mut world,
                "DELETE",
                &url,
                200,
                json!({"kind": "Status", "details": {"name": "a-0", "uid": last["metadata"]["uid"]}}),
            );
        } else {
            // As when the last finalizer is taken off.
            last["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
            write(&mut world, "PATCH", &url, 200, last);
        }
        assert!(world.running.is_empty());
        world.exchange(PODS);
        assert_eq!(world.running(), ["a"]);
    }
}

#[test]
fn a_write_that_cannot_reach_the_feed_is_not_waited_for() {
    let unseen = |labels| json!({"kind": "Pod", "metadata": {"namespace": "ns", "name": "x", "resourceVersion": "999", "labels": labels}});
    for (url, status, reply) in [
        (format!("{PODS_URL}?dryRun=All"), 201, unseen(json!({}))),
        ("/api/v1/namespaces/other/pods".into(), 201, unseen(json!({}))),
        ("/api/v1/namespaces/ns/services".into(), 201, unseen(json!({}))),
        (PODS_URL.into(), 201, unseen(json!({"hidden": "yes"}))),
        (PODS_URL.into(), 409, json!({"kind": "Status"})),
    ] {
        let mut world = World::new();
        world.specs[PODS].namespace = Some("ns".into());
        world.specs[PODS].labels = "!hidden".into();
        let mut world = running(world);
        write(&mut world, "POST", &url, status, reply);
        assert_eq!(world.running(), ["a"], "{url} {status}");
    }
}

#[test]
fn an_unknown_outcome_or_an_event_that_never_comes_leads_to_a_consistent_read() {
    type Case = fn(&mut World);
    let cases: [Case; 4] = [
        |world| write(world, "POST", PODS_URL, 504, json!({})),
        |world| {
            begin(world, "POST", PODS_URL);
            world.finish("a", ok());
        },
        |world| {
            begin(world, "POST", PODS_URL);
            world.boot();
            while world.exchange(SETS) {}
            world.pass(secs(5));
        },
        |world| {
            write(
                world,
                "POST",
                PODS_URL,
                201,
                json!({"kind": "Pod", "metadata": {"name": "x", "resourceVersion": "999"}}),
            );
            assert_eq!((&world.feeds[PODS].next.request, world.wake_at), (&Request::Read, Some(world.now + secs(5))));
            world.pass(secs(5));
        },
    ];
    for (index, (case, no_bookmarks)) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]).enumerate() {
        let mut world = running(World::new());
        case(&mut world);
        world.put_pod("new", "a");
        world.server.no_bookmarks = no_bookmarks;
        world.server.version += 1;
        world.exchange(PODS);
        assert!(
            matches!(world.feeds[PODS].next.request, Request::Probe { consistent: true, .. })
                && world.running.is_empty(),
            "case {index}"
        );

        world.sync();
        assert_eq!(world.running[0].attempt.owned().flat_map(|(_, pods)| pods).count(), 2, "case {index}");
        assert_eq!(world.repairs(PODS), [(ListReason::Unproven, 1)][..no_bookmarks.into()], "case {index}");
    }
}
