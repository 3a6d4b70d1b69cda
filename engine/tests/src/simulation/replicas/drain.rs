//! Ending the faults for a while, until every feed and link has caught up.

use warmlog_engine::feed::FaultKind;

use super::fleet::{Fleet, REPLICAS};
use crate::secs;
use crate::server::fault;
use crate::world::{PODS, SETS};

impl Fleet {
    /// Ends the faults, and lets every feed and link catch up. Gives the leader.
    pub fn drain(&mut self) -> usize {
        for at in 0..REPLICAS {
            self.replicas[at].process.is_frozen = false;
            self.declare(at);
            self.abandon_attempts(at);
        }
        let leader = self.leader().unwrap_or_else(|| self.rng.usize(..REPLICAS));
        self.campaign(leader);
        self.cluster.is_upgrading = false;
        self.elapsed += secs(1);
        (0..REPLICAS).for_each(|at| self.end_doubts(at));
        for _ in 0..2 {
            (0..REPLICAS).for_each(|at| self.catch_up(at));
            while self.listen(leader) {}
            self.campaign(leader);
            for at in (0..REPLICAS).filter(|at| *at != leader) {
                self.observe_lease(at);
                self.drain_link(at, leader);
            }
        }
        self.campaign(leader);
        (0..REPLICAS).for_each(|at| self.drain_link(at, leader));
        leader
    }

    /// Exchanges with the server until the replica's feeds have all that there is.
    pub fn catch_up(&mut self, at: usize) {
        self.cluster.cached = self.cluster.version();
        for _ in 0..500 {
            let has_moved = self.exchange(at, SETS) | self.exchange(at, PODS);
            let process = self.process(at);
            let version = |kind: usize| process.engine.state().cache.table(process.wires[kind].id).unwrap().version();
            if !has_moved && !process.is_dirty && [SETS, PODS].map(version) == [Some(self.cluster.version()); 2] {
                return;
            }
        }
        panic!("the feeds of replica {at} never caught up");
    }

    /// After an upgrade or a restore, a feed must reach the new server and compare its bodies.
    fn end_doubts(&mut self, at: usize) {
        for _ in 0..100 {
            self.catch_up(at);
            let process = self.process(at);
            let is_elsewhere = |kind: &usize| process.wires[*kind].release != Some(self.cluster.release);
            let has_doubts = process
                .engine
                .state()
                .cache
                .tables()
                .any(|(_, table)| table.doubts.is_rewound || table.doubts.older_server.is_some());
            match [SETS, PODS].into_iter().find(is_elsewhere) {
                Some(kind) => self.reply(at, kind, fault(FaultKind::Other)),
                None if has_doubts => {
                    self.elapsed += secs(10);
                    self.engine(at);
                }
                None => return,
            }
        }
        panic!("the feeds of replica {at} are still in doubt");
    }
}
