//! A repair: the feed's metadata at one version, and then the bodies that differ from the cache.
//!
//! Bodies come from the watch cache first, and count only at the version that the metadata gave. Those that have changed
//! again are then read at exactly the metadata's version, which may take etcd.

use std::collections::BTreeMap;
use std::io;

use tracing::info;
use warmlog_store::record::{ListReason, Transfer};
use warmlog_store::{Key, ResourceVersion, Text};

use super::listing::Listing;
use super::{Feed, Phase};
use crate::feed::fetches::Tally;
use crate::feed::proof::{Instance, instance, instance_in};
use crate::feed::{End, Page, Query, Request, Sink, Source};
use crate::text::counted;

pub(super) struct Repair {
    pub(super) listing: Listing,
    /// The objects that the cache does not have as the server does.
    wanted: BTreeMap<Key, Instance>,
    tally: Tally,
    /// `None` until the metadata is whole.
    fetching: Option<Fetching>,
}

struct Fetching {
    version: ResourceVersion,
    namespaces: Vec<Text>,
    /// Whether the wanted keys have been asked of the watch cache, and then at exactly `version`.
    has_asked_cache: bool,
    has_asked_exactly: bool,
}

impl Feed {
    pub(super) fn repair(&mut self, reason: ListReason, sink: &mut Sink<'_>) -> Request {
        let source = self.source(reason, sink.table());
        let listing = self.begin(reason, Transfer::Repair, sink);
        // Its bodies are the metadata.
        if sink.table().spec.metadata_only {
            self.expect_bodies_after(0, sink);
            return self.enter(Phase::Listing(listing), Request::List(Query::Bodies(source)));
        }
        let repair = Repair { listing, wanted: BTreeMap::new(), tally: Tally::new(sink.table()), fetching: None };
        self.enter(Phase::Repairing(repair), Request::List(Query::Metadata(source)))
    }

    pub(super) fn repair_paged(&mut self, mut repair: Repair, page: Page, sink: &mut Sink<'_>) -> io::Result<Request> {
        if repair.fetching.is_none() {
            return Ok(self.compare(repair, page, sink));
        }
        repair.listing.bytes += page.bytes;
        sink.learn(&mut self.training, page.objects.iter());
        for object in page.objects {
            if repair.wanted.get(&object.envelope.key) == Some(&instance(&object.envelope)) {
                repair.wanted.remove(&object.envelope.key);
                repair.listing.differences += usize::from(sink.put(object)?);
            }
        }
        Ok(match page.end {
            None => self.enter(Phase::Repairing(repair), Request::NextPage),
            Some(_) => self.fetch(repair, sink),
        })
    }

    fn compare(&mut self, mut repair: Repair, page: Page, sink: &mut Sink<'_>) -> Request {
        self.take_page(&mut repair.listing, &page, sink);
        let table = sink.table();
        let began_at = repair.listing.began_at;
        let mut is_rewound = false;
        for theirs in page.objects.into_iter().map(|object| object.envelope) {
            let is_wanted = instance_in(table, &theirs.key) != Some(instance(&theirs));
            repair.tally.add(&theirs.key, is_wanted);
            if is_wanted {
                // The feed would have been told of it.
                is_rewound |= theirs.version.number().zip(began_at).is_some_and(|(theirs, cursor)| theirs <= cursor);
                repair.wanted.insert(theirs.key.clone(), instance(&theirs));
            }
            repair.listing.seen.insert(theirs.key);
        }
        let version = match page.end {
            _ if is_rewound => return self.list_instead(&repair, ListReason::Rewound, Source::Latest, sink),
            None => return self.enter(Phase::Repairing(repair), Request::NextPage),
            Some(End::At(version)) => version,
            Some(End::Mixed) => return self.list_instead(&repair, repair.listing.reason, Source::Pages, sink),
        };
        if version.number() < began_at {
            return self.list_instead(&repair, ListReason::Rewound, Source::Latest, sink);
        }
        // After a list that was too slow to end, another would be too.
        if repair.tally.is_full_list_cheapest() && !self.has_new_bodies {
            info!("{}: {} changed, so a list is cheaper", table.spec, counted(repair.wanted.len(), "object"));
            let source = version.number().filter(|_| !self.takes_pages).map_or(Source::Pages, Source::AtLeast);
            return self.list_instead(&repair, repair.listing.reason, source, sink);
        }
        let oldest = repair.wanted.values().filter_map(|(_, version)| version.number()).min();
        self.expect_bodies_after(oldest.map(|oldest| oldest.saturating_sub(1)).or(version.number()).unwrap_or(0), sink);
        let namespaces = repair.tally.namespaces_to_list();
        repair.fetching = Some(Fetching { version, namespaces, has_asked_cache: false, has_asked_exactly: false });
        self.fetch(repair, sink)
    }

    fn fetch(&mut self, mut repair: Repair, sink: &mut Sink<'_>) -> Request {
        let Some(fetching) = &mut repair.fetching else { return Request::Identify };
        let keys = || repair.wanted.keys().cloned().collect();
        let query = if repair.wanted.is_empty() {
            return self.finish(&repair.listing, fetching.version.clone(), sink);
        } else if let Some(namespace) = fetching.namespaces.pop() {
            Query::Namespace(namespace)
        } else if !fetching.has_asked_cache {
            fetching.has_asked_cache = true;
            Query::Keys { keys: keys(), at: None }
        } else if !fetching.has_asked_exactly {
            fetching.has_asked_exactly = true;
            Query::Keys { keys: keys(), at: Some(fetching.version.clone()) }
        } else {
            // An aggregated server may ignore the name or the version.
            return self.list_instead(&repair, repair.listing.reason, Source::Latest, sink);
        };
        repair.listing.is_resumable = false;
        self.enter(Phase::Repairing(repair), Request::List(query))
    }

    fn list_instead(&mut self, repair: &Repair, reason: ListReason, source: Source, sink: &mut Sink<'_>) -> Request {
        sink.count(Transfer::Repair, repair.listing.bytes);
        self.list(reason, source, sink)
    }
}

impl Repair {
    pub(super) fn is_comparing(&self) -> bool {
        self.fetching.is_none()
    }
}
