//! A key's read set, in the user's own names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::state::ControllerState;
use warmlog_store::Key;
use warmlog_store::record::{Members, Read};

/// Objects that a key's last attempt asked a cache for. With no name, selector, owner or index, it is all of them.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    pub controller: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub selector: Option<String>,
    pub owner_uid: Option<String>,
    pub index: Option<String>,
    pub index_value: Option<String>,
}

pub(super) fn dependencies(stored: &ControllerState, key: &Key) -> Vec<Dependency> {
    let describe = |Read { cache, namespace, members }: &Read| {
        let cache = stored.followed_caches().iter().find(|followed| followed.id == *cache)?;
        let mut dependency = Dependency {
            controller: stored.spec.name.to_string(),
            resource: cache.resource.to_string(),
            namespace: namespace.as_deref().map(Into::into),
            ..Dependency::default()
        };
        match members {
            Members::All => {}
            Members::Named(name) => dependency.name = Some(name.to_string()),
            Members::Labelled(selector) => dependency.selector = Some(selector.to_string()),
            Members::OwnedBy(uid) => dependency.owner_uid = Some(uid.to_string()),
            Members::Indexed(_, value) => {
                dependency.index = cache.index.as_deref().map(Into::into);
                dependency.index_value = Some(value.to_string());
            }
        }
        Some(dependency)
    };
    let mut found = Vec::from_iter(stored.read_sets.get(key).into_iter().flat_map(|it| it.iter()).filter_map(describe));
    found.sort_by(|a, b| a.resource.cmp(&b.resource));
    found
}
