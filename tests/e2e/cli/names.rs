//! Names, categories and manifests mean what they do to kubectl, in every command.

use std::fs;

use serde_json::json;
use warmlog_harness::{Api, ControlPlane, Run, free_port, until};

use crate::scene::{Scene, assert_has, reference};

#[tokio::test]
async fn the_core_group_comes_first_and_a_crd_has_its_categories() {
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "unused").await;
    let names = json!({"plural": "services", "kind": "Service", "categories": ["all", "toys"]});
    let spec = json!({"group": "a.example.com", "scope": "Namespaced", "names": names, "versions": [Api::widget_version(json!({}))]});
    let definition = json!({"metadata": {"name": "services.a.example.com"}, "spec": spec});
    scene.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
    scene.api.wait_for_group("a.example.com").await;
    let run =
        scene.warmlog.run(&format!("--for services.a.example.com --owns services --hook {}", scene.hook.url)).await;
    let start = scene.position().await;
    let toy = json!({"apiVersion": "a.example.com/v1", "kind": "Service", "metadata": {"name": "toy"}});
    scene.api.create("/apis/a.example.com/v1/namespaces/default/services", toy).await;
    scene.hook.next("toy").await;

    let both = "service/kubernetes\nservice.a.example.com/toy\n";
    assert_eq!(scene.warmlog.text("get services -o name").await, "service/kubernetes\n");
    assert_eq!(scene.warmlog.text("get all,svc -o name").await, both);
    assert_eq!(scene.warmlog.text("get toys -o name").await, "service.a.example.com/toy\n");
    for command in ["tree", "history", "why"] {
        scene.warmlog.text(&format!("{command} service kubernetes")).await;
    }
    for command in [&format!("diff --since {start}"), "top", "history"] {
        assert_eq!(scene.warmlog.items(&format!("{command} toys")).await[0]["name"], "toy");
        assert!(scene.warmlog.items(&format!("{command} services")).await.is_empty());
    }
    run.stop().await;

    scene.warmlog.text("export toys.warmlog --resource all").await;
    let flags = format!("serve --store toys.warmlog --gateway {} --gateway-kubeconfig then", free_port());
    let mut serving = Run::spawn(scene.warmlog.command(&flags));
    serving.wait_for("serving the cluster").await;
    assert_eq!(scene.warmlog.kubectl(&["get", "all", "-o", "name", "--kubeconfig", "then"]).await, both);
}

#[tokio::test]
async fn manifests_that_kubectl_takes_are_taken_and_an_impossible_owner_is_called_invalid() {
    let (scene, _) = Scene::shared("lenient").await;
    let account = scene.api.create(&scene.url("serviceaccounts"), json!({"metadata": {"name": "robot"}})).await;
    let role = json!({"metadata": {"name": "lenient", "ownerReferences": [reference(&account)]}});
    scene.api.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", role).await;
    let _run = scene.warmlog.run(&scene.watch("sa,clusterroles")).await;
    let account = "apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {a: b, a: c}}";
    let manifests = [
        format!("{{{account}}}"),
        format!("{{apiVersion: v1, kind: List, metadata: {{name: some}}, items: [{{{account}}}]}}"),
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: lenient, namespace: other}}"
            .into(),
    ];
    for manifest in manifests {
        fs::write(scene.warmlog.path("manifest.yaml"), format!("# YAML\n{manifest}")).unwrap();
        let args = "get -f manifest.yaml -n lenient -o name";
        assert_eq!(scene.warmlog.text(args).await, scene.warmlog.kubectl(&Vec::from_iter(args.split(' '))).await);
    }
    assert_has(
        &scene.warmlog.text("tree clusterrole lenient").await,
        &["ServiceAccount/robot  the reference is invalid"],
    );

    scene.api.delete(&scene.url("serviceaccounts/robot")).await;
    until("the deletion", async || scene.warmlog.items("get sa -n lenient").await.is_empty()).await;
    for command in ["get", "tree"] {
        let refusal = scene.warmlog.refusal(&format!("{command} sa robot -n lenient")).await;
        assert_has(&refusal, &["it was deleted at 20"]);
        scene.warmlog.text(&format!("{command} sa robot -n lenient {}", refusal.split('`').nth(1).unwrap())).await;
    }
}
