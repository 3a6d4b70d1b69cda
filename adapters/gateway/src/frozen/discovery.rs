//! What the recorded cluster serves, from its feeds.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};
use warmlog_apimachinery::documents::{group_path, resource_list};

use super::{Frozen, Refusal};

pub(super) fn answer(frozen: &Frozen, path: &str) -> Result<Response, Refusal> {
    let path = path.trim_end_matches('/');
    let document = match path {
        "/healthz" | "/livez" | "/readyz" => return Ok("ok".into_response()),
        "/version" => Some(version(frozen)),
        "/api" => Some(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})),
        "/apis" => Some(
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": Vec::from_iter(groups(frozen).into_values())}),
        ),
        _ => path.strip_prefix("/apis/").and_then(|group| groups(frozen).remove(group)).or_else(|| {
            let in_it =
                frozen.resources.iter().filter(|resource| group_path(&resource.group, &resource.version) == path);
            resource_list(&Vec::from_iter(in_it), |resource| frozen.overview.categories(resource))
        }),
    };
    Ok(Json(document.ok_or_else(|| (StatusCode::NOT_FOUND, format!("{path} is not in the recording")))?)
        .into_response())
}

fn version(frozen: &Frozen) -> Value {
    let release = frozen
        .overview
        .cache()
        .tables()
        .filter_map(|(_, table)| table.schema())
        .map(|schema| schema.server.as_str())
        .last();
    let release = release.filter(|release| !release.is_empty()).unwrap_or("v1.0.0");
    let mut numbers = release.trim_start_matches('v').split('.');
    let mut version = json!({"major": numbers.next(), "minor": numbers.next(), "gitVersion": release});
    for unknown in ["gitCommit", "gitTreeState", "buildDate", "goVersion", "compiler", "platform"] {
        version[unknown] = "".into();
    }
    version
}

fn groups(frozen: &Frozen) -> BTreeMap<&str, Value> {
    let mut versions = BTreeMap::<&str, Vec<Value>>::new();
    for resource in frozen.resources.iter().filter(|resource| !resource.group.is_empty()) {
        let known = versions.entry(&resource.group).or_default();
        let version = json!({"groupVersion": resource.api_version(), "version": resource.version});
        known.extend((!known.contains(&version)).then_some(version));
    }
    let group = |(name, versions): (_, Vec<Value>)| {
        (
            name,
            json!({"kind": "APIGroup", "apiVersion": "v1", "name": name, "preferredVersion": versions[0], "versions": versions}),
        )
    };
    versions.into_iter().map(group).collect()
}
