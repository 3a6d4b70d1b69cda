//! `warmlog::testing`, as a program's unit tests use it.
#![allow(clippy::unwrap_used)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use http::{Request, Response};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PropagationPolicy};
use kube::client::Body;
use kube::core::Selector;
use kube::discovery::Scope;
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warmlog::testing::{self, Kind};
use warmlog::{Cache, CacheError, Index, ObjectRef, OpError, Ops};

const APP: &str = "/apis/apps/v1/namespaces/shop/deployments/app";

/// Each request's method and path, and its body.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<(String, Value)>>>);

impl Seen {
    fn requests(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|(request, _)| request.clone()).collect()
    }

    fn last_body(&self) -> Value {
        self.0.lock().unwrap().last().unwrap().1.clone()
    }
}

/// Its mock gives these answers in turn.
fn mocked(kinds: impl IntoIterator<Item = Kind>, answers: impl Into<VecDeque<(u16, Value)>>) -> (Ops, Seen) {
    let seen = Seen::default();
    let noted = seen.clone();
    let mut answers = answers.into();
    let mock = tower::service_fn(move |request: Request<Body>| {
        let noted = noted.clone();
        let answer = answers.pop_front();
        async move {
            let line = format!("{} {}", request.method(), request.uri().path());
            let (status, answer) = answer.unwrap_or_else(|| panic!("no answer is left for {line}"));
            let body = request.into_body().collect_bytes().await.unwrap();
            noted.0.lock().unwrap().push((line, serde_json::from_slice(&body).unwrap_or_default()));
            Response::builder().status(status).body(Body::from(answer.to_string().into_bytes()))
        }
    });
    (testing::ops(Client::new(mock, "default"), "test", kinds), seen)
}

fn refusal(code: u16, reason: &str) -> (u16, Value) {
    (code, json!({"status": "Failure", "reason": reason, "code": code}))
}

fn typed<K: DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

fn app(version: &str) -> Value {
    let metadata = json!({"name": "app", "namespace": "shop", "uid": "u", "resourceVersion": version});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "status": {"replicas": 1}})
}

#[tokio::test]
async fn each_future_has_its_own_time_and_leaves_the_systems_alone() {
    let times = [1, 2].map(|second| Timestamp::from_second(second).unwrap());
    let read = async || {
        tokio::task::yield_now().await;
        warmlog::now()
    };
    let (first, second, outside) = tokio::join!(testing::at(times[0], read()), testing::at(times[1], read()), read());
    assert_eq!([first, second], times);
    assert!(!times.contains(&outside));
}

#[tokio::test]
async fn a_child_is_read_and_then_applied() {
    let child = json!({"metadata": {"name": "settings"}});
    let (ops, seen) = mocked([Kind::of::<ConfigMap>()], [refusal(404, "NotFound"), (201, child.clone())]);
    ops.apply_child(&app("5"), &typed::<ConfigMap>(child)).await.unwrap();
    let url = "/api/v1/namespaces/shop/configmaps/settings";
    assert_eq!(seen.requests(), [format!("GET {url}"), format!("PATCH {url}")]);
    assert_eq!(seen.last_body()["metadata"]["ownerReferences"][0]["uid"], "u");
}

#[tokio::test]
async fn a_patch_of_the_status_is_rebased_after_a_conflict() {
    let answers = [refusal(409, "Conflict"), (200, app("6")), (200, app("7"))];
    let (ops, seen) = mocked([Kind::of::<Deployment>()], answers);
    let patch = Patch::Strategic(json!({"status": {"replicas": 2}}));
    ops.patch(&typed::<Deployment>(app("5")), &patch).subresource("status").await.unwrap();
    assert_eq!(seen.requests(), [format!("PATCH {APP}/status"), format!("GET {APP}"), format!("PATCH {APP}/status")]);
    let rebased = json!([
        {"op": "replace", "path": "/status/replicas", "value": 2},
        {"op": "add", "path": "/metadata/resourceVersion", "value": "6"},
    ]);
    assert_eq!(seen.last_body(), rebased);
}

#[tokio::test]
async fn a_schema_lets_a_rebase_tell_the_elements_of_a_list_apart() {
    let gadget = |version: &str, parts: Value| {
        let metadata = json!({"name": "g", "uid": "u", "resourceVersion": version});
        json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": metadata, "parts": parts})
    };
    let read: DynamicObject = typed(gadget("5", json!([{"id": "a", "count": 1}])));
    let latest = gadget("6", json!([{"id": "b"}, {"id": "a", "count": 1}]));
    let patch = Patch::Merge(json!({"parts": [{"id": "a", "count": 2}]}));
    let answers = [refusal(409, "Conflict"), (200, latest.clone()), (200, latest)];
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Gadget"));
    let kind = Kind::dynamic(resource, Scope::Cluster);

    let (ops, _) = mocked([kind.clone()], answers.clone());
    assert!(matches!(ops.patch(&read, &patch).await, Err(OpError::Conflict { .. })));

    let parts = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]});
    let (ops, seen) = mocked([kind.schema(json!({"properties": {"parts": parts}}))], answers);
    ops.patch(&read, &patch).await.unwrap();
    assert_eq!(seen.requests()[2], "PATCH /apis/example.com/v1/gadgets/g");
    assert_eq!(seen.last_body()[0], json!({"op": "replace", "path": "/parts/1/count", "value": 2}));
}

#[tokio::test]
async fn an_object_with_no_namespace_is_deleted() {
    let namespace = json!({"metadata": {"name": "shop", "uid": "u"}});
    let (ops, seen) = mocked([Kind::of::<ConfigMap>(), Kind::of::<Namespace>()], [(200, namespace.clone())]);
    assert!(ops.delete(&typed::<Namespace>(namespace), PropagationPolicy::Background).await.unwrap());
    assert_eq!(seen.requests(), ["DELETE /api/v1/namespaces/shop"]);
    assert_eq!(seen.last_body()["preconditions"]["uid"], "u");
}

#[tokio::test]
async fn a_finalizer_is_added_and_removed() {
    let mut held = app("6");
    held["metadata"]["finalizers"] = json!(["example.com/a"]);
    let (ops, seen) = mocked([Kind::of::<Deployment>()], [(200, held.clone()), (200, app("7"))]);
    assert!(ops.add_finalizer(&app("5"), "example.com/a").await.unwrap());
    ops.remove_finalizer(&held, "example.com/a").await.unwrap();
    assert_eq!(seen.requests(), [format!("PATCH {APP}"), format!("PATCH {APP}")]);
    assert_eq!(seen.last_body(), json!({"metadata": {"finalizers": [], "resourceVersion": "6"}}));
}

#[tokio::test]
async fn an_object_is_scaled() {
    let scale = |replicas: i32| {
        let spec = json!({"replicas": replicas});
        (200, json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": app("5")["metadata"], "spec": spec}))
    };
    let (ops, seen) = mocked([Kind::of::<Deployment>()], [scale(1), scale(3)]);
    assert_eq!(ops.set_replicas(&typed::<Deployment>(app("5")).object_ref(&()), 3).await.unwrap().replicas, 3);
    assert_eq!(seen.requests(), [format!("GET {APP}/scale"), format!("PATCH {APP}/scale")]);
}

#[tokio::test]
async fn a_kind_that_is_not_named_is_refused_with_no_request() {
    let (ops, seen) = mocked([Kind::of::<ConfigMap>()], []);
    let secret: Secret = typed(json!({"metadata": app("5")["metadata"]}));
    for (object, kind) in [(json!(secret), "Secret"), (app("5"), "Deployment")] {
        let refused = ops.delete(&object, PropagationPolicy::Background).await;
        assert!(matches!(refused, Err(OpError::Unsupported(why)) if why.contains(kind)));
    }
    assert_eq!(seen.requests(), [""; 0]);
}

#[test]
fn a_cache_of_plain_objects_answers_as_a_recorded_one_does() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "uid": "u"});
    let map = |namespace: &str, name: &str, color: &str| {
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": {"color": color}, "ownerReferences": [owner]});
        json!({"metadata": metadata, "data": {"color": color}})
    };
    let maps = [map("shop", "b", "red"), map("shop", "a", "red"), map("shop", "a", "blue"), map("bank", "c", "red")];
    let names = |found: Result<Vec<Arc<ConfigMap>>, CacheError>| {
        String::from_iter(found.unwrap().iter().map(|it| it.name_any()))
    };

    let cache = Cache::<ConfigMap>::from_objects(&maps).unwrap();
    assert_eq!(cache.get(&ObjectRef::new("a").within("shop")).unwrap().unwrap().labels()["color"], "blue");
    assert_eq!(cache.get(&ObjectRef::new("a").within("bank")).unwrap(), None);
    assert_eq!([names(cache.state()), names(cache.in_namespace("shop"))], ["cab", "ab"]);
    assert_eq!(names(cache.select(None, &Selector::from_iter([("color", "red")]))), "cb");
    assert_eq!(names(cache.owned_by(&typed::<Deployment>(app("1")))), "ab");

    let index = Index::from_objects(&maps, |map: &ConfigMap| [map.data.as_ref().unwrap()["color"].clone()]).unwrap();
    assert_eq!((names(index.get("red")), index.refs("blue")), ("cb".into(), vec![ObjectRef::new("a").within("shop")]));

    let nameless = Cache::<ConfigMap>::from_objects([ConfigMap::default()]).unwrap_err();
    assert_eq!(nameless.to_string(), "ConfigMap number 1 has no name, or malformed metadata");
    let namespaces = Cache::<Namespace>::from_objects([json!({"metadata": {"name": "shop"}})]).unwrap();
    assert!(namespaces.get(&ObjectRef::new("shop")).unwrap().is_some());
}
