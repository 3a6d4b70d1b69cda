//! A standby's queue: the leader's, and the standby's own work for the changes that the leader has not had.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::info;
use warmlog_store::record::{ControllerId, FeedId, Job, Lane, Removal, Running, Subject, SweepReason, Work};
use warmlog_store::{Key, Position, Record, Stamp, Time, Uid};

use super::reads::Trail;
use crate::cache::{Cache, Table};
use crate::feed::Delta;
use crate::lease::{Dealt, Term};
use crate::replica::{
    Comparable, KeptRemovals, Leader, Report, Scope, Summary, Timeline, definition_of, sensitive_in, stream_of,
};
use crate::state::{ASKED_HERE, ControllerState, Journal, cut_off, differing_keys};
use crate::text::printable;

/// Past this many changes to followed caches that no leader has confirmed, a takeover sweeps.
const MAX_TRAIL: usize = 16_384;

/// What a controller keeps from when it stands by until its takeover ends.
pub(crate) struct Following {
    id: ControllerId,
    /// To compare with the leader's.
    pub(super) definition: String,
    timeline: Timeline,
    /// The changes to followed caches that no leader is known to have routed.
    pub(super) trail: Trail,
    /// Each key's last trigger, until a leader is known to have routed every change before it.
    unconfirmed: BTreeMap<Key, Position>,
    /// The same for a sweep.
    sweep: Option<Position>,
    pub(super) removals: KeptRemovals,
    pub(super) leader: Option<Leader>,
    /// The newest that it has heard.
    pause: Option<Pause>,
}

/// A leader's word on whether the controller is paused.
pub(super) struct Pause {
    pub(super) paused: bool,
    pub(super) term: Term,
    /// It orders the words of one term.
    pub(super) unforeseen: Position,
}

impl Following {
    pub(super) fn new(id: ControllerId, journal: &Journal) -> Self {
        let stored @ ControllerState { spec, queue, progress, .. } = &journal.state.controllers[&id];
        let cache = &journal.state.cache;
        let is_asked = matches!(progress.owed_sweep, Some(SweepReason::Asked | SweepReason::Admin));
        Self {
            id,
            definition: definition_of(stored, cache),
            timeline: Timeline::new(stored.routed_feeds(), cache),
            trail: Trail::default(),
            unconfirmed: queue.iter().map(|(key, _)| (key.clone(), Position::default())).collect(),
            sweep: is_asked.then_some(ASKED_HERE),
            removals: KeptRemovals::new(Scope::of(spec, cache), queue),
            leader: None,
            pause: None,
        }
    }

    pub(super) fn note_change(&mut self, change: &Delta, cache: &Cache) {
        self.timeline.note_change(change.feed, event_version(change, cache), change.position);
    }

    /// It comes before the change is noted.
    pub(super) fn note_removal(&mut self, change: &Delta, journal: &Journal) {
        let last = change.new.envelope();
        // After an etcd restore, the successor that a list finds may be older than the object that it replaces.
        self.removals.note(last, self.timeline.last(change.feed), event_version(change, &journal.state.cache));
        // So that it is merged with what the leader has said of it.
        self.note_trigger(&last.key, journal.state.last.position);
    }

    /// The leader has queued it, and may have finished with it since.
    pub(crate) fn note_handed_on(&mut self, removal: &Removal) {
        self.removals.note_handed_on(&removal.object.envelope);
    }

    pub(crate) fn is_of(&self, term: &Term) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.term == *term)
    }

    pub(super) fn note_trigger(&mut self, key: &Key, position: Position) {
        self.unconfirmed.insert(key.clone(), position);
    }

    pub(super) fn note_sweep(&mut self, position: Position) {
        self.sweep = self.sweep.max(Some(position));
    }

    pub(super) fn limit_trail(&mut self) {
        self.sweep = self.sweep.max(self.trail.keep_last(MAX_TRAIL));
    }

    /// A first list triggers nothing, and any list may have met another history.
    pub(super) fn note_list(&mut self, feed: FeedId, journal: &Journal) {
        let position = journal.state.last.position;
        if !self.timeline.has_listed(feed) {
            // No trigger stands for the changes that other feeds brought while these objects were not in the cache.
            self.note_sweep(position);
        }
        self.timeline.note_list(feed, journal.state.cache.table(feed).and_then(Table::version), position);
        let own = journal.state.controllers[&self.id].queue.iter().map(|(key, _)| key);
        for key in own.chain(self.leader.iter().flat_map(|leader| leader.queue.keys())) {
            self.unconfirmed.insert(key.clone(), position);
        }
        if let Some(leader) = &mut self.leader {
            leader.cursors.remove(&feed);
            leader.summary.removals = None;
        }
    }

    pub(super) fn set_clock_back(&mut self, by: Duration) {
        self.leader.iter_mut().for_each(|leader| leader.skew.set_back(by));
    }

    /// Takes in a report that was `asked` for then.
    pub(super) fn follow(&mut self, report: &Report, asked: Time, comparable: &Comparable, journal: &mut Journal) {
        let stored = journal.state.controllers[&self.id].clone();
        let Some(summary) = report.summary.controllers.get(&stored.spec.name).cloned() else { return };
        let queue = report.queues.get(&stored.spec.name).cloned().unwrap_or_default();
        let before = self.leader.take();
        let mut changed = BTreeSet::from_iter(before.iter().flat_map(|it| differing_keys(&it.queue, &queue)).cloned());
        let Summary { started, unforeseen, .. } = report.summary;
        let term = report.summary.term.clone();
        // A leader that has restarted may have lost records, and with them what it had been told.
        let before = before.filter(|before| before.term == term && before.started == started);
        let skew =
            before.as_ref().map(|it| it.skew).unwrap_or_default().fitted(report.summary.time, asked, journal.now);
        if before.as_ref().is_none_or(|before| before.skew != skew) {
            changed.extend(queue.keys().cloned());
        }
        self.follow_pause(Pause { paused: summary.paused, term: term.clone(), unforeseen }, journal);
        if before.is_none() {
            self.removals.forget_leader();
        }
        let mut cursors = before.map(|before| before.cursors).unwrap_or_default();
        let cursor =
            |feed| Some((feed, summary.cursors.get(&stream_of(&journal.state.cache.table(feed)?.spec))?.clone()));
        cursors.extend(stored.routed_feeds().filter_map(cursor));

        for (removal, _) in changed.iter().filter_map(|key| queue.get(key)).flat_map(|owed| &owed.removals) {
            if stored.kept(removal, &journal.state.cache).is_some() {
                self.removals.note_leaders(removal);
            }
        }
        summary.removals.iter().for_each(|dealt| self.removals.note_seen_by(dealt));
        let is_less_discreet = !sensitive_in(&journal.state.cache).is_subset(&report.summary.sensitive);
        let read_sets = report.read_sets.get(&stored.spec.name).cloned().unwrap_or_default();
        self.leader =
            Some(Leader { term, started, unforeseen, summary, cursors, queue, read_sets, skew, is_less_discreet });
        self.merge(changed, comparable, journal);
    }

    /// Another leads in `term`. What an earlier leader owed is this process's own until it hears from that one.
    pub(super) fn note_term(&mut self, term: &Term, journal: &Journal) {
        if self.leader.take_if(|leader| leader.term.lease != term.lease || leader.term.number < term.number).is_some() {
            self.removals.forget_leader();
            for (key, _) in journal.state.controllers[&self.id].queue.iter() {
                self.unconfirmed.entry(key.clone()).or_default();
            }
        }
    }

    /// The last merge. The leader may have had an object before this process did, and have a count or a timer for it.
    pub(super) fn merge_all(&mut self, comparable: &Comparable, journal: &mut Journal) {
        for feed in journal.state.controllers[&self.id].routed_feeds() {
            self.leader.as_mut().and_then(|leader| leader.match_last_contents(feed, &journal.state.cache));
        }
        self.merge(self.unconfirmed.keys().cloned().collect(), comparable, journal);
    }

    /// Brings the `changed` keys in line with the leader, and those that it now speaks for.
    fn merge(&mut self, mut changed: BTreeSet<Key>, comparable: &Comparable, journal: &mut Journal) {
        let Some(leader) = &self.leader else { return };
        let cache = &journal.state.cache;
        let horizon = self.timeline.confirm(|feed| leader.routed(feed, cache, comparable)).unwrap_or(journal.next);
        self.sweep.take_if(|position| *position < horizon);
        self.trail.forget_before(horizon);
        changed.extend(self.unconfirmed.extract_if(.., |_, position| *position < horizon).map(|(key, _)| key));
        if let Some(dealt) = &leader.summary.removals {
            changed.extend(self.removals.forget_finished(dealt, &self.timeline, |key, uid| leader.owes(key, uid)));
        }
        self.save(changed, journal);
    }

    /// Reports and marks come in any order. An operator's pause of this replica stands until the leader's changes.
    pub(super) fn follow_pause(&mut self, heard: Pause, journal: &mut Journal) {
        let known = self.pause.as_ref().filter(|known| known.term.lease == heard.term.lease);
        let age = |pause: &Pause| (pause.term.number, pause.unforeseen);
        if known.is_some_and(|known| age(known) > age(&heard)) {
            return;
        }
        let is_news = known.is_none_or(|known| known.term != heard.term || known.paused != heard.paused);
        let stored = &journal.state.controllers[&self.id];
        if is_news && stored.paused != heard.paused {
            let state = if heard.paused { "paused" } else { "resumed" };
            info!("controller {}: {state}, as it is on {}", stored.spec.name, printable(&heard.term.holder));
            journal.log(Record::ControllerPaused { controller: self.id, paused: heard.paused });
        }
        self.pause = Some(heard);
    }

    /// Takes in the mark in the Lease, which may be older than a report of the same leader's.
    pub(super) fn follow_mark(&mut self, dealt: &Dealt, journal: &mut Journal) {
        // The leader's queue would bring back what the mark has finished with.
        let owes = |key: &Key, uid: &Uid| self.leader.as_ref().is_some_and(|leader| leader.owes(key, uid));
        let finished = self.removals.forget_finished(dealt, &self.timeline, owes);
        self.save(finished, journal);
    }

    /// Forgets the oldest removals until `limit` are left, besides those that a leader is known to owe. Gives their keys.
    pub(super) fn drop_removals(&mut self, limit: usize, marked: Option<&Dealt>, journal: &mut Journal) -> Vec<Key> {
        let owes = |key: &Key, uid: &Uid| self.leader.as_ref().is_some_and(|leader| leader.owes(key, uid));
        let dropped = self.removals.forget_oldest(limit, marked, owes);
        self.save(dropped.iter().cloned(), journal);
        dropped
    }

    /// With no leader to confirm them, the triggers of objects that have gone would pile up.
    pub(super) fn forget_idle_keys(&mut self, journal: &Journal) {
        let own = &journal.state.controllers[&self.id].queue;
        let is_leaders = |key: &Key| self.leader.as_ref().is_some_and(|leader| leader.queue.contains_key(key));
        self.unconfirmed.retain(|key, _| own.get(key).is_some() || is_leaders(key));
    }

    /// Logs the work that each of `keys` is now owed.
    fn save(&self, keys: impl IntoIterator<Item = Key>, journal: &mut Journal) {
        for key in keys {
            let stored = &journal.state.controllers[&self.id];
            let before = stored.queue.get(&key).cloned().unwrap_or_default();
            // An attempt that is not back has been cut off with its tenure, so its outcome no longer counts.
            let running = before.running.map(|running| Running { subject: Subject::Gone, ..running });
            let mut own = before.clone();
            cut_off(&mut own);
            let work = Work { running, ..self.work_for(&key, &own, stored, journal) };
            if work != before {
                journal.log(Record::KeySaved { controller: self.id, key, work });
            }
        }
    }

    fn work_for(&self, key: &Key, own: &Work, stored: &ControllerState, journal: &Journal) -> Work {
        let cache = &journal.state.cache;
        let kept = own.removals.iter().filter(|(removal, _)| self.removals.has(&removal.object.envelope)).cloned();
        let Some(leader) = &self.leader else { return Work { removals: kept.collect(), ..own.clone() } };
        let theirs = leader.queue.get(key);
        let adopt = |(removal, job): &(Removal, Job)| Some((stored.kept(removal, cache)?, leader.local(job)));
        let mut removals = Vec::from_iter(theirs.into_iter().flat_map(|owed| &owed.removals).filter_map(adopt));
        let mut has_own_removal = false;
        for (removal, job) in kept {
            match removals.iter_mut().rfind(|(same, _)| same.object.envelope.uid == removal.object.envelope.uid) {
                Some((same, _)) if fullness(&removal) >= fullness(same) => *same = removal,
                Some(_) => {}
                None => {
                    has_own_removal = true;
                    removals.push((removal, job));
                }
            }
        }

        let Some(object) = cache.find(&stored.spec.primary, key) else { return Work { removals, ..Work::default() } };
        let live = theirs.and_then(|owed| owed.live.as_ref()).filter(|(uid, _)| *uid == object.envelope().uid);
        let mut live = live.map(|(_, job)| leader.local(job)).unwrap_or_default();
        let is_owed_here =
            |(_, since): &(Lane, Stamp)| since.position == ASKED_HERE || self.unconfirmed.contains_key(key);
        // The removal handler may undo what was done for a successor.
        let after_removal = (Lane::Change, Stamp { time: journal.now, position: Position::default() });
        let own_due = own.live.due.filter(|due| has_own_removal || is_owed_here(due));
        live.due =
            own_due.or(has_own_removal.then_some(after_removal)).into_iter().chain(live.due).min_by_key(|due| due.0);
        Work { removals, live, running: None }
    }

    /// Why a takeover would run every key, as far as the leader's last word goes.
    pub(crate) fn sweep_owed(&self, comparable: &Comparable, journal: &Journal) -> Option<SweepReason> {
        let spec = &journal.state.controllers[&self.id].spec;
        match &self.leader {
            None => Some(SweepReason::TookOver),
            Some(_) if spec.revision.is_none() => Some(SweepReason::NoRevision),
            Some(leader) if leader.summary.revision != spec.revision => Some(SweepReason::NewRevision),
            Some(leader) if leader.summary.definition != self.definition => Some(SweepReason::NewDefinition),
            Some(_) if self.sweep.is_some() || self.unmet(comparable, &journal.state.cache).next().is_some() => {
                Some(SweepReason::TookOver)
            }
            Some(leader) => leader.summary.owed_sweep,
        }
    }

    /// The versions that the leader's feeds must reach before its word covers all that this process has not seen.
    pub(crate) fn unmet(&self, comparable: &Comparable, cache: &Cache) -> impl Iterator<Item = (FeedId, u64)> {
        self.timeline.unmet(|feed| self.leader.as_ref()?.routed(feed, cache, comparable))
    }

    /// The removals that only this process can tell the leader of.
    pub(crate) fn unknown_removals<'a>(&'a self, journal: &'a Journal) -> impl Iterator<Item = &'a Removal> {
        let queue = &journal.state.controllers[&self.id].queue;
        let dealt = self.leader.iter().flat_map(|leader| &leader.summary.removals);
        dealt.flat_map(|dealt| self.removals.unknown_to(dealt, &self.timeline)).filter_map(|(key, uid)| {
            queue.get(key)?.removals.iter().map(|(removal, _)| removal).rfind(|it| it.object.envelope.uid == *uid)
        })
    }

    pub(super) fn since(&self, earlier: Option<&Dealt>) -> u64 {
        self.removals.since(earlier, &self.timeline)
    }
}

/// Of two accounts of one removal, the handler gets the later, and then the one with a body.
fn fullness(Removal { object, .. }: &Removal) -> (Option<u64>, bool) {
    (object.envelope.version.number(), object.body.size().is_some())
}

/// What a list finds happened at some version up to the list's.
fn event_version(change: &Delta, cache: &Cache) -> Option<u64> {
    cache.table(change.feed)?.version().and(change.version)
}
