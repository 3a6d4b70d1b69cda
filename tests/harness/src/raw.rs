//! HTTP with nothing in between, to see exactly what a server or a gateway sends.

use std::path::Path;

use axum::body::{Body, Bytes};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::patience;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone)]
pub struct Raw {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    server: String,
    pub token: Option<String>,
}

/// A whole answer.
#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Raw {
    pub async fn new(kubeconfig: &Path, protocol: Protocol) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let token = serde_json::to_value(&kubeconfig).unwrap()["users"][0]["user"]["token"].as_str().map(Into::into);
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        let tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config().unwrap()).https_only();
        let connector =
            if protocol == Protocol::Http2 { tls.enable_http2().build() } else { tls.enable_http1().build() };
        let mut client = Client::builder(TokioExecutor::new());
        // As Go's, so that one unread stream leaves room for the others.
        client.http2_initial_connection_window_size(1 << 30).http2_only(protocol == Protocol::Http2);
        Self {
            client: client.build(connector),
            server: config.cluster_url.to_string().trim_end_matches('/').into(),
            token,
        }
    }

    /// Returns once the headers have come.
    pub async fn open(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: impl Into<Body>,
    ) -> Response<Incoming> {
        let mut request = Request::builder().method(method).uri(format!("{}{url}", self.server));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let sent = tokio::time::timeout(patience(), self.client.request(request.body(body.into()).unwrap())).await;
        sent.unwrap_or_else(|_| panic!("{method} {url} got no answer")).unwrap()
    }

    pub async fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
        let (head, body) = self.open(method, url, headers, body).await.into_parts();
        let body = tokio::time::timeout(patience(), body.collect()).await.expect("the body did not end").unwrap();
        Reply { status: head.status, headers: head.headers, body: body.to_bytes() }
    }

    pub async fn get(&self, url: &str, accept: &str) -> Reply {
        self.send("GET", url, &[("accept", accept)], ()).await
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}
