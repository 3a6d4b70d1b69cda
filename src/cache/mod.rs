//! Typed reads of the cache.

mod given;
mod recorded;

use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::{Cached, Indexer, Table};
use warmlog_store::record::Members;
use warmlog_store::{Key, Uid};

use crate::feed::Object;
pub(crate) use recorded::Recorded;

/// The objects of one feed, as kube's `reflector::Store` has them. Cloning is cheap.
///
/// Inside an attempt, every read is of the one moment at which the attempt began. Elsewhere a read is
/// of the newest state. Objects are kept compressed, and each read decodes those that it returns.
pub struct Cache<K: Resource> {
    objects: Objects,
    dyntype: K::DynamicType,
}

#[derive(Clone)]
enum Objects {
    Recorded(Recorded),
    /// For a unit test.
    Given(Arc<Table>),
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
    /// The cache belongs to a part that the program has [removed](crate::manager::Parts::remove).
    #[error("the cache has been removed")]
    Removed,
}

impl<K: Object> Cache<K> {
    pub(crate) fn recorded(recorded: Recorded, dyntype: K::DynamicType) -> Self {
        Self { objects: Objects::Recorded(recorded), dyntype }
    }

    /// One object.
    pub fn get(&self, key: &ObjectRef<K>) -> Result<Option<Arc<K>>, CacheError> {
        let in_table = |table: &Table| {
            table.get(&Key::new(key.namespace.as_deref().filter(|_| table.spec().resource.namespaced), &key.name))
        };
        let members = || Members::Named(key.name.as_str().into());
        let found = self.read(key.namespace.as_deref(), members, |table| in_table(table).into_iter().collect())?;
        Ok(self.decode(found)?.pop())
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
        self.decode(self.selected(namespace, selector)?)
    }

    /// As [`select`](Self::select), but an object that does not decode fails only itself. It gives the objects that
    /// do, and a [`CacheError::Decode`] for each of the rest.
    pub fn select_decodable(
        &self,
        namespace: Option<&str>,
        selector: &kube::core::Selector,
    ) -> Result<(Vec<Arc<K>>, Vec<CacheError>), CacheError> {
        let (mut objects, mut errors) = (Vec::new(), Vec::new());
        for cached in self.selected(namespace, selector)? {
            match cached.decode() {
                Ok(object) => objects.push(Arc::new(object)),
                Err(error) => errors.push(CacheError::Decode(error.to_string())),
            }
        }
        Ok((objects, errors))
    }

    /// The objects that name `owner`'s UID among their owners.
    pub fn owned_by(&self, owner: &impl Resource) -> Result<Vec<Arc<K>>, CacheError> {
        let Some(uid) = owner.meta().uid.as_deref().map(Uid::from) else { return Ok(Vec::new()) };
        let namespace = owner.meta().namespace.as_deref();
        let members = || Members::OwnedBy(uid.as_str().into());
        self.decode(self.read(namespace, members, |table| table.owned_by(namespace, &uid).collect())?)
    }

    fn selected(&self, namespace: Option<&str>, selector: &kube::core::Selector) -> Result<Vec<Cached>, CacheError> {
        let selector: Selector = crate::feed::parse(&selector.to_string()).map_err(CacheError::Selector)?;
        let members = || {
            if selector == Selector::default() { Members::All } else { Members::Labelled(selector.to_string().into()) }
        };
        self.read(namespace, members, |table| table.select(namespace, &selector, None).collect())
    }

    /// `members` describes what `find` looks for.
    fn read(
        &self,
        namespace: Option<&str>,
        members: impl FnOnce() -> Members,
        find: impl Fn(&Table) -> Vec<Cached>,
    ) -> Result<Vec<Cached>, CacheError> {
        let mut found = match &self.objects {
            Objects::Recorded(recorded) => recorded.read(namespace, members, find)?,
            Objects::Given(table) => find(table),
        };
        found.sort_by(|a, b| a.envelope().key.cmp(&b.envelope().key));
        Ok(found)
    }

    fn decode(&self, found: Vec<Cached>) -> Result<Vec<Arc<K>>, CacheError> {
        found.iter().map(|cached| cached.decode().map(Arc::new).map_err(|error| self.failed(error))).collect()
    }

    /// A mapping function may swallow the error, and must lose no trigger by that.
    fn failed(&self, problem: impl fmt::Display) -> CacheError {
        if let Objects::Recorded(recorded) = &self.objects {
            recorded.note_failure();
        }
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
        let reference = |cached: Cached| reference_to(&cached.envelope().key, self.cache.dyntype.clone());
        self.find(value).unwrap_or_default().into_iter().map(reference).collect()
    }

    fn find(&self, value: &str) -> Result<Vec<Cached>, CacheError> {
        let members = || Members::Indexed(self.indexer.id(), value.into());
        self.cache.read(None, members, |table| match self.indexer.id() {
            id if table.has_index(id) => table.indexed(id, value).chain(table.indexed(id, Indexer::UNKNOWN)).collect(),
            // In a replay, the recording may lack the index. An object with no body may be under any value.
            _ => table
                .select(None, &Selector::default(), None)
                .filter(|object| !object.has_body() || self.indexer.finds(object, value))
                .collect(),
        })
    }
}

pub(crate) fn indexer<K: Object, Values: IntoIterator<Item = String>>(
    name: &str,
    version: u32,
    values: impl Fn(&K) -> Values + Send + Sync + 'static,
) -> Indexer {
    Indexer::new(name, version, move |cached| Ok(values(&cached.decode()?).into_iter().collect()))
}

pub(crate) fn reference_to<K: Object>(key: &Key, dyntype: K::DynamicType) -> ObjectRef<K> {
    let mut reference = ObjectRef::new_with(key.name(), dyntype);
    reference.namespace = key.namespace().map(Into::into);
    reference
}

pub(crate) fn key_of<K: Resource>(reference: &ObjectRef<K>) -> Key {
    Key::new(reference.namespace.as_deref(), &reference.name)
}

impl<K: Object> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self { objects: self.objects.clone(), dyntype: self.dyntype.clone() }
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
