//! A standby takes over from a leader that was killed, with and without a link between them.

use std::fs;

use jiff::Timestamp;
use serde_json::Value;
use warmlog_harness::{Admin, Hook, Run, Warmlog, free_port, until};

use crate::cluster::{Cluster, MISSED_CHANGES};
use crate::runs;
use crate::samples::Samples;

#[derive(Default)]
pub struct Takeovers {
    pub attempts: Samples,
    first_seconds: Samples,
    last_seconds: Samples,
}

pub async fn run(cluster: &Cluster) -> Takeovers {
    let alone = measure(cluster, "alone", false).await;
    let linked = measure(cluster, "linked", true).await;
    let sets = cluster.sets();
    println!("\nA takeover of {sets} settled owners and {MISSED_CHANGES} changes; median (range) of {} runs\n", runs());
    println!("| | A lease alone | With peers |\n|---|---|---|");
    let row = |name: &str, digits: usize, of: fn(&Takeovers) -> &Samples| {
        println!("| {name} | {:.digits$} | {:.digits$} |", of(&alone), of(&linked));
    };
    row("Attempts", 0, |side| &side.attempts);
    row("From the Lease changing hands to the first, s", 2, |side| &side.first_seconds);
    row("The same to the last, s", 2, |side| &side.last_seconds);
    linked
}

async fn measure(cluster: &Cluster, lease: &str, has_peers: bool) -> Takeovers {
    eprintln!("takeovers, {lease}");
    let hook = Hook::start().await;
    let replicas = [(); 2].map(|()| (cluster.warmlog(), free_port()));
    let start = async |number: usize| -> Run {
        let (warmlog, port) = &replicas[number];
        fs::write(warmlog.path("token"), "0123456789abcdef".repeat(2)).expect("the folder can be written");
        let peers =
            format!("--peer-token-file token --peer-listen {port} --peers 127.0.0.1:{}", replicas[1 - number].1);
        let controller = format!("--for rs --owns po --hook {} --revision 1 --lease default/{lease}", hook.url);
        warmlog.run(&format!("{controller} {}", if has_peers { &peers } else { "" })).await
    };
    let mut takeovers = Takeovers::default();
    let mut leader = start(0).await;
    until_leading_and_settled(&replicas[0].0).await;
    for number in (1..=runs()).map(|run| run % 2) {
        let warmlog = &replicas[number].0;
        let standby = start(number).await;
        let follows = async || Admin::of(warmlog).get("/v1/status").await["lease"]["following"]["wouldSweep"] == false;
        until("the standby to follow", async || !has_peers || follows().await).await;
        cluster.calm_down().await;
        std::mem::replace(&mut leader, standby).kill().await;
        hook.take();
        cluster.update(MISSED_CHANGES).await;
        until_leading_and_settled(warmlog).await;

        let lease = cluster.api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/default/leases/{lease}")).await;
        let calls = hook.take();
        let seconds =
            |call: &Value| time(&call["received"]).duration_since(time(&lease["spec"]["acquireTime"])).as_secs_f64();
        assert!(calls.len() >= MISSED_CHANGES, "changes were lost");
        takeovers.attempts.add(calls.len() as f64);
        takeovers.first_seconds.add(seconds(&calls[0]));
        takeovers.last_seconds.add(seconds(&calls[calls.len() - 1]));
    }
    takeovers
}

async fn until_leading_and_settled(warmlog: &Warmlog) {
    until("the lease", async || Admin::of(warmlog).get("/v1/status").await["lease"]["leading"] == true).await;
    warmlog.settle().await;
}

fn time(value: &Value) -> Timestamp {
    value.as_str().and_then(|text| text.parse().ok()).expect("it is a time")
}
