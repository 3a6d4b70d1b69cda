//! Whole processes against a real API server: warmlog beside its peers.
//!
//! `./dev bench [PODS] [PART]...` runs it, and prints tables in Markdown. `docs/performance.md` has the method and
//! the figures.

mod churn;
mod cluster;
mod controllers;
mod counters;
mod declarative;
mod gateway;
mod history;
mod lists;
mod namespaces;
mod peers;
mod rates;
mod reads;
mod samples;
mod scale;
mod soak;
mod starts;
mod takeovers;
mod targets;
mod wire;
mod writer;

use std::env;

use warmlog_harness::workload::Variety;

use crate::cluster::Cluster;
use crate::peers::Peer;

const PARTS: [&str; 15] = [
    "starts",
    "lists",
    "churn",
    "controllers",
    "rates",
    "takeovers",
    "growth",
    "scale",
    "varied",
    "gateway",
    "history",
    "reads",
    "namespaces",
    "declarative",
    "soak",
];
/// The parts that run only by name.
const LONG_PARTS: [&str; 1] = ["soak"];

/// How often each thing is measured.
fn runs() -> usize {
    env::var("WARMLOG_RUNS").map_or(5, |runs| runs.parse().expect("WARMLOG_RUNS is a number"))
}

#[tokio::main]
async fn main() {
    if let Some(peer) = Peer::of_this_process() {
        return peer.run().await;
    }
    let words = env::args().skip(1).filter(|word| word != "--bench");
    let (parts, counts): (Vec<_>, Vec<_>) = words.partition(|word| PARTS.contains(&word.as_str()));
    let pods = counts.first().map_or(Ok(50_000), |count| count.parse::<usize>());
    let pods = pods.ok().filter(|pods| *pods >= 1000 && pods.is_multiple_of(100));
    let pods =
        pods.unwrap_or_else(|| panic!("give a number of pods, a multiple of 100 from 1000 up, or any of {PARTS:?}"));
    let wants =
        |part: &str| (parts.is_empty() && !LONG_PARTS.contains(&part)) || parts.iter().any(|wanted| wanted == part);

    let mut found = targets::Found::default();
    if ["starts", "churn", "controllers", "rates", "takeovers", "gateway"].into_iter().any(wants) {
        let mut cluster = Cluster::with(pods, Variety::Alike).await;
        if wants("starts") {
            found.starts = Some(starts::run(&mut cluster).await);
        }
        if wants("churn") {
            found.churn = Some(churn::run(&cluster).await);
        }
        if wants("controllers") {
            found.controllers = Some(controllers::run(&cluster).await);
        }
        if wants("rates") {
            found.rates = Some(rates::run(&cluster).await);
        }
        if wants("gateway") {
            found.streaming = Some(gateway::run(&cluster).await);
        }
        if wants("takeovers") {
            found.takeovers = Some(takeovers::run(&cluster).await);
        }
    }
    if ["growth", "gateway", "scale"].into_iter().any(wants) {
        let mut cluster = Cluster::with(pods / 10, Variety::Alike).await;
        if wants("growth") {
            found.smaller_starts = Some(starts::run(&mut cluster).await);
        }
        if wants("gateway") {
            found.smaller_streaming = Some(gateway::run(&cluster).await);
        }
        if wants("scale") {
            found.restores = Some(scale::run(&cluster, pods).await);
        }
    }
    if wants("lists") {
        found.lists = Some(lists::run().await);
    }
    if wants("varied") {
        starts::run(&mut Cluster::with(pods / 10, Variety::Noisy).await).await;
    }
    if wants("history") {
        found.bytes_per_update = Some(history::run(&Cluster::with(pods / 10, Variety::Alike).await).await);
    }
    if wants("reads") {
        reads::run(pods / 10).await;
    }
    if wants("namespaces") {
        namespaces::run(pods / 50).await;
    }
    if wants("declarative") {
        declarative::run(pods / 10).await;
    }
    if wants("soak") {
        soak::run(&Cluster::with(1000, Variety::Alike).await).await;
    }
    targets::print(&found);
}
