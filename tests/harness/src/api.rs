//! Plain requests to the API server, as an administrator.

use std::path::Path;

use http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::until;

#[derive(Clone)]
pub struct Api {
    pub client: Client,
}

impl Api {
    pub async fn new(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        // As kube is with its default features.
        config.disable_compression = true;
        Self { client: config.try_into().unwrap() }
    }

    pub async fn try_text(&self, path: &str) -> Option<String> {
        self.client.request_text(Request::get(path).body(Vec::new()).unwrap()).await.ok()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null).await
    }

    /// Null if it cannot be read.
    pub async fn find(&self, path: &str) -> Value {
        self.try_text(path).await.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
    }

    pub async fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.send("POST", path, &object).await
    }

    /// A merge patch.
    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.send("PATCH", path, &patch).await
    }

    /// A forced server-side apply.
    pub async fn apply(&self, path: &str, manager: &str, object: Value) -> kube::Result<Value> {
        self.try_send("PATCH", &format!("{path}?fieldManager={manager}&force=true"), &object).await
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", path, &json!({"gracePeriodSeconds": 0})).await;
    }

    pub async fn create_namespace(&self, name: &str) {
        self.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
    }

    /// Installs `widgets.<group>` in v1, with any fields in its spec, and waits until it is served.
    pub async fn install_widgets(&self, group: &str, scope: &str) {
        self.install_widgets_as(group, scope, Self::widget_version(json!({}))).await;
    }

    /// The same, with a status subresource of any fields.
    pub async fn install_widgets_with_status(&self, group: &str, scope: &str) {
        let mut version = Self::widget_version(json!({}));
        let fields = &mut version["schema"]["openAPIV3Schema"]["properties"];
        fields["status"] = fields["spec"].clone();
        version["subresources"] = json!({"status": {}});
        self.install_widgets_as(group, scope, version).await;
    }

    pub async fn install_widgets_as(&self, group: &str, scope: &str, version: Value) {
        let names = json!({"plural": "widgets", "kind": "Widget", "shortNames": ["wd"]});
        let spec = json!({"group": group, "scope": scope, "names": names, "versions": [version]});
        let definition = json!({"metadata": {"name": format!("widgets.{group}")}, "spec": spec});
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        self.wait_for_group(group).await;
    }

    pub async fn wait_for_group(&self, group: &str) {
        until("the CRD to be served", async || {
            let groups = self.client.list_api_groups_aggregated().await.unwrap();
            let listed = serde_json::to_string(&groups).unwrap().contains(&format!("\"{group}\""));
            listed && self.try_text(&format!("/apis/{group}/v1")).await.is_some()
        })
        .await;
    }

    pub fn widget_version(spec_properties: Value) -> Value {
        let spec =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": spec_properties});
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}})
    }

    async fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        self.try_send(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    async fn try_send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let content_type = match method {
            "PATCH" if path.ends_with("&force=true") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            Request::builder().method(method).uri(path).header("content-type", content_type).body(body).unwrap();
        self.client.request(request).await
    }
}
