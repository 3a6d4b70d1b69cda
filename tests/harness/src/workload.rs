//! The reference workload: running pods, ten to a ReplicaSet, in twenty namespaces.
//!
//! A pod has two containers, probes, a volume, a kubelet's status and the server's managedFields.
//! Everything in it follows from its number. Real pods are less alike, and compress less well.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::Api;

const NAMESPACES: usize = 20;
pub const PODS_PER_SET: usize = 10;
const WRITERS: usize = 16;
const CONTAINERS: [(&str, u16); 2] = [("app", 8080), ("proxy", 9090)];

/// How much the pods have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variety {
    Alike,
    /// Each also has from 1 to 8 annotations of 1 KB that no other has, and that look random.
    Noisy,
}

/// Changes with anything that changes the objects.
pub fn fingerprint() -> u64 {
    xxh3_64(include_bytes!("workload.rs"))
}

pub async fn create(api: &Api, pods: usize, variety: Variety) {
    for set in 0..NAMESPACES {
        api.create_namespace(&namespace(set)).await;
    }
    stream::iter(0..pods / PODS_PER_SET).for_each_concurrent(WRITERS, |set| create_set(api, set, variety)).await;
}

/// Gives each pod the status that it has after that many restarts.
pub async fn restart_containers(api: &Api, changes: impl IntoIterator<Item = (usize, usize)>) {
    stream::iter(changes).for_each_concurrent(WRITERS, |(pod, restarts)| set_status(api, pod, restarts)).await;
}

/// 64 hex digits that look random.
fn digest(text: String) -> String {
    [0, 1].map(|seed| format!("{:032x}", xxh3_128_with_seed(text.as_bytes(), seed))).concat()
}

fn namespace(set: usize) -> String {
    format!("team-{}", set % NAMESPACES)
}

pub fn set_name(set: usize) -> String {
    format!("svc-{set}-{:.10}", digest(format!("set {set}")))
}

fn pod_name(pod: usize) -> String {
    format!("{}-{:.5}{}", set_name(pod / PODS_PER_SET), digest(format!("pod {pod}")), pod % PODS_PER_SET)
}

async fn create_set(api: &Api, set: usize, variety: Variety) {
    let namespace = namespace(set);
    let name = set_name(set);
    let template = template(set);
    let spec = json!({"replicas": PODS_PER_SET, "selector": {"matchLabels": {"app": format!("svc-{set}")}}, "template": template});
    let created = api
        .create(
            &format!("/apis/apps/v1/namespaces/{namespace}/replicasets"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": created["metadata"]["uid"],
        "controller": true, "blockOwnerDeletion": true,
    });
    for number in set * PODS_PER_SET..(set + 1) * PODS_PER_SET {
        let mut pod = template.clone();
        pod["metadata"]["name"] = pod_name(number).into();
        pod["metadata"]["ownerReferences"] = json!([owner]);
        pod["spec"]["nodeName"] = format!("node-{}", number % 500).into();
        if variety == Variety::Noisy {
            let mut rng = fastrand::Rng::with_seed(number as u64);
            for _ in 0..rng.usize(1..=8) {
                let mut noise = |length| String::from_iter((0..length).map(|_| rng.alphanumeric()));
                pod["metadata"]["annotations"][noise(20)] = noise(1000).into();
            }
        }
        api.create(&format!("/api/v1/namespaces/{namespace}/pods?fieldManager=kube-controller-manager"), pod).await;
        set_status(api, number, 0).await;
    }
}

fn template(set: usize) -> Value {
    let container = |(name, port): (&str, u16)| {
        let probe = json!({"httpGet": {"path": "/healthz", "port": port}, "periodSeconds": 10});
        let setting = |n| json!({"name": format!("SETTING_{n}"), "value": digest(format!("{set} {name} {n}"))[..16]});
        json!({
            "name": name,
            "image": format!("registry.example/{name}-{set}:1.{}.0", set % 40),
            "args": [format!("--port={port}"), "--log-format=json"],
            "ports": [{"name": name, "containerPort": port}],
            "env": Vec::from_iter((0..5).map(setting)),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": probe,
            "livenessProbe": probe,
            "volumeMounts": [{"name": "config", "mountPath": "/etc/config", "readOnly": true}],
        })
    };
    let app = format!("svc-{set}");
    let tier = ["web", "api", "worker"][set % 3];
    json!({
        "metadata": {"labels": {"app": app, "tier": tier}, "annotations": {"checksum/config": digest(format!("config {set}"))}},
        "spec": {"containers": CONTAINERS.map(container), "volumes": [{"name": "config", "configMap": {"name": app}}]},
    })
}

async fn set_status(api: &Api, pod: usize, restarts: usize) {
    let set = pod / PODS_PER_SET;
    let at = format!("2026-01-{:02}T{:02}:{:02}:{:02}Z", 1 + pod % 28, pod % 24, pod % 60, restarts % 60);
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": at});
    let container = |(name, _): (&str, u16)| {
        json!({
            "name": name, "ready": true, "started": true, "restartCount": restarts,
            "state": {"running": {"startedAt": at}},
            "image": format!("registry.example/{name}-{set}"),
            "imageID": format!("registry.example/{name}@sha256:{}", digest(format!("{name} {set}"))),
            "containerID": format!("containerd://{}", digest(format!("{name} {pod} {restarts}"))),
        })
    };
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
    let status = json!({
        "phase": "Running",
        "podIP": format!("10.{}.{}.{}", 64 + (pod >> 16), pod >> 8 & 255, pod & 255),
        "startTime": at,
        "conditions": conditions,
        "containerStatuses": CONTAINERS.map(container),
    });
    let path = format!("/api/v1/namespaces/{}/pods/{}/status?fieldManager=kubelet", namespace(set), pod_name(pod));
    api.patch(&path, json!({"status": status})).await;
}
