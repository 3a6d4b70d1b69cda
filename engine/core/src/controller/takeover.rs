//! From standing by to leading, and back.

use std::collections::VecDeque;
use std::time::Duration;

use tracing::{error, info, warn};
use warmlog_store::record::{Cause, ControllerProgress, FeedId, Removal, SweepReason, Work};
use warmlog_store::{Key, Record, Stamp, Time, Uid};

use super::following::{Following, Pause};
use super::{Availability, Controller};
use crate::cache::Table;
use crate::feed::Delta;
use crate::lease::{Dealt, Mark, Term};
use crate::replica::{Comparable, Report, removals_in};
use crate::state::{ASKED_HERE, Journal};
use crate::text::{counted, printable};

/// Each holds a whole object. A leader that is warmlog's finishes with them long before.
const MAX_KEPT_REMOVALS: usize = 50_000;
/// A standby hands a removal on within moments, so a leader need remember only its last ones.
const MAX_RECENT_REMOVALS: usize = 10_000;
/// The leader is taken to have dealt with older changes, so they wait for the sweep.
const RECENT_CHANGES: Duration = Duration::from_mins(5);

/// What a controller knows as one of several replicas.
#[derive(Default)]
pub(crate) struct Replication {
    /// It is set while the controller may start nothing.
    pub(crate) following: Option<Following>,
    /// [`Dealt::since`], once it has taken over.
    pub(crate) since: Option<u64>,
    /// The last removals that it has queued as the leader, which a standby cannot tell from those that it missed.
    recent_removals: VecDeque<Uid>,
    pub(crate) dropped_removals: u64,
}

impl Replication {
    fn remember_removal(&mut self, uid: &Uid) {
        if self.recent_removals.len() == MAX_RECENT_REMOVALS {
            self.recent_removals.pop_front();
        }
        self.recent_removals.push_back(uid.clone());
    }
}

/// How a term began.
pub(crate) struct Succession {
    pub(crate) term: Term,
    /// What the Lease said before.
    pub(crate) mark: Option<Mark>,
    /// Whether another process may have led since this store's last did.
    pub(crate) took_over: bool,
    /// Until then a takeover waits for feeds that are slow.
    pub(crate) patience_ends: Time,
}

impl Controller {
    pub(crate) fn stand_by(&mut self, journal: &Journal) {
        self.replication.following = Some(Following::new(self.id, journal));
        self.replication.since = None;
        self.replication.recent_removals = VecDeque::new();
    }

    /// What it has heard was of other feeds, or of another cluster.
    pub(super) fn follow_anew(&mut self, journal: &Journal) {
        if self.replication.following.is_some() {
            self.stand_by(journal);
        }
    }

    pub(crate) fn follow(&mut self, report: &Report, asked: Time, comparable: &Comparable, journal: &mut Journal) {
        self.replication
            .following
            .iter_mut()
            .for_each(|following| following.follow(report, asked, comparable, journal));
    }

    pub(crate) fn follow_mark(&mut self, mark: &Mark, journal: &mut Journal) {
        if let Some((following, dealt)) =
            self.replication.following.as_mut().zip(mark.removals.get(&self.definition.spec.name))
        {
            following.follow_mark(dealt, journal);
        }
    }

    pub(crate) fn follow_marked_pause(&mut self, mark: &Mark, journal: &mut Journal) {
        let paused = mark.paused.get(&self.definition.spec.name);
        if let Some((following, paused)) = self.replication.following.as_mut().zip(paused) {
            following
                .follow_pause(Pause { paused: *paused, term: mark.term.clone(), unforeseen: mark.unforeseen }, journal);
        }
    }

    pub(crate) fn note_term(&mut self, term: &Term, journal: &Journal) {
        self.replication.following.iter_mut().for_each(|following| following.note_term(term, journal));
    }

    /// Its own feed has just queued a removal.
    pub(super) fn note_removal(&mut self, change: &Delta, journal: &Journal) {
        match &mut self.replication.following {
            Some(following) => following.note_removal(change, journal),
            None if self.replication.since.is_some() => self.replication.remember_removal(&change.new.envelope().uid),
            None => {}
        }
    }

    pub(crate) fn set_clock_back(&mut self, by: Duration) {
        self.replication.following.iter_mut().for_each(|following| following.set_clock_back(by));
    }

    /// Keeps a standby's queue in bounds, while a leader is seen to be alive.
    pub(crate) fn shed(&mut self, mark: Option<&Mark>, journal: &mut Journal) {
        let (controller, name) = (self.id, &self.definition.spec.name);
        let Some(following) = &mut self.replication.following else { return };
        let (changes, removals) = (journal.now - RECENT_CHANGES, Time::default());
        let queue = &journal.state.controllers[&controller].queue;
        if following.leader.is_none() && queue.stale(changes, removals).next().is_some() {
            journal.log(Record::Shed { controller, changes, removals });
        }
        following.forget_idle_keys(journal);
        let dropped = following.drop_removals(MAX_KEPT_REMOVALS, mark.and_then(|it| it.removals.get(name)), journal);
        if !dropped.is_empty() {
            error!(
                "controller {name}: no leader says that it has dealt with over {MAX_KEPT_REMOVALS} removals, so this \
                 standby drops the oldest {}, starting with {}",
                dropped.len(),
                printable(&Vec::from_iter(dropped.iter().take(10).map(Key::to_string)).join(", "))
            );
            self.replication.dropped_removals += dropped.len() as u64;
        }
    }

    /// No leader has heard of a trigger that the program or an operator gave this standby, so it waits for a takeover.
    pub(super) fn keep_trigger(&mut self, key: &Key, cause: Cause, journal: &mut Journal) {
        let Some(following) = &mut self.replication.following else { return };
        following.note_trigger(key, journal.state.last.position);
        if let (Cause::Outside | Cause::Admin, Some(work)) = (cause, self.state(journal).queue.get(key)) {
            let mut work = Work::clone(work);
            work.live.due = work.live.due.map(|(lane, since)| (lane, Stamp { position: ASKED_HERE, ..since }));
            journal.log(Record::KeySaved { controller: self.id, key: key.clone(), work });
        }
    }

    /// `feed` has listed, and may have skipped the whole life of an object that another replica saw.
    pub(super) fn note_gap(&mut self, feed: FeedId, journal: &Journal) {
        if self.state(journal).routed_feeds().all(|own| own != feed) {
            return;
        }
        let Replication { following, since, .. } = &mut self.replication;
        following.iter_mut().for_each(|following| following.note_list(feed, journal));
        if let Some(since) = since.as_mut().filter(|_| self.definition.spec.primary.contains(&feed)) {
            *since = journal.state.cache.table(feed).and_then(Table::version).unwrap_or_default().max(*since);
        }
    }

    /// Lets the controller run, and calls off the takeover's sweep if the last leader's word is whole.
    pub(crate) fn take_over(
        &mut self,
        succession: &Succession,
        available: &Availability,
        comparable: &Comparable,
        journal: &mut Journal,
    ) {
        let Some(mut following) = self.replication.following.take() else { return };
        let spec = self.definition.spec.clone();
        following.merge_all(comparable, journal);
        self.throttle.rewind();

        let mark = succession.mark.as_ref();
        let last = following.leader.as_ref().filter(|leader| succession.term.follows(&leader.term));
        let marked = mark.and_then(|mark| mark.removals.get(&spec.name));
        let reported = last.and_then(|leader| leader.summary.removals.as_ref());
        self.replication.since = Some(following.since(reported.or(marked)));
        removals_in(&self.state(journal).queue).for_each(|removed| self.replication.remember_removal(&removed.uid));
        if !succession.took_over {
            return;
        }
        self.warn_of_unknown_removals(&following, marked.filter(|_| last.is_none()));
        let Some(leader) = last else { return };

        if spec.revision.is_some() && spec.revision != leader.summary.revision {
            self.end_waits_of_old_revision(journal);
        }
        // Under another definition it sweeps, which makes its own read sets.
        if leader.summary.definition == following.definition {
            self.adopt_reads(&leader.read_sets, &following.trail, journal);
        }
        let has_heard_all = mark.is_some_and(|mark| mark.term == leader.term && mark.unforeseen <= leader.unforeseen);
        let is_fresh = self.state(journal).routed_feeds().all(|feed| available.feeds.contains(&feed));
        let owed_sweep = following
            .sweep_owed(comparable, journal)
            .or((!has_heard_all || !is_fresh).then_some(SweepReason::TookOver));
        // One for a failed mapping would be held back.
        let owed_sweep = owed_sweep.map(|it| if it == SweepReason::MappingFailed { SweepReason::TookOver } else { it });
        if owed_sweep.is_none() {
            info!("controller {}: goes on with the queue of {}", spec.name, printable(&leader.term.holder));
        }
        let progress =
            ControllerProgress { left: None, owed_sweep, last_sweep: leader.skew.local(leader.summary.last_sweep) };
        journal.log(Record::ControllerSaved { controller: self.id, progress });
    }

    fn warn_of_unknown_removals(&self, following: &Following, marked: Option<&Dealt>) {
        let unknown = marked.map_or(0, |dealt| following.removals.lacks(dealt));
        if unknown > 0 {
            warn!(
                "controller {}: the last leader still owed at least {} that this store never saw; replicas that are peers hand those on",
                self.definition.spec.name,
                counted(unknown, "removal")
            );
        }
    }

    /// Queues a removal that a standby has seen and this leader has not.
    pub(crate) fn take_removal(&mut self, removal: &Removal, journal: &mut Journal) -> Option<()> {
        let stored = self.state(journal);
        if self.replication.recent_removals.contains(&removal.object.envelope.uid) {
            return Some(());
        }
        let removal = stored.kept(removal, &journal.state.cache).filter(|_| self.replication.since.is_some())?;
        let (key, uid) = (removal.object.envelope.key.clone(), removal.object.envelope.uid.clone());
        let queued = stored.queue.get(&key).into_iter().flat_map(|work| &work.removals);
        let is_queued = queued.into_iter().any(|(queued, _)| queued.object.envelope.uid == uid);
        if !is_queued {
            self.replication.remember_removal(&uid);
            journal.log(Record::RemovalQueued { controller: self.id, removal });
            // The handler may undo what was done for a successor.
            self.trigger([key], Cause::Outside, journal);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests;
