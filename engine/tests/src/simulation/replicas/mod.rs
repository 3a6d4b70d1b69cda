//! Three replicas and one lease, in seeded runs where anything can happen between any two calls.
//!
//! `chance` picks what happens to the `fleet`, each `replica` of which runs an engine as the driver does. They meet in
//! the `election` and over each `link`. The `model` says what must hold whatever is lost, and uses none of the engine's
//! code. Now and then a `handover` lets the links drain, and holds the next leader to exactly what the last one owed.
//! Each seed ends at `rest`.

mod chance;
mod drain;
mod election;
mod fleet;
mod handover;
mod link;
mod model;
mod replica;
mod rest;

use std::collections::BTreeMap;

use fleet::Fleet;

const STEPS: usize = 1000;
const QUICK_SEEDS: u64 = 32;

fn simulate(seed: u64) -> Fleet {
    let mut fleet = Fleet::new(seed);
    (0..STEPS).for_each(|_| fleet.take_a_chance());
    fleet.settle();
    fleet
}

#[test]
fn no_takeover_loses_work_and_one_over_a_drained_link_repeats_none() {
    let seeds = warmlog_rounds::seeds(QUICK_SEEDS);
    let mut reached = BTreeMap::<_, u64>::new();
    warmlog_rounds::for_each(seeds.clone(), |seed| {
        simulate(seed).reached.iter().for_each(|(case, count)| *reached.entry(*case).or_default() += count);
    });
    println!("seeds {seeds:?} reached {reached:#?}");

    // A simulation that never gets anywhere would pass too. A few seeds, run to repeat a failure, need not.
    let expected = "handover after a clean stop,handover after a kill,handover after a freeze,\
        handover to a seeded store,handover to a standby that lags,handover to another revision,\
        failure count kept,retry time kept,timer kept,pause kept,removal kept,settled key left alone,\
        listener goes on,listener reset,removal handed on,removal forgotten by the mark,removal outlived its leader,\
        late report,repair,upgrade,takeover with a sweep,empty store,power loss,read set taken over";
    let missing = Vec::from_iter(expected.split(',').filter(|case| !reached.contains_key(case)));
    assert!(missing.is_empty() || seeds.end - seeds.start < QUICK_SEEDS, "no seed came to {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let first = warmlog_rounds::seeds(QUICK_SEEDS).start;
    warmlog_rounds::for_each(first..first + 2, |seed| {
        assert!(simulate(seed).trace == simulate(seed).trace, "two runs logged different records");
    });
}
