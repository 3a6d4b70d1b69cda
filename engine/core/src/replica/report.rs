//! A leader's queues as a standby holds them, and the updates that keep them so.

use std::collections::BTreeMap;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use warmlog_store::record::{ControllerId, Job, ReadSet, Removal, Work};
use warmlog_store::{Key, Record, Text, Uid};

use super::Summary;
use crate::State;
use crate::state::{ControllerState, cut_off, differing_keys};

/// All that a leader has said over one link. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Report {
    pub summary: Summary,
    /// By the controller's name.
    pub queues: BTreeMap<Text, OrdMap<Key, Owed>>,
    pub read_sets: BTreeMap<Text, OrdMap<Key, ReadSet>>,
}

/// What the leader owes one key. An attempt that is running there is still owed.
#[derive(Clone, Debug, PartialEq)]
pub struct Owed {
    pub removals: Vec<(Removal, Job)>,
    pub live: Option<(Uid, Job)>,
}

/// The keys whose work or read set differs between two of a leader's states.
#[derive(Serialize, Deserialize)]
pub struct Update {
    pub summary: Summary,
    names: Vec<(ControllerId, Text)>,
    /// That of the live object, for each record.
    uids: Vec<Option<Uid>>,
    /// They hold objects, and so travel as the log would store them.
    #[serde(skip)]
    pub records: Vec<Record>,
}

impl Update {
    /// It takes time in proportion to the difference.
    pub fn between(before: &State, after: &State, summary: Summary) -> Self {
        let mut update = Self { summary, names: Vec::new(), uids: Vec::new(), records: Vec::new() };
        let empty = ControllerState::default();
        for (&controller, stored) in &after.controllers {
            if !update.summary.controllers.contains_key(&stored.spec.name) {
                continue;
            }
            update.names.push((controller, stored.spec.name.clone()));
            let earlier = before.controllers.get(&controller).unwrap_or(&empty);
            for key in differing_keys(&earlier.read_sets, &stored.read_sets) {
                let reads = stored.read_sets.get(key).cloned().unwrap_or_default();
                update.uids.push(None);
                update.records.push(Record::ReadSetSaved { controller, key: key.clone(), reads });
            }
            for key in earlier.queue.differences(&stored.queue) {
                let work = stored.queue.get(key).cloned().unwrap_or_default();
                let live = after.cache.find(&stored.spec.primary, key).filter(|_| work != Work::default());
                update.uids.push(live.map(|live| live.envelope().uid.clone()));
                update.records.push(Record::KeySaved { controller, key: key.clone(), work });
            }
        }
        update
    }

    /// The part of `state` that a standby holds once it has this update, for the next to start from.
    pub fn told(&self, state: &State) -> State {
        let told = self.names.iter().filter_map(|(id, _)| Some((*id, state.controllers.get(id)?.clone())));
        State { controllers: told.collect(), ..State::default() }
    }
}

impl Report {
    /// `None` if the update is not one that [`Update::between`] makes.
    pub fn updated(mut self, Update { summary, names, uids, records }: Update) -> Option<Self> {
        (uids.len() == records.len()).then_some(())?;
        let names = BTreeMap::from_iter(names);
        self.queues.retain(|name, _| summary.controllers.contains_key(name));
        self.read_sets.retain(|name, _| summary.controllers.contains_key(name));
        for (record, uid) in records.into_iter().zip(uids) {
            if let Record::ReadSetSaved { controller, key, reads } = record {
                let read_sets = self.read_sets.entry(names.get(&controller)?.clone()).or_default();
                if reads.is_empty() {
                    read_sets.remove(&key)
                } else {
                    read_sets.insert(key, reads)
                };
                continue;
            }
            let Record::KeySaved { controller, key, mut work } = record else { return None };
            work.removals.iter().all(|(removal, _)| removal.object.envelope.key == key).then_some(())?;
            cut_off(&mut work);
            let live = uid.zip(Some(work.live).filter(|job| *job != Job::default()));
            let queue = self.queues.entry(names.get(&controller)?.clone()).or_default();
            match (work.removals, live) {
                (removals, None) if removals.is_empty() => queue.remove(&key),
                (removals, live) => queue.insert(key, Owed { removals, live }),
            };
        }
        Some(Self { summary, ..self })
    }
}
