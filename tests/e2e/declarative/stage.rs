//! Widgets whose specs dictate what the hook answers about them.

use std::fs;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};
use warmlog_harness::{Proxy, Responder, Run, eventually, until};

use crate::scene::Scene;

pub struct Stage {
    pub scene: Scene,
    pub hook: Responder,
    pub proxy: Proxy,
    pub manifest: Value,
}

/// The answer is the field of the spec that is named as the hook. A string is sent as it is.
fn obey(path: &str, call: &Value) -> Response {
    let spec = &call.get("parent").unwrap_or(&call["object"])["spec"];
    let body = match &spec[&path[1..]] {
        Value::Null => "{}".into(),
        Value::String(text) => text.clone(),
        answer => answer.to_string(),
    };
    let code = StatusCode::from_u16(spec["code"].as_u64().unwrap_or(200) as u16).unwrap();
    (code, [("retry-after", spec["retryAfter"].as_str().unwrap_or("none").to_owned())], body).into_response()
}

pub fn map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn children(api_version: &str, resource: &str, method: &str) -> Value {
    json!({"apiVersion": api_version, "resource": resource, "updateStrategy": {"method": method}})
}

impl Stage {
    /// A CompositeController `demo` of ConfigMaps, with a generated selector and a sync hook.
    pub async fn new(namespace: &'static str) -> Self {
        let (scene, _) = Scene::shared(namespace).await;
        scene.api.install_widgets_with_status(&format!("{namespace}.example.com"), "Namespaced").await;
        Self::of(scene).await
    }

    /// The same, for Widgets that are installed.
    pub async fn of(mut scene: Scene) -> Self {
        let spec = json!({
            "generateSelector": true,
            "parentResource": {"apiVersion": format!("{}.example.com/v1", scene.namespace), "resource": "widgets"},
            "childResources": [children("v1", "configmaps", "InPlace")],
        });
        let manifest = json!({
            "apiVersion": "metacontroller.k8s.io/v1alpha1", "kind": "CompositeController",
            "metadata": {"name": "demo"}, "spec": spec,
        });
        let mut stage = Self { proxy: scene.proxy().await, scene, hook: Responder::start(obey).await, manifest };
        stage.add_hook("sync", "v1");
        stage
    }

    pub fn add_hook(&mut self, name: &str, version: &str) {
        let url = format!("{}/{name}", self.hook.url);
        self.manifest["spec"]["hooks"][name] = json!({"version": version, "webhook": {"url": url}});
    }

    /// Writes the manifest, and gives the flags that use it.
    pub fn flags(&self) -> String {
        fs::write(self.scene.warmlog.path("controller.json"), self.manifest.to_string()).unwrap();
        format!("-n {} --controller controller.json --revision 1 --backoff 1h..1h", self.scene.namespace)
    }

    pub async fn run(&self) -> Run {
        self.scene.warmlog.run(&self.flags()).await
    }

    /// The URL of a Widget, or with no name of them all.
    pub fn url(&self, name: &str) -> String {
        let namespace = self.scene.namespace;
        format!("/apis/{namespace}.example.com/v1/namespaces/{namespace}/widgets/{name}")
    }

    pub async fn create(&self, name: &str, spec: Value) -> Value {
        self.create_with(json!({"name": name}), spec).await
    }

    pub async fn create_with(&self, metadata: Value, spec: Value) -> Value {
        let version = format!("{}.example.com/v1", self.scene.namespace);
        let widget = json!({"apiVersion": version, "kind": "Widget", "metadata": metadata, "spec": spec});
        self.scene.api.create(&self.url(""), widget).await
    }

    /// Changes what the sync hook answers, and waits until that has been carried out.
    pub async fn answer(&self, name: &str, answer: Value) -> Value {
        self.scene.api.patch(&self.url(name), json!({"spec": {"sync": answer.to_string()}})).await;
        self.synced(name).await
    }

    /// Waits until a Widget's status is of its generation, and no work is left.
    pub async fn synced(&self, name: &str) -> Value {
        let is_current = |widget: &Value| widget["status"]["observedGeneration"] == widget["metadata"]["generation"];
        let widget =
            eventually("the status", async || Some(self.scene.api.get(&self.url(name)).await).filter(is_current)).await;
        self.scene.warmlog.settle().await;
        widget
    }

    /// Null if there is none.
    pub async fn child(&self, path: &str) -> Value {
        self.scene.api.find(&self.scene.url(path)).await
    }

    pub async fn until_child(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(path, async || Some(self.child(path).await).filter(&holds)).await
    }

    /// Waits for a key to fail, and gives its entry in the queue.
    pub async fn failure(&self, name: &str) -> Value {
        eventually(&format!("{name} to fail"), async || {
            let mut queue = self.scene.warmlog.items("queue").await.into_iter();
            queue.find(|key| key["name"] == name && key["lastError"].is_string() && key["state"] != "running")
        })
        .await
    }

    /// Runs every key, and gives the writes that this takes.
    pub async fn writes_of_a_sweep(&self, keys: usize) -> Vec<String> {
        self.scene.warmlog.settle().await;
        self.proxy.take_writes();
        self.hook.take("/sync");
        self.scene.warmlog.text("trigger demo").await;
        let mut calls = 0;
        until("the sweep", async || {
            calls += self.hook.take("/sync").len();
            calls >= keys
        })
        .await;
        self.scene.warmlog.settle().await;
        self.proxy.take_writes()
    }
}
