//! A namespace, a hook and a store for one test.

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use warmlog_harness::{Api, ControlPlane, Hook, Proxy, Warmlog, eventually, until};

pub struct Scene {
    pub namespace: &'static str,
    pub api: Api,
    pub hook: Hook,
    pub warmlog: Warmlog,
}

impl Scene {
    pub async fn shared(namespace: &'static str) -> (Self, &'static ControlPlane) {
        let plane = shared_plane().await;
        (Self::on(plane, namespace).await, plane)
    }

    pub async fn on(plane: &ControlPlane, namespace: &'static str) -> Self {
        let api = plane.api().await;
        api.create_namespace(namespace).await;
        Self {
            namespace,
            api,
            hook: Hook::start().await,
            warmlog: Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig()),
        }
    }

    /// The flags of a controller for ReplicaSets that owns pods.
    pub fn controller(&self, more: &str) -> String {
        format!("-n {} --for rs --owns po --hook {} {more}", self.namespace, self.hook.url)
    }

    pub fn watch(&self, resources: &str) -> String {
        format!("-n {} --watch {resources}", self.namespace)
    }

    /// The URL of a resource, or with `resource/name` of an object.
    pub fn url(&self, path: &str) -> String {
        let group = match path.split(['/', '?']).next() {
            Some("replicasets" | "deployments") => "apis/apps",
            Some("gadgets") => "apis/library.example.com",
            Some("websites") => "apis/example.com",
            _ => "api",
        };
        format!("/{group}/v1/namespaces/{}/{path}", self.namespace)
    }

    /// Makes a ReplicaSet of each name, with one pod, `<name>-0`.
    pub async fn create_sets(&self, names: &[&str]) {
        for name in names {
            let set = self.create_set(name).await;
            self.create_pod(&format!("{name}-0"), &set).await;
        }
    }

    pub async fn create_set(&self, name: &str) -> Value {
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        self.api
            .create(
                &self.url("replicasets"),
                json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec}),
            )
            .await
    }

    pub async fn create_pod(&self, name: &str, owner: &Value) -> Value {
        let metadata =
            json!({"name": name, "labels": owner["metadata"]["labels"], "ownerReferences": [reference(owner)]});
        self.api
            .create(
                &self.url("pods"),
                json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "app"}]}}),
            )
            .await
    }

    pub async fn create_config_maps(&self, count: usize) {
        use futures::StreamExt;
        let create = async |n| {
            drop(self.api.create(&self.url("configmaps"), json!({"metadata": {"name": format!("map-{n:04}")}})).await)
        };
        futures::stream::iter(0..count).for_each_concurrent(8, create).await;
    }

    /// Changes an object in a way that no earlier call did.
    pub async fn touch(&self, path: &str) {
        self.api.patch(&self.url(path), json!({"metadata": {"annotations": {"touched": Timestamp::now()}}})).await;
    }

    /// Whether the cache holds exactly what the server lists.
    pub async fn is_in_step(&self, resource: &str) -> bool {
        let output = self.warmlog.output(&format!("get {resource} -n {} -o json", self.namespace)).await;
        let Ok(mut cached) = serde_json::from_slice::<Value>(&output.stdout) else { return false };
        let listed = self.api.get(&self.url(resource)).await;
        // The server leaves the type out of a list's items.
        for object in cached["items"].as_array_mut().unwrap().iter_mut().map(|object| object.as_object_mut().unwrap()) {
            assert_eq!(object.remove("apiVersion").as_ref(), Some(&listed["apiVersion"]));
            assert_eq!(format!("{}List", object.remove("kind").unwrap().as_str().unwrap()), listed["kind"]);
        }
        without_null_times(&cached["items"]) == without_null_times(&listed["items"])
    }

    pub async fn until_in_step(&self, resource: &str) {
        until(&format!("the cache of {resource} to equal the server"), async || self.is_in_step(resource).await).await;
    }

    /// The `lists` and `repairs` in a feed's status.
    pub async fn recoveries(&self, resource: &str) -> Value {
        let feed = self.warmlog.feed(resource).await;
        json!({"lists": feed["lists"], "repairs": feed["repairs"]})
    }

    /// Waits for a feed to be in `state`, and returns its status.
    pub async fn feed_in(&self, resource: &str, state: &str) -> Value {
        eventually(&format!("{resource} to be {state}"), async || {
            Some(self.warmlog.feed(resource).await).filter(|feed| feed["state"] == state)
        })
        .await
    }

    /// From now on, warmlog reaches the server through a proxy.
    pub async fn proxy(&mut self) -> Proxy {
        self.warmlog.kubeconfig = self.warmlog.path("proxy.kubeconfig");
        Proxy::start(self.api.clone(), &self.warmlog.kubeconfig).await
    }

    /// Makes a service account that may do only this in the namespace, and returns a token of it.
    pub async fn account(&self, name: &str, rules: Value) -> String {
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}", self.namespace);
        let metadata = json!({"name": name});
        self.api.create(&self.url("serviceaccounts"), json!({"metadata": metadata})).await;
        self.api.create(&format!("{rbac}/roles"), json!({"metadata": metadata, "rules": rules})).await;
        let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": self.namespace});
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
        self.api
            .create(
                &format!("{rbac}/rolebindings"),
                json!({"metadata": metadata, "subjects": [subject], "roleRef": role}),
            )
            .await;

        // The authorizer learns of the role through a watch of its own.
        let rule = &rules[0];
        let attributes = json!({"namespace": self.namespace, "verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": rule["resources"][0]});
        let review = json!({"spec": {"user": format!("system:serviceaccount:{}:{name}", self.namespace), "resourceAttributes": attributes}});
        until("the role to take effect", async || {
            self.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review.clone()).await["status"]["allowed"] == true
        })
        .await;
        let request = self.api.create(&self.url(&format!("serviceaccounts/{name}/token")), json!({"spec": {}})).await;
        request["status"]["token"].as_str().unwrap().into()
    }

    /// From now on, warmlog signs in as this kubeconfig user.
    pub fn sign_in(&mut self, plane: &ControlPlane, user: Value) {
        self.warmlog.kubeconfig = self.warmlog.path("user.kubeconfig");
        plane.write_kubeconfig(&self.warmlog.kubeconfig, user);
    }
}

/// One plane for all the tests that leave it running. Each keeps to a namespace of its own.
///
/// As in a cluster that is in use, its resources keep changing. Without that, etcd 3.4 may never
/// send the bookmark that a feed of one namespace needs to show that it has caught up.
pub async fn shared_plane() -> &'static ControlPlane {
    static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start().await;
        // Each test's runtime ends with the test.
        std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(keep_busy()));
        plane
    };
    SHARED.get_or_init(start).await
}

async fn keep_busy() {
    let (scene, _) = Scene::shared("busy").await;
    scene.create_sets(&["busy"]).await;
    scene.create_config_maps(1).await;
    for path in ["replicasets/busy", "pods/busy-0", "configmaps/map-0000"].iter().cycle() {
        scene.touch(path).await;
        tokio::time::sleep(std::time::Duration::from_millis(150)).await;
    }
}

pub fn reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]})
}

pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Before 1.34 the server's JSON has these in each template, and its protobuf has nothing for them.
pub fn without_null_times(json: &Value) -> Value {
    serde_json::from_str(
        &json.to_string().replace(r#""creationTimestamp":null,"#, "").replace(r#""creationTimestamp":null"#, ""),
    )
    .unwrap()
}
