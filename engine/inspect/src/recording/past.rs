//! The state at a moment, and how far it can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use warmlog_engine::cache::Table;
use warmlog_engine::{NoAnswer, State};
use warmlog_store::record::{FeedId, ListReason};
use warmlog_store::{Entry, Fold, History, Moment, Record, Stamp};

use super::Overview;

/// How many records past the moment are read to learn whether it lies in a gap.
const LOOK_AHEAD: usize = 100_000;

/// What is known about a moment besides its state.
#[derive(Default)]
pub struct Past {
    pub time: Timestamp,
    /// A notice, if warmlog was not running at that moment.
    downtime: Option<String>,
    /// The feeds that were not in step with the server, each with the reason.
    behind: BTreeMap<FeedId, &'static str>,
}

impl Past {
    pub fn notices(&self, tables: &[(FeedId, &Table)]) -> Vec<String> {
        const LAST_KNOWN: &str = "this is the last state known";
        match &self.downtime {
            Some(downtime) => vec![format!("{downtime}; {LAST_KNOWN}")],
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

    /// A feed was in a gap if the next thing that it did was a list or a repair.
    fn note_after(&mut self, record: &Record, undecided: &mut BTreeSet<FeedId>) {
        match record {
            Record::ListStarted { feed, reason } | Record::RepairStarted { feed, reason }
                if undecided.remove(feed) && !matches!(reason, ListReason::Sensitive | ListReason::Asked) =>
            {
                self.behind.insert(
                    *feed,
                    "may have been in a gap then, as it listed or was repaired before it had another event",
                );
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

pub(crate) fn at(history: &Arc<History>, moment: Moment) -> Result<Overview, NoAnswer> {
    let mut state = State::default();
    let mut epoch = None;
    let mut past = Past::default();
    let mut place = Place::new(history, moment);
    let mut undecided: Option<BTreeSet<FeedId>> = None;
    let mut read_ahead = 0;
    history.read(Some(moment), None, |entry| {
        match (place.passes(&entry), entry) {
            (false, Entry::Reset(new, stamp)) => {
                epoch = Some(new);
                state = State::default();
                state.last = stamp;
            }
            (false, Entry::Saved(stamp, record)) => state.apply(stamp, record),
            (false, Entry::Logged(stamp, record)) => {
                past.note_before(&record, &state);
                state.apply(stamp, record);
            }
            (true, Entry::Logged(_, record)) => {
                let undecided = undecided.get_or_insert_with(|| state.cache.tables().map(|(feed, _)| feed).collect());
                past.note_after(&record, undecided);
                read_ahead += 1;
                if undecided.is_empty() || read_ahead >= LOOK_AHEAD {
                    return ControlFlow::Break(());
                }
            }
            (true, _) => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    })?;
    past.time = if let Moment::Time(time) = moment { time } else { state.last.time }.into();
    past.downtime = place.downtime().filter(|_| state.cache.tables().next().is_some());
    let epoch = epoch.ok_or_else(|| NoAnswer::Unavailable("the history holds no snapshot".into()))?;
    Ok(Overview::recorded(history.clone(), epoch, state, Some(past)))
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    moment: Moment,
    /// The last record up to the moment.
    pub(crate) last: Stamp,
    has_begun: bool,
    has_passed: bool,
    /// When the next record was written, if that was a start.
    down_until: Option<Timestamp>,
}

impl Place {
    fn new(history: &History, moment: Moment) -> Self {
        Self { moment, last: history.start(), has_begun: false, has_passed: false, down_until: None }
    }

    pub(crate) fn of(history: &History, moment: Moment) -> Result<Self, NoAnswer> {
        let mut place = Self::new(history, moment);
        let visit = |entry| if place.passes(&entry) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        history.read(Some(moment), None, visit)?;
        Ok(place)
    }

    /// Takes in the next entry, and says whether it comes after the moment.
    fn passes(&mut self, entry: &Entry) -> bool {
        let (stamp, is_start) = match entry {
            Entry::Reset(_, stamp) if !self.has_passed => (*stamp, true),
            Entry::Logged(stamp, record) if !self.has_passed => {
                (*stamp, matches!((self.moment, record), (Moment::Time(_), Record::Started { .. })))
            }
            _ => return self.has_passed,
        };
        self.has_passed = self.has_begun && self.moment.is_before(stamp);
        self.has_begun = true;
        if self.has_passed {
            self.down_until = is_start.then(|| stamp.time.into());
        } else {
            self.last = stamp;
        }
        self.has_passed
    }

    /// A notice, if warmlog was not running at that moment.
    pub(crate) fn downtime(self) -> Option<String> {
        let since = Timestamp::from(self.last.time);
        self.down_until.map(|until| format!("warmlog recorded nothing from {since} until it started at {until}"))
    }
}

pub(crate) fn notices_of(history: &History) -> Vec<String> {
    let damage =
        history.damage.iter().map(|damage| format!("the store is damaged, and this is what could be read: {damage}"));
    damage.chain(history.notes.iter().map(|note| format!("the archive {note}"))).collect()
}
