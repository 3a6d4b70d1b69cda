//! Real clients, given nothing but the gateway's kubeconfig.

use std::fs;
use std::process::Stdio;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use warmlog_harness::{Api, ControlPlane, Run, eventually, until};

use super::Gate;
use crate::scene::assert_has;

pub fn deployment(name: &str, replicas: usize, image: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    // With no kubelet no pod becomes ready, which a rolling update would wait for.
    let spec = json!({"replicas": replicas, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

impl Gate {
    pub fn program(&self, name: &str, args: &str) -> Command {
        let mut command = Command::new(name);
        command.args(args.split_whitespace()).current_dir(self.warmlog.path("")).kill_on_drop(true);
        command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.warmlog.path(""));
        command
    }

    pub async fn kubectl(&self, args: &str) -> String {
        let output = self.program("kubectl", &format!("-n {} {args}", self.namespace)).output().await.unwrap();
        assert!(output.status.success(), "kubectl {args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn until_pods(&self, images: &[&str]) {
        until(&format!("pods of {images:?}"), async || {
            let pods = self.api.items(&self.url("pods")).await;
            pods.iter().map(|pod| pod["spec"]["containers"][0]["image"].as_str().unwrap()).eq(images.iter().copied())
        })
        .await;
    }

    async fn until_local(&self, kind: &str) {
        until(&format!("a local {kind}"), async || self.counters().await["local"][kind].as_u64() > Some(0)).await;
    }
}

/// On a busy machine, the manager's 55 feeds can take longer to catch up than a read waits before it goes upstream.
pub fn patient() -> Value {
    json!({"gateway": {"tinyFeed": 100, "patience": "1h"}})
}

#[tokio::test]
async fn the_controller_manager_works_through_it_and_restarts_with_no_list_of_pods() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "managed").await;
    let (run, _) = gate.start_with(patient()).await;
    let manager = plane.controller_manager(&gate.kubeconfig(), "--leader-elect=false");
    gate.api.create(&gate.url("deployments"), deployment("web", 3, "v1")).await;
    gate.until_pods(&["v1"; 3]).await;
    gate.api.patch(&gate.url("deployments/web"), deployment("web", 3, "v2")).await;
    gate.until_pods(&["v2"; 3]).await;

    drop(manager);
    run.kill().await;
    let lists = plane.lists_by_anyone("/api/v1/pods");
    assert_eq!(lists, 1);
    gate.api.patch(&gate.url("deployments/web"), deployment("web", 2, "v3")).await;
    let (_run, _) = gate.start_with(patient()).await;
    let _manager = plane.controller_manager(&gate.kubeconfig(), "--leader-elect=false");
    gate.until_pods(&["v3"; 2]).await;

    gate.api.delete(&gate.url("deployments/web")).await;
    gate.until_pods(&[]).await;
    gate.api.create(&gate.url("deployments"), deployment("last", 1, "v4")).await;
    gate.until_pods(&["v4"]).await;
    gate.api.delete("/api/v1/namespaces/managed").await;
    until("the namespace to go", async || gate.api.try_text("/api/v1/namespaces/managed").await.is_none()).await;
    assert_eq!(plane.lists_by_anyone("/api/v1/pods"), lists);
    let pods = gate.warmlog.feed("pods").await;
    assert_eq!(json!([pods["protobuf"], pods["resumes"], pods["lists"]]), json!([true, 1, {"firstUse": 1}]));
}

#[tokio::test]
async fn a_leader_keeps_its_lease_across_a_kill_of_the_sidecar() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "led").await;
    let (run, _) = gate.start_with(patient()).await;
    // With the default deadline of 10 s, this would time a debug build's restart on a busy machine.
    let election = "--leader-elect=true --leader-elect-renew-deadline=50s --leader-elect-lease-duration=60s";
    let _manager = plane.controller_manager(&gate.kubeconfig(), election);
    gate.api.create(&gate.url("deployments"), deployment("web", 1, "v1")).await;
    gate.until_pods(&["v1"]).await;

    let lease = async || {
        gate.api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager").await["spec"]
            .take()
    };
    run.kill().await;
    // Longer than the 2 s between renewals, so that one fails.
    tokio::time::sleep(std::time::Duration::from_millis(2500)).await;
    let before = lease().await;
    let (_run, _) = gate.start_with(patient()).await;
    let after =
        eventually("a renewal", async || Some(lease().await).filter(|lease| lease["renewTime"] != before["renewTime"]))
            .await;
    for field in ["holderIdentity", "acquireTime", "leaseTransitions"] {
        assert_eq!(after[field], before[field]);
    }
    gate.api.patch(&gate.url("deployments/web"), deployment("web", 2, "v2")).await;
    gate.until_pods(&["v2"; 2]).await;
    assert_eq!(plane.lists_by_anyone("/api/v1/pods"), 1);
}

#[tokio::test]
async fn kubectl_gets_watches_applies_scales_and_deletes() {
    let (gate, _) = Gate::shared("kubectl").await;
    let (_run, _) = gate.start().await;
    fs::write(gate.warmlog.path("web.json"), deployment("web", 1, "v1").to_string()).unwrap();
    assert_has(&gate.kubectl("apply -f web.json").await, &["deployment.apps/web created"]);
    assert_has(&gate.kubectl("get deploy").await, &["UP-TO-DATE", "web"]);

    // A table passes through, and JSON starts a feed.
    let watch = |output: &str| {
        let mut child = gate
            .program("kubectl", &format!("-n kubectl get deploy -w {output}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        (BufReader::new(child.stdout.take().unwrap()).lines(), child)
    };
    let mut watches =
        [(watch("--no-headers"), ["0/1", "0/3"]), (watch("-o json"), [r#""replicas": 1"#, r#""replicas": 3"#])];
    for (round, command) in ["scale deploy web --replicas=3", "delete deploy web"].into_iter().enumerate() {
        for ((lines, _), expected) in &mut watches {
            while !lines.next_line().await.unwrap().unwrap().contains(expected[round]) {}
        }
        assert_has(&gate.kubectl(command).await, &["web"]);
    }
    assert_eq!(gate.kubectl("get deploy -o name").await, "");
    assert!(gate.feeds().await.contains(&"deployments.apps".into()));
}

#[tokio::test]
async fn a_kube_rs_controller_works_through_it() {
    let (gate, _) = Gate::shared("kube-rs").await;
    gate.create_sets(&["a"]).await;
    let (_run, _) = gate.start().await;
    let client = Api::new(&gate.kubeconfig()).await.client;
    let sets = kube::Api::<ReplicaSet>::namespaced(client.clone(), "kube-rs");
    let pods = kube::Api::<Pod>::namespaced(client, "kube-rs");
    let count_pods = async |set: Arc<ReplicaSet>, apis: Arc<(kube::Api<ReplicaSet>, kube::Api<Pod>)>| {
        let count = apis.1.list(&ListParams::default()).await?.items.len().to_string();
        apis.0
            .patch(
                &set.name_any(),
                &PatchParams::default(),
                &Patch::Merge(json!({"metadata": {"labels": {"pods": count}}})),
            )
            .await?;
        Ok::<_, kube::Error>(Action::await_change())
    };
    // The first watch of ReplicaSets follows a list from the server, and so goes there too. The next one is local.
    let config = watcher::Config::default().timeout(3);
    let controller = Controller::new(sets.clone(), config.clone())
        .owns(pods.clone(), watcher::Config { page_size: None, ..config.any_semantic() })
        .run(count_pods, |_, error, _| panic!("{error}"), Arc::new((sets, pods)))
        .for_each(async |_| ());

    let until_counted = async |count: &str| {
        until("the count", async || {
            gate.api.get(&gate.url("replicasets/a")).await["metadata"]["labels"]["pods"] == count
        })
        .await;
    };
    let scenario = async {
        until_counted("1").await;
        until("both watches to be local", async || gate.counters().await["local"]["watch"].as_u64() > Some(3)).await;
        gate.create_pod("a-1", &gate.api.get(&gate.url("replicasets/a")).await).await;
        until_counted("2").await;
    };
    tokio::select! {
        () = controller => panic!("the controller ended"),
        () = scenario => gate.until_local("list").await,
    }
}

#[tokio::test]
async fn a_kopf_operator_works_through_it() {
    let (gate, _) = Gate::shared("kopf").await;
    gate.api.install_widgets("kopf.example.com", "Namespaced").await;
    let (_run, _) = gate.start().await;
    fs::write(gate.warmlog.path("painter.py"), include_str!("painter.py")).unwrap();
    let mut operator = Run::spawn(gate.program("kopf", "run --standalone --namespace kopf painter.py"));

    let widgets = "/apis/kopf.example.com/v1/namespaces/kopf/widgets";
    let url = format!("{widgets}/first");
    let widget = json!({"apiVersion": "kopf.example.com/v1", "kind": "Widget", "metadata": {"name": "first"}, "spec": {"colour": "red"}});
    let until_painted = async |colour: &str| {
        until("the label", async || gate.api.get(&url).await["metadata"]["labels"]["painted"] == colour).await
    };
    gate.api.create(widgets, widget).await;
    until_painted("red").await;
    gate.feed_in("widgets.kopf.example.com", "watching").await;
    gate.api.patch(&url, json!({"spec": {"colour": "blue"}})).await;
    until_painted("blue").await;
    gate.until_local("watch").await;
    gate.api.delete(&url).await;
    operator.wait_for("cleaned up").await;
    until("the finalizer to be removed", async || gate.api.try_text(&url).await.is_none()).await;
}
