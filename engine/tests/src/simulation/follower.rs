//! A third controller, for Sets, which owns and watches nothing, and follows its reads. Each attempt makes other ones.
//!
//! After every commit, a key that is owed nothing must have read what the cache has now. And a change may trigger only
//! a key that has read it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warmlog_engine::controller::{Attempt, Definition, Relation, Route, Tuning};
use warmlog_store::record::{CacheId, Cause, ControllerSpec, FeedId, FollowedCache, Outcome, Resource};
use warmlog_store::{Position, Record};

use super::checks::objects_of;
use super::cluster::{CONFIGS, LINKS, Name, Object, Objects, key, name_of};
use super::lookups::{Lookup, Wanted};
use super::process::Simulation;
use crate::world::{Never, PODS, SETS};

pub const FOLLOWER: &str = "follower";
const KINDS: [usize; 3] = [PODS, CONFIGS, LINKS];

/// For each key, what its last attempt asked and was told.
pub type Answers = BTreeMap<Name, Vec<(Lookup, Vec<(Name, u64, u64)>)>>;

pub fn followed_cache(kind: usize, feed: FeedId) -> FollowedCache {
    FollowedCache {
        id: CacheId(kind as u64),
        resource: Resource { plural: kind.to_string().into(), ..Resource::default() },
        index: None,
        feeds: vec![feed],
        scope: None,
    }
}

impl Simulation {
    pub fn follower(&self, ids: &[FeedId]) -> Definition {
        Definition {
            spec: ControllerSpec {
                name: FOLLOWER.into(),
                revision: Some("1".into()),
                primary: vec![ids[SETS]],
                ..ControllerSpec::default()
            },
            routes: vec![Route { feeds: vec![ids[SETS]], relation: Relation::Primary, filter: None }],
            reads: KINDS.map(|kind| ids[kind]).into(),
            follows: Some(KINDS.map(|kind| followed_cache(kind, ids[kind])).into()),
            // A periodic sweep would hide a trigger that was lost.
            tuning: Tuning { sweep_every: Duration::MAX, ..Tuning::default() },
            reconciler: Arc::new(Never),
            unserved: Vec::new(),
        }
    }

    pub fn launch_follower(&mut self, attempt: Attempt) {
        let mut answers = Vec::new();
        for _ in 0..self.rng.u8(..4) {
            let name = self.rng.u8(..4);
            let wanted = match self.rng.u8(..12) {
                0 => Wanted::All,
                1 => Wanted::NotLabelledFor(name),
                2..4 => Wanted::LabelledFor(name),
                4..6 => Wanted::OwnedBy(name),
                _ => Wanted::Named(name),
            };
            let lookup = Lookup { kind: self.rng.choice(KINDS).unwrap(), wanted };
            let feed = self.run.wires[lookup.kind].id;
            attempt.ticket.reads.follow(|| lookup.as_read());
            attempt.ticket.reads.admit(feed);
            answers.push((lookup, lookup.answer(&objects_of(attempt.view.table(feed).unwrap()))));
        }
        let key = name_of(attempt.key());
        self.model.followed.start(key, answers.iter().map(|(lookup, _)| *lookup).collect());
        self.answers.insert(key, answers);
        self.run.readers.push(attempt);
    }

    pub fn check_trigger_was_read(&mut self, position: Position, record: &Record) {
        let is_follower = |id| self.run.engine.state().controllers[id].spec.name == FOLLOWER;
        let followed = &mut self.model.followed;
        match record {
            Record::Put { feed, object } | Record::Removed { feed, object } => {
                let kind = self.run.wires.iter().position(|wire| wire.id == *feed).unwrap();
                let exists = matches!(record, Record::Put { .. });
                followed.change(position, (kind, name_of(&object.envelope.key)), Object::of(&object.envelope), exists);
            }
            Record::AttemptWaited { controller, key, .. } if is_follower(controller) => {
                followed.end(name_of(key), true)
            }
            Record::AttemptEnded { controller, key, outcome } if is_follower(controller) => {
                followed.end(name_of(key), matches!(outcome, Outcome::Succeeded { .. } | Outcome::Failed { .. }))
            }
            Record::Triggered { key, cause: Cause::Read(change), .. } => {
                assert!(
                    followed.has_read(name_of(key), *change),
                    "{key} was triggered by {change}, which it had not read"
                )
            }
            _ => {}
        }
    }

    pub fn check_idle_followers_are_current(&self) {
        let state = self.run.engine.state();
        let Some(stored) = state.controllers.values().find(|it| it.spec.name == FOLLOWER) else { return };
        if !self.model.is_attached || stored.progress.owed_sweep.is_some() {
            return;
        }
        let table = |kind: usize| state.cache.table(self.run.wires[kind].id).filter(|table| table.schema().is_some());
        let sets = table(SETS).map(objects_of).unwrap_or_default();
        for name in sets.keys().filter(|name| stored.queue.get(&key(**name)).is_none()) {
            for (lookup, answer) in &self.answers[name] {
                // A first list is routed when it ends.
                let now = table(lookup.kind).map(|table| lookup.answer(&objects_of(table)));
                assert!(now.is_none_or(|now| now == *answer), "follower {name} is idle on an old answer to {lookup:?}");
            }
        }
    }

    pub fn check_followers_settled(&self) {
        let now = |kind| -> &Objects { self.cluster.newest(kind) };
        for name in now(SETS).keys() {
            for (lookup, answer) in &self.answers[name] {
                assert_eq!(*answer, lookup.answer(now(lookup.kind)), "follower {name} settled on an old {lookup:?}");
            }
        }
    }
}
