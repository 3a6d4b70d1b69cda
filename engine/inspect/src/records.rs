//! The log's records from a position on, as lines for other programs. None holds a body.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_engine::driver::Commit;
use warmlog_engine::text::{counted, variant_name};
use warmlog_store::record::{ControllerId, FeedId, Outcome, Role, Work};
use warmlog_store::{Entry, Epoch, Key, Moment, Position, Record, Stamp};

use crate::recording::Recording;

/// A page is read again from its generation's snapshot, so small ones would be slow.
const PAGE_RECORDS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordsQuery {
    /// The position of the last record that the reader has. Without it, the stream begins now.
    pub after: Option<Position>,
    /// That record's epoch, so that a position of another history is refused.
    pub epoch: Option<String>,
}

/// One line of the stream.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RecordEvent {
    Record(Box<RecordLine>),
    /// The last line: why the stream cannot go on.
    Error(String),
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordLine {
    pub epoch: String,
    pub position: Position,
    pub time: Timestamp,
    /// Such as `Put` or `AttemptEnded`. A later release may add kinds.
    pub kind: String,
    pub resource: Option<String>,
    pub controller: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub resource_version: Option<String>,
    /// The change that a trigger came from.
    pub cause: Option<Position>,
    /// For people.
    pub detail: Option<String>,
}

#[derive(Default)]
pub struct RecordCursor {
    last: Position,
    epoch: Option<Epoch>,
    resources: BTreeMap<FeedId, String>,
    controllers: BTreeMap<ControllerId, String>,
}

impl RecordCursor {
    /// Fails for a position that the recording does not hold.
    pub fn new(query: &RecordsQuery, recording: &Recording) -> Result<Self, NoAnswer> {
        let history = recording.history()?;
        let mut cursor = Self { last: query.after.unwrap_or(history.end.position), ..Self::default() };
        if !(history.start().position..=history.end.position).contains(&cursor.last) {
            return Err(recording.outside(Moment::Position(cursor.last))?);
        }
        cursor.read(recording, 0)?;
        match query.epoch.as_ref().filter(|asked| cursor.epoch.is_none_or(|own| own.to_string() != **asked)) {
            Some(asked) => Err(NoAnswer::Invalid(format!("@{} is not of epoch {asked:?} in this store", cursor.last))),
            None => Ok(cursor),
        }
    }

    /// The next records on disk, and whether they are the last.
    pub fn read_on(&mut self, recording: &Recording) -> Result<(Vec<RecordLine>, bool), NoAnswer> {
        let history = recording.history()?;
        if self.last >= history.end.position {
            return Ok((Vec::new(), true));
        }
        if self.last < history.start().position {
            return Err(recording.outside(Moment::Position(self.last))?);
        }
        match self.read(recording, PAGE_RECORDS)? {
            lines if lines.is_empty() && recording.is_live() => {
                Err(NoAnswer::Unavailable(format!("the records after @{} did not reach the disk", self.last)))
            }
            lines => Ok((lines, self.last >= history.end.position)),
        }
    }

    /// The new records of a commit, or `None` if some came between, which only the disk has.
    pub fn follow(&mut self, commit: &Commit) -> Option<Vec<RecordLine>> {
        let last = self.last;
        let mut new = commit.records().skip_while(|(stamp, _)| stamp.position <= last).peekable();
        let follows_on = new.peek().is_none_or(|(stamp, _)| stamp.position == last.next());
        follows_on.then(|| new.map(|(stamp, record)| self.take(stamp, record)).collect())
    }

    fn read(&mut self, recording: &Recording, limit: usize) -> Result<Vec<RecordLine>, NoAnswer> {
        let mut lines = Vec::new();
        recording.history()?.read(Some(Moment::Position(self.last)), None, |entry| {
            match entry {
                Entry::Reset(_, stamp) | Entry::Logged(stamp, _)
                    if stamp.position > self.last && lines.len() == limit =>
                {
                    return ControlFlow::Break(());
                }
                Entry::Reset(epoch, _) => self.epoch = Some(epoch),
                Entry::Logged(stamp, record) if stamp.position > self.last => lines.push(self.take(stamp, &record)),
                Entry::Saved(_, record) | Entry::Logged(_, record) => self.learn(&record),
            }
            ControlFlow::Continue(())
        })?;
        Ok(lines)
    }

    fn learn(&mut self, record: &Record) {
        match record {
            Record::FeedDefined { feed, spec } => self.resources.insert(*feed, spec.resource.to_string()),
            Record::FeedDropped { feed } => self.resources.remove(feed),
            Record::ControllerAttached { controller, spec } => {
                self.controllers.insert(*controller, spec.name.to_string())
            }
            _ => None,
        };
    }

    fn take(&mut self, stamp: Stamp, record: &Record) -> RecordLine {
        // A feed is named both by the record that defines it and by the one that drops it.
        let before = matches!(record, Record::FeedDropped { .. }).then(|| self.describe(record));
        self.learn(record);
        self.last = stamp.position;
        RecordLine {
            epoch: self.epoch.map(|epoch| epoch.to_string()).unwrap_or_default(),
            position: stamp.position,
            time: stamp.time.into(),
            kind: record.kind().into(),
            ..before.unwrap_or_else(|| self.describe(record))
        }
    }

    fn describe(&self, record: &Record) -> RecordLine {
        use Record::*;
        let of_feed = |feed| RecordLine { resource: self.resources.get(feed).cloned(), ..RecordLine::default() };
        let of =
            |controller| RecordLine { controller: self.controllers.get(controller).cloned(), ..RecordLine::default() };
        match record {
            Put { feed, object } | Removed { feed, object } => {
                of_feed(feed).about(&object.envelope.key).at(Some(&object.envelope.version))
            }
            Listed { feed, cursor, .. } | Bookmark { feed, cursor } => of_feed(feed).at(Some(cursor)),
            Transferred { feed, transfer, bytes } => {
                of_feed(feed).with_detail(format!("{}: {bytes} bytes", variant_name(transfer)))
            }
            BodyFetched { feed, object } => of_feed(feed).about(&object.envelope.key),
            ListStarted { feed, reason } | RepairStarted { feed, reason } | RefreshStarted { feed, reason } => {
                of_feed(feed).with_detail(reason)
            }
            FeedDefined { feed, spec } => of_feed(feed).with_detail(spec),
            FeedDropped { feed }
            | Resumed { feed }
            | ListAsked { feed }
            | Refreshed { feed, .. }
            | Doubted { feed, .. } => of_feed(feed),
            Triggered { controller, key, cause } => RecordLine { cause: cause.change(), ..of(controller).about(key) },
            ReadSetSaved { controller, key, reads } => {
                of(controller).about(key).with_detail(counted(reads.len(), "read"))
            }
            NamespacesSelected { feed, namespaces } => {
                of_feed(feed).with_detail(counted(namespaces.len(), "namespace"))
            }
            PartSaved { part, .. } | PartDropped { part } => RecordLine::default().with_detail(part),
            AttemptStarted { controller, key, .. } | Revised { controller, key } | RetryAsked { controller, key } => {
                of(controller).about(key)
            }
            AttemptWaited { controller, key, what } => of(controller).about(key).with_detail(what),
            KeySaved { controller, key, work } => {
                of(controller).about(key).with_detail(if *work == Work::default() { "settled" } else { "owed" })
            }
            RemovalQueued { controller, removal } => of(controller).about(&removal.object.envelope.key),
            AttemptEnded { controller, key, outcome } => of(controller).about(key).with_detail(match outcome {
                Outcome::Succeeded { .. } => "succeeded".into(),
                Outcome::Failed { error, .. } => format!("failed: {error}"),
                Outcome::Crashed { .. } => "crashed".into(),
                Outcome::Abandoned => "abandoned".into(),
            }),
            Requested { controller, key, exchange } => {
                let line = of(controller).about(key).at(exchange.version.as_ref());
                line.with_detail(format_args!("{} {}{}", exchange.method, exchange.url, answered(exchange.status)))
            }
            Swept { controller, reason } | SweepOwed { controller, reason } => of(controller).with_detail(reason),
            NamespaceSwept { controller, namespace } => of(controller).with_detail(namespace),
            MappingsDeferred { controller, deferred } => {
                of(controller).with_detail(if *deferred { "deferred" } else { "mapped" })
            }
            ControllerPaused { controller, paused } => {
                of(controller).with_detail(if *paused { "paused" } else { "resumed" })
            }
            RoleChanged { role: Role::Led { .. }, .. } => RecordLine::default().with_detail("leading"),
            RoleChanged { role: Role::StoodBy { leader }, .. } => {
                RecordLine::default().with_detail(format_args!("standing by for {leader}"))
            }
            Shed { controller, .. }
            | ControllerSaved { controller, .. }
            | ControllerAttached { controller, .. }
            | ControllerRescoped { controller, .. }
            | ReadsFollowed { controller, .. }
            | ControllerDropped { controller } => of(controller),
            ClientWrote { write } => RecordLine {
                resource: Some(format!("{}.{}", write.plural, write.group).trim_end_matches('.').into()),
                namespace: write.namespace.as_deref().map(Into::into),
                name: write.name.as_deref().map(Into::into),
                ..RecordLine::default()
            }
            .at(write.version.as_ref())
            .with_detail(format_args!("{} by {}{}", write.verb, write.agent, answered(write.status))),
            _ => RecordLine::default(),
        }
    }
}

fn answered(status: Option<u16>) -> String {
    status.map(|status| format!(": {status}")).unwrap_or_default()
}

impl RecordLine {
    fn about(self, key: &Key) -> Self {
        Self { namespace: key.namespace().map(Into::into), name: Some(key.name().into()), ..self }
    }

    fn at(self, version: Option<&impl ToString>) -> Self {
        Self { resource_version: version.map(ToString::to_string), ..self }
    }

    fn with_detail(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }
}
