//! What an example puts in a namespace that enforces the restricted Pod Security Standard.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;
use warmlog_harness::{ControlPlane, until};

use super::{DEPLOY, items, succeed, text};
use crate::scene::{Scene, assert_has};

/// A file of an example, a text in it, and what takes its place.
pub type Edit<'a> = (&'a str, &'a str, &'a str);

pub struct Release {
    pub scene: Scene,
    pub objects: Vec<Value>,
}

/// Copies `deploy/` to `copy`, edits the example in `folder` of it, and returns that example's path.
pub async fn edited(copy: &Path, folder: &str, edits: &[Edit<'_>]) -> PathBuf {
    succeed(Command::new("cp").args(["-R", DEPLOY]).arg(copy)).await;
    for (file, old, new) in edits {
        let path = copy.join(folder).join(file);
        let content = fs::read_to_string(&path).unwrap();
        assert_has(&content, &[old]);
        fs::write(path, content.replacen(old, new, 1)).unwrap();
    }
    copy.join(folder)
}

impl Release {
    /// Applies one of the kustomize examples.
    pub async fn of(example: &str, namespace: &'static str, edits: &[Edit<'_>]) -> (Self, &'static ControlPlane) {
        let (scene, plane) = Scene::shared(namespace).await;
        (Self::apply(scene, example, edits).await, plane)
    }

    pub async fn apply(scene: Scene, example: &str, edits: &[Edit<'_>]) -> Self {
        let copy = scene.warmlog.path("deploy");
        edited(&copy, &format!("examples/{example}"), edits).await;
        let overlay = copy.join("overlay");
        let kustomization = json!({"namespace": scene.namespace, "resources": [format!("../examples/{example}")]});
        fs::create_dir(&overlay).unwrap();
        fs::write(overlay.join("kustomization.yaml"), kustomization.to_string()).unwrap();

        let token = json!({"token": format!("{:032x}", fastrand::u128(..))});
        let secret = json!({"metadata": {"name": "warmlog-peers"}, "stringData": token});
        scene.api.create(&scene.url("secrets"), secret).await;
        let mut release = Self::empty(scene).await;
        release.load(&["apply", "--warnings-as-errors", "-k"], &overlay).await;
        release
    }

    pub async fn empty(scene: Scene) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = format!("/api/v1/namespaces/{}", scene.namespace);
        scene.api.patch(&namespace, json!({"metadata": {"labels": labels}})).await;
        Self { scene, objects: Vec::new() }
    }

    /// Takes its objects from what kubectl prints, and waits until their rights are in force.
    pub async fn load(&mut self, arguments: &[&str], path: &Path) {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("KUBECONFIG", &self.scene.warmlog.kubeconfig).env("HOME", self.scene.warmlog.path("home"));
        let printed = succeed(kubectl.args(arguments).arg(path).args(["-o", "json", "-n", self.scene.namespace])).await;
        self.objects = items(&serde_json::from_slice::<Value>(&printed).unwrap()["items"]).to_vec();
        for (_, rule, verb) in self.rights() {
            self.until_allowed(rule, verb, true).await;
        }
    }

    pub fn image(&self) -> PathBuf {
        self.scene.warmlog.path("image")
    }

    /// The one with the sidecar.
    pub fn workload(&self) -> &Value {
        self.objects.iter().find(|object| object["spec"]["template"]["spec"]["initContainers"].is_array()).unwrap()
    }

    pub fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap()
    }

    /// Each verb that is granted, with its Role and its rule.
    pub fn rights(&self) -> Vec<(&Value, &Value, &Value)> {
        assert!(self.objects.iter().all(|object| object["metadata"]["namespace"] == self.scene.namespace));
        let rules = self.objects.iter().flat_map(|role| items(&role["rules"]).iter().map(move |rule| (role, rule)));
        rules.flat_map(|(role, rule)| items(&rule["verbs"]).iter().map(move |verb| (role, rule, verb))).collect()
    }

    /// The authorizer learns of a Role through a watch of its own.
    pub async fn until_allowed(&self, rule: &Value, verb: &Value, is_allowed: bool) {
        let namespace = self.scene.namespace;
        let pod = &self.workload()["spec"]["template"]["spec"];
        let attributes = json!({
            "namespace": namespace, "verb": verb,
            "group": rule["apiGroups"][0], "resource": rule["resources"][0], "name": rule["resourceNames"][0],
        });
        let user = format!("system:serviceaccount:{namespace}:{}", text(&pod["serviceAccountName"]));
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        until("the Role to take effect", async || {
            let answer = self.scene.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review.clone());
            answer.await["status"]["allowed"] == is_allowed
        })
        .await;
    }

    pub async fn lease(&self) -> Option<Value> {
        self.scene.api.items(&self.leases()).await.pop()
    }

    pub fn leases(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.scene.namespace)
    }
}
