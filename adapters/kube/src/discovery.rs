//! What the server serves. One group that is down or forbidden does not hide the others.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde::Deserialize;
use warmlog_apimachinery::documents::group_path;
use warmlog_apimachinery::form::JSON;
use warmlog_store::Text;
use warmlog_store::record::Resource;

use crate::{ApiError, Cluster};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
const GROUPS_AT_ONCE: usize = 8;

#[derive(Clone, Default)]
pub struct Catalog {
    /// Those that can be listed and watched, in the server's order of preference.
    pub watchable: Vec<Resource>,
    pub unwatchable: Vec<Resource>,
    /// The watchable resources of each category, such as `all`.
    pub categories: BTreeMap<String, BTreeSet<String>>,
    /// Group versions that could not be read, each with the reason.
    pub failed: BTreeMap<String, String>,
}

/// The answer to `/api` or `/apis`. `items` is the aggregated form, and the rest the older one.
#[derive(Deserialize)]
struct Root {
    items: Option<Vec<AggregatedGroup>>,
    groups: Option<Vec<Group>>,
    versions: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedGroup {
    metadata: Named,
    versions: Vec<AggregatedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedVersion {
    version: Text,
    freshness: Text,
    resources: Vec<Entry>,
}

#[derive(Deserialize)]
struct Group {
    name: Text,
    /// The preferred one comes first.
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: Text,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<Entry>>,
}

/// A resource in either form.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(alias = "resource")]
    name: Text,
    #[serde(alias = "singularResource")]
    singular_name: Text,
    kind: Text,
    response_kind: Option<ResponseKind>,
    namespaced: bool,
    scope: Text,
    verbs: Option<Vec<Text>>,
    short_names: Vec<Text>,
    categories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: Text,
}

impl Catalog {
    pub async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let (core, groups) = tokio::try_join!(
            cluster.get_json::<Root>("/api", AGGREGATED),
            cluster.get_json::<Root>("/apis", AGGREGATED)
        )?;
        let mut catalog = Self::default();
        for root in [core, groups] {
            root.items.into_iter().flatten().for_each(|group| catalog.add_aggregated(group));
            let core = root.versions.into_iter().flatten().map(|version| (Text::default(), version));
            let named = root.groups.into_iter().flatten().flat_map(|Group { name, versions }| {
                versions.into_iter().map(move |Version { version }| (name.clone(), version))
            });
            catalog.add_one_by_one(cluster, core.chain(named).collect()).await;
        }
        Ok(catalog)
    }

    pub(crate) async fn read_one(cluster: &Cluster, group: &str, version: &str) -> Result<Self, ApiError> {
        let list: ResourceList = cluster.get_json(&group_path(group, version), JSON).await?;
        let mut catalog = Self::default();
        catalog.add(group, version, list.resources.unwrap_or_default());
        Ok(catalog)
    }

    fn add_aggregated(&mut self, AggregatedGroup { metadata: Named { name }, versions }: AggregatedGroup) {
        for AggregatedVersion { version, freshness, resources } in versions {
            if freshness == "Stale" {
                self.failed.insert(format!("{name}/{version}"), "its API server does not answer".into());
            } else {
                self.add(&name, &version, resources);
            }
        }
    }

    async fn add_one_by_one(&mut self, cluster: &Cluster, versions: Vec<(Text, Text)>) {
        let read = async |(group, version): (Text, Text)| {
            (format!("{group}/{version}"), Self::read_one(cluster, &group, &version).await)
        };
        let mut answers = stream::iter(versions).map(read).buffered(GROUPS_AT_ONCE);
        while let Some((name, answer)) = answers.next().await {
            match answer {
                Ok(one) => {
                    self.watchable.extend(one.watchable);
                    self.unwatchable.extend(one.unwatchable);
                    for (category, members) in one.categories {
                        self.categories.entry(category).or_default().extend(members);
                    }
                }
                Err(error) => drop(self.failed.insert(name, error.to_string())),
            }
        }
    }

    fn add(&mut self, group: &str, version: &str, entries: Vec<Entry>) {
        for entry in entries.into_iter().filter(|entry| !entry.name.contains('/')) {
            let allows = |verb| entry.verbs.iter().flatten().any(|allowed| allowed == verb);
            let is_watchable = allows("list") && allows("watch");
            for category in entry.categories.into_iter().filter(|_| is_watchable) {
                self.categories.entry(category).or_default().insert(format!("{}.{group}", entry.name));
            }
            let list = if is_watchable { &mut self.watchable } else { &mut self.unwatchable };
            list.push(Resource {
                group: group.into(),
                version: version.into(),
                plural: entry.name,
                singular: entry.singular_name,
                kind: entry.response_kind.map_or(entry.kind, |response| response.kind),
                short_names: entry.short_names,
                namespaced: entry.namespaced || entry.scope == "Namespaced",
            });
        }
    }
}

/// One resource, if the server has it and it can be listed and watched.
pub async fn served(cluster: &Cluster, group: &str, version: &str, plural: &str) -> Result<Option<Resource>, ApiError> {
    match Catalog::read_one(&cluster.linked().await?, group, version).await {
        Ok(catalog) => Ok(catalog.watchable.into_iter().find(|served| served.plural == plural)),
        Err(error) if error.status() == Some(http::StatusCode::NOT_FOUND) => Ok(None),
        Err(error) => Err(error),
    }
}
