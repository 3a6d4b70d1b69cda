//! The feed's phases, with one function for each reply. This file has those that come before a list or a watch.

mod audit;
mod defaults;
mod failure;
mod listing;
mod repair;
mod watching;
mod witnesses;

use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::oneshot;
use tracing::info;
use warmlog_store::record::{FeedSpec, ListReason, Schema, Transfer};
use warmlog_store::{Position, Record, ResourceVersion, Time};

use super::intake::Sink;
use super::proof::{self, Proof};
use super::training::Training;
use super::{Fault, Identity, Lookup, NextRequest, Reply, Request};
use crate::cache::Table;
use crate::health::{Condition, FeedError, FeedHealth, FeedState};
use crate::text::counted;
use audit::{Audit, AuditRetry};
use listing::Listing;
use repair::Repair;
pub use watching::CATCH_UP_TIMEOUT;
use watching::Watching;

pub struct Feed {
    phase: Phase,
    /// The cache has caught up since this start, and is not known to have fallen out of step.
    current: bool,
    /// It has been current at some time in this run.
    was_current: bool,
    /// The last whole state, while a list changes the table page by page.
    before_list: Option<Arc<Table>>,
    /// A list or a repair that must come before any watch, whatever the cursor says.
    owed_list: Option<ListReason>,
    /// A list has brought every body since that became owed, though perhaps not at one version.
    has_new_bodies: bool,
    takes_pages: bool,
    takes_json: bool,
    lacks_metadata_form: bool,
    /// No watch has failed or ended early since the last probe or list, so the server's history is still the same.
    is_unbroken: bool,
    audit: Option<Audit>,
    audit_retry: AuditRetry,
    freshness: Freshness,
    /// A version that a client waits for, and until when.
    wanted_version: Option<(u64, Time)>,
    /// The schema that the server last reported.
    schema: Schema,
    failures: u32,
    /// It has had a gap, and no healthy watch since.
    had_gap: bool,
    last_error: Option<FeedError>,
    /// The state to show from a failure until the next good reply.
    trouble: Option<FeedState>,
    missed: usize,
    watch_timeout: Duration,
    training: Training,
    rng: Rng,
    /// Dropping it ends the task that drives the feed.
    _open: oneshot::Sender<Infallible>,
}

/// Requests to catch up with a consistent read, each named by the position that it was made at.
#[derive(Default)]
struct Freshness {
    wanted: Position,
    /// The position as of which the current probe or list proves the feed fresh.
    proving: Position,
    proved: Position,
}

enum Phase {
    Identifying,
    Probing,
    Confirming(Proof),
    Listing(Listing),
    Repairing(Repair),
    Watching(Watching),
}

impl Phase {
    fn listing(&self) -> Option<&Listing> {
        match self {
            Self::Listing(listing) | Self::Repairing(Repair { listing, .. }) => Some(listing),
            _ => None,
        }
    }

    fn reads_whole_feed(&self) -> bool {
        matches!(self, Self::Listing(_)) || matches!(self, Self::Repairing(repair) if repair.is_comparing())
    }
}

impl Feed {
    /// The first request for a new feed is [`Request::Identify`]. `encrypts` says whether the log keeps sensitive bodies.
    pub fn new(
        table: &Table,
        encrypts: bool,
        watch_timeout: Duration,
        rng: Rng,
        open: oneshot::Sender<Infallible>,
    ) -> Self {
        let lacks_bodies =
            table.spec.sensitive && (!encrypts || table.objects().any(|it| !table.cached(it).has_body()));
        Self {
            phase: Phase::Identifying,
            current: false,
            was_current: false,
            before_list: None,
            owed_list: (table.schema().is_some() && lacks_bodies)
                .then_some(ListReason::Sensitive)
                .or(table.owes_list.then_some(ListReason::Asked)),
            has_new_bodies: false,
            takes_pages: false,
            takes_json: false,
            lacks_metadata_form: false,
            is_unbroken: false,
            audit: None,
            audit_retry: AuditRetry::default(),
            freshness: Freshness {
                wanted: if table.progress.writes_pending { Position::default().next() } else { Position::default() },
                ..Freshness::default()
            },
            wanted_version: None,
            schema: Schema::default(),
            failures: 0,
            had_gap: false,
            last_error: None,
            trouble: None,
            missed: 0,
            watch_timeout,
            training: Training::default(),
            rng,
            _open: open,
        }
    }

    pub fn is_current(&self) -> bool {
        self.current
    }

    /// Whether bodies are arriving in bulk.
    pub(crate) fn is_listing(&self) -> bool {
        matches!(self.phase, Phase::Listing(_)) && self.trouble.is_none()
    }

    /// Stricter than being current, which lasts through a reconnection: it has missed nothing, as far as can be known.
    pub(crate) fn is_following(&self) -> bool {
        self.current && matches!(&self.phase, Phase::Watching(watching) if !watching.is_catching_up())
    }

    /// What a reader outside an attempt is given: `table`, or the last whole state. `None` until it has been current.
    pub(crate) fn last_whole(&self, table: &Arc<Table>) -> Option<Arc<Table>> {
        self.was_current.then(|| self.before_list.as_ref().unwrap_or(table).clone())
    }

    pub fn last_error(&self) -> Option<&FeedError> {
        self.last_error.as_ref().filter(|_| self.trouble.is_some())
    }

    pub(crate) fn want_fresh(&mut self, now: Position) {
        self.freshness.wanted = self.freshness.wanted.max(now);
    }

    pub(crate) fn is_fresh_since(&self, asked: Position) -> bool {
        self.freshness.proved >= asked
    }

    pub(crate) fn owes_freshness(&self) -> bool {
        !self.is_fresh_since(self.freshness.wanted)
    }

    pub fn condition(&self) -> Condition {
        match self.phase {
            _ if self.current && self.trouble.is_some() => Condition::Disconnected,
            _ if self.current => Condition::Current,
            Phase::Listing(_) | Phase::Repairing(_) => Condition::Behind,
            _ if self.trouble.is_some() => Condition::Failing,
            _ => Condition::Behind,
        }
    }

    pub fn request_bookmark(&mut self, version: u64, until: Time) {
        self.wanted_version = Some((self.wanted_version.map_or(version, |(earlier, _)| earlier.max(version)), until));
    }

    /// A list that is owed or under way will do.
    pub(crate) fn want_list(&mut self) {
        self.owed_list.get_or_insert(ListReason::Asked);
    }

    /// Whether the open watch should give way, to a list, a consistent read, a short watch or an audit.
    pub(crate) fn needs_interrupting(&self, table: &Table, now: Time) -> bool {
        let Phase::Watching(watching) = &self.phase else { return false };
        let needs_short_watch = self.wanted_version.is_some() && !watching.is_short();
        let needs_audit = !watching.is_catching_up() && self.is_audit_due(table, now);
        watching.is_open() && (self.must_leave_watch() || needs_short_watch || needs_audit)
    }

    fn must_leave_watch(&self) -> bool {
        let needs_consistent_read = self.owes_freshness() && !self.is_proving_freshness();
        matches!(self.phase, Phase::Watching(_)) && (needs_consistent_read || self.owed_list.is_some())
    }

    fn is_proving_freshness(&self) -> bool {
        self.freshness.proving > self.freshness.proved
    }

    /// Whether someone waits for the proof, so that a list is better than none.
    fn needs_proof(&self) -> bool {
        !self.current || self.is_proving_freshness()
    }

    pub fn health(&self) -> FeedHealth {
        let state = self.trouble.unwrap_or(match &self.phase {
            Phase::Listing(Listing { transfer: Transfer::List, .. }) => FeedState::Listing,
            Phase::Listing(_) | Phase::Repairing(_) => FeedState::Repairing,
            Phase::Watching(_) if self.current => FeedState::Watching,
            _ if self.current => FeedState::Reconnecting,
            _ => FeedState::CatchingUp,
        });
        FeedHealth { state, caught_up: self.current, takes_json: self.takes_json, last_error: self.last_error.clone() }
    }

    /// Drops whatever was under way. A reply that is on its way then fits no phase.
    pub fn start_over(&mut self) {
        self.phase = Phase::Identifying;
        self.current = false;
        self.is_unbroken = false;
        self.has_new_bodies = false;
        self.audit = None;
    }

    pub(crate) fn forget_cluster(&mut self) {
        self.start_over();
        self.was_current = false;
        self.before_list = None;
        self.owed_list = Some(ListReason::OtherCluster);
        self.training = Training::default();
    }

    pub fn advance(&mut self, reply: Reply, sink: &mut Sink<'_>) -> NextRequest {
        let step = match (mem::replace(&mut self.phase, Phase::Identifying), reply) {
            (phase, Reply::Failed(fault)) => return self.failed(phase, fault, sink),
            (Phase::Identifying, Reply::Identified(identity)) => Ok(self.identified(identity, sink)),
            (Phase::Probing, Reply::Probed { target, lookups }) => Ok(self.probed(&target, lookups, sink)),
            (Phase::Confirming(proof), Reply::Probed { target, lookups }) => {
                Ok(self.confirmed(proof, &target, &lookups, sink))
            }
            (Phase::Listing(listing), Reply::Page(page)) => self.paged(listing, page, sink),
            (Phase::Repairing(repair), Reply::Page(page)) => self.repair_paged(repair, page, sink),
            (Phase::Watching(watching), Reply::Audited(page)) => {
                self.audited(page, sink).map(|()| self.read_on(watching, sink))
            }
            (Phase::Watching(watching), Reply::Opened) => Ok(self.opened(watching, sink)),
            (Phase::Watching(watching), Reply::Events(events)) => self.received(watching, events, sink),
            (Phase::Watching(watching), Reply::Ended) => return self.ended(watching, sink),
            _ => Ok(Request::Identify),
        };
        if self.must_leave_watch() {
            return self.enter(Phase::Identifying, Request::Identify).into();
        }
        step.map_or_else(
            |error| self.failed(Phase::Identifying, Fault::other(format!("cannot compress: {error}")), sink),
            NextRequest::from,
        )
    }

    fn identified(&mut self, Identity { schema, resource, .. }: Identity, sink: &mut Sink<'_>) -> Request {
        let spec = &sink.table().spec;
        if resource != spec.resource {
            let spec = Arc::new(FeedSpec { resource, ..FeedSpec::clone(spec) });
            sink.journal.log(Record::FeedDefined { feed: sink.feed, spec });
        }
        self.take_schema(schema, sink);
        self.freshness.proving = self.freshness.wanted;
        let table = sink.table();
        let reason = self.owed_list.or(match &table.progress.schema {
            None => Some(ListReason::FirstUse),
            Some(_) if table.progress.cursor.is_none() => Some(ListReason::Unfinished),
            // With versions that are not numbers, a list cannot be merged with a watch.
            Some(_) if table.version().is_none() => self.owed_refresh(table, sink.journal.now),
            Some(_) => None,
        });
        match reason {
            Some(reason) => self.recover(reason, sink),
            None => self.enter(
                Phase::Probing,
                Request::Probe {
                    consistent: self.is_proving_freshness(),
                    witnesses: proof::choose_witnesses(table, u64::MAX),
                },
            ),
        }
    }

    fn probed(&mut self, target: &ResourceVersion, lookups: Vec<Lookup>, sink: &mut Sink<'_>) -> Request {
        if !mem::replace(&mut self.is_unbroken, true) && !self.witnesses_agree(&lookups, sink) {
            return self.recover(ListReason::Rewound, sink);
        }
        match (Proof::new(target, lookups, sink.table()), sink.table().version()) {
            (Some(proof), Some(cursor)) => match proof.needs_confirming(cursor) {
                Some(witnesses) => self.enter(Phase::Confirming(proof), Request::Probe { consistent: true, witnesses }),
                None => self.catch_up(proof, sink),
            },
            _ if self.needs_proof() => self.recover(ListReason::Unproven, sink),
            _ => self.watch(Watching::default(), sink),
        }
    }

    fn confirmed(
        &mut self,
        proof: Proof,
        latest: &ResourceVersion,
        lookups: &[Lookup],
        sink: &mut Sink<'_>,
    ) -> Request {
        if sink.table().version().is_some_and(|cursor| proof::confirms(latest, lookups, cursor, sink.table())) {
            self.catch_up(proof, sink)
        } else {
            self.recover(ListReason::Rewound, sink)
        }
    }

    fn catch_up(&mut self, proof: Proof, sink: &mut Sink<'_>) -> Request {
        self.conclude_proof(&proof, sink).unwrap_or_else(|| self.watch(Watching::proving(proof), sink))
    }

    /// The next request, once the proof has succeeded or failed.
    fn conclude_proof(&mut self, proof: &Proof, sink: &mut Sink<'_>) -> Option<Request> {
        let cursor = sink.table().version()?;
        if proof.is_contradicted(cursor) {
            return Some(self.recover(ListReason::Rewound, sink));
        }
        if !proof.is_reached(cursor) {
            return None;
        }
        if !self.current {
            sink.journal.log(Record::Resumed { feed: sink.feed });
            let table = sink.table();
            let missed = counted(mem::take(&mut self.missed), "missed event");
            info!(
                "{}: resumed {} from the store with no list, and caught up on {missed}",
                table.spec,
                counted(table.count(), "object")
            );
        }
        self.catch_up_done();
        Some(self.watch(Watching::default(), sink))
    }

    fn catch_up_done(&mut self) {
        self.freshness.proved = self.freshness.proving;
        self.current = true;
        self.was_current = true;
        self.before_list = None;
    }

    fn enter(&mut self, phase: Phase, request: Request) -> Request {
        self.phase = phase;
        request
    }

    /// Between half of `duration` and all of it, so that feeds and replicas do not move in step.
    fn jittered(&mut self, duration: Duration) -> Duration {
        duration - duration / 1000 * self.rng.u32(..=500)
    }
}
