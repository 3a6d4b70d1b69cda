//! Reading the caches of an attempt. A change to whatever was asked for runs the key again.

use serde_json::Value;
use serde_json::value::RawValue;
use warmlog_apimachinery::{ResourceName, Selector};
use warmlog_engine::cache::{Cached, DecodeError, Table};
use warmlog_engine::controller::{Attempt, Failure};
use warmlog_store::record::{FeedId, FollowedCache, Members, Read, Resource};
use warmlog_store::{Key, Uid};

/// Why a call could not be made, or failed.
pub(crate) enum Halt {
    Failed(Failure),
    /// The run has no cache of this resource yet.
    NoCache(ResourceName),
    /// In a replay: the body of this object is not recorded.
    NoBody(String),
}

#[derive(Clone, Copy)]
pub(crate) struct Caches<'a> {
    pub(crate) attempt: &'a Attempt,
    /// In a replay, they fill in sensitive objects. One with no namespace stands for that name in any.
    pub(crate) stand_ins: &'a [Value],
}

#[derive(Clone, Copy)]
pub(crate) struct Cache<'a> {
    attempt: &'a Attempt,
    followed: &'a FollowedCache,
}

impl<'a> Caches<'a> {
    pub(crate) fn of(self, name: &ResourceName) -> Result<Cache<'a>, Halt> {
        let resource = name.find(self.attempt.followed.iter().map(|cache| &cache.resource));
        let followed = self.attempt.followed.iter().find(|cache| Some(&cache.resource) == resource);
        Ok(Cache { attempt: self.attempt, followed: followed.ok_or_else(|| Halt::NoCache(name.clone()))? })
    }

    /// An object as a hook is sent it.
    pub(crate) fn json(self, object: &Cached) -> Result<Box<RawValue>, Halt> {
        let whole = if object.has_body() { Some(object.clone()) } else { self.filled_in(object) };
        let whole =
            whole.ok_or_else(|| Halt::NoBody(format!("{} {}", object.feed.resource.kind, object.envelope().key)))?;
        self.attempt.ticket.secrets.note(&whole);
        Ok(whole.json()?)
    }

    fn filled_in(self, object: &Cached) -> Option<Cached> {
        let in_its_namespace = |stand_in: &Value| {
            let mut stand_in = stand_in.clone();
            let namespace = object.envelope().key.namespace()?;
            stand_in["metadata"].as_object_mut()?.entry("namespace").or_insert(namespace.into());
            Some(stand_in)
        };
        let for_any_namespace = || Vec::from_iter(self.stand_ins.iter().filter_map(in_its_namespace));
        object.filled_in(self.stand_ins).or_else(|| object.filled_in(&for_any_namespace()))
    }
}

impl<'a> Cache<'a> {
    pub(crate) fn resource(self) -> &'a Resource {
        &self.followed.resource
    }

    pub(crate) fn is_sensitive(self) -> bool {
        self.attempt.view.tables_of(&self.followed.feeds).next().is_none_or(|table| table.spec.sensitive)
    }

    pub(crate) fn covers(self, namespace: &str) -> bool {
        self.attempt.view.tables_of(&self.followed.feeds).any(|table| table.spec.covers(Some(namespace)))
    }

    pub(crate) fn get(self, key: &Key) -> Result<Option<Cached>, Halt> {
        let tables = self.read(key.namespace(), Members::Named(key.name().into()))?;
        Ok(tables.iter().find_map(|table| table.get(key)))
    }

    /// The same, and a change to the object runs nothing.
    pub(crate) fn peek(self, key: &Key) -> Option<Cached> {
        self.attempt.view.find(&self.followed.feeds, key)
    }

    pub(crate) fn select(self, namespace: Option<&str>, selector: &Selector) -> Result<Vec<Cached>, Halt> {
        let is_all = *selector == Selector::default();
        let members = if is_all { Members::All } else { Members::Labelled(selector.to_string().into()) };
        Ok(self.read(namespace, members)?.iter().flat_map(|table| table.select(namespace, selector, None)).collect())
    }

    pub(crate) fn owned_by(self, namespace: Option<&str>, owner: &Uid) -> Result<Vec<Cached>, Halt> {
        let tables = self.read(namespace, Members::OwnedBy(owner.as_str().into()))?;
        Ok(tables.iter().flat_map(|table| table.owned_by(namespace, owner)).collect())
    }

    fn read(self, namespace: Option<&str>, members: Members) -> Result<Vec<&'a Table>, Halt> {
        let Attempt { ticket, view, .. } = self.attempt;
        ticket.reads.follow(|| Read { cache: self.followed.id, namespace: namespace.map(Into::into), members });
        let can_have = |table: &Table| namespace.is_none() || table.spec.covers(namespace);
        let feeds = self.followed.feeds.iter().copied().filter(|feed| view.table(*feed).is_none_or(can_have));
        let feeds = Vec::from_iter(feeds);
        if !self.followed.scope.iter().chain(&feeds).all(|feed| ticket.reads.admit(*feed)) {
            return Err(Failure::new("it waits for a cache").into());
        }
        let table = |feed: &FeedId| view.table(*feed).ok_or_else(|| Halt::NoCache(self.resource().into()));
        feeds.iter().map(table).collect()
    }
}

/// `Kind.apiVersion`, under which a call has the objects of one resource.
pub(crate) fn group_name(resource: &Resource) -> String {
    format!("{}.{}", resource.kind, resource.api_version())
}

/// The resource that a rule's `apiVersion` and `resource` name.
pub(crate) fn resource_name(api_version: &str, plural: &str) -> Result<ResourceName, String> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let name = format!("{plural}.{version}.{group}").parse::<ResourceName>().ok();
    name.filter(|name| name.version() == Some(version) && name.group() == Some(group)).ok_or_else(|| {
        format!("apiVersion {api_version:?} and resource {plural:?} are not a pair such as apps/v1 and deployments")
    })
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<DecodeError> for Halt {
    fn from(error: DecodeError) -> Self {
        Self::Failed(error.into())
    }
}

/// The text may quote no sensitive object but by its values, which are masked.
impl From<String> for Halt {
    fn from(problem: String) -> Self {
        Self::Failed(Failure::new(problem))
    }
}
