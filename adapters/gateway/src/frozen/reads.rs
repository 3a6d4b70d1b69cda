//! Gets, lists and watches of a cluster in which nothing changes.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, WARNING};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog_apimachinery::fields::selectable;
use warmlog_apimachinery::form::{JSON, PARTIAL};
use warmlog_apimachinery::table::Layout;
use warmlog_apimachinery::{ApiPath, FieldSelector, Selector};
use warmlog_store::Key;
use warmlog_store::record::{FeedSpec, Resource};

use super::cluster::Item;
use super::{Frozen, Refusal};
use crate::protocol::encode::Encoder;
use crate::protocol::{ListOptions, Token, Verb, accept, deadline};

enum Shape {
    Whole,
    Metadata,
    Table(Table),
}

struct Table {
    layout: Layout,
    /// Ages are counted up to the moment that is served.
    now: Timestamp,
    include_object: String,
}

fn bad(message: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, message.to_string())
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
    let query = head.uri.query().unwrap_or_default();
    let include_object = query.split('&').find_map(|pair| pair.strip_prefix("includeObject=")).unwrap_or_default();
    let shape = Shape::asked(head, || Table {
        layout: frozen.overview.layout(resource),
        now: frozen.overview.time(),
        include_object: include_object.into(),
    })?;
    let mut response = if let Some(name) = path.name {
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        let item = frozen
            .item(resource, &Key::new(path.namespace, &name))
            .ok_or_else(|| not_found(format!("{resource} {name:?} not found")))?;
        ([(CONTENT_TYPE, JSON)], shape.alone(&item)).into_response()
    } else {
        let options = ListOptions::parse(query).map_err(bad)?;
        let mut items = select(frozen, resource, path.namespace, &options)?;
        let body = match options.verb {
            Verb::List { limit, .. } => list(frozen, resource, path.namespace, items, shape, limit),
            Verb::NextPage { token, limit } => {
                let last = token.last_key(path.namespace);
                items.retain(|(key, _)| *key > last);
                list(frozen, resource, path.namespace, items, shape, limit)
            }
            Verb::StreamingList { bookmarks, .. } => {
                let end = (bookmarks && options.names_initial_events && !matches!(shape, Shape::Table(_)))
                    .then(|| initial_events_end(frozen, resource, &shape));
                watch(items, shape, end, options.timeout)
            }
            Verb::Watch { .. } => watch(Vec::new(), shape, None, options.timeout),
        };
        ([(CONTENT_TYPE, JSON)], body).into_response()
    };
    let warning = frozen
        .partial_warning(resource, path.namespace)
        .and_then(|text| HeaderValue::try_from(format!("299 - {text:?}")).ok());
    response.headers_mut().extend(warning.map(|warning| (WARNING, warning)));
    Ok(response)
}

fn select(
    frozen: &Frozen,
    resource: &Resource,
    namespace: Option<&str>,
    options: &ListOptions,
) -> Result<Vec<(Key, Item)>, Refusal> {
    let labels: Selector = options.labels.parse().map_err(|error| bad(format!("bad label selector: {error}")))?;
    let fields: FieldSelector = options.fields.parse().map_err(|error| bad(format!("bad field selector: {error}")))?;
    fields.paths().try_for_each(|field| check_selectable(frozen, resource, field))?;
    let fields = fields.for_resource(resource);
    let is_selected = |(key, item): &(Key, Item)| {
        let identity = || json!({"metadata": {"name": key.name(), "namespace": key.namespace()}});
        fields.matches(&if fields.paths().all(|path| path.starts_with("metadata.")) { identity() } else { item.json() })
    };
    Ok(frozen.items(resource, namespace, &labels).into_iter().filter(is_selected).collect())
}

fn check_selectable(frozen: &Frozen, resource: &Resource, field: &str) -> Result<(), Refusal> {
    if ["metadata.name", "metadata.namespace"].contains(&field) {
        return Ok(());
    }
    if frozen.tables(resource).any(|table| table.spec().sensitive)
        || frozen.tables(resource).map(|table| table.spec().metadata_only).min() == Some(true)
    {
        return Err(bad(format!(
            "the field selector {field} cannot be evaluated, because of {resource} only metadata is recorded"
        )));
    }
    let built_in = selectable(resource).map(|(field, _)| field);
    let definition = frozen.overview.served_version(resource);
    let custom = definition["selectableFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry["jsonPath"].as_str()?.strip_prefix('.'));
    let is_known = custom.chain(built_in.map(|it| it as &str)).any(|known| known == field);
    is_known.then_some(()).ok_or_else(|| bad(format!("field label not supported: {field}")))
}

fn list(
    frozen: &Frozen,
    resource: &Resource,
    namespace: Option<&str>,
    mut items: Vec<(Key, Item)>,
    shape: Shape,
    limit: Option<NonZeroUsize>,
) -> Body {
    let mut metadata = json!({"resourceVersion": frozen.version.to_string()});
    if let Some(limit) = limit.map(NonZeroUsize::get).filter(|limit| *limit < items.len()) {
        items.truncate(limit);
        metadata["continue"] = Token::after(&items[limit - 1].0, frozen.version, namespace).encode().into();
    }
    let (mut head, member) = match &shape {
        Shape::Whole => {
            (json!({"kind": format!("{}List", resource.kind), "apiVersion": resource.api_version()}), "items")
        }
        Shape::Metadata => (json!({"kind": format!("{PARTIAL}List"), "apiVersion": "meta.k8s.io/v1"}), "items"),
        Shape::Table(table) => (table.head(), "rows"),
    };
    head["metadata"] = metadata;
    let head = format!("{}[", up_to(&head, member));
    let members = items
        .into_iter()
        .enumerate()
        .map(move |(index, (_, item))| format!("{}{}", if index == 0 { "" } else { "," }, shape.member(&item)));
    Body::from_stream(stream::iter([head].into_iter().chain(members).chain(["]}\n".into()]).map(Ok::<_, Infallible>)))
}

fn watch(items: Vec<(Key, Item)>, shape: Shape, end: Option<Vec<u8>>, timeout: Option<Duration>) -> Body {
    let added = |object| format!("{}{object}}}\n", up_to(&json!({"type": "ADDED"}), "object")).into_bytes();
    let events = items.into_iter().map(move |(_, item)| added(shape.alone(&item))).chain(end);
    let silence = stream::once(tokio::time::sleep_until(deadline(timeout))).filter_map(async |()| None);
    Body::from_stream(stream::iter(events.map(Ok::<_, Infallible>)).chain(silence))
}

fn initial_events_end(frozen: &Frozen, resource: &Resource, shape: &Shape) -> Vec<u8> {
    let metadata_only = matches!(shape, Shape::Metadata);
    let spec = FeedSpec { resource: resource.clone(), metadata_only, ..FeedSpec::default() };
    let mut event = Vec::new();
    Encoder::new(&spec, "").bookmark(frozen.version, true, &mut event);
    event
}

impl Shape {
    /// Everything is answered in JSON, which clients that prefer protobuf take too.
    fn asked(head: &Parts, table: impl FnOnce() -> Table) -> Result<Self, Refusal> {
        let ranges = accept::ranges(&head.headers).unwrap_or_default();
        let json = ranges.into_iter().find(|range| range.covers(JSON));
        match json.map(|range| range.parameters.get("as").copied()) {
            Some(Some("Table")) => Ok(Self::Table(table())),
            Some(Some(kind)) if kind.starts_with(PARTIAL) => Ok(Self::Metadata),
            Some(_) => Ok(Self::Whole),
            None => Err((StatusCode::NOT_ACCEPTABLE, format!("a recording is served only as {JSON}"))),
        }
    }

    fn member(&self, item: &Item) -> String {
        match self {
            Self::Whole => item.text(),
            Self::Metadata => {
                json!({"kind": PARTIAL, "apiVersion": "meta.k8s.io/v1", "metadata": item.json()["metadata"]})
                    .to_string()
            }
            Self::Table(Table { layout, now, include_object }) => {
                let object = match include_object.as_str() {
                    "Object" => Self::Whole.member(item),
                    "None" => "null".into(),
                    _ => Self::Metadata.member(item),
                };
                format!("{}{object}}}", up_to(&json!({"cells": layout.cells(&item.json(), *now)}), "object"))
            }
        }
    }

    fn alone(&self, item: &Item) -> String {
        let Self::Table(table) = self else { return self.member(item) };
        let mut head = table.head();
        head["metadata"] = json!({"resourceVersion": item.json()["metadata"]["resourceVersion"]});
        format!("{}[{}]}}", up_to(&head, "rows"), self.member(item))
    }
}

impl Table {
    fn head(&self) -> Value {
        json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1", "columnDefinitions": self.layout.columns})
    }
}

/// An object's text, left open for the value of one more field.
fn up_to(object: &Value, field: &str) -> String {
    let mut text = object.to_string();
    text.pop();
    format!(r#"{text},"{field}":"#)
}
