//! What no feed answers.

use std::convert::Infallible;

use axum::body::Body;
use futures::stream;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use warmlog_apimachinery::protobuf::{AnyObject, Unknown};
use warmlog_harness::{Injection, Protocol, Reply};
use warmlog_store::record::ClientWrite;
use warmlog_store::{Fold, History, Record, Stamp, Store};

use super::Gate;
use super::wire::*;
use crate::scene::rule;

const MERGE: (&str, &str) = ("content-type", "application/merge-patch+json");

fn steady_headers(reply: &Reply) -> Vec<String> {
    let varies = |name: &str| ["audit-id", "date", "transfer-encoding"].contains(&name);
    let mut headers = Vec::from_iter(
        reply.headers.iter().filter(|(name, _)| !varies(name.as_str())).map(|header| format!("{header:?}")),
    );
    headers.sort();
    headers
}

#[tokio::test]
async fn status_headers_and_bytes_are_the_servers() {
    let (gate, _) = Gate::shared("faithful").await;
    let large = json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(300_000)}});
    gate.api.create(&gate.url("configmaps"), large).await;
    let (_run, _) = gate.start().await;
    let table = "application/json;as=Table;v=v1;g=meta.k8s.io";
    let requests = [
        ("GET", "/version".into(), ("accept", JSON)),
        ("GET", "/apis/apps/v1".into(), ("accept", JSON)),
        ("GET", gate.url("configmaps/large"), ("accept", PROTOBUF)),
        ("GET", gate.url("configmaps/large"), ("accept-encoding", "gzip")),
        ("GET", gate.url("configmaps/large"), ("accept", "application/yaml")),
        ("GET", gate.url("endpoints/none"), ("accept", table)),
        ("GET", gate.url("pods?resourceVersion=0"), ("impersonate-user", "nobody")),
        ("HEAD", "/healthz".into(), ("accept", "*/*")),
        ("PUT", gate.url("configmaps/large"), ("content-type", "text/plain")),
    ];
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let gateway = gate.client(protocol).await;
        for (method, url, header) in &requests {
            let ours = gateway.send(method, url, &[*header], ()).await;
            let theirs = gate.server.send(method, url, &[*header], ()).await;
            assert_eq!(
                (ours.status, steady_headers(&ours)),
                (theirs.status, steady_headers(&theirs)),
                "{url} {header:?}"
            );
            assert!(ours.body == theirs.body && !is_local(&ours.headers), "{url} {header:?}");
        }
        assert_eq!(gateway.get(&gate.url("pods?resourceVersion=0"), table).await.json()["kind"], "Table");
    }
    assert_eq!(
        gate.counters().await["upstream"],
        json!({"write": 2, "get": 8, "discovery": 6, "impersonation": 2, "form": 2})
    );
}

#[tokio::test]
async fn a_local_answer_carries_the_servers_warnings() {
    let (gate, _) = Gate::shared("warned").await;
    let (_run, gateway) = gate.start().await;
    let url = gate.url("endpoints?resourceVersion=0");
    let ours = gateway.get(&url, JSON).await;
    let theirs = gate.server.get(&url, JSON).await;
    assert!(is_local(&ours.headers));
    assert_eq!(ours.headers["warning"], theirs.headers["warning"]);
}

#[tokio::test]
async fn a_protobuf_write_passes_byte_for_byte_under_the_clients_name() {
    let (mut gate, _) = Gate::shared("bytes").await;
    gate.create_sets(&["a"]).await;
    let proxy = gate.scene.proxy().await;
    let (_run, gateway) = gate.start().await;
    let url = gate.url("pods/a-0");
    let pod = gate.server.get(&url, PROTOBUF).await.body;
    let reply = gateway.send("PUT", &url, &[("content-type", PROTOBUF), ("accept", PROTOBUF)], pod.clone()).await;
    assert_eq!((reply.status.as_u16(), reply.body, proxy.last_body()), (200, pod.clone(), pod));

    let patch = json!({"metadata": {"labels": {"by": "me"}}}).to_string();
    let patched = gateway.send("PATCH", &url, &[MERGE, ("user-agent", "my-operator/1.0")], patch).await.json();
    assert!(
        patched["metadata"]["managedFields"].as_array().unwrap().iter().any(|entry| entry["manager"] == "my-operator")
    );
}

#[tokio::test]
async fn bodies_stream_both_ways() {
    let (gate, _) = Gate::shared("streamed").await;
    let (_run, _) = gate.start().await;
    for (protocol, name) in [(Protocol::Http1, "one"), (Protocol::Http2, "two")] {
        let gateway = gate.client(protocol).await;
        let version = List::get(&gate.server, &gate.url("configmaps"), JSON).await.version;
        // The parameter keeps it upstream. Its event comes while the watch is still open.
        let mut watch =
            Watch::open(&gateway, &gate.url(&format!("configmaps?pretty=false&resourceVersion={version}")), JSON).await;
        let parts = [r#"{"metadata": {"name": ""#, name, r#""}}"#].map(Ok::<_, Infallible>);
        let reply = gateway
            .send("POST", &gate.url("configmaps"), &[("content-type", JSON)], Body::from_stream(stream::iter(parts)))
            .await;
        assert_eq!(
            (reply.status.as_u16(), watch.is_local, watch.changes(1).await[0].object.name()),
            (201, false, name.into())
        );

        // The server refuses before the body has ended, which it could not if the gateway waited for all of it.
        let endless = Body::from_stream(stream::pending::<Result<&str, Infallible>>());
        let headers = [("content-type", JSON), ("content-length", "9000000")];
        assert_eq!(gateway.open("POST", "/apis/none/v1/things", &headers, endless).await.status(), 404);
    }
}

#[tokio::test]
async fn a_websocket_is_joined_to_the_server_in_both_directions() {
    let (gate, _) = Gate::shared("upgraded").await;
    let (_run, _) = gate.start().await;
    let headers = [
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("origin", "https://localhost"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
    ];
    let response =
        gate.client(Protocol::Http1).await.open("GET", &gate.url("configmaps?watch=true"), &headers, ()).await;
    assert_eq!(response.status(), 101);
    let mut socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());

    // A ping with a mask of zeros, and its pong.
    socket.write_all(b"\x89\x82\0\0\0\0hi").await.unwrap();
    let mut pong = [0; 4];
    socket.read_exact(&mut pong).await.unwrap();
    assert_eq!(&pong, b"\x8a\x02hi");
    gate.create_config_maps(1).await;
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains("map-0000") {
        assert!(socket.read_buf(&mut received).await.unwrap() > 0);
    }
    assert_eq!(gate.counters().await["upstream"], json!({"upgrade": 1}));
}

#[derive(Clone, Default)]
struct Writes(Vec<(Stamp, ClientWrite)>);

impl Fold for Writes {
    fn apply(&mut self, stamp: Stamp, record: Record) {
        if let Record::ClientWrote { write } = record {
            self.0.push((stamp, *write));
        }
    }

    fn snapshot(&self) -> impl Iterator<Item = Record> {
        std::iter::empty()
    }
}

#[tokio::test]
async fn writes_are_logged_with_their_outcome_in_any_encoding() {
    let (gate, _) = Gate::shared("logged").await;
    let (run, gateway) = gate.start().await;
    let maps = gate.url("configmaps");
    let agent = ("user-agent", "my-operator/1.0");
    let body = json!({"metadata": {"generateName": "made-"}}).to_string();
    let made = gateway.send("POST", &maps, &[("content-type", JSON), ("accept", PROTOBUF), agent], body.clone()).await;
    let made = Unknown::open(&made.body).unwrap().content::<AnyObject>().unwrap().metadata;
    let url = format!("{maps}/{}", made.name);
    let large = json!({"data": {"text": "x".repeat(300_000)}}).to_string();
    let patched = gateway.send("PATCH", &url, &[MERGE, ("accept-encoding", "gzip"), agent], large).await;
    assert_eq!(patched.headers["content-encoding"], "gzip");
    let version = gate.api.get(&url).await["metadata"]["resourceVersion"].take();
    gateway.send("POST", &format!("{maps}?dryRun=All"), &[("content-type", JSON), agent], body).await;
    for url in [&url, &url, &maps] {
        gateway.send("DELETE", url, &[agent], ()).await;
    }
    run.stop().await;

    let (Writes(writes), _) = History::of_stopped(&Store::at(gate.warmlog.store()).unwrap()).unwrap().fold().unwrap();
    let shown = writes.iter().map(|(stamp, write)| {
        assert!(write.after < stamp.position && write.began <= stamp.time);
        assert_eq!(
            (write.agent.as_str(), write.plural.as_str(), write.namespace.as_deref()),
            (agent.1, "configmaps", Some("logged"))
        );
        json!([write.verb, write.name, write.status, write.uid, write.version])
    });
    let expected = json!([
        ["create", made.name, 201, made.uid, made.resource_version],
        ["patch", made.name, 200, made.uid, version],
        ["delete", made.name, 200, made.uid, null],
        ["delete", made.name, 404, null, null],
        ["deletecollection", null, 200, null, null],
    ]);
    assert_eq!(shown.collect::<serde_json::Value>(), expected);
}

#[tokio::test]
async fn a_write_that_gets_a_401_is_logged_unless_it_bears_another_token() {
    let (mut gate, _) = Gate::shared("unauthorized-writes").await;
    let reader = gate.account("reader", json!([rule("", "pods", &["list"])])).await;
    let (run, mut other) = gate.start().await;
    for (name, token, status) in [("stranger", "unknown".into(), 401), ("reader", reader, 403)] {
        other.token = Some(token);
        assert_eq!(other.send("DELETE", &gate.url(&format!("pods/{name}")), &[], ()).await.status, status);
    }
    run.stop().await;

    // The server takes its time to refuse a token that it has accepted.
    let proxy = gate.scene.proxy().await;
    let (run, own) = gate.start().await;
    proxy.inject_once("pods/own", 1, Injection::Answer(401, None, String::new()));
    assert_eq!(own.send("DELETE", &gate.url("pods/own"), &[], ()).await.status, 401);
    run.stop().await;

    let (Writes(writes), _) = History::of_stopped(&Store::at(gate.warmlog.store()).unwrap()).unwrap().fold().unwrap();
    let shown = writes.iter().map(|(_, write)| json!([write.name, write.status]));
    assert_eq!(shown.collect::<serde_json::Value>(), json!([["reader", 403], ["own", 401]]));
}

#[tokio::test]
async fn a_write_that_draws_a_hundred_warnings_gets_its_answer() {
    let (gate, _) = Gate::shared("many-warnings").await;
    let (_run, gateway) = gate.start().await;
    let mut object = json!({"metadata": {"name": "a"}});
    (0..100).for_each(|number| object[format!("f{number}")] = 0.into());
    let reply = gateway.send("POST", &gate.url("configmaps"), &[("content-type", JSON)], object.to_string()).await;
    assert_eq!((reply.status.as_u16(), reply.headers.get_all("warning").iter().count()), (201, 100));
}
