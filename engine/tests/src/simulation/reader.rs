//! A second controller, which maps and reads caches. It has no model of its queue. It is held to one rule: at rest,
//! every key's last attempt has seen the final state of whatever triggers it.
//!
//! It is for Sets. It owns Pods by their metadata, and reads them from the first controller's full feed. It watches
//! Configs, and maps each to the Set that the Link of the same name belongs to. Links are only a cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use warmlog_engine::cache::{Cache, Cached};
use warmlog_engine::controller::{Attempt, Definition, Failure, Reads, Relation, Route, Tuning};
use warmlog_store::Key;
use warmlog_store::record::{ControllerSpec, FeedId};

use super::checks::objects_of;
use super::cluster::{CONFIGS, LINKS, Name, Objects, key, name_of};
use super::process::{POD_METADATA, Simulation};
use crate::world::{Never, PODS, SETS, ok};

pub const READER: &str = "reader";

/// For each key, the objects of each kind that its last attempt read. An attempt that had to wait read none.
pub type Seen = BTreeMap<Name, Option<[Objects; 3]>>;

impl Simulation {
    pub fn reader(&self, ids: &[FeedId]) -> Definition {
        let links = ids[LINKS];
        let mapper = move |config: &Cached, cache: &Cache, reads: &Reads| {
            reads.admit(links);
            let link = objects_of(cache.table(links).unwrap()).remove(&name_of(&config.envelope().key));
            Ok(Vec::<Key>::from_iter(link.and_then(|link| link.owner).map(key)))
        };
        let route = |wire: usize, relation| Route { feeds: vec![ids[wire]], relation, filter: None };
        Definition {
            spec: ControllerSpec {
                name: READER.into(),
                revision: Some("1".into()),
                primary: vec![ids[SETS]],
                owned: vec![ids[POD_METADATA]],
                watched: vec![ids[CONFIGS]],
                removals: false,
            },
            routes: vec![
                route(SETS, Relation::Primary),
                route(POD_METADATA, Relation::Owned),
                route(CONFIGS, Relation::Watched(Arc::new(mapper))),
            ],
            reads: vec![ids[PODS], links],
            follows: None,
            // A periodic sweep would hide a trigger that was lost.
            tuning: Tuning { sweep_every: std::time::Duration::MAX, ..Tuning::default() },
            reconciler: Arc::new(Never),
            unserved: Vec::new(),
        }
    }

    pub fn launch_reader(&mut self, attempt: Attempt) {
        let read = |kind: usize| {
            let feed = self.run.wires[kind].id;
            attempt.ticket.reads.admit(feed).then(|| objects_of(attempt.view.table(feed).unwrap()))
        };
        let seen = (|| Some([read(SETS)?, read(PODS)?, read(CONFIGS)?]))();
        self.seen.insert(name_of(attempt.key()), seen);
        self.run.readers.push(attempt);
    }

    /// Returns false if none is running.
    pub fn end_a_reader(&mut self, may_fail: bool) -> bool {
        let Some(index) = self.rng.choice(0..self.run.readers.len()) else { return false };
        let result = if may_fail && self.rng.u8(..8) == 0 { Err(Failure::new("no")) } else { ok() };
        self.run.engine.finish(&self.run.readers.remove(index).ticket, result);
        true
    }

    /// Nothing watches Links, so a change to one counts only once the feed has had to catch up with it.
    pub fn relink_while_down(&mut self) {
        let name = self.rng.u8(..3);
        let owner = self.rng.u8(..4);
        self.cluster.put(LINKS, name, Some(owner));
        if self.rng.bool() {
            self.cluster.put(CONFIGS, name, None);
        }
        self.cluster.cached = self.cluster.version();
    }

    pub fn check_readers_settled(&self) {
        let now = |kind| self.cluster.newest(kind);
        for (&name, set) in now(SETS) {
            let seen = self.seen.get(&name).and_then(Option::as_ref);
            let [sets, pods, configs] = seen.unwrap_or_else(|| panic!("reader {name} never got past its reads"));
            assert_eq!(sets[&name].content, set.content, "reader {name} settled on an older Set");

            let owned = |pods: &Objects| {
                let owned = pods.iter().filter(|(_, pod)| pod.owner == Some(name));
                Vec::from_iter(owned.map(|(name, pod)| (*name, pod.content)))
            };
            assert_eq!(owned(pods), owned(now(PODS)), "reader {name} settled on older Pods");

            let links =
                now(LINKS).iter().filter(|(_, it)| it.owner == Some(name) && it.version > self.cluster.restored);
            for (linked, link) in links {
                if let Some(config) = now(CONFIGS).get(linked).filter(|config| config.content > link.version) {
                    let seen = configs.get(linked).map(|config| config.content);
                    assert_eq!(seen, Some(config.content), "reader {name} settled on an older Config");
                }
            }
        }
    }
}
