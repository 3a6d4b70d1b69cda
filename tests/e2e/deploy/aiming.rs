//! An operator with two Deployments, of which only one is to change.

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::helm::Chart;
use super::release::edited;
use super::{Release, items, names, refusal, text};
use crate::scene::{Scene, assert_has};

/// It takes a label from the operator's selector, which then matches the webhook's pods too.
const LOOSE: (&str, &str) = (", component: operator}", "}");

/// Makes a pod of each Deployment, and gives the names of those that each selector finds.
async fn selected(scene: &Scene, objects: &[Value], selectors: &[&Value]) -> Vec<String> {
    for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
        let mut pod = deployment["spec"]["template"].clone();
        pod["metadata"]["name"] = deployment["metadata"]["name"].clone();
        scene.api.create(&scene.url("pods"), pod).await;
    }
    let mut found = Vec::new();
    for selector in selectors {
        let terms = selector.as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", text(value)));
        let pods = scene.api.get(&scene.url(&format!("pods?labelSelector={}", Vec::from_iter(terms).join(",")))).await;
        found.push(names(&pods["items"]).join(" "));
    }
    found
}

#[tokio::test]
async fn the_components_change_and_select_only_what_they_are_aimed_at() {
    let edits = [
        ("operator.yaml", LOOSE.0, LOOSE.1),
        ("kustomization.yaml", "components/encryption", "components/lease\n  - ../../components/readiness"),
    ];
    let (release, _) = Release::of("aimed", "deploy-aimed", &edits).await;
    let webhook = release.objects.iter().find(|object| object["metadata"]["name"] == "shop-webhook").unwrap();
    assert!(!webhook.to_string().contains("warmlog"), "{webhook}");
    let containers = items(&release.workload()["spec"]["template"]["spec"]["containers"]);
    let changed =
        containers.iter().filter(|container| container["env"].is_array() || container["volumeMounts"].is_array());
    assert_eq!(Vec::from_iter(changed.map(|container| text(&container["name"]))), ["manager"]);
    assert_eq!(release.rights().len(), 5, "the Lease's rights are in force for the operator's account");

    let selectors =
        [&release.workload()["spec"]["selector"]["matchLabels"], &release.object("Service")["spec"]["selector"]];
    let found = selected(&release.scene, &release.objects, &selectors).await;
    assert_eq!(found, ["shop-operator shop-webhook", "shop-operator"]);
}

#[tokio::test]
async fn the_components_refuse_to_guess_the_workload() {
    for (old, new, message) in
        [("  - aim\n", "", "nothing selected by"), ("aimed-sidecar", "sidecar", "multiple matches")]
    {
        let folder = TempDir::new().unwrap();
        let overlay =
            edited(&folder.path().join("deploy"), "examples/aimed", &[("kustomization.yaml", old, new)]).await;
        let refused = refusal(Command::new("kubectl").env("HOME", folder.path()).arg("kustomize").arg(overlay)).await;
        assert_has(&refused, &[message, "workload-labelled-for-warmlog"]);
    }
}

#[tokio::test]
async fn the_charts_service_and_pod_monitor_select_only_the_pods_with_the_sidecar() {
    let (scene, _) = Scene::shared("deploy-selected").await;
    let chart = Chart::example(&[("templates/operator.yaml", LOOSE.0, LOOSE.1)]).await;
    let objects = chart.render(json!({"podMonitor": {"enabled": true}})).await;
    let spec = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
    let operator = spec("Deployment");
    let monitor = spec("PodMonitor");
    let selectors =
        [&operator["selector"]["matchLabels"], &spec("Service")["selector"], &monitor["selector"]["matchLabels"]];
    assert_eq!(
        selected(&scene, &objects, &selectors).await,
        ["shop-operator shop-webhook", "shop-operator", "shop-operator"]
    );

    let probes = json!({"name": monitor["podMetricsEndpoints"][0]["port"], "containerPort": 9470});
    assert!(items(&operator["template"]["spec"]["initContainers"][0]["ports"]).contains(&probes));
}
