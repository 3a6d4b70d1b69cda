//! A plain HTTP client of the admin endpoint.

use std::fs;

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::{Warmlog, patience};

#[derive(Clone)]
pub struct Admin {
    pub url: String,
    pub token: String,
}

/// An answer of one JSON value on each line.
pub struct Lines {
    body: Incoming,
    unread: Vec<u8>,
}

impl Admin {
    /// That of the process which holds the store.
    pub fn of(warmlog: &Warmlog) -> Self {
        let read = |file| fs::read_to_string(warmlog.store().join(file)).unwrap().trim().to_owned();
        Self { url: format!("http://{}", read("admin.address")), token: read("admin.token") }
    }

    pub fn bearing(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub async fn open(&self, method: &str, path: &str, body: &str) -> Response<Incoming> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let request = request.header("content-type", "application/json").body(Full::new(Bytes::from(body.to_owned())));
        let sent = Client::builder(TokioExecutor::new()).build_http().request(request.unwrap());
        tokio::time::timeout(patience(), sent).await.expect("no answer came").unwrap()
    }

    /// The status and the body.
    pub async fn send(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        let (head, body) = self.open(method, path, body).await.into_parts();
        (head.status.as_u16(), String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into())
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.send("GET", path, "").await;
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The status and the cause of a GET that must fail.
    pub async fn refusal(&self, path: &str) -> (u16, String) {
        let (status, body) = self.send("GET", path, "").await;
        let cause = serde_json::from_str(&body).ok().and_then(|body: Value| body["error"].as_str().map(String::from));
        (status, cause.unwrap_or_else(|| panic!("{path} gave {status}: {body}")))
    }

    pub async fn lines(&self, path: &str) -> Lines {
        let (head, body) = self.open("GET", path, "").await.into_parts();
        assert_eq!(head.status, 200, "{path}");
        Lines { body, unread: Vec::new() }
    }
}

impl Lines {
    /// `None` at the end.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(serde_json::from_slice(&Vec::from_iter(self.unread.drain(..=end))).unwrap());
            }
            let frame = tokio::time::timeout(patience(), self.body.frame()).await.expect("no line came")?;
            self.unread.extend(frame.unwrap().into_data().unwrap_or_default());
        }
    }
}
