//! From a change to the keys that it makes due.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::warn;
use warmlog_store::record::{Cause, FeedId, FeedSpec, Removal, Resource, SweepReason};
use warmlog_store::{Body, Dictionaries, Envelope, Key, Object, Packer, Position, Record};

use super::Controller;
use crate::cache::{Cache, Cached, DecodeError, Table};
use crate::guard::guarded;
use crate::journal::Journal;

/// An object before and after one record.
pub(crate) struct Change {
    pub(crate) feed: FeedId,
    pub(crate) position: Position,
    pub(crate) old: Option<Cached>,
    /// For a removal, the last known state.
    pub(crate) new: Cached,
    pub(crate) removed: bool,
}

/// Whether an update, from the first object to the second, is worth an attempt.
pub type Filter = Arc<dyn Fn(&Cached, &Cached) -> Result<bool, DecodeError> + Send + Sync>;

/// The keys that an object bears on, given the cache.
pub type Mapper = Arc<dyn Fn(&Cached, &Cache) -> Result<Vec<Key>, DecodeError> + Send + Sync>;

/// One way from changes to a controller's keys.
#[derive(Clone)]
pub struct Route {
    /// The feeds of one resource.
    pub feeds: Vec<FeedId>,
    /// What its objects are to the controller.
    pub relation: Relation,
    /// Additions and removals always pass.
    pub filter: Option<Filter>,
}

/// What a resource is to a controller.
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
    fn takes(&self, Change { feed, old, new, removed, .. }: &Change) -> bool {
        self.feeds.contains(feed)
            && match (&self.filter, old) {
                (Some(filter), Some(old)) if !removed => guarded("a filter", new, || filter(old, new)).unwrap_or(true),
                _ => true,
            }
    }
}

impl Controller {
    pub(crate) fn route(&self, change: &Change, journal: &mut Journal) {
        let (controller, position) = (self.id, change.position);
        for route in self.definition.routes.iter().filter(|route| route.takes(change)) {
            // A relation that the change ended counts as much as one that it began.
            let states = change.old.iter().chain([&change.new]);
            match &route.relation {
                Relation::Primary if !change.removed => {
                    self.trigger([change.new.envelope().key.clone()], Cause::Itself(position), journal)
                }
                Relation::Primary if self.definition.spec.removals => {
                    _ = journal.log(Record::RemovalQueued { controller, removal: removal(&change.new) })
                }
                Relation::Primary => {}
                Relation::Owned => {
                    let primary = self.primary(journal);
                    let owners = primary.iter().flat_map(|primary| {
                        states.clone().flat_map(|child| owner_keys(child.envelope(), &primary.resource))
                    });
                    self.trigger(owners, Cause::Owned(position), journal);
                }
                Relation::Watched(mapper) => {
                    let cache = &journal.state.cache;
                    let mapped: Vec<_> =
                        states.map(|object| guarded("a mapping function", object, || mapper(object, cache))).collect();
                    // After a restore, sensitive objects are bare envelopes until their feed has listed.
                    let is_bare = |table: &Table| table.spec.sensitive && !table.has_bodies();
                    let was_blind = change.old.as_ref().is_some_and(|old| !old.has_body())
                        || cache.tables_of(&self.definition.reads).any(is_bare);
                    if was_blind || mapped.contains(&None) {
                        self.owe_sweep(SweepReason::MappingFailed, journal);
                    }
                    self.trigger(mapped.into_iter().flatten().flatten(), Cause::Mapped(position), journal);
                }
            }
        }
    }

    /// Makes those of `keys` due that are in the cache. A cluster-scoped resource ignores their namespaces.
    pub(crate) fn trigger(&self, keys: impl IntoIterator<Item = Key>, cause: Cause, journal: &mut Journal) {
        let namespaced = self.primary(journal).is_some_and(|primary| primary.resource.namespaced);
        let scoped = |key: Key| if namespaced { key } else { Key::new(None, key.name()) };
        for key in BTreeSet::from_iter(keys.into_iter().map(scoped)) {
            if journal.state.cache.find(&self.definition.spec.primary, &key).is_some() {
                journal.log(Record::Triggered { controller: self.id, key, cause });
            }
        }
    }

    pub(crate) fn owe_sweep(&self, reason: SweepReason, journal: &mut Journal) {
        if self.state(journal).progress.owed_sweep != Some(reason) {
            journal.log(Record::SweepOwed { controller: self.id, reason });
        }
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

fn removal(last: &Cached) -> Removal {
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
