//! What an API server says about itself and about errors, for answering in its place.

use http::StatusCode;
use serde_json::{Value, json};
use warmlog_store::record::Resource;

const ALL: [&str; 10] = [
    "pods",
    "services",
    "replicationcontrollers",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "daemonsets.apps",
    "jobs.batch",
    "cronjobs.batch",
    "horizontalpodautoscalers.autoscaling",
];

const API_EXTENSIONS: [&str; 3] = ["apiextensions.k8s.io", "apiregistration.k8s.io", "admissionregistration.k8s.io"];

/// `definition` is the resource's CustomResourceDefinition, or null.
pub fn categories(resource: &Resource, definition: &Value) -> Vec<String> {
    let built_in = [
        ALL.contains(&resource.to_string().as_str()).then_some("all"),
        API_EXTENSIONS.contains(&resource.group.as_str()).then_some("api-extensions"),
    ];
    let custom = definition["spec"]["names"]["categories"].as_array().into_iter().flatten().map(Value::as_str);
    built_in.into_iter().chain(custom).flatten().map(String::from).collect()
}

pub fn group_path(group: &str, version: &str) -> String {
    if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") }
}

/// Where the server keeps the CustomResourceDefinition of a resource, and so where a store keeps its copy.
pub fn definition_path(resource: &Resource) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{resource}")
}

pub fn status(code: StatusCode, message: &str) -> Value {
    let reason = match code {
        StatusCode::GONE => "Expired".into(),
        StatusCode::UNPROCESSABLE_ENTITY => "Invalid".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code.as_u16(),
    })
}

/// The discovery document of one group version, unless it has no resources.
pub fn resource_list(resources: &[&Resource], categories: impl Fn(&Resource) -> Vec<String>) -> Option<Value> {
    let mut entries = Vec::<Value>::new();
    for resource in resources {
        let entry = json!({
            "name": resource.plural, "singularName": resource.singular, "kind": resource.kind, "namespaced": resource.namespaced,
            "shortNames": resource.short_names, "categories": categories(resource),
            "verbs": ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
        });
        if entries.iter().all(|known| known["name"] != entry["name"]) {
            entries.push(entry);
        }
    }
    Some(
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": resources.first()?.api_version(), "resources": entries}),
    )
}
