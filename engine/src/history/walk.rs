//! Folding the log, and showing each step to a question.

use std::ops::ControlFlow;

use warmlog_store::record::{FeedId, FeedSpec};
use warmlog_store::{Entry, Error, Fold, History, Key, Moment, Record, Stamp, Topics};

use crate::State;
use crate::cache::{Cache, Cached};

/// The records after `since`, up to and with `until`.
#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    pub(super) since: Option<Moment>,
    pub(super) until: Option<Moment>,
}

/// Where a walk stands. The state has the step's record in it.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub(super) state: &'a State,
    pub(super) stamp: Stamp,
    /// A walk starts at a snapshot, which may be well before its range.
    pub(super) is_in_range: bool,
}

pub(super) enum Step<'a> {
    /// The range begins with this state, or goes on with it after records were lost.
    Begin,
    /// An object changed.
    Change(Changed),
    /// The same, in a feed that overlaps with a fuller one.
    Copy(Changed),
    /// Any other record.
    Record(&'a Record),
}

#[derive(Clone)]
pub(super) struct Changed {
    pub(super) old: Option<Cached>,
    /// For a removal, the last known state.
    pub(super) new: Cached,
    pub(super) is_removal: bool,
    pub(super) source: Source,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Watch,
    /// The object may be of any age.
    FirstList,
    /// Any number of changes in a gap may stand behind it.
    Relist,
}

/// Returns the state at the end of the range.
pub(super) fn walk(
    history: &History,
    range: Range,
    topics: Option<&Topics>,
    mut visit: impl FnMut(At<'_>, Step<'_>),
) -> Result<State, Error> {
    walk_until(history, range, topics, |at, step| {
        visit(at, step);
        ControlFlow::Continue(())
    })
}

pub(super) fn walk_until(
    history: &History,
    range: Range,
    topics: Option<&Topics>,
    mut visit: impl FnMut(At<'_>, Step<'_>) -> ControlFlow<()>,
) -> Result<State, Error> {
    let (mut state, mut has_state, mut has_begun) = (State::default(), false, false);
    history.read(range.since, topics, |entry| {
        let (stamp, record) = match entry {
            Entry::Reset(_, stamp) | Entry::Logged(stamp, _)
                if has_state && range.until.is_some_and(|until| until.is_before(stamp)) =>
            {
                return ControlFlow::Break(());
            }
            Entry::Reset(_, stamp) => {
                (state, has_state, has_begun) = (State::default(), true, false);
                state.last = stamp;
                return ControlFlow::Continue(());
            }
            Entry::Saved(stamp, record) => {
                state.apply(stamp, record);
                return ControlFlow::Continue(());
            }
            Entry::Logged(stamp, record) => (stamp, record),
        };
        let is_in_range = has_begun || range.since.is_none_or(|since| since.is_before(stamp));
        if is_in_range && !std::mem::replace(&mut has_begun, true) {
            visit(At { state: &state, stamp: state.last, is_in_range }, Step::Begin)?;
        }
        let change = change_by(&record, &state.cache);
        state.apply(stamp, record.clone());
        visit(At { state: &state, stamp, is_in_range }, change.unwrap_or(Step::Record(&record)))
    })?;
    if !has_begun {
        let _ = visit(At { state: &state, stamp: state.last, is_in_range: true }, Step::Begin);
    }
    Ok(state)
}

fn change_by(record: &Record, cache: &Cache) -> Option<Step<'static>> {
    let (Record::Put { feed, object } | Record::Removed { feed, object }) = record else { return None };
    let (table, key) = (cache.table(*feed)?, &object.envelope.key);
    let source = match (&table.progress.cursor, &table.progress.schema) {
        (Some(_), _) => Source::Watch,
        (None, Some(_)) => Source::Relist,
        (None, None) => Source::FirstList,
    };
    let is_removal = matches!(record, Record::Removed { .. });
    let changed = Changed { old: table.get(key), new: table.cached(object), is_removal, source };
    Some(if is_shadowed(cache, *feed, key) { Step::Copy(changed) } else { Step::Change(changed) })
}

/// Whether a better feed has this object too.
fn is_shadowed(cache: &Cache, feed: FeedId, key: &Key) -> bool {
    let rank = |feed, spec: &FeedSpec| (spec.metadata_only, spec.drops_managed_fields, spec.is_filtered(), feed);
    let Some(own) = cache.table(feed).map(|table| &table.spec) else { return false };
    cache.tables().any(|(other, table)| {
        let spec = &table.spec;
        spec.resource.is_same_as(&own.resource)
            && rank(other, spec) < rank(feed, own)
            && table.progress.schema.is_some()
            && if spec.is_filtered() { table.get(key).is_some() } else { spec.covers(key.namespace()) }
    })
}
