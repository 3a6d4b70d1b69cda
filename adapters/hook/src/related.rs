//! Related resources: the objects that a hook asks to be sent, besides those that it owns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_apimachinery::{ResourceName, Selector};
use warmlog_engine::cache::{Cached, merged};
use warmlog_store::Key;

use crate::caches::{Cache, Caches, Halt, group_name, resource_name};

/// One entry of `relatedResources`.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Rule {
    pub resource: ResourceName,
    namespace: Option<String>,
    namespace_selector: Option<Selector>,
    names: Vec<String>,
    labels: Selector,
    /// As it was written.
    text: Value,
}

/// A misspelt field would select every object, so it is an error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    api_version: String,
    resource: String,
    namespace: Option<String>,
    namespace_selector: Option<Selector>,
    names: Option<Vec<String>>,
    label_selector: Option<Selector>,
}

/// Where a rule that names no namespace looks.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    Anywhere,
    /// Names are looked up here, and selectors anywhere.
    NamesIn(&'a str),
    /// No rule may look elsewhere.
    Only(&'a str),
}

/// By `Kind.apiVersion`, and then in order of key. Each resource that was asked for is there.
pub(crate) type Related = BTreeMap<String, Vec<Cached>>;

impl TryFrom<Value> for Rule {
    type Error = String;

    fn try_from(text: Value) -> Result<Self, String> {
        let fields: Fields = serde_path_to_error::deserialize(&text).map_err(|error| error.to_string())?;
        let namespace = fields.namespace.filter(|namespace| !namespace.is_empty());
        let names = fields.names.unwrap_or_default();
        if !names.is_empty() && (fields.label_selector.is_some() || fields.namespace_selector.is_some()) {
            return Err("`names` cannot stand beside a selector".into());
        }
        if namespace.is_some() && fields.namespace_selector.is_some() {
            return Err("`namespace` cannot stand beside `namespaceSelector`".into());
        }
        let resource = resource_name(&fields.api_version, &fields.resource)?;
        let labels = fields.label_selector.unwrap_or_default();
        Ok(Self { resource, namespace, namespace_selector: fields.namespace_selector, names, labels, text })
    }
}

impl From<Rule> for Value {
    fn from(rule: Rule) -> Self {
        rule.text
    }
}

pub(crate) fn read(rules: &[Rule], reach: Reach<'_>, caches: Caches<'_>) -> Result<Related, Halt> {
    let mut related = Related::new();
    for (index, rule) in rules.iter().enumerate() {
        let cache = caches.of(&rule.resource)?;
        let namespaces =
            rule.namespaces(cache, reach, caches, |problem| format!("relatedResources[{index}].{problem}"))?;
        let found = related.entry(group_name(cache.resource())).or_default();
        for namespace in namespaces {
            found.extend(rule.objects_in(namespace.as_deref(), cache)?);
        }
    }
    Ok(related.into_iter().map(|(kind, objects)| (kind, merged(objects))).collect())
}

impl Rule {
    /// `None` stands for all.
    fn namespaces(
        &self,
        cache: Cache<'_>,
        reach: Reach<'_>,
        caches: Caches<'_>,
        in_rule: impl Fn(&str) -> String,
    ) -> Result<Vec<Option<String>>, Halt> {
        let refuse = |problem: &str| Err(in_rule(problem).into());
        let namespace = match (&self.namespace_selector, self.namespace.as_deref(), reach) {
            (Some(_), ..) if !cache.resource().namespaced => {
                return refuse("namespaceSelector: the resource is cluster-scoped");
            }
            _ if !cache.resource().namespaced => None,
            (Some(_), _, Reach::Only(_)) => return refuse("namespaceSelector: it needs version v2 of the hook"),
            (Some(selector), ..) => {
                let selected = caches.of(&resource_name("v1", "namespaces")?)?.select(None, selector)?;
                return Ok(selected.iter().map(|namespace| Some(namespace.envelope().key.name().into())).collect());
            }
            (None, Some(named), Reach::Only(own)) if named != own => {
                return refuse("namespace: another one than the parent's needs version v2 of the hook");
            }
            (None, Some(named), _) => Some(named),
            (None, None, Reach::Only(own)) => Some(own),
            (None, None, Reach::NamesIn(own)) if !self.names.is_empty() => Some(own),
            (None, None, _) => None,
        };
        match namespace {
            // To say that the object is absent would have the hook delete what it has made of it.
            Some(namespace) if !cache.covers(namespace) => {
                refuse(&format!("namespace: warmlog does not cover {namespace:?}"))
            }
            _ => Ok(vec![namespace.map(Into::into)]),
        }
    }

    fn objects_in(&self, namespace: Option<&str>, cache: Cache<'_>) -> Result<Vec<Cached>, Halt> {
        if !self.names.is_empty() && (namespace.is_some() || !cache.resource().namespaced) {
            return self.names.iter().filter_map(|name| cache.get(&Key::new(namespace, name)).transpose()).collect();
        }
        let mut objects = cache.select(namespace, &self.labels)?;
        objects
            .retain(|object| self.names.is_empty() || self.names.iter().any(|it| it == object.envelope().key.name()));
        Ok(objects)
    }
}
