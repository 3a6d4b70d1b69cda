//! Whose rights a request gets: warmlog's for its own tokens, and for any other token that one's.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use warmlog_harness::{ControlPlane, Protocol, Raw, until};

use super::Gate;
use super::wire::*;
use crate::scene::{assert_has, rule};

impl Gate {
    /// As in a pod. A later call rotates the token.
    pub fn sign_in_by_file(&mut self, plane: &ControlPlane, token: &str) {
        let file = self.warmlog.path("own-token");
        fs::write(self.warmlog.path("own-token.new"), token).unwrap();
        fs::rename(self.warmlog.path("own-token.new"), &file).unwrap();
        self.scene.sign_in(plane, json!({"tokenFile": file}));
    }

    /// A client of this port that has only what the service account's folder holds now.
    async fn in_cluster(&self, port: u16) -> Raw {
        let folder = self.warmlog.path("account");
        let cluster =
            json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": folder.join("ca.crt")});
        let config = json!({
            "current-context": "pod",
            "clusters": [{"name": "pod", "cluster": cluster}],
            "users": [{"name": "pod", "user": {"token": fs::read_to_string(folder.join("token")).unwrap()}}],
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
        });
        fs::write(self.warmlog.path("pod.kubeconfig"), config.to_string()).unwrap();
        Raw::new(&self.warmlog.path("pod.kubeconfig"), Protocol::Http2).await
    }
}

#[tokio::test]
async fn an_in_cluster_clients_token_works_here_and_elsewhere_through_a_rotation_and_a_restart() {
    let (mut gate, plane) = Gate::shared("in-cluster").await;
    gate.create_sets(&["a"]).await;
    let first = gate.account("operator", json!([rule("", "pods", &["list", "watch"])])).await;
    gate.sign_in_by_file(plane, &first);
    let flags = format!("--gateway {} --gateway-service-account account", gate.port);
    let run = gate.warmlog.run(&flags).await;
    let pods = gate.url("pods?resourceVersion=0");
    let old = gate.in_cluster(gate.port).await;
    assert!(List::get(&old, &pods, JSON).await.is_local);
    assert_eq!(fs::read_to_string(gate.warmlog.path("account/namespace")).unwrap(), "default");

    let request = json!({"spec": {"expirationSeconds": 7200}});
    let second = gate.api.create(&gate.url("serviceaccounts/operator/token"), request).await["status"]["token"].take();
    gate.sign_in_by_file(plane, second.as_str().unwrap());
    until("the new token", async || fs::read_to_string(gate.warmlog.path("account/token")).unwrap() == second).await;
    let new = gate.in_cluster(gate.port).await;
    assert!(List::get(&new, &pods, JSON).await.is_local && List::get(&old, &pods, JSON).await.is_local);
    assert!(!List::get(&gate.in_cluster(plane.port()).await, &pods, JSON).await.is_local);

    let authorities = fs::read(gate.warmlog.path("account/ca.crt")).unwrap();
    run.kill().await;
    let _run = gate.warmlog.run(&format!("{flags} --gateway-kubeconfig-mode 0640")).await;
    assert_eq!(fs::metadata(gate.warmlog.path("account/token")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read(gate.warmlog.path("account/ca.crt")).unwrap(), authorities);
    let mut client = gate.in_cluster(gate.port).await;
    assert!(List::get(&client, &pods, JSON).await.is_local);
    client.token = Some(first);
    assert!(List::get(&client, &pods, JSON).await.is_local);
}

#[tokio::test]
async fn a_service_accounts_folder_is_refused_where_it_would_harm_a_file_or_lend_more_than_the_token() {
    let (mut gate, plane) = Gate::shared("not-in-cluster").await;
    let flags = format!("run --gateway {} --gateway-service-account .", gate.port);
    assert_has(&gate.warmlog.refusal(&flags).await, &["with a token file alone"]);
    gate.sign_in_by_file(plane, "any");
    fs::write(gate.warmlog.path("token"), "precious").unwrap();
    assert_has(&gate.warmlog.refusal(&flags).await, &["that warmlog did not write"]);
    assert_eq!(fs::read_to_string(gate.warmlog.path("token")).unwrap(), "precious");
}

#[tokio::test]
async fn another_token_gets_the_servers_answer_for_that_token_and_never_a_feeds() {
    let (gate, _) = Gate::shared("other-identity").await;
    gate.create_sets(&["a"]).await;
    let reader = gate.account("reader", json!([rule("", "pods", &["list"])])).await;
    let (mut run, own) = gate.start().await;
    let mut other = own.clone();
    other.token = Some(reader);
    let [pods, sets] = ["pods", "replicasets"].map(|resource| gate.url(&format!("{resource}?resourceVersion=0")));
    assert!(List::get(&own, &pods, JSON).await.is_local && List::get(&own, &sets, JSON).await.is_local);

    let list = List::get(&other, &pods, JSON).await;
    assert!(!list.is_local && list.items.len() == 1);
    let refused = other.get(&sets, JSON).await.json();
    assert_has(&refused.to_string(), &["403", "system:serviceaccount:other-identity:reader"]);
    assert_eq!(other.send("DELETE", &gate.url("pods/a-0"), &[], ()).await.status, 403);
    assert_eq!(other.send("GET", &sets, &[("impersonate-user", "admin")], ()).await.status, 403);
    assert_eq!(gate.counters().await["upstream"], json!({"otherIdentity": 4}));

    // A client whose lists all go that way is told of once, unless they fail there too.
    for _ in 0..5 {
        other.get(&sets, JSON).await;
    }
    assert!(!run.log().contains("keep going"));
    for _ in 0..5 {
        other.send("GET", &pods, &[("user-agent", "other/1.0")], ()).await;
    }
    assert_has(&run.wait_for("keep going to the API server").await, &["other/1.0", "/pods", "as otherIdentity"]);
    assert_eq!(run.log().matches("keep going").count(), 1);
}
