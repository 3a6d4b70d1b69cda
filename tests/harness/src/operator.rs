//! Running the example operator.

use std::path::Path;

use serde_json::json;
use tokio::process::Command;

use crate::{Api, Run, Warmlog};

pub struct Operator<'a> {
    pub binary: &'a Path,
    /// Gives it its store and its kubeconfig, and reads the store.
    pub warmlog: &'a Warmlog,
    pub namespace: &'a str,
}

impl Operator<'_> {
    /// Installs the CRD as the example's README does.
    pub async fn install(&self, api: &Api) {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#""$0" crd | kubectl apply --cache-dir "$1" -f -"#])
            .arg(self.binary)
            .arg(self.warmlog.path("kubectl"));
        let output = shell.env("KUBECONFIG", &self.warmlog.kubeconfig).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        api.wait_for_group("example.com").await;
    }

    /// Starts it, and waits until it is ready.
    pub async fn run(&self) -> Run {
        let mut command = Command::new(self.binary);
        command
            .args(["run", "-n", self.namespace, "--store"])
            .arg(self.warmlog.store())
            .env("KUBECONFIG", &self.warmlog.kubeconfig);
        let mut run = Run::spawn(command);
        run.wait_for("ready after").await;
        run
    }

    pub async fn create_content(&self, api: &Api, name: &str) {
        let content = json!({"metadata": {"name": name}, "data": {"index.html": name}});
        api.create(&format!("/api/v1/namespaces/{}/configmaps", self.namespace), content).await;
    }

    pub async fn create_site(&self, api: &Api, name: &str, content: &str) {
        let site = json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": name}, "spec": {"content": content}});
        api.create(&format!("/apis/example.com/v1/namespaces/{}/websites", self.namespace), site).await;
    }
}
