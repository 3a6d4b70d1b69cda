//! The engine against a reference model, in seeded runs where anything can happen between any two calls.
//!
//! `chance` picks what happens, `process` runs the engine as the driver does, between a `cluster` and a `disk`, and
//! after each commit `checks` holds it to the `model` and its `schedule`. Those two use none of the engine's code.
//! Half of the seeds also run a `reader`, which has a mapping function, caches and overlapping feeds, and a
//! `follower`, whose `lookups` are its only triggers.
//! `replicas` is a second simulation, of three processes with one lease.

mod chance;
mod checks;
mod cluster;
mod connection;
mod disk;
mod follower;
mod lookups;
mod model;
mod process;
mod reader;
mod replicas;
mod schedule;

use std::collections::BTreeMap;

use process::Simulation;
use warmlog_store::record::{Cause, Outcome};
use warmlog_store::{Record, Stamp};

const STEPS: usize = 600;
const QUICK_SEEDS: u64 = 200;

fn simulate(seed: u64) -> Simulation {
    let mut simulation = Simulation::new(seed);
    // More feeds take more exchanges to get as far.
    (0..STEPS * simulation.specs.len() / 2).for_each(|_| simulation.take_a_chance());
    simulation.settle();
    simulation
}

/// Every record that a run committed.
pub(super) fn trace_of(seed: u64) -> Vec<(Stamp, Record)> {
    std::mem::take(&mut simulate(seed).trace)
}

fn event_of(record: &Record) -> String {
    match record {
        Record::ListStarted { reason, .. } => format!("list {reason:?}"),
        Record::RepairStarted { reason, .. } => format!("repair {reason:?}"),
        Record::RefreshStarted { reason, .. } => format!("refresh {reason:?}"),
        Record::Transferred { transfer, .. } => format!("bytes of {transfer:?}"),
        Record::Swept { reason, .. } => format!("sweep {reason:?}"),
        Record::Triggered { cause: Cause::Read(_), .. } => "trigger by a read".into(),
        Record::AttemptStarted { lane, .. } => format!("attempt {lane:?}"),
        Record::AttemptEnded { outcome: Outcome::Crashed { .. }, .. } => "crashed".into(),
        Record::AttemptEnded { outcome: Outcome::Abandoned, .. } => "abandoned".into(),
        record => record.kind().into(),
    }
}

#[test]
fn the_engine_agrees_with_the_model_after_every_commit() {
    let seeds = warmlog_rounds::seeds(QUICK_SEEDS);
    let mut events = BTreeMap::<_, u64>::new();
    let mut commits = 0;
    warmlog_rounds::for_each(seeds.clone(), |seed| {
        let simulation = simulate(seed);
        commits += simulation.commits;
        simulation.trace.iter().for_each(|(_, record)| *events.entry(event_of(record)).or_default() += 1);
    });
    println!("seeds {seeds:?}: {commits} commits checked, with {events:?}");

    // A simulation that never gets anywhere would pass too. A few seeds, run to repeat a failure, need not.
    let expected = "repair Gap,repair Unproven,repair Unfinished,repair FirstUse,list Sensitive,list OtherCluster,\
        list Rewound,refresh ServerChanged,bytes of Audit,\
        sweep TookOver,sweep MissedRecords,sweep Periodic,attempt Retry,attempt Requeue,crashed,abandoned,\
        Resumed,RemovalQueued,Shed,ClockSetBack,Requested,Stopped,ListenerAdvanced,MappingsDeferred,Revised,\
        ReadSetSaved,trigger by a read";
    let missing = Vec::from_iter(expected.split(',').filter(|event| !events.contains_key(*event)));
    assert!(missing.is_empty() || seeds.end - seeds.start < QUICK_SEEDS, "no seed came to {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let seeds = warmlog_rounds::seeds(QUICK_SEEDS);
    warmlog_rounds::for_each(seeds.start..seeds.end.min(seeds.start + 20 + (seeds.end - seeds.start) / 100), |seed| {
        assert!(trace_of(seed) == trace_of(seed), "two runs logged different records");
    });
}
