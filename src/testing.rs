//! Unit tests of a reconciler, with no cluster and no store.

use std::any::TypeId;
use std::collections::HashMap;

use futures::future::{Either, ready};
use http::{Request, Response, StatusCode};
use jiff::Timestamp;
use kube::api::ApiResource;
use kube::client::Body;
use kube::core::NamespaceResourceScope;
use kube::discovery::Scope;
use kube::{Client, Resource};
use serde_json::{Value, json};
use warmlog_apimachinery::documents::group_path;
use warmlog_engine::controller::Attempt;
use warmlog_kube::ops::Ops;

/// Runs `work` with [`now`](crate::now) fixed at `time`. As in an attempt, a task that it spawns has the system's time.
pub async fn at<F: IntoFuture>(time: Timestamp, work: F) -> F::Output {
    Attempt::as_of(time, async { work.await }).await
}

/// An [`Ops`] over a mock client, which gets only the requests about objects, and none for discovery or OpenAPI.
///
/// It knows `kinds`, each with a scale subresource. Any other kind is [`Unsupported`](crate::OpError::Unsupported).
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use k8s_openapi::api::core::v1::Service;
/// use warmlog::testing::{self, Kind};
///
/// fn ops(mock: kube::Client) -> warmlog::Ops {
///     testing::ops(mock, "shop", [Kind::of::<Deployment>(), Kind::of::<Service>()])
/// }
/// ```
pub fn ops(mock: Client, field_manager: &str, kinds: impl IntoIterator<Item = Kind>) -> Ops {
    let documents = documents(kinds);
    let namespace = mock.default_namespace().to_owned();
    let answer = move |request: Request<Body>| {
        let path = request.uri().path();
        if is_document(path) {
            return Either::Left(ready(Ok(serve(documents.get(path)))));
        }
        let mock = mock.clone();
        Either::Right(async move { mock.send(request).await })
    };
    Ops::new(Client::new(tower::service_fn(answer), namespace), field_manager)
}

/// What the API server would tell [`ops`] about a kind.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kind {
    resource: ApiResource,
    is_namespaced: bool,
    schema: Value,
}

impl Kind {
    /// The kind of a Rust type.
    pub fn of<K: Resource<DynamicType = (), Scope: 'static>>() -> Self {
        let is_namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
        Self::dynamic(ApiResource::erase::<K>(&()), if is_namespaced { Scope::Namespaced } else { Scope::Cluster })
    }

    /// The kind of a `DynamicObject`.
    pub fn dynamic(resource: ApiResource, scope: Scope) -> Self {
        Self { resource, is_namespaced: scope == Scope::Namespaced, schema: json!({}) }
    }

    /// Gives it an OpenAPI schema, such as the `openAPIV3Schema` of its CRD.
    ///
    /// Without the merge keys in one, a list counts as one value where a patch is checked or rebased.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema, ..self }
    }
}

/// The discovery and OpenAPI documents, by path.
fn documents(kinds: impl IntoIterator<Item = Kind>) -> HashMap<String, Value> {
    let mut groups = HashMap::<_, (Vec<Value>, HashMap<String, Value>)>::new();
    for Kind { resource: ApiResource { group, version, kind, plural, .. }, is_namespaced, schema } in kinds {
        let (resources, schemas) = groups.entry(group_path(&group, &version)).or_default();
        resources.push(json!({"name": plural, "kind": kind, "namespaced": is_namespaced}));
        let scale = format!("{plural}/scale");
        resources.push(json!({"name": scale, "kind": "Scale", "group": "autoscaling", "version": "v1"}));
        let described = json!([{"group": group, "version": version, "kind": kind}]);
        schemas.insert(kind, json!({"x-kubernetes-group-version-kind": described, "allOf": [schema]}));
    }
    let mut documents = HashMap::new();
    for (path, (resources, schemas)) in groups {
        documents.insert(format!("/openapi/v3{path}"), json!({"components": {"schemas": schemas}}));
        documents.insert(path, json!({"resources": resources}));
    }
    documents
}

fn is_document(path: &str) -> bool {
    matches!(Vec::from_iter(path.split('/').skip(1))[..], ["api", _] | ["apis", _, _] | ["openapi", ..])
}

fn serve(document: Option<&Value>) -> Response<Body> {
    let missing = json!({"status": "Failure", "reason": "NotFound", "code": 404});
    let mut response = Response::new(document.unwrap_or(&missing).to_string().into_bytes().into());
    if document.is_none() {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    response
}
