//! The requests that warmlog makes for a hook. They are recorded as those of a Rust reconciler are.

use std::collections::BTreeSet;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tower::{BoxError, ServiceBuilder, ServiceExt};
use warmlog_apimachinery::documents::group_path;
use warmlog_engine::cache::Cached;
use warmlog_engine::controller::Ticket;
use warmlog_engine::driver::Handle;
use warmlog_engine::text::with_causes;
use warmlog_kube::{Cluster, record};
use warmlog_store::Key;
use warmlog_store::record::Resource;

pub(super) const MANAGER: &str = "warmlog";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

#[derive(Clone)]
pub(super) struct Api {
    pub(super) cluster: Cluster,
    pub(super) handle: Handle,
    pub(super) ticket: Ticket,
}

pub(super) enum Refusal {
    NoAnswer(String),
    /// With the server's Status.
    Answered(StatusCode, Value),
}

pub(super) type Answered = Result<Value, Refusal>;

pub(super) fn segment(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

pub(super) fn url(resource: &Resource, key: &Key) -> String {
    let scope = key.namespace().map(|namespace| format!("/namespaces/{}", segment(namespace))).unwrap_or_default();
    format!("{}{scope}/{}/{}", group_path(&resource.group, &resource.version), resource.plural, segment(key.name()))
}

pub(super) fn url_of(object: &Cached) -> String {
    url(&object.feed.resource, &object.envelope().key)
}

impl Api {
    pub(super) async fn get(&self, url: &str) -> Answered {
        self.send(Method::GET, url, "json", None).await
    }

    /// For what is no part of the attempt's work.
    pub(super) async fn get_unrecorded(&self, url: &str) -> Answered {
        let request = Request::get(url).body(Body::empty()).map_err(Refusal::broken)?;
        read(self.cluster.send(request).await.map_err(Refusal::broken)?).await
    }

    pub(super) async fn create(&self, url: &str, object: &Value) -> Answered {
        self.send(Method::POST, &format!("{url}?fieldManager={MANAGER}"), "json", Some(object)).await
    }

    /// The server validates a new object before it finds that its name is taken.
    pub(super) async fn check_new(&self, url: &str, object: &Value) -> Answered {
        let collection = url.rsplit_once('/').map_or(url, |(collection, _)| collection);
        self.send(Method::POST, &format!("{collection}?fieldManager={MANAGER}&dryRun=All"), "json", Some(object)).await
    }

    pub(super) async fn apply(&self, url: &str, object: &Value, is_dry_run: bool) -> Answered {
        let url = format!("{url}?fieldManager={MANAGER}&force=true{}", if is_dry_run { "&dryRun=All" } else { "" });
        self.send(Method::PATCH, &url, "apply-patch+yaml", Some(object)).await
    }

    /// A list is a JSON patch, and anything else a merge patch.
    pub(super) async fn patch(&self, url: &str, patch: &Value) -> Answered {
        let form = if patch.is_array() { "json-patch+json" } else { "merge-patch+json" };
        self.send(Method::PATCH, &format!("{url}?fieldManager={MANAGER}"), form, Some(patch)).await
    }

    /// It is refused if the object has changed since the cache had it.
    pub(super) async fn patch_metadata(&self, object: &Cached, field: &str, value: Value) -> Answered {
        let metadata = json!({field: value, "resourceVersion": object.envelope().version});
        self.patch(&url_of(object), &json!({"metadata": metadata})).await
    }

    /// It never deletes a successor of the same name.
    pub(super) async fn delete(&self, object: &Cached) -> Answered {
        let options = json!({"preconditions": {"uid": object.envelope().uid}, "propagationPolicy": "Background"});
        self.send(Method::DELETE, &url_of(object), "json", Some(&options)).await
    }

    async fn send(&self, method: Method, url: &str, form: &str, body: Option<&Value>) -> Answered {
        let request = Request::builder().method(method).uri(url).header(CONTENT_TYPE, format!("application/{form}"));
        let body = body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into());
        let request = request.body(body).map_err(Refusal::broken)?;
        let api = self.clone();
        let send = move |request| {
            let Self { cluster, handle, ticket } = api.clone();
            async move { record(&cluster, &handle, ticket, request).await }
        };
        let sending =
            ServiceBuilder::new().retry(RetryPolicy::server_retry()).service_fn(send).boxed().oneshot(request);
        read(sending.await.map_err(Refusal::broken)?).await
    }
}

async fn read(response: Response<Body>) -> Answered {
    let status = response.status();
    let body = response.into_body().collect_bytes().await.map_err(Refusal::broken)?;
    let json = serde_json::from_slice(&body).unwrap_or_default();
    if status.is_success() { Ok(json) } else { Err(Refusal::Answered(status, json)) }
}

impl Refusal {
    fn broken(error: impl Into<BoxError>) -> Self {
        Self::NoAnswer(with_causes(&*error.into()))
    }

    pub(super) fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Answered(own, _) if *own == code)
    }

    /// Whether the object has changed or gone since the cache had it.
    pub(super) fn is_stale(&self) -> bool {
        self.is(StatusCode::CONFLICT) || self.is(StatusCode::NOT_FOUND)
    }

    /// A Service's port or address may only be taken by the Service that it is to replace.
    pub(super) fn is_for_an_invalid_object(&self) -> bool {
        let is_taken = |cause: &Value| cause["message"].as_str().is_some_and(|text| text.contains("already allocated"));
        self.is(StatusCode::UNPROCESSABLE_ENTITY) && !self.causes().any(is_taken)
    }

    pub(super) fn is_for_a_dying_namespace(&self) -> bool {
        self.causes().any(|cause| cause["reason"] == "NamespaceTerminating")
    }

    /// Of a sensitive object, the server's words are given only where they quote none of it.
    pub(super) fn text(&self, is_sensitive: bool) -> String {
        let (code, message) = match self {
            Self::NoAnswer(cause) => return format!("no answer came: {cause}"),
            Self::Answered(code, status) => (code, status["message"].as_str().unwrap_or_default()),
        };
        if !is_sensitive || self.is(StatusCode::NOT_FOUND) || message.contains(" is forbidden: User ") {
            return format!("the server answered {code}: {message}");
        }
        let fields = self.causes().filter_map(|cause| cause["field"].as_str()?.split('[').next());
        let fields = Vec::from_iter(BTreeSet::from_iter(fields));
        let fields = if fields.is_empty() { String::new() } else { format!(" for {}", fields.join(", ")) };
        format!("the server answered {code}{fields} (the rest is withheld, as it may quote a sensitive object)")
    }

    fn causes(&self) -> impl Iterator<Item = &Value> {
        let status = if let Self::Answered(_, status) = self { status } else { &Value::Null };
        status["details"]["causes"].as_array().into_iter().flatten()
    }
}
