//! `warmlog run` is killed with one key failing, and two Deployments change while it is down.

use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog_harness::{Answer, Api, ControlPlane, Hook, Run, Warmlog, until};

use crate::{Figures, restart_figures, step};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";
const PODS: &str = "/api/v1/namespaces/shop/pods";
const SERVICES: [&str; 8] = ["billing", "cart", "checkout", "front", "mail", "reviews", "search", "stock"];
const REPLICAS: usize = 3;

pub async fn demonstrate(plane: &ControlPlane, warmlog: &Warmlog) -> Figures {
    let api = plane.api().await;

    step(&format!("Creating {} Deployments of {REPLICAS} pods", SERVICES.len()));
    api.create_namespace("shop").await;
    for name in SERVICES {
        api.create(DEPLOYMENTS, deployment(name)).await;
    }
    wait_for_pods(&api, SERVICES.len() * REPLICAS).await;

    let hook = Hook::start().await;
    hook.answer("billing", Answer::With(500, "the payment provider is down".into()));
    let args =
        format!("-n shop --for deploy --owns rs --watch pods --hook {} --revision v1 --backoff 15s..5m", hook.url);

    step(&format!("warmlog run {args}"));
    let run = settled_run(warmlog, &args).await;
    println!("\nThe hook ran for {}. It fails for billing.\n", hook.take_names().join(", "));
    let before = warmlog.items("queue").await.remove(0);
    print!("{}", warmlog.text("queue").await);

    step("kill -9, and meanwhile: scale cart to 5, and delete the ReplicaSet of search");
    run.kill().await;
    api.patch(&format!("{DEPLOYMENTS}/cart"), json!({"spec": {"replicas": 5}})).await;
    api.delete("/apis/apps/v1/namespaces/shop/replicasets?labelSelector=app%3Dsearch").await;
    wait_for_pods(&api, SERVICES.len() * REPLICAS + 2).await;
    let lists_before = plane.full_lists("/shop/");

    step("The same command again");
    let run = settled_run(warmlog, &args).await;
    let lists = plane.full_lists("/shop/") - lists_before;
    println!("\n{}", warmlog.text("status").await);
    println!("Waiting for the retry of billing...");
    let retry = hook.next("billing").await;
    let ran = hook.take_names();

    let mut figures = restart_figures(&run, [lists_before, lists], &ran, SERVICES.len());
    let planned = before["failures"].as_u64().unwrap_or(0) + 1;
    figures.push(("Retry of billing, set before the kill", format!("attempt {planned} at {}", clock(&before["at"]))));
    figures.push((
        "Retry of billing, as it came",
        format!("attempt {} at {}", retry["attempt"], clock(&retry["received"])),
    ));
    run.stop().await;
    figures
}

fn deployment(name: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": name, "image": "registry.example/shop"}]}});
    json!({"metadata": {"name": name}, "spec": {"replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

/// Waits until there are this many pods, each under a ReplicaSet that exists and is counted by its Deployment.
async fn wait_for_pods(api: &Api, count: usize) {
    until("kube-controller-manager to make the pods", async || {
        let sets = api.items("/apis/apps/v1/namespaces/shop/replicasets").await;
        let pods = api.items(PODS).await;
        let has_owner =
            |pod: &Value| sets.iter().any(|set| set["metadata"]["uid"] == pod["metadata"]["ownerReferences"][0]["uid"]);
        let is_counted = |object: &Value| object["status"]["replicas"] == object["spec"]["replicas"];
        pods.len() == count
            && pods.iter().all(has_owner)
            && sets.iter().chain(&api.items(DEPLOYMENTS).await).all(is_counted)
    })
    .await;
}

async fn settled_run(warmlog: &Warmlog, args: &str) -> Run {
    let run = warmlog.run(args).await;
    warmlog.settle().await;
    print!("{}", run.log());
    run
}

fn clock(time: &Value) -> String {
    let time: Option<Timestamp> = time.as_str().and_then(|text| text.parse().ok());
    time.map_or_else(|| "?".into(), |time| time.strftime("%H:%M:%S%.3f").to_string())
}
