//! What a controller keeps about the requests of its attempts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;
use warmlog_store::record::{Exchange, FeedId, Resource};
use warmlog_store::{Key, Packer, Record, Time};

use super::request::{Answer, Sent};
use super::writes::{Writes, in_reach};
use super::{Controller, Ticket};
use crate::feed::Feed;
use crate::state::Journal;

#[derive(Default)]
pub(super) struct Requests {
    /// A key that is here and not running waits, without a worker, for the cache.
    writes: HashMap<Key, Writes>,
    /// Running keys whose error may quote a sensitive object, because a request on one failed.
    tainted: HashSet<Key>,
}

impl Requests {
    pub(super) fn is_waiting(&self, key: &Key) -> bool {
        self.writes.contains_key(key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// Ends an attempt's requests. Says whether its error may quote a sensitive object.
    pub(super) fn close(&mut self, key: &Key, now: Time) -> bool {
        self.writes.get_mut(key).into_iter().for_each(|writes| writes.close(now));
        self.tainted.remove(key)
    }
}

/// A request that has ended.
pub struct Completed {
    pub sent: Sent,
    pub began: Time,
    /// `None` if the connection failed.
    pub answer: Option<Answer>,
    /// For a write that is [unclear](Sent::is_unclear): what a consistent read then found of its objects.
    pub found: Option<Vec<Value>>,
}

impl Controller {
    /// Says whether a feed can see the write.
    pub fn begin_write(
        &mut self,
        ticket: &Ticket,
        sent: &Sent,
        journal: &Journal,
        feeds: &BTreeMap<FeedId, Feed>,
    ) -> bool {
        let reached = Vec::from_iter(in_reach(sent, &journal.state.cache, feeds).filter(|_| self.is_running(ticket)));
        for (feed, _) in &reached {
            self.requests.writes.entry(ticket.key.clone()).or_default().begin(*feed);
        }
        !reached.is_empty()
    }

    pub fn end_request(
        &mut self,
        ticket: &Ticket,
        completed: &Completed,
        sensitive: &[Resource],
        journal: &mut Journal,
        feeds: &BTreeMap<FeedId, Feed>,
        packer: &mut Packer,
    ) {
        if !self.is_running(ticket) {
            return;
        }
        let Completed { sent, answer, .. } = completed;
        let key = ticket.key.clone();
        let sensitive = sent.is_sensitive(sensitive);
        for (feed, table) in in_reach(sent, &journal.state.cache, feeds) {
            self.requests.writes.entry(key.clone()).or_default().answered(feed, table, completed);
        }
        // A 404 quotes nothing, and is how a reconciler learns that it has a Secret to make.
        if sensitive && !answer.as_ref().is_some_and(|answer| answer.is_success() || answer.status == 404) {
            self.requests.tainted.insert(key.clone());
        }
        if let Some((path, content)) = sent.document(answer.as_ref()) {
            journal.note_document(path, content, packer);
        }
        if sensitive {
            sent.note_bodies(
                answer.as_ref().filter(|answer| answer.is_success()).map(|answer| &answer.body),
                &ticket.secrets,
            );
        }
        let exchange = Box::new(completed.exchange(sensitive, &ticket.secrets, packer));
        journal.log(Record::Requested { controller: self.id, key, exchange });
    }

    pub fn end_hook_call(&self, ticket: &Ticket, exchange: Exchange, journal: &mut Journal) {
        if self.is_running(ticket) {
            journal.log(Record::Requested { controller: self.id, key: ticket.key.clone(), exchange: exchange.into() });
        }
    }

    /// Lets keys go whose writes and triggers every cache holds, and adds the feeds that may still lack one to
    /// `pending`. Returns when to look again.
    pub(crate) fn review_writes(
        &mut self,
        journal: &Journal,
        feeds: &mut BTreeMap<FeedId, Feed>,
        pending: &mut BTreeSet<FeedId>,
    ) -> Option<Time> {
        self.skipped.review(&journal.state.cache, pending);
        let mut wake_at = Vec::from_iter(self.overlaps.review(journal, feeds, pending));
        self.requests.writes.retain(|_, writes| {
            wake_at.extend(writes.review(&journal.state.cache, feeds, journal.now, journal.next));
            pending.extend(writes.feeds());
            writes.feeds().next().is_some()
        });
        wake_at.into_iter().min()
    }
}
