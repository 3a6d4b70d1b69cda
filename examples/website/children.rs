//! The Deployment and the Service that a Website should have.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::crd::Website;

/// Every child has this label, so that the operator caches no other Deployments or Services.
pub const MANAGED: &str = "app.kubernetes.io/managed-by=website-operator";
const SITE_LABEL: &str = "example.com/website";

pub fn selector(site: &Website) -> String {
    format!("{SITE_LABEL}={}", site.name_any())
}

pub fn deployment(site: &Website, content: &ConfigMap) -> serde_json::Result<Deployment> {
    // A new checksum rolls the pods, so that all of them serve the same files.
    let checksum = format!("{:016x}", xxh3_64(&serde_json::to_vec(&(&content.data, &content.binary_data))?));
    let server = json!({
        "name": "nginx",
        "image": site.spec.image,
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": "http"}},
        "volumeMounts": [{"name": "content", "mountPath": "/usr/share/nginx/html", "readOnly": true}],
    });
    let template = json!({
        "metadata": {"labels": pod_labels(site), "annotations": {"example.com/content": checksum}},
        "spec": {"containers": [server], "volumes": [{"name": "content", "configMap": {"name": site.spec.content}}]},
    });
    let spec =
        json!({"replicas": site.spec.replicas, "selector": {"matchLabels": pod_labels(site)}, "template": template});
    from_value(json!({"metadata": metadata(site), "spec": spec}))
}

pub fn service(site: &Website) -> serde_json::Result<Service> {
    let spec = json!({"selector": pod_labels(site), "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});
    from_value(json!({"metadata": metadata(site), "spec": spec}))
}

fn metadata(site: &Website) -> Value {
    json!({"name": site.name_any(), "labels": Value::from_iter(MANAGED.split_once('='))})
}

fn pod_labels(site: &Website) -> Value {
    json!({SITE_LABEL: site.name_any()})
}
