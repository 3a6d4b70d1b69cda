//! A plan's names, as the feeds that they mean on this server.

use std::collections::BTreeSet;

use warmlog_engine::{Awaited, ResourceName};
use warmlog_store::record::{FeedSpec, Resource};

use super::{ControllerPlan, Plan, Source, StartError};
use crate::cluster::Catalog;

pub(super) struct Resolved<'a> {
    plan: &'a Plan,
    catalog: &'a Catalog,
    /// What the store has recorded. A CRD that is away for a while keeps its feed by way of it.
    recorded: &'a [Resource],
    /// Every feed that can start, each once.
    pub(super) feeds: Vec<FeedSpec>,
    /// The controllers whose own resource is served.
    pub(super) controllers: Vec<ResolvedController>,
    pub(super) awaited: Awaited,
}

pub(super) struct ResolvedController {
    /// Its place in the plan.
    pub(super) index: usize,
    pub(super) name: String,
    pub(super) primary: Vec<FeedSpec>,
    pub(super) owned: Vec<FeedSpec>,
    /// Whether all of its other resources are served too.
    pub(super) complete: bool,
}

impl<'a> Resolved<'a> {
    pub(super) fn new(plan: &'a Plan, catalog: &'a Catalog, recorded: &'a [Resource]) -> Self {
        let mut resolved =
            Self { plan, catalog, recorded, feeds: Vec::new(), controllers: Vec::new(), awaited: Awaited::default() };
        plan.watch.iter().for_each(|source| drop(resolved.add_source(source)));
        plan.controllers.iter().enumerate().for_each(|(index, controller)| resolved.add_controller(index, controller));
        resolved
    }

    /// Fails for what waiting cannot mend.
    pub(super) fn check(&self) -> Result<(), StartError> {
        let controllers =
            self.plan.controllers.iter().flat_map(|controller| controller.owns.iter().chain([&controller.primary]));
        let wanted: Vec<_> = self.plan.watch.iter().chain(controllers).map(|source| &source.resource).collect();
        for name in wanted.iter().filter(|name| self.find(name).is_none()) {
            if let Some(resource) = name.find(&self.catalog.unwatchable) {
                return Err(StartError::Unwatchable(resource.to_string()));
            }
            if !name.could_be_custom() {
                return Err(self.unknown(name));
            }
        }
        // A misspelt name must not let the real one onto the disk.
        for name in self.unknown_sensitive() {
            if !name.could_be_custom()
                || !wanted.iter().any(|wanted| wanted.group() == name.group() && self.find(wanted).is_none())
            {
                return Err(self.unknown(name));
            }
        }
        self.repeated_name().map_or(Ok(()), |name| Err(StartError::DuplicateController(name.clone())))
    }

    pub(super) fn repeated_name(&self) -> Option<&String> {
        let mut names = BTreeSet::new();
        self.controllers
            .iter()
            .map(|controller| &controller.name)
            .chain(&self.awaited.controllers)
            .find(|name| !names.insert(*name))
    }

    fn add_controller(&mut self, index: usize, plan: &ControllerPlan) {
        let primary = self.add_source(&plan.primary);
        let owned: Vec<_> = plan.owns.iter().map(|source| self.add_source(source)).collect();
        let name = plan.name.clone().unwrap_or_else(|| match self.find(&plan.primary.resource) {
            Some(resource) => resource.kind.to_lowercase().into(),
            None => plan.primary.resource.to_string(),
        });
        let Some(primary) = primary else { return self.awaited.controllers.push(name) };
        let complete = owned.iter().all(Option::is_some);
        self.controllers.push(ResolvedController {
            index,
            name,
            primary,
            owned: owned.into_iter().flatten().flatten().collect(),
            complete,
        });
    }

    fn add_source(&mut self, source: &Source) -> Option<Vec<FeedSpec>> {
        let specs = self
            .specs(source)
            .map_err(|reason| self.awaited.resources.insert(source.resource.to_string(), reason))
            .ok()?;
        for spec in &specs {
            if !self.feeds.contains(spec) {
                self.feeds.push(spec.clone());
            }
        }
        Some(specs)
    }

    /// An error is the reason to wait.
    fn specs(&self, source: &Source) -> Result<Vec<FeedSpec>, String> {
        let resource = self.find(&source.resource).ok_or_else(|| self.why_missing(&source.resource))?;
        let is_secrets = resource.group.is_empty() && resource.plural == "secrets";
        let sensitive =
            is_secrets || self.plan.sensitive.iter().any(|name| name.in_any_version().find([resource]).is_some());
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
            sensitive,
        };
        Ok(if resource.namespaced && !source.namespaces.is_empty() {
            source.namespaces.iter().map(|namespace| spec(Some(namespace.as_str().into()))).collect()
        } else {
            vec![spec(None)]
        })
    }

    fn find(&self, name: &ResourceName) -> Option<&'a Resource> {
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
