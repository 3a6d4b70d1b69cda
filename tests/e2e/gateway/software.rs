//! Software that people run, unchanged. Both it and the gateway are killed, and the restart costs the server no list.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{Admin, ControlPlane, Run, free_port, until};

use super::Gate;
use super::clients::{deployment, patient};

/// Takes a service account's folder, and a command to run with it where a pod has it.
const AS_IN_A_POD: &str = r#"
    mount -n -t tmpfs none /var/run/
    mkdir -p /var/run/secrets/kubernetes.io/serviceaccount
    mount -n --bind "$0" /var/run/secrets/kubernetes.io/serviceaccount
    exec "$@"
"#;

fn pod(name: &str) -> Value {
    let spec = json!({"containers": [{"name": "app", "image": "app"}], "tolerations": [{"operator": "Exists"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

impl Gate {
    /// A feed that a kill caught in its first list would have to list again.
    async fn until_feeds_are_watching(&self) {
        until("every feed to be watching", async || {
            let status = self.warmlog.json("status").await;
            let feeds = status["feeds"].as_array().unwrap();
            !feeds.is_empty() && feeds.iter().all(|feed| feed["state"] == "watching")
        })
        .await;
    }
}

#[tokio::test]
async fn traefik_goes_through_it_by_its_in_cluster_configuration() {
    let plane = ControlPlane::start().await;
    let mut gate = Gate::on(&plane, "traefik").await;
    let token = gate.server.token.clone().unwrap();
    gate.sign_in_by_file(&plane, &token);
    // traefik watches Secrets, which resume only with a key.
    fs::write(gate.warmlog.path("keys"), "0".repeat(64)).unwrap();
    let config = json!({"encryptionKeyFile": "keys", "gateway": {"serviceAccount": "account", "patience": "1h"}});
    let service = json!({"type": "ExternalName", "externalName": "localhost", "ports": [{"port": free_port()}]});
    let port = gate.api.create(&gate.url("services"), json!({"metadata": {"name": "web"}, "spec": service})).await["spec"]
        ["ports"][0]["port"]
        .take();
    let create_ingress = async |name: &str| {
        let backend = json!({"service": {"name": "web", "port": {"number": port}}});
        let paths = json!([{"path": format!("/{name}"), "pathType": "Prefix", "backend": backend}]);
        let ingress = json!({"metadata": {"name": name}, "spec": {"rules": [{"http": {"paths": paths}}]}});
        gate.api.create("/apis/networking.k8s.io/v1/namespaces/traefik/ingresses", ingress).await;
    };

    let api = format!("127.0.0.1:{}", free_port());
    let start = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", AS_IN_A_POD]).arg(gate.warmlog.path("account"));
        command.args([
            "traefik",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--api.insecure",
        ]);
        command.args(["--providers.kubernetesingress", "--providers.kubernetesingress.allowexternalnameservices"]);
        command.arg(format!("--entrypoints.traefik.address={api}"));
        command.arg(format!("--entrypoints.web.address=127.0.0.1:{}", free_port()));
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", gate.port.to_string());
        command.env_remove("KUBECONFIG");
        Run::spawn(command)
    };
    let until_routed = async |name: &str| {
        until("traefik's port", async || std::net::TcpStream::connect(&api).is_ok()).await;
        let api = Admin { url: format!("http://{api}"), token: String::new() };
        let routes = |router: &Value| router["status"] == "enabled" && router["rule"].to_string().contains(name);
        until(&format!("a router for {name}"), async || {
            let routers = api.send("GET", "/api/http/routers", "").await.1;
            serde_json::from_str::<Vec<Value>>(&routers).is_ok_and(|routers| routers.iter().any(routes))
        })
        .await;
    };
    let (run, _) = gate.start_with(config.clone()).await;
    let traefik = start();
    create_ingress("first").await;
    until_routed("first").await;
    gate.until_feeds_are_watching().await;
    traefik.kill().await;
    run.kill().await;

    let lists = plane.lists_by_anyone("/");
    create_ingress("missed").await;
    let _run = gate.start_with(config).await;
    let _traefik = start();
    until_routed("missed").await;
    create_ingress("last").await;
    until_routed("last").await;
    assert_eq!(plane.lists_by_anyone("/"), lists);
    assert!(lists > 0 && gate.feeds().await.contains(&"secrets".into()));
}

#[tokio::test]
async fn the_node_clients_informer_is_served_locally() {
    let (gate, plane) = Gate::shared("node-client").await;
    // Its lists name no version, so fewer would make a tiny feed.
    gate.create_config_maps(500).await;
    fs::write(gate.warmlog.path("informer.mjs"), include_str!("informer.mjs")).unwrap();
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/node/node_modules"), gate.warmlog.path("node_modules"))
        .unwrap();
    let start = || Run::spawn(gate.program("node", "informer.mjs node-client"));
    let run = gate.warmlog.run(&gate.flags("")).await;
    let mut informer = start();
    informer.wait_for("added map-0499").await;
    gate.until_feeds_are_watching().await;
    informer.kill().await;
    run.kill().await;

    let lists = plane.lists_by_anyone("/namespaces/node-client/configmaps");
    gate.create_map("missed", json!({})).await;
    let _run = gate.warmlog.run(&gate.flags("")).await;
    let mut informer = start();
    informer.wait_for("added missed").await;
    gate.create_map("last", json!({})).await;
    informer.wait_for("added last").await;
    assert_eq!(plane.lists_by_anyone("/namespaces/node-client/configmaps"), lists);
    assert_eq!(gate.counters().await["local"], json!({"consistentList": 1, "watch": 1}));
}

#[tokio::test]
async fn kube_scheduler_binds_pods_through_it() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "scheduled").await;
    let room = json!({"pods": "10", "cpu": "1", "memory": "1Gi"});
    gate.api.create("/api/v1/nodes", json!({"metadata": {"name": "one"}, "status": {"capacity": room}})).await;
    let flags = "--kubeconfig=gateway.kubeconfig --secure-port=0 --leader-elect=false";
    let until_bound = async |name: &str| {
        until("a binding", async || {
            gate.api.get(&gate.url(&format!("pods/{name}"))).await["spec"]["nodeName"] == "one"
        })
        .await;
    };
    let (run, _) = gate.start_with(patient()).await;
    let scheduler = Run::spawn(gate.program("kube-scheduler", flags));
    gate.api.create(&gate.url("pods"), pod("first")).await;
    until_bound("first").await;
    gate.until_feeds_are_watching().await;
    scheduler.kill().await;
    run.kill().await;

    let lists = plane.lists_by_anyone("/");
    gate.api.create(&gate.url("pods"), pod("missed")).await;
    let _run = gate.start_with(patient()).await;
    let _scheduler = Run::spawn(gate.program("kube-scheduler", flags));
    until_bound("missed").await;
    assert!(lists > 0);
    assert_eq!(plane.lists_by_anyone("/"), lists);
}

#[tokio::test]
async fn the_controller_manager_works_with_a_token_for_each_controller() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "as-kubeadm").await;
    let _run = gate.start_with(patient()).await;
    let _manager =
        plane.controller_manager(&gate.kubeconfig(), "--leader-elect=false --use-service-account-credentials");
    gate.api.create(&gate.url("deployments"), deployment("web", 2, "v1")).await;
    gate.until_pods(&["v1"; 2]).await;
    let counters = gate.counters().await;
    assert!(counters["upstream"]["otherIdentity"].as_u64() > Some(0) && counters["unauthorized"] == 0, "{counters}");
    assert_eq!(plane.lists_by_anyone("/api/v1/pods"), 1);
}

#[tokio::test]
async fn helm_installs_and_waits_through_it() {
    let (gate, _) = Gate::shared("helm-wait").await;
    let _run = gate.start().await;
    fs::create_dir_all(gate.warmlog.path("chart/templates")).unwrap();
    let chart = json!({"apiVersion": "v2", "name": "web", "version": "1.0.0"});
    fs::write(gate.warmlog.path("chart/Chart.yaml"), chart.to_string()).unwrap();
    fs::write(gate.warmlog.path("chart/templates/pod.yaml"), pod("web").to_string()).unwrap();
    let mut helm = Run::spawn(gate.program("helm", "install web ./chart -n helm-wait --wait"));
    gate.feed_in("pods", "watching").await;
    assert!(!helm.has_ended(), "{}", helm.log());

    // There is no kubelet to do this.
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    gate.api.patch(&gate.url("pods/web/status"), ready).await;
    assert!(helm.exit().await.success());
}
