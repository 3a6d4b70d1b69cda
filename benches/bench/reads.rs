//! What following reads costs, with objects so small that the reconciler itself costs little.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use warmlog_harness::{Api, ControlPlane, Run, Warmlog, until};

use crate::peers::Peer;
use crate::runs;
use crate::samples::{Samples, mebibytes};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
/// The owners that read one selection.
const TEAM: usize = 100;

#[derive(Default)]
struct Side {
    first_rate: Samples,
    later_rate: Samples,
    mebibytes: Samples,
    for_own_map: Samples,
    for_team_map: Samples,
}

pub fn small_set(name: &str, labels: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec})
}

pub async fn run(owners: usize) {
    eprintln!("reads");
    let plane = ControlPlane::start().await;
    let api = plane.api().await;
    let create = async |number: usize| {
        let (name, team) = (format!("owner-{number}"), format!("team-{}", number / TEAM));
        api.create("/apis/apps/v1/namespaces/default/replicasets", small_set(&name, json!({"team": team}))).await;
        api.create(MAPS, json!({"metadata": {"name": name}, "data": {"color": "red"}})).await;
        if number.is_multiple_of(TEAM) {
            api.create(MAPS, json!({"metadata": {"name": team, "labels": {"team": team}}})).await;
        }
    };
    stream::iter(0..owners).for_each_concurrent(8, create).await;

    let mut sides = [Side::default(), Side::default()];
    // They take turns, so that a slow minute of the machine falls on both.
    for _ in 0..runs() {
        for (peer, side) in [Peer::Reader, Peer::Follower].into_iter().zip(&mut sides) {
            side.measure(peer, &plane, &api, owners).await;
        }
    }
    let [plain, following] = &sides;
    assert_eq!([following.for_own_map.median(), following.for_team_map.median()], [1.0, TEAM as f64]);
    println!("\n{owners} owners that each read a ConfigMap and a selection; median (range) of {} runs\n", runs());
    println!("| | Reads not followed | Followed |\n|---|---|---|");
    let row = |name: &str, digits: usize, of: fn(&Side) -> &Samples| {
        println!("| {name} | {:.digits$} | {:.digits$} |", of(plain), of(following));
    };
    row("Reconciles a second, in the first sweep", 0, |side| &side.first_rate);
    row("The same in later sweeps", 0, |side| &side.later_rate);
    row("Peak RSS, MiB", 1, |side| &side.mebibytes);
    row("Attempts for a change to one owner's ConfigMap", 0, |side| &side.for_own_map);
    row(&format!("The same to a selection that {TEAM} read"), 0, |side| &side.for_team_map);
}

impl Side {
    async fn measure(&mut self, peer: Peer, plane: &ControlPlane, api: &Api, owners: usize) {
        let folder = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
        let mut command = peer.command(&plane.kubeconfig());
        command.current_dir(folder.path(""));
        let run = Run::spawn(command);
        self.first_rate.add(sweep_rate(&run, 0, owners).await);
        for sweep in 1..=3 {
            folder.text("trigger reader").await;
            self.later_rate.add(sweep_rate(&run, sweep * owners, owners).await);
        }
        self.mebibytes.add(run.peak_rss().map_or(f64::NAN, mebibytes));

        for (map, attempts) in [("owner-7", &mut self.for_own_map), ("team-3", &mut self.for_team_map)] {
            let before = times(&run).len();
            api.patch(&format!("{MAPS}/{map}"), json!({"data": {"touched": jiff::Timestamp::now()}})).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            attempts.add((times(&run).len() - before) as f64);
        }
        run.kill().await;
    }
}

fn times(run: &Run) -> Vec<u128> {
    run.log().lines().filter_map(|line| line.strip_prefix("read 2 at ")?.parse().ok()).collect()
}

async fn sweep_rate(run: &Run, earlier: usize, owners: usize) -> f64 {
    until("the sweep", async || {
        // Reading the log meanwhile would take a core.
        tokio::time::sleep(Duration::from_secs(2)).await;
        times(run).len() >= earlier + owners
    })
    .await;
    let times = times(run).split_off(earlier);
    let microseconds = times.iter().max().zip(times.iter().min()).map_or(0, |(last, first)| last - first);
    1e6 * times.len() as f64 / microseconds as f64
}
