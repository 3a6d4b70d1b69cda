//! A listener that runs only on the leader. A standby keeps the changes that the leader's has not had.
//!
//! While it cannot show that those are all of them, its listener is left in the middle of a reset. That keeps the
//! changes from then on, and makes a takeover begin with a reset.

use std::collections::BTreeMap;

use warmlog_store::record::{FeedId, ListenerPhase, Pair};
use warmlog_store::{Record, Text};

use super::{Comparable, Cursors, stream_of};
use crate::cache::Table;
use crate::lease::Term;
use crate::state::Journal;

#[derive(Default)]
pub(crate) struct SharedListener {
    /// For each feed, the version after which the backlog has every change. Empty until a leader is followed.
    floors: BTreeMap<FeedId, u64>,
    /// The last term whose leader was known to be past the floors.
    followed: Option<Term>,
    /// It leads, and its feeds have caught up since it began to.
    pub(crate) may_run: bool,
}

impl SharedListener {
    pub(crate) fn follow(
        &mut self,
        name: &Text,
        (term, cursors): (&Term, &Cursors),
        comparable: &Comparable,
        journal: &mut Journal,
    ) -> Option<()> {
        let stored = journal.state.listeners.get(name)?.clone();
        let cache = journal.state.cache.clone();
        let each = |version: &dyn Fn(FeedId, &Table) -> Option<u64>| {
            let versions = stored.spec.feeds.iter().map(|&feed| Some((feed, version(feed, cache.table(feed)?)?)));
            versions.collect::<Option<BTreeMap<_, _>>>()
        };
        let served = each(&|feed, table| cursors.get(&stream_of(&table.spec))?.version_for(feed, &cache, comparable));
        let is_past = |floors: &BTreeMap<FeedId, u64>| {
            served.as_ref().map(|served| floors.iter().all(|(feed, floor)| served.get(feed) >= Some(floor)))
        };
        let is_keeping = match stored.phase {
            ListenerPhase::Overtaken => false,
            ListenerPhase::Resetting(_) => true,
            // A leader that is further back gives older states again, and nothing here would mend that.
            ListenerPhase::Following => is_past(&self.floors) != Some(false),
        };
        if !is_keeping || self.floors.is_empty() {
            self.floors = each(&|_, table| table.unchanged_since())?;
            journal.log(Record::ListenerReset { listener: name.clone() });
        }
        is_past(&self.floors)?.then_some(())?;
        self.followed = Some(term.clone());

        let stored = journal.state.listeners.get(name)?.clone();
        if let ListenerPhase::Resetting(position) = stored.phase {
            journal.log(Record::ListenerAdvanced { listener: name.clone(), position });
        }
        for pair in &stored.backlog {
            let version =
                version_of(pair).filter(|it| served.as_ref().and_then(|all| all.get(&pair.feed)) >= Some(it))?;
            self.floors.entry(pair.feed).and_modify(|floor| *floor = version.max(*floor));
            journal.log(Record::ListenerAdvanced { listener: name.clone(), position: pair.position });
        }
        Some(())
    }

    /// The last leader may have given its listener anything, unless it was followed.
    pub(crate) fn take_over(&mut self, name: &Text, term: &Term, journal: &mut Journal) {
        if !self.followed.as_ref().is_some_and(|followed| term.follows(followed)) {
            self.start_over(name, journal);
        }
    }

    /// After a list, the backlog lacks states that another replica's listener may have had.
    pub(crate) fn start_over(&mut self, name: &Text, journal: &mut Journal) {
        self.floors.clear();
        self.followed = None;
        if journal.state.listeners.get(name).is_some_and(|stored| stored.phase != ListenerPhase::Overtaken) {
            journal.log(Record::ListenerSaved { listener: name.clone(), phase: ListenerPhase::Overtaken });
        }
    }

    pub(crate) fn step_down(&mut self) {
        *self = Self::default();
    }
}

pub(super) fn version_of(pair: &Pair) -> Option<u64> {
    pair.new.as_ref().or(pair.old.as_ref())?.envelope.version.number()
}
