//! Read your writes: a key does not run again until the cache holds what its last attempt wrote.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde_json::Value;
use warmlog_apimachinery::{FieldSelector, Selector};
use warmlog_store::record::FeedId;
use warmlog_store::{Key, Position, Time, Uid};

use super::{Completed, Sent};
use crate::cache::{Cache, Table};
use crate::feed::Feed;

/// An event that takes longer may never come, and the feed is asked to prove where it stands.
const PATIENCE: Duration = Duration::from_secs(5);

/// The writes of one attempt that the cache may not hold yet.
#[derive(Default)]
pub(super) struct Writes {
    /// A feed for each write that has no answer yet.
    unanswered: Vec<FeedId>,
    expected: Vec<(FeedId, Evidence)>,
    /// An object that an earlier write brought into a feed is reached by a later one that takes it out.
    reached: HashSet<(FeedId, Key)>,
    deadline: Option<Time>,
}

/// How to tell that a feed has received a write.
enum Evidence {
    Cursor(u64),
    /// A deletion may answer with no version, or with the one before it.
    /// With no UID, any object of that name must go.
    Gone(Key, Option<Uid>),
    /// Only a consistent read can tell.
    Unknown,
    /// The feed has caught up with a consistent read that was made after this record.
    FreshSince(Position),
}

pub(super) fn in_reach<'a>(
    sent: &'a Sent,
    cache: &'a Cache,
    feeds: &'a BTreeMap<FeedId, Feed>,
) -> impl Iterator<Item = (FeedId, &'a Table)> {
    let target = sent.target().filter(|_| sent.is_write());
    cache.tables().filter(move |(feed, table)| {
        let shares_namespace =
            |namespace: Option<&str>| namespace.zip(table.spec.namespace.as_deref()).is_none_or(|(a, b)| a == b);
        feeds.contains_key(feed)
            && target
                .as_ref()
                .is_some_and(|target| target.is(&table.spec.resource) && shares_namespace(target.namespace))
    })
}

impl Writes {
    pub(super) fn begin(&mut self, feed: FeedId) {
        self.unanswered.push(feed);
    }

    pub(super) fn answered(&mut self, feed: FeedId, table: &Table, Completed { sent, answer, found, .. }: &Completed) {
        if let Some(index) = self.unanswered.iter().position(|open| *open == feed) {
            self.unanswered.swap_remove(index);
        }
        if let Some(found) = found {
            return self.found(feed, table, sent, found);
        }
        let Some(answer) = answer.as_ref().filter(|answer| answer.status < 500) else {
            return self.expected.push((feed, Evidence::Unknown));
        };
        let Some(target) = sent.target().filter(|_| answer.is_success()) else { return };
        let is_delete = sent.method == "DELETE";
        let json = &answer.json;
        match (json["kind"].as_str(), json["details"]["name"].as_str(), json["details"]["uid"].as_str()) {
            (Some("Status"), Some(name), Some(uid)) if is_delete => {
                self.expected.push((feed, Evidence::Gone(Key::new(target.namespace, name), Some(uid.into()))))
            }
            _ if is_delete && target.name.is_none() && json.get("items").is_some() => {
                // The items are as they were before their deletion, so none says where the last one ended.
                self.expected.extend(json["items"].get(0).map(|_| (feed, Evidence::Unknown)));
            }
            (kind, ..) => self.stored(feed, table, json, kind == Some(&table.spec.resource.kind), is_delete),
        }
    }

    /// Whatever the write did, a feed that shows these `objects` has it.
    fn found(&mut self, feed: FeedId, table: &Table, sent: &Sent, objects: &[Value]) {
        let matching = Vec::from_iter(objects.iter().filter(|object| may_match(table, object)));
        matching.iter().for_each(|object| self.stored(feed, table, object, true, false));
        // The feed is not told of later changes to an object that has left it, so its version is no sign.
        if let (Some(name), Some(target), []) = (sent.object_name(), sent.target(), matching.as_slice()) {
            let key = Key::new(target.namespace.filter(|_| table.spec.resource.namespaced), &name);
            let is_on_its_way = self.reached.contains(&(feed, key.clone()));
            let uid = table.get(&key).filter(|_| !is_on_its_way).map(|cached| cached.envelope().uid.clone());
            self.expected.push((feed, Evidence::Gone(key, uid)));
        }
    }

    /// `is_whole` is false for an answer such as a Scale, which does not show the object's labels.
    fn stored(&mut self, feed: FeedId, table: &Table, object: &Value, is_whole: bool, is_delete: bool) {
        let metadata = &object["metadata"];
        let version = metadata["resourceVersion"].as_str().and_then(|version| version.parse().ok());
        let (Some(name), Some(version)) = (metadata["name"].as_str(), version) else {
            return self.expected.push((feed, Evidence::Unknown));
        };
        let key = Key::new(metadata["namespace"].as_str(), name);
        let was_in = table.get(&key).is_some() || self.reached.contains(&(feed, key.clone()));
        if !was_in && is_whole && !may_match(table, object) {
            return;
        }
        let is_held = [&metadata["finalizers"], &object["spec"]["finalizers"]]
            .iter()
            .any(|finalizers| finalizers.get(0).is_some())
            || metadata["deletionGracePeriodSeconds"].as_i64().is_some_and(|seconds| seconds > 0);
        // Taking the last finalizer off deletes the object too.
        if (is_delete || metadata["deletionTimestamp"].is_string()) && !is_held {
            self.expected.push((feed, Evidence::Gone(key.clone(), metadata["uid"].as_str().map(Into::into))));
        }
        // Only the highest version matters, so a long attempt does not pile them up.
        self.expected.retain(
            |(other, evidence)| !matches!(evidence, Evidence::Cursor(lower) if *other == feed && *lower <= version),
        );
        self.expected.push((feed, Evidence::Cursor(version)));
        self.reached.insert((feed, key));
    }

    /// A write that was dropped with its attempt may still have been made.
    pub(super) fn close(&mut self, now: Time) {
        self.expected.extend(self.unanswered.drain(..).map(|feed| (feed, Evidence::Unknown)));
        self.deadline = Some(now + PATIENCE);
    }

    /// Forgets what the cache now holds, and asks feeds to prove the rest. Returns when to look again.
    pub(super) fn review(
        &mut self,
        cache: &Cache,
        feeds: &mut BTreeMap<FeedId, Feed>,
        now: Time,
        position: Position,
    ) -> Option<Time> {
        // The clock may have been set back.
        let deadline = self.deadline?.min(now + PATIENCE);
        let is_seen = |(feed, evidence): &(FeedId, Evidence)| {
            let (Some(table), Some(open)) = (cache.table(*feed), feeds.get(feed)) else { return true };
            match evidence {
                Evidence::Cursor(version) => {
                    table.progress.cursor.as_ref().and_then(|cursor| cursor.number()) >= Some(*version)
                }
                Evidence::Gone(key, uid) => {
                    table.get(key).is_none_or(|cached| uid.as_ref().is_some_and(|uid| cached.envelope().uid != *uid))
                }
                Evidence::Unknown => false,
                Evidence::FreshSince(asked) => open.is_fresh_since(*asked),
            }
        };
        // All at once: an object that is absent may be one whose creation is still on its way.
        if self.expected.iter().all(is_seen) {
            self.expected.clear();
        }
        let overdue: Vec<_> = self.expected.iter().map(|expected| now >= deadline && !is_seen(expected)).collect();
        for ((feed, evidence), overdue) in self.expected.iter_mut().zip(overdue) {
            if matches!(evidence, Evidence::Unknown) || (overdue && !matches!(evidence, Evidence::FreshSince(_))) {
                *evidence = Evidence::FreshSince(position);
                feeds.get_mut(feed).into_iter().for_each(|feed| feed.want_fresh(position));
            }
        }
        // Signs that were seen in passing get another round.
        self.deadline = Some(if now < deadline { deadline } else { now + PATIENCE });
        self.deadline.filter(|_| !self.expected.is_empty())
    }

    pub(super) fn feeds(&self) -> impl Iterator<Item = FeedId> {
        self.unanswered.iter().copied().chain(self.expected.iter().map(|(feed, _)| *feed))
    }
}

fn may_match(table: &Table, object: &Value) -> bool {
    let label = |name: &str| object["metadata"]["labels"][name].as_str();
    table.spec.labels.parse::<Selector>().is_ok_and(|selector| selector.matches_labels(label))
        && table
            .spec
            .fields
            .parse::<FieldSelector>()
            .is_ok_and(|selector| selector.for_resource(&table.spec.resource).matches(object))
}
