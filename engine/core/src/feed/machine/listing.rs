//! A list, page by page. Only its differences from the cache are logged.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tracing::info;
use warmlog_store::record::ListReason;
use warmlog_store::{Key, Record, ResourceVersion, Time};

use super::{Feed, Phase, Watching};
use crate::feed::{Page, Request, Sink};
use crate::text::counted;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Listing {
    reason: ListReason,
    pub(super) token: Option<String>,
    seen: HashSet<Key>,
    differences: usize,
    last_report: Time,
}

impl Feed {
    pub(super) fn list(&mut self, reason: ListReason, sink: &mut Sink<'_>) -> Request {
        if self.was_current && self.before_list.is_none() {
            self.before_list = Some(Arc::new(sink.table().clone()));
        }
        sink.journal.log(Record::ListStarted { feed: sink.feed, reason });
        self.current = false;
        self.owed_list = Some(reason);
        let listing =
            Listing { reason, token: None, seen: HashSet::new(), differences: 0, last_report: sink.journal.now };
        self.enter(Phase::Listing(listing), Request::List { token: None })
    }

    pub(super) fn paged(&mut self, mut listing: Listing, page: Page, sink: &mut Sink<'_>) -> io::Result<Request> {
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
        gone.into_iter().for_each(|object| sink.remove(object, &cursor));
        sink.end_list(cursor, self.schema.clone());
        info!(
            "{}: listed {}{differences}, because {}",
            sink.table().spec,
            counted(listing.seen.len(), "object"),
            listing.reason
        );
        self.owed_list = None;
        self.catch_up_done();
        self.watch(Watching::default(), sink)
    }
}
