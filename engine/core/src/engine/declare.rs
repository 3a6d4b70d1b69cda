//! Matching what a run wants with what the store holds.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::{info, warn};
use warmlog_apimachinery::ApiPath;
use warmlog_store::record::{ControllerId, Encoding, FeedId, FeedSpec, ListenerSpec, Resource};
use warmlog_store::{Erasure, Record, Text};

use super::Engine;
use crate::cache::{Indexer, changed_values};
use crate::controller::{Controller, Definition, Rescoping};
use crate::feed::{Feed, NextRequest, Request};
use crate::health::{Awaited, FeedError, FeedState};
use crate::state::State;
use crate::text::printable;

/// A feed has been opened, and must be driven.
pub struct Opening {
    pub next: NextRequest,
    /// It ends when the feed is closed.
    pub closed: oneshot::Receiver<Infallible>,
}

impl Engine {
    /// Says whether the log keeps sensitive bodies. It comes before any feed is opened.
    pub fn set_encrypts(&mut self, encrypts: bool) {
        self.encrypts = encrypts;
    }

    /// Finds or makes a feed. The caller that opens it must drive it.
    pub fn open_feed(&mut self, mut spec: FeedSpec, watch_timeout: Duration) -> (FeedId, Option<Opening>) {
        let recorded = self.find_feed(&spec);
        let feed = recorded.unwrap_or_else(|| {
            // Named after its first record, so that a dropped feed's id is never used again.
            let feed = FeedId(self.journal.next.get());
            // The gateway's clients can share a feed only if it has one encoding.
            if self.expects_clients && spec.encoding == Encoding::Either {
                spec.encoding = Encoding::Json;
            }
            self.journal.log(Record::FeedDefined { feed, spec: Arc::new(spec) });
            feed
        });
        match self.journal.state.cache.table(feed) {
            Some(table) if !self.feeds.contains_key(&feed) => {
                let (open, closed) = oneshot::channel();
                let mut opened = Feed::new(table, self.encrypts, watch_timeout, self.rng.fork(), open);
                // A watch cache may still lack a write that the lost records told of.
                if self.journal.state.has_lost_records && table.version().is_none() {
                    opened.want_fresh(self.journal.next);
                }
                self.feeds.insert(feed, opened);
                (feed, Some(Opening { next: Request::Identify.into(), closed }))
            }
            _ => (feed, None),
        }
    }

    /// Gives a controller the queue that is stored under its name, or a new definition. Its feeds must be open.
    pub fn attach(&mut self, mut definition: Definition) {
        let stored = &self.journal.state.controllers;
        let known = stored.iter().find(|(_, controller)| controller.spec.name == definition.spec.name);
        let id = known.map_or(ControllerId(self.journal.next.get()), |(id, _)| *id);
        self.keep_following_absent_caches(id, &mut definition);
        let available = self.available(Feed::is_following);
        match self.controllers.get_mut(&id) {
            Some(controller) => controller.redefine(definition, &available, &mut self.journal),
            None => {
                let controller =
                    self.controllers.entry(id).or_insert(Controller::attach(id, definition, &mut self.journal));
                if self.election.is_some() {
                    controller.stand_by(&self.journal);
                }
            }
        }
    }

    /// Gives a listener the position that is stored under its name. Its feeds must be open.
    pub fn listen(&mut self, name: Text, spec: ListenerSpec) {
        if self.listeners.insert(name.clone()) {
            self.journal.log(Record::ListenerAttached { listener: name, spec });
            return;
        }
        let stored = self.journal.state.listeners.get(&name).map(|stored| &stored.spec);
        if stored == Some(&spec) {
            return;
        }
        let cache = &self.journal.state.cache;
        let rescoping =
            stored.and_then(|old| Rescoping::between(old.feeds.iter().copied(), spec.feeds.iter().copied(), cache));
        // A standby could not tell how far the leader's listener has come with such changes.
        self.journal.log(if rescoping.is_some() && !self.shared_listeners.contains_key(&name) {
            Record::ListenerRescoped { listener: name, spec }
        } else {
            Record::ListenerAttached { listener: name, spec }
        });
    }

    /// Has a listener run only while this process leads. It comes before [`listen`](Self::listen).
    pub fn share_listener(&mut self, name: Text) {
        if self.election.is_some() {
            self.shared_listeners.entry(name).or_default();
        }
    }

    /// Sets a feed's custom indexes, and builds those that the store lacks.
    pub fn set_indexes(&mut self, feed: FeedId, mut indexers: Vec<Indexer>) {
        indexers.sort_by_key(Indexer::id);
        indexers.dedup_by_key(|indexer| indexer.id());
        let indexes = Vec::from_iter(indexers.iter().map(Indexer::id));
        if let Some(table) = self.journal.state.cache.table(feed).filter(|table| table.progress.indexes != indexes) {
            let before = table.clone();
            for (key, values) in changed_values(&indexers, &before) {
                let old = before.get(&key);
                self.journal.log(Record::Indexed { feed, key, values: values.clone() });
                for (controller, old) in self.controllers.values_mut().zip(old.iter().cycle()) {
                    controller.route_reindexing(feed, &old.object, &values, &mut self.journal);
                }
            }
            self.journal.log(Record::IndexesDefined { feed, indexes });
        }
        if self
            .indexers
            .get(&feed)
            .is_none_or(|known| !known.iter().map(Indexer::id).eq(indexers.iter().map(Indexer::id)))
        {
            self.journal.state.table(feed, |table| table.index_sensitive(&indexers));
        }
        self.indexers.insert(feed, indexers);
    }

    /// Names the resources that are sensitive besides Secrets, and has the bodies that were recorded of them erased.
    /// It comes before their feeds are opened.
    pub fn set_sensitive(&mut self, resources: Vec<Resource>) {
        for (feed, table) in self.journal.state.cache.clone().tables().filter(|(_, table)| !table.spec.sensitive) {
            if resources.iter().any(|resource| resource.is_same_as(&table.spec.resource)) {
                let spec = Arc::new(FeedSpec { sensitive: true, ..FeedSpec::clone(&table.spec) });
                self.journal.log(Record::FeedDefined { feed, spec });
            }
        }
        if self.sensitive.as_ref() != Some(&resources) {
            let names = |path: &str, resource: &Resource| ApiPath::parse(path).is_some_and(|path| path.is(resource));
            self.erasure = Some(Erasure { resources: resources.clone(), names });
        }
        self.sensitive = Some(resources);
    }

    pub fn await_server(&mut self, message: String) {
        if self.server_error.as_ref().is_none_or(|last| last.message != message) {
            warn!("waiting for the API server: {}", printable(&message));
        }
        self.server_error = Some(FeedError { time: self.now().into(), message });
    }

    /// Says what the run wants. Other feeds are closed, unless the gateway's clients use them.
    pub fn declare(&mut self, wanted: &BTreeSet<FeedId>, awaited: Awaited) {
        let demanded = BTreeSet::from_iter(self.remembered().into_iter().map(|(feed, _)| feed));
        self.feeds.retain(|feed, _| wanted.contains(feed) || demanded.contains(feed));
        self.released.extend(&self.declared);
        self.released.retain(|feed| !wanted.contains(feed));
        self.indexers.retain(|feed, _| self.feeds.contains_key(feed));
        self.declared.clone_from(wanted);
        if !self.expects_clients {
            demanded.into_iter().for_each(|feed| _ = self.journal.log(Record::FeedDemanded { feed, demanded: false }));
        }
        let is_first = self.awaited.replace(awaited).is_none();
        self.server_error = None;
        self.drop_abandoned_parts();
        self.drop_unwanted();
        let stored = self.journal.state.controllers.iter().filter(|_| is_first);
        for (_, stored) in stored.filter(|(id, _)| !self.controllers.contains_key(id)) {
            info!("controller {}: not part of this run so far; its queue is kept", stored.spec.name);
        }
    }

    pub fn has_unserved_resource(&self) -> bool {
        self.awaited.as_ref().is_some_and(|awaited| !awaited.resources.is_empty())
            || self.declared_feeds().any(|feed| feed.health().state == FeedState::Waiting)
    }

    pub(super) fn declared_feeds(&self) -> impl Iterator<Item = &Feed> {
        self.declared.iter().filter_map(|feed| self.feeds.get(feed))
    }

    pub(super) fn find_feed(&self, spec: &FeedSpec) -> Option<FeedId> {
        let find =
            |spec: &FeedSpec| self.journal.state.cache.tables().find(|(_, table)| table.spec.is_same_stream(spec));
        // A change of encoding is not worth a list.
        let in_json =
            (spec.encoding == Encoding::Either).then(|| FeedSpec { encoding: Encoding::Json, ..spec.clone() });
        find(spec).or_else(|| find(&in_json?)).map(|(feed, _)| feed)
    }

    pub(super) fn drop_unwanted(&mut self) {
        let State { cache, controllers, listeners, .. } = self.journal.state.clone();
        // The missing CRD may be a typo, so keep what this run has not let go of itself.
        let is_sure = self.awaited.as_ref().is_some_and(|awaited| awaited.resources.is_empty());
        let mut kept_feeds = BTreeSet::from_iter(self.feeds.keys().copied());
        kept_feeds.extend(self.absent_parts().flat_map(|part| &part.feeds));

        for (name, stored) in &listeners {
            if is_sure && !stored.spec.feeds.iter().all(|feed| kept_feeds.contains(feed)) {
                self.journal.log(Record::ListenerDropped { listener: name.clone() });
            }
        }
        let absent = self.absent_controllers();
        for (&controller, stored) in &controllers {
            // A controller that sits out a run keeps its queue while its objects are recorded, or it is owed work.
            let is_kept = stored.queue.iter().next().is_some()
                || stored.spec.primary.iter().any(|feed| self.feeds.contains_key(feed));
            if self.controllers.contains_key(&controller) || absent.contains(&controller) || !is_sure || is_kept {
                kept_feeds.extend(&stored.spec.primary);
            } else {
                info!("controller {}: not part of this run, and forgotten", stored.spec.name);
                self.journal.log(Record::ControllerDropped { controller });
            }
        }
        kept_feeds.extend(self.journal.state.listeners.values().flat_map(|it| &it.backlog).map(|pair| pair.feed));
        for (feed, table) in cache.tables().filter(|(feed, table)| !kept_feeds.contains(feed) && !table.is_demanded()) {
            if self.released.remove(&feed) || is_sure {
                info!("{}: no longer recorded, because nothing asks for it", table.spec);
                self.journal.log(Record::FeedDropped { feed });
            }
        }
    }
}
