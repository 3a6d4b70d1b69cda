//! Reading the recorded objects of one resource, a page at a time.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use warmlog_store::Key;
use warmlog_store::record::{FeedId, Resource};

use crate::cache::{Cached, Table};
use crate::report::Overview;
use crate::{ResourceName, Selector};

const PAGE_OBJECTS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;

/// Which objects to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PageQuery {
    /// A resource name, as in kubectl.
    pub resource: String,
    /// One namespace, or all.
    pub namespace: Option<String>,
    /// One name, or all.
    pub name: Option<String>,
    /// A label selector.
    pub label_selector: String,
    /// Whether envelopes are enough.
    pub envelopes: bool,
    /// The token of the page before.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

/// Some objects, in order of key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectPage {
    /// The plural name and the group.
    pub resource: String,
    /// The lowercase kind and the group, as in `kubectl get -o name`.
    pub kind: String,
    /// Whether the objects live in namespaces.
    pub namespaced: bool,
    /// What the reader should know about the answer.
    pub notices: Vec<String>,
    /// The objects.
    pub items: Vec<Box<RawValue>>,
    /// The token for the next page, if there may be one.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

/// Why there is no page.
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    /// The query does not parse.
    #[error("{0}")]
    Invalid(String),
    /// No feed covers it.
    #[error("{0}")]
    NotRecorded(String),
    /// The answer would be the past.
    #[error("{0} has not caught up with the API server; `warmlog status` shows why")]
    NotCaughtUp(String),
    /// An object cannot be read.
    #[error("{0}")]
    Unreadable(String),
}

type Tables<'a> = Vec<(FeedId, &'a Table)>;

impl Overview {
    /// One page. A sensitive object is never more than its envelope.
    pub fn page(&self, query: &PageQuery) -> Result<ObjectPage, PageError> {
        let name: ResourceName = query.resource.parse().map_err(|error| PageError::Invalid(format!("{error}")))?;
        let selector =
            query.label_selector.parse().map_err(|error| PageError::Invalid(format!("bad selector: {error}")))?;
        let resource = self.recorded(&name)?;
        let namespace = query.namespace.as_deref().filter(|_| resource.namespaced);
        let tables = self.covering(resource, namespace)?;

        let mut page = ObjectPage {
            resource: resource.to_string(),
            kind: resource.qualify(&resource.kind.to_lowercase()),
            namespaced: resource.namespaced,
            notices: self.notices(&name, resource, &tables, query),
            items: Vec::new(),
            token: None,
        };
        let found = select(&tables, namespace, query, &selector);
        let mut bytes = 0;
        for (index, cached) in found.iter().enumerate() {
            let json = if query.envelopes || cached.feed.sensitive {
                to_raw_value(&cached.envelope_json()).map_err(|error| error.to_string())
            } else {
                cached.json().map_err(|error| error.to_string())
            };
            let json = json.map_err(PageError::Unreadable)?;
            bytes += json.get().len();
            page.items.push(json);
            if bytes >= PAGE_BYTES || index + 1 == PAGE_OBJECTS {
                page.token = Some(cached.envelope().key.to_string());
                break;
            }
        }
        Ok(page)
    }

    /// A live store answers only from the feeds of this run.
    fn tables(&self) -> impl Iterator<Item = (FeedId, &Table)> {
        self.state
            .cache
            .tables()
            .filter(|(feed, _)| self.health.as_ref().is_none_or(|health| health.feeds.contains_key(feed)))
    }

    fn recorded(&self, name: &ResourceName) -> Result<&Resource, PageError> {
        let resources = || self.tables().map(|(_, table)| &table.spec.resource);
        name.find(resources()).or_else(|| name.in_any_version().find(resources())).ok_or_else(|| {
            let held = Vec::from_iter(resources().map(ToString::to_string).collect::<BTreeSet<_>>());
            let held = if held.is_empty() { "nothing yet".into() } else { held.join(", ") };
            PageError::NotRecorded(format!("the store does not record {name}; it has {held}"))
        })
    }

    fn covering(&self, resource: &Resource, namespace: Option<&str>) -> Result<Tables<'_>, PageError> {
        let same = |other: &Resource| other.is_same_as(resource) && other.version == resource.version;
        let all = self.tables().filter(|(_, table)| same(&table.spec.resource));
        let (tables, elsewhere): (Tables, Tables) = all.partition(|(_, table)| {
            namespace.zip(table.spec.namespace.as_deref()).is_none_or(|(asked, held)| asked == held)
        });
        if let (Some(namespace), []) = (namespace, tables.as_slice()) {
            let message = format!(
                "the store does not record {resource} in {namespace}; it has {}: use -n or -A",
                described(&elsewhere)
            );
            return Err(PageError::NotRecorded(message));
        }
        let is_behind =
            |feed| self.health.as_ref().is_some_and(|health| health.feeds.get(feed).is_none_or(|feed| !feed.caught_up));
        match tables.iter().find(|(feed, _)| is_behind(feed)) {
            Some((_, table)) => Err(PageError::NotCaughtUp(table.spec.to_string())),
            None => Ok(tables),
        }
    }

    fn notices(&self, name: &ResourceName, resource: &Resource, tables: &Tables<'_>, query: &PageQuery) -> Vec<String> {
        let any = |test: fn(&Table) -> bool| tables.iter().any(|(_, table)| test(table));
        let whole = |(_, table): &(_, &Table)| {
            !table.spec.is_filtered() && (table.spec.namespace.is_none() || query.namespace.is_some())
        };
        let mut notices = Vec::new();
        if self.health.is_none() {
            notices.push(format!(
                "the store is stopped; this is its state at {:.0}",
                Timestamp::from(self.state.last.time)
            ));
        }
        if let Some(asked) = name.version().filter(|asked| *asked != resource.version) {
            notices.push(format!("{resource} is recorded in {}, not {asked}", resource.version));
        }
        if !tables.iter().any(whole) {
            notices.push(format!("the store has only {}", described(tables)));
        }
        if any(|table| table.progress.cursor.is_none()) {
            notices.push(format!("the last list of {resource} did not finish, so objects may be missing or stale"));
        }
        if any(|table| table.spec.sensitive) && !query.envelopes {
            notices.push(format!("{resource} is sensitive, so only metadata is shown"));
        }
        notices
    }
}

fn described(tables: &Tables<'_>) -> String {
    Vec::from_iter(tables.iter().map(|(_, table)| table.spec.to_string())).join(", ")
}

/// At least a page of matches, if there are so many. Where feeds overlap, the newer version wins.
fn select(tables: &Tables<'_>, namespace: Option<&str>, query: &PageQuery, selector: &Selector) -> Vec<Cached> {
    let after = query.token.as_deref().map(|token| match token.split_once('/') {
        Some((namespace, name)) => Key::new(Some(namespace), name),
        None => Key::new(None, token),
    });
    let named = |cached: &Cached| query.name.as_deref().is_none_or(|name| cached.envelope().key.name() == name);
    let matches = |table| Table::select(table, namespace, selector, after.as_ref()).filter(named).take(PAGE_OBJECTS);
    let mut found: Vec<_> = tables.iter().flat_map(|(_, table)| matches(table)).collect();
    found.sort_by_key(|cached| (cached.envelope().key.clone(), Reverse(cached.envelope().version.number())));
    found.dedup_by(|a, b| a.envelope().key == b.envelope().key);
    found
}
