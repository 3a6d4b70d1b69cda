//! The gateway, beside the API server that it stands in for.

mod clients;
mod differential;
mod faults;
mod feeds;
mod identities;
mod passthrough;
mod setup;
mod sizes;
mod software;
pub mod wire;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use serde_json::{Value, json};
use warmlog_harness::{ControlPlane, Protocol, Raw, Run, free_port};

use crate::scene::Scene;

/// A scene whose warmlog runs a gateway.
pub struct Gate {
    pub scene: Scene,
    /// The API server itself.
    pub server: Raw,
    pub port: u16,
}

impl Deref for Gate {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Gate {
    pub async fn shared(namespace: &'static str) -> (Self, &'static ControlPlane) {
        let plane = crate::scene::shared_plane().await;
        (Self::on(plane, namespace).await, plane)
    }

    pub async fn on(plane: &ControlPlane, namespace: &'static str) -> Self {
        let server = Raw::new(&plane.kubeconfig(), Protocol::Http1).await;
        Self { scene: Scene::on(plane, namespace).await, server, port: free_port() }
    }

    pub fn flags(&self, more: &str) -> String {
        format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig {more}", self.port)
    }

    /// The flags for a run with this config file.
    pub fn configured(&self, config: Value) -> String {
        fs::write(self.warmlog.path("config.yaml"), config.to_string()).unwrap();
        self.flags("--config config.yaml")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.warmlog.path("gateway.kubeconfig")
    }

    /// Starts the gateway, and a client of it.
    pub async fn start(&self) -> (Run, Raw) {
        self.start_with(json!({"gateway": {"tinyFeed": 100}})).await
    }

    pub async fn start_with(&self, config: Value) -> (Run, Raw) {
        (self.warmlog.run(&self.configured(config)).await, self.client(Protocol::Http2).await)
    }

    pub async fn client(&self, protocol: Protocol) -> Raw {
        Raw::new(&self.kubeconfig(), protocol).await
    }

    pub async fn counters(&self) -> Value {
        self.warmlog.json("status").await["gateway"].take()
    }

    /// The names of the feeds' resources.
    pub async fn feeds(&self) -> Vec<String> {
        let status = self.warmlog.json("status").await;
        status["feeds"].as_array().unwrap().iter().map(|feed| feed["resource"].as_str().unwrap().into()).collect()
    }
}
