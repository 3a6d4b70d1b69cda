//! A list, page by page. Only its differences from the cache are logged.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use tracing::info;
use warmlog_store::record::{Doubts, ListReason, Transfer};
use warmlog_store::{Key, Record, ResourceVersion, Time};

use super::{Feed, Phase, Watching};
use crate::cache::Table;
use crate::feed::{End, Page, Query, Request, Sink, Source};
use crate::text::counted;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// What a list and a repair both keep track of.
pub(super) struct Listing {
    pub(super) reason: ListReason,
    pub(super) transfer: Transfer,
    /// The cursor that it began at, if that was in the server's history.
    pub(super) began_at: Option<u64>,
    pub(super) seen: HashSet<Key>,
    pub(super) differences: usize,
    pub(super) bytes: u64,
    pub(super) is_resumable: bool,
    last_report: Time,
}

impl Feed {
    /// Brings the cache in step without a watch: by a repair if it can be built on, and otherwise by a list.
    pub(super) fn recover(&mut self, reason: ListReason, sink: &mut Sink<'_>) -> Request {
        let table = sink.table();
        let has_bodies = matches!(reason, ListReason::Gap | ListReason::Unproven | ListReason::Unfinished)
            && table.schema().is_some()
            && !table.owes_list;
        if (has_bodies || self.has_new_bodies) && !self.lacks_metadata_form && has_numeric_versions(table) {
            self.repair(reason, sink)
        } else {
            self.list(reason, self.source(reason, table), sink)
        }
    }

    pub(super) fn list(&mut self, reason: ListReason, source: Source, sink: &mut Sink<'_>) -> Request {
        self.has_new_bodies = false;
        self.expect_bodies_after(0, sink);
        let listing = self.begin(reason, Transfer::List, sink);
        self.enter(Phase::Listing(listing), Request::List(Query::Bodies(source)))
    }

    /// No list may take the cache back in time.
    pub(super) fn source(&self, reason: ListReason, table: &Table) -> Source {
        let needs_latest = matches!(reason, ListReason::Rewound | ListReason::Asked) || self.is_proving_freshness();
        match table.version() {
            _ if self.takes_pages => Source::Pages,
            _ if needs_latest => Source::Latest,
            Some(cursor) => Source::AtLeast(cursor),
            None if table.schema().is_none() && table.count() == 0 => Source::AtLeast(0),
            None => Source::Latest,
        }
    }

    pub(super) fn begin(&mut self, reason: ListReason, transfer: Transfer, sink: &mut Sink<'_>) -> Listing {
        if self.was_current && self.before_list.is_none() {
            self.before_list = Some(Arc::new(sink.table().clone()));
        }
        let feed = sink.feed;
        let began_at = sink.table().version().filter(|_| reason != ListReason::Rewound);
        // If a crash cuts this list short, the repair that follows cannot go by versions alone.
        sink.change_doubts(|doubts| doubts.is_rewound |= reason == ListReason::Rewound);
        sink.journal.log(match transfer {
            Transfer::List => Record::ListStarted { feed, reason },
            _ => Record::RepairStarted { feed, reason },
        });
        self.current = false;
        self.owed_list = Some(reason);
        self.audit = None;
        Listing {
            reason,
            transfer,
            began_at,
            seen: HashSet::new(),
            differences: 0,
            bytes: 0,
            is_resumable: false,
            last_report: sink.journal.now,
        }
    }

    pub(super) fn paged(&mut self, mut listing: Listing, page: Page, sink: &mut Sink<'_>) -> io::Result<Request> {
        self.take_page(&mut listing, &page, sink);
        sink.learn(&mut self.training, page.objects.iter());
        for object in page.objects {
            listing.seen.insert(object.envelope.key.clone());
            listing.differences += usize::from(sink.put(object)?);
        }
        Ok(match page.end {
            None => self.enter(Phase::Listing(listing), Request::NextPage),
            Some(End::At(cursor)) => {
                self.has_new_bodies = true;
                self.finish(&listing, cursor, sink)
            }
            Some(End::Mixed) => {
                info!("{}: the list outlasted its version, so a repair completes it", sink.table().spec);
                sink.count(listing.transfer, listing.bytes);
                self.has_new_bodies = true;
                self.takes_pages = false;
                self.recover(listing.reason, sink)
            }
        })
    }

    pub(super) fn take_page(&mut self, listing: &mut Listing, page: &Page, sink: &Sink<'_>) {
        self.trouble = None;
        listing.bytes += page.bytes;
        listing.is_resumable = page.is_resumable;
        if page.is_resumable {
            self.failures = 0;
        }
        if page.end.is_none() && sink.journal.now.since(listing.last_report) >= PROGRESS_EVERY {
            let verb = if listing.transfer == Transfer::List { "listing" } else { "repairing" };
            let seen = listing.seen.len() + page.objects.len();
            let total =
                page.remaining.map(|rest| format!(" of about {}", seen.saturating_add(rest))).unwrap_or_default();
            info!("{}: {verb}, {seen}{total} so far", sink.table().spec);
            listing.last_report = sink.journal.now;
        }
    }

    /// Only a whole list shows that an object is gone.
    pub(super) fn finish(&mut self, listing: &Listing, cursor: ResourceVersion, sink: &mut Sink<'_>) -> Request {
        let table = sink.table();
        let gone = Vec::from_iter(table.objects().filter(|it| !listing.seen.contains(&it.envelope.key)).cloned());
        info!("{}: {}", table.spec, listing.summary(gone.len(), table));
        let (schema, doubts) = match table.schema().filter(|_| !self.has_new_bodies) {
            Some(listed) => (listed.clone(), Doubts { audit_at: None, ..table.doubts }),
            None => (self.known_schema(table), Doubts::default()),
        };
        let is_list_still_owed = table.owes_list && !self.has_new_bodies;
        gone.into_iter().for_each(|object| sink.remove(object, &cursor));
        sink.end_list(cursor, schema);
        sink.change_doubts(|old| *old = doubts);
        sink.count(listing.transfer, listing.bytes);
        if is_list_still_owed {
            sink.journal.log(Record::ListAsked { feed: sink.feed });
        }
        self.owed_list = is_list_still_owed.then_some(ListReason::Asked);
        self.has_new_bodies = false;
        self.takes_pages = false;
        self.is_unbroken = true;
        self.catch_up_done();
        self.watch(Watching::default(), sink)
    }
}

impl Listing {
    fn summary(&self, gone: usize, table: &Table) -> String {
        let verb = if self.transfer == Transfer::List { "listed" } else { "repaired" };
        let objects = counted(self.seen.len(), "object");
        let differences =
            table.schema().map(|_| format!(" and found {}", counted(self.differences + gone, "difference")));
        let bytes = ByteSize(self.bytes);
        format!("{verb} {objects}{}, because {}; that took {bytes}", differences.unwrap_or_default(), self.reason)
    }
}

/// Some aggregated servers have other versions, which need not change when their objects do.
fn has_numeric_versions(table: &Table) -> bool {
    table.objects().all(|object| object.envelope.version.number().is_some())
        && table.progress.cursor.as_ref().is_none_or(|cursor| cursor.number().is_some())
}
