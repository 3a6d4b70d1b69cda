//! The certificates of clients and of servers.

use std::fs;

use kube::config::Kubeconfig;
use serde_json::{Value, json};
use warmlog_harness::Raw;

use super::pki::{P256, P521, RSA};
use super::{Trial, site};
use crate::gateway::Gate;
use crate::scene::{assert_has, rule};

impl Trial {
    fn aim_at(&self, server: &str, authority: &str) {
        let authority = self.site.pki.path(&format!("{authority}.crt"));
        self.configure(
            json!({"tls-server-name": format!("{server}.test"), "certificate-authority": authority}),
            json!({}),
        );
    }
}

#[tokio::test]
async fn a_client_certificate_may_be_of_version_1_and_have_any_key_that_go_takes() {
    let trial = Trial::new("connect-clients").await;
    let pki = &trial.site.pki;
    let p384 = "ec -pkeyopt ec_paramgen_curve:P-384";
    for (name, key) in [("rsa", RSA), ("p256", P256), ("p384", p384), ("p521", P521), ("ed25519", "ed25519")] {
        let mut user = pki.user(name, "system:masters", key);
        trial.configure(json!({}), user.clone());
        trial.both_accept(name).await;
        if matches!(key, RSA | P521) {
            let older = pki.openssl(&format!("pkey -traditional -in {name}.key"));
            trial.write(
                "both.pem",
                pki.openssl("ecparam -name P-521") + &older + &pki.openssl(&format!("x509 -in {name}.crt")),
            );
            user["client-key"] = "both.pem".into();
            user["client-certificate"] = "both.pem".into();
            trial.configure(json!({}), user);
            trial.both_accept("the older form of a key, among other blocks").await;
        }
    }
    for (certificate, key) in [("p256", "rsa"), ("p256", "p521"), ("p521", "p521-sha256")] {
        let certificate = pki.path(&format!("{certificate}.crt"));
        trial.configure(
            json!({}),
            json!({"client-certificate": certificate, "client-key": pki.path(&format!("{key}.key"))}),
        );
        trial.both_refuse(key, &["key does not belong to the client certificate"]).await;
    }
}

#[tokio::test]
async fn a_server_may_be_its_own_authority_or_have_p521_keys() {
    let mut trial = Trial::new("connect-servers").await;
    for server in ["own", "issued", "intermediate", "p521-sha256", "p521-sha384", "p521-sha512"] {
        trial.aim_at(server, &format!("{server}-root"));
        trial.both_accept(server).await;
    }
    let pki = &trial.site.pki;
    fs::write(pki.path("pinned.crt"), pki.openssl("x509 -in issued.crt")).unwrap();
    trial.aim_at("issued", "pinned");
    trial.both_accept("the server's own certificate, without its issuer").await;

    let unknown =
        json!({"tls-server-name": "own-expired.test", "certificate-authority": null, "insecure-skip-tls-verify": true});
    trial.configure(unknown, json!({}));
    trial.both_accept("insecure-skip-tls-verify").await;

    trial.configure(json!({"tls-server-name": "issued.test", "certificate-authority": null}), json!({}));
    trial.both_refuse("an authority that the system lacks", &["UnknownIssuer"]).await;
    trial.environment = vec![("SSL_CERT_FILE", pki.path("issued-root.crt").display().to_string())];
    trial.both_accept("one of the system's authorities").await;
}

#[tokio::test]
async fn no_server_is_trusted_that_kubectl_refuses() {
    let trial = Trial::new("connect-strict").await;
    for (server, reason) in [
        ("own-expired", "it has expired"),
        ("own-early", "it is not valid yet"),
        ("own-for-clients", "it is not meant for servers"),
        ("own-misnamed", "not valid for name"),
        ("expired", "it has expired"),
        ("misnamed", "not valid for name"),
        ("root-expired", "authority has expired"),
        ("root-no-authority", "authority may not sign"),
        ("root-no-signing", "authority may not sign"),
        ("root-for-clients", "authority is not meant for servers"),
        ("root-critical", "authority has an unknown critical extension"),
        ("too-long", "UnknownIssuer"),
        ("intermediate-no-signing", "UnknownIssuer"),
    ] {
        trial.aim_at(server, &format!("{server}-root"));
        trial.both_refuse(server, &["invalid peer certificate", reason]).await;
    }
    // The last two authorities have one name, so only the signature tells them apart.
    for (server, authority) in [("own", "issued-root"), ("issued", "own-root"), ("p521-sha512", "p521-sha256-root")] {
        trial.aim_at(server, authority);
        trial.both_refuse(server, &["invalid peer certificate"]).await;
    }
}

/// In a pod, `root_cert_file` is set as it is here.
#[tokio::test]
async fn the_files_of_the_authority_and_of_the_client_certificate_may_be_replaced() {
    let trial = Trial::new("connect-replaced").await;
    let pki = &trial.site.pki;
    pki.user("replaced", "system:masters", P256);
    let copy = |from: &str, to: &str| trial.write(to, fs::read(pki.path(from)).unwrap());
    copy("own-root.crt", "ca.crt");
    copy("own.crt", "tls.crt");
    copy("own.key", "tls.key");
    let user = json!({"token": null, "client-certificate": "tls.crt", "client-key": "tls.key"});
    trial.configure(json!({"tls-server-name": "issued.test"}), user);
    let kubeconfig = Kubeconfig::read_from(&trial.scene.warmlog.kubeconfig).unwrap();
    let mut config = kube::Config::try_from(kubeconfig).unwrap();
    config.root_cert_file = Some(trial.scene.warmlog.path("ca.crt"));
    let client = trial.scene.builder().await.config(config).build().await.unwrap().client();
    let list = async || {
        let request = http::Request::get(trial.scene.url("configmaps")).body(Vec::new()).unwrap();
        client.request_text(request).await.map_err(|error| format!("{error:?}"))
    };

    assert_has(&list().await.unwrap_err(), &["UnknownIssuer"]);
    copy("issued-root.crt", "ca.crt");
    assert_has(&list().await.unwrap_err(), &["Unauthorized"]);
    copy("replaced.crt", "tls.crt");
    copy("replaced.key", "tls.key");
    trial.write("ca.crt", "half written");
    assert_has(&list().await.unwrap(), &["ConfigMapList"]);
}

async fn user_of(client: &Raw) -> Value {
    let headers = [("content-type", "application/json")];
    let review = client.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", &headers, "{}").await;
    review.json()["status"]["userInfo"]["username"].take()
}

#[tokio::test]
async fn the_gateway_lends_its_client_certificate_to_no_other_token() {
    let site = site().await;
    let mut gate = Gate::on(&site.plane, "connect-lending").await;
    let mut user = site.pki.user("lender", "system:masters", P256);
    user.as_object_mut().unwrap().remove("token");
    gate.scene.sign_in(&site.plane, user);
    let token = gate.account("reader", json!([rule("", "pods", &["list"])])).await;
    let (_run, own) = gate.start().await;
    let with = |token: &str| {
        let mut client = own.clone();
        client.token = Some(token.into());
        client
    };

    // By turns, so that each could find the other's connection or TLS session.
    for _ in 0..3 {
        assert_eq!(user_of(&own).await, "lender");
        assert_eq!(with("wrong").get(&gate.url("pods"), "*/*").await.status, 401);
        let reader = with(&token);
        assert_eq!(user_of(&reader).await, "system:serviceaccount:connect-lending:reader");
        assert_eq!(reader.get(&gate.url("pods"), "*/*").await.status, 200);
        let refusal = reader.get(&gate.url("secrets"), "*/*").await.json();
        assert_has(refusal["message"].as_str().unwrap(), &["connect-lending:reader", "cannot list"]);
    }
}
