//! The gateway's settings, its kubeconfig and its token.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use warmlog_harness::Protocol;

use super::Gate;
use super::wire::*;
use crate::scene::{assert_has, rule};

/// Changes warmlog's own kubeconfig.
fn edit_kubeconfig(gate: &mut Gate, edit: impl FnOnce(&mut Value)) {
    let mut config = serde_json::from_slice(&fs::read(&gate.warmlog.kubeconfig).unwrap()).unwrap();
    edit(&mut config);
    gate.scene.warmlog.kubeconfig = gate.warmlog.path("edited.kubeconfig");
    fs::write(&gate.warmlog.kubeconfig, config.to_string()).unwrap();
}

#[tokio::test]
async fn the_kubeconfig_keeps_the_namespace_and_stays_the_same() {
    let (mut gate, _) = Gate::shared("kubeconfig").await;
    edit_kubeconfig(&mut gate, |config| config["contexts"][0]["context"]["namespace"] = "0123".into());
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (run, _) = gate.start().await;
    let first = fs::read_to_string(gate.kubeconfig()).unwrap();
    assert_eq!(warmlog_harness::Api::new(&gate.kubeconfig()).await.client.default_namespace(), "0123");
    assert_eq!([mode(gate.kubeconfig()), mode(gate.warmlog.store().join("gateway.credentials"))], [0o600; 2]);
    run.kill().await;

    let config =
        format!("gateway:\n  address: {}\n  kubeconfig: gateway.kubeconfig\n  kubeconfigMode: 0640\n", gate.port);
    fs::write(gate.warmlog.path("config.yaml"), config).unwrap();
    let run = gate.warmlog.run("--config config.yaml").await;
    assert_eq!((fs::read_to_string(gate.kubeconfig()).unwrap(), mode(gate.kubeconfig())), (first.clone(), 0o640));
    run.kill().await;

    fs::write(gate.warmlog.store().join("gateway.credentials"), "{").unwrap();
    let (run, gateway) = gate.start().await;
    assert_has(&run.log(), &["gateway.credentials is damaged"]);
    assert!(
        fs::read_to_string(gate.kubeconfig()).unwrap() != first && gateway.get("/version", JSON).await.status == 200
    );
}

#[tokio::test]
async fn a_missing_or_wrong_token_gets_401_and_is_no_client() {
    let (gate, _) = Gate::shared("tokens").await;
    let (mut run, _) = gate.start_with(json!({"gateway": {"patience": "3s"}})).await;
    let mut anonymous = gate.server.clone();
    anonymous.token = Some("wrong".into());
    let expected = anonymous.get("/api/v1/pods", JSON).await.json();
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let mut client = gate.client(protocol).await;
        for token in [None, Some("wrong".into()), Some(String::new())] {
            client.token = token;
            let reply = client.get("/api/v1/pods?resourceVersion=0", JSON).await;
            assert_eq!((reply.status.as_u16(), &reply.json()), (401, &expected));
        }
    }
    assert_has(&run.wait_for("no client has used the gateway").await, &["KUBECONFIG=", "mode 0600"]);
    assert_has(&gate.warmlog.text("status").await, &["no client has used it", "6 without a valid token"]);

    // Nor does plain HTTP get an answer, or harm the next client.
    let mut socket = TcpStream::connect(("127.0.0.1", gate.port)).await.unwrap();
    socket.write_all(b"GET /version HTTP/1.1\r\n\r\n").await.unwrap();
    let mut answer = Vec::new();
    let _ = socket.read_to_end(&mut answer).await;
    assert!(!answer.starts_with(b"HTTP"));
    assert_eq!(gate.client(Protocol::Http1).await.get("/version", JSON).await.status, 200);
    assert!(gate.counters().await["lastRequest"].is_string());
}

#[tokio::test]
async fn bad_settings_are_refused_with_the_cause_and_no_file_is_harmed() {
    let (mut gate, _) = Gate::shared("bad-gateway").await;
    gate.api.install_widgets("plain.example.com", "Cluster").await;
    let own = gate.warmlog.kubeconfig.clone();
    let before = fs::read(&own).unwrap();
    let hook = json!({"for": {"resource": "pods", "protobuf": true}, "hook": gate.hook.url});
    let refusals = [
        ("--gateway 1".into(), "--gateway-kubeconfig"),
        ("--gateway-kubeconfig file".into(), "--gateway ADDR"),
        ("--watch pods --gateway-bypass".into(), "--gateway ADDR"),
        ("--gateway :16443 --gateway-kubeconfig file".into(), "only 127.0.0.1"),
        ("--gateway 0 --gateway-kubeconfig file".into(), "port that stays the same"),
        (
            format!("--gateway {} --gateway-kubeconfig {}", gate.port, own.display()),
            "not a kubeconfig that warmlog wrote",
        ),
        (format!("--gateway {} --gateway-kubeconfig .", gate.port), "not a kubeconfig that warmlog wrote"),
        (gate.flags("--gateway-kubeconfig-mode 999"), "octal"),
    ];
    for (flags, cause) in refusals {
        assert_has(&gate.warmlog.refusal(&format!("run {flags}")).await, &[cause]);
    }
    assert!(fs::read(&own).unwrap() == before && !gate.warmlog.store().exists());
    for (config, cause) in [
        (json!({"controllers": [hook]}), "a hook is sent JSON"),
        (
            json!({"watch": [{"resource": "widgets.plain.example.com", "protobuf": true}]}),
            "cannot send widgets.plain.example.com as protobuf",
        ),
    ] {
        assert_has(&gate.warmlog.refusal(&format!("run {}", gate.configured(config))).await, &[cause]);
    }

    let (run, _) = gate.start().await;
    let written = fs::read(gate.kubeconfig()).unwrap();
    assert_has(&gate.warmlog.refusal(&format!("run {}", gate.flags(""))).await, &["choose another port"]);
    let second = format!("run --gateway {} --gateway-kubeconfig gateway.kubeconfig", warmlog_harness::free_port());
    assert_has(&gate.warmlog.refusal(&second).await, &["in use by another warmlog"]);
    assert_eq!(fs::read(gate.kubeconfig()).unwrap(), written);
    run.kill().await;
    gate.scene.warmlog.kubeconfig = gate.kubeconfig();
    assert_has(&gate.warmlog.refusal(&format!("run {}", gate.flags(""))).await, &["leads to the gateway"]);
}

#[tokio::test]
async fn a_rotated_token_is_taken_up_after_the_servers_401_has_reached_the_client() {
    let (mut gate, plane) = Gate::shared("rotated").await;
    let file = gate.warmlog.path("token");
    fs::write(&file, gate.account("old", json!([rule("", "pods", &["list"])])).await).unwrap();
    gate.scene.sign_in(plane, json!({"tokenFile": file}));
    let (_run, gateway) = gate.start().await;
    assert_eq!(gateway.get(&gate.url("pods"), JSON).await.status, 200);
    gate.api.delete(&gate.url("serviceaccounts/old")).await;
    warmlog_harness::until("the server's 401", async || gateway.get(&gate.url("pods"), JSON).await.status == 401).await;

    fs::write(&file, gate.account("new", json!([rule("", "pods", &["list"])])).await + "\n").unwrap();
    gateway.get(&gate.url("pods"), JSON).await;
    assert_eq!(gateway.get(&gate.url("pods"), JSON).await.status, 200);
}

#[tokio::test]
async fn a_client_cannot_add_to_the_user_that_warmlog_impersonates() {
    let (mut gate, _) = Gate::shared("impersonating").await;
    edit_kubeconfig(&mut gate, |config| config["users"][0]["user"]["as"] = "nobody".into());
    let (_run, gateway) = gate.start().await;
    assert_has(
        gateway.get("/api/v1/pods", JSON).await.json()["message"].as_str().unwrap(),
        &[r#"User "nobody" cannot list"#],
    );
    assert_eq!(gateway.send("GET", "/api/v1/pods", &[("impersonate-group", "system:masters")], ()).await.status, 403);
}

#[tokio::test]
async fn the_server_is_reached_through_the_kubeconfigs_proxy() {
    let (mut gate, _) = Gate::shared("proxied").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = listener.local_addr().unwrap();
    let mut server = String::new();
    edit_kubeconfig(&mut gate, |config| {
        let cluster = &mut config["clusters"][0]["cluster"];
        // Nothing listens there, so only the proxy leads to the server.
        let nowhere = format!("https://127.0.0.1:{}", warmlog_harness::free_port());
        server = std::mem::replace(&mut cluster["server"], nowhere.into()).as_str().unwrap().replace("https://", "");
        cluster["proxy-url"] = format!("http://user:word@{proxy}").into();
    });
    let tunnel = async |mut client: TcpStream, server: String| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        assert_has(&String::from_utf8_lossy(&head), &["CONNECT 127.0.0.1:", "Basic dXNlcjp3b3Jk"]);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client, server.clone()));
        }
    });
    let (_run, gateway) = gate.start().await;
    assert!(!List::get(&gateway, &gate.url("pods"), JSON).await.is_local);
    assert!(List::get(&gateway, &gate.url("pods?resourceVersion=0"), JSON).await.is_local);
}
