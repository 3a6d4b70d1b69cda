//! From a change to the keys that it makes due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tracing::warn;
use warmlog_store::record::{Cause, ControllerId, FeedId, FeedSpec, Removal, Resource};
use warmlog_store::{Body, Dictionaries, Envelope, Key, Object, Packer, Record, Text};

use super::mapping::Mapping;
use super::{Availability, Controller, Reads};
use crate::cache::{Cache, Cached, DecodeError, guarded};
use crate::feed::{Delta, Router};
use crate::replica::SharedListener;
use crate::state::Journal;

/// Whether an update, from the first object to the second, is worth an attempt.
pub type Filter = Arc<dyn Fn(&Cached, &Cached) -> Result<bool, DecodeError> + Send + Sync>;

/// The keys that an object bears on, given the cache. It notes what it reads of that.
pub type Mapper = Arc<dyn Fn(&Cached, &Cache, &Reads) -> Result<Vec<Key>, DecodeError> + Send + Sync>;

#[derive(Clone)]
pub struct Route {
    pub feeds: Vec<FeedId>,
    pub relation: Relation,
    /// Additions and removals always pass.
    pub filter: Option<Filter>,
}

#[derive(Clone)]
pub enum Relation {
    /// The one that it is for.
    Primary,
    /// One whose objects name their owners.
    Owned,
    /// One that a function maps to keys.
    Watched(Mapper),
}

impl Route {
    /// A filter that fails lets the change through, because a missed attempt is worse than a spare one.
    fn takes(&self, Delta { feed, old, new, removed, .. }: &Delta) -> bool {
        self.feeds.contains(feed)
            && match (&self.filter, old) {
                (Some(filter), Some(old)) if !removed => guarded("a filter", new, || filter(old, new)).unwrap_or(true),
                _ => true,
            }
    }
}

impl Controller {
    pub fn route(&mut self, change: &Delta, available: &Availability, journal: &mut Journal) {
        self.compare_with_triggers(change, &journal.state.cache);
        self.route_along_relations(change, available, journal);
        self.route_to_readers(change, journal);
        self.replication.following.iter_mut().for_each(|following| following.note_change(change, &journal.state.cache));
    }

    fn route_along_relations(&mut self, change: &Delta, available: &Availability, journal: &mut Journal) {
        let routes = self.definition.routes.iter();
        let routes =
            routes.filter(|route| !change.is_from_first_list() || self.reaches_past_sweep(route, change, journal));
        let relations = Vec::from_iter(routes.filter(|route| route.takes(change)).map(|route| route.relation.clone()));
        if !relations.is_empty() {
            self.route_along(relations, change, available, journal);
        }
    }

    pub(super) fn route_along(
        &mut self,
        relations: Vec<Relation>,
        change: &Delta,
        available: &Availability,
        journal: &mut Journal,
    ) {
        let lagging = self.overlaps.expect(change, &journal.state.cache);
        let key = &change.new.envelope().key;
        let itself = change.cause(Cause::Itself);
        for relation in relations {
            match relation {
                Relation::Primary if !change.removed => self.trigger_and_hold([key.clone()], itself, journal),
                Relation::Primary => {
                    self.release(key);
                    if self.definition.spec.removals {
                        journal.log(Record::RemovalQueued { controller: self.id, removal: removal(&change.new) });
                        self.overlaps.hold(key, itself);
                        self.note_removal(change, journal);
                    }
                }
                Relation::Owned => {
                    let primary = self.primary(journal);
                    let owners = primary.iter().flat_map(|primary| {
                        change.states().flat_map(|child| owner_keys(child.envelope(), &primary.resource))
                    });
                    self.trigger_and_hold(owners, change.cause(Cause::Owned), journal);
                }
                Relation::Watched(mapper) => {
                    self.map(Mapping { mapper, change: change.clone(), lagging: lagging.clone() }, available, journal)
                }
            }
        }
    }

    /// Triggers `keys`, and has them wait for the overlapping feeds that are behind.
    pub(super) fn trigger_and_hold(
        &mut self,
        keys: impl IntoIterator<Item = Key>,
        cause: Cause,
        journal: &mut Journal,
    ) {
        for key in self.trigger(keys, cause, journal) {
            self.overlaps.hold(&key, cause);
        }
    }

    /// Makes those of `keys` due that are in the cache, and returns them. A cluster-scoped resource ignores namespaces.
    pub fn trigger(
        &mut self,
        keys: impl IntoIterator<Item = Key>,
        cause: Cause,
        journal: &mut Journal,
    ) -> BTreeSet<Key> {
        let namespaced = self.is_namespaced(journal);
        let scoped = keys.into_iter().map(|key| if namespaced { key } else { Key::new(None, key.name()) });
        let exists = |key: &Key| self.primary.find(key, &journal.state.cache).is_some();
        let keys = BTreeSet::from_iter(scoped.filter(exists));
        for key in &keys {
            journal.log(Record::Triggered { controller: self.id, key: key.clone(), cause });
            self.keep_trigger(key, cause, journal);
            self.release(key);
        }
        keys
    }

    /// The first list of one namespace sweeps only that namespace, and a mapping function can name a key in any.
    fn reaches_past_sweep(&self, route: &Route, change: &Delta, journal: &Journal) -> bool {
        let listed = &change.new.feed.namespace;
        let mut primary = journal.state.cache.tables_of(&self.definition.spec.primary);
        matches!(route.relation, Relation::Watched(_))
            && listed.is_some()
            && !self.owes_sweep(journal)
            && primary.any(|table| table.spec.namespace != *listed)
    }

    pub(super) fn is_namespaced(&self, journal: &Journal) -> bool {
        self.primary(journal).is_some_and(|primary| primary.resource.namespaced)
    }

    fn primary(&self, journal: &Journal) -> Option<Arc<FeedSpec>> {
        journal.state.cache.tables_of(&self.definition.spec.primary).next().map(|table| table.spec.clone())
    }
}

/// The child's owners of this group and kind, whatever the version.
fn owner_keys(child: &Envelope, resource: &Resource) -> impl Iterator<Item = Key> {
    child.owners.iter().filter(|owner| owner.kind == resource.kind).filter_map(move |owner| {
        let Some(group) = group_of(&owner.api_version) else {
            warn!(
                "{:?} names an owner whose apiVersion {:?} does not parse; skipping it",
                child.key, owner.api_version
            );
            return None;
        };
        (group == resource.group).then(|| Key::new(child.key.namespace(), &owner.name))
    })
}

fn group_of(api_version: &str) -> Option<&str> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (!version.is_empty() && !version.contains('/')).then_some(group)
}

pub(super) fn removal(last: &Cached) -> Removal {
    let repacked = || {
        let bytes = last.dictionaries.unpack(&last.object.body).ok()??;
        Packer::default().pack(&Dictionaries::default(), &bytes).ok()
    };
    let body = match &last.object.body {
        // If that fails, the handler is still owed the call, and gets the envelope.
        Body::Packed { dictionary: Some(_), .. } => repacked().unwrap_or(Body::Sensitive(None)),
        body => body.clone(),
    };
    Removal { feed: last.feed.clone(), object: Arc::new(Object::new(last.envelope().clone(), body)) }
}

/// The controllers and shared listeners of a run, as one feed's changes reach them.
pub struct Controllers<'a> {
    pub all: &'a mut BTreeMap<ControllerId, Controller>,
    pub(crate) listeners: &'a mut BTreeMap<Text, SharedListener>,
    /// The controllers of parts that the program has yet to add again.
    pub(crate) absent: Vec<ControllerId>,
    pub available: Availability,
}

impl Router for Controllers<'_> {
    fn route(&mut self, change: &Delta, journal: &mut Journal) {
        self.all.values_mut().for_each(|controller| controller.route(change, &self.available, journal));
        // They sweep for the changes that they miss, and no sweep finds what has gone.
        for &controller in self.absent.iter().filter(|_| change.removed) {
            let spec = &journal.state.controllers[&controller].spec;
            if spec.removals && spec.primary.contains(&change.feed) {
                journal.log(Record::RemovalQueued { controller, removal: removal(&change.new) });
            }
        }
    }

    fn end_list(&mut self, feed: FeedId, listed: Record, journal: &mut Journal) {
        let is_first = journal.state.cache.table(feed).is_some_and(|table| table.progress.schema.is_none());
        let settled = Vec::from_iter(self.all.values_mut().filter(|it| is_first && !it.owes_sweep(journal)));
        journal.log(listed);
        settled.into_iter().for_each(|controller| controller.narrow_sweep_to(feed, journal));
        for controller in self.all.values_mut() {
            if is_first {
                controller.route_first_list_to_readers(feed, journal);
            }
            controller.note_list(feed, journal);
            controller.note_gap(feed, journal);
        }
        for (name, listener) in self.listeners.iter_mut().filter(|(_, listener)| !listener.may_run) {
            if journal.state.listeners.get(name).is_some_and(|stored| stored.spec.feeds.contains(&feed)) {
                listener.start_over(name, journal);
            }
        }
    }

    fn end_refresh(&mut self, feed: FeedId, journal: &mut Journal) {
        self.all.values_mut().for_each(|controller| controller.note_refresh(feed, journal));
    }
}
