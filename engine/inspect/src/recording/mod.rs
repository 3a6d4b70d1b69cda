//! What questions are asked of.

mod names;
mod overview;
mod past;
mod state_cache;
pub(crate) mod walk;
mod when;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::Cache;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_store::record::Resource;
use warmlog_store::{History, Key, Moment, OpenTails, Position, Stamp, Store, Time, Topics};

use past::{Past, Place, notices_of};
use walk::{Range, Step, walk};

pub use overview::{Origin, Overview};
pub use state_cache::StateCache;
pub use when::When;

/// Something to ask. It is the same value in a flag, in a URL and here.
pub trait Question: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Whether it reads the log, or the body of every object.
    fn is_heavy(&self) -> bool {
        true
    }

    /// It reads the disk, and so blocks.
    fn answer(&self, recording: &Recording) -> Result<Self::Answer, NoAnswer>;
}

/// A live store at one commit, a stopped store, or an archive.
pub struct Recording {
    live: Option<(Store, OpenTails)>,
    history: OnceLock<Arc<History>>,
    newest: OnceLock<Arc<Overview>>,
    state_cache: Arc<StateCache>,
}

impl Recording {
    /// A stopped store or an archive.
    pub fn of(history: History) -> Self {
        Self { live: None, history: Arc::new(history).into(), newest: OnceLock::new(), state_cache: Arc::default() }
    }

    /// All that a running engine has committed.
    pub async fn live(engine: &Handle, state_cache: Arc<StateCache>) -> Result<Self, Stopped> {
        let newest = Overview::live(engine).await?;
        // Taken after the state, so that they reach at least as far.
        let live = Some((engine.store().clone(), engine.open_tails()));
        Ok(Self { live, history: OnceLock::new(), newest: Arc::new(newest).into(), state_cache })
    }

    /// The state at a moment, or the newest.
    pub fn overview(&self, at: Option<When>) -> Result<Arc<Overview>, NoAnswer> {
        at.map_or_else(|| self.newest(), |at| self.overview_at(self.last_moment(at)?))
    }

    fn overview_at(&self, moment: Moment) -> Result<Arc<Overview>, NoAnswer> {
        self.state_cache.past(moment, || self.past(moment))
    }

    /// Which moments these were taken for, where that is not plain.
    pub(crate) fn readings(&self, whens: &[Option<When>]) -> Result<Vec<String>, NoAnswer> {
        let reading = |when: &When| Ok(when.reading(self.history()?.end.time, self.is_live()));
        whens.iter().flatten().map(reading).filter_map(Result::transpose).collect()
    }

    /// A printed time is cut short, so it also stands for a record, or the start of the history, just after it.
    pub(crate) fn last_moment(&self, when: When) -> Result<Moment, NoAnswer> {
        let history = self.history()?;
        let (start, end) = (history.start().time, history.end.time);
        Ok(match when.first(end) {
            Moment::Time(time) if time <= end && start.since(time) < Duration::from_secs(1) => {
                Moment::Time((time + when.width()).max(start).min(end))
            }
            other => other,
        })
    }

    /// Keeps a state at hand for the pages that follow.
    pub fn keep(&self, overview: &Arc<Overview>) {
        self.state_cache.keep(overview);
    }

    /// The state that an earlier page was of.
    pub(crate) fn revisit(&self, position: Position) -> Result<Arc<Overview>, NoAnswer> {
        let newest = self.newest.get().filter(|newest| newest.state.last.position == position).cloned();
        self.state_cache.at(position).or(newest).map_or_else(|| self.overview_at(Moment::Position(position)), Ok)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub(crate) fn past(&self, at: Moment) -> Result<Overview, NoAnswer> {
        let history = self.history()?;
        if at.is_before(history.start()) || self.is_past_end(at)? {
            return Err(self.outside(at)?);
        }
        past::at(history, at)
    }

    fn newest(&self) -> Result<Arc<Overview>, NoAnswer> {
        if let Some(newest) = self.newest.get() {
            return Ok(newest.clone());
        }
        let history = self.history()?;
        let (state, epoch) = history.fold()?;
        Ok(self.newest.get_or_init(|| Arc::new(Overview::recorded(history.clone(), epoch, state, None))).clone())
    }

    pub fn history(&self) -> Result<&Arc<History>, NoAnswer> {
        if let (None, Some((store, tails)), Some(newest)) = (self.history.get(), &self.live, self.newest.get()) {
            let end = Stamp { time: Time::now().max(newest.state.last.time), position: newest.state.last.position };
            let _ = self.history.set(Arc::new(History::of_live(store, tails, end)?));
        }
        Ok(self.history.get().expect("a recording is live, or has a history"))
    }

    /// The part of a period that is retained, and what to say about it. It fails if none is.
    pub(crate) fn range(&self, since: Option<When>, until: Option<When>) -> Result<(Range, Vec<String>), NoAnswer> {
        let history = self.history()?;
        let mut notices = self.notices()?;
        notices.extend(self.readings(&[since, until])?);
        let since = since.map(|since| since.first(history.end.time));
        let until = until.map(|until| self.last_moment(until)).transpose()?;
        let first = self.locate(since)?;
        let last = self.locate(until)?;
        let is_backwards = match since.zip(until) {
            Some((Moment::Time(since), Moment::Time(until))) => until < since,
            Some((Moment::Position(since), Moment::Position(until))) => until < since,
            Some((Moment::Time(_), Moment::Position(until))) => first.is_some_and(|first| until < first.last.position),
            Some((Moment::Position(since), Moment::Time(_))) => last.is_some_and(|last| last.last.position < since),
            None => false,
        };
        if is_backwards {
            return Err(NoAnswer::Invalid("the period ends before it begins; swap --since and --until".into()));
        }
        if let Some(until) = until.filter(|until| until.is_before(history.start())) {
            return Err(self.outside(until)?);
        }
        if let Some(since) = since {
            if self.is_past_end(since)? {
                return Err(self.outside(since)?);
            }
            if since.is_before(history.start()) {
                notices.push(format!("the history goes back only to {}", stamped(history.start())));
            }
        }
        notices.extend(first.into_iter().chain(last).filter_map(Place::downtime));
        notices.dedup();
        Ok((Range { since, until }, notices))
    }

    /// `None` for a position, and for a time before the history.
    pub(crate) fn locate(&self, moment: Option<Moment>) -> Result<Option<Place>, NoAnswer> {
        let history = self.history()?;
        match moment.filter(|moment| !moment.is_before(history.start())) {
            Some(moment @ Moment::Time(_)) => Place::of(history, moment).map(Some),
            _ => Ok(None),
        }
    }

    pub(crate) fn notices(&self) -> Result<Vec<String>, NoAnswer> {
        Ok(notices_of(self.history()?))
    }

    /// Every resource that was recorded at some time in `range`, the newest first.
    pub(crate) fn resources(&self, range: Range) -> Result<Vec<Resource>, NoAnswer> {
        let mut resources = Vec::<Resource>::new();
        walk(self.history()?, range, Some(&Topics::default()), |at, step| {
            if at.is_in_range && matches!(step, Step::Begin | Step::Record(warmlog_store::Record::FeedDefined { .. })) {
                for (_, table) in at.state.cache.tables() {
                    resources.retain(|known| !known.is_same_as(&table.spec.resource));
                    resources.insert(0, table.spec.resource.clone());
                }
            }
        })?;
        Ok(resources)
    }

    fn is_past_end(&self, moment: Moment) -> Result<bool, NoAnswer> {
        let end = self.history()?.end;
        Ok(match moment {
            Moment::Time(time) => time > end.time,
            Moment::Position(position) => position > end.position,
        })
    }

    pub fn outside(&self, moment: Moment) -> Result<NoAnswer, NoAnswer> {
        let when = When::from(moment);
        let history = self.history()?;
        let start = stamped(history.start());
        let end = stamped(history.end);
        Ok(NoAnswer::Invalid(format!("{when} is outside the retained history, which runs from {start} to {end}")))
    }
}

pub(crate) fn key_in(resource: &Resource, namespace: Option<&str>, name: &str) -> Result<Key, NoAnswer> {
    match namespace.filter(|_| resource.namespaced) {
        None if resource.namespaced => Err(NoAnswer::Invalid(format!("{resource} {name:?} needs its namespace"))),
        namespace => Ok(Key::new(namespace, name)),
    }
}

/// For an empty answer, which must not pass for the news that nothing happened there.
pub(crate) fn check_namespace(namespace: Option<&str>, cache: &Cache) -> Result<(), NoAnswer> {
    let specs = || cache.tables().map(|(_, table)| &table.spec).filter(|spec| spec.resource.namespaced);
    let Some(namespace) = namespace.filter(|_| specs().all(|spec| !spec.covers(namespace))) else { return Ok(()) };
    let held = BTreeSet::from_iter(specs().filter_map(|spec| spec.namespace.as_deref()));
    let held = Vec::from_iter(held.into_iter().take(10)).join(", ");
    let held = if held.is_empty() { String::new() } else { format!("; it has {held}") };
    Err(NoAnswer::NotRecorded(format!("the store does not record namespace {namespace}{held}")))
}

pub(crate) fn never_seen(resource: &Resource, key: &Key, when: &str) -> NoAnswer {
    let namespace = key.namespace().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    NoAnswer::NotRecorded(format!("{resource} {:?} is not recorded{namespace} {when}", key.name()))
}

pub(crate) fn stamped(stamp: Stamp) -> String {
    format!("{} (@{})", Timestamp::from(stamp.time), stamp.position)
}
