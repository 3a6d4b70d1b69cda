//! From a change to the keys that it makes due.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::warn;
use warmlog_store::record::{Cause, FeedId, Removal, Resource};
use warmlog_store::{Body, Dictionaries, Envelope, Key, Object, Packer, Position, Record};

use super::Controller;
use crate::cache::Cached;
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

impl Controller {
    pub(crate) fn route(&self, change: &Change, journal: &mut Journal) {
        let (controller, spec) = (self.id, &self.definition.spec);
        if spec.primary.contains(&change.feed) {
            if !change.removed {
                let key = change.new.envelope().key.clone();
                journal.log(Record::Triggered { controller, key, cause: Cause::Itself(change.position) });
            } else if spec.removals {
                journal.log(Record::RemovalQueued { controller, removal: removal(&change.new) });
            }
        }
        if spec.owned.contains(&change.feed) {
            for key in self.owners(change, journal) {
                journal.log(Record::Triggered { controller, key, cause: Cause::Owned(change.position) });
            }
        }
    }

    /// The owners before and after the change that are in the cache.
    fn owners(&self, change: &Change, journal: &Journal) -> BTreeSet<Key> {
        let (cache, primary) = (&journal.state.cache, &self.definition.spec.primary);
        let Some(table) = cache.tables_of(primary).next() else { return BTreeSet::new() };
        let states = change.old.iter().chain([&change.new]);
        let named = states.flat_map(|child| owner_keys(child.envelope(), &table.spec.resource));
        named.filter(|key| cache.find(primary, key).is_some()).collect()
    }
}

/// The child's owners of this group and kind, whatever the version.
fn owner_keys(child: &Envelope, resource: &Resource) -> impl Iterator<Item = Key> {
    let namespace = child.key.namespace().filter(|_| resource.namespaced);
    child.owners.iter().filter(|owner| owner.kind == resource.kind).filter_map(move |owner| {
        let Some(group) = group_of(&owner.api_version) else {
            warn!(
                "{:?} names an owner whose apiVersion {:?} does not parse; skipping it",
                child.key, owner.api_version
            );
            return None;
        };
        (group == resource.group).then(|| Key::new(namespace, &owner.name))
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
    Removal { feed: last.feed.clone(), object: Arc::new(Object { envelope: last.envelope().clone(), body }) }
}
