//! What a restart and a sweep cost a declarative hook whose parents are settled.

use std::fs;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use warmlog_harness::{Api, ControlPlane, Responder, Warmlog};

use crate::runs;
use crate::samples::Samples;

const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
const CHANGES: usize = 50;

#[derive(Default)]
struct Cost {
    parents: Samples,
    calls: Samples,
    writes: Samples,
    seconds: Samples,
}

fn sync(_path: &str, call: &Value) -> String {
    let metadata = json!({"name": call["parent"]["metadata"]["name"]});
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": call["parent"]["spec"]});
    json!({"children": [child], "status": {"ready": true}}).to_string()
}

/// The writes to Widgets, ConfigMaps and Events of namespaces, as the API server has counted them.
async fn writes(api: &Api) -> f64 {
    let is_counted = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && ["widgets", "configmaps", "events"].iter().any(|it| line.contains(&format!(r#"resource="{it}""#)))
            && !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!(r#"verb="{verb}""#)))
    };
    let metrics = api.try_text("/metrics").await.expect("the server has metrics");
    metrics.lines().filter(is_counted).filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

pub async fn run(parents: usize) {
    eprintln!("declarative");
    let plane = ControlPlane::start().await;
    let api = plane.api().await;
    api.install_widgets_with_status("example.com", "Namespaced").await;
    let create = async |number: usize| {
        let metadata = json!({"name": format!("parent-{number}")});
        let widget =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"run": "0"}});
        api.create(WIDGETS, widget).await;
    };
    stream::iter(0..parents).for_each_concurrent(8, create).await;

    let hook = Responder::start(sync).await;
    let spec = json!({
        "generateSelector": true,
        "parentResource": {"apiVersion": "example.com/v1", "resource": "widgets"},
        "childResources": [{"apiVersion": "v1", "resource": "configmaps", "updateStrategy": {"method": "InPlace"}}],
        "hooks": {"sync": {"webhook": {"url": format!("{}/sync", hook.url)}}},
    });
    let manifest = json!({
        "apiVersion": "metacontroller.k8s.io/v1alpha1", "kind": "CompositeController",
        "metadata": {"name": "bench"}, "spec": spec,
    });
    let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
    fs::write(warmlog.path("controller.json"), manifest.to_string()).expect("the folder is writable");

    let measure = async |cost: &mut Cost, revision: usize, due: usize| {
        let before = writes(&api).await;
        let run = warmlog.run(&format!("-n default --controller controller.json --revision {revision}")).await;
        let mut calls = Vec::new();
        let mut last_call = Instant::now();
        while calls.len() < due || last_call.elapsed() < Duration::from_secs(3) {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let new = hook.take("/sync");
            last_call = if new.is_empty() { last_call } else { Instant::now() };
            calls.extend(new.iter().map(|call| call["parent"]["metadata"]["name"].to_string()));
        }
        cost.seconds.add((last_call - run.started()).as_secs_f64());
        cost.calls.add(calls.len() as f64);
        cost.parents.add(std::collections::BTreeSet::from_iter(calls).len() as f64);
        cost.writes.add(writes(&api).await - before);
        run.kill().await;
    };
    let [mut first, mut restart, mut sweep] = <[Cost; 3]>::default();
    measure(&mut first, 0, parents).await;
    for round in 1..=runs() {
        for number in 0..CHANGES {
            api.patch(&format!("{WIDGETS}/parent-{number}"), json!({"spec": {"run": round.to_string()}})).await;
        }
        measure(&mut restart, round - 1, CHANGES).await;
        measure(&mut sweep, round, parents).await;
    }

    println!("\n{parents} parents with a ConfigMap each; median (range) of {} runs, and one first start\n", runs());
    println!("| | Parents called for | Calls | Writes | Start to the last call, s |\n|---|---|---|---|---|");
    let restart_title = format!("After kill -9 and {CHANGES} changes");
    for (title, cost) in [("A first start", first), (&restart_title, restart), ("A new revision", sweep)] {
        println!("| {title} | {:.0} | {:.0} | {:.0} | {:.1} |", cost.parents, cost.calls, cost.writes, cost.seconds);
    }
}
