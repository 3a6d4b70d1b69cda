//! Whole processes against a real API server: warmlog beside its peers.
//!
//! `./dev bench [PODS] [PART]...` runs it. `docs/performance.md` has the method and the figures.

mod gateway;
mod history;
mod restart;
mod samples;
mod soak;

use std::env;

use warmlog_harness::{Api, ControlPlane, workload};

const RUNS: usize = 5;
const PARTS: [&str; 4] = ["restart", "gateway", "history", "soak"];

/// A control plane with the reference workload.
pub struct Cluster {
    plane: ControlPlane,
    api: Api,
    pods: usize,
}

#[tokio::main]
async fn main() {
    if let Some(kubeconfig) = env::var_os(restart::PEER) {
        return restart::reflect(Api::new(kubeconfig.as_ref()).await).await;
    }
    let words = env::args().skip(1).filter(|word| word != "--bench");
    let (parts, counts): (Vec<_>, Vec<_>) = words.partition(|word| PARTS.contains(&word.as_str()));
    let pods = counts.first().map_or(Ok(10_000), |count| count.parse::<usize>());
    let pods = pods.ok().filter(|pods| *pods >= 100 && pods.is_multiple_of(10));
    let pods =
        pods.unwrap_or_else(|| panic!("give a number of pods, a multiple of 10 from 100 up, or any of {PARTS:?}"));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);

    eprintln!("creating {pods} pods");
    let plane = ControlPlane::start().await;
    let cluster = Cluster { api: plane.api().await, plane, pods };
    workload::create(&cluster.api, pods).await;
    if wants("restart") {
        restart::run(&cluster).await;
    }
    if wants("gateway") {
        gateway::run(&cluster).await;
    }
    if wants("history") {
        history::run(&cluster).await;
    }
    // It takes long, and so runs only by name.
    if !parts.is_empty() && wants("soak") {
        soak::run(&cluster).await;
    }
}
