//! What the tests of the library share.

use std::sync::{Arc, Mutex};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Config, CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use warmlog::{Builder, Feed, Manager, Object, Running};
use warmlog_harness::{eventually, until};

use crate::scene::Scene;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "library.example.com", version = "v1", kind = "Gadget", namespaced)]
pub struct GadgetSpec {
    pub size: u8,
}

/// What users' closures have noted.
pub struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Notes<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Notes<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, note: T) {
        self.0.lock().unwrap().push(note);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    /// Waits for the oldest note, and takes it.
    pub async fn next(&self) -> T {
        eventually("a note", async || {
            Some(self.0.lock().unwrap()).filter(|notes| !notes.is_empty()).map(|mut notes| notes.remove(0))
        })
        .await
    }
}

impl Scene {
    pub async fn builder(&self) -> Builder {
        let kubeconfig = Kubeconfig::read_from(&self.warmlog.kubeconfig).unwrap();
        Manager::builder(self.warmlog.store())
            .config(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap())
    }

    pub async fn manager(&self) -> Manager {
        self.builder().await.build().await.unwrap()
    }

    /// The objects of this test's namespace.
    pub fn feed<K: Object<DynamicType = ()>>(&self) -> Feed<K> {
        Feed::all().namespace(self.namespace)
    }

    /// Starts a manager, and waits until it has done all that was due.
    pub async fn start(&self, manager: Manager) -> Running {
        let running = manager.start().await.unwrap();
        running.ready().await.unwrap();
        self.warmlog.settle().await;
        running
    }

    pub async fn create_map(&self, name: &str, data: Value) -> Value {
        self.api.create(&self.url("configmaps"), json!({"metadata": {"name": name}, "data": data})).await
    }

    /// The server takes any fields in a Gadget's spec, the Rust type only some. `spec.parts` has keys.
    pub async fn create_gadget(&self, name: &str, spec: Value) -> Value {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let install = async || {
            let mut definition = json!(Gadget::crd());
            let part = json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "count": {"type": "integer"}}});
            let parts = json!({"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]});
            definition["spec"]["versions"][0] = warmlog_harness::Api::widget_version(json!({"parts": parts}));
            self.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
            self.api.wait_for_group("library.example.com").await;
            until("the schema", async || self.api.try_text("/openapi/v3/apis/library.example.com/v1").await.is_some())
                .await;
        };
        INSTALLED.get_or_init(install).await;
        let gadget =
            json!({"apiVersion": "library.example.com/v1", "kind": "Gadget", "metadata": {"name": name}, "spec": spec});
        self.api.create(&self.url("gadgets"), gadget).await
    }

    /// Waits until `warmlog queue` has this key in this state.
    pub async fn queued(&self, name: &str, state: &str) -> Value {
        let is_it = |key: &Value| key["name"] == name && key["state"] == state;
        eventually(&format!("{name} to be {state}"), async || self.warmlog.items("queue").await.into_iter().find(is_it))
            .await
    }
}

pub fn typed<K: serde::de::DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}
