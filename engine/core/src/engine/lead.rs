//! Leading and standing by. A standby records and queues as a leader does, and starts no attempt.

use std::time::Duration;

use tracing::{info, warn};
use warmlog_store::record::Role;
use warmlog_store::{Position, Record, Time};

use super::Engine;
use crate::controller::Ticket;
use crate::health::{FeedError, LeaseStatus};
use crate::lease::Tenure;
use crate::text::printable;

/// The leader is taken to have dealt with older changes, so they wait for the sweep.
const RECENT_CHANGES: Duration = Duration::from_mins(5);
/// A sweep cannot find what has gone, so removals are kept for longer, but they hold a whole object.
const RECENT_REMOVALS: Duration = Duration::from_mins(15);
const SHED_EVERY: Duration = Duration::from_mins(1);

pub(super) struct Election {
    status: LeaseStatus,
    tenure: Option<Tenure>,
    /// The feeds must have caught up with a consistent read that was made after this.
    fresh_since: Position,
    last_shed: Time,
}

#[derive(Clone, Debug, Default)]
pub struct LeaseObservation {
    pub holder: Option<String>,
    /// Whether someone else has renewed it since the last try.
    pub is_led_by_another: bool,
    pub error: Option<String>,
}

impl Engine {
    /// From now on controllers run only during a tenure. It must come before any is attached.
    pub fn require_lease(&mut self, lease: String, identity: String) {
        let status = LeaseStatus { name: lease, identity, ..LeaseStatus::default() };
        self.election =
            Some(Election { status, tenure: None, fresh_since: Position::default(), last_shed: self.now() });
    }

    pub fn observe_lease(&mut self, LeaseObservation { holder, is_led_by_another, error }: LeaseObservation) {
        let now = self.now();
        let Some(Election { status, .. }) = &mut self.election else { return };
        status.holder = holder;
        status.last_error = error.map(|message| FeedError { time: now.into(), message }).or(status.last_error.take());
        if is_led_by_another {
            self.follow_leader();
        }
    }

    /// Begins a tenure. `after` is the term that it follows, if that may have been this process's own.
    pub fn lead(&mut self, after: Option<&str>, term: &str, tenure: Tenure) {
        let Some(election) = &mut self.election else { return };
        let took_over = !matches!(&self.journal.state.role, Role::Led { term } if Some(term.as_str()) == after);
        self.journal.log(Record::RoleChanged { role: Role::Led { term: term.into() }, took_over });
        if took_over {
            election.fresh_since = self.journal.next;
            // The lease can be won before any feed is open, and a restart would follow its own term.
            for feed in self.journal.state.feeds_of_controllers() {
                self.journal.log(Record::WritesPending { feed, pending: true });
            }
        }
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
        self.election
            .as_ref()
            .map(|election| LeaseStatus { leading: election.tenure.is_some(), ..election.status.clone() })
    }

    /// The last leader's writes may not have reached this cache. Feeds that open later owe the same proof.
    pub(super) fn ask_for_fresh_feeds(&mut self) {
        let since = self.fresh_since();
        let attached = self.controllers.values().flat_map(|controller| controller.definition.feeds());
        let stored = self.journal.state.controllers.values().flat_map(|controller| controller.spec.feeds());
        for feed in attached.chain(stored) {
            self.feeds.get_mut(&feed).into_iter().for_each(|feed| feed.want_fresh(since));
        }
    }

    /// Work is shed only while a leader is seen to be alive, so none is lost in an outage of the API server.
    fn follow_leader(&mut self) {
        let now = self.now();
        let Some(Election { status, last_shed, .. }) = &mut self.election else { return };
        let role = Role::StoodBy { leader: status.holder.as_deref().unwrap_or_default().into() };
        if self.journal.state.role != role {
            info!("lease {}: standing by for {}", status.name, printable(status.holder.as_deref().unwrap_or_default()));
            self.journal.log(Record::RoleChanged { role, took_over: false });
        }
        if now.since(*last_shed) < SHED_EVERY && *last_shed <= now {
            return;
        }
        *last_shed = now;
        let changes = now - RECENT_CHANGES;
        let removals = now - RECENT_REMOVALS;
        for &controller in self.controllers.keys() {
            if self.journal.state.controllers[&controller].queue.stale(changes, removals).next().is_some() {
                self.journal.log(Record::Shed { controller, changes, removals });
            }
        }
    }
}
