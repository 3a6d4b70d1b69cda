//! The example operator, beside a real kube-controller-manager, with only the rights that its README lists.

use std::path::Path;

use kube::api::PropagationPolicy;
use serde_json::{Value, json};
use warmlog_harness::{ControlPlane, Operator, eventually, until};

use crate::scene::{Scene, rule};

async fn wait_for(scene: &Scene, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let read = async || serde_json::from_str(&scene.api.try_text(&scene.url(path)).await?).ok().filter(&holds);
    eventually(path, read).await
}

async fn wait_for_reason(scene: &Scene, site: &str, reason: &str) -> Value {
    wait_for(scene, &format!("websites/{site}"), |site| site["status"]["conditions"][0]["reason"] == reason).await
}

#[tokio::test]
async fn a_website_is_served_rolled_scaled_kept_across_a_kill_and_cleaned_up() {
    let mut plane = ControlPlane::start().await;
    // The operator's own namespace is that of its kubeconfig.
    let mut scene = Scene::on(&plane, "sites").await;
    let binary = Path::new(env!("CARGO_BIN_EXE_warmlog")).with_file_name("examples/website");
    Operator { binary: &binary, warmlog: &scene.warmlog, namespace: "sites" }.install(&scene.api).await;
    // After the CRD, so that the garbage collector knows it from the start.
    plane.start_controller_manager();
    let children = ["list", "watch", "patch", "create", "get"];
    let rules = json!([
        rule("example.com", "websites", &["list", "watch", "patch", "get"]),
        rule("example.com", "websites/status", &["patch"]),
        rule("apps", "deployments", &children),
        rule("", "services", &children),
        rule("", "configmaps", &children[..4]),
        rule("events.k8s.io", "events", &["create", "patch"]),
    ]);
    scene.sign_in(&plane, json!({"token": scene.account("operator", rules).await}));
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&scene.warmlog.kubeconfig).unwrap()).unwrap();
    kubeconfig["contexts"][0]["context"]["namespace"] = "sites".into();
    std::fs::write(&scene.warmlog.kubeconfig, kubeconfig.to_string()).unwrap();
    let operator = Operator { binary: &binary, warmlog: &scene.warmlog, namespace: "sites" };

    let run = operator.run().await;
    operator.create_site(&scene.api, "blog", "posts").await;
    wait_for_reason(&scene, "blog", "ContentMissing").await;
    operator.create_content(&scene.api, "posts").await;
    let site = wait_for_reason(&scene, "blog", "RollingOut").await;
    let service = wait_for(&scene, "services/blog", |_| true).await;
    assert_eq!(service["metadata"]["ownerReferences"][0]["uid"], site["metadata"]["uid"]);

    // There is no kubelet, so the test says that the pod is ready.
    let pod = eventually("a pod", async || scene.api.items(&scene.url("pods")).await.pop()).await;
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    scene.api.patch(&scene.url(&format!("pods/{}/status", pod["metadata"]["name"].as_str().unwrap())), ready).await;
    assert_eq!(wait_for_reason(&scene, "blog", "Serving").await["status"]["url"], "http://blog.sites.svc");
    until("the Events", async || {
        scene.api.items(&scene.url("events?fieldSelector=involvedObject.kind=Website")).await.len() == 3
    })
    .await;

    scene.api.patch(&scene.url("websites/blog/scale"), json!({"spec": {"replicas": 3}})).await;
    wait_for(&scene, "websites/blog/scale", |scale| {
        scale["status"] == json!({"replicas": 3, "selector": "example.com/website=blog"})
    })
    .await;
    for name in ["docs", "wiki"] {
        operator.create_content(&scene.api, name).await;
        operator.create_site(&scene.api, name, name).await;
        wait_for(&scene, &format!("websites/{name}"), |site| site["status"]["replicas"] == 1).await;
    }
    let checksum =
        |deployment: &Value| deployment["spec"]["template"]["metadata"]["annotations"]["example.com/content"].clone();
    let before = checksum(&scene.api.get(&scene.url("deployments/docs")).await);
    let version = |object: Value| object["metadata"]["resourceVersion"].clone();
    until("the operator to have seen the rollout", async || {
        version(scene.warmlog.json("get deploy wiki").await)
            == version(scene.api.get(&scene.url("deployments/wiki")).await)
    })
    .await;
    scene.warmlog.settle().await;
    run.kill().await;

    scene.api.patch(&scene.url("configmaps/docs"), json!({"data": {"index.html": "new"}})).await;
    scene.ops().delete(&site, PropagationPolicy::Foreground).await.unwrap();
    let run = operator.run().await;
    wait_for(&scene, "deployments/docs", |deployment| checksum(deployment) != before).await;
    until("the site and its children to go", async || {
        let paths = ["websites/blog", "deployments/blog", "services/blog"].map(|path| scene.url(path));
        futures::future::join_all(paths.iter().map(|path| scene.api.try_text(path))).await.iter().all(Option::is_none)
    })
    .await;
    let directory = scene.api.get(&scene.url("configmaps/websites")).await;
    assert_eq!(
        directory["data"],
        json!({"sites.docs": "http://docs.sites.svc", "sites.wiki": "http://wiki.sites.svc"})
    );
    assert_eq!(directory["metadata"]["managedFields"].as_array().unwrap().len(), 2);
    operator.create_site(&scene.api, "9.lives", "docs").await;
    scene.queued("9.lives", "failed").await;
    wait_for_reason(&scene, "9.lives", "ApplyFailed").await;
    let log = run.log();
    assert!(log.matches("with no list").count() == 4 && !log.contains("reconciling sites/wiki"), "{log}");
    run.stop().await;
}
