//! Protobuf feeds, read as JSON, against the server's own JSON.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{ControlPlane, workload};

use crate::scene::{Scene, assert_has};

const RESOURCES: &str = "pods deployments.apps replicasets.apps statefulsets.apps daemonsets.apps controllerrevisions.apps jobs.batch \
    cronjobs.batch configmaps services serviceaccounts nodes namespaces persistentvolumes persistentvolumeclaims resourcequotas events \
    events.events.k8s.io leases.coordination.k8s.io endpointslices.discovery.k8s.io ingresses.networking.k8s.io \
    networkpolicies.networking.k8s.io horizontalpodautoscalers.autoscaling poddisruptionbudgets.policy storageclasses.storage.k8s.io \
    validatingwebhookconfigurations.admissionregistration.k8s.io clusterroles.rbac.authorization.k8s.io \
    rolebindings.rbac.authorization.k8s.io priorityclasses.scheduling.k8s.io flowschemas.flowcontrol.apiserver.k8s.io";

/// Adds to `by_number` each field that the server names and the table, which is older, shows by number.
fn assert_same(ours: &Value, theirs: &Value, path: &str, by_number: &mut BTreeSet<String>) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let numbered = Vec::from_iter(
                ours.iter()
                    .filter(|(name, _)| name.starts_with(|c: char| c.is_ascii_digit()) && !theirs.contains_key(*name)),
            );
            for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                let own = ours.get(name).unwrap_or(&Value::Null);
                let other = theirs.get(name).unwrap_or(&Value::Null);
                if own.is_null() && !other.is_null() && numbered.iter().any(|(_, value)| *value == other) {
                    by_number.insert(format!("{path}.{name}"));
                } else if numbered.iter().all(|(number, _)| *number != name) {
                    assert_same(own, other, &format!("{path}.{name}"), by_number);
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(own, other)| assert_same(own, other, path, by_number));
        }
        // Protobuf cannot tell an empty list from none.
        (Value::Null, Value::Array(theirs)) if theirs.is_empty() => {}
        // Nor does it carry the type of an object inside another.
        (Value::Null, _) if path.ends_with("Templates.apiVersion") || path.ends_with("Templates.kind") => {}
        _ => assert_eq!(ours, theirs, "{path}"),
    }
}

#[tokio::test]
async fn every_common_kind_reads_as_the_servers_json() {
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "kinds").await;
    fs::write(scene.warmlog.path("kinds.yaml"), include_str!("kinds.yaml")).unwrap();
    let mut kubectl = Command::new("kubectl");
    kubectl
        .args(["create", "-n", "kinds", "-f", "kinds.yaml", "--cache-dir", "cache"])
        .current_dir(scene.warmlog.path(""));
    let output = kubectl.env("KUBECONFIG", plane.kubeconfig()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    workload::create(&scene.api, 10, workload::Variety::Alike).await;
    // Newer than the table.
    scene.api.patch(&scene.url("pods/rich/status"), json!({"status": {"observedGeneration": 1}})).await;

    let watch =
        Vec::from_iter(RESOURCES.split_whitespace().map(|resource| json!({"resource": resource, "protobuf": true})));
    fs::write(scene.warmlog.path("config.yaml"), json!({"watch": watch}).to_string()).unwrap();
    let _run = scene.warmlog.run("--config config.yaml").await;
    let mut by_number = BTreeSet::new();
    for resource in RESOURCES.split_whitespace() {
        let items = scene.warmlog.items(&format!("get {resource} -A")).await;
        let api_version = items[0]["apiVersion"].as_str().unwrap();
        let plural = resource.split('.').next().unwrap();
        let root = if api_version == "v1" { "api" } else { "apis" };
        // The server renews its own lease, so each is asked for at the version that was recorded.
        for ours in &items {
            let metadata = &ours["metadata"];
            let scope =
                metadata["namespace"].as_str().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
            let name = metadata["name"].as_str().unwrap();
            let version = metadata["resourceVersion"].as_str().unwrap();
            let query =
                format!("fieldSelector=metadata.name%3D{name}&resourceVersion={version}&resourceVersionMatch=Exact");
            let mut theirs = scene.api.items(&format!("/{root}/{api_version}/{scope}{plural}?{query}")).await.remove(0);
            theirs["apiVersion"] = ours["apiVersion"].clone();
            theirs["kind"] = ours["kind"].clone();
            assert_same(ours, &theirs, resource, &mut by_number);
        }
    }
    assert_eq!(Vec::from_iter(by_number), ["pods.status.observedGeneration"]);

    scene.patch_as("scaler", "deployments/web", json!({"spec": {"replicas": 2}})).await;
    scene.until_in_step("deployments").await;
    assert_has(
        &scene.warmlog.text("history deploy web -n kinds").await,
        &["modified by scaler", "~ spec.replicas: 0 -> 2"],
    );
    scene.warmlog.text("export blank --redact containers.image").await;
    assert_eq!(
        scene.warmlog.json("get deploy web -n kinds --store blank").await["spec"]["template"]["spec"]["containers"][0]
            ["image"],
        ""
    );
}
