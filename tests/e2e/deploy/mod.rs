//! The manifests in `deploy/`: applied to a real server, and run as they are rendered.
#![cfg(target_os = "linux")]

mod aiming;
mod alerts;
mod chart;
mod helm;
mod image;
mod pod;
mod release;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pod::Pod;
use release::Release;
use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{Answer, Api, ControlPlane, Protocol, Raw, free_port, until};

use crate::gateway::wire::{JSON, List, PROTOBUF};
use crate::scene::{Scene, assert_has};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|entry| text(entry.get("name").unwrap_or(&entry["metadata"]["name"]))).collect()
}

async fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The message of a command that must fail.
async fn refusal(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(!output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_deployments_new_pod_is_seeded_by_its_peer_and_serves_its_controller() {
    let (release, plane) = Release::of("deployment", "deploy-seeded", &[]).await;
    let scene = &release.scene;
    let old = Pod::create(&release, None).await;
    let service = release.object("Service");
    assert!(items(&old.sidecar()["env"]).contains(&json!({"name": "PEERS", "value": service["metadata"]["name"]})));
    assert_eq!(service["spec"]["selector"], old.object["metadata"]["labels"]);
    let mut lax = json!({"metadata": {"name": "lax"}, "spec": old.object["spec"]});
    lax["spec"]["initContainers"][0]["securityContext"].take();
    let server = Raw::new(&plane.kubeconfig(), Protocol::Http1).await;
    let refused = server.send("POST", &scene.url("pods"), &[("content-type", JSON)], lax.to_string()).await;
    assert_has(text(&refused.json()["message"]), &["violates PodSecurity", "warmlog"]);

    let mut first = old.start().await;
    first.wait_for("ready after").await;
    assert_has(&first.log(), &["no peer has a state", "listed 1 object"]);
    assert!(old.passes("livenessProbe").await);
    assert_eq!(old.get("9470", "/v1/export").await, 404);
    assert_has(&first.log(), &["the admin endpoint is at http://127.0.0.1:"]);
    assert!(items(&old.sidecar()["args"]).iter().all(|argument| !text(argument).starts_with("--admin")));

    let new = Pod::create(&release, Some(&old)).await;
    let mut second = new.start().await;
    let controller = new.controller().await;
    second.wait_for("from peer 127.0.0.1").await;
    first.stop().await;
    until("the new pod's own object", async || {
        let list = List::get(&controller, &scene.url("pods?resourceVersion=0"), PROTOBUF).await;
        list.is_local && list.items.len() == 2
    })
    .await;
    second.wait_for("ready after").await;
    let feeds = new.status().await["feeds"].take();
    assert!(items(&feeds).len() == 2 && items(&feeds).iter().all(|feed| feed["lists"] == json!({})), "{feeds}");
    assert_eq!(controller.get("/api/v1/pods?resourceVersion=0", JSON).await.status, 403);

    fs::write(scene.warmlog.path("archive"), new.exec("export - --redact image").await).unwrap();
    assert_eq!(scene.warmlog.items("get pods -A --store archive").await.len(), 2);
    second.stop().await;
}

#[tokio::test]
async fn a_statefulsets_pod_keeps_its_queue_on_its_volume_and_releases_its_lease() {
    let (release, _) = Release::of("statefulset", "deploy-volume", &[]).await;
    let scene = &release.scene;
    let pod = Pod::create(&release, None).await;
    scene.create_set("settled").await;
    scene.create_set("stuck").await;
    scene.hook.answer("stuck", Answer::With(500, String::new()));
    let run = pod.start().await;
    until("readiness", async || pod.passes("readinessProbe").await).await;
    scene.hook.next("settled").await;
    until("a failure", async || pod.status().await["controllers"][0]["failing"] == 1).await;
    run.stop().await;
    assert_eq!(release.lease().await.unwrap()["spec"]["holderIdentity"], "");

    scene.hook.take();
    let run = pod.start().await;
    assert!(scene.hook.next("stuck").await["attempt"].as_u64() > Some(1));
    assert_eq!(scene.hook.take_names(), [""; 0]);
    assert_has(&run.log(), &["resumed 2 objects from the store with no list"]);
}

#[tokio::test]
async fn every_right_that_is_granted_is_needed() {
    let (release, _) = Release::of("statefulset", "deploy-rights", &[]).await;
    let api = &release.scene.api;
    let pod = Pod::create(&release, None).await;
    assert_eq!(release.rights().len(), 7);
    for (role, rule, verb) in release.rights() {
        let namespace = release.scene.namespace;
        let name = text(&role["metadata"]["name"]);
        let url = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/{name}");
        let mut narrowed = rule.clone();
        // A rule must keep some verb.
        narrowed["verbs"] =
            items(&rule["verbs"]).iter().map(|had| if had == verb { "none" } else { text(had) }).collect();
        let rules = Vec::from_iter(items(&role["rules"]).iter().map(|had| if had == rule { &narrowed } else { had }));
        api.patch(&url, json!({"rules": rules})).await;
        release.until_allowed(rule, verb, false).await;

        let mut run = pod.spawn();
        run.wait_for(&format!("cannot {} resource {}", text(verb), rule["resources"][0])).await;
        drop(run);

        if let Some(lease) = release.lease().await {
            api.delete(&format!("{}/{}", release.leases(), text(&lease["metadata"]["name"]))).await;
        }
        api.patch(&url, json!({"rules": role["rules"]})).await;
        release.until_allowed(rule, verb, true).await;
    }
}

#[tokio::test]
async fn the_pod_starts_and_is_ready_while_a_feed_waits_for_its_conversion_webhook() {
    let edits = [
        ("warmlog.yaml", "watch:\n", "watch:\n  - widgets.v2.converted.example.com\n"),
        ("operator.yaml", "rules:\n", "rules:\n  - {apiGroups: ['*'], resources: [widgets], verbs: [list, watch]}\n"),
    ];
    let (release, _) = Release::of("deployment", "deploy-webhook", &edits).await;
    let scene = &release.scene;
    let pod = Pod::create(&release, None).await;
    scene.api.install_widgets("converted.example.com", "Namespaced").await;
    let widget = json!({"apiVersion": "converted.example.com/v1", "kind": "Widget", "metadata": {"name": "a"}});
    scene.api.create("/apis/converted.example.com/v1/namespaces/deploy-webhook/widgets", widget).await;

    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.converted.example.com";
    let mut versions = [(); 2].map(|()| Api::widget_version(json!({})));
    versions[1]["name"] = "v2".into();
    versions[1]["storage"] = false.into();
    let absent = json!({"url": format!("https://127.0.0.1:{}/", free_port())});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": absent, "conversionReviewVersions": ["v1"]}});
    scene.api.patch(definition, json!({"spec": {"versions": versions, "conversion": conversion}})).await;
    until("v2 to be served", async || scene.api.try_text("/apis/converted.example.com/v2").await.is_some()).await;

    let mut run = pod.start().await;
    assert!(pod.sidecar()["readinessProbe"].is_null());
    assert!(List::get(&pod.controller().await, &scene.url("pods?resourceVersion=0"), PROTOBUF).await.is_local);
    run.wait_for("conversion webhook").await;
    assert_eq!(pod.get("9470", "/readyz").await, 503);

    scene.api.patch(definition, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}})).await;
    run.wait_for("ready after").await;
}

#[tokio::test]
async fn the_components_keep_what_an_operator_has() {
    let own = "      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - {name: prepare, image: tool, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
      volumes: [{name: certs, emptyDir: {}}]
      containers:
        - env: [{name: MODE, value: fast}, {name: KUBERNETES_SERVICE_HOST, value: api}]
          volumeMounts:
            - {name: certs, mountPath: /certs}
            - {name: certs, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
          name: hook";
    let claim =
        "[{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let edits = [
        ("operator.yaml", "      containers:\n        - name: hook", own),
        ("operator.yaml", "[]", claim),
        ("kustomization.yaml", "components/lease", "components/gateway"),
    ];
    let (release, _) = Release::of("statefulset", "deploy-merged", &edits).await;
    let spec = &release.workload()["spec"];
    let pod = &spec["template"]["spec"];
    let controller = &spec["template"]["spec"]["containers"][0];
    assert_eq!(names(&spec["volumeClaimTemplates"]), ["data", "warmlog-store"]);
    assert_eq!(names(&pod["initContainers"]), ["warmlog", "prepare"]);
    assert_eq!(names(&pod["volumes"]), ["warmlog-peers", "warmlog-gateway", "warmlog-config", "certs"]);
    assert_eq!(names(&controller["env"]), ["MODE", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]);
    assert_eq!(controller["env"][1]["value"], "127.0.0.1");
    assert_eq!(names(&controller["volumeMounts"]), ["certs", "warmlog-gateway"]);
}

#[tokio::test]
async fn admission_gives_the_real_service_account_to_every_container_but_the_controller() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "deploy-admission").await;
    // The tests' usual API server has this plugin turned off.
    let wrapper = scene.warmlog.path("kube-apiserver");
    let script = r#"#!/bin/sh
        for flag; do shift; case $flag in --disable-admission-plugins=*) ;; *) set -- "$@" "$flag" ;; esac; done
        exec kube-apiserver "$@"
    "#;
    fs::write(&wrapper, script).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let release = Release::apply(scene, "aimed", &[]).await;
    plane.stop_server();
    let _server = plane.start_server(wrapper.to_str().unwrap(), plane.port()).await;

    let mut pod = release.workload()["spec"]["template"].clone();
    pod["metadata"]["name"] = "operator".into();
    let pod = plane.api().await.create(&release.scene.url("pods"), pod).await;
    let containers = items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]));
    let accounts = Vec::from_iter(containers.map(|container| {
        let mount = items(&container["volumeMounts"]).iter().find(|mount| mount["mountPath"] == pod::ACCOUNT).unwrap();
        (text(&container["name"]), text(&mount["name"]))
    }));
    let real = items(&pod["spec"]["volumes"]).iter().find(|volume| volume["projected"].is_object()).unwrap();
    let real = text(&real["name"]);
    assert_eq!(accounts, [("warmlog", real), ("manager", "warmlog-gateway"), ("metrics-proxy", real)]);
}
