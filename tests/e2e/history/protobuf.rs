//! Protobuf feeds, read as JSON, against the server's own JSON.

use std::collections::BTreeMap;
use std::fs;

use serde_json::json;
use tokio::process::Command;
use warmlog_harness::{ControlPlane, workload};

use crate::scene::{Scene, assert_has, shared_plane};

const RESOURCES: &str = "pods deployments.apps replicasets.apps statefulsets.apps daemonsets.apps controllerrevisions.apps jobs.batch \
    cronjobs.batch configmaps services serviceaccounts nodes namespaces persistentvolumes persistentvolumeclaims resourcequotas events \
    events.events.k8s.io leases.coordination.k8s.io endpointslices.discovery.k8s.io ingresses.networking.k8s.io \
    networkpolicies.networking.k8s.io horizontalpodautoscalers.autoscaling poddisruptionbudgets.policy storageclasses.storage.k8s.io \
    validatingwebhookconfigurations.admissionregistration.k8s.io clusterroles.rbac.authorization.k8s.io \
    rolebindings.rbac.authorization.k8s.io priorityclasses.scheduling.k8s.io flowschemas.flowcontrol.apiserver.k8s.io";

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
    scene.api.patch(&scene.url("pods/rich/status"), json!({"status": {"observedGeneration": 1}})).await;

    let watch =
        Vec::from_iter(RESOURCES.split_whitespace().map(|resource| json!({"resource": resource, "protobuf": true})));
    fs::write(scene.warmlog.path("config.yaml"), json!({"watch": watch}).to_string()).unwrap();
    let _run = scene.warmlog.run("--config config.yaml").await;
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
            assert_eq!(ours, &theirs, "{resource}");
        }
    }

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

#[tokio::test]
async fn the_table_has_every_field_of_the_servers_stable_kinds() {
    let table = include_str!("../../../engine/apimachinery/src/protobuf/types.txt");
    let mut messages = BTreeMap::<&str, Vec<Vec<&str>>>::new();
    for message in table.split("\nmessage ").skip(1) {
        let (name, fields) = message.split_once('\n').unwrap_or((message, ""));
        messages.insert(name, fields.lines().map(|field| field.split_whitespace().collect()).collect());
    }
    let api = shared_plane().await.api().await;
    let mut checked = 0;
    let mut missing = Vec::new();
    for path in api.get("/openapi/v3").await["paths"].as_object().unwrap().keys() {
        if !path.ends_with("/v1") && !path.ends_with("/v2") || path.contains("example.") {
            continue;
        }
        let document = api.get(&format!("/openapi/v3/{path}")).await;
        for (name, schema) in document["components"]["schemas"].as_object().into_iter().flatten() {
            let Some(name) = name.strip_prefix("io.k8s.api.").filter(|name| !name.ends_with("List")) else { continue };
            let message = name.replacen('.', "/", 1);
            let properties = schema["properties"].as_object().into_iter().flatten().map(|(property, _)| property);
            for property in properties.filter(|property| !["apiVersion", "kind"].contains(&property.as_str())) {
                checked += 1;
                missing.extend((!has_field(&messages, &message, property)).then(|| format!("{name}.{property}")));
            }
        }
    }
    assert!(checked > 1500 && missing.is_empty(), "run `./dev types`; of {checked} fields the table lacks {missing:?}");
}

fn has_field(messages: &BTreeMap<&str, Vec<Vec<&str>>>, message: &str, name: &str) -> bool {
    let is_it =
        |field: &Vec<&str>| if field[2] == "inline" { has_field(messages, field[3], name) } else { field[1] == name };
    messages.get(message).is_some_and(|fields| fields.iter().any(is_it))
}
