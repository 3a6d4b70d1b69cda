//! `serve`, with real clients.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{Api, ControlPlane, Protocol, Run, until};

use crate::gateway::Gate;
use crate::gateway::wire::*;
use crate::scene::assert_has;

impl Gate {
    /// It prints the writes that it refuses to the file `refused`.
    async fn serve(&self, more: &str) -> Run {
        let mut command =
            self.warmlog.command(&format!("serve {}", self.flags(&format!("-n {} {more}", self.namespace))));
        command.stdout(Stdio::from(fs::File::create(self.warmlog.path("refused")).unwrap()));
        let mut run = Run::spawn(command);
        run.wait_for("serving the cluster").await;
        run
    }
}

fn pods() -> Vec<(Value, Value)> {
    let status = |name: &str, state: Value| json!({"name": name, "image": "i", "imageID": "", "ready": state["running"].is_object(), "started": state["running"].is_object(), "restartCount": 0, "state": state});
    let running = json!({"running": {}});
    let ended = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason}});
    let mut looping = status("app", json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    looping["restartCount"] = 7.into();
    looping["lastState"] = json!({"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}});
    let init = json!({"initContainers": [{"name": "init", "image": "i"}]});
    vec![
        (json!({}), json!({})),
        (
            json!({"nodeName": "node-1"}),
            json!({"phase": "Running", "podIP": "10.1.1.1", "containerStatuses": [status("app", running.clone())]}),
        ),
        (
            json!({"readinessGates": [{"conditionType": "example.com/ok"}]}),
            json!({"phase": "Running", "containerStatuses": [looping]}),
        ),
        (
            json!({"restartPolicy": "Never"}),
            json!({"phase": "Succeeded", "containerStatuses": [status("app", ended(0, "Completed"))]}),
        ),
        (
            json!({"restartPolicy": "Never"}),
            json!({"phase": "Failed", "containerStatuses": [status("app", ended(3, ""))]}),
        ),
        (json!({}), json!({"phase": "Failed", "reason": "Evicted"})),
        (json!({"schedulingGates": [{"name": "example.com/wait"}]}), json!({})),
        (init.clone(), json!({"initContainerStatuses": [status("init", running.clone())]})),
        (init, json!({"initContainerStatuses": [status("init", ended(1, "Error"))]})),
        (
            json!({"initContainers": [{"name": "side", "image": "i", "restartPolicy": "Always"}]}),
            json!({"phase": "Running", "initContainerStatuses": [status("side", running.clone())], "containerStatuses": [status("app", running)]}),
        ),
    ]
}

/// A cluster with pods in many states and a CRD with columns, recorded, with the position before its last change.
async fn recorded(gate: &Gate, group: &str) -> String {
    for (number, (mut spec, status)) in pods().into_iter().enumerate() {
        spec["containers"] = json!([{"name": "app", "image": "app"}]);
        let metadata = json!({"name": format!("pod-{number}"), "labels": {"odd": (number % 2).to_string()}, "finalizers": ["example.com/hold"]});
        gate.api.create(&gate.url("pods"), json!({"metadata": metadata, "spec": spec})).await;
        gate.api.patch(&gate.url(&format!("pods/pod-{number}/status")), json!({"status": status})).await;
    }
    gate.api.delete(&gate.url("pods/pod-0")).await;
    gate.api.create(&gate.url("secrets"), json!({"metadata": {"name": "key"}, "stringData": {"k": "v"}})).await;
    gate.create_set("web").await;
    let mut version = Api::widget_version(json!({"colour": {"type": "string"}}));
    version["selectableFields"] = json!([{"jsonPath": ".spec.colour"}]);
    version["additionalPrinterColumns"] = json!([
        {"name": "Colour", "type": "string", "jsonPath": ".spec.colour"},
        {"name": "Size", "type": "integer", "jsonPath": r#".spec.parts[?(@.name=="body")].size"#},
        {"name": "Team", "type": "string", "priority": 1, "jsonPath": r".metadata.labels.example\.com/team"},
        {"name": "Missing", "type": "string", "jsonPath": ".status.none"},
    ]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"}, "versions": [version]});
    gate.api
        .create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            json!({"metadata": {"name": format!("widgets.{group}")}, "spec": spec}),
        )
        .await;
    gate.api.wait_for_group(group).await;
    let metadata = json!({"name": "first", "labels": {"example.com/team": "blue"}});
    let spec = json!({"colour": "crimson", "parts": [{"name": "body", "size": 4}]});
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": metadata, "spec": spec});
    gate.api.create(&format!("/apis/{group}/v1/namespaces/{}/widgets", gate.namespace), widget).await;

    let watch = json!([{"resource": "pods", "protobuf": true}, "rs", "secrets", format!("widgets.{group}")]);
    fs::write(gate.warmlog.path("config.yaml"), json!({"namespaces": [gate.namespace], "watch": watch}).to_string())
        .unwrap();
    let run = gate.warmlog.run("--config config.yaml").await;
    let before = gate.position().await;
    gate.create_set("later").await;
    gate.until_in_step("replicasets").await;
    run.stop().await;
    before
}

#[tokio::test]
async fn kubectl_sees_the_recording_as_it_saw_the_cluster() {
    let (gate, plane) = Gate::shared("served").await;
    let before = recorded(&gate, "served.example.com").await;
    let files = gate.warmlog.stored_files();
    let run = gate.serve(&format!("--at {before}")).await;

    let real = format!("--kubeconfig {} --cache-dir real", plane.kubeconfig().display());
    // Ages move on.
    let without_ages = |table: String| {
        let is_age = |cell: &&str| cell.starts_with(|c: char| c.is_ascii_digit()) && cell.ends_with('s');
        Vec::from_iter(table.split_whitespace().filter(|cell| !is_age(cell)).map(String::from))
    };
    for args in [
        "get pods -o wide --chunk-size 3",
        "get pod pod-2",
        "get pods -l odd=1 --field-selector status.phase!=Running --show-labels",
        "get pods --field-selector spec.nodeName=node-1 -o name",
        "get widgets.served.example.com -o wide --field-selector spec.colour=crimson",
        "get rs web -o yaml",
    ] {
        assert_eq!(
            without_ages(gate.kubectl(args).await),
            without_ages(gate.kubectl(&format!("{args} {real}")).await),
            "{args}"
        );
    }
    assert_has(&gate.kubectl("api-resources").await, &["widgets", "po ", "namespaces"]);
    assert_has(&gate.kubectl("describe pod pod-2").await, &["CrashLoopBackOff"]);
    assert_has(&gate.kubectl("get ns").await, &["served"]);
    assert_has(&gate.kubectl("version").await, &["Server Version: v1."]);

    let client = gate.client(Protocol::Http2).await;
    let mut watch = Watch::open(&client, &gate.url(&format!("pods?{STREAMING}&timeoutSeconds=1")), FORMS[3]).await;
    assert_eq!((watch.initial_events().await.0.len(), watch.next().await), (10, None));
    let secrets = client.get(&gate.url("secrets"), JSON).await;
    assert!(
        secrets.json()["items"][0]["data"].is_null()
            && secrets.headers["warning"].to_str().unwrap().contains("only metadata")
    );
    for (path, code, cause) in [
        ("pods?fieldSelector=spec.colour%3Dred", 400, "field label not supported: spec.colour"),
        ("secrets?fieldSelector=type%3DOpaque", 400, "cannot be evaluated"),
        ("pods?labelSelector=a+in+b", 400, "bad label selector"),
        ("pods/none", 404, "not found"),
        ("pods/pod-1/log", 404, "not in the recording"),
    ] {
        let status = client.get(&gate.url(path), JSON).await.json();
        assert!(status["code"] == code && status["message"].as_str().unwrap().contains(cause), "{path}: {status}");
    }

    let writes = [
        "label pod pod-1 new=yes",
        "create secret generic other --from-literal=k=hunter2",
        "create configmap made --from-literal=k=v",
    ];
    for write in writes {
        let output = gate.program("kubectl", write).output().await.unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), &["this is a recording"]);
    }
    run.stop().await;
    let refused = fs::read_to_string(gate.warmlog.path("refused")).unwrap();
    assert_has(
        &refused,
        &[
            "refused PATCH /api/v1/namespaces/served/pods/pod-1",
            r#"{"metadata":{"labels":{"new":"yes"}}}"#,
            "/secrets",
            r#""data":{"k":"v"}"#,
        ],
    );
    assert!(!refused.contains("aHVudGVyMg") && gate.warmlog.stored_files() == files);
}

#[tokio::test]
async fn a_client_is_told_what_an_archive_lacks_and_can_decode_what_is_blanked() {
    let (gate, _) = Gate::shared("lacking").await;
    gate.create_sets(&["a"]).await;
    let _recording = gate.warmlog.run("--watch pods").await;
    gate.warmlog.text("export archive -n lacking --redact *").await;
    let _run = gate.serve("--store archive").await;
    let kubectl = async |args| {
        let output = gate.program("kubectl", args).output().await.unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{args}: {text}");
        text
    };
    assert_has(&kubectl("get pods -n other").await, &["Warning", "holds no namespace but lacking"]);
    assert_has(&kubectl("describe pod a-0").await, &["a-0"]);
    for lenient in ["pods?resourceVersion=00&limit=%2B3", "namespaces/lacking/pods/a-0?continue=x"] {
        let args = format!("get --raw /api/v1/{lenient}");
        assert!(gate.program("kubectl", &args).output().await.unwrap().status.success(), "{lenient}");
    }
    let watch = kubectl("get --raw /api/v1/pods?watch=1&allowWatchBookmarks=true&timeoutSeconds=1").await;
    assert!(watch.contains("ADDED") && !watch.contains("initial-events-end"), "{watch}");
}

#[tokio::test]
async fn k9s_browses_an_archive() {
    let (gate, _) = Gate::shared("browsed").await;
    recorded(&gate, "browsed.example.com").await;
    gate.warmlog.text("export archive").await;
    let _run = gate.serve("--store archive").await;
    fs::write(gate.warmlog.path("terminal.py"), include_str!("terminal.py")).unwrap();
    // It would ask the internet for its latest release.
    fs::create_dir(gate.warmlog.path("k9s")).unwrap();
    fs::write(gate.warmlog.path("k9s/config.yaml"), "k9s:\n  skipLatestRevCheck: true\n").unwrap();
    let mut k9s: Command = gate.program("python3", "terminal.py");
    k9s.arg("k9s --splashless --logFile k9s.log").env("TERM", "xterm").env("K9S_CONFIG_DIR", gate.warmlog.path("k9s"));
    let output =
        k9s.args(["CrashLoopBackOff", ":widgets\r", "crimson", "y", "example.com/team", ""]).output().await.unwrap();
    assert!(
        output.status.success(),
        "{}\n{:?}",
        String::from_utf8_lossy(&output.stderr),
        fs::read_to_string(gate.warmlog.path("k9s.log"))
    );
}

#[tokio::test]
async fn a_controller_shows_what_it_would_have_done_to_a_live_stores_past() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "what-if").await;
    let set = gate.create_set("web").await;
    let _recording = gate.warmlog.run("--watch pods,rs,deploy,rc").await;
    let before = gate.position().await;
    gate.create_pod("web-0", &set).await;
    let admin = warmlog_harness::free_port();
    let _run = gate.serve(&format!("--at {before} --admin {admin} -o json")).await;

    let _manager =
        plane.controller_manager(&gate.kubeconfig(), "--leader-elect=false --controllers=-garbagecollector,-namespace");
    let writes = || {
        let text = fs::read(gate.warmlog.path("refused")).unwrap();
        Vec::from_iter(serde_json::Deserializer::from_slice(&text).into_iter::<Value>().map_while(Result::ok))
    };
    let makes_a_pod = |write: &Value| {
        write["url"] == "/api/v1/namespaces/what-if/pods" && write["body"]["metadata"]["generateName"] == "web-"
    };
    until("the pod that was missing then", async || writes().iter().any(makes_a_pod)).await;

    let mut history = gate.warmlog.command(&format!("history rs web -n what-if --store http://127.0.0.1:{admin}"));
    let output =
        history.env("WARMLOG_TOKEN", gate.client(Protocol::Http1).await.token.unwrap()).output().await.unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &["already there"]);
}
