//! Which moment of a manager's feeds a read sees, and what the engine is told of it.

use std::sync::Arc;

use warmlog_engine::cache::{Cache, Cached, Table};
use warmlog_engine::controller::Reads;
use warmlog_runtime::{Binding, Bound, BoundFeeds, Source};
use warmlog_store::Key;
use warmlog_store::record::{CacheId, FeedId, Read};

use super::CacheError;
use super::lookup::Lookup;
use crate::scope::Link;

#[derive(Clone)]
pub(crate) struct Recorded {
    pub(super) link: Link,
    binding: Binding,
    id: CacheId,
    /// What the engine calls the resource while the server does not serve it.
    resource: Arc<str>,
}

impl Recorded {
    /// With no source, the manager will not start.
    pub(crate) fn new(link: Link, binding: Binding, source: Option<&Source>) -> Self {
        let resource = source.map(|source| source.resource.to_string()).unwrap_or_default().into();
        Self { link, binding, id: source.map_or(CacheId(0), Source::cache_id), resource }
    }

    /// The feeds that can have objects of the lookup's namespace. It needs no others.
    pub(super) fn tables(&self, lookup: &Lookup<'_>) -> Result<Vec<Arc<Table>>, CacheError> {
        let scope = self.link.view();
        let bound = match self.binding.get() {
            Bound::To(bound) => bound,
            Bound::Removed => return Err(CacheError::Removed),
            Bound::Awaited => return Err(self.awaited(scope.map(|(_, reads)| reads))),
        };
        match scope {
            Some((view, reads)) => {
                let namespace = lookup.namespace.filter(|_| bound.is_namespaced);
                reads.follow(|| Read {
                    cache: self.id,
                    namespace: namespace.map(Into::into),
                    members: lookup.members(),
                });
                self.tables_in(&view, &reads, &bound, namespace)
            }
            None => self.newest_tables(&bound, lookup.namespace).ok_or(CacheError::NotReady),
        }
    }

    pub(super) fn note_bodies(&self, found: &[Cached]) {
        let ticket = self.link.ticket();
        for cached in found {
            self.link.note_if_bare(cached);
            ticket.iter().for_each(|ticket| ticket.secrets.note(cached));
        }
    }

    pub(super) fn note_failure(&self) {
        self.link.view().inspect(|(_, reads)| reads.note_failure());
    }

    fn awaited(&self, reads: Option<Reads>) -> CacheError {
        if let Some(reads) = reads {
            reads.note_unserved(&self.resource);
            let plural = self.resource.split('.').next().unwrap_or_default();
            self.link.note_unrecorded(|| format!("it reads a cache of {plural} that the recording has no feed for"));
        }
        CacheError::NotReady
    }

    fn tables_in(
        &self,
        view: &Cache,
        reads: &Reads,
        bound: &BoundFeeds,
        namespace: Option<&str>,
    ) -> Result<Vec<Arc<Table>>, CacheError> {
        // A mapping function has no effects, so it may read on. It is called again.
        let may_read = |feed: &FeedId| reads.admit(*feed) || self.link.ticket().is_none();
        let table =
            |feed: FeedId| may_read(&feed).then(|| view.0.get(&feed).cloned()).flatten().ok_or(CacheError::NotReady);
        if bound.scope.map(table).transpose()?.is_some_and(|selected| has_lost(bound, &selected, namespace)) {
            // It would find nothing where its own moment has objects, so it is cut off, and runs again at once.
            reads.note_unserved(&self.resource);
            return Err(CacheError::NotReady);
        }
        bound.feeds.covering(namespace).into_iter().map(table).collect()
    }

    fn newest_tables(&self, bound: &BoundFeeds, namespace: Option<&str>) -> Option<Vec<Arc<Table>>> {
        let handle = self.link.handle().filter(|handle| !handle.has_stopped())?;
        let view = handle.view();
        bound.scope.map_or(Some(()), |scope| view.table(scope).map(drop))?;
        // A namespace that comes later, or that fails, is left out until it has been listed.
        let may_lack_some = bound.scope.is_some() && namespace.is_none() && handle.is_ready();
        let is_awaited = |feed: &FeedId| Some(*feed) <= bound.newest_at_first && !view.failing.contains(feed);
        let is_new = |feed: &FeedId| {
            may_lack_some && !is_awaited(feed) && view.partial(*feed).is_none_or(|table| table.schema().is_none())
        };
        let feeds = bound.feeds.covering(namespace).into_iter().filter(|feed| !is_new(feed));
        feeds.map(|feed| view.whole.get(&feed).cloned()).collect()
    }
}

/// Whether `namespace`, or with `None` any, has left the scope since the moment of `selected`.
fn has_lost(bound: &BoundFeeds, selected: &Table, namespace: Option<&str>) -> bool {
    let has_left = |name: &str| bound.feeds.feed_of(Some(name)).is_none();
    match namespace {
        Some(name) => has_left(name) && selected.get(&Key::new(None, name)).is_some(),
        None => selected.objects().any(|namespace| has_left(namespace.envelope.key.name())),
    }
}
