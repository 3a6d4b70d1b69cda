//! The fold of the log: the cache and every queue. Nothing else changes them, live or in a restore.

mod controller;
mod journal;
mod listener;
mod queue;
mod seed;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use warmlog_apimachinery::Selector;
use warmlog_store::record::*;
use warmlog_store::{Body, Fold, Object, Record, Stamp, Text};

use crate::cache::{Cache, EventType, Table};

pub use controller::ControllerState;
pub(crate) use controller::as_kept_by;
pub use journal::Journal;
pub use listener::ListenerState;
pub(crate) use queue::{ASKED_HERE, cut_off, differing_keys};
pub use queue::{Queue, next_job, places};

/// A smaller step back is the clock being trimmed, and not worth a record.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);

/// All that the log says, as of one position. Cloning is cheap.
#[derive(Clone, Default)]
pub struct State {
    pub last: Stamp,
    pub cluster: ClusterIdentity,
    /// Discovery and OpenAPI documents, by path.
    pub documents: OrdMap<Text, Arc<Body>>,
    pub client_namespace: Text,
    pub role: Role,
    pub cache: Cache,
    pub controllers: OrdMap<ControllerId, ControllerState>,
    pub listeners: OrdMap<Text, ListenerState>,
    /// For each feed of Namespaces that selects, those that the run covers. The feed may be ahead of it.
    pub scopes: OrdMap<FeedId, Arc<[Text]>>,
    pub parts: OrdMap<Text, PartSpec>,
    /// Whether records were lost since the snapshot that this was restored from. They may have defined whole feeds.
    pub has_lost_records: bool,
}

impl Fold for State {
    fn apply(&mut self, stamp: Stamp, record: Record) {
        let before = std::mem::replace(&mut self.last, stamp);
        match record {
            Record::Started { .. } => self.start(stamp),
            Record::Stopped {} => {}
            Record::EpochBegan { cause } => self.begin_epoch(&cause, before.time.since(stamp.time)),
            Record::ClusterSeen { cluster } => self.observe_cluster(cluster),
            Record::DocumentSeen { path, body } => drop(self.documents.insert(path, body)),
            Record::ClientConfigured { namespace } => self.client_namespace = namespace,

            Record::FeedDefined { feed, spec } => self.define_feed(feed, spec),
            Record::FeedDropped { feed } => {
                self.cache.0.remove(&feed);
                self.scopes.remove(&feed);
            }
            Record::NamespacesSelected { feed, namespaces } => drop(self.scopes.insert(feed, namespaces)),
            Record::DictionaryTrained { feed, dictionary } => {
                self.table(feed, |table| table.dictionaries.push(dictionary))
            }
            Record::ListStarted { feed, reason } => self.table(feed, |table| table.start_list(reason)),
            Record::RepairStarted { feed, reason } => self.table(feed, |table| table.start_repair(reason)),
            Record::RefreshStarted { feed, reason } => self.table(feed, |table| table.count_list(reason)),
            Record::Refreshed { feed, schema, has_changed } => {
                self.table(feed, |table| table.end_refresh(schema, has_changed))
            }
            Record::Doubted { feed, doubts } => self.table(feed, |table| table.doubts = doubts),
            Record::Transferred { feed, transfer, bytes } => {
                self.table(feed, |table| table.count_transfer(transfer, bytes))
            }
            Record::TrafficSaved { feed, traffic } => self.table(feed, |table| table.traffic = traffic),
            Record::BodyFetched { feed, object } => self.table(feed, |table| drop(table.put(object))),
            Record::Listed { feed, cursor, schema } => self.end_list(feed, cursor, schema),
            Record::Resumed { feed } => {
                self.table(feed, |table| table.progress.resumes = table.progress.resumes.saturating_add(1))
            }
            Record::Bookmark { feed, cursor } => self.table(feed, |table| table.progress.cursor = Some(cursor)),
            Record::Put { feed, object } => self.put(feed, object, stamp),
            Record::Removed { feed, object } => self.remove(feed, object, stamp),
            Record::IndexesDefined { feed, indexes } => self.table(feed, |table| table.progress.indexes = indexes),
            Record::Indexed { feed, key, values } => self.table(feed, |table| table.reindex(&key, values)),
            Record::WritesPending { feed, pending } => {
                self.table(feed, |table| table.progress.writes_pending = pending)
            }
            Record::FeedDemanded { feed, demanded } => self.table(feed, |table| table.set_demanded(demanded)),
            Record::ListAsked { feed } => self.table(feed, |table| table.owes_list = true),
            Record::FeedSaved { feed, progress } => self.table(feed, |table| {
                table.progress = progress;
                table.build_index();
            }),

            Record::ControllerAttached { controller, spec } => self.attach(controller, spec),
            Record::ControllerRescoped { controller, spec } => {
                self.controllers.entry(controller).or_default().redefine(spec, &self.cache)
            }
            Record::ReadsFollowed { controller, caches } => {
                let has_parts = !self.parts.is_empty();
                self.controller(controller, |found| found.follow(caches, has_parts))
            }
            Record::ReadSetSaved { controller, key, reads } => {
                self.controller(controller, |found| found.save_reads(key, reads))
            }
            Record::ControllerDropped { controller } => drop(self.controllers.remove(&controller)),
            Record::Triggered { controller, key, .. } if matches!(self.role, Role::StoodBy { .. }) => {
                self.queue(controller, |queue| queue.note_latest_change(&key, stamp))
            }
            Record::Triggered { controller, key, .. } => {
                self.queue(controller, |queue| queue.trigger(&key, Lane::Change, stamp))
            }
            Record::RemovalQueued { controller, removal } => {
                self.queue(controller, |queue| queue.add_removal(removal, stamp))
            }
            Record::Swept { controller, .. } => self.sweep(controller, stamp),
            Record::AttemptStarted { controller, key, lane } => {
                self.queue(controller, |queue| queue.start(&key, lane, stamp))
            }
            Record::AttemptEnded { controller, key, outcome } => {
                self.queue(controller, |queue| queue.end(&key, outcome))
            }
            Record::ClockSetBack { by } => self.set_clock_back(by),
            Record::ControllerSaved { controller, progress } => {
                self.controller(controller, |found| found.progress = progress)
            }
            Record::KeySaved { controller, key, work } => {
                self.queue(controller, |queue| queue.update(&key, |slot| *slot = work))
            }
            Record::SweepOwed { controller, reason } => self.controller(controller, |found| found.owe_sweep(reason)),
            Record::NamespaceSwept { controller, namespace } => self.sweep_namespace(controller, &namespace, stamp),
            Record::MappingsDeferred { controller, deferred } => {
                self.controller(controller, |found| found.defers_mappings = deferred)
            }
            Record::RetryAsked { controller, key } | Record::Revised { controller, key } => {
                self.queue(controller, |queue| queue.end_wait(&key, stamp))
            }
            Record::ControllerPaused { controller, paused } => {
                self.controller(controller, |found| found.paused = paused)
            }
            Record::RoleChanged { role, took_over } => self.change_role(role, took_over),
            Record::Shed { controller, changes, removals } => {
                self.queue(controller, |queue| queue.shed(changes, removals))
            }
            Record::Requested { .. }
            | Record::AttemptWaited { .. }
            | Record::LeftScope { .. }
            | Record::ClientWrote { .. } => {}

            Record::ListenerAttached { listener, spec } => self.listeners.entry(listener).or_default().attach(spec),
            Record::ListenerRescoped { listener, spec } => {
                self.listeners.entry(listener).or_default().rescope(spec, &self.cache, stamp.position)
            }
            Record::ListenerDropped { listener } => drop(self.listeners.remove(&listener)),
            Record::ListenerReset { listener } => self.listener(&listener, |found| found.reset(stamp.position)),
            Record::ListenerAdvanced { listener, position } => {
                self.listener(&listener, |found| found.advance(position))
            }
            Record::ListenerSaved { listener, phase } => self.listener(&listener, |found| found.enter(phase)),
            Record::PairSaved { listener, pair } => self.listener(&listener, |found| found.backlog.push_back(pair)),

            Record::PartSaved { part, spec } => drop(self.parts.insert(part, spec)),
            Record::PartDropped { part } => drop(self.parts.remove(&part)),
        }
    }

    fn snapshot(&self) -> impl Iterator<Item = Record> {
        let feeds = self.cache.tables().flat_map(|(feed, table)| {
            let dictionaries = table.dictionaries.as_slice().iter().cloned();
            [Record::FeedDefined { feed, spec: table.spec.clone() }]
                .into_iter()
                .chain(dictionaries.map(move |dictionary| Record::DictionaryTrained { feed, dictionary }))
                .chain(table.objects().map(move |object| Record::Put { feed, object: object.clone() }))
                .chain([Record::FeedSaved { feed, progress: table.progress.clone() }])
                .chain([Record::TrafficSaved { feed, traffic: table.traffic.clone() }])
                .chain((table.doubts != Doubts::default()).then_some(Record::Doubted { feed, doubts: table.doubts }))
                .chain(table.owes_list.then_some(Record::ListAsked { feed }))
        });
        let scopes =
            self.scopes.iter().map(|(&feed, all)| Record::NamespacesSelected { feed, namespaces: all.clone() });
        let controllers = self.controllers.iter().flat_map(|(&controller, stored)| stored.snapshot(controller));
        let parts = self.parts.iter().map(|(part, spec)| Record::PartSaved { part: part.clone(), spec: spec.clone() });
        let listeners = self.listeners.iter().flat_map(|(name, ListenerState { spec, phase, backlog })| {
            let attached = Record::ListenerAttached { listener: name.clone(), spec: spec.clone() };
            let pairs = backlog.iter().map(|pair| Record::PairSaved { listener: name.clone(), pair: pair.clone() });
            [attached, Record::ListenerSaved { listener: name.clone(), phase: *phase }].into_iter().chain(pairs)
        });
        let documents =
            self.documents.iter().map(|(path, body)| Record::DocumentSeen { path: path.clone(), body: body.clone() });
        [
            Record::ClusterSeen { cluster: self.cluster.clone() },
            Record::ClientConfigured { namespace: self.client_namespace.clone() },
        ]
        .into_iter()
        .chain((self.role != Role::Alone).then(|| Record::RoleChanged { role: self.role.clone(), took_over: false }))
        .chain(documents)
        .chain(feeds)
        .chain(scopes)
        .chain(controllers)
        .chain(listeners)
        .chain(parts)
    }
}

impl State {
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Whether or not those take part in this run.
    pub(crate) fn feeds_of_controllers(&self) -> BTreeSet<FeedId> {
        self.controllers.values().flat_map(ControllerState::routed_feeds).collect()
    }

    /// This run may have no lease. If it has, it will see the leader again.
    fn start(&mut self, stamp: Stamp) {
        self.each_controller(|controller| _ = controller.progress.left.get_or_insert(stamp));
        each(&mut self.parts, |part| _ = part.absent_since.get_or_insert(stamp.time));
        if matches!(self.role, Role::StoodBy { .. }) {
            self.role = Role::Alone;
        }
    }

    fn set_clock_back(&mut self, by: Duration) {
        self.each_controller(|controller| {
            controller.queue.set_back(by);
            controller.progress.last_sweep = controller.progress.last_sweep - by;
        });
    }

    /// The store writes this record before the engine starts, which then cannot see that the clock went back.
    fn begin_epoch(&mut self, cause: &EpochCause, clock_went_back: Duration) {
        if clock_went_back > CLOCK_TOLERANCE {
            self.set_clock_back(clock_went_back);
        }
        self.each_controller(|controller| controller.owe_sweep(SweepReason::MissedRecords));
        each(&mut self.listeners, ListenerState::overtake);
        // The records that were lost may have told of writes.
        if matches!(cause, EpochCause::Damage(_) | EpochCause::PowerLoss | EpochCause::Outage) {
            self.has_lost_records = true;
            for feed in self.feeds_of_controllers() {
                self.table(feed, |table| table.progress.writes_pending = true);
            }
        }
    }

    fn change_role(&mut self, role: Role, took_over: bool) {
        self.role = role;
        if took_over {
            self.each_controller(|controller| controller.progress.owed_sweep = Some(SweepReason::TookOver));
        }
    }

    fn observe_cluster(&mut self, cluster: ClusterIdentity) {
        if self.cluster.differs_from(&cluster) {
            self.documents.clear();
            each(&mut self.cache.0, |table| Arc::make_mut(table).forget_cluster());
            each(&mut self.listeners, ListenerState::overtake);
            self.each_controller(ControllerState::forget_keys);
        }
        self.cluster = cluster;
    }

    /// A feed that becomes sensitive loses its bodies, wherever the state has them.
    fn define_feed(&mut self, feed: FeedId, spec: Arc<FeedSpec>) {
        if spec.sensitive && self.cache.table(feed).is_some_and(|table| !table.spec.sensitive) {
            self.table(feed, Table::drop_bodies);
            each(&mut self.listeners, |listener| listener.forget_changes_of(feed));
            let is_of_it = |removal: &Removal| removal.feed.resource.is_same_as(&spec.resource);
            let keep =
                |removal: &Removal| Some(if is_of_it(removal) { as_kept_by(&spec, removal) } else { removal.clone() });
            self.each_controller(|controller| {
                controller.queue.retain(|_| true, keep);
                controller.forget_index_values(feed);
            });
        }
        Arc::make_mut(self.cache.0.entry(feed).or_default()).spec = spec;
    }

    /// A feed's first list triggers nothing, so whoever reads the feed is owed a sweep.
    fn end_list(&mut self, feed: FeedId, cursor: warmlog_store::ResourceVersion, schema: Schema) {
        let Some(table) = self.cache.table_mut(feed) else { return };
        table.progress.unchanged_since = cursor.number();
        table.progress.cursor = Some(cursor);
        table.owes_list = false;
        table.build_index();
        if table.progress.schema.replace(schema).is_none() {
            self.each_controller(|controller| {
                if controller.spec.feeds().any(|read| read == feed) {
                    controller.progress.owed_sweep = Some(SweepReason::New);
                }
            });
        }
    }

    fn put(&mut self, feed: FeedId, mut object: Arc<Object>, stamp: Stamp) {
        let Some(table) = self.cache.table_mut(feed) else { return };
        // Only one that was read from the disk has no other holder. A feed has seen to the rest.
        if let Some(restored) = Arc::get_mut(&mut object) {
            table.share_metadata(&mut restored.envelope);
        }
        let old = table.put(object.clone());
        match &old {
            // A new default is no event, and leaves the cursor where it is.
            Some(old) if old.envelope.version == object.envelope.version => table.progress.last_change = stamp.position,
            Some(_) => table.note_change(EventType::Modified, &object, stamp),
            None => table.note_change(EventType::Added, &object, stamp),
        }
        let pair = Pair { position: stamp.position, feed, old, new: Some(object) };
        each(&mut self.listeners, |listener| listener.push(&pair));
    }

    fn remove(&mut self, feed: FeedId, object: Arc<Object>, stamp: Stamp) {
        self.table(feed, |table| {
            table.note_change(EventType::Deleted, &object, stamp);
            table.remove(&object.envelope.key);
        });
        let pair = Pair { position: stamp.position, feed, old: Some(object.clone()), new: None };
        each(&mut self.listeners, |listener| listener.push(&pair));
        self.each_controller(|controller| {
            if controller.spec.primary.contains(&feed) {
                controller.queue.forget_live(&object.envelope.key);
                controller.read_sets.remove(&object.envelope.key);
            }
        });
    }

    fn attach(&mut self, id: ControllerId, spec: Arc<ControllerSpec>) {
        let sweep = self.controllers.get(&id).map_or(Some(SweepReason::New), |old| old.sweep_for(&spec, &self.cache));
        let controller = self.controllers.entry(id).or_default();
        self.cache.hand_over(&controller.spec.primary, &spec.primary);
        controller.redefine(spec, &self.cache);
        sweep.into_iter().for_each(|reason| controller.owe_sweep(reason));
    }

    fn sweep(&mut self, id: ControllerId, stamp: Stamp) {
        let Some(ControllerState { spec, progress, queue, .. }) = self.controllers.get_mut(&id) else { return };
        for object in self.cache.tables_of(&spec.primary).flat_map(Table::objects) {
            queue.trigger(&object.envelope.key, Lane::Sweep, stamp);
        }
        progress.owed_sweep = None;
        progress.last_sweep = stamp.time;
    }

    fn sweep_namespace(&mut self, id: ControllerId, namespace: &str, stamp: Stamp) {
        let Some(ControllerState { spec, progress, queue, .. }) = self.controllers.get_mut(&id) else { return };
        let all = Selector::default();
        for object in self.cache.tables_of(&spec.primary).flat_map(|table| table.select(Some(namespace), &all, None)) {
            queue.trigger(&object.envelope().key, Lane::Sweep, stamp);
        }
        progress.owed_sweep = None;
    }

    pub fn table(&mut self, feed: FeedId, change: impl FnOnce(&mut Table)) {
        self.cache.table_mut(feed).map(change);
    }

    fn controller(&mut self, id: ControllerId, change: impl FnOnce(&mut ControllerState)) {
        self.controllers.get_mut(&id).map(change);
    }

    fn queue(&mut self, id: ControllerId, change: impl FnOnce(&mut Queue)) {
        self.controller(id, |controller| change(&mut controller.queue));
    }

    fn each_controller(&mut self, change: impl FnMut(&mut ControllerState)) {
        each(&mut self.controllers, change);
    }

    fn listener(&mut self, name: &Text, change: impl FnOnce(&mut ListenerState)) {
        self.listeners.get_mut(name).map(change);
    }
}

fn each<K: Ord + Clone, V: Clone>(map: &mut OrdMap<K, V>, mut change: impl FnMut(&mut V)) {
    for key in Vec::from_iter(map.keys().cloned()) {
        map.get_mut(&key).map(&mut change);
    }
}
