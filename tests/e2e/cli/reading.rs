//! `status`, `queue`, `get` and the admin routes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use warmlog_harness::{Answer, Injection, free_port, until};

use crate::scene::{Scene, assert_has};

/// The status of a GET, or 0 if nothing listens.
async fn status_of(port: u16, path: &str, token: &str) -> u16 {
    let request = format!("GET {path} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n");
    let ask = move || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        let mut reply = String::new();
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).ok()?;
        reply.split(' ').nth(1)?.parse().ok()
    };
    tokio::task::spawn_blocking(ask).await.unwrap().unwrap_or(0)
}

#[tokio::test]
async fn a_stopped_store_answers_as_the_live_one_did_and_is_not_changed_by_it() {
    let (scene, _) = Scene::shared("reading").await;
    scene.create_sets(&["a", "b"]).await;
    scene.hook.answer("b", Answer::With(500, "no".into()));
    let run = scene.warmlog.run(&scene.controller("--backoff 1h..1h")).await;
    scene.warmlog.settle().await;
    let ask = async || {
        let status = scene.warmlog.json("status").await;
        let counts =
            json!([status["store"]["epoch"], status["feeds"][1]["objects"], status["controllers"][0]["retrying"]]);
        (
            status["live"].clone(),
            [counts, json!(scene.warmlog.items("queue").await), scene.warmlog.json("get po,rs -A").await],
        )
    };

    let (was_live, live) = ask().await;
    run.kill().await;
    let before = scene.warmlog.stored_files();
    let (is_live, stopped) = ask().await;
    assert_eq!((was_live, is_live), (json!(true), json!(false)));
    assert_eq!(live, stopped);
    assert_eq!((&live[0][1], &live[0][2], live[2]["items"].as_array().unwrap().len()), (&json!(2), &json!(1), 4));
    assert!(scene.warmlog.stored_files() == before);
}

#[tokio::test]
async fn get_takes_what_kubectl_get_takes() {
    let (scene, _) = Scene::shared("get").await;
    scene.create_sets(&["a", "b"]).await;
    let tricky = json!({"yes": "no", "n": "1e3", "octal": "012", "lines": "a\n\n b \n", "empty": "", "null": "~", "time": "12:30"});
    scene.api.patch(&scene.url("pods/a-0"), json!({"metadata": {"annotations": tricky}})).await;
    let _run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    let warmlog = &scene.warmlog;
    let pod = scene.api.get(&scene.url("pods/a-0")).await;

    assert_eq!(warmlog.json("get pod a-0 -n get").await, pod);
    assert_eq!(warmlog.items("get po -A -l app=a").await, [pod]);
    assert_eq!(
        warmlog.json("get po -n get -l app=none").await,
        json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": []})
    );
    assert_eq!(warmlog.text("get po/b-0 rs/a -n get -o name").await, "pod/b-0\nreplicaset.apps/a\n");
    let table = warmlog.text("get po -A").await;
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" ")));
    assert_eq!(rows, ["NAMESPACE NAME READY", "get a-0 0/1", "get b-0 0/1"]);

    // kubectl reads YAML 1.1, in which more words than in 1.2 are not strings.
    fs::write(warmlog.path("out.yaml"), warmlog.text("get po -n get -o yaml").await).unwrap();
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.args(["label", "--local", "-o", "json", "-f", "out.yaml", "none-"]).current_dir(warmlog.path(""));
    let read_back = kubectl.env("KUBECONFIG", &warmlog.kubeconfig).output().unwrap();
    let read_back: Vec<Value> =
        serde_json::Deserializer::from_slice(&read_back.stdout).into_iter().map(Result::unwrap).collect();
    assert_eq!((read_back.len(), &read_back[0]["metadata"]["annotations"]), (2, &tricky));

    assert_has(
        &warmlog.refusal("get po a-0 nope -n get").await,
        &["pods \"nope\" is not in the store in namespace get"],
    );
    assert_has(&warmlog.refusal("get svc").await, &["does not record svc; it has pods, replicasets.apps"]);
    assert_has(&warmlog.refusal("get po").await, &["does not record pods in default; it has pods in get"]);
}

#[tokio::test]
async fn probes_are_open_and_everything_else_wants_the_token() {
    let (mut scene, _) = Scene::shared("probes").await;
    let proxy = scene.proxy().await;
    proxy.set_rule(|url| url.contains("limit=500").then(|| Injection::Answer(429, None, String::new())));
    let admin = free_port();
    let probes = free_port();
    let mut run = scene.warmlog.spawn(&scene.watch(&format!("cm --admin {admin} --probes 127.0.0.1:{probes}")));
    until("/livez", async || status_of(probes, "/livez", "").await == 200).await;
    run.wait_for("429").await;
    assert_eq!(status_of(probes, "/readyz", "").await, 503);
    proxy.set_rule(|_| None);
    run.wait_for("ready after").await;
    assert_eq!([status_of(probes, "/readyz", "").await, status_of(admin, "/readyz", "").await], [200, 200]);

    let file = scene.warmlog.store().join("admin.token");
    let token = fs::read_to_string(&file).unwrap();
    for path in ["/v1/status", "/v1/queue", "/v1/objects?resource=cm"] {
        let asks = [(admin, ""), (admin, "wrong"), (admin, token.trim()), (probes, token.trim())];
        assert_eq!(
            futures::future::join_all(asks.map(|(port, token)| status_of(port, path, token))).await,
            [401, 401, 200, 404],
            "{path}"
        );
    }
    assert_eq!(status_of(admin, "/v1/objects?resource=cm&labelSelector=a+b", token.trim()).await, 400);
    assert_eq!(
        [file, scene.warmlog.store()].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777),
        [0o600, 0o700]
    );
}

#[tokio::test]
async fn field_selectors_select_what_the_server_does_in_overlapping_feeds_and_by_alias() {
    let (scene, _) = Scene::shared("aliases").await;
    let sources = [("a", "kubelet", ""), ("b", "", "kubelet"), ("c", "scheduler", "kubelet"), ("d", "", "")];
    for (name, component, reporter) in sources {
        let event = json!({
            "metadata": {"name": name},
            "involvedObject": {"namespace": scene.namespace},
            "source": {"component": component},
            "reportingComponent": reporter,
        });
        scene.api.create(&scene.url("events"), event).await;
        let spec = json!({"nodeName": component, "containers": [{"name": "a", "image": "a"}]});
        scene.api.create(&scene.url("pods"), json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    fs::write(scene.warmlog.path("config.yaml"), "watch: [{resource: pods, metadataOnly: true}]").unwrap();
    let _run = scene.warmlog.run(&scene.watch("events,pods --config config.yaml")).await;
    let names = |items: Vec<Value>| Vec::from_iter(items.iter().map(|item| item["metadata"]["name"].clone()));
    for (resource, field) in [("events", "source"), ("pods", "spec.host"), ("pods", "spec.nodeName")] {
        for selector in ["=kubelet", "!=kubelet", "="].map(|test| format!("{field}{test}")) {
            let served = names(scene.api.items(&scene.url(&format!("{resource}?fieldSelector={selector}"))).await);
            let got =
                names(scene.warmlog.items(&format!("get {resource} -n aliases --field-selector {selector}")).await);
            assert!(got == served && !served.is_empty(), "{selector}: {got:?}, not {served:?}");
        }
    }
}
