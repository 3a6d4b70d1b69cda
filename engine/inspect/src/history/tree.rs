//! `tree`: an object's owners and dependents, and what holds up its deletion.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_apimachinery::{Selector, grace_left};
use warmlog_engine::cache::{Cache, Cached};
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::{Key, Owner, Uid};

use super::alerts::elements;
use super::{DeletedQuery, Point};
use crate::recording::{Question, Recording, When, key_in, never_seen};

/// JSON parsers refuse much more.
const MAX_DEPTH: usize = 24;
const MAX_NODES: usize = 10_000;
const MAX_HELD_SHOWN: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TreeQuery {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub at: Option<When>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TreeReport {
    pub at: Point,
    pub object: Node,
    /// Set for a namespace that is being deleted.
    pub termination: Option<Termination>,
    pub notices: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Unless it is not recorded.
    pub resource: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    pub state: NodeState,
    /// When its deletion was asked for, or for a pod when its grace period ends.
    pub deletion_timestamp: Option<Timestamp>,
    pub finalizers: Vec<String>,
    /// Whether a foreground deletion of its owner waits for it.
    pub blocks_owner: bool,
    pub owners: Vec<Node>,
    pub dependents: Vec<Node>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NodeState {
    #[default]
    Present,
    /// An owner that no longer exists.
    Gone,
    /// A namespaced owner of a cluster-scoped object, which the garbage collector never resolves.
    Invalid,
    /// An owner that no feed would have shown.
    NotRecorded,
    /// It stands elsewhere in the tree, or the tree is too large to go on.
    NotFollowed,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Termination {
    pub remaining: Vec<Remaining>,
    /// What is left of the longest grace period among its unfinished pods.
    pub estimate_seconds: Option<u64>,
    /// What the namespace controller says, which covers resources that are not recorded.
    pub conditions: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Remaining {
    pub resource: String,
    pub count: usize,
    /// The first of those that have finalizers.
    pub held: Vec<Node>,
}

struct Family<'a> {
    cache: &'a Cache,
    seen: HashSet<Uid>,
}

impl Question for TreeQuery {
    type Answer = TreeReport;

    fn is_heavy(&self) -> bool {
        self.at.is_some()
    }

    fn answer(&self, recording: &Recording) -> Result<TreeReport, NoAnswer> {
        let overview = recording.overview(self.at)?;
        let cache = &overview.state.cache;
        let resource = resolve(&self.resource, cache.resources())?;
        let key = key_in(resource, self.namespace.as_deref(), &self.name)?;
        let Some(object) = cache.best(resource, &key) else {
            let Self { resource: named, namespace, name, at } = self.clone();
            let deleted =
                DeletedQuery { resource: named, namespace, name: Some(name), until: at, search: String::new() };
            let advice = deleted.answer(recording)?.advice().map(|advice| format!("; {advice}")).unwrap_or_default();
            let when = if self.at.is_some() { "at that moment" } else { "now" };
            return Err(never_seen(resource, &key, &format!("{when}{advice}")));
        };

        let mut family = Family { cache, seen: [object.envelope().uid.clone()].into() };
        let node =
            Node { owners: family.owners(&object, 0), dependents: family.dependents(&object, 0), ..node(&object) };
        let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
        let termination = node
            .deletion_timestamp
            .filter(|_| is_namespace)
            .map(|since| termination(cache, &object, since, overview.time()));
        let mut notices = [recording.readings(&[self.at])?, overview.general_notices()].concat();
        notices.extend(overview.caveats(&Vec::from_iter(cache.tables())));
        Ok(TreeReport { at: overview.state.last.into(), object: node, termination, notices })
    }
}

fn node(object: &Cached) -> Node {
    let envelope = object.envelope();
    let mut finalizers = Vec::from_iter(envelope.finalizers.iter().map(ToString::to_string));
    if object.feed.resource.kind == "Namespace" && envelope.deleted.is_some() {
        finalizers.extend(elements(&object.shown()["spec"]["finalizers"]).filter_map(Value::as_str).map(String::from));
    }
    Node {
        resource: Some(object.feed.resource.to_string()),
        kind: object.feed.resource.kind.to_string(),
        namespace: envelope.key.namespace().map(Into::into),
        name: envelope.key.name().into(),
        uid: envelope.uid.to_string(),
        deletion_timestamp: envelope.deleted.map(Into::into),
        finalizers,
        ..Node::default()
    }
}

impl Family<'_> {
    fn may_follow(&mut self, uid: &Uid, depth: usize) -> bool {
        depth < MAX_DEPTH && self.seen.len() < MAX_NODES && self.seen.insert(uid.clone())
    }

    fn owners(&mut self, child: &Cached, depth: usize) -> Vec<Node> {
        child.envelope().owners.iter().map(|owner| self.owner(owner, child.envelope().key.namespace(), depth)).collect()
    }

    fn owner(&mut self, owner: &Owner, namespace: Option<&str>, depth: usize) -> Node {
        let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
        let tables = self
            .cache
            .tables()
            .map(|(_, table)| table)
            .filter(|table| table.spec.resource.kind == owner.kind && table.spec.resource.group == group);
        let tables = Vec::from_iter(tables);
        let namespace = namespace.filter(|_| tables.first().is_none_or(|table| table.spec.resource.namespaced));
        let holder =
            tables.first().and_then(|table| self.cache.best(&table.spec.resource, &Key::new(namespace, &owner.name)));
        let would_show = tables
            .iter()
            .any(|table| !table.spec.is_filtered() && table.spec.covers(namespace) && table.progress.cursor.is_some());
        let state = match holder {
            _ if namespace.is_none() && tables.iter().any(|table| table.spec.resource.namespaced) => NodeState::Invalid,
            Some(found) if found.envelope().uid != owner.uid => NodeState::Gone,
            Some(found) if self.may_follow(&owner.uid, depth) => {
                return Node { owners: self.owners(&found, depth + 1), ..node(&found) };
            }
            Some(found) => return Node { state: NodeState::NotFollowed, ..node(&found) },
            None if would_show => NodeState::Gone,
            None => NodeState::NotRecorded,
        };
        Node {
            resource: tables.first().map(|table| table.spec.resource.to_string()),
            kind: owner.kind.to_string(),
            namespace: namespace.map(Into::into),
            name: owner.name.to_string(),
            uid: owner.uid.to_string(),
            state,
            ..Node::default()
        }
    }

    fn dependents(&mut self, owner: &Cached, depth: usize) -> Vec<Node> {
        let namespace = owner.envelope().key.namespace();
        let uid = &owner.envelope().uid;
        let children = self.cache.tables().flat_map(|(_, table)| table.owned_by(namespace, uid));
        let children = BTreeMap::from_iter(
            children.map(|child| ((child.feed.resource.to_string(), child.envelope().key.clone()), child)),
        );
        let describe = |child: &Cached| {
            let blocks_owner =
                child.envelope().owners.iter().any(|reference| reference.uid == *uid && reference.blocks_deletion);
            if self.may_follow(&child.envelope().uid, depth) {
                Node { blocks_owner, dependents: self.dependents(child, depth + 1), ..node(child) }
            } else {
                Node { blocks_owner, state: NodeState::NotFollowed, ..node(child) }
            }
        };
        children.values().map(describe).collect()
    }
}

fn termination(cache: &Cache, namespace: &Cached, deleted: Timestamp, now: Timestamp) -> Termination {
    let name = namespace.envelope().key.name();
    let everything = Selector::default();
    let mut left = BTreeMap::<String, BTreeMap<Key, Cached>>::new();
    for object in cache.tables().flat_map(|(_, table)| table.select(Some(name), &everything, None)) {
        let resource = &object.feed.resource;
        let key = &object.envelope().key;
        left.entry(resource.to_string()).or_default().extend(cache.best(resource, key).map(|best| (key.clone(), best)));
    }
    let pods = left.get("pods").into_iter().flat_map(BTreeMap::values).map(Cached::shown);
    let unfinished = pods.filter(|pod| pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed");
    let longest = unfinished.filter_map(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64()).max();
    let remaining = |(resource, objects): (&String, &BTreeMap<Key, Cached>)| Remaining {
        resource: resource.clone(),
        count: objects.len(),
        held: objects
            .values()
            .filter(|object| !object.envelope().finalizers.is_empty())
            .take(MAX_HELD_SHOWN)
            .map(node)
            .collect(),
    };
    let status = namespace.shown()["status"].take();
    let conditions = elements(&status["conditions"]).filter(|condition| condition["status"] == "True");
    Termination {
        remaining: left.iter().map(remaining).collect(),
        estimate_seconds: longest
            .and_then(|seconds| grace_left(Duration::from_secs(seconds), deleted, now))
            .map(|left| left.as_secs()),
        conditions: conditions.filter_map(|condition| condition["message"].as_str()).map(String::from).collect(),
    }
}
