//! A webhook's TLS, authorization and timeout.

use std::sync::Arc;

use axum::Router;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use warmlog_harness::until;
use warmlog_http::tls_provider;

use super::stage::Stage;
use crate::scene::assert_has;

/// Serves a hook that takes one client certificate, and answers with the authorization that it got as the status.
async fn serve(own: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>) -> String {
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), tls_provider()).build().unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![own.cert.der().clone()], key.into());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let echo =
        async |headers: HeaderMap| json!({"status": {"got": headers["authorization"].to_str().unwrap()}}).to_string();
    let service = TowerToHyperService::new(Router::new().fallback(echo));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        loop {
            if let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()));
            }
        }
    });
    host
}

#[tokio::test]
async fn a_webhook_takes_its_authority_its_certificate_and_its_token_from_the_cluster() {
    let mut stage = Stage::new("d-tls").await;
    let [server, client] = ["127.0.0.1", "client"].map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let host = serve(&server, &client).await;
    let secret = json!({"name": "hook", "namespace": "d-tls"});
    stage.manifest["spec"]["hooks"]["sync"]["webhook"] = json!({
        "url": format!("https://{host}/sync"), "caBundle": {"secretRef": secret}, "clientTLS": {"secretRef": secret},
        "authorization": {"secretRef": {"name": "hook", "namespace": "d-tls", "key": "token"}},
    });
    stage.create("web", json!({})).await;
    let run = stage.run().await;
    until("the wait to name the Secret", async || {
        stage.scene.warmlog.json("status").await["controllers"].to_string().contains("cannot read Secret d-tls/hook")
    })
    .await;
    let data = json!({
        "ca.crt": server.cert.pem(), "tls.crt": client.cert.pem(), "tls.key": client.signing_key.serialize_pem(),
        "token": "opensesame\n", "username": "ada", "password": "lovelace",
    });
    stage.scene.api.create(&stage.scene.url("secrets"), json!({"metadata": secret, "stringData": data})).await;
    assert_eq!(stage.synced("web").await["status"]["got"], "Bearer opensesame");
    run.stop().await;

    stage.manifest["spec"]["hooks"]["sync"]["webhook"] = json!({"url": format!("https://{host}/sync")});
    stage.manifest["spec"]["endpointConfigs"] = json!([{
        "host": host, "caBundle": {"inline": server.cert.pem()}, "clientTLS": {"secretRef": secret},
        "basicAuth": {"secretRef": secret},
    }]);
    let _run = stage.run().await;
    let basic = format!("Basic {}", BASE64_STANDARD.encode("ada:lovelace"));
    assert_eq!(stage.answer("web", json!({})).await["status"]["got"], basic);
}

#[tokio::test]
async fn a_hook_that_never_answers_fails_at_its_own_timeout() {
    let mut stage = Stage::new("d-timeout").await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/sync", silent.local_addr().unwrap());
    stage.manifest["spec"]["hooks"]["sync"]["webhook"] = json!({"url": url, "timeout": "1s"});
    let _run = stage.run().await;
    stage.create("web", json!({})).await;
    assert_has(stage.failure("web").await["lastError"].as_str().unwrap(), &["the sync hook did not answer in 1s"]);
}
