//! Exec plugins.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;
use http::Request;
use kube::Client;
use serde_json::{Value, json};
use warmlog_harness::{Protocol, Raw, free_port, until};

use super::Trial;
use super::pki::P256;
use crate::scene::{assert_has, rule};

const VERSION: &str = "client.authentication.k8s.io/v1";
const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "4000-01-01T00:00:00Z";

pub fn plugin(script: &str) -> Value {
    json!({"apiVersion": VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": "IfAvailable"})
}

impl Trial {
    /// The plugin counts its run, does `first`, and prints what `answer` has last given it.
    fn plug_in(&self, first: &str) {
        let script = format!("cd '{}'; echo >> runs; {first}\ncat answer", self.scene.warmlog.path("").display());
        self.configure(json!({}), json!({"token": null, "exec": plugin(&script)}));
    }

    fn answer(&self, status: Value) {
        self.write("answer", json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}).to_string());
    }

    fn answer_with_certificate(&self, name: &str, group: &str, expiry: &str) {
        let user = self.site.pki.user(name, group, P256);
        let [certificate, key] =
            ["client-certificate", "client-key"].map(|field| self.read(user[field].as_str().unwrap()));
        self.answer(json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry}));
    }

    fn runs(&self) -> usize {
        self.read("runs").lines().count()
    }
}

async fn user_of(client: &Client) -> Value {
    let request =
        Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews").header("content-type", "application/json");
    let mut review: Value = client.request(request.body(b"{}".into()).unwrap()).await.unwrap();
    review["status"]["userInfo"]["username"].take()
}

#[tokio::test]
async fn a_plugin_runs_once_for_the_feeds_the_lease_and_the_gateway_and_again_after_a_401() {
    let trial = Trial::new("connect-once").await;
    let scene = &trial.scene;
    let rules = json!([rule("*", "*", &["*"])]);
    trial.plug_in("");
    trial.answer(json!({"token": scene.account("old", rules.clone()).await}));
    let flags = format!("--lease connect-once/leader --gateway {} --gateway-kubeconfig gateway", free_port());
    let _run = scene.warmlog.run(&scene.controller(&flags)).await;
    let gateway = Raw::new(&scene.warmlog.path("gateway"), Protocol::Http2).await;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/connect-once/leases/leader";
    until("the lease", async || gateway.get(lease, "*/*").await.status == 200).await;

    // The refusal of another client's token is no reason to run it.
    let mut stranger = gateway.clone();
    stranger.token = Some("wrong".into());
    assert_eq!(stranger.get(lease, "*/*").await.status, 401);
    assert_eq!(gateway.get(lease, "*/*").await.status, 200);
    assert_eq!(trial.runs(), 1);

    trial.answer(json!({"token": scene.account("new", rules).await}));
    scene.api.delete(&scene.url("serviceaccounts/old")).await;
    until("a second run", async || {
        join_all([(); 8].map(|()| gateway.get(lease, "*/*"))).await;
        trial.runs() > 1
    })
    .await;
    assert_eq!(gateway.get(lease, "*/*").await.status, 200);
    scene.create_sets(&["web"]).await;
    scene.until_in_step("pods").await;
    assert_eq!(trial.runs(), 2);
}

/// The test has one thread, so it could never let the plugin go on if the plugin held that thread.
#[tokio::test]
async fn a_plugin_blocks_no_worker_and_outlasts_a_request_that_gives_up() {
    let trial = Trial::new("connect-waiting").await;
    trial.plug_in("for _ in $(seq 1200); do [ -e go ] && break; sleep 0.1; done; [ -e go ] || exit 1");
    trial.answer(json!({"token": trial.token()}));
    let client = trial.scene.manager().await.client();
    tokio::select! {
        _ = user_of(&client) => panic!("the plugin did not wait"),
        () = until("the plugin to start", async || trial.runs() == 1) => {}
    }
    let (users, ()) = tokio::join!(join_all([(); 8].map(|()| user_of(&client))), async { trial.write("go", "") });
    assert_eq!(users, ["admin"; 8]);
    assert_eq!(trial.runs(), 1);
}

#[tokio::test]
async fn a_plugin_runs_again_when_its_token_or_certificate_has_expired() {
    let trial = Trial::new("connect-expiry").await;
    trial.plug_in("");
    let client = trial.scene.manager().await.client();
    trial.answer(json!({"token": trial.token(), "expirationTimestamp": PAST}));
    assert_eq!(user_of(&client).await, "admin");
    trial.answer_with_certificate("first", "guests", PAST);
    assert_eq!(user_of(&client).await, "first");
    trial.answer_with_certificate("second", "guests", FUTURE);
    assert_eq!(user_of(&client).await, "second");
    trial.answer_with_certificate("third", "guests", FUTURE);
    assert_eq!(user_of(&client).await, "second");
    assert_eq!(trial.runs(), 3);
}

#[tokio::test]
async fn a_feed_moves_to_a_new_certificate() {
    let trial = Trial::new("connect-moving").await;
    trial.plug_in("");
    trial.answer_with_certificate("mighty", "system:masters", PAST);
    trial.write("c.yaml", "watchTimeout: 3s");
    let _run = trial.scene.warmlog.run(&trial.scene.watch("cm --config c.yaml")).await;
    trial.answer_with_certificate("powerless", "guests", FUTURE);
    until("the new certificate to be refused", async || {
        trial.scene.warmlog.feed("configmaps").await["lastError"].to_string().contains("powerless")
    })
    .await;
}

#[tokio::test]
async fn a_plugin_is_found_and_told_what_kubectl_tells_it() {
    let mut trial = Trial::new("connect-told").await;
    trial.write(
        "home/bin/plugin",
        "#!/bin/sh\necho \"[$KUBERNETES_EXEC_INFO, \\\"$1|$2|$NAME|${EMPTY-unset}\\\"]\" > told\ncat answer",
    );
    fs::set_permissions(trial.scene.warmlog.path("home/bin/plugin"), PermissionsExt::from_mode(0o755)).unwrap();
    trial
        .write("answer", format!("apiVersion: {VERSION}\nkind: ExecCredential\nstatus:\n  token: '{}'", trial.token()));
    let exec = json!({
        "apiVersion": VERSION, "command": "bin/plugin", "args": ["", "a b"], "interactiveMode": "IfAvailable",
        "env": [{"name": "NAME", "value": "value"}, {"name": "EMPTY", "value": ""}], "provideClusterInfo": true,
    });
    let extensions = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": ""}}]);
    let cluster = json!({"extensions": extensions, "tls-server-name": "127.0.0.1"});
    trial.write("home/config", trial.kubeconfig(cluster, json!({"token": null, "exec": exec})).to_string());
    trial.environment = vec![("KUBECONFIG", "home/config".into())];

    let told = || serde_json::from_str::<Value>(&trial.read("told")).unwrap();
    assert_eq!(trial.kubectl().await, Ok(()));
    let by_kubectl = told();
    trial.write("told", "");
    assert_eq!(trial.warmlog().await, Ok(()));
    assert_eq!(told(), by_kubectl);
}

#[tokio::test]
async fn a_plugin_that_fails_is_named_and_its_output_is_not_quoted() {
    let trial = Trial::new("connect-failing").await;
    let printing = |version: &str, status: Value| {
        plugin(&format!("echo '{}'", json!({"apiVersion": version, "kind": "ExecCredential", "status": status})))
    };
    let changed = |field: &str, value: &str| {
        let mut exec = plugin("");
        exec["installHint"] = "Install it\nfirst.".into();
        exec[field] = value.into();
        exec
    };
    for (exec, message) in [
        (plugin("echo hush; exit 3"), "exit status: 3"),
        (plugin("echo '{hush'"), "not valid YAML"),
        (plugin("head -c 2000000 /dev/zero"), "more than 1 MiB"),
        (printing(VERSION, json!({})), "neither a token nor a certificate"),
        (printing(VERSION, json!({"clientKeyData": "hush"})), "neither a token nor a certificate"),
        (printing(VERSION, json!({"token": "hush", "expirationTimestamp": "hush"})), "status.expirationTimestamp"),
        (printing("client.authentication.k8s.io/v1beta1", json!({"token": "hush"})), "apiVersion is not"),
        (changed("command", "./absent"), "Install it first."),
        (changed("interactiveMode", "Always"), "not a terminal"),
    ] {
        trial.configure(json!({}), json!({"token": null, "exec": exec}));
        trial.both_refuse(message, &["the exec plugin", message]).await;
    }
    trial.configure(json!({}), json!({"exec": plugin("exit 1")}));
    trial.both_accept("a token beside the plugin").await;
}

#[tokio::test]
async fn a_programs_config_may_have_the_gcp_provider_that_kube_has() {
    let trial = Trial::new("connect-gcp").await;
    let provider = |command: &str| {
        let config = json!({"cmd-path": command, "cmd-args": trial.token()});
        trial.configure(json!({}), json!({"token": null, "auth-provider": {"name": "gcp", "config": config}}));
    };
    provider("printf");
    assert_eq!(user_of(&trial.scene.manager().await.client()).await, "admin");
    provider("false");
    assert_has(&trial.warmlog().await.unwrap_err(), &["gcp gave no token"]);
}
