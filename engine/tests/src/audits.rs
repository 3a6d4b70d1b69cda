//! What is compared with the server beside the watch: after what may be a restore, and for new defaults.

use std::collections::BTreeSet;
use std::time::Duration;

use warmlog_engine::feed::{Fault, FaultKind, Query, Reply, Request, Source};
use warmlog_store::record::ListReason::*;

use crate::secs;
use crate::server::fault;
use crate::world::*;

const AUDIT_WITHIN: Duration = Duration::from_mins(2);

impl World {
    /// Both feeds lose their connection, and reach this release with this default.
    fn move_to(&mut self, release: &str, default: Option<&'static str>) {
        self.server.schema.server = release.into();
        self.server.default = default;
        [SETS, PODS].into_iter().for_each(|feed| self.reply(feed, fault(FaultKind::Other)));
    }

    fn on_release(release: &str) -> Self {
        let mut world = Self::new();
        world.server.schema.server = release.into();
        world.settle_with(&["a", "b", "c"])
    }
}

#[test]
fn a_restore_that_no_witness_shows_is_mended_within_two_minutes_even_across_crashes() {
    type Change = fn(&mut World);
    let undone: [(Change, Change); 4] = [
        (|world| world.server.delete("Pod", &key("a-0")), |_| {}),
        (|world| world.put_pod("a-1", "a"), |_| {}),
        (|world| world.put_pod("a-0", "a"), |_| {}),
        (|_| {}, |world| world.put_pod("a-1", "a")),
    ];
    for (case, (in_old_history, in_new_history)) in undone.into_iter().enumerate() {
        let touch_witnesses = |world: &mut World| ["b", "c", "d"].map(|name| world.put_pod(&format!("{name}-0"), name));
        let mut world = World::settled(&["a", "b", "c", "d"]);
        let backup = world.server.clone();
        in_old_history(&mut world);
        touch_witnesses(&mut world);
        world.sync();

        world.server = backup;
        in_new_history(&mut world);
        world.server.version += 20;
        touch_witnesses(&mut world);
        world.restart();
        assert_eq!(world.relists(PODS), [], "case {case}");
        for _ in 0..4 {
            world.pass(AUDIT_WITHIN / 4);
            world.restart();
        }
        world.assert_in_step();
        assert_eq!(world.relists(PODS), [(Rewound, 1)], "case {case}");
    }
}

#[test]
fn a_restore_that_gives_one_version_another_body_is_mended() {
    for (later_changes, has_gap) in [(0, false), (0, true), (5, false), (5, true)] {
        let mut world = World::new();
        world.touch_pods("other", 5);
        let mut world = world.settle_with(&["a"]);
        let backup = world.server.clone();
        world.server.edit("Pod", &key("a-0"), |pod| pod["spec"] = "old".into());
        world.touch_pods("other", later_changes);
        world.sync();
        world.succeed_all();

        world.server = backup;
        world.server.edit("Pod", &key("a-0"), |pod| pod["spec"] = "new".into());
        world.server.version += 10;
        world.touch_pods("other", later_changes);
        has_gap.then(|| world.server.compact());
        world.boot();
        world.until_request(|request| matches!(request, Request::List(Query::Bodies(_))));
        // As one of the objects logged last, it is found before the feed counts as caught up.
        assert_eq!(world.table(PODS).progress.resumes + world.repairs(PODS).len() as u64, u64::from(later_changes > 0));
        world.sync();
        world.assert_in_step();
        assert_eq!((world.relists(PODS), world.succeed_all()), (vec![(Rewound, 1)], vec!["a".into()]));
    }
}

#[test]
fn a_restore_behind_a_gap_is_told_by_an_old_version_and_lists() {
    let mut world = World::settled(&["a", "b"]);
    let backup = world.server.clone();
    world.put_pod("a-0", "a");
    world.sync();
    world.server = backup;
    world.server.version += 1000;
    world.server.compact();
    world.sync();
    world.assert_in_step();
    assert_eq!(world.relists(PODS), [(Rewound, 1)]);
}

#[test]
fn a_feed_is_audited_once_after_a_break_unless_a_witness_vouches_for_its_cursor() {
    let mut world = World::settled(&["a"]);
    world.put_pod("a-0", "a");
    world.sync();
    world.succeed_all();
    world.restart();
    for _ in 0..3 {
        world.pass(secs(300));
        world.sync();
        world.reply(SETS, Reply::Ended);
        world.sync();
    }
    assert_eq!([SETS, PODS].map(|feed| world.table(feed).traffic.audits), [1, 0]);
    assert_eq!((world.relists(SETS), world.repairs(SETS), world.running().len()), (vec![], vec![], 0));
}

#[test]
fn what_changes_during_an_audit_is_delivered_and_is_no_difference() {
    let mut world = World::settled(&["a", "b", "c"]);
    world.server.version += 1;
    world.sync();
    world.restart();
    world.pass(AUDIT_WITHIN);
    world.until_request(|request| matches!(request, Request::Audit(_)));
    world.server.delete("Pod", &key("a-0"));
    world.put_pod("b-1", "b");
    world.sync();
    world.assert_in_step();
    assert_eq!((world.relists(PODS), world.repairs(PODS)), (vec![], vec![]));
    assert_eq!((world.table(PODS).doubts.audit_at, world.succeed_all()), (None, vec!["a".into(), "b".into()]));
}

#[test]
fn new_defaults_come_once_and_the_controller_does_not_wait_for_them() {
    let mut world = World::on_release("v1.33.4");
    world.move_to("v1.34.0", Some("new"));
    world.put_pod("a-0", "a");
    world.until_request(|request| matches!(request, Request::Audit(Query::Bodies(_))));
    assert_eq!(world.succeed_all(), ["a"]);
    world.reply(PODS, Reply::Audited(Err(Fault::other("the first try fails"))));
    world.pass(secs(30));
    world.sync();
    world.assert_in_step();
    assert_eq!(BTreeSet::from_iter(world.succeed_all()).len(), 3);

    world.server.schema.definition = Some("2".into());
    world.server.default = Some("newer");
    world.restart();
    world.restart();
    world.assert_in_step();
    assert_eq!(world.relists(SETS), [(ServerChanged, 1), (DefinitionChanged, 1)]);
}

#[test]
fn two_releases_behind_one_address_cause_one_list_and_leave_the_newer_bodies() {
    let mut world = World::on_release("v1.9.11");
    world.move_to("v1.10.0-eks-1", Some("new"));
    world.sync();
    for _ in 0..3 {
        world.move_to("v1.9.11", None);
        world.put_pod("a-0", "a");
        assert_eq!(world.queries(), []);
        world.restart();
        world.move_to("v1.10.0-eks-2", Some("new"));
        assert_eq!(world.queries(), [Query::Keys { keys: vec![key("a-0")], at: None }]);
        world.sync();
        world.assert_in_step();
    }
    assert_eq!(world.relists(PODS), [(ServerChanged, 1)]);
}

#[test]
fn a_server_that_stays_older_for_an_hour_is_followed() {
    let mut world = World::on_release("v1.34.0");
    world.move_to("v1.33.0", Some("old"));
    world.sync();
    world.pass(Duration::from_hours(1));
    assert_eq!(world.queries(), [Query::Bodies(Source::AtLeast(world.server.version))]);
    world.sync();
    world.assert_in_step();
}

#[test]
fn a_release_that_the_server_would_not_tell_is_no_change() {
    for releases in [["v1.34.0", "", "v1.34.0"], ["", "v1.34.0", ""]] {
        let mut world = World::on_release(releases[0]);
        for release in &releases[1..] {
            world.move_to(release, None);
            world.sync();
        }
        assert_eq!((world.relists(PODS), world.table(PODS).schema().unwrap().server.as_str()), (vec![], "v1.34.0"));
    }
}
