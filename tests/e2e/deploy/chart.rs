//! The library chart, installed by Helm.

use std::collections::BTreeMap;
use std::fs;

use k8s_openapi::api::core::v1::Secret;
use regex::Regex;
use serde_json::{Value, json};

use super::helm::Chart;
use super::{DEPLOY, Pod, Release, items, names, text};
use crate::gateway::wire::{List, PROTOBUF};
use crate::scene::{Scene, assert_has};

const OPERATOR: &str = "templates/operator.yaml";
const IMAGE: &str = "images: [{name: warmlog, newTag: '1'}]\nresources:";

async fn installed(chart: &Chart, namespace: &'static str, values: Value) -> Release {
    let mut release = Release::empty(Scene::shared(namespace).await.0).await;
    chart.install(&mut release, values).await;
    release
}

/// What the server holds of each object, without the differences that are meant: the names of warmlog's objects, the
/// order of the containers, the way that a new config replaces the pods, and who makes the Secret.
fn essence(release: &Release) -> BTreeMap<String, Value> {
    let objects = serde_json::to_string(&release.objects).unwrap();
    let objects = objects.replace(release.scene.namespace, "namespace").replace("-operator-warmlog", "-warmlog");
    let objects = objects.replace(r#""secretName":"shop-"#, r#""secretName":""#);
    let objects = Regex::new(r#"-warmlog-[a-z0-9]{10}""#).unwrap().replace_all(&objects, r#"-warmlog""#);
    let mut essence = BTreeMap::new();
    for mut object in serde_json::from_str::<Vec<Value>>(&objects).unwrap() {
        let metadata = object["metadata"].take();
        match text(&object["kind"]) {
            "Secret" => continue,
            // A subject with no namespace is in that of its binding.
            "RoleBinding" if object["subjects"][0]["namespace"].is_null() => {
                object["subjects"][0]["namespace"] = "namespace".into();
            }
            "ConfigMap" => object["data"] = serde_saphyr::from_str(text(&object["data"]["warmlog.yaml"])).unwrap(),
            "Deployment" | "StatefulSet" => {
                let template = &mut object["spec"]["template"];
                template["metadata"]["annotations"].take();
                let containers = template["spec"]["containers"].as_array_mut().unwrap();
                containers.sort_by_key(|container| container["name"].to_string());
            }
            _ => {}
        }
        essence.insert(format!("{} {}", text(&object["kind"]), text(&metadata["name"])), object);
    }
    essence
}

fn assert_same(by_helm: &Release, by_kustomize: &Release) {
    let [by_helm, by_kustomize] = [by_helm, by_kustomize].map(essence);
    assert_eq!(Vec::from_iter(by_helm.keys()), Vec::from_iter(by_kustomize.keys()));
    for (name, object) in by_helm {
        assert_eq!(object, by_kustomize[&name], "{name}");
    }
}

#[tokio::test]
async fn helm_and_kustomize_give_the_same_deployments() {
    let by_helm = installed(&Chart::example(&[]).await, "deploy-same-helm", json!({})).await;
    let edits = [("kustomization.yaml", "resources:", IMAGE)];
    let (by_kustomize, _) = Release::of("aimed", "deploy-same-kustomize", &edits).await;
    assert_same(&by_helm, &by_kustomize);
}

#[tokio::test]
async fn helm_and_kustomize_give_the_same_statefulset_and_the_same_rights() {
    let read = |file| fs::read_to_string(format!("{DEPLOY}/examples/statefulset/{file}")).unwrap();
    let operator =
        read("operator.yaml").replace(" operator\n", " shop-operator\n").replace(" operator}", " shop-operator}");
    let operator = operator.replace("serviceName: shop-operator", "serviceName: operator");
    let (rights, workload) = operator.rsplit_once("---").unwrap();
    let inject = r#"{{ include "warmlog.inject" (dict "root" $ "workload" (include "hook" $)) }}"#;
    let chart = Chart::example(&[]).await;
    fs::write(chart.folder.join("templates/rbac.yaml"), rights).unwrap();
    fs::write(chart.folder.join(OPERATOR), [r#"{{ define "hook" }}"#, workload, "{{ end }}", inject].concat()).unwrap();
    fs::remove_file(chart.folder.join("templates/webhook.yaml")).unwrap();
    fs::remove_file(chart.folder.join("values.yaml")).unwrap();
    let values = json!({
        "gateway": false, "ownNamespace": true, "lease": true, "readiness": true, "store": {"volume": true},
        "config": serde_saphyr::from_str::<Value>(&read("warmlog.yaml")).unwrap(),
    });
    let by_helm = installed(&chart, "deploy-hook-helm", values).await;

    let edits = [("kustomization.yaml", "resources:", IMAGE), ("kustomization.yaml", "counter-", "shop-")];
    let (by_kustomize, _) = Release::of("statefulset", "deploy-hook-kustomize", &edits).await;
    assert_same(&by_helm, &by_kustomize);
}

#[tokio::test]
async fn an_upgrade_keeps_the_secret_and_so_the_new_pod_lists_nothing() {
    let chart = Chart::example(&[]).await;
    let mut release = installed(&chart, "deploy-upgrade", json!({})).await;
    let secret = release.object("Secret").clone();
    let template = release.workload()["spec"]["template"].clone();
    let old = Pod::create(&release, None).await;
    let mut first = old.start().await;
    first.wait_for("ready after").await;

    chart.install(&mut release, json!({"config": {"maxAge": "1d"}})).await;
    assert_eq!(release.object("Secret")["data"], secret["data"]);
    assert_ne!(release.workload()["spec"]["template"], template, "a new config must replace the pods");
    let new = Pod::create(&release, Some(&old)).await;
    let mut second = new.start().await;
    second.wait_for("from peer 127.0.0.1").await;
    second.wait_for("ready after").await;
    let feeds = new.status().await["feeds"].take();
    assert!(items(&feeds).len() == 2 && items(&feeds).iter().all(|feed| feed["lists"] == json!({})), "{feeds}");
    let secrets = List::get(&new.controller().await, &release.scene.url("secrets?resourceVersion=0"), PROTOBUF).await;
    assert!(secrets.is_local && !secrets.items.is_empty());

    // A token that was rotated by hand stays too.
    let url = release.scene.url(&format!("secrets/{}", text(&secret["metadata"]["name"])));
    let rotated = release.scene.api.patch(&url, json!({"stringData": {"token": "a".repeat(32)}})).await;
    chart.install(&mut release, json!({})).await;
    assert_eq!(release.object("Secret")["data"], rotated["data"]);
}

#[tokio::test]
async fn each_install_has_a_token_and_a_key_of_its_own_unless_it_names_a_secret() {
    let chart = Chart::example(&[]).await;
    let mut seen = Vec::new();
    for _ in 0..2 {
        let secret = chart.render(json!({})).await.into_iter().find(|object| object["kind"] == "Secret").unwrap();
        for value in serde_json::from_value::<Secret>(secret).unwrap().data.unwrap().into_values() {
            assert!(value.0.len() == 64 && value.0.iter().all(u8::is_ascii_hexdigit) && !seen.contains(&value));
            seen.push(value);
        }
    }
    assert_eq!(seen.len(), 4);

    let objects = chart.render(json!({"existingSecret": "mine"})).await;
    assert!(objects.iter().all(|object| object["kind"] != "Secret"));
    assert!(items(&pod_of(&objects)["volumes"]).iter().any(|volume| volume["secret"]["secretName"] == "mine"));
}

fn pod_of(objects: &[Value]) -> &Value {
    let is_operator = |object: &&Value| object["spec"]["template"]["metadata"]["labels"]["component"] == "operator";
    &objects.iter().find(is_operator).unwrap()["spec"]["template"]["spec"]
}

#[tokio::test]
async fn the_chart_keeps_what_an_operator_has() {
    let own = "      automountServiceAccountToken: false
      initContainers: [{name: prepare, image: tool, securityContext: {runAsUser: 1000660000}}]
      volumes: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
      containers:";
    let manager = "image: my-operator
          env: [{name: KUBERNETES_SERVICE_HOST, value: api}, {name: MODE, value: 'no'}]
          volumeMounts: [{name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount/}]";
    let long = format!("  name: {}", "very.long-".repeat(7) + "name");
    let edits = [
        (OPERATOR, "      containers:", own),
        (OPERATOR, "image: my-operator", manager),
        (OPERATOR, "  name: {{ .Release.Name }}-operator", &long),
    ];
    let chart = Chart::example(&edits).await;
    assert_has(&chart.refusal(json!({})).await, &["automountServiceAccountToken", "warmlog.volumeMounts"]);

    let mount = json!({"name": "token", "mountPath": super::pod::ACCOUNT});
    let variable = json!({"name": "WARMLOG_LOG", "value": "warmlog=debug"});
    let objects = chart.render(json!({"volumeMounts": [mount], "env": [variable], "listenOn": "[::]"})).await;
    let pod = pod_of(&objects);
    let sidecar = &pod["initContainers"][0];
    assert_eq!(names(&pod["initContainers"]), ["warmlog", "prepare"]);
    assert_eq!(pod["initContainers"][1]["securityContext"]["runAsUser"], 1_000_660_000);
    assert!(names(&pod["volumes"]).contains(&"token") && items(&sidecar["volumeMounts"]).contains(&mount));
    assert!(items(&sidecar["env"]).ends_with(&[json!({"name": "LISTEN_ON", "value": "[::]"}), variable]));
    let manager = &pod["containers"][1];
    assert_eq!(names(&manager["env"]), ["MODE", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]);
    assert_eq!(manager["env"][0]["value"], "no");
    assert_eq!(names(&manager["volumeMounts"]), ["warmlog-gateway"]);
    let service = &objects.iter().find(|object| object["kind"] == "Service").unwrap()["metadata"]["name"];
    assert!(Regex::new("^[a-z][a-z0-9-]{0,62}$").unwrap().is_match(text(service)), "{service}");

    let plain = chart.render(json!({"enabled": false})).await;
    assert!(plain.len() == 5 && !json!(plain).to_string().contains("warmlog"), "{plain:?}");
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_name() {
    let chart = Chart::example(&[]).await;
    for (values, message) in [
        (json!({"gatway": true}), "'gatway' not allowed"),
        (json!({"store": {"sise": "3Gi"}}), "'sise' not allowed"),
        (json!({"alerts": {"enable": true}}), "'enable' not allowed"),
        (json!({"lease": "yes"}), "/lease"),
        (json!({"image": {}}), "set warmlog.image.repository"),
        (json!({"store": {"volume": true}}), "needs a StatefulSet"),
        (json!({"alerts": {"enabled": true}}), "need warmlog.podMonitor.enabled"),
    ] {
        assert_has(&chart.refusal(values).await, &[message]);
    }
    for (old, new, message) in [
        (r#""manager")"#, r#""manger")"#, "one of: metrics-proxy, manager"),
        ("kind: Deployment", "kind: Job", "one Deployment or StatefulSet"),
        ("{{- end }}", "---\nkind: Service\n{{- end }}", "one Deployment or StatefulSet"),
        ("replicas: 2", "replicas: [", "not valid YAML"),
        ("serviceAccountName:", "hostname:", "names its serviceAccountName"),
    ] {
        let chart = Chart::example(&[(OPERATOR, old, new)]).await;
        assert_has(&chart.refusal(json!({"lease": true})).await, &[message]);
    }
}
