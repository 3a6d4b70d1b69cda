//! Leading and standing by. A standby records and queues as a leader does, and starts no attempt.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};
use warmlog_store::record::Role;
use warmlog_store::{Position, Record, Text, Time};

use super::Engine;
use crate::controller::{Availability, Succession, Ticket};
use crate::health::{FeedError, LeaseStatus};
use crate::lease::{LeaseRecord, Mark, Tenure, Term};
use crate::replica::SharedListener;
use crate::text::printable;

const SHED_EVERY: Duration = Duration::from_mins(1);
/// Longer than a quiet feed takes to get a bookmark. After it, one slow namespace no longer holds up the others.
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Election {
    status: LeaseStatus,
    /// [`Summary::started`](crate::replica::Summary::started).
    pub(super) started: Position,
    tenure: Option<Tenure>,
    /// Its own, from when it wins until it sees another lead.
    pub(super) term: Option<Term>,
    succession: Option<Succession>,
    /// As the Lease last had it.
    seen: Option<Term>,
    /// The term of the last report that it took in, and when that was asked for.
    pub(super) followed: Option<(Term, Time)>,
    /// Those of that report.
    pub(super) leaders_parts: Option<Arc<BTreeSet<Text>>>,
    /// The feeds must have caught up with a consistent read that was made after this.
    fresh_since: Position,
    last_shed: Time,
}

#[derive(Clone, Debug, Default)]
pub struct LeaseObservation {
    pub record: Option<LeaseRecord>,
    /// Whether someone else has renewed it since the last try.
    pub is_led_by_another: bool,
    pub error: Option<String>,
}

impl Election {
    pub(super) fn has_seen_later_than(&self, term: &Term) -> bool {
        let followed = self.followed.as_ref().map(|(followed, _)| followed).filter(|it| it.lease == term.lease);
        self.seen.as_ref().is_none_or(|seen| seen.lease != term.lease || seen.number > term.number)
            || followed.is_some_and(|followed| followed.number > term.number)
    }
}

impl Engine {
    /// From now on controllers run only during a tenure. It must come before any is attached.
    pub fn require_lease(&mut self, lease: String, identity: String) {
        let status = LeaseStatus { name: lease, identity, ..LeaseStatus::default() };
        self.election =
            Some(Election { status, started: self.journal.next, last_shed: self.now(), ..Election::default() });
    }

    pub fn observe_lease(&mut self, LeaseObservation { record, is_led_by_another, error }: LeaseObservation) {
        let now = self.now();
        let Some(Election { status, seen, .. }) = &mut self.election else { return };
        *seen = record.as_ref().map(LeaseRecord::term);
        status.holder = seen.as_ref().map(|seen| seen.holder.clone()).filter(|holder| !holder.is_empty());
        status.last_error = error.map(|message| FeedError { time: now.into(), message }).or(status.last_error.take());
        let mark = record.as_ref().and_then(|record| record.mark.as_ref());
        mark.zip(record.as_ref())
            .inspect(|(mark, record)| self.follow_mark(mark, mark.term.number == record.transitions));
        if let Some(leader) = record.as_ref().filter(|_| is_led_by_another) {
            self.stand_by_for(&leader.holder);
            self.controllers.values_mut().for_each(|controller| controller.note_term(&leader.term(), &self.journal));
            self.shed(mark);
        }
    }

    /// Begins a tenure. `after` is the term that it follows, if that may have been this process's own, and `mark` is
    /// what the Lease held then.
    pub fn lead(&mut self, after: Option<&Term>, term: Term, mark: Option<Mark>, tenure: Tenure) {
        mark.iter().for_each(|mark| self.follow_mark(mark, term.follows(&mark.term)));
        let Some(election) = &mut self.election else { return };
        let was_own = after.map(|after| Role::Led { term: after.to_string().into() });
        let took_over = was_own.as_ref() != Some(&self.journal.state.role);
        self.journal.log(Record::RoleChanged { role: Role::Led { term: term.to_string().into() }, took_over });
        if took_over {
            election.fresh_since = self.journal.next;
            // The lease can be won before any feed is open, and a restart would follow its own term.
            let shared = self.shared_listeners.keys().filter_map(|name| self.journal.state.listeners.get(name));
            let mut feeds = self.journal.state.feeds_of_controllers();
            feeds.extend(shared.flat_map(|listener| &listener.spec.feeds));
            for feed in feeds {
                self.journal.log(Record::WritesPending { feed, pending: true });
            }
            for (name, listener) in &mut self.shared_listeners {
                listener.take_over(name, &term, &mut self.journal);
            }
        }
        let patience_ends = self.journal.now + TAKEOVER_PATIENCE;
        election.succession = Some(Succession { term: term.clone(), mark, took_over, patience_ends });
        election.seen = Some(term.clone());
        election.term = Some(term);
        election.tenure = Some(tenure);
        let how = if took_over { "" } else { " again, and nobody else has meanwhile" };
        info!("lease {}: leading{how}", election.status.name);
    }

    /// Starts no more attempts, and cuts off those that are running.
    pub fn step_down(&mut self) {
        let Some(Election { tenure, status, .. }) = &mut self.election else { return };
        if let Some(tenure) = tenure.take() {
            tenure.end();
            warn!("lease {}: no longer leading; running attempts are cut off", status.name);
            self.shared_listeners.values_mut().for_each(SharedListener::step_down);
            self.begin_to_follow();
        }
    }

    /// Takes in that an attempt was cut off with its tenure. Its key is due again, and has not failed.
    pub fn abandon(&mut self, ticket: &Ticket) {
        if let Some(controller) = self.controllers.get_mut(&ticket.controller) {
            controller.abandon(ticket, &mut self.journal);
        }
    }

    /// What limits the attempts that start now, if anything does.
    pub fn tenure(&self) -> Option<&Tenure> {
        self.election.as_ref()?.tenure.as_ref()
    }

    pub(super) fn is_standing_by(&self) -> bool {
        self.election.as_ref().is_some_and(|election| election.tenure.is_none())
    }

    pub(super) fn fresh_since(&self) -> Position {
        self.election.as_ref().map(|election| election.fresh_since).unwrap_or_default()
    }

    pub(super) fn lease_status(&self) -> Option<LeaseStatus> {
        let election = self.election.as_ref()?;
        Some(LeaseStatus {
            leading: election.tenure.is_some(),
            following: self.following_status(),
            dropped_removals: self.controllers.values().map(|it| it.replication.dropped_removals).sum(),
            ..election.status.clone()
        })
    }

    pub(super) fn set_election_back(&mut self, by: Duration) {
        self.controllers.values_mut().for_each(|controller| controller.set_clock_back(by));
        let Some(Election { succession, followed, last_shed, .. }) = &mut self.election else { return };
        let patience_ends = succession.as_mut().map(|succession| &mut succession.patience_ends);
        for time in patience_ends.into_iter().chain(followed.as_mut().map(|(_, asked)| asked)).chain([last_shed]) {
            *time = *time - by;
        }
    }

    /// The last leader's writes may not have reached this cache. Feeds that open later owe the same proof.
    pub(super) fn ask_for_fresh_feeds(&mut self) {
        let Some(since) = self.election.as_ref().map(|election| election.fresh_since) else { return };
        let attached = self.controllers.values().flat_map(|controller| controller.definition.feeds());
        let stored = self.journal.state.controllers.values().flat_map(|controller| controller.spec.feeds());
        let shared = self.shared_listeners.keys().filter_map(|name| self.journal.state.listeners.get(name));
        for feed in attached.chain(stored).chain(shared.flat_map(|listener| listener.spec.feeds.iter().copied())) {
            self.feeds.get_mut(&feed).into_iter().for_each(|feed| feed.want_fresh(since));
        }
    }

    /// Lets each controller and listener go that has what it needs of its `available` feeds. Returns when to look again.
    pub(super) fn end_takeover(&mut self, available: &Availability) -> Option<Time> {
        let succession = self.election.as_ref().filter(|election| election.tenure.is_some())?.succession.as_ref()?;
        for (name, listener) in &mut self.shared_listeners {
            let mut feeds = self.journal.state.listeners.get(name).into_iter().flat_map(|stored| &stored.spec.feeds);
            listener.may_run |= feeds.all(|feed| available.feeds.contains(feed));
        }
        self.controllers.values().find(|controller| controller.replication.following.is_some())?;
        let comparable = self.comparable();
        let is_patient = self.journal.now < succession.patience_ends;
        let is_on_its_way = |feed| {
            !available.feeds.contains(&feed) && self.feeds.get(&feed).is_some_and(|it| it.last_error().is_none())
        };
        for (id, controller) in &mut self.controllers {
            let awaits_feed = is_patient && self.journal.state.controllers[id].routed_feeds().any(is_on_its_way);
            if !awaits_feed && !controller.is_held(&self.journal) {
                controller.take_over(succession, available, &comparable, &mut self.journal);
            }
        }
        is_patient.then_some(succession.patience_ends)
    }

    /// Whether a report of `term` is news. A process that has just won still listens to the leader before it.
    pub(super) fn accept_leader(&mut self, term: &Term) -> bool {
        let Some(election) = &self.election else { return false };
        if election.tenure.is_some() {
            return election.succession.as_ref().is_some_and(|own| own.took_over && own.term.follows(term));
        }
        let is_news = !election.has_seen_later_than(term) && term.holder != election.status.identity;
        if is_news {
            self.stand_by_for(&term.holder);
        }
        is_news
    }

    /// A mark is the last word unless another program has held the Lease since.
    fn follow_mark(&mut self, mark: &Mark, is_last: bool) {
        // This store is ahead of its own mark.
        let is_own = self.election.as_ref().is_some_and(|election| election.status.identity == mark.term.holder);
        for controller in self.controllers.values_mut() {
            controller.follow_mark(mark, &mut self.journal);
            if is_last && !is_own {
                controller.follow_marked_pause(mark, &mut self.journal);
            }
        }
    }

    fn stand_by_for(&mut self, leader: &str) {
        let Some(Election { status, term, succession, .. }) = &mut self.election else { return };
        *term = None;
        *succession = None;
        let role = Role::StoodBy { leader: leader.into() };
        if self.journal.state.role != role {
            info!("lease {}: standing by for {}", status.name, printable(leader));
            self.journal.log(Record::RoleChanged { role, took_over: false });
        }
    }

    /// A process that led has nothing to go by but what its feeds bring from now on.
    fn begin_to_follow(&mut self) {
        for controller in self.controllers.values_mut().filter(|it| it.replication.following.is_none()) {
            controller.stand_by(&self.journal);
        }
    }

    /// Work is shed only while a leader is seen to be alive, so none is lost in an outage of the API server.
    fn shed(&mut self, mark: Option<&Mark>) {
        let now = self.now();
        if let Some(election) = self.election.as_mut().filter(|election| now.since(election.last_shed) >= SHED_EVERY) {
            election.last_shed = now;
            self.controllers.values_mut().for_each(|controller| controller.shed(mark, &mut self.journal));
        }
    }
}
