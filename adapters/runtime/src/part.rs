//! The feeds, caches, controllers and listeners of a plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use warmlog_apimachinery::{FieldSelector, Namespace, ResourceName, Selector};
use warmlog_engine::cache::Indexer;
use warmlog_engine::controller::{Filter, Reconciler, Relation, Tuning};
use warmlog_store::record::{CacheId, Encoding};
use xxhash_rust::xxh3::xxh3_64;

use crate::Binding;

#[derive(Clone, Default)]
pub struct Part {
    pub watch: Vec<Source>,
    pub caches: Vec<(Source, Binding)>,
    pub controllers: Vec<ControllerPlan>,
    pub listeners: Vec<ListenerPlan>,
}

impl Part {
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let controllers = self.controllers.iter().flat_map(ControllerPlan::sources);
        let caches = self.caches.iter().map(|(source, _)| source);
        self.watch.iter().chain(controllers).chain(caches).chain(self.listeners.iter().map(|listener| &listener.source))
    }
}

/// Some objects of one resource. It makes one feed for each namespace.
#[derive(Clone)]
pub struct Source {
    pub resource: ResourceName,
    /// With none and no selector, it has one feed for all.
    pub namespaces: BTreeSet<Namespace>,
    /// It adds the namespaces that match, for as long as they do.
    pub namespace_selector: Option<Selector>,
    pub labels: Selector,
    pub fields: FieldSelector,
    /// `None` leaves the choice to warmlog.
    pub encoding: Option<Encoding>,
    pub metadata_only: bool,
    pub drops_managed_fields: bool,
    pub indexers: Vec<Indexer>,
    /// Which updates trigger the controller that this belongs to.
    pub filter: Option<Filter>,
}

impl Source {
    pub fn new(resource: ResourceName) -> Self {
        Self {
            resource,
            namespaces: BTreeSet::new(),
            namespace_selector: None,
            labels: Selector::default(),
            fields: FieldSelector::default(),
            encoding: None,
            metadata_only: false,
            drops_managed_fields: false,
            indexers: Vec::new(),
            filter: None,
        }
    }

    /// It is stored with read sets. A new one runs the keys that had read the old.
    pub fn cache_id(&self) -> CacheId {
        let Self { resource, labels, fields, metadata_only, drops_managed_fields, .. } = self;
        let namespaces = Vec::from_iter(self.namespaces.iter().map(Namespace::as_str)).join(",");
        let selector = self.namespace_selector.as_ref().map(Selector::to_string).unwrap_or_default();
        let index = self.indexers.first().map_or(0, |indexer| indexer.id().0);
        let shape = format!("{metadata_only} {drops_managed_fields} {index}");
        CacheId(xxh3_64(format!("{resource}\n{namespaces}\n{selector}\n{labels}\n{fields}\n{shape}").as_bytes()))
    }
}

#[derive(Clone)]
pub struct ControllerPlan {
    /// The name that its queue is kept under. The default is the lowercase kind.
    pub name: Option<String>,
    pub primary: Source,
    pub related: Vec<(Source, Relation)>,
    pub follows_reads: bool,
    pub revision: Option<String>,
    pub removals: bool,
    pub tuning: Tuning,
    pub reconciler: Arc<dyn Reconciler>,
}

impl ControllerPlan {
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        [&self.primary].into_iter().chain(self.related.iter().map(|(source, _)| source))
    }
}

#[derive(Clone)]
pub struct ListenerPlan {
    pub name: String,
    pub source: Source,
    pub backlog: usize,
    pub is_leader_only: bool,
}

/// A selector of namespaces. An empty one is most likely a variable that was not set.
pub fn namespace_selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("a namespace selector cannot be empty; leave it out to cover all namespaces".into());
    }
    text.parse::<Selector>().map_err(|error| error.to_string())
}
