//! The engine on an injected clock, against a model of the API server.
#![cfg(test)]

mod audits;
mod cache;
mod demand;
mod failover;
mod feeds;
mod fuzz;
mod history;
mod interventions;
mod leading;
mod limits;
mod queue;
mod repairs;
mod routing;
mod server;
mod simulation;
mod waiting;
mod world;
mod writes;

use std::time::Duration;

use warmlog_store::record::Resource;

pub(crate) fn resource(group: &str, version: &str, kind: &str) -> Resource {
    let singular = kind.to_lowercase();
    Resource {
        group: group.into(),
        version: version.into(),
        plural: format!("{singular}s").into(),
        singular: singular.into(),
        kind: kind.into(),
        short_names: Vec::new(),
        namespaced: true,
    }
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
