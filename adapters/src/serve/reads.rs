//! Gets, lists and watches of a cluster in which nothing changes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use warmlog_engine::{ApiPath, FieldSelector, Key, Selector};
use warmlog_store::record::Resource;

use super::frozen::Item;
use super::table::Layout;
use super::{Frozen, Refusal};
use crate::cluster::{JSON, PARTIAL};
use crate::gateway::deadline;

/// The fields that the API server can select on, besides the name and the namespace. `a>b` is one that stands for another.
const SELECTABLE: [(&str, &str); 11] = [
    (
        "pods",
        "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork status.phase status.podIP status.nominatedNodeName",
    ),
    (
        "events",
        "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath reason reportingComponent type source>source.component",
    ),
    (
        "events.events.k8s.io",
        "regarding.kind regarding.namespace regarding.name regarding.uid regarding.apiVersion regarding.resourceVersion regarding.fieldPath reason reportingController type",
    ),
    ("secrets", "type"),
    ("services", "spec.clusterIP spec.type"),
    ("namespaces", "status.phase"),
    ("nodes", "spec.unschedulable"),
    ("replicationcontrollers", "status.replicas"),
    ("replicasets.apps", "status.replicas"),
    ("jobs.batch", "status.successful>status.succeeded"),
    ("certificatesigningrequests.certificates.k8s.io", "spec.signerName"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameters {
    watch: String,
    label_selector: String,
    field_selector: String,
    resource_version: String,
    send_initial_events: String,
    allow_watch_bookmarks: String,
    timeout_seconds: u32,
    limit: usize,
    #[serde(rename = "continue")]
    token: String,
    include_object: String,
}

/// What each object is turned into.
enum Shape {
    Whole,
    Metadata,
    Table(Layout),
}

fn bad(message: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, message.to_string())
}

fn is_set(flag: &str) -> bool {
    !["", "0", "false"].contains(&flag.to_ascii_lowercase().as_str())
}

pub(super) fn answer(frozen: &Frozen, path: &ApiPath<'_>, head: &Parts) -> Result<Response, Refusal> {
    let not_found = |message| (StatusCode::NOT_FOUND, message);
    let is_it = |resource: &&Resource| {
        path.is(resource) && path.version == resource.version && (resource.namespaced || path.namespace.is_none())
    };
    let resource = frozen
        .resources
        .iter()
        .find(is_it)
        .filter(|_| path.subresource.is_none_or(|subresource| subresource == "status"));
    let resource = resource.ok_or_else(|| not_found(format!("{} is not in the recording", head.uri.path())))?;
    let parameters: Parameters = serde_urlencoded::from_str(head.uri.query().unwrap_or_default()).map_err(bad)?;
    let shape = Shape::asked(head, || Layout::new(frozen, resource, &parameters.include_object))?;

    let mut response = if let Some(name) = path.name {
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        let item = frozen
            .item(resource, &Key::new(path.namespace, &name))
            .ok_or_else(|| not_found(format!("{resource} {name:?} not found")))?;
        axum::Json(shape.alone(item.json())).into_response()
    } else {
        let items = select(frozen, resource, path.namespace, &parameters)?;
        let body = if is_set(&parameters.watch) {
            watch(frozen, resource, items, shape, &parameters)
        } else {
            list(frozen, resource, items, shape, &parameters)
        };
        ([(CONTENT_TYPE, JSON)], body).into_response()
    };
    let warning = frozen
        .shortfall(resource, path.namespace)
        .and_then(|text| HeaderValue::try_from(format!("299 - {text:?}")).ok());
    response.headers_mut().extend(warning.map(|warning| (WARNING, warning)));
    Ok(response)
}

fn select(
    frozen: &Frozen,
    resource: &Resource,
    namespace: Option<&str>,
    parameters: &Parameters,
) -> Result<Vec<(Key, Item)>, Refusal> {
    let labels: Selector =
        parameters.label_selector.parse().map_err(|error| bad(format!("bad label selector: {error}")))?;
    let fields: FieldSelector =
        parameters.field_selector.parse().map_err(|error| bad(format!("bad field selector: {error}")))?;
    let fields = fields.try_map_paths(|path| selectable(frozen, resource, path))?;
    let is_selected = |(key, item): &(Key, Item)| {
        let identity = || json!({"metadata": {"name": key.name(), "namespace": key.namespace()}});
        fields.matches(&if fields.paths().all(|path| path.starts_with("metadata.")) { identity() } else { item.json() })
    };
    let is_unsent = |(key, _): &(Key, Item)| parameters.token.is_empty() || key.to_string() > parameters.token;
    Ok(frozen.items(resource, namespace, &labels).into_iter().filter(is_unsent).filter(is_selected).collect())
}

/// The path in the object that a selector's field means.
fn selectable(frozen: &Frozen, resource: &Resource, field: &str) -> Result<String, Refusal> {
    if ["metadata.name", "metadata.namespace"].contains(&field) {
        return Ok(field.into());
    }
    if frozen.tables(resource).any(|table| table.spec().sensitive)
        || frozen.tables(resource).map(|table| table.spec().metadata_only).min() == Some(true)
    {
        return Err(bad(format!(
            "the field selector {field} cannot be evaluated, because of {resource} only metadata is recorded"
        )));
    }
    let built_in =
        SELECTABLE.iter().filter(|(name, _)| *name == resource.to_string()).flat_map(|(_, fields)| fields.split(' '));
    let definition = frozen.definition(resource).unwrap_or_default();
    let custom = definition["selectableFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry["jsonPath"].as_str()?.strip_prefix('.'));
    let mut known = built_in.chain(custom).map(|entry| entry.split_once('>').unwrap_or((entry, entry)));
    known
        .find(|(name, _)| *name == field)
        .map(|(_, path)| path.into())
        .ok_or_else(|| bad(format!("field label not supported: {field}")))
}

fn list(
    frozen: &Frozen,
    resource: &Resource,
    mut items: Vec<(Key, Item)>,
    shape: Shape,
    parameters: &Parameters,
) -> Body {
    let mut metadata = json!({"resourceVersion": frozen.version.to_string()});
    if (1..items.len()).contains(&parameters.limit) && parameters.resource_version != "0" {
        items.truncate(parameters.limit);
        metadata["continue"] = items[parameters.limit - 1].0.to_string().into();
    }
    let (mut head, member) = match &shape {
        Shape::Whole => {
            (json!({"kind": format!("{}List", resource.kind), "apiVersion": resource.api_version()}), "items")
        }
        Shape::Metadata => (json!({"kind": format!("{PARTIAL}List"), "apiVersion": "meta.k8s.io/v1"}), "items"),
        Shape::Table(layout) => (layout.head(), "rows"),
    };
    head["metadata"] = metadata;
    let mut head = head.to_string();
    head.replace_range(head.len() - 1.., &format!(r#","{member}":["#));
    let members = items
        .into_iter()
        .enumerate()
        .map(move |(index, (_, item))| format!("{}{}", if index == 0 { "" } else { "," }, shape.member(item.json())));
    Body::from_stream(stream::iter([head].into_iter().chain(members).chain(["]}\n".into()]).map(Ok::<_, Infallible>)))
}

fn watch(
    frozen: &Frozen,
    resource: &Resource,
    mut items: Vec<(Key, Item)>,
    shape: Shape,
    parameters: &Parameters,
) -> Body {
    let sends_objects = match parameters.send_initial_events.as_str() {
        "" => ["", "0"].contains(&parameters.resource_version.as_str()),
        flag => is_set(flag),
    };
    items.retain(|_| sends_objects);
    let metadata =
        json!({"resourceVersion": frozen.version.to_string(), "annotations": {"k8s.io/initial-events-end": "true"}});
    let end = json!({"kind": resource.kind, "apiVersion": resource.api_version(), "metadata": metadata});
    let end = (is_set(&parameters.send_initial_events) && is_set(&parameters.allow_watch_bookmarks))
        .then_some(("BOOKMARK", end));
    let (shape, timeout) = (Arc::new(shape), Duration::from_secs(parameters.timeout_seconds.into()));
    let events = items.into_iter().map(|(_, item)| ("ADDED", item.json())).chain(end);
    let lines = events.map(move |(kind, object)| {
        Ok::<_, Infallible>(format!("{}\n", json!({"type": kind, "object": shape.alone(object)})))
    });
    let silence = stream::once(tokio::time::sleep_until(deadline(Some(timeout).filter(|timeout| !timeout.is_zero()))))
        .filter_map(async |()| None);
    Body::from_stream(stream::iter(lines).chain(silence))
}

impl Shape {
    /// Everything is answered in JSON, which clients that prefer protobuf take too.
    fn asked(head: &Parts, layout: impl FnOnce() -> Layout) -> Result<Self, Refusal> {
        let accept = head
            .headers
            .get(ACCEPT)
            .and_then(|accept| accept.to_str().ok())
            .filter(|accept| !accept.is_empty())
            .unwrap_or(JSON);
        let is_json = |entry: &&str| [JSON, "application/*", "*/*"].iter().any(|start| entry.starts_with(start));
        match accept.split(',').map(str::trim).find(is_json) {
            Some(entry) if entry.contains("as=Table") => Ok(Self::Table(layout())),
            Some(entry) if entry.contains(&format!("as={PARTIAL}")) => Ok(Self::Metadata),
            Some(_) => Ok(Self::Whole),
            None => Err((StatusCode::NOT_ACCEPTABLE, format!("a recording is served only as {JSON}"))),
        }
    }

    fn member(&self, mut object: Value) -> Value {
        match self {
            Self::Whole => object,
            Self::Metadata => {
                json!({"kind": PARTIAL, "apiVersion": "meta.k8s.io/v1", "metadata": object["metadata"].take()})
            }
            Self::Table(layout) => layout.row(object),
        }
    }

    fn alone(&self, object: Value) -> Value {
        let Self::Table(layout) = self else { return self.member(object) };
        let mut table = layout.head();
        table["metadata"] = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        table["rows"] = json!([layout.row(object)]);
        table
    }
}
