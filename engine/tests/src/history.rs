//! The past, read back from a real store and from an archive of it, against what the engine held at the time.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use fastrand::Rng;
use warmlog_engine::State;
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::recording::{Recording, When};
use warmlog_store::{Fold, History, Log, Moment, Position, Record, Retention, Store};

use crate::world::*;

/// Listeners are left out of archives.
fn contents(state: &State) -> Vec<Record> {
    let is_listeners = |record: &Record| {
        matches!(record, Record::ListenerAttached { .. } | Record::ListenerSaved { .. } | Record::PairSaved { .. })
    };
    state.snapshot().filter(|record| !is_listeners(record)).collect()
}

fn act(world: &mut World, rng: &mut Rng) {
    let name = ["a", "b", "c"][rng.usize(..3)];
    match rng.u8(..12) {
        0 => world.server.compact(),
        1 => world.server.delete("Pod", &key(&format!("{name}-0"))),
        2 => world.server.delete("Set", &key(name)),
        3..=5 => world.touch(name),
        6..=8 => world.put_pod(&format!("{name}-0"), name),
        _ => world.pass(Duration::from_mins(rng.u64(..500))),
    }
    world.sync();
    if let Some(name) = world.running().first().map(ToString::to_string) {
        world.finish(&name, if rng.bool() { ok() } else { failure() });
    }
}

#[test]
fn the_state_at_every_position_is_what_was_live_then() {
    for seed in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let mut rng = Rng::with_seed(seed);
        let mut world = World::settled(&["a", "b"]);
        let store = Store::at(folder.path().join("store")).unwrap();
        let started = world.log[0].0.time;
        // A generation lasts an eighth of the age limit, and the run is shorter than the limit.
        let retention = Retention { max_age: Duration::from_hours(8 * 24), ..Retention::default() };
        let open = |now| Log::open::<State>(store.lock().unwrap(), retention, now).unwrap().log;
        let mut log = open(started);
        let mut live = BTreeMap::new();
        let mut fold = State::default();
        for round in 1..=120 {
            if round % 30 == 0 {
                drop(log);
                log = open(world.now);
                world.restart();
            }
            act(&mut world, &mut rng);
            for commit in world.log[live.len()..].chunk_by(|(a, _), (b, _)| a.time == b.time) {
                log.commit(commit[0].0.time, &Vec::from_iter(commit.iter().map(|(_, record)| record.clone())));
                for (stamp, record) in commit {
                    fold.apply(*stamp, record.clone());
                    live.insert(stamp.position, contents(&fold));
                }
            }
            assert!(contents(&fold) == contents(world.engine.state()), "seed {seed}: the engine holds something else");
            log.maintain(world.now, world.engine.state());
        }
        drop(log);
        assert!(store.usage().unwrap().generations >= 3, "seed {seed}");

        let stopped = Recording::of(History::of_stopped(&store).unwrap());
        let path = folder.path().join("archive");
        let middle = Position::new(live.len() as u64 / 2);
        let export = ExportQuery { since: Some(When::from(Moment::Position(middle))), ..ExportQuery::default() };
        export.prepare(&stopped).unwrap().write_to(File::create(&path).unwrap()).unwrap();
        let archive = Recording::of(History::of_archive(&path).unwrap());
        for (position, expected) in &live {
            let state_in = |recording: &Recording| {
                recording.overview(Some(When::from(Moment::Position(*position)))).map(|past| contents(&past.state))
            };
            assert!(state_in(&stopped).unwrap() == *expected, "seed {seed}, position {position}");
            assert!(
                state_in(&archive).ok().as_ref() == (*position >= middle).then_some(expected),
                "seed {seed}, position {position}"
            );
        }
    }
}
