//! Folding the log, and showing each step to a question.

use std::ops::ControlFlow;

use warmlog_engine::State;
use warmlog_engine::cache::{Cache, Cached};
use warmlog_store::record::{FeedId, FeedSpec};
use warmlog_store::{Entry, Error, Fold, History, Key, Moment, Record, Stamp, Topics};

/// The records after `since`, up to and with `until`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Range {
    pub(crate) since: Option<Moment>,
    pub(crate) until: Option<Moment>,
}

/// Where a walk stands. The state has the step's record in it.
#[derive(Clone, Copy)]
pub(crate) struct WalkCursor<'a> {
    pub(crate) state: &'a State,
    pub(crate) stamp: Stamp,
    /// A walk starts at a snapshot, which may be well before its range.
    pub(crate) is_in_range: bool,
}

pub(crate) enum Step<'a> {
    /// The range begins with this state, or goes on with it after records were lost.
    Begin,
    Change(Transition),
    /// The same, in a feed that overlaps with a fuller one.
    Copy(Transition),
    Record(&'a Record),
}

#[derive(Clone)]
pub(crate) struct Transition {
    pub(crate) old: Option<Cached>,
    /// For a removal, the last known state.
    pub(crate) new: Cached,
    pub(crate) is_removal: bool,
    pub(crate) source: Source,
}

impl Transition {
    /// For an object that is there as a period begins.
    pub(crate) fn present(new: Cached) -> Self {
        Self { old: None, new, is_removal: false, source: Source::FirstList }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Watch,
    /// The object may be of any age.
    FirstList,
    /// Any number of changes in a gap may stand behind it.
    Relist,
    /// It is all that happened between two moments.
    Period,
}

/// Returns the state at the end of the range.
pub(crate) fn walk(
    history: &History,
    range: Range,
    topics: Option<&Topics>,
    mut visit: impl FnMut(WalkCursor<'_>, Step<'_>),
) -> Result<State, Error> {
    walk_until(history, range, topics, |at, step| {
        visit(at, step);
        ControlFlow::Continue(())
    })
}

pub(crate) fn walk_until(
    history: &History,
    range: Range,
    topics: Option<&Topics>,
    mut visit: impl FnMut(WalkCursor<'_>, Step<'_>) -> ControlFlow<()>,
) -> Result<State, Error> {
    let mut state = State::default();
    let mut has_state = false;
    let mut has_begun = false;
    history.read(range.since, topics, |entry| {
        let (stamp, record) = match entry {
            Entry::Reset(_, stamp) | Entry::Logged(stamp, _)
                if has_state && range.until.is_some_and(|until| until.is_before(stamp)) =>
            {
                return ControlFlow::Break(());
            }
            Entry::Reset(_, stamp) => {
                state = State::default();
                has_state = true;
                has_begun = false;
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
            visit(WalkCursor { state: &state, stamp: state.last, is_in_range }, Step::Begin)?;
        }
        let change = change_by(&record, &state.cache);
        state.apply(stamp, record.clone());
        visit(WalkCursor { state: &state, stamp, is_in_range }, change.unwrap_or(Step::Record(&record)))
    })?;
    if !has_begun {
        let _ = visit(WalkCursor { state: &state, stamp: state.last, is_in_range: true }, Step::Begin);
    }
    Ok(state)
}

fn change_by(record: &Record, cache: &Cache) -> Option<Step<'static>> {
    let (Record::Put { feed, object } | Record::Removed { feed, object }) = record else { return None };
    let table = cache.table(*feed)?;
    let key = &object.envelope.key;
    let source = match (&table.progress.cursor, &table.progress.schema) {
        (Some(_), _) if table.get(key).is_some_and(|old| is_new_default(record, &old)) => Source::Relist,
        (Some(_), _) => Source::Watch,
        (None, Some(_)) => Source::Relist,
        (None, None) => Source::FirstList,
    };
    let is_removal = matches!(record, Record::Removed { .. });
    let changed = Transition { old: table.get(key), new: table.cached(object), is_removal, source };
    Some(if is_shadowed(cache, *feed, key) { Step::Copy(changed) } else { Step::Change(changed) })
}

fn is_new_default(record: &Record, old: &Cached) -> bool {
    matches!(record, Record::Put { object, .. } if object.envelope.version == old.envelope().version)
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
