//! The Website resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A static site, served from the files of a ConfigMap.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Website",
    namespaced,
    shortname = "site",
    status = "WebsiteStatus"
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[0].status"}"#)]
#[kube(printcolumn = r#"{"name": "URL", "type": "string", "jsonPath": ".status.url"}"#)]
#[serde(rename_all = "camelCase")]
pub struct WebsiteSpec {
    /// The ConfigMap, in the same namespace, whose files are served.
    pub content: String,
    /// How many servers run.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// An nginx that listens on port 8080.
    #[serde(default = "nginx")]
    pub image: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WebsiteStatus {
    pub url: String,
    pub replicas: i32,
    /// Selects the servers' pods, for autoscalers.
    pub selector: String,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: String,
}

fn one() -> i32 {
    1
}

fn nginx() -> String {
    "nginxinc/nginx-unprivileged:stable".into()
}
