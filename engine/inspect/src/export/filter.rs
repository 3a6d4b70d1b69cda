//! What of each record goes into an archive.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use warmlog_engine::cache::Cached;
use warmlog_engine::feed::Samples;
use warmlog_store::record::*;
use warmlog_store::{Body, Dictionaries, Key, Packer, Record};

use super::scrub::Scrub;

pub(super) struct RecordFilter {
    resources: Option<Vec<Resource>>,
    namespaces: Vec<String>,
    /// Those of them in which no object has been seen yet.
    empty_namespaces: Vec<String>,
    scrub: Scrub,
    feeds: HashMap<FeedId, Feed>,
    controllers: HashSet<ControllerId>,
    packer: Packer,
}

#[derive(Default)]
struct Feed {
    spec: Arc<FeedSpec>,
    read_with: Dictionaries,
    packed_with: Dictionaries,
    samples: Samples,
}

impl RecordFilter {
    pub(super) fn new(resources: Option<Vec<Resource>>, namespaces: Vec<String>, scrub: Scrub) -> Self {
        Self {
            resources,
            empty_namespaces: namespaces.clone(),
            namespaces,
            scrub,
            feeds: HashMap::new(),
            controllers: HashSet::new(),
            packer: Packer::default(),
        }
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let empty = self.empty_namespaces.iter().map(|namespace| format!("has no object in namespace {namespace}"));
        empty.chain(self.scrub.notes())
    }

    pub(super) fn reset(&mut self) {
        self.feeds.clear();
        self.controllers.clear();
    }

    /// A dictionary is made of pieces of objects, so one that was trained on what is left out must go too.
    fn repacks(&self) -> bool {
        self.scrub.is_active() || !self.namespaces.is_empty()
    }

    /// Adds to `out` what stands for `record` in the archive.
    pub(super) fn pass(&mut self, record: Record, out: &mut Vec<Record>) -> io::Result<()> {
        use Record::*;
        let kept = match record {
            // A manifest is a user's text, and its URLs may hold a token.
            DocumentSeen { path, body } if path.starts_with(Exchange::HOOK) && self.scrub.is_active() => {
                self.scrubbed(&body)?.map(|body| DocumentSeen { path, body: Arc::new(body) })
            }
            Started { .. }
            | Stopped {}
            | EpochBegan { .. }
            | ClusterSeen { .. }
            | DocumentSeen { .. }
            | ClientConfigured { .. }
            | RoleChanged { .. }
            | PartSaved { .. }
            | PartDropped { .. }
            | ClockSetBack { .. } => Some(record),
            // Their backlogs are copies of objects, and no question reads them.
            ListenerAttached { .. }
            | ListenerRescoped { .. }
            | ListenerDropped { .. }
            | ListenerReset { .. }
            | ListenerAdvanced { .. }
            | ListenerSaved { .. }
            | PairSaved { .. } => None,
            // No sensitive body is ever exported.
            BodyFetched { .. } => None,
            ClientWrote { ref write } => {
                let is_kept = |resource: &Resource| resource.group == write.group && resource.plural == write.plural;
                (self.resources.as_ref().is_none_or(|kept| kept.iter().any(is_kept))
                    && self.covers(write.namespace.as_deref()))
                .then_some(record)
            }
            FeedDefined { feed, spec } => self.define(feed, spec),
            FeedDropped { feed }
            | DictionaryTrained { feed, .. }
            | ListStarted { feed, .. }
            | RepairStarted { feed, .. }
            | RefreshStarted { feed, .. }
            | Refreshed { feed, .. }
            | Doubted { feed, .. }
            | Transferred { feed, .. }
            | TrafficSaved { feed, .. }
            | Listed { feed, .. }
            | Resumed { feed }
            | Bookmark { feed, .. }
            | Put { feed, .. }
            | Removed { feed, .. }
            | FeedSaved { feed, .. }
            | IndexesDefined { feed, .. }
            | Indexed { feed, .. }
            | WritesPending { feed, .. }
            | ListAsked { feed }
            | NamespacesSelected { feed, .. }
            | FeedDemanded { feed, .. } => self.pass_of_feed(feed, record, out)?,
            ControllerAttached { controller, ref spec } | ControllerRescoped { controller, ref spec } => {
                // A controller whose last namespace has left has no feed to go by.
                let is_kept = spec.primary.iter().any(|feed| self.feeds.contains_key(feed))
                    || (spec.primary.is_empty() && self.resources.is_none())
                    || (matches!(record, ControllerRescoped { .. }) && self.controllers.contains(&controller));
                self.controllers.extend(is_kept.then_some(controller));
                is_kept.then_some(record)
            }
            ControllerDropped { controller }
            | Swept { controller, .. }
            | NamespaceSwept { controller, .. }
            | MappingsDeferred { controller, .. }
            | ReadsFollowed { controller, .. }
            | SweepOwed { controller, .. }
            | ControllerPaused { controller, .. }
            | Shed { controller, .. }
            | ControllerSaved { controller, .. } => self.controllers.contains(&controller).then_some(record),
            RemovalQueued { controller, removal } if self.runs(controller, &removal.object.envelope.key) => {
                Some(RemovalQueued { controller, removal: self.removal(removal)? })
            }
            Triggered { controller, ref key, .. }
            | AttemptStarted { controller, ref key, .. }
            | AttemptEnded { controller, ref key, .. }
            | KeySaved { controller, ref key, .. }
            | ReadSetSaved { controller, ref key, .. }
            | Requested { controller, ref key, .. }
            | RetryAsked { controller, ref key }
            | Revised { controller, ref key }
            | AttemptWaited { controller, ref key, .. }
            | LeftScope { controller, ref key }
                if self.runs(controller, key) =>
            {
                Some(self.pass_of_key(record)?)
            }
            RemovalQueued { .. }
            | Triggered { .. }
            | AttemptStarted { .. }
            | AttemptEnded { .. }
            | KeySaved { .. }
            | ReadSetSaved { .. }
            | Requested { .. }
            | RetryAsked { .. }
            | Revised { .. }
            | AttemptWaited { .. }
            | LeftScope { .. } => None,
        };
        out.extend(kept);
        Ok(())
    }

    fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespaces.is_empty()
            || namespace.is_none_or(|namespace| self.namespaces.iter().any(|kept| kept == namespace))
    }

    fn runs(&self, controller: ControllerId, key: &Key) -> bool {
        self.controllers.contains(&controller) && self.covers(key.namespace())
    }

    fn define(&mut self, feed: FeedId, spec: Arc<FeedSpec>) -> Option<Record> {
        let is_named =
            self.resources.as_ref().is_none_or(|kept| kept.iter().any(|kept| kept.is_same_as(&spec.resource)));
        (is_named && self.covers(spec.namespace.as_deref())).then_some(())?;
        self.feeds.entry(feed).or_default().spec = spec.clone();
        let encoding = self.scrub.encoding_of(feed, &spec);
        Some(Record::FeedDefined { feed, spec: Arc::new(FeedSpec { encoding, ..FeedSpec::clone(&spec) }) })
    }

    fn pass_of_feed(&mut self, id: FeedId, mut record: Record, out: &mut Vec<Record>) -> io::Result<Option<Record>> {
        let repacks = self.repacks();
        let redacts = self.scrub.blanks_paths();
        let Some(feed) = self.feeds.get_mut(&id) else { return Ok(None) };
        match &mut record {
            Record::DictionaryTrained { dictionary, .. } if repacks => {
                feed.read_with.push(dictionary.clone());
                return Ok(None);
            }
            // Index values are read from bodies. A replay works them out again.
            Record::IndexesDefined { .. } | Record::Indexed { .. } if redacts => return Ok(None),
            Record::FeedSaved { progress, .. } if redacts => progress.indexes.clear(),
            Record::Put { object, .. } | Record::Removed { object, .. } if repacks => {
                let cached =
                    Cached { object: object.clone(), feed: feed.spec.clone(), dictionaries: feed.read_with.clone() };
                if !self.covers(object.envelope.key.namespace()) {
                    return Ok(None);
                }
                self.empty_namespaces.retain(|empty| Some(empty.as_str()) != object.envelope.key.namespace());
                let (mut rewritten, bytes) = self.scrub.object(&cached, self.scrub.encoding_of(id, &cached.feed))?;
                if let (Some(bytes), Some(feed)) = (bytes, self.feeds.get_mut(&id)) {
                    if let Some(dictionary) = feed.samples.add([bytes.as_slice()].into_iter()).map(Arc::new) {
                        feed.packed_with.push(dictionary.clone());
                        out.push(Record::DictionaryTrained { feed: id, dictionary });
                    }
                    rewritten.body = self.packer.pack(&feed.packed_with, &bytes)?;
                }
                *object = Arc::new(rewritten);
            }
            Record::NamespacesSelected { namespaces, .. } => {
                *namespaces = namespaces.iter().filter(|namespace| self.covers(Some(namespace))).cloned().collect()
            }
            Record::Indexed { key, .. } if !self.covers(key.namespace()) => return Ok(None),
            Record::Indexed { values, .. } => *values = self.scrub.index_values(values),
            _ => {}
        }
        Ok(Some(record))
    }

    fn removal(&mut self, removal: Removal) -> io::Result<Removal> {
        if !self.scrub.is_active() {
            return Ok(removal);
        }
        let cached = Cached { object: removal.object, feed: removal.feed, dictionaries: Dictionaries::default() };
        let encoding = if self.scrub.would_change(&cached) { Encoding::Json } else { cached.feed.encoding };
        let (mut object, bytes) = self.scrub.object(&cached, encoding)?;
        if let Some(bytes) = bytes {
            object.body = self.packer.pack(&Dictionaries::default(), &bytes)?;
        }
        Ok(Removal { feed: Arc::new(FeedSpec { encoding, ..FeedSpec::clone(&cached.feed) }), object: Arc::new(object) })
    }

    fn scrubbed(&mut self, body: &Body) -> io::Result<Option<Body>> {
        let bytes = Dictionaries::default().unpack(body).map_err(io::Error::other)?;
        let scrubbed = bytes.and_then(|bytes| self.scrub.body(bytes));
        scrubbed.map(|bytes| self.packer.pack(&Dictionaries::default(), &bytes)).transpose()
    }

    fn pass_of_key(&mut self, mut record: Record) -> io::Result<Record> {
        match &mut record {
            Record::AttemptEnded { outcome: Outcome::Failed { error, .. }, .. } => *error = self.scrub.error(error),
            Record::KeySaved { work, .. } => {
                for (removal, _) in &mut work.removals {
                    *removal = self.removal(removal.clone())?;
                }
                let jobs = work.removals.iter_mut().map(|(_, job)| job).chain([&mut work.live]);
                jobs.flat_map(|job| &mut job.last_error).for_each(|error| *error = self.scrub.error(error).into());
            }
            Record::ReadSetSaved { reads, .. } if self.scrub.is_active() => *reads = self.scrub.reads(reads),
            Record::Requested { exchange, .. } if self.scrub.is_active() => {
                for body in [&mut exchange.request, &mut exchange.reply] {
                    *body = body.take().map(|body| self.scrubbed(&body)).transpose()?.flatten();
                }
                self.scrub.text(&mut exchange.url);
            }
            _ => {}
        }
        Ok(record)
    }
}
