//! A query, as the feeds that answer it and the test for each object.

use serde_json::value::{RawValue, to_raw_value};
use warmlog_apimachinery::{FieldSelector, ResourceName, Selector};
use warmlog_engine::cache::{Cache, Cached, Table, best, merged};
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::record::{FeedId, Resource};
use warmlog_store::{Key, Owner, Uid};

use super::{ObjectPage, PageQuery};
use crate::recording::Overview;

pub(super) struct Selection {
    pub(super) resource: Resource,
    pub(super) feeds: Vec<FeedId>,
    namespace: Option<String>,
    name: Option<String>,
    labels: Selector,
    fields: FieldSelector,
    /// In lowercase.
    search: String,
    owner: Option<Uid>,
    owner_name: Option<String>,
    /// An index's name, and a value.
    index: Option<(String, String)>,
    envelopes: bool,
}

type Tables<'a> = Vec<(FeedId, &'a Table)>;

impl Selection {
    /// It comes with an empty page, which says what the resource is.
    pub(super) fn new(overview: &Overview, query: &PageQuery) -> Result<(Self, ObjectPage), NoAnswer> {
        let invalid =
            |error: warmlog_apimachinery::InvalidSelector| NoAnswer::Invalid(format!("bad selector: {error}"));
        let name: ResourceName = query.resource.parse().map_err(|error| NoAnswer::Invalid(format!("{error}")))?;
        let resource = resolve(&query.resource, overview.tables().map(|(_, table)| &table.spec.resource))?;
        let namespace = query.namespace.clone().filter(|_| resource.namespaced);
        let tables = overview.covering(resource, namespace.as_deref())?;
        let selection = Self {
            resource: resource.clone(),
            feeds: tables.iter().map(|(feed, _)| *feed).collect(),
            namespace,
            name: query.name.clone(),
            labels: query.label_selector.parse().map_err(invalid)?,
            fields: query.field_selector.parse::<FieldSelector>().map_err(invalid)?.for_resource(resource),
            search: query.search.to_lowercase(),
            owner: query.owner.as_deref().map(Into::into),
            owner_name: query.owner_name.clone(),
            index: query.index.as_deref().map(|term| index_term(term, resource, &tables)).transpose()?,
            envelopes: query.envelopes,
        };
        let mut notices = overview.notices(&name, resource, &tables, query);
        if query.token.is_none() {
            notices.extend(selection.check_fields(resource, &tables)?);
        }
        let page = ObjectPage {
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            kind: resource.kind.to_string(),
            plural: resource.plural.to_string(),
            namespaced: resource.namespaced,
            notices,
            time: overview.time(),
            position: overview.state.last.position,
            items: Vec::new(),
            columns: Vec::new(),
            cells: Vec::new(),
            token: None,
        };
        Ok((selection, page))
    }

    pub(super) fn objects(&self, cache: &Cache, after: Option<&Key>, limit: usize) -> Vec<Cached> {
        let namespace = self.namespace.as_deref();
        let mut found = Vec::new();
        for table in cache.tables_of(&self.feeds) {
            let selected = |cached| self.selected(cache, table, cached);
            match &self.name {
                Some(name) if namespace.is_some() || !table.spec.resource.namespaced => {
                    found.extend(table.get(&Key::new(namespace, name)).filter(|_| after.is_none()).and_then(selected));
                }
                _ => found.extend(self.candidates(table, after).filter_map(selected).take(limit)),
            }
        }
        let mut found = merged(found);
        found.truncate(limit);
        found
    }

    pub(super) fn object(&self, cache: &Cache, key: &Key) -> Option<Cached> {
        cache.tables_of(&self.feeds).find_map(|table| self.selected(cache, table, table.get(key)?))
    }

    pub(super) fn json(&self, cached: &Cached) -> Result<Box<RawValue>, NoAnswer> {
        let json = if self.envelopes || cached.feed.sensitive {
            to_raw_value(&cached.envelope_json()).map_err(|error| error.to_string())
        } else {
            cached.json().map_err(|error| error.to_string())
        };
        json.map_err(NoAnswer::Unavailable)
    }

    /// By the narrowest index that the query has.
    fn candidates<'a>(&'a self, table: &'a Table, after: Option<&'a Key>) -> Box<dyn Iterator<Item = Cached> + 'a> {
        let namespace = self.namespace.as_deref();
        let is_later = move |cached: &Cached| Some(&cached.envelope().key) > after;
        match (&self.owner, &self.index) {
            (Some(owner), _) => Box::new(table.owned_by(namespace, owner).filter(is_later)),
            (None, Some((name, value))) => Box::new(
                table.index_named(name).into_iter().flat_map(|index| table.indexed(index, value)).filter(is_later),
            ),
            (None, None) => Box::new(table.select(namespace, &self.labels, after)),
        }
    }

    /// The best copy of an object, if it matches. Another feed's copy may be older, or lack the body.
    fn selected(&self, cache: &Cache, table: &Table, cached: Cached) -> Option<Cached> {
        let is_indexed = self.index.as_ref().is_none_or(|(name, value)| {
            let index = table.index_named(name);
            cached.object.indexed.as_slice().iter().any(|found| Some(found.0) == index && found.1 == value)
        });
        let others = cache.tables_of(&self.feeds).filter(|other| other.spec != table.spec);
        let other = best(others.filter_map(|other| other.get(&cached.envelope().key)));
        best(other.into_iter().chain([cached])).filter(|best| is_indexed && self.matches(best))
    }

    fn matches(&self, cached: &Cached) -> bool {
        let key = &cached.envelope().key;
        self.namespace.as_deref().is_none_or(|namespace| key.namespace() == Some(namespace))
            && self.name.as_deref().is_none_or(|name| key.name() == name)
            && (self.search.is_empty() || key.to_string().to_lowercase().contains(&self.search))
            && self.owner.as_ref().is_none_or(|uid| cached.envelope().owners.iter().any(|owner| owner.uid == *uid))
            && self.owner_name.as_ref().is_none_or(|name| cached.envelope().owners.iter().any(|it| is_named(it, name)))
            && self.labels.matches(cached.envelope())
            && (self.fields.paths().next().is_none() || self.fields.matches(&cached.shown()))
    }

    /// Any field can be selected on, so a misspelt one would pass for an empty result.
    fn check_fields(&self, resource: &Resource, tables: &Tables<'_>) -> Result<Vec<String>, NoAnswer> {
        let mut notices = Vec::new();
        for path in self.fields.paths().filter(|path| !["metadata.name", "metadata.namespace"].contains(path)) {
            if tables.iter().any(|(_, table)| table.spec.sensitive) {
                return Err(NoAnswer::Invalid(format!(
                    "{resource} is sensitive, so only its name and namespace can be selected on"
                )));
            }
            let mut objects = tables.iter().flat_map(|(_, table)| table.objects().map(|object| table.cached(object)));
            if !objects.any(|cached| !warmlog_apimachinery::fields::field(&cached.shown(), path).is_null()) {
                notices.push(format!("none of the recorded {resource} has the field {path}"));
            }
        }
        Ok(notices)
    }
}

impl Overview {
    /// A live store answers only from the feeds of this run, once it knows which those are.
    pub(super) fn tables(&self) -> impl Iterator<Item = (FeedId, &Table)> {
        self.state.cache.tables().filter(|(feed, _)| {
            self.health.as_ref().is_none_or(|health| health.server_error.is_some() || health.feeds.contains_key(feed))
        })
    }

    fn covering(&self, resource: &Resource, namespace: Option<&str>) -> Result<Tables<'_>, NoAnswer> {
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
            return Err(NoAnswer::NotRecorded(message));
        }
        let is_behind =
            |feed| self.health.as_ref().is_some_and(|health| health.feeds.get(feed).is_none_or(|feed| !feed.caught_up));
        match tables.iter().find(|(feed, _)| is_behind(feed)) {
            Some((_, table)) => Err(NoAnswer::Unavailable(format!(
                "{} has not caught up with the API server; `warmlog status` shows why",
                table.spec
            ))),
            None => Ok(tables),
        }
    }

    fn notices(&self, name: &ResourceName, resource: &Resource, tables: &Tables<'_>, query: &PageQuery) -> Vec<String> {
        let any = |test: fn(&Table) -> bool| tables.iter().any(|(_, table)| test(table));
        let is_whole = |(_, table): &(_, &Table)| {
            !table.spec.is_filtered()
                && (table.spec.namespace.is_none() || query.namespace.is_some())
                && (query.envelopes || !table.spec.metadata_only)
        };
        let mut notices = self.general_notices();
        notices.extend(self.caveats(tables));
        if let Some(asked) = name.version().filter(|asked| *asked != resource.version) {
            notices.push(format!("{resource} is recorded in {}, not {asked}", resource.version));
        }
        if !tables.iter().any(is_whole) {
            notices.push(format!("the store has only {}", described(tables)));
        }
        if any(|table| table.spec.sensitive) && !query.envelopes {
            notices.push(format!("{resource} is sensitive, so only metadata is shown"));
        }
        notices
    }
}

fn is_named(owner: &Owner, name: &str) -> bool {
    let (kind, name) = name.split_once('/').unwrap_or((&owner.kind, name));
    owner.kind.eq_ignore_ascii_case(kind) && owner.name == name
}

fn index_term(term: &str, resource: &Resource, tables: &Tables<'_>) -> Result<(String, String), NoAnswer> {
    match term.split_once('=') {
        None => Err(NoAnswer::Invalid(format!("an index is asked as name=value, not {term:?}"))),
        // An answer would confirm a guess at the value.
        Some(_) if tables.iter().any(|(_, table)| table.spec.sensitive) => {
            Err(NoAnswer::Invalid(format!("{resource} is sensitive, so its indexes cannot be asked")))
        }
        Some((name, _)) if tables.iter().all(|(_, table)| table.index_named(name).is_none()) => {
            Err(NoAnswer::NotRecorded(format!("{resource} has no index {name:?}")))
        }
        Some((name, value)) => Ok((name.into(), value.into())),
    }
}

fn described(tables: &Tables<'_>) -> String {
    Vec::from_iter(tables.iter().map(|(_, table)| table.spec.to_string())).join(", ")
}
