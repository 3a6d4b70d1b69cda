//! The state at a moment, and how far it can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use warmlog_store::record::{FeedId, ListReason};
use warmlog_store::{Entry, Fold, History, Moment, Record, Stamp, Time};

use crate::State;
use crate::cache::Table;
use crate::query::NoAnswer;
use crate::report::Overview;

/// How many records past the moment are read to learn whether it lies in a gap.
const LOOK_AHEAD: usize = 100_000;

/// What is known about a moment besides its state.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) time: Timestamp,
    /// When the next record was written, if that was a start.
    down_until: Option<Timestamp>,
    /// The feeds that were not in step with the server, each with the reason.
    behind: BTreeMap<FeedId, &'static str>,
}

impl Past {
    pub(crate) fn notices(&self, state: &State, tables: &[(FeedId, &Table)]) -> Vec<String> {
        const LAST_KNOWN: &str = "this is the last state known";
        match self.down_until {
            Some(until) => vec![format!("{}; {LAST_KNOWN}", downtime(state.last, until))],
            None => {
                Vec::from_iter(tables.iter().filter_map(|(feed, table)| {
                    Some(format!("{} {}; {LAST_KNOWN}", table.spec, self.behind.get(feed)?))
                }))
            }
        }
    }

    fn note_before(&mut self, record: &Record, state: &State) {
        match record {
            Record::Started { .. } => {
                self.behind.extend(state.cache.tables().map(|(feed, _)| (feed, "was catching up then")))
            }
            Record::Resumed { feed } | Record::Listed { feed, .. } => drop(self.behind.remove(feed)),
            _ => {}
        }
    }

    /// A feed was in a gap if the next thing that it did was to list.
    fn note_after(&mut self, record: &Record, undecided: &mut BTreeSet<FeedId>) {
        match record {
            Record::ListStarted { feed, reason }
                if undecided.remove(feed) && !matches!(reason, ListReason::Sensitive | ListReason::Asked) =>
            {
                self.behind.insert(*feed, "may have been in a gap then, as it listed before it had another event");
            }
            Record::Put { feed, .. }
            | Record::Removed { feed, .. }
            | Record::Bookmark { feed, .. }
            | Record::Resumed { feed }
            | Record::FeedDropped { feed } => {
                undecided.remove(feed);
            }
            _ => {}
        }
    }
}

pub(super) fn at(history: &Arc<History>, moment: Moment) -> Result<Overview, NoAnswer> {
    let (mut state, mut epoch, mut past) = (State::default(), None, Past::default());
    // Set once the moment has passed.
    let mut ahead: Option<(BTreeSet<FeedId>, usize)> = None;
    let is_after = |stamp: Stamp| moment.is_before(stamp);
    history.read(Some(moment), None, |entry| {
        match entry {
            Entry::Reset(_, stamp) if ahead.is_some() || (epoch.is_some() && is_after(stamp)) => {
                past.down_until = past.down_until.or(ahead.is_none().then(|| stamp.time.into()));
                return ControlFlow::Break(());
            }
            Entry::Reset(new, stamp) => (state, epoch, state.last) = (State::default(), Some(new), stamp),
            Entry::Saved(stamp, record) => state.apply(stamp, record),
            Entry::Logged(stamp, record) if ahead.is_none() && !is_after(stamp) => {
                past.note_before(&record, &state);
                state.apply(stamp, record);
            }
            Entry::Logged(stamp, record) => {
                if ahead.is_none()
                    && matches!((moment, &record), (Moment::Time(_), Record::Started { .. }))
                    && state.cache.tables().next().is_some()
                {
                    past.down_until = Some(stamp.time.into());
                }
                let (undecided, read) =
                    ahead.get_or_insert_with(|| (state.cache.tables().map(|(feed, _)| feed).collect(), 0));
                past.note_after(&record, undecided);
                *read += 1;
                if undecided.is_empty() || *read >= LOOK_AHEAD {
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    })?;
    past.time = if let Moment::Time(time) = moment { time } else { state.last.time }.into();
    let epoch = epoch.ok_or_else(|| NoAnswer::Unavailable("the history holds no snapshot".into()))?;
    Ok(Overview::recorded(history.clone(), epoch, state, Some(past)))
}

/// Where a time falls among the records.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) last: Stamp,
    down_until: Option<Timestamp>,
}

impl Place {
    pub(super) fn of(history: &History, time: Time) -> Result<Self, NoAnswer> {
        let (moment, mut place) = (Moment::Time(time), Self { last: history.start(), down_until: None });
        history.read(Some(moment), None, |entry| {
            match entry {
                Entry::Saved(..) => {}
                Entry::Reset(_, stamp) | Entry::Logged(stamp, _) if !moment.is_before(stamp) => place.last = stamp,
                Entry::Reset(_, stamp) | Entry::Logged(stamp, Record::Started { .. }) => {
                    place.down_until = Some(stamp.time.into());
                    return ControlFlow::Break(());
                }
                Entry::Logged(..) => return ControlFlow::Break(()),
            }
            ControlFlow::Continue(())
        })?;
        Ok(place)
    }

    /// In words, if warmlog was not running then.
    pub(super) fn downtime(self) -> Option<String> {
        self.down_until.map(|until| downtime(self.last, until))
    }
}

fn downtime(last: Stamp, until: Timestamp) -> String {
    format!("warmlog recorded nothing from {} until it started at {until}", Timestamp::from(last.time))
}

/// What holds for any answer from this history.
pub(crate) fn notices_of(history: &History) -> Vec<String> {
    let damage =
        history.damage.iter().map(|damage| format!("the store is damaged, and this is what could be read: {damage}"));
    damage.chain(history.notes.iter().map(|note| format!("the archive {note}"))).collect()
}
