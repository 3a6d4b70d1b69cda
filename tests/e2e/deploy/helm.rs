//! Helm, on a copy of the example chart.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::release::{Edit, Release, edited};
use super::{refusal, succeed};

pub struct Chart {
    pub folder: PathBuf,
    home: TempDir,
}

impl Chart {
    pub async fn example(edits: &[Edit<'_>]) -> Self {
        let home = TempDir::new().unwrap();
        let chart = Self { folder: edited(&home.path().join("deploy"), "helm/example", edits).await, home };
        succeed(chart.helm().args(["dependency", "update", "--skip-refresh"])).await;
        chart
    }

    /// Installs or upgrades it under the name `shop`. `values` are those under the key `warmlog`.
    pub async fn install(&self, release: &mut Release, values: Value) {
        let scene = &release.scene;
        let in_cluster = |mut helm: Command| {
            helm.env("KUBECONFIG", &scene.warmlog.kubeconfig).args(["--namespace", scene.namespace]);
            helm
        };
        succeed(in_cluster(self.with_values("upgrade", values)).arg("--install")).await;
        let manifest = self.home.path().join("manifest.yaml");
        fs::write(&manifest, succeed(in_cluster(self.helm()).args(["get", "manifest", "shop"])).await).unwrap();
        release.load(&["get", "-f"], &manifest).await;
    }

    /// Its objects, with no cluster.
    pub async fn render(&self, values: Value) -> Vec<Value> {
        let rendered = succeed(&mut self.with_values("template", values)).await;
        serde_saphyr::from_multiple(&String::from_utf8(rendered).unwrap()).unwrap()
    }

    pub async fn refusal(&self, values: Value) -> String {
        refusal(&mut self.with_values("template", values)).await
    }

    fn with_values(&self, verb: &str, mut values: Value) -> Command {
        if values["image"].is_null() {
            values["image"] = json!({"repository": "warmlog", "tag": "1"});
        }
        fs::write(self.home.path().join("values.json"), json!({"warmlog": values}).to_string()).unwrap();
        let mut helm = self.helm();
        helm.args([verb, "shop", ".", "--values"]).arg(self.home.path().join("values.json"));
        helm
    }

    /// It sees none of the user's own clusters, repositories or plugins.
    fn helm(&self) -> Command {
        let mut helm = Command::new("helm");
        helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        helm.current_dir(&self.folder);
        helm
    }
}
