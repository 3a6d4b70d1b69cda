//! Typed reads of the cache.

mod given;
mod last_state;
mod lookup;
mod metadata;
mod recorded;

use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use warmlog_engine::cache::{Cached, DecodeError, Indexer, Table};
use warmlog_store::Key;

use crate::feed::Object;
use last_state::LastState;
use lookup::Lookup;
pub use metadata::{Metadata, MetadataCache, Owner};
pub(crate) use recorded::Recorded;

/// The objects of one feed, as kube's `reflector::Store` has them. Cloning is cheap.
///
/// Inside an attempt, every read is of the one moment at which the attempt began. Elsewhere a read is
/// of the newest state. Objects are kept compressed. A read decodes those that it returns, unless they are among
/// [the decoded ones that the manager keeps](crate::Builder::decoded_cache_size).
pub struct Cache<K: Resource> {
    objects: Objects,
    dyntype: K::DynamicType,
    last_state: Arc<LastState<K>>,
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
    fn new(objects: Objects, dyntype: K::DynamicType) -> Self {
        Self { objects, dyntype, last_state: Arc::default() }
    }

    pub(crate) fn recorded(recorded: Recorded, dyntype: K::DynamicType) -> Self {
        Self::new(Objects::Recorded(recorded), dyntype)
    }

    /// One object.
    pub fn get(&self, key: &ObjectRef<K>) -> Result<Option<Arc<K>>, CacheError> {
        Ok(self.read(&Lookup::named(key))?.pop())
    }

    /// Every object, in order of namespace and name.
    pub fn state(&self) -> Result<Vec<Arc<K>>, CacheError> {
        let all = Lookup::all(None);
        let tables = self.tables(&all)?;
        if let Some(objects) = self.last_state.of(&tables) {
            return Ok(objects);
        }
        let objects = self.decode(&self.bodies(&all, &tables))?;
        if let Objects::Recorded(recorded) = &self.objects
            && recorded.link.decoded().could_hold(objects.len())
            && tables.iter().all(|table| !table.spec.sensitive)
        {
            self.last_state.set(&tables, &objects);
        }
        Ok(objects)
    }

    /// The objects of one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Result<Vec<Arc<K>>, CacheError> {
        self.read(&Lookup::all(Some(namespace)))
    }

    /// The objects that match a label selector, in one namespace or in all.
    pub fn select(&self, namespace: Option<&str>, selector: &kube::core::Selector) -> Result<Vec<Arc<K>>, CacheError> {
        self.read(&Lookup::labelled(namespace, selector)?)
    }

    /// As [`select`](Self::select), but an object that does not decode fails only itself. It gives the objects that
    /// do, and a [`CacheError::Decode`] for each of the rest.
    pub fn select_decodable(
        &self,
        namespace: Option<&str>,
        selector: &kube::core::Selector,
    ) -> Result<(Vec<Arc<K>>, Vec<CacheError>), CacheError> {
        let (mut objects, mut errors) = (Vec::new(), Vec::new());
        for decoded in self.decode_each(&self.find(&Lookup::labelled(namespace, selector)?)?) {
            match decoded {
                Ok(object) => objects.push(object),
                Err(error) => errors.push(CacheError::Decode(error.to_string())),
            }
        }
        Ok((objects, errors))
    }

    /// The objects that name `owner`'s UID among their owners.
    pub fn owned_by(&self, owner: &impl Resource) -> Result<Vec<Arc<K>>, CacheError> {
        Lookup::owned_by(owner).map_or(Ok(Vec::new()), |lookup| self.read(&lookup))
    }

    /// The same reads for names, labels, owners and the like, which need no decoding.
    pub fn metadata(&self) -> MetadataCache<'_, K> {
        MetadataCache(self)
    }

    fn read(&self, lookup: &Lookup<'_>) -> Result<Vec<Arc<K>>, CacheError> {
        self.decode(&self.find(lookup)?)
    }

    fn find(&self, lookup: &Lookup<'_>) -> Result<Vec<Cached>, CacheError> {
        Ok(self.bodies(lookup, &self.tables(lookup)?))
    }

    fn tables(&self, lookup: &Lookup<'_>) -> Result<Vec<Arc<Table>>, CacheError> {
        match &self.objects {
            Objects::Recorded(recorded) => recorded.tables(lookup),
            Objects::Given(table) => Ok(vec![table.clone()]),
        }
    }

    /// The objects that match, for a reader who may learn something of their bodies.
    fn bodies(&self, lookup: &Lookup<'_>, tables: &[Arc<Table>]) -> Vec<Cached> {
        let found = lookup.find(tables);
        if let Objects::Recorded(recorded) = &self.objects {
            recorded.note_bodies(&found);
        }
        found
    }

    fn decode(&self, found: &[Cached]) -> Result<Vec<Arc<K>>, CacheError> {
        self.decode_each(found).collect::<Result<_, _>>().map_err(|error| self.failed(error))
    }

    fn decode_each(&self, found: &[Cached]) -> impl Iterator<Item = Result<Arc<K>, DecodeError>> {
        let mut reading = match &self.objects {
            Objects::Recorded(recorded) => Some(recorded.link.decoded().reading(recorded.link.lane())),
            Objects::Given(_) => None,
        };
        found.iter().map(move |cached| match &mut reading {
            Some(reading) => reading.get(cached),
            None => cached.decode().map(Arc::new),
        })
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
        let objects = self.cache.decode(&found)?;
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
        self.cache.find(&Lookup::indexed(&self.indexer, value))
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
        Self { objects: self.objects.clone(), dyntype: self.dyntype.clone(), last_state: self.last_state.clone() }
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
