//! What one read asks for: as the objects that match, and as an entry of a read set.

use std::sync::Arc;

use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::{Cached, Indexer, Table};
use warmlog_store::record::Members;
use warmlog_store::{Key, Uid};

use super::CacheError;

pub(super) struct Lookup<'a> {
    pub(super) namespace: Option<&'a str>,
    by: By<'a>,
}

enum By<'a> {
    Name(&'a str),
    Labels(Selector),
    Owner(Uid),
    Index(&'a Indexer, &'a str),
}

impl<'a> Lookup<'a> {
    pub(super) fn named<K: Resource>(key: &'a ObjectRef<K>) -> Self {
        Self { namespace: key.namespace.as_deref(), by: By::Name(&key.name) }
    }

    pub(super) fn all(namespace: Option<&'a str>) -> Self {
        Self { namespace, by: By::Labels(Selector::default()) }
    }

    pub(super) fn labelled(namespace: Option<&'a str>, selector: &kube::core::Selector) -> Result<Self, CacheError> {
        let selector = crate::feed::parse(&selector.to_string()).map_err(CacheError::Selector)?;
        Ok(Self { namespace, by: By::Labels(selector) })
    }

    /// `None` for an owner with no UID, which nothing can name.
    pub(super) fn owned_by(owner: &'a impl Resource) -> Option<Self> {
        let meta = owner.meta();
        Some(Self { namespace: meta.namespace.as_deref(), by: By::Owner(meta.uid.as_deref()?.into()) })
    }

    pub(super) fn indexed(indexer: &'a Indexer, value: &'a str) -> Self {
        Self { namespace: None, by: By::Index(indexer, value) }
    }

    pub(super) fn members(&self) -> Members {
        match &self.by {
            By::Name(name) => Members::Named((*name).into()),
            By::Labels(selector) if *selector == Selector::default() => Members::All,
            By::Labels(selector) => Members::Labelled(selector.to_string().into()),
            By::Owner(uid) => Members::OwnedBy(uid.as_str().into()),
            By::Index(indexer, value) => Members::Indexed(indexer.id(), (*value).into()),
        }
    }

    /// The objects that match, in order of key.
    pub(super) fn find(&self, tables: &[Arc<Table>]) -> Vec<Cached> {
        let mut found = Vec::new();
        tables.iter().for_each(|table| self.find_in(table, &mut found));
        found.sort_by(|a, b| a.envelope().key.cmp(&b.envelope().key));
        found
    }

    fn find_in(&self, table: &Table, found: &mut Vec<Cached>) {
        let namespace = self.namespace;
        match &self.by {
            By::Name(name) => {
                found.extend(table.get(&Key::new(namespace.filter(|_| table.spec().resource.namespaced), name)))
            }
            By::Labels(selector) => found.extend(table.select(namespace, selector, None)),
            By::Owner(uid) => found.extend(table.owned_by(namespace, uid)),
            By::Index(indexer, value) if table.has_index(indexer.id()) => {
                found.extend([value, Indexer::UNKNOWN].into_iter().flat_map(|value| table.indexed(indexer.id(), value)))
            }
            // In a replay, the recording may lack the index. An object with no body may be under any value.
            By::Index(indexer, value) => {
                let all = table.objects().map(|object| table.cached(object));
                found.extend(all.filter(|object| !object.has_body() || indexer.finds(object, value)))
            }
        }
    }
}
