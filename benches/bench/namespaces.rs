//! What many selected namespaces cost, beside one feed of them all.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use warmlog_harness::{Api, ControlPlane, Hook, Warmlog, until};

use crate::reads::small_set;
use crate::runs;
use crate::samples::{Samples, mebibytes};

const IDLE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Side {
    first_seconds: Samples,
    restart_seconds: Samples,
    mebibytes: Samples,
    files: Samples,
    idle_percent: Samples,
    sweep_rate: Samples,
    joining_seconds: Samples,
}

async fn create_namespace(api: &Api, name: &str, set: &str, labels: Value) {
    api.create("/api/v1/namespaces", json!({"metadata": {"name": name, "labels": labels}})).await;
    api.create(&format!("/apis/apps/v1/namespaces/{name}/replicasets"), small_set(set, json!({}))).await;
}

pub async fn run(namespaces: usize) {
    eprintln!("namespaces");
    let plane = ControlPlane::start().await;
    let api = plane.api().await;
    let create =
        async |number| create_namespace(&api, &format!("tenant-{number}"), "app", json!({"tenant": "yes"})).await;
    stream::iter(0..namespaces).for_each_concurrent(8, create).await;
    create_namespace(&api, "newcomer", "new", json!({})).await;

    let mut sides = [Side::default(), Side::default()];
    for _ in 0..runs() {
        for (scope, side) in ["", "--namespace-selector tenant"].into_iter().zip(&mut sides) {
            side.measure(scope, &plane, &api, namespaces).await;
        }
    }
    let [whole, selected] = &sides;
    println!("\n{namespaces} namespaces, with feeds of ReplicaSets and pods; median (range) of {} runs\n", runs());
    println!("| | Two feeds for all | Two for each |\n|---|---|---|");
    let row = |name: &str, digits: usize, of: fn(&Side) -> &Samples| {
        println!("| {name} | {:.digits$} | {:.digits$} |", of(whole), of(selected));
    };
    row("First start to ready, s", 1, |side| &side.first_seconds);
    row("Restart to ready, s", 1, |side| &side.restart_seconds);
    row("Peak RSS, MiB", 0, |side| &side.mebibytes);
    row("Open files", 0, |side| &side.files);
    row("CPU at rest, % of a core", 1, |side| &side.idle_percent);
    row("Calls of a hook a second, in a sweep", 0, |side| &side.sweep_rate);
    println!("| From a namespace's label to its first call, s | | {:.2} |", selected.joining_seconds);
}

impl Side {
    async fn measure(&mut self, scope: &str, plane: &ControlPlane, api: &Api, namespaces: usize) {
        let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
        let hook = Hook::start().await;
        let flags = format!("{scope} --for rs --owns po --hook {} --revision 1", hook.url);
        let run = warmlog.run(&flags).await;
        self.first_seconds.add(run.started().elapsed().as_secs_f64());
        warmlog.settle().await;
        assert!(hook.take().len() >= namespaces, "keys were left out");
        let first_peak = run.peak_rss();
        run.kill().await;

        let run = warmlog.run(&flags).await;
        self.restart_seconds.add(run.started().elapsed().as_secs_f64());
        tokio::time::sleep(IDLE).await;
        let before = run.cpu_time();
        tokio::time::sleep(IDLE).await;
        self.idle_percent.add(100.0 * (run.cpu_time() - before).div_duration_f64(IDLE));
        assert!(hook.take().is_empty(), "settled keys ran");

        warmlog.text("trigger replicaset").await;
        let mut calls = Vec::new();
        until("the sweep", async || {
            calls.extend(
                hook.take().iter().filter_map(|call| call["received"].as_str()?.parse::<jiff::Timestamp>().ok()),
            );
            calls.len() >= namespaces
        })
        .await;
        self.sweep_rate.add(calls.len() as f64 / calls[calls.len() - 1].duration_since(calls[0]).as_secs_f64());

        if !scope.is_empty() {
            let label = async |value: Value| {
                api.patch("/api/v1/namespaces/newcomer", json!({"metadata": {"labels": {"tenant": value}}})).await
            };
            let began = Instant::now();
            label("yes".into()).await;
            hook.next("new").await;
            self.joining_seconds.add(began.elapsed().as_secs_f64());
            label(Value::Null).await;
        }
        self.mebibytes.add(first_peak.max(run.peak_rss()).map_or(f64::NAN, mebibytes));
        self.files.add(run.open_files() as f64);
        run.kill().await;
    }
}
