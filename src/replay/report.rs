//! What a replay found.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use warmlog_engine::text::{clipped, counted, printable};
use warmlog_inspect::history::RecordedAttempt;

const MAX_VALUE_BYTES: usize = 400;

/// How a reconciler's attempts compare with the recorded ones. It prints as a report for people.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ReplayReport {
    /// In the order in which they ran.
    pub attempts: Vec<AttemptReplay>,
    /// What the recording lacks, such as values that were blanked.
    pub notices: Vec<String>,
}

/// One attempt.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttemptReplay {
    /// The controller's name.
    pub controller: String,
    /// `namespace/name`, or the name alone.
    pub key: String,
    /// The position of its start in the log.
    pub position: u64,
    /// When it began.
    pub time: Timestamp,
    /// Empty if it did the same, or could not be replayed.
    pub differences: Vec<Difference>,
    /// Why it could not be replayed.
    pub not_replayable: Option<String>,
}

/// One way in which an attempt did something else. A `request` is a method and a URL.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "kind")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence covers its fields")]
pub enum Difference {
    /// A request has another value at `path`. The recorded reply answered it.
    #[non_exhaustive]
    Changed { request: String, path: String, recorded: Option<Value>, replayed: Option<Value> },
    /// A request has no recorded reply. It was answered with a 501.
    #[non_exhaustive]
    Unrecorded { request: String, body: Option<Value> },
    /// A recorded write was not made.
    #[non_exhaustive]
    Missing { request: String, body: Option<Value> },
    /// It ended otherwise: with another error, or to run again at another time.
    #[non_exhaustive]
    Result { recorded: String, replayed: String },
}

impl ReplayReport {
    /// Whether every attempt was replayed, and did the same.
    pub fn is_same(&self) -> bool {
        self.attempts.iter().all(AttemptReplay::is_same)
    }

    /// Those of all attempts.
    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.attempts.iter().flat_map(|attempt| &attempt.differences)
    }
}

impl AttemptReplay {
    pub(super) fn not_replayable(RecordedAttempt { controller, key, start, rerun }: &RecordedAttempt) -> Self {
        Self {
            controller: controller.to_string(),
            key: key.to_string(),
            position: start.position.get(),
            time: start.time.into(),
            differences: Vec::new(),
            not_replayable: rerun.as_ref().err().map(ToString::to_string),
        }
    }

    fn is_same(&self) -> bool {
        self.differences.is_empty() && self.not_replayable.is_none()
    }
}

impl fmt::Display for ReplayReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for attempt in self.attempts.iter().filter(|attempt| !attempt.is_same()) {
            let AttemptReplay { controller, key, position, time, .. } = attempt;
            writeln!(f, "{time:.3}  @{position}  {}", printable(&format!("controller {controller}, {key}")))?;
            attempt.not_replayable.iter().try_for_each(|why| writeln!(f, "  not replayable: {}", printable(why)))?;
            attempt.differences.iter().try_for_each(|difference| writeln!(f, "  {difference}"))?;
        }
        self.notices.iter().try_for_each(|notice| writeln!(f, "note: {}", printable(notice)))?;
        let count = |holds: fn(&&AttemptReplay) -> bool| self.attempts.iter().filter(holds).count();
        let same = count(|attempt| attempt.is_same());
        let skipped = count(|attempt| attempt.not_replayable.is_some());
        let all = self.attempts.len();
        write!(
            f,
            "{}: {same} the same, {} different, {skipped} not replayable",
            counted(all, "attempt"),
            all - same - skipped
        )
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = |value: &Option<Value>| {
            value.as_ref().map_or("nothing".into(), |value| clipped(&value.to_string(), MAX_VALUE_BYTES))
        };
        let with = |body: &Option<Value>| body.as_ref().map(|_| format!(" with {}", value(body))).unwrap_or_default();
        f.write_str(&printable(&match self {
            Self::Changed { request, path, recorded, replayed } => {
                format!("{request}: {path} was {}, and is now {}", value(recorded), value(replayed))
            }
            Self::Unrecorded { request, body } => format!("new: {request}{}", with(body)),
            Self::Missing { request, body } => format!("no longer made: {request}{}", with(body)),
            Self::Result { recorded, replayed } => format!("it had {recorded}; now it has {replayed}"),
        }))
    }
}
