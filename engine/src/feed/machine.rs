//! The feed's phases, with one function for each reply.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use fastrand::Rng;
use tokio::sync::oneshot;
use tracing::{info, warn};
use warmlog_store::record::{FeedSpec, ListReason, Schema};
use warmlog_store::{Key, Position, Record, ResourceVersion, Time};

use super::intake::Sink;
use super::proof::{self, Proof};
use super::{Event, Fault, FaultKind, Identity, Order, Page, Reply, Request, Samples, Sighting};
use crate::cache::Table;
use crate::report::{FeedError, FeedHealth, FeedState};
use crate::text::{counted, printable, span};
use crate::{Backoff, Standing};

/// The server sends a bookmark 2 s before a watch's timeout. A shorter watch gets none.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// A busy server can miss one bookmark, and a list costs far more than a second try.
const IDLE_CATCH_UPS: u8 = 2;
/// A watch that ends sooner, with no event, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const LONGEST_THROTTLE: Duration = Duration::from_mins(5);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Feed {
    phase: Phase,
    /// The cache has caught up since this start, and is not known to have fallen out of step.
    current: bool,
    /// A list that must come before any watch, whatever the cursor says.
    owed_list: Option<ListReason>,
    freshness: Freshness,
    /// A version that a client waits for, and until when.
    hurry: Option<(u64, Time)>,
    /// As the server last told it.
    schema: Schema,
    failures: u32,
    last_error: Option<FeedError>,
    /// The state to show from a failure until the next good reply.
    trouble: Option<FeedState>,
    /// Events logged while catching up.
    missed: usize,
    watch_timeout: Duration,
    samples: Samples,
    rng: Rng,
    /// Dropping it ends the task that drives the feed.
    _open: oneshot::Sender<Infallible>,
}

/// Requests to catch up with a consistent read, each named by the position that it was made at.
#[derive(Default)]
struct Freshness {
    wanted: Position,
    /// What the probe or list under way will answer.
    proving: Position,
    proved: Position,
}

enum Phase {
    Identifying,
    Probing,
    Confirming(Proof),
    Listing(Listing),
    Watching(Watching),
}

struct Listing {
    reason: ListReason,
    token: Option<String>,
    seen: HashSet<Key>,
    differences: usize,
    last_report: Time,
}

#[derive(Default)]
struct Watching {
    /// What is still to be proved.
    proof: Option<Proof>,
    /// Watches in a row that brought the proof no closer.
    idle_rounds: u8,
    /// Whether it ends soon, so that the server sends a bookmark.
    short: bool,
    opened: Option<Time>,
    had_events: bool,
}

impl Feed {
    /// The first request for a new feed is [`Request::Identify`].
    pub(crate) fn new(table: &Table, watch_timeout: Duration, rng: Rng, open: oneshot::Sender<Infallible>) -> Self {
        let recorded = table.progress.schema.is_some();
        Self {
            phase: Phase::Identifying,
            current: false,
            owed_list: (recorded && table.spec.sensitive)
                .then_some(ListReason::Sensitive)
                .or(table.owes_list.then_some(ListReason::Asked)),
            freshness: Freshness {
                wanted: if table.progress.writes_pending { Position::default().next() } else { Position::default() },
                ..Freshness::default()
            },
            hurry: None,
            schema: Schema::default(),
            failures: 0,
            last_error: None,
            trouble: None,
            missed: 0,
            watch_timeout,
            samples: Samples::default(),
            rng,
            _open: open,
        }
    }

    pub(crate) fn is_current(&self) -> bool {
        self.current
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

    pub(crate) fn standing(&self) -> Standing {
        match self.phase {
            _ if self.current && self.trouble.is_some() => Standing::Disconnected,
            _ if self.current => Standing::Current,
            Phase::Listing(_) => Standing::Behind,
            _ if self.trouble.is_some() => Standing::Failing,
            _ => Standing::Behind,
        }
    }

    pub(crate) fn hurry(&mut self, version: u64, until: Time) {
        self.hurry = Some((self.hurry.map_or(version, |(earlier, _)| earlier.max(version)), until));
    }

    /// A list that is owed or under way will do.
    pub(crate) fn want_list(&mut self) {
        self.owed_list.get_or_insert(ListReason::Asked);
    }

    /// Whether the open watch should give way, to a list, a consistent read or a short watch.
    pub(crate) fn needs_interrupting(&self) -> bool {
        let Phase::Watching(Watching { opened: Some(_), short, .. }) = self.phase else { return false };
        self.must_leave_watch() || (self.hurry.is_some() && !short)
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

    pub(crate) fn health(&self) -> FeedHealth {
        let state = self.trouble.unwrap_or(match &self.phase {
            Phase::Listing(_) => FeedState::Listing,
            Phase::Watching(_) if self.current => FeedState::Watching,
            _ if self.current => FeedState::Reconnecting,
            _ => FeedState::CatchingUp,
        });
        FeedHealth { state, caught_up: self.current, last_error: self.last_error.clone() }
    }

    /// Drops whatever was under way. A reply from the old cluster then fits no phase.
    pub(crate) fn forget_cluster(&mut self) {
        (self.phase, self.current, self.owed_list) = (Phase::Identifying, false, Some(ListReason::OtherCluster));
        self.samples = Samples::default();
    }

    pub(crate) fn advance(&mut self, reply: Reply, sink: &mut Sink<'_>) -> Order {
        let step = match (mem::replace(&mut self.phase, Phase::Identifying), reply) {
            (phase, Reply::Failed(fault)) => return self.failed(phase, fault, sink),
            (Phase::Identifying, Reply::Identified(identity)) => Ok(self.identified(identity, sink)),
            (Phase::Probing, Reply::Probed { target, sightings }) => Ok(self.probed(&target, sightings, sink)),
            (Phase::Confirming(proof), Reply::Probed { target, sightings }) => {
                Ok(self.confirmed(proof, &target, &sightings, sink))
            }
            (Phase::Listing(listing), Reply::Page(page)) => self.paged(listing, page, sink),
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
            Order::from,
        )
    }

    fn identified(&mut self, Identity { schema, resource, .. }: Identity, sink: &mut Sink<'_>) -> Request {
        let spec = &sink.table().spec;
        if resource != spec.resource {
            let spec = Arc::new(FeedSpec { resource, ..FeedSpec::clone(spec) });
            sink.journal.log(Record::FeedDefined { feed: sink.feed, spec });
        }
        (self.schema, self.freshness.proving) = (schema, self.freshness.wanted);
        let table = sink.table();
        let reason = self.owed_list.or(match &table.progress.schema {
            None => Some(ListReason::FirstUse),
            Some(_) if table.progress.cursor.is_none() => Some(ListReason::Unfinished),
            Some(listed) if listed.server != self.schema.server => Some(ListReason::ServerChanged),
            Some(listed) if listed.definition != self.schema.definition => Some(ListReason::DefinitionChanged),
            Some(_) => None,
        });
        match reason {
            Some(reason) => self.list(reason, sink),
            None => self.enter(
                Phase::Probing,
                Request::Probe { consistent: self.is_proving_freshness(), witnesses: proof::choose_witnesses(table) },
            ),
        }
    }

    fn probed(&mut self, target: &ResourceVersion, sightings: Vec<Sighting>, sink: &mut Sink<'_>) -> Request {
        match (Proof::new(target, sightings, sink.table()), cursor_number(sink)) {
            (Some(proof), Some(cursor)) => match proof.needs_confirming(cursor) {
                Some(witnesses) => self.enter(Phase::Confirming(proof), Request::Probe { consistent: true, witnesses }),
                None => self.catch_up(proof, sink),
            },
            _ if self.needs_proof() => self.list(ListReason::Unproven, sink),
            _ => self.watch(Watching::default(), sink),
        }
    }

    fn confirmed(
        &mut self,
        proof: Proof,
        latest: &ResourceVersion,
        sightings: &[Sighting],
        sink: &mut Sink<'_>,
    ) -> Request {
        if cursor_number(sink).is_some_and(|cursor| proof::confirms(latest, sightings, cursor, sink.table())) {
            self.catch_up(proof, sink)
        } else {
            self.list(ListReason::Rewound, sink)
        }
    }

    fn catch_up(&mut self, proof: Proof, sink: &mut Sink<'_>) -> Request {
        self.judge(&proof, sink)
            .unwrap_or_else(|| self.watch(Watching { proof: Some(proof), ..Watching::default() }, sink))
    }

    /// What follows if the proof is decided, either way.
    fn judge(&mut self, proof: &Proof, sink: &mut Sink<'_>) -> Option<Request> {
        let cursor = cursor_number(sink)?;
        if proof.is_contradicted(cursor) {
            return Some(self.list(ListReason::Rewound, sink));
        }
        if !proof.is_reached(cursor) {
            return None;
        }
        self.freshness.proved = self.freshness.proving;
        if !mem::replace(&mut self.current, true) {
            sink.journal.log(Record::Resumed { feed: sink.feed });
            let (table, missed) = (sink.table(), counted(mem::take(&mut self.missed), "missed event"));
            info!(
                "{}: resumed {} from the store with no list, and caught up on {missed}",
                table.spec,
                counted(table.count(), "object")
            );
        }
        Some(self.watch(Watching::default(), sink))
    }

    fn list(&mut self, reason: ListReason, sink: &mut Sink<'_>) -> Request {
        sink.journal.log(Record::ListStarted { feed: sink.feed, reason });
        (self.current, self.owed_list) = (false, Some(reason));
        let listing =
            Listing { reason, token: None, seen: HashSet::new(), differences: 0, last_report: sink.journal.now };
        self.enter(Phase::Listing(listing), Request::List { token: None })
    }

    fn paged(&mut self, mut listing: Listing, page: Page, sink: &mut Sink<'_>) -> io::Result<Request> {
        self.trouble = None;
        sink.learn(&mut self.samples, page.objects.iter());
        for object in page.objects {
            listing.seen.insert(object.envelope.key.clone());
            listing.differences += usize::from(sink.put(object)?);
        }
        let Some(token) = page.token else {
            return Ok(self.listed(&listing, page.version, sink));
        };
        if sink.journal.now.since(listing.last_report) >= PROGRESS_EVERY {
            let seen = listing.seen.len();
            let total =
                page.remaining.map(|rest| format!(" of about {}", seen.saturating_add(rest))).unwrap_or_default();
            info!("{}: listing, {seen}{total} so far", sink.table().spec);
            listing.last_report = sink.journal.now;
        }
        listing.token = Some(token.clone());
        Ok(self.enter(Phase::Listing(listing), Request::List { token: Some(token) }))
    }

    /// Only a whole list shows that an object is gone.
    fn listed(&mut self, listing: &Listing, cursor: ResourceVersion, sink: &mut Sink<'_>) -> Request {
        let unseen = sink.table().objects().filter(|object| !listing.seen.contains(&object.envelope.key));
        let gone: Vec<_> = unseen.cloned().collect();
        let differences = match sink.table().progress.schema {
            Some(_) => format!(" and found {}", counted(listing.differences + gone.len(), "difference")),
            None => String::new(),
        };
        gone.into_iter().for_each(|object| sink.remove(object));
        sink.journal.log(Record::Listed { feed: sink.feed, cursor, schema: self.schema.clone() });
        info!(
            "{}: listed {}{differences}, because {}",
            sink.table().spec,
            counted(listing.seen.len(), "object"),
            listing.reason
        );
        (self.current, self.owed_list, self.freshness.proved) = (true, None, self.freshness.proving);
        self.watch(Watching::default(), sink)
    }

    fn watch(&mut self, watching: Watching, sink: &Sink<'_>) -> Request {
        let short = self.wants_bookmark(&watching, sink);
        let timeout = if short { CATCH_UP_TIMEOUT } else { self.jittered(self.watch_timeout).max(CATCH_UP_TIMEOUT) };
        let from = sink.table().progress.cursor.clone().unwrap_or_default();
        let nudge = short && watching.proof.is_some();
        self.enter(Phase::Watching(Watching { short, ..watching }), Request::Watch { from, timeout, nudge })
    }

    fn wants_bookmark(&mut self, watching: &Watching, sink: &Sink<'_>) -> bool {
        self.hurry.take_if(|(version, until)| cursor_number(sink) >= Some(*version) || sink.journal.now >= *until);
        self.hurry.is_some() || (watching.proof.is_some() && watching.idle_rounds < IDLE_CATCH_UPS)
    }

    fn opened(&mut self, watching: Watching, sink: &Sink<'_>) -> Request {
        if self.trouble.take().is_some() && self.current {
            info!("{}: watching again", sink.table().spec);
        }
        self.enter(Phase::Watching(Watching { opened: Some(sink.journal.now), ..watching }), Request::Read)
    }

    fn received(&mut self, mut watching: Watching, events: Vec<Event>, sink: &mut Sink<'_>) -> io::Result<Request> {
        let before = sink.table().progress.cursor.clone();
        // A short watch gets only one.
        let is_spent = watching.short && events.iter().any(|event| matches!(event, Event::Bookmark(_)));
        sink.learn(
            &mut self.samples,
            events.iter().filter_map(|event| if let Event::Put(object) = event { Some(object) } else { None }),
        );
        for event in events {
            self.take_in(event, watching.proof.as_mut(), sink)?;
        }
        if sink.table().progress.cursor != before {
            (self.failures, watching.had_events) = (0, true);
        }
        if let Some(decided) = watching.proof.as_ref().and_then(|proof| self.judge(proof, sink)) {
            return Ok(decided);
        }
        if self.wants_bookmark(&watching, sink) != watching.short || (is_spent && watching.had_events) {
            let idle_rounds = if watching.had_events { 0 } else { watching.idle_rounds };
            return Ok(self.watch(Watching { proof: watching.proof, idle_rounds, ..Watching::default() }, sink));
        }
        Ok(self.enter(Phase::Watching(watching), Request::Read))
    }

    fn take_in(&mut self, event: Event, proof: Option<&mut Proof>, sink: &mut Sink<'_>) -> io::Result<()> {
        if let (Some(proof), Event::Put(object) | Event::Removed(object)) = (proof, &event) {
            proof.observe(&object.envelope, matches!(event, Event::Put(_)));
            self.missed += usize::from(!self.current);
        }
        match event {
            Event::Put(object) => _ = sink.put(object)?,
            Event::Removed(object) => sink.pack(object).map(|last| sink.remove(last))?,
            Event::Bookmark(cursor) if sink.table().progress.cursor.as_ref() == Some(&cursor) => {}
            Event::Bookmark(cursor) => _ = sink.journal.log(Record::Bookmark { feed: sink.feed, cursor }),
        }
        Ok(())
    }

    fn ended(&mut self, watching: Watching, sink: &mut Sink<'_>) -> Order {
        if !watching.was_healthy(sink.journal.now) {
            return self.failed(Phase::Watching(watching), Fault::other("the server ended the watch at once"), sink);
        }
        self.failures = 0;
        if watching.proof.is_none() || watching.idle_rounds >= IDLE_CATCH_UPS {
            return Request::Identify.into();
        }
        let idle_rounds = if watching.had_events { 0 } else { watching.idle_rounds + 1 };
        // A feed that was in step before it reconnected is not worth a list for want of a bookmark.
        if idle_rounds >= IDLE_CATCH_UPS && self.needs_proof() {
            return self.list(ListReason::Unproven, sink).into();
        }
        self.watch(Watching { proof: watching.proof, idle_rounds, ..Watching::default() }, sink).into()
    }

    fn failed(&mut self, phase: Phase, Fault { kind, message }: Fault, sink: &mut Sink<'_>) -> Order {
        if matches!(&phase, Phase::Watching(watching) if watching.was_healthy(sink.journal.now)) {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        let backoff = self.jittered(Backoff::RECONNECT.delay(self.failures));

        if let (Phase::Watching(_) | Phase::Probing | Phase::Confirming(_), FaultKind::Expired | FaultKind::TooNew) =
            (&phase, kind)
        {
            let reason = if kind == FaultKind::Expired { ListReason::Gap } else { ListReason::Rewound };
            // Gaps are routine. Only one right after another is reason to wait.
            let after = if self.failures == 1 { Duration::ZERO } else { backoff };
            (self.current, self.owed_list) = (false, Some(reason));
            return Order { after, request: Request::Identify };
        }

        // Unlike in an outage, the objects go on changing unseen.
        let is_refused_again = kind == FaultKind::Refused && self.failures > 1;
        self.current &= !matches!(kind, FaultKind::NotServed | FaultKind::Forbidden) && !is_refused_again;
        self.report(kind, message, sink);
        let FaultKind::Throttled(asked) = kind else {
            return Order { after: backoff, request: Request::Identify };
        };
        let request = match phase {
            Phase::Listing(listing) => {
                let token = listing.token.clone();
                self.enter(Phase::Listing(listing), Request::List { token })
            }
            _ => Request::Identify,
        };
        Order { after: asked.min(LONGEST_THROTTLE).max(backoff), request }
    }

    fn report(&mut self, kind: FaultKind, message: String, sink: &Sink<'_>) {
        let repeated = self.trouble.is_some() && self.last_error.as_ref().is_some_and(|last| last.message == message);
        if !repeated {
            let cap = span(Backoff::RECONNECT.delay(u32::MAX));
            warn!("{}: {}; retrying, with up to {cap} between tries", sink.table().spec, printable(&message));
        }
        self.trouble = Some(if kind == FaultKind::NotServed { FeedState::Waiting } else { FeedState::Retrying });
        self.last_error = Some(FeedError { time: sink.journal.now.into(), message });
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

impl Watching {
    fn was_healthy(&self, now: Time) -> bool {
        self.had_events || self.opened.is_some_and(|opened| now.since(opened) >= SHORTEST_WATCH)
    }
}

fn cursor_number(sink: &Sink<'_>) -> Option<u64> {
    sink.table().version()
}
