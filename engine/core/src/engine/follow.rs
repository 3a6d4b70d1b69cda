//! What a process tells its peers as a leader, and takes from them as a standby.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use warmlog_store::record::{Removal, SweepReason};
use warmlog_store::{Text, Time};

use super::Engine;
use crate::controller::Controller;
use crate::feed::Feed;
use crate::health::{FollowingStatus, PeerStatus};
use crate::lease::Term;
use crate::replica::{Comparable, Leadership, Report, stream_of};

/// How long a leader's quiet feed asks for bookmarks, for a standby that has listed after it.
const BOOKMARK_PATIENCE: Duration = Duration::from_secs(10);
/// The rest go with the next wishes.
const MAX_HANDED_ON: usize = 100;

/// What a standby needs of the leader that it follows.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The versions that the leader's feeds should reach, by stream.
    pub versions: BTreeMap<String, u64>,
    /// The removals that the leader never saw, each with its controller's name.
    pub removals: Vec<(Text, Removal)>,
}

impl Engine {
    /// Takes in a report that was `asked` for then, unless another has led since. `granted` are the wishes that its
    /// leader took before it made the report.
    pub fn follow(&mut self, report: &Report, asked: Time, granted: &Wishes) -> Wishes {
        let term = &report.summary.term;
        if !self.accept_leader(term) {
            return Wishes::default();
        }
        let comparable = self.comparable();
        for controller in self.controllers.values_mut() {
            controller.follow(report, asked, &comparable, &mut self.journal);
        }
        for (name, removal) in &granted.removals {
            let named = self.controllers.values_mut().find(|controller| controller.definition.spec.name == *name);
            if let Some(following) = named.and_then(|controller| controller.replication.following.as_mut()) {
                following.note_handed_on(removal);
            }
        }
        for (name, listener) in self.shared_listeners.iter_mut().filter(|(_, listener)| !listener.may_run) {
            if let Some(cursors) = report.summary.listeners.get(name) {
                listener.follow(name, (term, cursors), &comparable, &mut self.journal);
            }
        }
        if let Some(election) = &mut self.election {
            election.followed = Some((term.clone(), asked));
            election.leaders_parts = Some(report.summary.parts.clone());
        }
        self.wishes(term, &comparable)
    }

    /// Does what a standby has asked of the leader of `term`. Says whether this is still that leader, and has taken
    /// every removal.
    pub fn grant(&mut self, term: &Term, wishes: &Wishes) -> bool {
        if self.election.as_ref().and_then(|election| election.term.as_ref()) != Some(term) {
            return false;
        }
        for (feed, table) in self.journal.state.cache.clone().tables() {
            if let Some(&version) = wishes.versions.get(&stream_of(&table.spec)) {
                self.request_bookmark(feed, version, BOOKMARK_PATIENCE);
            }
        }
        wishes.removals.iter().all(|(name, removal)| {
            let named = self.controllers.values_mut().find(|controller| controller.definition.spec.name == *name);
            named.and_then(|controller| controller.take_removal(removal, &mut self.journal)).is_some()
        })
    }

    pub fn observe_peers(&mut self, peers: Vec<PeerStatus>) {
        self.peers = Arc::from(peers);
    }

    pub(super) fn leaders_parts(&self) -> Option<Arc<BTreeSet<Text>>> {
        let election = self.election.as_ref().filter(|_| self.is_standing_by())?;
        election.followed.as_ref().filter(|(term, _)| !election.has_seen_later_than(term))?;
        election.leaders_parts.clone()
    }

    fn wishes(&self, term: &Term, comparable: &Comparable) -> Wishes {
        let mut wishes = Wishes::default();
        let cache = &self.journal.state.cache;
        for controller in self.controllers.values() {
            let Some(following) = controller.replication.following.as_ref().filter(|it| it.is_of(term)) else {
                continue;
            };
            let unmet = following.unmet(comparable, cache).filter(|(_, version)| *version != u64::MAX);
            wishes
                .versions
                .extend(unmet.filter_map(|(feed, version)| Some((stream_of(&cache.table(feed)?.spec), version))));
            let name = &controller.definition.spec.name;
            let removals = following.unknown_removals(&self.journal).take(MAX_HANDED_ON);
            wishes.removals.extend(removals.map(|removal| (name.clone(), removal.clone())));
        }
        wishes
    }

    pub(super) fn comparable(&self) -> Comparable {
        let is_comparable = |(id, feed): &(&_, &Feed)| {
            self.journal.state.cache.table(**id).is_some_and(|table| feed.has_bodies_of_its_schema(table))
        };
        self.feeds.iter().filter(is_comparable).map(|(id, _)| *id).collect()
    }

    pub(super) fn leadership(&self) -> Option<Leadership> {
        let running = self.shared_listeners.iter().filter(|(_, listener)| listener.may_run);
        let election = self.election.as_ref()?;
        let is_in_step = |feed: &Feed| feed.is_following() && feed.is_fresh_since(self.fresh_since());
        Some(Leadership {
            term: election.term.clone()?,
            started: election.started,
            has_wound_down: self.has_wound_down,
            in_step: Arc::unwrap_or_clone(self.available(is_in_step).feeds),
            comparable: self.comparable(),
            since: self.controllers.iter().map(|(id, controller)| (*id, controller.replication.since)).collect(),
            listeners: running.map(|(name, _)| name.clone()).collect(),
        })
    }

    /// `None` unless it stands by, and has heard from the process that holds the lease.
    pub(super) fn following_status(&self) -> Option<FollowingStatus> {
        let election = self.election.as_ref().filter(|_| self.is_standing_by())?;
        let (term, asked) = election.followed.as_ref().filter(|(term, _)| !election.has_seen_later_than(term))?;
        let comparable = self.comparable();
        let sweep = |controller: &Controller| match &controller.replication.following {
            Some(following) if following.is_of(term) => following.sweep_owed(&comparable, &self.journal),
            _ => Some(SweepReason::TookOver),
        };
        Some(FollowingStatus {
            leader: term.holder.clone(),
            behind_seconds: self.now().since(*asked).as_secs_f64(),
            would_sweep: self.controllers.values().any(|controller| sweep(controller).is_some()),
        })
    }
}
