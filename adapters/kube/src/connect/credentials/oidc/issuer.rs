//! The requests to an OpenID Connect issuer. kube's own cannot use a private authority, a proxy or a public client.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::Value;
use tower::BoxError;
use warmlog_engine::text::{clipped, printable};

use crate::connect::dial::{Dialer, basic};
use crate::connect::kubeconfig::file::{data_or_file, typed};
use crate::connect::tls::{self, Verifier};
use crate::connect::{proxy, url};
use crate::error::first_cause;

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Issuer {
    /// Only a refresh needs these two.
    url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    tls: ClientConfig,
}

#[derive(Deserialize)]
pub(super) struct Issued {
    pub(super) id_token: Option<String>,
    pub(super) refresh_token: Option<String>,
}

impl Issuer {
    pub(super) fn new(settings: &HashMap<String, String>) -> Result<Self, String> {
        let setting = |name: &str| settings.get(name).filter(|value| !value.is_empty()).cloned();
        let field = "idp-certificate-authority";
        let pem = data_or_file(field, setting(&format!("{field}-data")).as_deref(), setting(field).as_deref())?;
        let authorities = pem.map(|pem| tls::certificates(field, &pem)).transpose()?;
        Ok(Self {
            url: setting("idp-issuer-url"),
            client_id: setting("client-id"),
            client_secret: setting("client-secret"),
            tls: tls::client_config(Arc::new(Verifier::trusting(authorities.as_deref())), None)?,
        })
    }

    pub(super) async fn refresh(&self, token: &str) -> Result<Issued, String> {
        let (Some(issuer), Some(client_id)) = (&self.url, &self.client_id) else {
            return Err("the OIDC token cannot be refreshed without idp-issuer-url and client-id".into());
        };
        let issued = tokio::time::timeout(DEADLINE, self.exchange(issuer, client_id, token)).await;
        issued.unwrap_or_else(|_| Err("it did not answer".into())).map_err(|error| {
            format!("cannot refresh the OIDC token at {}: {}", url::quoted(issuer), first_cause(&*error))
        })
    }

    async fn exchange(&self, issuer: &str, client_id: &str, token: &str) -> Result<Issued, BoxError> {
        let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let (status, metadata) = self.send(Request::get(discovery).body(String::new())?).await?;
        let endpoint = metadata["token_endpoint"].as_str();
        let endpoint = endpoint.ok_or_else(|| format!("its discovery answered {status}, with no token_endpoint"))?;
        let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");

        // An issuer takes the client's name and secret in a header or in the form, and Go tries them in this order.
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        let escape = |text| utf8_percent_encode(text, RESERVED).to_string();
        let login = basic(&escape(client_id), &escape(self.client_secret.as_deref().unwrap_or_default()));
        let mut answer =
            self.send(post().header(AUTHORIZATION, login).body(serde_urlencoded::to_string(&form)?)?).await?;
        if !answer.0.is_success() {
            form.push(("client_id", client_id));
            form.extend(self.client_secret.as_deref().map(|secret| ("client_secret", secret)));
            answer = self.send(post().body(serde_urlencoded::to_string(&form)?)?).await?;
        }
        let (status, body) = answer;
        if !status.is_success() {
            // The description beside the code may quote the token.
            let code = body["error"].as_str().unwrap_or("no error code");
            return Err(format!("it answered {status}: {}", printable(&clipped(code, 40))).into());
        }
        Ok(typed(&body).map_err(|problem| format!("in its answer, {problem}"))?)
    }

    /// The body is null unless it is JSON.
    async fn send(&self, request: Request<String>) -> Result<(StatusCode, Value), BoxError> {
        let dialer = Dialer::new(proxy::from_environment(request.uri())?.as_ref(), None)?;
        let client = Client::builder(TokioExecutor::new()).build(dialer.http1(&self.tls));
        let (head, body) = client.request(request).await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
        Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}
