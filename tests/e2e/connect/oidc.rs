//! The auth provider `oidc`. The ID tokens of the mock issuer are a service account's, which the API server takes.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use warmlog_harness::until;

use super::{Trial, with_tls};
use crate::scene::{assert_has, rule};

/// It takes each refresh token once: `hush-0`, and then `hush-1`.
struct Issuer {
    /// The settings of the auth provider, with an ID token that has expired.
    settings: Value,
    refreshes: Arc<Mutex<usize>>,
    id_token: Arc<Mutex<String>>,
}

impl Issuer {
    /// With a secret, it wants the client's name in a header. Without one, it wants it in the form.
    async fn start(trial: &Trial, secret: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, certificate) = with_tls(listener.local_addr().unwrap().port()).await;
        let url = format!("https://127.0.0.1:{port}/");
        let settings = json!({
            "idp-issuer-url": url, "idp-certificate-authority-data": BASE64_STANDARD.encode(certificate),
            "client-id": "tests", "client-secret": secret, "id-token": expired(), "refresh-token": "hush-0",
        });
        let token = trial.scene.account("person", json!([rule("", "configmaps", &["list", "watch"])])).await;
        let issuer = Self { settings, refreshes: Arc::default(), id_token: Arc::new(token.into()) };

        let refreshes = issuer.refreshes.clone();
        let id_token = issuer.id_token.clone();
        let refresh = async move |headers: HeaderMap, form: String| {
            let Query::<HashMap<String, String>>(form) =
                Query::try_from_uri(&format!("/?{form}").parse().unwrap()).unwrap();
            let login = format!("Basic {}", BASE64_STANDARD.encode(format!("tests:{}", secret.replace('/', "%2F"))));
            let is_known = match secret {
                "" => form.get("client_id").is_some_and(|name| name == "tests"),
                _ => headers.get("authorization").is_some_and(|header| header == &login),
            };
            let mut count = refreshes.lock().unwrap();
            if !is_known || form["grant_type"] != "refresh_token" || form["refresh_token"] != format!("hush-{count}") {
                return (
                    StatusCode::BAD_REQUEST,
                    Json(json!({"error": "invalid_grant", "error_description": form["refresh_token"]})),
                );
            }
            *count += 1;
            let tokens = json!({"access_token": "hush", "id_token": *id_token.lock().unwrap(), "refresh_token": format!("hush-{count}")});
            (StatusCode::OK, Json(tokens))
        };
        let metadata = Json(json!({"token_endpoint": format!("{url}token")}));
        let routes =
            Router::new().route("/.well-known/openid-configuration", get(metadata)).route("/token", post(refresh));
        tokio::spawn(async { axum::serve(listener, routes).await });
        issuer
    }

    fn refreshes(&self) -> usize {
        *self.refreshes.lock().unwrap()
    }
}

fn expired() -> String {
    format!("e30.{}.hush", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1000}"#))
}

impl Trial {
    fn sign_in_with(&self, settings: &Value) {
        self.configure(json!({}), json!({"token": null, "auth-provider": {"name": "oidc", "config": settings}}));
    }

    /// Makes the saved ID token an expired one.
    fn expire(&self) {
        let mut config: Value = serde_saphyr::from_str(&self.read("config")).unwrap();
        config["users"][0]["user"]["auth-provider"]["config"]["id-token"] = expired().into();
        self.write("config", config.to_string());
    }
}

#[tokio::test]
async fn warmlog_and_kubectl_take_turns_to_refresh_the_tokens_of_one_file() {
    for (namespace, secret) in [("connect-oidc", "hush/hush"), ("connect-oidc-public", "")] {
        let trial = Trial::new(namespace).await;
        let issuer = Issuer::start(&trial, secret).await;
        trial.sign_in_with(&issuer.settings);
        fs::set_permissions(&trial.scene.warmlog.kubeconfig, PermissionsExt::from_mode(0o640)).unwrap();
        assert_eq!(trial.warmlog().await, Ok(()));
        assert_eq!(fs::metadata(&trial.scene.warmlog.kubeconfig).unwrap().permissions().mode() & 0o777, 0o640);
        trial.both_accept("the saved ID token").await;
        assert_eq!(issuer.refreshes(), 1);

        trial.expire();
        assert_eq!(trial.kubectl().await, Ok(()));
        trial.expire();
        assert_eq!(trial.warmlog().await, Ok(()));
        assert_eq!(issuer.refreshes(), 3);
    }
}

#[tokio::test]
async fn a_running_process_takes_up_the_refresh_token_that_kubectl_has_saved() {
    let trial = Trial::new("connect-oidc-shared").await;
    let issuer = Issuer::start(&trial, "").await;
    trial.sign_in_with(&issuer.settings);
    let connection = warmlog_kube::Connection { kubeconfig: Some(trial.scene.warmlog.path("config")), context: None };
    let cluster = warmlog_kube::Cluster::new(connection.load().await.unwrap()).unwrap();
    assert_eq!(trial.kubectl().await, Ok(()));
    trial.expire();
    let request = http::Request::get(trial.scene.url("configmaps")).body(Vec::new().into()).unwrap();
    assert_eq!(cluster.send(request).await.unwrap().status(), 200);
    assert_eq!(issuer.refreshes(), 2);
}

#[tokio::test]
async fn a_programs_own_config_is_refreshed_whenever_it_has_expired() {
    let trial = Trial::new("connect-oidc-library").await;
    let issuer = Issuer::start(&trial, "").await;
    trial.sign_in_with(&issuer.settings);
    let written = trial.read("config");
    let client = trial.scene.manager().await.client();
    let list =
        async || client.request_text(http::Request::get(trial.scene.url("configmaps")).body(Vec::new()).unwrap()).await;

    let good = std::mem::replace(&mut *issuer.id_token.lock().unwrap(), expired());
    assert_has(&list().await.unwrap_err().to_string(), &["Unauthorized"]);
    *issuer.id_token.lock().unwrap() = good;
    list().await.unwrap();
    list().await.unwrap();
    assert_eq!(issuer.refreshes(), 2);
    assert_eq!(trial.read("config"), written);
}

#[tokio::test]
async fn a_refresh_that_fails_says_why_and_one_that_cannot_be_saved_is_used() {
    let trial = Trial::new("connect-oidc-bad").await;
    let issuer = Issuer::start(&trial, "").await;
    for (field, value, message) in [
        ("refresh-token", "hush-used", "400 Bad Request: invalid_grant"),
        ("refresh-token", "", "there is no refresh-token"),
        ("idp-certificate-authority-data", "", "UnknownIssuer"),
        ("idp-issuer-url", "", "without idp-issuer-url"),
        ("idp-issuer-url", &format!("{}other", issuer.settings["idp-issuer-url"].as_str().unwrap()), "404 Not Found"),
    ] {
        let mut settings = issuer.settings.clone();
        settings[field] = value.into();
        trial.sign_in_with(&settings);
        trial.both_refuse(message, &["OIDC", message]).await;
    }

    trial.sign_in_with(&issuer.settings);
    trial.write("config.lock", "kubectl's");
    let run = trial.scene.warmlog.run(&trial.scene.watch("cm")).await;
    until("a warning", async || run.log().contains("cannot save the new OIDC tokens")).await;
    assert_eq!(trial.read("config.lock"), "kubectl's");
    assert_has(&trial.read("config"), &["hush-0"]);
}
