//! The SharedSecret operator in `examples/`, which is in Python.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{ControlPlane, Run, free_port, until};

use crate::replicas::SHORT;
use crate::scene::{Scene, assert_has};
use crate::store::secrets::{SECRET, raw_text};

const HOOK: &str = include_str!("../../../examples/shared-secret/hook.py");
const CONTROLLER: &str = include_str!("../../../examples/shared-secret/controller.yaml");
const CRD: &str = include_str!("../../../examples/shared-secret/crd.yaml");
const PARENTS: &str = "/apis/example.com/v1/sharedsecrets";
const FLAGS: &str = "--controller controller.yaml --revision 1";

struct Python {
    port: u16,
    process: Run,
}

impl Python {
    async fn start(scene: &Scene, source: &str) -> Self {
        let port = free_port();
        let mut command = Command::new("python3");
        command.args(["-c", source, &port.to_string()]);
        let python = Self { port, process: Run::spawn(command) };
        until("the hook to listen", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        python.serve(scene);
        python
    }

    fn serve(&self, scene: &Scene) {
        fs::write(scene.warmlog.path("controller.yaml"), CONTROLLER.replace("8080", &self.port.to_string())).unwrap();
    }

    fn syncs(&self) -> usize {
        self.process.log().matches("POST /sync").count()
    }
}

/// The Secrets `registry` and `other` are each shared with the namespaces that have a label of their name.
async fn set_up(plane: &ControlPlane) -> Scene {
    let scene = Scene::on(plane, "vault").await;
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    scene.api.create(definitions, serde_saphyr::from_str(CRD).unwrap()).await;
    scene.api.wait_for_group("example.com").await;
    for name in ["registry", "other"] {
        let metadata = json!({"name": name});
        let secret = json!({"metadata": metadata, "data": {"password": SECRET[1]}});
        scene.api.create(&scene.url("secrets"), secret).await;
        let spec = json!({"namespace": "vault", "name": name, "into": {name: "yes"}});
        let parent =
            json!({"apiVersion": "example.com/v1", "kind": "SharedSecret", "metadata": metadata, "spec": spec});
        scene.api.create(PARENTS, parent).await;
    }
    for name in ["a", "b", "c"] {
        scene.api.create_namespace(name).await;
    }
    scene.share("a", Some("yes")).await;
    scene
}

impl Scene {
    async fn share(&self, namespace: &str, label: Option<&str>) {
        let patch = json!({"metadata": {"labels": {"registry": label}}});
        self.api.patch(&format!("/api/v1/namespaces/{namespace}"), patch).await;
    }

    /// The namespace and the password of each copy of `registry`.
    async fn copies(&self) -> Vec<[Value; 2]> {
        let copies =
            self.api.items("/api/v1/secrets?fieldSelector=metadata.name=registry,metadata.namespace!=vault").await;
        copies.iter().map(|copy| [copy["metadata"]["namespace"].clone(), copy["data"]["password"].clone()]).collect()
    }

    async fn until_shared(&self, namespaces: &[&str], password: &str) {
        let expected = Vec::from_iter(namespaces.iter().map(|namespace| [*namespace, password]));
        let status = json!({"phase": "Shared", "copies": namespaces.len(), "observedGeneration": 1});
        until(&format!("copies in {namespaces:?}"), async || {
            self.copies().await == expected && self.api.get(&format!("{PARENTS}/registry")).await["status"] == status
        })
        .await;
        self.warmlog.settle().await;
    }

    async fn attempts_of_other(&self) -> usize {
        self.warmlog.json("why sharedsecret other").await["attempts"].as_array().unwrap().len()
    }
}

/// With etcd 3.4, only an event shows that a feed has caught up with the last leader.
async fn keep_busy(scene: &Scene) {
    scene.api.create(&scene.url("secrets"), json!({"metadata": {"name": "busy"}})).await;
    let spec = json!({"namespace": "vault", "name": "busy", "into": {"busy": "yes"}});
    let parent =
        json!({"apiVersion": "example.com/v1", "kind": "SharedSecret", "metadata": {"name": "busy"}, "spec": spec});
    scene.api.create(PARENTS, parent).await;
    for url in [&scene.url("secrets/busy"), &format!("{PARENTS}/busy"), "/api/v1/namespaces/c"].iter().cycle() {
        scene.api.patch(url, json!({"metadata": {"annotations": {"touched": jiff::Timestamp::now()}}})).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test]
async fn it_shares_and_cleans_up_through_kill_9_and_a_gap_and_keeps_the_secret_off_the_disk() {
    let mut plane = ControlPlane::start().await;
    let scene = set_up(&plane).await;
    let _python = Python::start(&scene, HOOK).await;
    let run = scene.warmlog.run(FLAGS).await;
    scene.until_shared(&["a"], SECRET[1]).await;
    run.kill().await;

    scene.share("b", Some("yes")).await;
    let run = scene.warmlog.run(FLAGS).await;
    scene.until_shared(&["a", "b"], SECRET[1]).await;
    let settled = scene.attempts_of_other().await;
    run.kill().await;
    let stored = raw_text(&scene);
    assert!(stored.contains("registry") && !SECRET.iter().any(|text| stored.contains(text)));

    scene.share("a", None).await;
    scene.share("c", Some("yes")).await;
    scene.api.patch(&scene.url("secrets/registry"), json!({"data": {"password": "cm90YXRlZA=="}})).await;
    plane.halt();
    plane.resume().await;
    scene.api.create_namespace("after-the-gap").await;
    let run = scene.warmlog.run(FLAGS).await;
    scene.until_shared(&["b", "c"], "cm90YXRlZA==").await;
    assert_ne!(scene.recoveries("namespaces").await, json!({"lists": {"firstUse": 1}, "repairs": {}}));
    assert_eq!(scene.attempts_of_other().await, settled);
    run.kill().await;

    scene.api.delete(&format!("{PARENTS}/registry")).await;
    let _run = scene.warmlog.run(FLAGS).await;
    until("the parent to go", async || scene.api.items(PARENTS).await.len() == 1).await;
    assert!(scene.copies().await.is_empty());
}

#[tokio::test]
async fn a_standby_takes_over_and_runs_only_the_parent_whose_namespace_changed() {
    let plane = ControlPlane::start().await;
    let first = set_up(&plane).await;
    let second = first.replica().await;
    let python = Python::start(&first, HOOK).await;
    python.serve(&second);
    let ports = [free_port(), free_port()];
    let flags = |scene: &Scene, own| {
        format!("{FLAGS} --lease vault/lease {SHORT} --lease-retry-period 200ms {}", scene.peer(own, &ports))
    };
    let leader = first.warmlog.run(&flags(&first, ports[0])).await;
    first.until_shared(&["a"], SECRET[1]).await;
    let _standby = second.warmlog.run(&flags(&second, ports[1])).await;
    second.feed_in("namespaces", "watching").await;
    second.until_following(&first).await;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/vault/leases/lease";
    until("the leader's mark", async || first.api.get(lease).await["metadata"]["annotations"].is_object()).await;
    let before = second.attempts_of_other().await;

    leader.kill().await;
    first.share("b", Some("yes")).await;
    tokio::select! {
        () = second.until_shared(&["a", "b"], SECRET[1]) => {}
        () = keep_busy(&first) => {}
    }
    assert_eq!(second.attempts_of_other().await, before);
}

#[tokio::test]
async fn a_replay_with_no_cluster_repeats_a_bug_and_shows_what_its_fix_changes() {
    let mut plane = ControlPlane::start().await;
    let scene = set_up(&plane).await;
    scene.share("vault", Some("yes")).await;
    let careless = HOOK.replace(r#" if name != spec["namespace"]"#, "");
    let buggy = Python::start(&scene, &careless).await;
    let run = scene.warmlog.run(FLAGS).await;
    until("the copy onto the source to fail", async || {
        let is_made = scene.api.get(&format!("{PARENTS}/registry")).await["status"]["copies"] == 1;
        is_made && scene.warmlog.text("queue").await.contains("cannot create Secret vault/registry")
    })
    .await;
    scene.warmlog.settle().await;
    run.stop().await;
    plane.halt();
    scene.warmlog.text("export incident.warmlog").await;

    let stand_in = |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "Opaque", "stringData": {"password": "stand-in"}});
    let stand_ins = json!({"kind": "List", "items": [stand_in("registry"), stand_in("other")]});
    fs::write(scene.warmlog.path("secrets.json"), stand_ins.to_string()).unwrap();
    let replay = |python: &Python, more: &str| format!("replay --hook http://127.0.0.1:{} {more}", python.port);
    let calls = buggy.syncs();
    for store in ["store", "incident.warmlog"] {
        let same = scene.warmlog.json(&replay(&buggy, &format!("--stand-in secrets.json --store {store}"))).await;
        assert_eq!(same["attempts"].as_array().unwrap().len(), calls);
    }
    let without = scene.warmlog.output(&replay(&buggy, "")).await;
    assert_eq!(without.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&without.stdout), &["not replayable", "Secret vault/registry", "stand-in"]);

    let fixed = Python::start(&scene, HOOK).await;
    scene.warmlog.text(&replay(&fixed, "--stand-in secrets.json --key other")).await;
    let output = scene.warmlog.output(&replay(&fixed, "--stand-in secrets.json")).await;
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stdout), &["- Secret vault/registry", "status.phase", "Shared"]);
    let output = scene.warmlog.output(&replay(&fixed, "--stand-in secrets.json --ignore status.phase -o json")).await;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let last = report["attempts"].as_array().unwrap().iter().rfind(|attempt| attempt["key"] == "registry").unwrap();
    assert_eq!(last["differences"], json!([{"kind": "removed", "object": "Secret vault/registry"}]));
    assert_has(&scene.warmlog.refusal(&replay(&fixed, "--key absent")).await, &["no recorded call"]);
    let too_late = format!("--since {}", jiff::Timestamp::now());
    assert_has(&scene.warmlog.refusal(&replay(&fixed, &too_late)).await, &["outside the retained history"]);
}

#[tokio::test]
async fn the_commands_of_its_readme_work() {
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "unused").await;
    let port = free_port().to_string();
    for (name, text) in [("hook.py", HOOK), ("controller.yaml", CONTROLLER), ("crd.yaml", CRD)] {
        fs::write(scene.warmlog.path(name), text.replace("8080", &port)).unwrap();
    }
    let page = include_str!("../../../examples/shared-secret/README.md").replace("8080", &port);
    let printed = scene.warmlog.follow(&page).await;
    assert_has(&printed, &["sharedsecret.example.com/registry condition met", "0 different, 0 not replayable"]);
}
