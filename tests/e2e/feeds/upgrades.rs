//! New defaults, from a real upgrade of the API server.

use serde_json::json;
use warmlog_harness::{Api, Balancer, ControlPlane, Injection, Warmlog, free_port, until};

use crate::scene::Scene;

const OLDER: &str = "older-kube-apiserver";

/// From 1.30 on, the server gives such an address a mode.
async fn create_balanced_service(scene: &Scene, name: &str) {
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    scene.api.create(&scene.url("services"), json!({"metadata": {"name": name}, "spec": spec})).await;
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    scene.api.patch(&scene.url(&format!("services/{name}/status")), status).await;
}

async fn modes(store: &Warmlog) -> String {
    let output = store.output("get services -n upgraded -o json").await;
    let services = String::from_utf8_lossy(&output.stdout);
    format!("{} of {}", services.matches("ipMode").count(), services.matches("192.0.2.1").count())
}

#[tokio::test]
async fn every_store_has_the_new_default_once_the_older_of_two_servers_has_stopped() {
    let plane = ControlPlane::start().await;
    let mut scene = Scene::on(&plane, "upgraded").await;
    let port = free_port();
    let older = plane.start_server(OLDER, port).await;
    scene.api = Api::new(&plane.kubeconfig_at(port)).await;
    create_balanced_service(&scene, "first").await;
    let balancer = Balancer::start(&[port, plane.port()]).await;

    // Each store begins on one release, and then meets both in turn.
    let routes = [[port, plane.port(), port, balancer.port], [plane.port(), port, plane.port(), balancer.port]];
    let mut stores = routes.map(|_| Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig()));
    let mut runs = Vec::new();
    for round in 0..4 {
        runs.clear();
        for (store, route) in stores.iter_mut().zip(routes) {
            store.kubeconfig = plane.kubeconfig_at(route[round]);
            runs.push(store.run(&scene.watch("services")).await);
        }
        create_balanced_service(&scene, &format!("round-{round}")).await;
        for (store, route) in stores.iter().zip(routes) {
            let all = round + 2;
            let expected = if route[round] == plane.port() { format!("{all} of {all}") } else { format!(" of {all}") };
            until(&expected, async || modes(store).await.ends_with(&expected)).await;
        }
        assert!(round > 0 || modes(&stores[0]).await == "0 of 2", "the releases have the same defaults");
    }
    drop(older);
    for (store, lists) in stores.iter().zip([json!({"firstUse": 1, "serverChanged": 1}), json!({"firstUse": 1})]) {
        until("the new default", async || modes(store).await == "5 of 5").await;
        assert_eq!(store.feed("services").await["lists"], lists);
    }
}

#[tokio::test]
async fn one_refusal_to_tell_the_version_leads_to_no_list() {
    let (mut scene, plane) = Scene::shared("untold").await;
    let proxy = scene.proxy().await;
    for is_refused in [true, false, true, false] {
        proxy.inject_once(
            "/version",
            if is_refused { 1 } else { usize::MAX },
            Injection::Answer(403, None, String::new()),
        );
        let run = scene.warmlog.run(&scene.watch("cm")).await;
        scene.feed_in("configmaps", "watching").await;
        run.stop().await;
    }
    assert_eq!(
        (plane.full_lists("/untold/"), &scene.recoveries("configmaps").await["lists"]),
        (1, &json!({"firstUse": 1}))
    );
}
