//! What a standby keeps of the leader's queue, over a link or by the mark in the Lease.

use std::time::{Duration, Instant};

use warmlog_engine::controller::Action;
use warmlog_engine::lease::{LeaseRecord, Tenure};
use warmlog_engine::replica::{Report, Update};
use warmlog_engine::{Intervention, LeaseObservation, State, Wishes};
use warmlog_store::record::EpochCause;
use warmlog_store::{Fold, Record};

use crate::secs;
use crate::world::*;

const DAY: Duration = Duration::from_hours(24);
const NONE: [&str; 0] = [];

/// Two replicas. The server is the leader's, and the standby has a copy as of its last `sync`.
struct Pair {
    leader: World,
    standby: World,
    lease: LeaseRecord,
}

fn replica(identity: &'static str) -> World {
    let mut world = World { has_lease: true, identity, ..World::new() };
    world.controller.as_mut().unwrap().removals = true;
    world
}

fn claim(world: &mut World, lease: &mut LeaseRecord) {
    lease.holder = world.identity.into();
    lease.transitions += 1;
    let tenure = Tenure::until(Instant::now() + DAY);
    world.engine.lead(None, lease.term(), lease.mark.clone(), tenure);
    world.step();
    world.sync();
}

impl Pair {
    /// The leader has run each of these Sets once.
    fn settled(names: &[&str]) -> Self {
        let mut leader = replica("first");
        let mut lease = LeaseRecord { uid: "uid".into(), ..LeaseRecord::default() };
        names.iter().for_each(|name| leader.touch(name));
        leader.restart();
        claim(&mut leader, &mut lease);
        assert_eq!(leader.succeed_all(), names);
        let mut pair = Self { leader, standby: replica("second"), lease };
        pair.restart_standby();
        pair
    }

    fn restart_standby(&mut self) {
        self.standby.boot();
        self.pass(secs(2));
    }

    fn sync(&mut self) {
        self.leader.sync();
        self.standby.server = self.leader.server.clone();
        self.standby.sync();
    }

    /// The feeds catch up, time passes, and the standby sees the leader renew.
    fn pass(&mut self, duration: Duration) {
        self.sync();
        let now = self.leader.now.max(self.standby.now) + duration;
        self.leader.set_time(now);
        self.standby.set_time(now);
        self.lease.mark = Some(self.leader.engine.view().mark(self.lease.term(), self.lease.mark.take()));
        let record = Some(self.lease.clone());
        self.standby.engine.observe_lease(LeaseObservation { record, is_led_by_another: true, error: None });
        self.standby.step();
    }

    /// The first round of a new link.
    fn follow(&mut self, wishes: &Wishes) -> Wishes {
        assert!(self.leader.engine.grant(&self.lease.term(), wishes));
        self.leader.step();
        let view = self.leader.engine.view();
        let update = Update::between(&State::default(), &view.state, view.summary(self.leader.now).unwrap());
        let report = Report::default().updated(update).unwrap();
        let wishes = self.standby.engine.follow(&report, self.standby.now, wishes);
        self.standby.step();
        wishes
    }

    fn link(&mut self) {
        self.follow(&Wishes::default());
    }

    /// The leader dies.
    fn take_over(mut self) -> World {
        self.standby.server = self.leader.server;
        claim(&mut self.standby, &mut self.lease);
        self.standby
    }
}

#[test]
fn a_removal_that_has_failed_for_16_minutes_is_delivered_by_the_next_leader() {
    for is_linked in [true, false] {
        let mut pair = Pair::settled(&["a"]);
        pair.leader.server.delete("Set", &key("a"));
        pair.sync();
        for _ in 0..4 {
            pair.leader.finish("a", Err(failure().unwrap_err().then(Action::requeue(secs(240)))));
            pair.pass(secs(240));
            is_linked.then(|| pair.link());
        }
        let mut heir = pair.take_over();
        let attempt = heir.finish("a", ok());
        assert!(attempt.departure.is_some());
        // The Lease has no room for counts.
        assert_eq!(attempt.number, if is_linked { 5 } else { 1 });
        assert_eq!(heir.work("a"), None);
    }
}

#[test]
fn eight_failures_and_a_timer_for_tomorrow_are_kept_and_no_settled_key_runs() {
    let mut pair = Pair::settled(&["failing", "settled", "timed"]);
    ["failing", "timed"].into_iter().for_each(|name| pair.leader.touch(name));
    for _ in 0..8 {
        pair.pass(secs(300));
        pair.leader.finish("failing", failure());
    }
    pair.leader.finish("timed", Ok(Action::requeue(DAY)));
    let began = pair.leader.now;
    pair.link();

    let mut heir = pair.take_over();
    heir.set_time(began + secs(299));
    assert_eq!(heir.running(), NONE);
    heir.pass(secs(1));
    assert_eq!(heir.finish("failing", ok()).number, 9);
    assert_eq!(heir.running(), NONE);
    assert_eq!(heir.wake_at, Some(began + DAY));
}

#[test]
fn another_revision_sweeps() {
    for (revision, runs) in [(Some("1"), 0), (Some("2"), 2), (None, 2)] {
        let mut pair = Pair::settled(&["a", "b"]);
        pair.standby.controller.as_mut().unwrap().revision = revision.map(Into::into);
        pair.restart_standby();
        pair.link();
        assert_eq!(pair.take_over().succeed_all().len(), runs, "{revision:?}");
    }
}

#[test]
fn a_standby_with_no_link_forgets_the_removals_that_the_mark_says_are_done() {
    let mut pair = Pair::settled(&["done", "owed"]);
    ["done", "owed"].into_iter().for_each(|name| pair.leader.server.delete("Set", &key(name)));
    pair.pass(secs(2));
    assert!(pair.standby.work("done").is_some());
    pair.leader.finish("done", ok());
    pair.pass(secs(2));
    assert_eq!(pair.standby.work("done"), None);
    assert_eq!(pair.take_over().succeed_all(), ["owed"]);
}

#[test]
fn a_store_that_was_just_seeded_from_the_leader_takes_over_with_no_sweep() {
    let mut pair = Pair::settled(&["running", "settled"]);
    pair.leader.touch("running");
    pair.sync();
    let state = pair.leader.engine.state();
    let mut copy = State::default();
    state.snapshot().for_each(|record| copy.apply(state.last, record));
    let seed = copy.into_seed(|_| false).unwrap();
    pair.standby = replica("third");
    // Its own positions must come after those that name the leader's feeds.
    pair.standby.log = seed.snapshot().map(|record| (seed.last, record)).collect();
    pair.standby.append(Record::EpochBegan { cause: EpochCause::Seeded });
    pair.restart_standby();
    pair.link();

    let mut heir = pair.take_over();
    assert_eq!(heir.finish("running", ok()).number, 1);
    assert_eq!(heir.running(), NONE);
}

#[test]
fn a_removal_that_fell_in_the_leaders_gap_is_handed_on_and_none_is_delivered_twice() {
    let mut pair = Pair::settled(&["known"]);
    pair.leader.touch("brief");
    ["brief", "known"].into_iter().for_each(|name| pair.leader.server.delete("Set", &key(name)));
    pair.standby.server = pair.leader.server.clone();
    pair.standby.sync();
    pair.leader.server.compact();
    pair.leader.sync();
    assert_eq!(pair.leader.succeed_all(), ["known"]);

    pair.pass(secs(2));
    let wishes = pair.follow(&Wishes::default());
    pair.follow(&wishes);
    assert_eq!(pair.leader.succeed_all(), ["brief"]);
    pair.link();
    assert_eq!((pair.standby.work("brief"), pair.standby.work("known")), (None, None));
}

#[test]
fn a_child_that_the_standby_saw_before_its_owner_is_not_lost() {
    for is_first_list in [false, true] {
        let mut pair = Pair::settled(&[]);
        if is_first_list {
            pair.standby = World { server: pair.leader.server.clone(), now: pair.leader.now, ..replica("third") };
            pair.standby.boot();
            while pair.standby.exchange(PODS) {}
        }
        pair.leader.touch("a");
        pair.leader.sync();
        assert_eq!(pair.leader.succeed_all(), ["a"]);
        pair.leader.put_pod("a-0", "a");
        while pair.leader.exchange(SETS) {}
        pair.standby.server = pair.leader.server.clone();
        while pair.standby.exchange(PODS) {}
        pair.standby.sync();
        let record = Some(pair.lease.clone());
        pair.standby.engine.observe_lease(LeaseObservation { record, is_led_by_another: true, error: None });
        pair.link();
        assert_eq!(pair.take_over().succeed_all(), ["a"]);
    }
}

#[test]
fn what_an_operator_asks_of_a_standby_outlasts_its_restart_and_runs_when_it_leads() {
    for (key, runs) in [(Some("ns/b"), vec!["b"]), (None, vec!["a", "b"])] {
        let mut pair = Pair::settled(&["a", "b"]);
        let trigger = Intervention::Trigger { controller: "sets".into(), key: key.map(Into::into) };
        pair.standby.engine.intervene(trigger).unwrap();
        pair.link();
        pair.restart_standby();
        pair.link();
        assert_eq!(pair.take_over().succeed_all(), runs);
    }
}

#[test]
fn a_repair_at_a_takeover_costs_no_sweep_if_the_leader_stopped_with_the_same_objects() {
    for (has_stopped, has_changed, runs) in [(true, false, 0), (true, true, 2), (false, false, 2)] {
        let mut pair = Pair::settled(&["a", "b"]);
        if has_stopped {
            pair.leader.engine.stop(secs(1));
        }
        pair.link();
        // The standby cannot tell whether a leader that was killed saw this Pod.
        pair.leader.put_pod("brief", "a");
        if !has_changed {
            pair.leader.server.delete("Pod", &key("brief"));
        }
        pair.leader.server.compact();
        assert_eq!(pair.take_over().succeed_all().len(), runs, "{has_stopped} {has_changed}");
    }
}

#[test]
fn a_pause_and_its_end_reach_a_standby_that_was_down_by_the_lease_alone() {
    let controller = || "sets".to_owned();
    for ends in [false, true] {
        let mut pair = Pair::settled(&["a"]);
        pair.leader.engine.intervene(Intervention::Pause { controller: controller() }).unwrap();
        if ends {
            pair.pass(secs(2));
            assert!(pair.standby.engine.state().controllers.values().all(|stored| stored.paused));
            pair.leader.engine.intervene(Intervention::Resume { controller: controller() }).unwrap();
        }
        pair.leader.step();
        pair.lease.mark = Some(pair.leader.engine.view().mark(pair.lease.term(), pair.lease.mark.take()));
        pair.standby.boot();
        assert_eq!(pair.take_over().succeed_all().len(), usize::from(ends));
    }
}

#[test]
fn a_leaders_error_is_withheld_by_a_standby_to_which_more_is_sensitive() {
    for is_sensitive in [false, true] {
        let mut pair = Pair::settled(&["a"]);
        pair.standby.specs[PODS].sensitive = is_sensitive;
        pair.restart_standby();
        pair.leader.touch("a");
        pair.sync();
        pair.leader.finish("a", failure());
        pair.link();
        assert_eq!(pair.standby.work("a").unwrap().live.failures, 1);
        assert_eq!(format!("{:?}", pair.standby.log).contains("no: because"), !is_sensitive);
    }
}

#[test]
fn a_pause_that_only_the_mark_told_of_ends_with_the_next_report() {
    let mut pair = Pair::settled(&["a"]);
    let is_paused = |pair: &Pair| pair.standby.engine.state().controllers.values().all(|stored| stored.paused);
    pair.link();
    pair.leader.engine.intervene(Intervention::Pause { controller: "sets".into() }).unwrap();
    pair.pass(secs(2));
    assert!(is_paused(&pair));
    pair.leader.engine.intervene(Intervention::Resume { controller: "sets".into() }).unwrap();
    pair.link();
    assert!(!is_paused(&pair));
}
