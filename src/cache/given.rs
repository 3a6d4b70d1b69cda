//! Caches and indexes of plain objects, for unit tests.

use std::sync::Arc;

use serde::Serialize;
use warmlog_apimachinery::Incoming;
use warmlog_engine::cache::{Table, index_values};
use warmlog_store::Body;
use warmlog_store::record::{FeedSpec, Resource};

use super::{Cache, CacheError, Index, Objects, indexer};
use crate::feed::Object;

impl<K: Object> Cache<K> {
    /// A cache that has these objects and no others, for a unit test. Of two with one name, it has the later.
    ///
    /// They can be values of `K`, or JSON that need not fit it. It fails for one that has no name.
    pub fn from_objects(objects: impl IntoIterator<Item = impl Serialize>) -> Result<Self, CacheError>
    where
        K::DynamicType: Default,
    {
        Self::from_objects_with(objects, Default::default())
    }

    /// The same for a type that is described at run time.
    pub fn from_objects_with(
        objects: impl IntoIterator<Item = impl Serialize>,
        dyntype: K::DynamicType,
    ) -> Result<Self, CacheError> {
        let resource = Resource {
            group: K::group(&dyntype).into(),
            version: K::version(&dyntype).into(),
            kind: K::kind(&dyntype).into(),
            ..Resource::default()
        };
        let mut spec = FeedSpec { resource, ..FeedSpec::default() };
        let mut table = Table::default();
        for (place, object) in objects.into_iter().enumerate() {
            let json = serde_json::to_string(&object).map_err(|error| CacheError::Decode(error.to_string()))?;
            let Incoming { envelope, bytes } = Incoming::parse(&json, &spec).map_err(|_| {
                CacheError::Decode(format!(
                    "{} number {} has no name, or malformed metadata",
                    spec.resource.kind,
                    place + 1
                ))
            })?;
            spec.resource.namespaced |= envelope.key.namespace().is_some();
            // This is the form of a body that is kept as it came.
            table.put(Arc::new(warmlog_store::Object::new(envelope, Body::Sensitive(Some(bytes.into())))));
        }
        table.spec = Arc::new(spec);
        Ok(Self::new(Objects::Given(Arc::new(table)), dyntype))
    }
}

impl<K: Object> Index<K> {
    /// An index of these objects by what `values` gives for each, for a unit test. See [`Cache::from_objects`].
    pub fn from_objects<Values: IntoIterator<Item = String>>(
        objects: impl IntoIterator<Item = impl Serialize>,
        values: impl Fn(&K) -> Values + Send + Sync + 'static,
    ) -> Result<Self, CacheError>
    where
        K::DynamicType: Default,
    {
        let mut cache = Cache::from_objects(objects)?;
        let indexer = indexer("of a test", 0, values);
        if let Objects::Given(table) = &mut cache.objects {
            let unindexed = table.clone();
            let table = Arc::make_mut(table);
            table.progress.indexes = vec![indexer.id()];
            for object in unindexed.objects() {
                let indexed = index_values(std::slice::from_ref(&indexer), &unindexed.cached(object));
                table.put(Arc::new(warmlog_store::Object { indexed, ..warmlog_store::Object::clone(object) }));
            }
        }
        Ok(Self { cache, indexer })
    }
}
