//! `export`: some or all of a history, as one archive.

mod credentials;
mod filter;
mod redact;
mod scrub;
mod seed;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::{NoAnswer, State};
use warmlog_store::{About, Entry, Epoch, Fold, History, Moment, PackWriter, Stamp};

use crate::recording::walk::Range;
use crate::recording::{Overview, Recording, When};
use filter::RecordFilter;
use scrub::Scrub;

/// A snapshot is written after this many times its size in records. More often would swell the
/// archive, and less often would slow a look at the past.
const RECORDS_PER_SNAPSHOT: u64 = 3;
const MIN_SECTION_BYTES: u64 = 4 << 20;

pub(crate) const ENDS_IN_DOWNTIME: &str = "ends with the last state known";

/// Each list is separated by commas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExportQuery {
    pub since: Option<When>,
    pub until: Option<When>,
    pub resources: String,
    pub namespaces: String,
    pub redact: String,
    pub keep_errors: bool,
    /// Keeps credentials, which are masked otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_redact: bool,
    /// Begins at the snapshot before `since`, so that a restart just before it shows.
    pub from_snapshot: bool,
    /// The newest state alone and with nothing masked, for a seed. A live store gives it from memory.
    pub state_only: bool,
}

/// An export that has been checked, and can only fail for the disk or the reader.
pub struct Export {
    history: Arc<History>,
    range: Range,
    from_snapshot: bool,
    filter: RecordFilter,
    notes: Vec<String>,
    only_state: Option<Arc<Overview>>,
}

struct Writing<W> {
    pack: PackWriter<W>,
    state: State,
    epoch: Option<Epoch>,
    /// The size at which the next section begins, or `None` if one must begin before the next record.
    section_ends: Option<u64>,
}

fn listed(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

impl ExportQuery {
    pub fn prepare(&self, recording: &Recording) -> Result<Export, NoAnswer> {
        if self.state_only && *self != (Self { state_only: true, ..Self::default() }) {
            return Err(NoAnswer::Invalid("`stateOnly` goes with no other parameter".into()));
        }
        let (range, _) = recording.range(self.since, self.until)?;
        let history = recording.history()?.clone();
        let namespaces = listed(&self.namespaces);
        let mut notes = history.notes.clone();
        notes.extend(history.damage.iter().map(|damage| format!("is of a damaged store: {damage}")));
        let downtime = recording.locate(range.until)?.and_then(|place| place.downtime());
        notes.extend(downtime.map(|downtime| format!("{ENDS_IN_DOWNTIME}, as {downtime}")));
        let mut resources = None;
        if !listed(&self.resources).is_empty() {
            let named = recording.named(&self.resources, range)?;
            notes.push(format!("holds only {}", Vec::from_iter(named.iter().map(ToString::to_string)).join(", ")));
            resources = Some(named);
        }
        notes.extend((!namespaces.is_empty()).then(|| format!("holds no namespace but {}", namespaces.join(", "))));
        let masks = !self.no_redact && !self.state_only;
        let mut scrub = Scrub::new(&listed(&self.redact), masks, self.keep_errors).map_err(NoAnswer::Invalid)?;
        scrub.survey(&history, range.since)?;
        Ok(Export {
            history,
            range,
            from_snapshot: self.from_snapshot,
            filter: RecordFilter::new(resources, namespaces, scrub),
            notes,
            only_state: self.state_only.then(|| recording.overview(None)).transpose()?,
        })
    }
}

impl Export {
    /// After an error the output is incomplete, and readers refuse it.
    pub fn write_to(mut self, out: impl Write) -> io::Result<()> {
        if let Some(Overview { state, epoch, .. }) = self.only_state.as_deref() {
            let mut pack = PackWriter::new(out)?;
            pack.begin(*epoch, state.last, state.snapshot())?;
            return pack.finish(About { end: state.last, notes: self.notes }).map(drop);
        }
        let mut writing =
            Writing { pack: PackWriter::new(out)?, state: State::default(), epoch: None, section_ends: None };
        let mut end = self.history.end;
        let mut result = Ok(());
        let history = self.history.clone();
        let read = history.read(self.range.since, None, |entry| {
            if let (Entry::Reset(_, stamp) | Entry::Logged(stamp, _), Some(until), Some(_)) =
                (&entry, self.range.until, writing.epoch)
                && until.is_before(*stamp)
            {
                end = Stamp {
                    time: if let Moment::Time(time) = until { time } else { writing.state.last.time },
                    position: writing.state.last.position,
                };
                return ControlFlow::Break(());
            }
            result = self.take(entry, &mut writing);
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        read.map_err(io::Error::other).and(result)?;
        if writing.section_ends.is_none() {
            writing.begin_section()?;
        }
        self.notes.extend(self.filter.notes());
        writing.pack.finish(About { end, notes: self.notes }).map(drop)
    }

    fn take(&mut self, entry: Entry, writing: &mut Writing<impl Write>) -> io::Result<()> {
        let (stamp, record, is_written) = match entry {
            Entry::Reset(epoch, stamp) => {
                self.filter.reset();
                writing.state = State::default();
                writing.epoch = Some(epoch);
                writing.section_ends = None;
                writing.state.last = stamp;
                return Ok(());
            }
            Entry::Saved(stamp, record) => (stamp, record, false),
            Entry::Logged(stamp, record) => (
                stamp,
                record,
                self.from_snapshot
                    || writing.section_ends.is_some()
                    || self.range.since.is_none_or(|since| since.is_before(stamp)),
            ),
        };
        if is_written && writing.section_ends.is_none_or(|ends| writing.pack.written() > ends) {
            writing.begin_section()?;
        }
        let mut kept = Vec::new();
        self.filter.pass(record, &mut kept)?;
        for record in kept {
            if is_written {
                writing.pack.log(stamp, &record)?;
            }
            writing.state.apply(stamp, record);
        }
        // Keep the next section contiguous with this one, even if records were left out.
        writing.state.last = stamp;
        if is_written {
            writing.pack.reach(stamp.position);
        }
        Ok(())
    }
}

impl<W: Write> Writing<W> {
    fn begin_section(&mut self) -> io::Result<()> {
        let before = self.pack.written();
        let epoch = self.epoch.ok_or_else(|| io::Error::other("the history holds no snapshot"))?;
        self.pack.begin(epoch, self.state.last, self.state.snapshot())?;
        let size = self.pack.written() - before;
        self.section_ends = Some(self.pack.written() + (RECORDS_PER_SNAPSHOT * size).max(MIN_SECTION_BYTES));
        Ok(())
    }
}
