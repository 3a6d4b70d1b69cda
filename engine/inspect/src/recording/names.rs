//! What a recording knows of its resources: their categories and their columns.

use serde_json::Value;
use warmlog_apimachinery::documents::{categories, definition_path};
use warmlog_apimachinery::table::Layout;
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::Key;
use warmlog_store::record::Resource;

use super::walk::Range;
use super::{Overview, Recording};

impl Recording {
    /// The resources of `range` that a list of names and categories such as `all,ingresses` stands for.
    pub(crate) fn named(&self, list: &str, range: Range) -> Result<Vec<Resource>, NoAnswer> {
        let recorded = self.resources(range)?;
        // Only the state has the definitions, and a stopped store must be folded for that.
        let newest = recorded.iter().any(|it| it.group.contains('.')).then(|| self.overview(None)).transpose()?;
        let is_in = |resource: &Resource, category: &str| {
            let definition = newest.as_ref().map(|newest| newest.definition(resource)).unwrap_or_default();
            categories(resource, &definition).iter().any(|own| own == category)
        };
        let mut named = Vec::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let members = Vec::from_iter(recorded.iter().filter(|resource| is_in(resource, name)).cloned());
            named.extend(if members.is_empty() { vec![resolve(name, recorded.iter())?.clone()] } else { members });
        }
        Ok(named)
    }
}

impl Overview {
    pub fn categories(&self, resource: &Resource) -> Vec<String> {
        categories(resource, &self.definition(resource))
    }

    /// The entry for the resource's version in its CustomResourceDefinition, or null.
    pub fn served_version(&self, resource: &Resource) -> Value {
        let definition = self.definition(resource);
        let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
        versions.find(|version| version["name"] == resource.version.as_str()).cloned().unwrap_or_default()
    }

    pub fn layout(&self, resource: &Resource) -> Layout {
        match self.has_bodies(resource) {
            true => Layout::new(resource, &self.served_version(resource)["additionalPrinterColumns"]),
            false => Layout::of_metadata(),
        }
    }

    pub(crate) fn has_bodies(&self, resource: &Resource) -> bool {
        let mut specs = self.cache().tables().map(|(_, table)| &table.spec);
        specs.any(|spec| spec.resource.is_same_as(resource) && !spec.metadata_only && !spec.sensitive)
    }

    /// As a feed of them has it, or else as its own feed noted it. Null if there is none.
    fn definition(&self, resource: &Resource) -> Value {
        let cache = self.cache();
        let of_feed = cache.resources().find(|known| known.kind == "CustomResourceDefinition");
        let of_feed = of_feed.and_then(|definitions| cache.best(definitions, &Key::new(None, &resource.to_string())));
        let noted = || serde_json::from_slice(&self.document(&definition_path(resource))?).ok();
        of_feed.map(|object| object.shown()).filter(|it| it["spec"].is_object()).or_else(noted).unwrap_or_default()
    }
}
