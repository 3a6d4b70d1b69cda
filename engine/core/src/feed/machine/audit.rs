//! A comparison with the server that runs beside the watch, while the cache is in use.
//!
//! An audit compares metadata, to find out whether the feed has resumed in another history. A refresh compares bodies too.
//! An object that the watch brings meanwhile is right whatever the list says, and so is passed over.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use bytesize::ByteSize;
use tracing::{debug, info, warn};
use warmlog_apimachinery::Incoming;
use warmlog_store::record::{ListReason, Transfer};
use warmlog_store::{Key, Record, Time};

use super::Feed;
use super::witnesses::Testimony;
use crate::Backoff;
use crate::cache::Table;
use crate::feed::fetches::Tally;
use crate::feed::proof::{choose_witnesses, instance, instance_in};
use crate::feed::{End, Fault, FaultKind, Page, Query, Sink, Source};
use crate::text::{counted, printable};

/// The longest wait for an audit. It keeps the cost away from a start, and from a process that keeps crashing.
const AUDIT_WITHIN: Duration = Duration::from_mins(2);
/// How long the watch gets to bring the removals and changes that the list already had.
const WAIT_FOR_EVENTS: Duration = Duration::from_secs(10);

pub(super) struct Audit {
    goal: Goal,
    began_at: u64,
    /// Whether the watch has broken since it began, so that it cannot vouch for all that the feed has had.
    is_overtaken: bool,
    /// The keys that have had an event since it began.
    touched: HashSet<Key>,
    /// The cached keys that have not turned up yet.
    unseen: HashSet<Key>,
    is_contradicted: bool,
    has_witness: bool,
    respelled: usize,
    bytes: u64,
    /// Once the list has ended: its version, and how long the events of `unseen` are waited for.
    ended: Option<(u64, Time)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Metadata,
    AllBodies(ListReason),
    /// Those that may have come from an older server.
    BodiesAfter(u64),
    /// The newest bodies up to this version.
    Witnesses(u64),
}

/// After an audit that came to no result.
#[derive(Default)]
pub(super) struct AuditRetry {
    failures: u32,
    not_before: Time,
}

impl Feed {
    /// The cursor may be of another history than the server's.
    pub(super) fn doubt_history(&mut self, sink: &mut Sink<'_>) {
        let at = sink.journal.now + self.jittered(AUDIT_WITHIN.min(self.watch_timeout));
        sink.change_doubts(|doubts| _ = doubts.audit_at.get_or_insert(at));
        self.audit.iter_mut().for_each(|audit| audit.is_overtaken = true);
    }

    /// Whether an audit is to begin, or to end.
    pub(super) fn is_audit_due(&self, table: &Table, now: Time) -> bool {
        match &self.audit {
            Some(audit) => audit.ended.is_some_and(|(_, until)| has_come(until, now, WAIT_FOR_EVENTS)),
            None => self.due_goal(table, now).is_some(),
        }
    }

    fn due_goal(&self, table: &Table, now: Time) -> Option<Goal> {
        table.version().filter(|_| has_come(self.audit_retry.not_before, now, Backoff::RECONNECT.delay(u32::MAX)))?;
        let comparison = if self.lacks_metadata_form { Goal::AllBodies(ListReason::Unproven) } else { Goal::Metadata };
        let is_doubt_due = table.doubts.audit_at.is_some_and(|at| has_come(at, now, AUDIT_WITHIN));
        let refresh = self.owed_refresh(table, now).map(Goal::AllBodies);
        let outdated = self.outdated_after(table).map(Goal::BodiesAfter);
        let witnesses = table.doubts.unwitnessed.filter(|_| self.shares_defaults(table)).map(Goal::Witnesses);
        refresh.or(outdated).or(witnesses).or(is_doubt_due.then_some(comparison))
    }

    pub(super) fn begin_audit(&mut self, sink: &mut Sink<'_>) -> Option<Query> {
        let table = sink.table();
        let mut goal = self.due_goal(table, sink.journal.now).filter(|_| self.audit.is_none())?;
        let began_at = table.version()?;
        if matches!(goal, Goal::BodiesAfter(version) if tally(table, version).is_full_list_cheaper_than_keys()) {
            goal = Goal::AllBodies(ListReason::ServerChanged);
        }
        let keys = goal.keys(table);
        let unseen = keys.iter().cloned().collect();
        // A list that keeps failing may be too slow for one answer.
        let source = if self.audit_retry.failures % 2 == 1 { Source::Pages } else { Source::AtLeast(began_at) };
        let query = match goal {
            Goal::Metadata if self.audit_retry.failures == 0 => Query::Metadata(Source::Cache),
            Goal::Metadata => Query::Metadata(source),
            Goal::BodiesAfter(_) | Goal::Witnesses(_) => Query::Keys { keys, at: None },
            Goal::AllBodies(reason) => {
                sink.journal.log(Record::RefreshStarted { feed: sink.feed, reason });
                self.expect_bodies_after(0, sink);
                Query::Bodies(source)
            }
        };
        self.audit = Some(Audit {
            goal,
            began_at,
            is_overtaken: false,
            touched: HashSet::new(),
            unseen,
            is_contradicted: false,
            has_witness: false,
            respelled: 0,
            bytes: 0,
            ended: None,
        });
        Some(query)
    }

    pub(super) fn note_event(&mut self, key: &Key) {
        if let Some(audit) = &mut self.audit {
            audit.unseen.remove(key);
            audit.touched.insert(key.clone());
        }
    }

    pub(super) fn audited(&mut self, page: Result<Page, Fault>, sink: &mut Sink<'_>) -> io::Result<()> {
        let Some(mut audit) = self.audit.take() else { return Ok(()) };
        let page = match page {
            Ok(page) => page,
            Err(fault) => {
                sink.count(audit.goal.transfer(), audit.bytes);
                self.audit_failed(&fault, sink);
                return Ok(());
            }
        };
        audit.bytes += page.bytes;
        if let Goal::Witnesses(_) = audit.goal {
            for testimony in page.objects.iter().map(|theirs| self.testimony(theirs, sink.table())) {
                audit.is_contradicted |= testimony == Testimony::Contradicts;
                audit.has_witness |= testimony == Testimony::Same;
            }
        } else {
            page.objects.into_iter().try_for_each(|theirs| audit.compare(theirs, sink))?;
        }
        let Some(end) = page.end else {
            self.audit = Some(audit);
            return Ok(());
        };
        sink.count(audit.goal.transfer(), audit.bytes);
        match (audit.goal, end) {
            (Goal::Witnesses(_), _) => self.end_witnesses(&audit, sink),
            (Goal::BodiesAfter(_), _) if !audit.unseen.is_empty() => self.retry_audit(sink.journal.now),
            (Goal::BodiesAfter(_), _) | (Goal::AllBodies(_), End::Mixed) => self.end_refresh(&audit, sink),
            (_, End::At(version)) => self.end_comparison(audit, version.number().unwrap_or(0), sink),
            (Goal::Metadata, End::Mixed) => self.retry_audit(sink.journal.now),
        }
        Ok(())
    }

    /// If all of them have changed or gone, the next newest are asked.
    fn end_witnesses(&mut self, audit: &Audit, sink: &mut Sink<'_>) {
        if audit.is_contradicted {
            return self.contradict(sink.table());
        }
        let table = sink.table();
        if audit.has_witness || audit.goal.keys(table).is_empty() {
            self.audit_retry = AuditRetry::default();
            return sink.change_doubts(|doubts| doubts.unwitnessed = None);
        }
        let silent = audit.unseen.iter().filter_map(|key| instance_in(table, key)?.1.number());
        if let Some(oldest) = silent.min() {
            sink.change_doubts(|doubts| doubts.unwitnessed = Some(oldest.saturating_sub(1)));
        }
        self.retry_audit(sink.journal.now);
    }

    fn contradict(&mut self, table: &Table) {
        warn!("{}: an audit found that the cache differs from the server", table.spec);
        self.fall_behind(ListReason::Rewound);
    }

    fn end_comparison(&mut self, mut audit: Audit, version: u64, sink: &mut Sink<'_>) {
        let is_behind = version < audit.began_at;
        // Only the first try takes the watch cache as it is.
        if is_behind && audit.goal == Goal::Metadata && self.audit_retry.failures == 0 {
            return self.retry_audit(sink.journal.now);
        }
        audit.is_contradicted |= is_behind;
        audit.ended = Some((version, sink.journal.now + WAIT_FOR_EVENTS));
        self.audit = Some(audit);
    }

    /// Ends an audit whose list has ended, once the watch has shown what became of the objects that did not turn up.
    pub(super) fn conclude_audit(&mut self, sink: &mut Sink<'_>) {
        let Some((version, until)) = self.audit.as_ref().and_then(|audit| audit.ended) else { return };
        let has_arrived = sink.table().version() >= Some(version);
        let is_late = has_come(until, sink.journal.now, WAIT_FOR_EVENTS);
        let is_decided = |audit: &mut Audit| audit.is_contradicted || audit.unseen.is_empty() || has_arrived || is_late;
        let Some(audit) = self.audit.take_if(is_decided) else { return };
        self.audit_retry = AuditRetry::default();
        if audit.is_contradicted || (has_arrived && !audit.unseen.is_empty()) {
            return self.contradict(sink.table());
        }
        if !audit.unseen.is_empty() {
            return self.fall_behind(ListReason::Unproven);
        }
        match audit.goal {
            Goal::Metadata => debug!("{}: an audit found the cache right", sink.table().spec),
            _ => self.end_refresh(&audit, sink),
        }
        let next = audit.is_overtaken.then(|| sink.journal.now + AUDIT_WITHIN.min(self.watch_timeout));
        sink.change_doubts(|doubts| doubts.audit_at = next);
    }

    fn end_refresh(&mut self, audit: &Audit, sink: &mut Sink<'_>) {
        let table = sink.table();
        let (schema, cause) = match audit.goal {
            Goal::AllBodies(reason) => (self.known_schema(table), reason.to_string()),
            _ => (table.schema().cloned().unwrap_or_default(), "some came from an older API server".into()),
        };
        info!(
            "{}: compared bodies in the background and found {}, because {cause}; that took {}",
            table.spec,
            counted(audit.respelled, "difference"),
            ByteSize(audit.bytes)
        );
        sink.end_refresh(schema, audit.respelled > 0);
        sink.change_doubts(|doubts| {
            doubts.older_server = None;
            doubts.unwitnessed.take_if(|_| matches!(audit.goal, Goal::AllBodies(_)) && !audit.is_overtaken);
            doubts.is_rewound &= audit.is_overtaken || matches!(audit.goal, Goal::BodiesAfter(_));
        });
        self.audit_retry = AuditRetry::default();
    }

    fn audit_failed(&mut self, fault: &Fault, sink: &Sink<'_>) {
        if self.learn_from(fault.kind, sink) {
            return;
        }
        if self.audit_retry.failures == 0 && !matches!(fault.kind, FaultKind::Throttled(_)) {
            warn!(
                "{}: a comparison with the server will be tried again: {}",
                sink.table().spec,
                printable(&fault.message)
            );
        }
        self.retry_audit(sink.journal.now);
    }

    fn retry_audit(&mut self, now: Time) {
        let failures = self.audit_retry.failures.saturating_add(1);
        let not_before = now + self.jittered(Backoff::RECONNECT.delay(failures.saturating_add(2)));
        self.audit_retry = AuditRetry { failures, not_before };
    }
}

impl Audit {
    fn compare(&mut self, theirs: Incoming, sink: &mut Sink<'_>) -> io::Result<()> {
        let envelope = &theirs.envelope;
        let table = sink.table();
        let is_same = instance_in(table, &envelope.key) == Some(instance(envelope));
        let is_on_its_way = envelope.version.number() > table.version();
        // Until its event has come, an object that is on its way still has its old body here.
        if is_same || (is_on_its_way && self.goal == Goal::Metadata) {
            self.unseen.remove(&envelope.key);
        } else if !is_on_its_way {
            self.is_contradicted |= !self.touched.contains(&envelope.key);
        }
        if is_same && self.goal != Goal::Metadata {
            self.respelled += usize::from(sink.put(theirs)?);
        }
        Ok(())
    }
}

impl Goal {
    fn transfer(self) -> Transfer {
        if matches!(self, Self::AllBodies(_)) { Transfer::List } else { Transfer::Audit }
    }

    /// The cached keys that are to be compared.
    fn keys(self, table: &Table) -> Vec<Key> {
        let after = match self {
            Self::Witnesses(version) => return choose_witnesses(table, version),
            Self::BodiesAfter(version) => Some(version),
            Self::Metadata | Self::AllBodies(_) => None,
        };
        let newer = table.objects().filter(|object| object.envelope.version.number() > after);
        newer.map(|object| object.envelope.key.clone()).collect()
    }
}

fn tally(table: &Table, after: u64) -> Tally {
    let mut tally = Tally::new(table);
    table.objects().for_each(|object| tally.add(&object.envelope.key, object.envelope.version.number() > Some(after)));
    tally
}

/// A time that is further away than its longest wait shows that the clock was set back.
fn has_come(time: Time, now: Time, longest_wait: Duration) -> bool {
    time <= now || time.since(now) > longest_wait
}
