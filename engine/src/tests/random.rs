//! Seeded runs in which anything can happen between any two steps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use warmlog_store::{Fold, Key, Record};

use super::interventions::{ask, one, whole};
use super::secs;
use super::server::fault;
use super::world::*;
use crate::cache::{Cached, Indexer};
use crate::controller::{Action, Attempt};
use crate::feed::FaultKind;
use crate::listener::{Content, Delivery};

/// What successful attempts saw.
#[derive(Default)]
struct Seen {
    last: BTreeMap<Key, (Value, Vec<Value>)>,
    live: BTreeSet<String>,
    removed: BTreeSet<String>,
    /// The Pods, as the listener makes them out.
    heard: BTreeMap<Key, Cached>,
}

impl Seen {
    /// Takes one delivery and confirms it. Returns false if there is none.
    fn listen(&mut self, world: &mut World) -> bool {
        let Some(Delivery { position, content }) = world.engine.deliver(&LISTENER.into(), None) else { return false };
        match content {
            Content::Reset(pods) => {
                self.heard = pods.into_iter().map(|pod| (pod.envelope().key.clone(), pod)).collect()
            }
            Content::Pair(Some(last), None) => assert!(self.heard.remove(&last.envelope().key).is_some()),
            Content::Pair(old, new) => {
                let before = self.heard.insert(new.as_ref().unwrap().envelope().key.clone(), new.unwrap());
                assert_eq!(
                    before.as_ref().map(Cached::envelope),
                    old.as_ref().map(Cached::envelope),
                    "a change was skipped"
                );
            }
        }
        world.engine.deliver(&LISTENER.into(), Some(position));
        world.step();
        true
    }

    fn note(&mut self, attempt: &Attempt) {
        let uid = attempt.object.envelope().uid.to_string();
        if attempt.departure.is_some() {
            self.removed.insert(uid);
            return;
        }
        assert!(!self.removed.contains(&uid), "{uid} ran after its removal");
        self.live.insert(uid);
        let children = attempt.owned().flat_map(|(_, pods)| pods).map(|pod| pod.decode().unwrap()).collect();
        self.last.insert(attempt.key().clone(), (attempt.object.decode().unwrap(), children));
    }
}

fn random_step(world: &mut World, seen: &mut Seen, rng: &mut Rng) {
    let (set, pod, feed) = (format!("s{}", rng.u8(..4)), format!("p{}", rng.u8(..8)), rng.usize(..2));
    match rng.u8(..40) {
        0..3 => world.touch(&set),
        3..8 => world.put_pod(&pod, &set),
        8 => world.server.delete("Set", &key(&set)),
        9 | 10 => world.server.delete("Pod", &key(&pod)),
        11 if rng.bool() => world.server.compact(),
        12 if rng.bool() => world.boot(),
        13 => world.reply(feed, fault(FaultKind::Other)),
        14 | 15 => world.pass(Duration::from_millis(rng.u64(..8000))),
        16 if rng.u8(..4) == 0 => world.set_time(world.now - secs(rng.u64(..5000))),
        17..23 if !world.running.is_empty() => {
            let name = rng.choice(world.running()).unwrap().to_owned();
            match rng.u8(..4) {
                0 => drop(world.finish(&name, failure())),
                1 => seen.note(&world.finish(&name, Ok(Action::requeue(secs(3))))),
                _ => seen.note(&world.finish(&name, ok())),
            }
        }
        23..26 => _ = seen.listen(world),
        26 if rng.bool() => {
            let (all, one, pods) = (whole(world), one(world, &set), json!({"resource": "pods"}));
            let actions = [("pause", &all), ("resume", &all), ("retry", &one), ("trigger", &one), ("relist", &pods)];
            let (action, fields) = rng.choice(actions).unwrap();
            let _ = ask(world, action, fields.clone());
        }
        _ => _ = world.exchange(feed),
    }
    let distinct = BTreeSet::from_iter(world.running());
    assert!(distinct.len() == world.running.len() && distinct.len() <= world.tuning.workers.get());
}

fn settle(world: &mut World, seen: &mut Seen) {
    ask(world, "resume", whole(world)).unwrap();
    world.sync();
    while seen.listen(world) {}
    for _ in 0..3 {
        world.pass(secs(300));
        while let Some(name) = world.running().first().map(ToString::to_string) {
            seen.note(&world.finish(&name, ok()));
        }
    }
}

#[test]
fn every_owner_ends_up_having_seen_the_final_state() {
    for seed in 0..200 {
        // Shown only if the test fails.
        println!("seed {seed}");
        let (mut rng, mut world, mut seen) = (Rng::with_seed(seed), World::new(), Seen::default());
        world.controller.as_mut().unwrap().removals = true;
        world.tuning.workers = 2.try_into().unwrap();
        world.tuning.sweep_every = Duration::MAX;
        world.boot();
        (0..400).for_each(|_| random_step(&mut world, &mut seen, &mut rng));
        settle(&mut world, &mut seen);

        world.assert_in_step();
        let (sets, pods) = (world.server.objects("Set"), world.server.objects("Pod"));
        assert!(seen.heard.values().map(|pod| pod.decode::<Value>().unwrap()).eq(pods.values().copied().cloned()));
        for (key, set) in &sets {
            let is_child = |pod: &&&Value| pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
            let children = Vec::from_iter(pods.values().filter(is_child).map(|pod| (*pod).clone()));
            assert_eq!(seen.last.get(key), Some(&((*set).clone(), children)));
        }
        let alive = BTreeSet::from_iter(sets.values().map(|set| set["metadata"]["uid"].as_str().unwrap().to_owned()));
        assert!(seen.live.iter().all(|uid| alive.contains(uid) != seen.removed.contains(uid)), "a removal was lost");
        assert!(world.engine.state().controllers.values().all(|controller| controller.queue.iter().next().is_none()));
    }
}

#[test]
fn the_fold_of_the_log_equals_the_live_state_at_every_step() {
    for seed in 1000..1010 {
        let (mut rng, mut world) = (Rng::with_seed(seed), World::new());
        world.controller.as_mut().unwrap().removals = true;
        world.indexers = vec![Indexer::new("owner", 1, |pod| Ok(vec![pod.envelope().owners[0].name.to_string()]))];
        world.boot();
        let mut seen = Seen::default();
        for step in 0..300 {
            random_step(&mut world, &mut seen, &mut rng);
            let live: Vec<Record> = world.engine.state().snapshot().collect();
            assert_eq!(world.restored().snapshot().collect::<Vec<_>>(), live, "seed {seed}, step {step}");
        }
    }
}
