//! The Lease, as the runtime writes it. It runs out as soon as its holder's tenure has.

use std::time::{Duration, Instant};

use warmlog_engine::LeaseObservation;
use warmlog_engine::lease::{LeaseRecord, Tenure, Term};
use warmlog_store::Record;

use super::fleet::{Fleet, REPLICAS};

impl Fleet {
    /// Takes or renews the Lease if it can, and otherwise reads it.
    pub fn campaign(&mut self, at: usize) {
        if self.leader().is_none_or(|leader| leader == at) {
            let before = self.claim(at);
            if !self.process(at).is_leading() {
                self.lead(at, before);
            }
        }
        self.observe_lease(at);
    }

    /// Writes the Lease, and gives what it held before.
    pub fn claim(&mut self, at: usize) -> LeaseRecord {
        let before = self.lease.clone();
        let identity = self.replicas[at].store.identity.clone();
        self.lease.transitions += i32::from(before.holder != identity);
        self.lease.holder = identity;
        self.write_mark(at);
        before
    }

    fn write_mark(&mut self, at: usize) {
        self.commit(at);
        let mark = self.process(at).engine.view().mark(self.lease.term(), self.lease.mark.take());
        self.lease.mark = Some(mark);
        // It stands for the time of the renewal, which makes each differ from the last.
        self.lease.duration += Duration::from_secs(1);
    }

    fn lead(&mut self, at: usize, before: LeaseRecord) {
        let term = self.lease.term();
        let may_be_own = before.holder.is_empty() || before.holder == term.holder;
        let after = may_be_own.then(|| Term { holder: term.holder.clone(), ..before.term() });
        let tenure = Tenure::until(Instant::now() + Duration::from_hours(24));
        let engine = self.engine(at);
        engine.step_down();
        engine.lead(after.as_ref(), term, before.mark, tenure.clone());
        self.replicas[at].process.tenure = Some(tenure);
    }

    pub fn observe_lease(&mut self, at: usize) {
        let record = self.lease.clone();
        let before = self.replicas[at].process.seen_lease.replace(record.clone());
        let is_of_another = !record.holder.is_empty() && record.holder != self.replicas[at].store.identity;
        let is_led_by_another = is_of_another && before.is_some_and(|before| before != record);
        self.engine(at).observe_lease(LeaseObservation { record: Some(record), is_led_by_another, error: None });
    }

    /// A clean stop. With attempts that it must cut off, it leaves the Lease to run out.
    pub fn stop(&mut self, at: usize) {
        self.commit(at);
        self.engine(at).stop(Duration::ZERO);
        self.commit(at);
        assert!(matches!(self.trace.last(), Some((_, _, Record::Stopped {}))), "it did not stop");
        for peer in (0..REPLICAS).filter(|peer| *peer != at) {
            self.send_last_update(peer, at);
        }
        if self.lease.holder == self.replicas[at].store.identity && self.process(at).engine.view().has_wound_down() {
            self.write_mark(at);
            self.lease.holder.clear();
        }
        self.kill(at);
    }
}
