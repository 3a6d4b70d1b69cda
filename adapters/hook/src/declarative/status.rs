//! Writing a parent's status, unless the server would store what it has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use warmlog_apimachinery::documents::group_path;
use warmlog_apimachinery::patch::schema::{Document, GroupVersionKind};
use warmlog_store::record::Resource;

use super::api::{Api, Refusal, url_of};
use super::manifest::Flavor;
use super::parent::Parent;

/// A CRD can gain a field at any time, and an older schema would have it left out.
const MAX_AGE: Duration = Duration::from_secs(5);

/// For the parents of one resource.
#[derive(Default)]
pub(super) struct StatusWriter(Mutex<Option<(Instant, Arc<Served>)>>);

struct Served {
    has_subresource: bool,
    /// Empty if the server does not publish it.
    schemas: Document,
}

impl StatusWriter {
    /// Gives the parent as written, if it had to be.
    pub(super) async fn write(
        &self,
        status: &Map<String, Value>,
        parent: &Parent<'_>,
        api: &Api,
    ) -> Result<Option<Value>, Refusal> {
        let is_composite = parent.manifest.flavor != Flavor::Decorator;
        let at_generation = |ahead: i64| {
            let generation = parent.envelope().generation.filter(|_| is_composite);
            let mut status = status.clone();
            status.extend(generation.map(|it| ("observedGeneration".into(), it.saturating_add(ahead).into())));
            Value::Object(status)
        };
        let is_stored = |status: &Value| match &parent.json["status"] {
            Value::Null => *status == json!({}),
            stored => are_equal(stored, status),
        };
        let mut wanted = at_generation(0);
        if is_stored(&wanted) {
            return Ok(None);
        }
        let resource = &parent.cached.feed.resource;
        let served = self.served(resource, api).await?;
        let [group, version, kind] = [&resource.group, &resource.version, &resource.kind].map(ToString::to_string);
        let schema = served.schemas.root(&GroupVersionKind { group, version, kind });
        schema.field("status").as_stored(&mut wanted);
        if is_stored(&wanted) || schema.prunes("status") {
            return Ok(None);
        }
        // With no subresource, this write itself raises the generation.
        let (suffix, status) =
            if served.has_subresource { ("/status", at_generation(0)) } else { ("", at_generation(1)) };
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": parent.envelope().version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        api.patch(&format!("{}{suffix}", url_of(parent.cached)), &patch).await.map(Some)
    }

    async fn served(&self, resource: &Resource, api: &Api) -> Result<Arc<Served>, Refusal> {
        let mut known = self.0.lock().await;
        if let Some((_, served)) = known.as_ref().filter(|(read, _)| read.elapsed() < MAX_AGE) {
            return Ok(served.clone());
        }
        let path = group_path(&resource.group, &resource.version);
        let listed = api.get_unrecorded(&path).await?;
        let name = format!("{}/status", resource.plural);
        let has_subresource = listed["resources"].as_array().into_iter().flatten().any(|entry| entry["name"] == name);
        let schemas = api.get_unrecorded(&format!("/openapi/v3{path}")).await.ok();
        let schemas = schemas.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default();
        Ok(known.insert((Instant::now(), Arc::new(Served { has_subresource, schemas }))).1.clone())
    }
}

/// The server stores 1.0 as 1.
fn are_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| are_equal(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(name, one)| other.get(name).is_some_and(|other| are_equal(one, other)))
        }
        _ => one == other,
    }
}
