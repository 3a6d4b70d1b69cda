//! Connections, and several API servers behind one address.

use std::fs;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::process::Command;
use warmlog_harness::workload::{self, Variety};
use warmlog_harness::{Api, Balancer, ControlPlane, Run, free_port, until};

use crate::gateway::Gate;
use crate::scene::{Scene, rule};

#[tokio::test]
async fn four_hundred_feeds_restart_on_a_handful_of_connections_and_share_their_identity_reads() {
    let plane = ControlPlane::start().await;
    let mut scene = Scene::on(&plane, "many").await;
    let namespaces = Vec::from_iter((0..200).map(|number| format!("n{number}")));
    stream::iter(&namespaces).for_each_concurrent(8, |name| scene.api.create_namespace(name)).await;
    let balancer = Balancer::start(&[plane.port()]).await;
    scene.warmlog.kubeconfig = plane.kubeconfig_at(balancer.port);
    for _ in 0..2 {
        let connections = balancer.connections();
        let versions = || plane.reads().iter().filter(|url| *url == "/version").count();
        let reads = versions();
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"ulimit -n 1024 && exec "$0" "$@""#,
            env!("CARGO_BIN_EXE_warmlog"),
            "run",
            "--watch",
            "cm,sa",
        ]);
        command.args(["-n", &namespaces.join(",")]).env("WARMLOG_STORE", scene.warmlog.store());
        command.env("KUBECONFIG", &scene.warmlog.kubeconfig);
        let mut run = Run::spawn(command);
        run.wait_for("ready after").await;
        let status = scene.warmlog.json("status").await;
        assert_eq!((status["feeds"].as_array().unwrap().len(), &status["store"]["durable"]), (400, &json!(true)));
        // Seven are for the feeds. Discovery takes two, or before 1.30 up to ten.
        assert!(balancer.connections() - connections <= 20, "{}", balancer.connections() - connections);
        assert!(versions() - reads < 100, "{}", versions() - reads);
        run.kill().await;
    }
}

#[tokio::test]
async fn a_stalled_connection_holds_up_no_lease_renewal_and_its_feeds_move_to_another() {
    let (mut scene, plane) = Scene::shared("cut-link").await;
    scene.create_sets(&["a"]).await;
    let balancer = Balancer::start(&[plane.port()]).await;
    scene.warmlog.kubeconfig = plane.kubeconfig_at(balancer.port);
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    let mut run = scene.warmlog.run(&scene.controller("--lease cut-link/leader --config c.yaml")).await;
    scene.hook.next("a").await;

    balancer.stall_http2();
    scene.touch("pods/a-0").await;
    let lease = async || scene.api.get("/apis/coordination.k8s.io/v1/namespaces/cut-link/leases/leader").await;
    let before = lease().await;
    run.wait_for("went silent").await;
    let after = lease().await;
    assert_ne!(after["spec"]["renewTime"], before["spec"]["renewTime"]);
    scene.until_in_step("pods").await;
    let status = scene.warmlog.json("status").await;
    assert_eq!(json!([status["lease"]["leading"], status["lease"]["lastError"]]), json!([true, null]));
}

#[tokio::test]
async fn the_feeds_and_the_lease_share_the_token_of_a_kubeconfigs_plugin() {
    let (mut scene, plane) = Scene::shared("plugin").await;
    let rules = json!([rule("*", "*", &["*"])]);
    let status = json!({"token": scene.account("plugged", rules).await});
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let args = json!(["-c", r#"echo >> runs && echo "$0""#, answer.to_string()]);
    scene.sign_in(
        plane,
        json!({"exec": {"apiVersion": version, "command": "sh", "args": args, "interactiveMode": "Never"}}),
    );
    let _run = scene.warmlog.run(&scene.controller("--lease plugin/leader")).await;
    assert_eq!(fs::read_to_string(scene.warmlog.path("runs")).unwrap().lines().count(), 1);
}

/// The server closes an HTTP/2 connection after each request of such a client.
#[tokio::test]
async fn an_anonymous_client_keeps_its_feeds() {
    let plane = &ControlPlane::start().await;
    let mut scene = Scene::on(plane, "anonymous").await;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let subjects = json!([{"kind": "User", "name": "system:anonymous"}]);
    for (bindings, role) in
        [("clusterrolebindings", "system:discovery"), ("namespaces/anonymous/rolebindings", "cluster-admin")]
    {
        let role = json!({"kind": "ClusterRole", "name": role});
        let binding = json!({"metadata": {"name": "anonymous"}, "subjects": subjects, "roleRef": role});
        scene.api.create(&format!("{rbac}/{bindings}"), binding).await;
    }
    scene.sign_in(plane, json!({}));
    let anonymous = Api::new(&scene.warmlog.kubeconfig).await;
    until("the rights", async || anonymous.try_text(&scene.url("configmaps")).await.is_some()).await;
    let run = scene.warmlog.run(&scene.watch("cm")).await;
    scene.create_config_maps(1).await;
    scene.until_in_step("configmaps").await;
    assert!(!run.log().contains("WARN"), "{}", run.log());
}

#[tokio::test]
async fn the_controller_manager_lists_nothing_while_two_servers_restart_in_turn() {
    let plane = &mut ControlPlane::start().await;
    let mut gate = Gate::on(plane, "rolled").await;
    workload::create(&gate.api, 200, Variety::Alike).await;
    let ports = [plane.port(), free_port()];
    let mut servers = [None, Some(plane.start_server("kube-apiserver", ports[1]).await)];
    let balancer = Balancer::start(&ports).await;
    gate.scene.warmlog.kubeconfig = plane.kubeconfig_at(balancer.port);
    let (_run, _) = gate.start_with(json!({"gateway": {"tinyFeed": 100, "patience": "1h"}})).await;
    let _manager = plane.controller_manager(&gate.kubeconfig(), "--leader-elect=false");
    gate.create_set("first").await;
    until("the manager to work", async || gate.api.items(&gate.url("pods")).await.len() == 1).await;

    for (round, name) in ["second", "third"].into_iter().enumerate() {
        plane.stop_server();
        servers[round] = None;
        gate.scene.api = Api::new(&plane.kubeconfig_at(ports[1 - round])).await;
        workload::restart_containers(&gate.api, (0..5).map(|pod| (pod, round + 1))).await;
        gate.create_set(name).await;
        until("the manager to go on", async || gate.api.items(&gate.url("pods")).await.len() == round + 2).await;
        servers[round] = Some(plane.start_server("kube-apiserver", ports[round]).await);
    }
    for (resource, path) in [("pods", "/api/v1/pods"), ("replicasets.apps", "/apis/apps/v1/replicasets")] {
        until("the cache to equal the server", async || {
            let versions = |items: Vec<serde_json::Value>| {
                Vec::from_iter(items.into_iter().map(|mut item| item["metadata"].take()))
            };
            versions(gate.warmlog.items(&format!("get {resource} -A")).await) == versions(gate.api.items(path).await)
        })
        .await;
        assert_eq!(plane.full_lists(path), 1, "{resource}");
    }
    gate.until_in_step("pods").await;
    assert_eq!(plane.lists_by_the_manager("/api/v1/pods"), 0);
    let status = gate.warmlog.json("status").await;
    let feeds = status["feeds"].as_array().unwrap();
    assert!(feeds.iter().any(|feed| feed["repairs"]["gap"].is_u64()), "no feed met a gap");
    for feed in feeds.iter().filter(|feed| feed["sensitive"] == false) {
        // A small feed may have begun its first list just as a server stopped.
        assert!(feed["lists"].as_object().unwrap().keys().all(|reason| reason == "firstUse"), "{feed}");
    }
}
