//! Writes are refused, and shown. They are what a controller would have done at that moment.

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::USER_AGENT;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::Serialize;
use serde_json::{Value, json};
use warmlog_apimachinery::ApiPath;
use warmlog_apimachinery::protobuf::{Unknown, to_json};

use crate::protocol::refusal;

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 << 20;

/// A write that a client asked for.
#[derive(Serialize)]
pub struct RefusedWrite {
    pub method: String,
    pub url: String,
    /// The client's `User-Agent`.
    pub agent: String,
    /// What it sent, unless that may be a Secret or a token.
    pub body: Option<Value>,
}

pub(super) async fn refuse(request: Request<Incoming>, show: &(dyn Fn(RefusedWrite) + Send + Sync)) -> Response {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.ok().and_then(|body| decoded(&body.to_bytes()));
    let path = ApiPath::parse(head.uri.path());
    if path
        .as_ref()
        .is_some_and(|path| path.group == "authorization.k8s.io" && path.plural == "selfsubjectaccessreviews")
    {
        return access_review(body.unwrap_or_default());
    }
    show(RefusedWrite {
        method: head.method.to_string(),
        url: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        agent: head
            .headers
            .get(USER_AGENT)
            .map(|agent| String::from_utf8_lossy(agent.as_bytes()).into())
            .unwrap_or_default(),
        body: body.filter(|_| path.is_some_and(|path| !path.is_always_sensitive())),
    });
    refusal(StatusCode::FORBIDDEN, "this is a recording, served by warmlog, and cannot be changed")
}

fn decoded(body: &Bytes) -> Option<Value> {
    match Unknown::open(body) {
        Some(Unknown { type_meta, raw }) => to_json(&type_meta.api_version, &type_meta.kind, &raw),
        None if body.is_empty() => None,
        None => Some(serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into())),
    }
}

/// k9s and `kubectl auth can-i` ask before they read.
fn access_review(review: Value) -> Response {
    let spec = &review["spec"];
    let is_read = |attributes: &str| ["get", "list", "watch"].iter().any(|verb| spec[attributes]["verb"] == *verb);
    let status = json!({"allowed": is_read("resourceAttributes") || is_read("nonResourceAttributes")});
    let answer = json!({"kind": "SelfSubjectAccessReview", "apiVersion": "authorization.k8s.io/v1", "metadata": {}, "spec": spec, "status": status});
    (StatusCode::CREATED, Json(answer)).into_response()
}
