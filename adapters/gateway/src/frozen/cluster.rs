//! The objects and resources of one moment, whichever feeds they came by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::{Cached, Table, best, merged};
use warmlog_inspect::recording::Overview;
use warmlog_store::Key;
use warmlog_store::record::Resource;

pub(super) struct Frozen {
    pub(super) overview: Arc<Overview>,
    pub(super) resources: Vec<Resource>,
    /// The newest version of any feed.
    pub(super) version: u64,
    /// Clients cannot browse without namespaces, so where they are not recorded they are made up from the objects.
    made_up_namespaces: Option<BTreeSet<String>>,
}

#[derive(Clone)]
pub(super) enum Item {
    Recorded(Cached),
    Namespace(String),
}

impl Item {
    /// All of it, however deep it is nested.
    pub(super) fn text(&self) -> String {
        let whole = match self {
            Self::Recorded(cached) if !cached.feed.sensitive => cached.json().ok(),
            _ => None,
        };
        whole.map_or_else(|| self.json().to_string(), |json| json.get().replace('\n', " "))
    }

    pub(super) fn json(&self) -> Value {
        match self {
            Self::Recorded(cached) => cached.shown(),
            Self::Namespace(name) => {
                let metadata = json!({"name": name, "uid": name, "resourceVersion": "1", "labels": {"kubernetes.io/metadata.name": name}});
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}})
            }
        }
    }
}

fn is_namespaces(resource: &Resource) -> bool {
    resource.group.is_empty() && resource.plural == "namespaces"
}

impl Frozen {
    pub(super) fn new(overview: Arc<Overview>) -> Self {
        let tables = || overview.cache().tables().map(|(_, table)| table);
        let mut resources = BTreeMap::new();
        for resource in tables().map(|table| &table.spec().resource) {
            resources.insert((resource.group.clone(), resource.plural.clone()), resource.clone());
        }
        let mut resources = Vec::from_iter(resources.into_values());
        let made_up_namespaces = (!resources.iter().any(is_namespaces)).then(|| {
            let plural = "namespaces".into();
            let singular = "namespace".into();
            let kind = "Namespace".into();
            let short_names = vec!["ns".into()];
            resources.push(Resource {
                version: "v1".into(),
                plural,
                singular,
                kind,
                short_names,
                ..Resource::default()
            });
            let used =
                tables().flat_map(|table| table.after(None).filter_map(|object| object.envelope.key.namespace()));
            used.chain(["default"]).collect::<BTreeSet<_>>().into_iter().map(String::from).collect()
        });
        let version = tables().filter_map(Table::version).max().unwrap_or(1);
        Self { overview, resources, version, made_up_namespaces }
    }

    pub(super) fn notices(&self) -> Vec<String> {
        [self.overview.general_notices(), self.overview.caveats(&Vec::from_iter(self.overview.cache().tables()))]
            .concat()
    }

    pub(super) fn tables<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Table> {
        let is_it = |other: &Resource| other.is_same_as(resource) && other.version == resource.version;
        self.overview.cache().tables().map(|(_, table)| table).filter(move |table| is_it(&table.spec().resource))
    }

    /// In order of key.
    pub(super) fn items(&self, resource: &Resource, namespace: Option<&str>, labels: &Selector) -> BTreeMap<Key, Item> {
        if let Some(names) = self.made_up_namespaces.as_ref().filter(|_| is_namespaces(resource)) {
            let is_selected = |name: &&String| {
                labels.matches_labels(|label| (label == "kubernetes.io/metadata.name").then_some(name.as_str()))
            };
            return names
                .iter()
                .filter(is_selected)
                .map(|name| (Key::new(None, name), Item::Namespace(name.clone())))
                .collect();
        }
        let found = merged(self.tables(resource).flat_map(|table| table.select(namespace, labels, None)));
        found.into_iter().map(|cached| (cached.envelope().key.clone(), Item::Recorded(cached))).collect()
    }

    pub(super) fn item(&self, resource: &Resource, key: &Key) -> Option<Item> {
        let recorded = best(self.tables(resource).filter_map(|table| table.get(key))).map(Item::Recorded);
        recorded.or_else(|| {
            Some(Item::Namespace(
                self.made_up_namespaces.as_ref().filter(|_| is_namespaces(resource))?.get(key.name())?.clone(),
            ))
        })
    }

    /// What a client should know about a list, if the recording does not hold all of it.
    pub(super) fn partial_warning(&self, resource: &Resource, namespace: Option<&str>) -> Option<String> {
        let specs = Vec::from_iter(self.tables(resource).map(|table| table.spec()));
        let whole = specs.iter().find(|spec| !spec.is_filtered() && !spec.metadata_only && spec.covers(namespace));
        let of_feeds = match whole {
            _ if specs.is_empty() => {
                Some("namespaces are not recorded; these are the ones that recorded objects are in".into())
            }
            Some(spec) if spec.sensitive => Some(format!("of {resource} only metadata is recorded")),
            Some(_) => None,
            None => Some(format!(
                "the recording has only {}",
                Vec::from_iter(specs.iter().map(ToString::to_string)).join(", ")
            )),
        };
        let all = Vec::from_iter(of_feeds.into_iter().chain(self.overview.omissions()));
        (!all.is_empty()).then(|| all.join("; "))
    }
}
