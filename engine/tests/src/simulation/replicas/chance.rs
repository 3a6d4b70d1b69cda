//! What can happen next.

use std::time::Duration;

use warmlog_engine::Intervention;
use warmlog_engine::feed::FaultKind;

use super::fleet::{Fleet, REPLICAS};
use crate::secs;
use crate::server::fault;
use crate::simulation::cluster::{Name, key};
use crate::simulation::process::CONTROLLER;
use crate::simulation::schedule::Ending;
use crate::world::{PODS, SETS};

pub const NAMES: [Name; 2] = [5, 6];

impl Fleet {
    pub fn take_a_chance(&mut self) {
        let at = self.rng.usize(..REPLICAS);
        let kind = self.rng.usize(..2);
        // Most of what matters happens on the leader.
        let busy = self.leader().filter(|_| self.rng.u8(..4) > 0).unwrap_or(at);
        let may_fail = self.rng.u8(..4) >= self.calm[1];
        match self.rng.u16(..1000) {
            0..70 if self.rng.u8(..4) >= self.calm[0] => self.change_an_object(kind),
            70..100 => self.cluster.cached = self.cluster.version(),
            100..108 if may_fail => self.upset_the_cluster(),
            108..140 => self.move_the_clock(at),
            140..146 => self.replicas[at].lag[kind] = self.rng.choice([1, 1, 1, 5, 50]).unwrap(),
            146..166 if may_fail => self.upset_a_replica(if kind == 0 { at } else { busy }),
            166..174 if may_fail => _ = self.links.remove(&(at, busy)),
            174..214 => self.replicas[at].process.is_frozen = false,
            214..218 if self.setup.has_links => self.hand_over(),
            218..222 if self.setup.has_links => self.race(),
            222..420 => self.move_link(at, busy),
            420..580 => self.work(busy),
            _ => self.run(at, kind, may_fail),
        }
        // Otherwise the next call shares this one's commit, or a crash comes first.
        for at in 0..REPLICAS {
            if !self.process(at).is_frozen && self.rng.u8(..3) > 0 {
                self.commit(at);
            }
        }
    }

    /// A takeover soon after the links had drained, with the feeds of both replicas out of step with each other. Few
    /// of the others do without a sweep, which would hide a lost trigger.
    fn race(&mut self) {
        let leader = self.drain();
        let heir = (leader + self.rng.usize(1..REPLICAS)) % REPLICAS;
        match self.rng.u8(..6) {
            0 => self.replace(heir, None),
            1 => self.kill(heir),
            _ => {}
        }
        self.replicas[heir].process.is_frozen = false;
        self.declare(heir);
        self.observe_lease(heir);
        let [theirs, ours] = [(); 2].map(|()| self.rng.usize(..2));
        for _ in 0..self.rng.u8(5..60) {
            let kind = self.rng.usize(..2);
            match self.rng.u8(..16) {
                0..3 => self.change_an_object(kind),
                3..6 => _ = self.exchange(leader, theirs),
                6 => _ = self.exchange(leader, kind),
                7..10 => _ = self.exchange(heir, ours),
                10..12 => _ = self.exchange(heir, kind),
                12 => self.drain_link(heir, leader),
                _ => self.end_an_attempt(leader),
            }
            self.cluster.cached = self.cluster.version();
            self.commit(leader);
        }
        self.catch_up(heir);
        self.drain_link(heir, leader);
        self.kill(leader);
        self.campaign(heir);
        if self.rng.bool() {
            self.finish_all_work();
        }
    }

    fn run(&mut self, at: usize, kind: usize, may_fail: bool) {
        match self.rng.u8(..100) {
            _ if self.process(at).is_frozen => {}
            0..16 => self.campaign(at),
            // The answer to its claim is lost.
            16 if may_fail && self.leader().is_none() => _ = self.claim(at),
            17..22 => self.observe_lease(at),
            22..28 => self.abandon_attempts(at),
            _ if self.process(at).wires.is_empty() => self.declare(at),
            28 if may_fail => {
                self.commit(at);
                self.reply(at, kind, fault(FaultKind::Other));
            }
            29 => {
                self.commit(at);
                let replica = &mut self.replicas[at];
                replica.store.disk.begin_generation(replica.process.engine.state());
                replica.synced = replica.store.clone();
            }
            30..36 => self.replicas[at].synced = self.replicas[at].store.clone(),
            _ if self.rng.u8(..self.replicas[at].lag[kind]) > 0 => {}
            _ => _ = self.exchange(at, kind) && self.rng.bool() && self.exchange(at, kind),
        }
    }

    fn work(&mut self, at: usize) {
        match self.rng.u8(..100) {
            _ if self.process(at).is_frozen || self.process(at).wires.is_empty() => {}
            0..6 => self.intervene(at),
            6..40 => _ = self.listen(at),
            _ => self.end_an_attempt(at),
        }
    }

    pub fn change_an_object(&mut self, kind: usize) {
        let name = self.rng.u8(..NAMES[kind]);
        let owner = (kind == PODS).then(|| self.rng.u8(..NAMES[SETS]));
        match self.rng.u8(..10) {
            0..4 => self.cluster.delete(kind, name),
            4 => self.cluster.rewrite(kind, name),
            _ => _ = self.cluster.put(kind, name, owner),
        }
        if self.rng.bool() {
            self.cluster.cached = self.cluster.version();
        }
    }

    fn upset_the_cluster(&mut self) {
        match self.rng.u8(..8) {
            0 => self.cluster.forget_events(),
            1 => self.cluster.restore(self.rng.u64(..=self.cluster.version())),
            2 => {
                self.cluster.release += 1;
                self.cluster.is_upgrading = self.rng.bool();
            }
            // Only the feeds that lag have a gap.
            _ => self.cluster.compacted = self.rng.u64(self.cluster.compacted..=self.cluster.cached),
        }
    }

    fn move_the_clock(&mut self, at: usize) {
        let clock = &mut self.replicas[at].clock;
        match self.rng.u8(..40) {
            0 => *clock = *clock - secs(self.rng.u64(..5000)),
            1 => *clock = *clock + secs(self.rng.u64(..5000)),
            2..6 => self.elapsed += secs(self.rng.u64(..1500)),
            _ => self.elapsed += Duration::from_millis(self.rng.u64(..8000)),
        }
    }

    fn upset_a_replica(&mut self, at: usize) {
        if self.rng.u8(..12) == 0 {
            self.revision = self.rng.choice([None, Some(0), Some(1), Some(1)]).unwrap();
        }
        let peer = (at + self.rng.usize(1..REPLICAS)) % REPLICAS;
        match self.rng.u8(..20) {
            0..4 => self.lapse(at),
            4..6 => self.replicas[at].process.is_frozen = true,
            6..8 => {
                self.replicas[at].process.is_frozen = true;
                self.lapse(at);
            }
            8..12 if !self.process(at).is_frozen => self.stop(at),
            12 => self.lose_power(at),
            13 => self.replace(at, None),
            14 | 15 if self.setup.has_links && !self.process(peer).is_frozen => self.replace(at, Some(peer)),
            _ => self.kill(at),
        }
    }

    pub fn end_an_attempt(&mut self, at: usize) {
        let Some(index) = self.rng.choice(0..self.process(at).attempts.len()) else { return };
        let ending = match self.rng.u8(..16) {
            0..4 => Ending::Failure,
            4 => Ending::FailureUntil(secs(self.rng.u64(..1000))),
            5 => Ending::TerminalFailure,
            6 | 7 => Ending::Requeue(secs(self.rng.u64(..1000))),
            _ => Ending::Success,
        };
        self.end_attempt(at, index, ending);
    }

    fn intervene(&mut self, at: usize) {
        let controller = CONTROLLER.into();
        let name = self.rng.u8(..NAMES[SETS]);
        let intervention = match self.rng.u8(..12) {
            // A pause of a standby alone would stand through a handover.
            0..2 if self.process(at).is_leading() => Intervention::Pause { controller },
            0..7 if self.process(at).is_leading() => Intervention::Resume { controller },
            7 => Intervention::Retry { controller, key: None },
            8 if self.rng.bool() => {
                self.replicas[at].store.is_sweep_asked = true;
                Intervention::Trigger { controller, key: None }
            }
            _ => {
                self.replicas[at].store.asked.insert(name);
                Intervention::Trigger { controller, key: Some(key(name).to_string()) }
            }
        };
        // It is refused for an object that the replica does not have.
        _ = self.engine(at).intervene(intervention);
    }
}
