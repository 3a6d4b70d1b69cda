//! The end of a seed: the faults stop, and everything must come to rest.

use warmlog_engine::Intervention;

use super::fleet::{Fleet, REPLICAS};
use crate::secs;
use crate::simulation::cluster::default_for;
use crate::simulation::process::CONTROLLER;
use crate::simulation::schedule::{Debt, Ending};
use crate::world::{PODS, SETS};

impl Fleet {
    pub fn settle(&mut self) {
        self.finish_all_work();
        if self.setup.has_links {
            self.check_standbys_are_idle();
        } else {
            self.check_mark_is_followed();
            // With no link, a removal that only a standby saw waits until that one leads.
            for at in 0..REPLICAS {
                let delivered = self.model.delivered.len();
                self.leader().into_iter().for_each(|leader| self.stop(leader));
                self.replicas[at].process.is_frozen = false;
                self.campaign(at);
                self.finish_all_work();
                (self.model.delivered.len() > delivered).then(|| self.reach("removal outlived its leader"));
            }
        }
        for (at, replica) in self.replicas.iter().enumerate() {
            let lost = Vec::from_iter(replica.store.removals.difference(&self.model.delivered));
            assert!(lost.is_empty(), "the removals of {lost:?}, which replica {at} saw, were never delivered");
        }
    }

    /// Lets every attempt succeed, and every timer run out.
    pub fn finish_all_work(&mut self) {
        let leader = self.drain();
        self.engine(leader).intervene(Intervention::Resume { controller: CONTROLLER.into() }).unwrap();
        loop {
            self.commit(leader);
            while !self.process(leader).attempts.is_empty() {
                self.end_attempt(leader, 0, Ending::Success);
                self.commit(leader);
            }
            let queue = self.process(leader).queue();
            let Some(last) = queue.values().filter_map(|schedule| Some(schedule.next().wait?.1)).max() else { break };
            assert!(last > self.process(leader).engine.now(), "a timer has run out, and its key does not run");
            self.elapsed += last.since(self.now(leader)) + secs(1);
            self.engine(leader);
        }
        self.drain();
        let revision = self.process(leader).revision;
        let default = |kind, name| default_for(name, &self.setup.spec(kind), self.cluster.release);
        self.model.check_at_rest(revision, [SETS, PODS].map(|kind| self.cluster.newest(kind)), default);
    }

    fn check_standbys_are_idle(&self) {
        for (at, replica) in self.replicas.iter().enumerate() {
            for (name, schedule) in replica.process.queue() {
                // A terminal failure keeps its count.
                let is_idle = schedule.live == Debt { failures: schedule.live.failures, ..Debt::default() };
                let is_empty = schedule.removals.is_empty() && (is_idle || replica.store.asked.contains(&name));
                assert!(is_empty, "replica {at} still holds work for {name}: {schedule:?}");
            }
        }
    }

    /// With only the Lease to go by, a standby keeps a removal until the leader has finished with it, and no longer.
    fn check_mark_is_followed(&mut self) {
        let uid = self.cluster.put(SETS, 0, None).uid;
        self.cluster.delete(SETS, 0);
        self.drain();
        self.finish_all_work();
        for at in 0..REPLICAS {
            assert!(!self.process(at).queued_removals().contains(&uid), "replica {at} keeps a finished removal");
            for (name, schedule) in self.process(at).queue() {
                let exists = self.cluster.newest(SETS).contains_key(&name);
                assert!(exists || !schedule.removals.is_empty(), "replica {at} holds work for {name}, which has gone");
            }
        }
        self.reach("removal forgotten by the mark");
    }
}
