//! Reads of the metadata that was parsed when each object arrived.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Resource;
use kube::core::Selector;
use kube::runtime::reflector::ObjectRef;
use warmlog_store::{Envelope, Text};

use super::lookup::Lookup;
use super::{Cache, CacheError};
use crate::feed::Object;

/// The reads of a [`Cache`], for metadata alone. They decode nothing, so no object fails them.
///
/// In every other way they are reads of that cache: they show an attempt's moment, wait for the feed, and are followed.
pub struct MetadataCache<'a, K: Resource>(pub(super) &'a Cache<K>);

/// One object's metadata, but for its annotations, `generateName` and managedFields. Cloning is cheap.
#[derive(Clone)]
pub struct Metadata(Arc<warmlog_store::Object>);

/// One entry of `metadata.ownerReferences`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner<'a> {
    /// The owner's group and version.
    pub api_version: &'a str,
    /// Its kind.
    pub kind: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its UID.
    pub uid: &'a str,
    /// Whether it is the object's controller.
    pub controller: bool,
    /// Whether a foreground deletion of it waits for the object.
    pub block_owner_deletion: bool,
}

impl<K: Object> MetadataCache<'_, K> {
    /// As [`Cache::get`].
    pub fn get(&self, key: &ObjectRef<K>) -> Result<Option<Metadata>, CacheError> {
        Ok(self.find(&Lookup::named(key))?.pop())
    }

    /// As [`Cache::state`].
    pub fn state(&self) -> Result<Vec<Metadata>, CacheError> {
        self.find(&Lookup::all(None))
    }

    /// As [`Cache::in_namespace`].
    pub fn in_namespace(&self, namespace: &str) -> Result<Vec<Metadata>, CacheError> {
        self.find(&Lookup::all(Some(namespace)))
    }

    /// As [`Cache::select`].
    pub fn select(&self, namespace: Option<&str>, selector: &Selector) -> Result<Vec<Metadata>, CacheError> {
        self.find(&Lookup::labelled(namespace, selector)?)
    }

    /// As [`Cache::owned_by`].
    pub fn owned_by(&self, owner: &impl Resource) -> Result<Vec<Metadata>, CacheError> {
        Lookup::owned_by(owner).map_or(Ok(Vec::new()), |lookup| self.find(&lookup))
    }

    fn find(&self, lookup: &Lookup<'_>) -> Result<Vec<Metadata>, CacheError> {
        Ok(lookup.find(&self.0.tables(lookup)?).into_iter().map(|cached| Metadata(cached.object)).collect())
    }
}

impl Metadata {
    /// Its name.
    pub fn name(&self) -> &str {
        self.envelope().key.name()
    }

    /// `None` for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.envelope().key.namespace()
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        self.envelope().uid.as_str()
    }

    /// Its resourceVersion.
    pub fn resource_version(&self) -> &str {
        self.envelope().version.as_str()
    }

    /// `None` for the kinds that count no generations.
    pub fn generation(&self) -> Option<i64> {
        self.envelope().generation
    }

    /// The value of one label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.envelope().label(name)
    }

    /// Each label's name and value, in order of name.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.envelope().labels.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Its owner references.
    pub fn owners(&self) -> impl Iterator<Item = Owner<'_>> {
        self.envelope().owners.iter().map(|owner| Owner {
            api_version: &owner.api_version,
            kind: &owner.kind,
            name: &owner.name,
            uid: owner.uid.as_str(),
            controller: owner.controller,
            block_owner_deletion: owner.blocks_deletion,
        })
    }

    /// Its finalizers.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.envelope().finalizers.iter().map(Text::as_str)
    }

    /// When it was created.
    pub fn creation_timestamp(&self) -> Option<Timestamp> {
        self.envelope().created.map(Timestamp::from)
    }

    /// Set once its deletion has been asked for.
    pub fn deletion_timestamp(&self) -> Option<Timestamp> {
        self.envelope().deleted.map(Timestamp::from)
    }

    fn envelope(&self) -> &Envelope {
        &self.0.envelope
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Metadata({:?} at {})", self.envelope().key, self.resource_version())
    }
}

impl<K: Resource> fmt::Debug for MetadataCache<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MetadataCache({})", K::plural(&self.0.dyntype))
    }
}
