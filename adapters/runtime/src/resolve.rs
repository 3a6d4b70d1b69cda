//! A plan's names, as the feeds that they mean on this server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warmlog_apimachinery::protobuf::is_stable_kind;
use warmlog_apimachinery::{Namespace, ResourceName};
use warmlog_engine::Sensitivity;
use warmlog_engine::health::Awaited;
use warmlog_kube::Catalog;
use warmlog_store::Text;
use warmlog_store::record::{Encoding, FeedSpec, Resource};

use crate::{ControllerPlan, Plan, Source, StartError};

pub(crate) struct Resolver<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) catalog: &'a Catalog,
    /// The recorded resources, which let a feed survive while its CRD is briefly absent.
    pub(crate) recorded: &'a [Resource],
    /// The namespaces that match each selector, once that is known.
    pub(crate) selected: BTreeMap<String, Arc<[Text]>>,
}

const UNLISTED: &str = "the namespaces that match its selector have not been listed yet";

impl<'a> Resolver<'a> {
    pub(crate) fn new(plan: &'a Plan, catalog: &'a Catalog, recorded: &'a [Resource]) -> Self {
        Self { plan, catalog, recorded, selected: BTreeMap::new() }
    }

    /// The feeds of `sources`, with those of the namespaces that they select.
    pub(crate) fn feeds<'s>(&self, sources: impl Iterator<Item = &'s Source>) -> Vec<FeedSpec> {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        let is_new = |spec: &FeedSpec| {
            let known = by_namespace.entry(spec.namespace.clone()).or_default();
            (!known.contains(spec)).then(|| known.push(spec.clone())).is_some()
        };
        let specs =
            sources.flat_map(|source| self.specs(source).unwrap_or_default().into_iter().chain(self.scope(source)));
        specs.filter(is_new).collect()
    }

    /// The feed of the namespaces that a source selects, if it does.
    pub(crate) fn scope(&self, source: &Source) -> Option<FeedSpec> {
        let selector = source
            .namespace_selector
            .as_ref()
            .filter(|_| self.find(&source.resource).is_some_and(|it| it.namespaced))?;
        let namespaces = Source {
            labels: selector.clone(),
            metadata_only: true,
            drops_managed_fields: true,
            ..Source::new("namespaces.v1.".parse().ok()?)
        };
        self.specs(&namespaces).ok()?.pop()
    }

    /// Whether it is awaited for something that the user may have to mend.
    pub(crate) fn is_fault(reason: &str) -> bool {
        reason != UNLISTED
    }

    pub(crate) fn awaited(&self) -> Awaited {
        let missing = |source: &Source| Some((source.resource.to_string(), self.specs(source).err()?));
        let homeless = self.plan.controllers().filter(|controller| self.specs(&controller.primary).is_err());
        Awaited {
            resources: self.plan.sources().filter_map(missing).collect(),
            controllers: homeless
                .map(|controller| (self.name(controller), controller.primary.resource.to_string()))
                .collect(),
        }
    }

    pub(crate) fn sensitivity(&self) -> Sensitivity {
        Sensitivity {
            resources: self
                .plan
                .sensitive
                .iter()
                .filter_map(|name| self.find(&name.in_any_version()))
                .cloned()
                .collect(),
            doubtful_groups: self.unknown_sensitive().filter_map(ResourceName::group).map(Into::into).collect(),
        }
    }

    pub(crate) fn name(&self, controller: &ControllerPlan) -> String {
        controller.name.clone().unwrap_or_else(|| match self.find(&controller.primary.resource) {
            Some(resource) => resource.kind.to_lowercase().into(),
            None => controller.primary.resource.to_string(),
        })
    }

    /// Fails for what waiting cannot mend.
    pub(crate) fn check(&self) -> Result<(), StartError> {
        let missing: Vec<_> =
            self.plan.sources().map(|source| &source.resource).filter(|name| self.find(name).is_none()).collect();
        for name in &missing {
            if let Some(resource) = name.find(&self.catalog.unwatchable) {
                return Err(StartError::Unwatchable(resource.to_string()));
            }
            if !name.could_be_custom() {
                return Err(self.unknown(name));
            }
        }
        // A misspelt name must not let the real one onto the disk.
        let may_come = |name: &ResourceName| {
            // A controller behind the gateway may install its own CRDs.
            missing.iter().any(|missing| missing.group() == name.group())
                || (self.plan.has_gateway() && name.could_be_custom())
        };
        match self.unknown_sensitive().find(|name| !may_come(name)) {
            Some(name) => Err(self.unknown(name)),
            None => self.check_names(),
        }
    }

    pub(crate) fn check_names(&self) -> Result<(), StartError> {
        let controllers = self.plan.controllers().map(|controller| ("controllers", self.name(controller)));
        let listeners = self.plan.listeners().map(|listener| ("listeners", listener.name.clone()));
        let mut seen = BTreeSet::new();
        let repeated = controllers.chain(listeners).find(|named| !seen.insert(named.clone()));
        repeated.map_or(Ok(()), |(what, name)| Err(StartError::RepeatedName { what, name }))
    }

    /// One for each namespace. An error is the reason to wait.
    pub(crate) fn specs(&self, source: &Source) -> Result<Vec<FeedSpec>, String> {
        let resource = self.find(&source.resource).ok_or_else(|| self.why_missing(&source.resource))?;
        let sensitive = self.sensitivity().names(resource);
        if let Some(name) = self.unknown_sensitive().find(|name| !sensitive && name.group() == Some(&resource.group)) {
            return Err(format!(
                "{name} is to be kept off the disk, and the server does not serve it; is it misspelt?"
            ));
        }
        let spec = |namespace| FeedSpec {
            resource: resource.clone(),
            namespace,
            labels: source.labels.to_string(),
            fields: source.fields.to_string(),
            encoding: source.encoding.unwrap_or_else(|| default_encoding(resource)),
            metadata_only: source.metadata_only,
            drops_managed_fields: source.drops_managed_fields,
            sensitive,
        };
        if !resource.namespaced || (source.namespaces.is_empty() && source.namespace_selector.is_none()) {
            return Ok(vec![spec(None)]);
        }
        let mut namespaces = BTreeSet::from_iter(source.namespaces.iter().map(Namespace::as_str));
        if let Some(selector) = &source.namespace_selector {
            namespaces.extend(self.selected.get(&selector.to_string()).ok_or(UNLISTED)?.iter().map(Text::as_str));
        }
        Ok(namespaces.into_iter().map(|namespace| spec(Some(namespace.into()))).collect())
    }

    pub(crate) fn find(&self, name: &ResourceName) -> Option<&'a Resource> {
        name.find(&self.catalog.watchable).or_else(|| name.find(self.recorded))
    }

    fn unknown_sensitive(&self) -> impl Iterator<Item = &ResourceName> {
        self.plan.sensitive.iter().filter(|name| self.find(&name.in_any_version()).is_none())
    }

    fn why_missing(&self, name: &ResourceName) -> String {
        let in_group = |group_version: &str| group_version.split_once('/').map(|(group, _)| group) == name.group();
        match self.catalog.failed.iter().find(|(group_version, _)| in_group(group_version)) {
            Some((group_version, reason)) => format!("the API group {group_version} cannot be used: {reason}"),
            None => "the server does not serve it; check the name, or install its CustomResourceDefinition".into(),
        }
    }

    fn unknown(&self, name: &ResourceName) -> StartError {
        let failed = Vec::from_iter(self.catalog.failed.keys().map(String::as_str)).join(", ");
        let caveat =
            if failed.is_empty() { failed } else { format!(", unless it is in {failed}, which cannot be used") };
        StartError::UnknownResource { name: name.to_string(), caveat }
    }
}

fn default_encoding(resource: &Resource) -> Encoding {
    if is_stable_kind(&resource.api_version(), &resource.kind) { Encoding::Either } else { Encoding::Json }
}

impl Plan {
    /// Puts the members of each category that `watch` names, such as `all`, in its place.
    pub(crate) fn with_categories(mut self, catalog: &Catalog) -> Self {
        let expand = |source: Source| match catalog.categories.get(&source.resource.to_string()) {
            Some(members) => members
                .iter()
                .filter_map(|name| Some(Source { resource: name.parse().ok()?, ..source.clone() }))
                .collect(),
            None => vec![source],
        };
        self.main.watch = self.main.watch.into_iter().flat_map(expand).collect();
        self
    }
}
