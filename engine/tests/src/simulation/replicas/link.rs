//! The lock-step link on which one replica asks, and another answers.

use std::mem;

use warmlog_engine::lease::Term;
use warmlog_engine::replica::{Report, Update};
use warmlog_engine::{State, Wishes};
use warmlog_store::record::FeedId;
use warmlog_store::{Record, Time};

use super::fleet::Fleet;
use crate::world::as_stored;

#[derive(Default)]
pub struct Link {
    told: State,
    report: Report,
    wishes: Wishes,
    asked: Time,
    phase: Phase,
    /// The answering process has died, and what it had sent may still arrive.
    is_closed: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Asked,
    Granted(bool),
    Answered(bool, Option<Box<Update>>),
}

impl Fleet {
    /// Moves the link from `at` to `peer` on by one call, unless the process whose turn it is stands still.
    pub fn move_link(&mut self, at: usize, peer: usize) {
        if !self.setup.has_links || at == peer {
            return;
        }
        let mut link = self.links.remove(&(at, peer)).unwrap_or_default();
        let [can_ask, can_answer] = [at, peer].map(|at| !self.process(at).is_frozen);
        link.phase = match mem::take(&mut link.phase) {
            Phase::Idle if can_ask => {
                link.asked = self.now(at);
                Phase::Asked
            }
            Phase::Asked if can_answer => Phase::Granted(self.grant(peer, &link.report.summary.term, &link.wishes)),
            Phase::Granted(is_granted) if can_answer => Phase::Answered(is_granted, self.tell(peer, &mut link.told)),
            Phase::Answered(is_granted, update) if can_ask => {
                self.take_answer(at, &mut link, is_granted, update);
                if link.is_closed {
                    return;
                }
                Phase::Idle
            }
            phase => phase,
        };
        self.links.insert((at, peer), link);
    }

    /// Ends the round that is under way, and then makes a whole one.
    pub fn drain_link(&mut self, at: usize, peer: usize) {
        for _ in 0..2 {
            self.move_link(at, peer);
            while self.links.get(&(at, peer)).is_some_and(|link| !matches!(link.phase, Phase::Idle)) {
                self.move_link(at, peer);
            }
        }
    }

    /// A process that has stopped takes no more calls, and answers once more from its last view.
    pub fn send_last_update(&mut self, at: usize, stopped: usize) {
        let Some(mut link) = self.links.remove(&(at, stopped)).filter(|link| !link.is_closed) else { return };
        match mem::take(&mut link.phase) {
            Phase::Answered(..) if self.process(at).is_frozen => return,
            Phase::Answered(is_granted, update) => self.take_answer(at, &mut link, is_granted, update),
            _ => {}
        }
        link.asked = self.now(at);
        link.phase = Phase::Answered(false, self.tell(stopped, &mut link.told));
        self.links.insert((at, stopped), link);
    }

    pub fn cut_links(&mut self, dead: usize) {
        self.links.retain(|&(at, peer), link| {
            link.is_closed |= peer == dead;
            at != dead && (peer != dead || matches!(link.phase, Phase::Answered(..)))
        });
    }

    fn grant(&mut self, peer: usize, term: &Term, wishes: &Wishes) -> bool {
        let mut wishes = wishes.clone();
        for (_, removal) in &mut wishes.removals {
            let record = Record::Removed { feed: FeedId(0), object: removal.object.clone() };
            removal.object = as_stored(record, self.setup.encrypts).objects_mut()[0].clone();
        }
        self.engine(peer).grant(term, &wishes)
    }

    fn tell(&mut self, peer: usize, told: &mut State) -> Option<Box<Update>> {
        // A clock that was set back has moved the timers by the time that the view is taken.
        if self.process(peer).engine.now() > self.now(peer) {
            self.engine(peer);
        }
        self.commit(peer);
        let view = self.process(peer).engine.view();
        let update = view.summary(self.now(peer)).map(|summary| Update::between(told, &view.state, summary));
        *told = update.as_ref().map(|update| update.told(&view.state)).unwrap_or_default();
        let mut update = update?;
        let records = mem::take(&mut update.records);
        let mut sent: Update = serde_json::from_slice(&serde_json::to_vec(&update).unwrap()).unwrap();
        sent.records = records.into_iter().map(|record| as_stored(record, self.setup.encrypts)).collect();
        Some(Box::new(sent))
    }

    fn take_answer(&mut self, at: usize, link: &mut Link, is_granted: bool, update: Option<Box<Update>>) {
        let granted = Some(mem::take(&mut link.wishes)).filter(|_| is_granted).unwrap_or_default();
        let Some(update) = update else { return link.report = Report::default() };
        link.report = mem::take(&mut link.report).updated(*update).expect("the update adds up");
        if !granted.removals.is_empty() {
            self.reach("removal handed on");
        }
        if link.report.summary.term.number < self.lease.transitions {
            self.reach("late report");
        }
        link.wishes = self.engine(at).follow(&link.report, link.asked, &granted);
    }
}
