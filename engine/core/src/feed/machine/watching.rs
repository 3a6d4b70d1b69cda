//! A watch, from its request to its end.

use std::io;
use std::time::Duration;

use tracing::info;
use warmlog_store::record::ListReason;
use warmlog_store::{Record, Time};

use super::{Feed, Phase};
use crate::feed::proof::Proof;
use crate::feed::{Event, Fault, NextRequest, Request, Sink};

/// The server sends a bookmark 2 s before a watch's timeout. A shorter watch gets none.
pub const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// A busy server can miss one bookmark, and a repair costs far more than a second try.
const IDLE_CATCH_UPS: u8 = 2;
/// A watch that ends sooner, with no event, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watching {
    proof: Option<Proof>,
    /// Watches in a row that brought the proof no closer.
    idle_rounds: u8,
    /// Whether it ends soon, so that the server sends a bookmark.
    short: bool,
    timeout: Duration,
    opened: Option<Time>,
    had_events: bool,
}

impl Feed {
    pub(super) fn watch(&mut self, watching: Watching, sink: &Sink<'_>) -> Request {
        let short = self.wants_bookmark(&watching, sink);
        let timeout = if short { CATCH_UP_TIMEOUT } else { self.jittered(self.watch_timeout).max(CATCH_UP_TIMEOUT) };
        let from = sink.table().progress.cursor.clone().unwrap_or_default();
        // Only a narrow feed is kept from the last event, and so may be owed a bookmark that does not come.
        let spec = &sink.table().spec;
        let may_be_stuck = spec.namespace.is_some() || spec.is_filtered() || watching.idle_rounds > 0;
        let nudge = short && may_be_stuck;
        self.enter(Phase::Watching(Watching { short, timeout, ..watching }), Request::Watch { from, timeout, nudge })
    }

    fn wants_bookmark(&mut self, watching: &Watching, sink: &Sink<'_>) -> bool {
        self.wanted_version
            .take_if(|(version, until)| sink.table().version() >= Some(*version) || sink.journal.now >= *until);
        self.wanted_version.is_some() || watching.is_catching_up()
    }

    pub(super) fn opened(&mut self, watching: Watching, sink: &mut Sink<'_>) -> Request {
        if self.trouble.take().is_some() && self.current {
            info!("{}: watching again", sink.table().spec);
        }
        self.read_on(Watching { opened: Some(sink.journal.now), ..watching }, sink)
    }

    pub(super) fn read_on(&mut self, watching: Watching, sink: &mut Sink<'_>) -> Request {
        let is_catching_up = watching.is_catching_up();
        self.phase = Phase::Watching(watching);
        if is_catching_up {
            return Request::Read;
        }
        self.conclude_audit(sink);
        // The request for an audit would give way too.
        if self.must_leave_watch() {
            Request::Read
        } else {
            self.begin_audit(sink).map_or(Request::Read, Request::Audit)
        }
    }

    pub(super) fn received(
        &mut self,
        mut watching: Watching,
        events: Vec<Event>,
        sink: &mut Sink<'_>,
    ) -> io::Result<Request> {
        let before = sink.table().progress.cursor.clone();
        // A short watch gets only one.
        let is_spent = watching.short && events.iter().any(|event| matches!(event, Event::Bookmark(_)));
        sink.learn(
            &mut self.training,
            events.iter().filter_map(|event| if let Event::Put(object) = event { Some(object) } else { None }),
        );
        for event in events {
            self.take_in(event, watching.proof.as_mut(), sink)?;
        }
        if sink.table().progress.cursor != before {
            self.note_healthy_watch();
            watching.had_events = true;
        }
        if let Some(decided) = watching.proof.as_ref().and_then(|proof| self.conclude_proof(proof, sink)) {
            return Ok(decided);
        }
        if self.wants_bookmark(&watching, sink) != watching.short || (is_spent && watching.had_events) {
            let idle_rounds = if watching.had_events { 0 } else { watching.idle_rounds };
            return Ok(self.watch(Watching { proof: watching.proof, idle_rounds, ..Watching::default() }, sink));
        }
        Ok(self.read_on(watching, sink))
    }

    fn take_in(&mut self, event: Event, proof: Option<&mut Proof>, sink: &mut Sink<'_>) -> io::Result<()> {
        if let Event::Put(object) | Event::Removed(object) = &event {
            self.note_event(&object.envelope.key);
            self.missed += usize::from(!self.current);
            proof.into_iter().for_each(|proof| proof.observe(&object.envelope, matches!(event, Event::Put(_))));
        }
        match event {
            Event::Put(object) => _ = sink.put(object)?,
            Event::Removed(object) => {
                let last = sink.pack(object)?;
                sink.remove(last.clone(), &last.envelope.version);
            }
            Event::Bookmark(cursor) if sink.table().progress.cursor.as_ref() == Some(&cursor) => {}
            Event::Bookmark(cursor) => _ = sink.journal.log(Record::Bookmark { feed: sink.feed, cursor }),
        }
        Ok(())
    }

    pub(super) fn ended(&mut self, watching: Watching, sink: &mut Sink<'_>) -> NextRequest {
        if !watching.was_healthy(sink.journal.now) {
            return self.failed(Phase::Watching(watching), Fault::other("the server ended the watch at once"), sink);
        }
        self.note_healthy_watch();
        self.is_unbroken &=
            watching.opened.is_some_and(|at| sink.journal.now.since(at) + SHORTEST_WATCH >= watching.timeout);
        if watching.proof.is_none() || watching.idle_rounds >= IDLE_CATCH_UPS {
            return Request::Identify.into();
        }
        let idle_rounds = match watching.had_events {
            // Bookmarks come from the watch cache, which Events do not have.
            _ if sink.table().spec.resource.kind == "Event" => IDLE_CATCH_UPS,
            true => 0,
            false => watching.idle_rounds + 1,
        };
        // A feed that was in step before it reconnected is not worth a repair for want of a bookmark.
        if idle_rounds >= IDLE_CATCH_UPS && self.needs_proof() {
            return self.recover(ListReason::Unproven, sink).into();
        }
        self.watch(Watching { proof: watching.proof, idle_rounds, ..Watching::default() }, sink).into()
    }
}

impl Watching {
    pub(super) fn proving(proof: Proof) -> Self {
        Self { proof: Some(proof), ..Self::default() }
    }

    /// Whether events that were missed may still be on their way.
    pub(super) fn is_catching_up(&self) -> bool {
        self.proof.is_some() && self.idle_rounds < IDLE_CATCH_UPS
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    pub(super) fn is_short(&self) -> bool {
        self.short
    }

    pub(super) fn was_healthy(&self, now: Time) -> bool {
        self.had_events || self.opened.is_some_and(|opened| now.since(opened) >= SHORTEST_WATCH)
    }
}
