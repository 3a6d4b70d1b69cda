//! Typed reads of the cache.

use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::{Cached, Indexer, Table};
use warmlog_engine::controller::Reads;
use warmlog_runtime::Binding;
use warmlog_store::{Key, Uid};

use crate::feed::Object;
use crate::scope::Link;

/// The objects of one feed, as kube's `reflector::Store` has them. Cloning is cheap.
///
/// Inside an attempt, every read is of the one moment at which the attempt began. Elsewhere a read is
/// of the newest state. Objects are kept compressed, and each read decodes those that it returns.
pub struct Cache<K: Resource> {
    pub(crate) link: Link,
    pub(crate) feeds: Binding,
    /// What the engine calls the resource while the server does not serve it.
    pub(crate) resource: Arc<str>,
    pub(crate) dyntype: K::DynamicType,
}

/// A custom index of a feed. Cloning is cheap.
pub struct Index<K: Resource> {
    pub(crate) cache: Cache<K>,
    pub(crate) indexer: Indexer,
}

/// A read of the cache failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CacheError {
    /// The feed has not caught up, or the manager is not running. Pass it on: an attempt that meets it is cut off at
    /// its next `await`, has not failed, and runs again when the feed has caught up.
    #[error("the cache has not caught up with the API server")]
    NotReady,
    /// An object does not fit the Rust type. The message names the object and the field.
    #[error("{0}")]
    Decode(String),
    /// A selector has a label or a value that no object can have.
    #[error("bad selector: {0}")]
    Selector(String),
}

impl<K: Object> Cache<K> {
    /// One object.
    pub fn get(&self, key: &ObjectRef<K>) -> Result<Option<Arc<K>>, CacheError> {
        let in_table = |table: &Table| {
            table.get(&Key::new(key.namespace.as_deref().filter(|_| table.spec().resource.namespaced), &key.name))
        };
        Ok(self.decode(self.read(key.namespace.as_deref(), |table| in_table(table).into_iter().collect())?)?.pop())
    }

    /// Every object, in order of namespace and name.
    pub fn state(&self) -> Result<Vec<Arc<K>>, CacheError> {
        self.select(None, &kube::core::Selector::default())
    }

    /// The objects of one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Result<Vec<Arc<K>>, CacheError> {
        self.select(Some(namespace), &kube::core::Selector::default())
    }

    /// The objects that match a label selector, in one namespace or in all.
    pub fn select(&self, namespace: Option<&str>, selector: &kube::core::Selector) -> Result<Vec<Arc<K>>, CacheError> {
        let selector: Selector = crate::feed::parse(&selector.to_string()).map_err(CacheError::Selector)?;
        self.decode(self.read(namespace, |table| table.select(namespace, &selector, None).collect())?)
    }

    /// The objects that name `owner`'s UID among their owners.
    pub fn owned_by(&self, owner: &impl Resource) -> Result<Vec<Arc<K>>, CacheError> {
        let Some(uid) = owner.meta().uid.as_deref().map(Uid::from) else { return Ok(Vec::new()) };
        let namespace = owner.meta().namespace.as_deref();
        self.decode(self.read(namespace, |table| table.owned_by(namespace, &uid).collect())?)
    }

    /// It needs only the feeds that can have objects of `namespace`.
    fn read(&self, namespace: Option<&str>, find: impl Fn(&Table) -> Vec<Cached>) -> Result<Vec<Cached>, CacheError> {
        let is_needed = |table: &Table| namespace.is_none() || table.spec().covers(namespace);
        let mut found = match self.link.view() {
            Some((view, reads)) => self.read_in_scope(&view, &reads, is_needed, find)?,
            None => self.read_newest(is_needed, find).ok_or(CacheError::NotReady)?,
        };
        found.iter().for_each(|cached| self.link.note_if_bare(cached));
        if let Some(ticket) = self.link.ticket() {
            found.iter().for_each(|cached| ticket.secrets.note(cached));
        }
        found.sort_by(|a, b| a.envelope().key.cmp(&b.envelope().key));
        Ok(found)
    }

    fn read_in_scope(
        &self,
        view: &warmlog_engine::cache::Cache,
        reads: &Reads,
        is_needed: impl Fn(&Table) -> bool,
        find: impl Fn(&Table) -> Vec<Cached>,
    ) -> Result<Vec<Cached>, CacheError> {
        let Some(feeds) = self.feeds.get() else {
            reads.note_unserved(&self.resource);
            self.link.note_unrecorded(|| {
                format!("it reads a cache of {} that the recording has no feed for", K::plural(&self.dyntype))
            });
            return Err(CacheError::NotReady);
        };
        let mut found = Vec::new();
        for &feed in feeds.iter().filter(|feed| view.table(**feed).is_none_or(&is_needed)) {
            // A mapping function has no effects, so it may read on. It is called again.
            let may_read = reads.admit(feed) || self.link.ticket().is_none();
            found.extend(find(view.table(feed).filter(|_| may_read).ok_or(CacheError::NotReady)?));
        }
        Ok(found)
    }

    fn read_newest(
        &self,
        is_needed: impl Fn(&Table) -> bool,
        find: impl Fn(&Table) -> Vec<Cached>,
    ) -> Option<Vec<Cached>> {
        let feeds = self.feeds.get()?;
        let view = self.link.handle().filter(|handle| !handle.has_stopped())?.view();
        let mut found = Vec::new();
        for &feed in feeds.iter().filter(|feed| view.partial(**feed).is_none_or(&is_needed)) {
            found.extend(find(view.table(feed)?));
        }
        Some(found)
    }

    fn decode(&self, found: Vec<Cached>) -> Result<Vec<Arc<K>>, CacheError> {
        found.iter().map(|cached| cached.decode().map(Arc::new).map_err(|error| self.failed(error))).collect()
    }

    /// A mapping function may swallow the error, and must lose no trigger by that.
    fn failed(&self, problem: impl fmt::Display) -> CacheError {
        self.link.view().inspect(|(_, reads)| reads.note_failure());
        CacheError::Decode(problem.to_string())
    }
}

impl<K: Object> Index<K> {
    /// The objects under `value`. It fails while the index cannot place some object, which may belong there.
    pub fn get(&self, value: &str) -> Result<Vec<Arc<K>>, CacheError> {
        let found = self.find(value)?;
        let objects = self.cache.decode(found.clone())?;
        match found.iter().find(|object| self.indexer.is_unknown(object)) {
            Some(object) => Err(self.cache.failed(format!("an index function failed on {}", object.envelope().key))),
            None => Ok(objects),
        }
    }

    /// Their keys, for a mapping function to return. It decodes nothing, and includes the objects that the index
    /// cannot place. It is empty where [`get`](Self::get) would say that the cache is not ready.
    pub fn refs(&self, value: &str) -> Vec<ObjectRef<K>> {
        let reference = |cached: Cached| {
            let key = &cached.envelope().key;
            let mut reference = ObjectRef::new_with(key.name(), self.cache.dyntype.clone());
            reference.namespace = key.namespace().map(Into::into);
            reference
        };
        self.find(value).unwrap_or_default().into_iter().map(reference).collect()
    }

    fn find(&self, value: &str) -> Result<Vec<Cached>, CacheError> {
        self.cache.read(None, |table| match self.indexer.id() {
            id if table.has_index(id) => table.indexed(id, value).chain(table.indexed(id, Indexer::UNKNOWN)).collect(),
            // In a replay, the recording may lack the index. An object with no body may be under any value.
            _ => table
                .select(None, &Selector::default(), None)
                .filter(|object| !object.has_body() || self.indexer.finds(object, value))
                .collect(),
        })
    }
}

pub(crate) fn key_of<K: Resource>(reference: &ObjectRef<K>) -> Key {
    Key::new(reference.namespace.as_deref(), &reference.name)
}

impl<K: Object> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self {
            link: self.link.clone(),
            feeds: self.feeds.clone(),
            resource: self.resource.clone(),
            dyntype: self.dyntype.clone(),
        }
    }
}

impl<K: Object> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), indexer: self.indexer.clone() }
    }
}

impl<K: Resource> fmt::Debug for Cache<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({})", K::plural(&self.dyntype))
    }
}

impl<K: Resource> fmt::Debug for Index<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Index({})", K::plural(&self.cache.dyntype))
    }
}
