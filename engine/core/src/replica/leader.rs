//! The last word from the leader's controller of the same name, in a standby's own terms.

use std::collections::BTreeMap;
use std::time::Duration;

use imbl::OrdMap;
use warmlog_store::record::{FeedId, Job, ReadSet};
use warmlog_store::{Key, Position, Stamp, Time, Uid};

use super::{Comparable, ControllerSummary, Cursor, Owed, contents_of, stream_of};
use crate::cache::Cache;
use crate::lease::Term;
use crate::state::CLOCK_TOLERANCE;

const WITHHELD: &str = "the error of another replica is withheld, as it may quote a sensitive object";

pub(crate) struct Leader {
    pub(crate) term: Term,
    pub(crate) started: Position,
    pub(crate) unforeseen: Position,
    pub(crate) summary: ControllerSummary,
    /// The last that this run of it gave of each feed.
    pub(crate) cursors: BTreeMap<FeedId, Cursor>,
    pub(crate) queue: OrdMap<Key, Owed>,
    pub(crate) read_sets: OrdMap<Key, ReadSet>,
    pub(crate) skew: Skew,
    /// Whether its errors may quote a resource that is sensitive here, and not there.
    pub(crate) is_less_discreet: bool,
}

/// Two readings of one moment, by the leader's clock and by this process's.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Skew {
    theirs: Time,
    ours: Time,
}

impl Leader {
    /// The version up to which it has routed every change of this process's `feed`.
    pub(crate) fn routed(&self, feed: FeedId, cache: &Cache, comparable: &Comparable) -> Option<u64> {
        self.cursors.get(&feed)?.version_for(feed, cache, comparable)
    }

    /// A leader that stopped with exactly the objects that are here now has acted on no state that a list skipped.
    pub(crate) fn match_last_contents(&mut self, feed: FeedId, cache: &Cache) -> Option<()> {
        let table = cache.table(feed)?;
        let last = self.summary.cursors.get(&stream_of(&table.spec))?;
        (last.last_contents? == contents_of(table)).then_some(())?;
        self.cursors.insert(feed, Cursor { version: table.version()?, ..last.clone() });
        Some(())
    }

    pub(crate) fn owes(&self, key: &Key, uid: &Uid) -> bool {
        self.queue.get(key).is_some_and(|owed| owed.removals.iter().any(|(it, _)| it.object.envelope.uid == *uid))
    }

    /// On this process's clock, and without the leader's positions.
    pub(crate) fn local(&self, job: &Job) -> Job {
        let mut job = job.clone();
        job.timer.iter_mut().for_each(|timer| timer.at = self.skew.local(timer.at));
        if self.is_less_discreet {
            job.last_error = job.last_error.map(|_| WITHHELD.into());
        }
        let since = |theirs: Stamp| Stamp { time: self.skew.local(theirs.time), position: Position::default() };
        Job { due: job.due.map(|(lane, theirs)| (lane, since(theirs))), ..job }
    }
}

impl Skew {
    pub(crate) fn local(self, time: Time) -> Time {
        time + self.ours.since(self.theirs) - self.theirs.since(self.ours)
    }

    /// A report was made between being asked for and arriving. While that fits, timers are left alone.
    pub(crate) fn fitted(self, made: Time, asked: Time, now: Time) -> Self {
        let local = self.local(made);
        let nearest = local.max(asked).min(now);
        if nearest.since(local).max(local.since(nearest)) > CLOCK_TOLERANCE {
            Self { theirs: made, ours: nearest }
        } else {
            self
        }
    }

    /// This process's clock went back.
    pub(crate) fn set_back(&mut self, by: Duration) {
        self.theirs = self.theirs + by;
    }
}
