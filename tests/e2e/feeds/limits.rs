//! The largest things that a real cluster sends, and what is refused for its size.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use warmlog_harness::{Admin, Answer, Injection, Protocol, eventually, free_port, patience, until};

use crate::gateway::Gate;
use crate::gateway::wire::{JSON, List, PROTOBUF, Watch, is_local};
use crate::scene::{Scene, assert_has};

const MIB: usize = 1 << 20;
const SENDS_JSON: [(&str, &str); 1] = [("content-type", JSON)];

fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[tokio::test]
async fn the_largest_object_that_etcd_takes_passes_through_feed_hook_and_gateway() {
    let (gate, _) = Gate::shared("limit-large").await;
    let flags = format!("-n limit-large --for rs --hook {}", gate.hook.url);
    let _run = gate.warmlog.run(&gate.flags(&flags)).await;
    let gateway = gate.client(Protocol::Http2).await;
    let mut set = gate.create_set("large").await;
    gate.hook.next("large").await;
    let url = gate.url("replicasets?resourceVersion=0");
    let mut watches = [Watch::open(&gateway, &url, JSON).await, Watch::open(&gateway, &url, PROTOBUF).await];

    set["metadata"]["resourceVersion"].take();
    let mut put = async |bytes: usize| {
        set["spec"]["template"]["spec"]["containers"][0]["args"] =
            json!([String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes))]);
        gateway.send("PUT", &gate.url("replicasets/large"), &SENDS_JSON, set.to_string()).await
    };
    assert_has(&put(3 * MIB / 2).await.json()["message"].to_string(), &["request is too large"]);
    let written = put(3 * MIB / 2 - 4096).await.json();
    assert_eq!(gate.hook.next("large").await["object"], written);
    for (watch, form) in watches.iter_mut().zip([JSON, PROTOBUF]) {
        let change = watch.changes(2).await.remove(1);
        let ours = List::get(&gateway, &url, form).await;
        let theirs = List::get(&gate.server, &url, form).await;
        assert!(watch.is_local && ours.is_local && ours.items == theirs.items);
        assert_eq!(change.version.to_string(), written["metadata"]["resourceVersion"]);
    }
}

#[tokio::test]
async fn an_object_nested_as_deep_as_the_server_takes_passes_through_feed_hook_and_gateway() {
    let (gate, _) = Gate::shared("limit-deep").await;
    gate.api.install_widgets("deep.example.com", "Namespaced").await;
    // The usual hook reads its calls into a tree, which stops at 128 levels.
    let (sender, mut calls) = mpsc::unbounded_channel();
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flags = format!("-n limit-deep --for widgets.deep.example.com --hook http://{}", socket.local_addr().unwrap());
    let hook = Router::new().route("/", post(async move |call: Bytes| sender.send(call).unwrap()));
    tokio::spawn(axum::serve(socket, hook).into_future());
    let run = gate.warmlog.run(&gate.flags(&flags)).await;

    let gateway = gate.client(Protocol::Http2).await;
    let url = "/apis/deep.example.com/v1/namespaces/limit-deep/widgets";
    let nest = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let create = async |name: &str, depth| {
        let object = json!({"apiVersion": "deep.example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"x": 0}});
        let object = object.to_string().replace(":0", &format!(":{}", nest(depth)));
        gateway.send("POST", url, &SENDS_JSON, object).await.status
    };
    // Go stops at 10,000 levels, of which the object and its spec take two, and on 1.29 a list around it two more.
    assert_eq!(create("deeper", 9_999).await, 400);
    for (name, depth) in [("deep", 9_996), ("flat", 1)] {
        assert_eq!(create(name, depth).await, 201);
        let call = tokio::time::timeout(patience(), calls.recv()).await.unwrap().unwrap();
        assert!(holds(&call, &format!(":{}}}", nest(depth))), "{name}");
    }
    run.kill().await;

    fs::remove_dir_all(gate.warmlog.store()).unwrap();
    let run = gate.warmlog.run(&gate.flags(&flags)).await;
    assert_has(&run.log(), &["listed 2 objects"]);
    let gateway = gate.client(Protocol::Http2).await;
    for query in ["resourceVersion=0", "resourceVersion=0&watch=true&timeoutSeconds=2"] {
        let reply = gateway.get(&format!("{url}?{query}"), JSON).await;
        assert!(is_local(&reply.headers) && holds(&reply.body, &nest(9_996)) && holds(&reply.body, "flat"), "{query}");
    }
    let get = |name| format!("get widgets.deep.example.com {name} -n limit-deep -o yaml");
    assert!(gate.warmlog.text(&get("deep")).await.len() > 9_996);
    let exported = gate.warmlog.output("export redacted --redact spec.y").await;
    assert_has(&String::from_utf8_lossy(&exported.stderr), &["lacks the bodies that could not be searched"]);
    assert_has(&gate.warmlog.text(&get("flat")).await, &["name: flat"]);
    assert_eq!(gateway.send("DELETE", &format!("{url}/deep"), &[], ()).await.status, 200);
}

#[tokio::test]
async fn an_answer_past_a_limit_is_refused_by_name_and_the_feed_recovers() {
    let (mut scene, _) = Scene::shared("limit-answers").await;
    scene.create_config_maps(1).await;
    let proxy = scene.proxy().await;
    let list = |token: &str, items: &str| {
        let list = format!(r#"{{"metadata": {{"resourceVersion": "1", "continue": "{token}"}}, "items": [{items}]}}"#);
        Injection::Answer(200, None, list)
    };
    let large = format!(r#"{{"metadata": {{"name": "a"}}, "data": "{}"}}"#, "x".repeat(32 * MIB));
    let bomb = Command::new("sh").args(["-c", "head -c 68000000 /dev/zero | gzip -1"]).output().unwrap().stdout;
    let faults = [
        ("/version", vec![Injection::Gzipped(bomb)], "the answer is over the limit of 64 MiB"),
        ("limit=500", vec![list("", &large[..large.len() - 2])], "an item of the list is over the limit of 32 MiB"),
        ("limit=500", vec![list("", &large.replacen(&"x".repeat(8 * MIB), "", 1))], "bytes, and the limit is 16 MiB"),
        ("limit=500", vec![list("same", ""), list("same", "")], "the list would never end"),
        ("timeoutSeconds=3", vec![Injection::Answer(200, None, large.clone())], "event is over the limit of 32 MiB"),
    ];
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    for (part, mut injections, refusal) in faults {
        proxy.set_rule(move |url| url.contains(part).then(|| injections.pop())?);
        let mut run = scene.warmlog.spawn(&scene.watch("cm --config c.yaml"));
        run.wait_for(refusal).await;
        scene.touch("configmaps/map-0000").await;
        scene.until_in_step("configmaps").await;
        run.kill().await;
        fs::remove_dir_all(scene.warmlog.store()).unwrap();
    }
}

#[tokio::test]
async fn a_hooks_answer_counts_up_to_its_limit_and_is_a_failure_past_it() {
    let (scene, _) = Scene::shared("limit-hook").await;
    for (name, bytes) in [("at", 8 * MIB), ("past", 8 * MIB + 1)] {
        let answer = r#"{"requeueAfterSeconds": 3600}"#;
        scene.hook.answer(name, Answer::With(200, " ".repeat(bytes - answer.len()) + answer));
        scene.create_set(name).await;
    }
    let _run = scene.warmlog.run(&scene.controller("--backoff 1h..1h")).await;
    let queue = eventually("both answers", async || {
        let queue = scene.warmlog.items("queue").await;
        (queue.iter().filter(|key| key["at"].is_string() && key["state"] != "running" && key["state"] != "due").count()
            == 2)
            .then_some(queue)
    })
    .await;
    let error = |name: &str| &queue.iter().find(|key| key["name"] == name).unwrap()["lastError"];
    assert_eq!([error("at"), error("past")], [&Value::Null, &json!("the hook's answer is over the limit of 8 MiB")]);
}

#[tokio::test]
async fn the_gateway_passes_large_requests_and_refuses_those_past_its_limits() {
    let (gate, _) = Gate::shared("limit-requests").await;
    let (_run, http2) = gate.start().await;
    let http1 = gate.client(Protocol::Http1).await;
    let url = gate.url("configmaps");
    let as_member_of = |groups: usize| {
        let groups = std::iter::repeat_n(("impersonate-group", "system:masters"), groups);
        Vec::from_iter(groups.chain([("impersonate-user", "someone")]))
    };
    let selector = Vec::from_iter((0..5000).map(|number| format!("v{number:07}"))).join(",");
    for client in [&http1, &http2] {
        let large = client.send("POST", &url, &SENDS_JSON, " ".repeat(3 * MIB + 1)).await;
        assert_eq!((large.status.as_u16(), &large.json()["reason"]), (413, &json!("RequestEntityTooLarge")));
        assert_eq!(client.send("GET", &url, &as_member_of(1000), ()).await.status, 200);
        assert_eq!(client.send("GET", &url, &[("padding", &"x".repeat(MIB / 2))], ()).await.status, 200);
        let selected = format!("{url}?resourceVersion=0&labelSelector=a+in+({selector})");
        assert!(List::get(client, &selected, JSON).await.is_local);
    }
    assert_eq!(http1.send("GET", &url, &as_member_of(1024), ()).await.status, 431);
    let padding = "x".repeat(MIB / 8);
    assert_eq!(http2.send("GET", &url, &[("padding", padding.as_str()); 8], ()).await.status, 431);
}

/// The gateway's port has the same listener, with higher counts.
#[tokio::test]
async fn a_port_refuses_a_long_url_and_a_connection_past_its_count_and_then_goes_on() {
    let (scene, _) = Scene::shared("limit-port").await;
    let port = free_port();
    let mut run = scene.warmlog.run(&scene.watch(&format!("cm --probes {port}"))).await;
    let connect = || {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(patience())).unwrap();
        socket
    };
    let status = |socket: &mut TcpStream, url_bytes: usize| {
        let request = format!("GET /livez?{} HTTP/1.1\r\n\r\n", "x".repeat(url_bytes - 7));
        let mut line = [0; 12];
        socket.write_all(request.as_bytes()).and_then(|()| socket.read_exact(&mut line)).ok()?;
        String::from_utf8_lossy(&line[9..]).parse::<u16>().ok()
    };
    let mut held = Vec::from_iter((0..512).map(|_| {
        let mut socket = connect();
        assert_eq!(status(&mut socket, 10), Some(200));
        socket
    }));
    assert_eq!(connect().read(&mut [0]).unwrap(), 0);
    run.wait_for("cannot take a connection: it has 512 already").await;
    assert_eq!(Admin::of(&scene.warmlog).get("/v1/status").await["ready"], true);

    held.clear();
    until("room for a connection", async || status(&mut connect(), 65_534) == Some(200)).await;
    until("a refusal", async || status(&mut connect(), 65_535) == Some(414)).await;
}
