//! Namespaces that are selected by label.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};
use warmlog::{Action, Cache, CacheError, Change, Controller, Feed, Listener, Reader, Replay};
use warmlog_harness::{Answer, ControlPlane, until};

use super::embedded::Notes;
use crate::scene::{Scene, assert_has, rule, shared_plane};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

impl Scene {
    pub async fn label(&self, tenant: impl Into<Value>) {
        let labels = json!({"metadata": {"labels": {"tenant": tenant.into()}}});
        self.api.patch(&format!("/api/v1/namespaces/{}", self.namespace), labels).await;
    }

    /// Lets `user` list and watch ReplicaSets and pods in this namespace alone.
    async fn admit(&self, user: &str) {
        let rules = [rule("", "pods", &["list", "watch"]), rule("apps", "replicasets", &["list", "watch"])];
        self.grant(&format!("{RBAC}/namespaces/{}/role", self.namespace), "Role", user, json!(rules)).await;
        self.until_allowed(user, true).await;
    }

    async fn dismiss(&self, user: &str) {
        self.api.delete(&format!("{RBAC}/namespaces/{}/rolebindings/{user}", self.namespace)).await;
        self.until_allowed(user, false).await;
    }

    async fn grant(&self, path: &str, kind: &str, user: &str, rules: Value) {
        let metadata = json!({"name": user});
        self.api.create(&format!("{path}s"), json!({"metadata": metadata, "rules": rules})).await;
        let subject = json!({"kind": "ServiceAccount", "name": "operator", "namespace": user});
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": user});
        let binding = json!({"metadata": metadata, "subjects": [subject], "roleRef": role});
        self.api.create(&format!("{path}bindings"), binding).await;
    }

    async fn until_allowed(&self, user: &str, allowed: bool) {
        let attributes = json!({"namespace": self.namespace, "verb": "list", "resource": "pods"});
        let user = format!("system:serviceaccount:{user}:operator");
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        until("the authorizer", async || self.api.create(path, review.clone()).await["status"]["allowed"] == allowed)
            .await;
    }

    async fn until_covering(&self, resource: &str, namespaces: &[&str]) {
        until("the scope", async || {
            let status = self.warmlog.json("status").await;
            let feeds = status["feeds"].as_array().unwrap().iter().filter(|feed| feed["resource"] == resource);
            let mut covered = Vec::from_iter(feeds.map(|feed| (feed["namespace"].as_str().unwrap(), &feed["state"])));
            covered.sort_by_key(|(namespace, _)| *namespace);
            covered.iter().map(|(namespace, _)| namespace).eq(namespaces) && covered.iter().all(|it| it.1 == "watching")
        })
        .await;
        self.warmlog.settle().await;
    }
}

pub async fn tenant(plane: &ControlPlane, namespace: &'static str, set: &str) -> Scene {
    let scene = Scene::on(plane, namespace).await;
    scene.create_sets(&[set]).await;
    scene
}

#[tokio::test]
async fn namespaces_come_and_go_with_rights_only_inside_each_and_other_keys_stay_as_they_are() {
    const USER: &str = "selecting";
    let (mut scene, plane) = Scene::shared(USER).await;
    let token = scene.account("operator", json!([rule("", "events", &["create"])])).await;
    scene.sign_in(plane, json!({"token": token}));
    let flags = format!(
        "--namespace-selector tenant=cli --for rs --owns po --hook {} --revision 1 --notify-removed --backoff 1h..1h",
        scene.hook.url
    );
    assert_has(&scene.warmlog.refusal(&format!("run {flags}")).await, &["missing the right to list namespaces"]);
    let rules = json!([rule("", "namespaces", &["list", "watch"])]);
    scene.grant(&format!("{RBAC}/clusterrole"), "ClusterRole", USER, rules).await;
    let [a, b, c] =
        [tenant(plane, "cli-a", "a").await, tenant(plane, "cli-b", "b").await, tenant(plane, "cli-c", "c").await];
    for tenant in [&a, &b] {
        tenant.admit(USER).await;
    }

    let run = scene.warmlog.run(&flags).await;
    scene.hook.answer("a", Answer::With(500, String::new()));
    a.label("cli").await;
    scene.until_covering("pods", &["cli-a"]).await;
    assert_eq!(scene.hook.take_names(), ["a"]);
    b.label("cli").await;
    scene.until_covering("pods", &["cli-a", "cli-b"]).await;
    assert_eq!(scene.hook.take().len(), 1, "only the new namespace runs");

    // The rights go first, so the object cannot be asked for.
    b.dismiss(USER).await;
    b.label(Value::Null).await;
    assert_eq!(scene.hook.next("b").await["removed"], "leftScope");
    scene.until_covering("pods", &["cli-a"]).await;
    assert!(!scene.warmlog.text("history rs b -n cli-b").await.contains("deleted"));

    // A namespace with no rights yet holds up nothing, not even readiness after a restart.
    c.label("cli").await;
    scene.waiting_for("replicaset", "pods in cli-c", 0).await;
    run.kill().await;
    let run = scene.warmlog.run(&flags).await;
    assert_eq!(scene.queued("a", "retrying").await["failures"], 1);
    c.admit(USER).await;
    scene.hook.next("c").await;
    scene.until_covering("pods", &["cli-a", "cli-c"]).await;
    assert_eq!(scene.hook.take_names(), [""; 0]);
    assert_has(&run.log(), &["pods in cli-a: resumed", "replicasets.apps in cli-a: resumed"]);

    // No key runs for a namespace that left during a downtime.
    run.stop().await;
    c.touch("replicasets/c").await;
    for tenant in [&a, &c] {
        tenant.label(Value::Null).await;
    }
    scene.hook.answer("a", Answer::With(200, String::new()));
    let _run = scene.warmlog.run(&flags).await;
    scene.until_covering("pods", &[]).await;
    assert_eq!(Vec::from_iter(scene.hook.take().iter().map(|call| call["removed"].clone())), ["leftScope"; 2]);
}

#[tokio::test]
async fn the_config_selects_for_all_entries_or_for_one_and_refuses_an_empty_selector() {
    let (scene, plane) = Scene::shared("config-own").await;
    tenant(plane, "config-a", "a").await.label("config").await;
    tenant(plane, "config-b", "b").await.label("other").await;
    let config = "namespaces: [config-own]\nnamespaceSelector: tenant=config\n\
                  watch: [pods, nodes, {resource: replicasets, namespaceSelector: tenant=other}]";
    std::fs::write(scene.warmlog.path("c.yaml"), config).unwrap();
    let run = scene.warmlog.run("--config c.yaml").await;
    scene.until_covering("pods", &["config-a", "config-own"]).await;
    scene.until_covering("replicasets.apps", &["config-b"]).await;
    run.stop().await;

    std::fs::write(scene.warmlog.path("c.yaml"), "watch: [pods]\nnamespaceSelector: ' '").unwrap();
    assert_has(&scene.warmlog.refusal("run --config c.yaml").await, &["cannot be empty", "line 2"]);
    assert_has(&scene.warmlog.refusal("run --watch po -A --namespace-selector a=b").await, &["cannot be used with"]);
}

#[tokio::test]
async fn readers_and_listeners_follow_namespaces_that_another_feed_keeps_recorded_and_replay_knows_the_scope() {
    let plane = shared_plane().await;
    let scene = tenant(plane, "lib-own", "counter").await;
    let [a, b] = [Scene::on(plane, "lib-a").await, Scene::on(plane, "lib-b").await];
    a.create_map("in-a", json!({})).await;
    b.create_map("in-b", json!({})).await;
    a.label("lib").await;

    let (counted, heard) = (Notes::new(), Notes::new());
    let maps = || Feed::<ConfigMap>::all().namespace_selector("tenant=lib");
    let set_up = |manager: &mut warmlog::Manager| {
        let reconcile = async |_: Arc<ReplicaSet>, context: Arc<(Cache<ConfigMap>, Notes<String>)>| {
            context.1.push(String::from_iter(context.0.state()?.iter().map(|map| map.name_any() + " ")));
            Ok::<_, CacheError>(Action::await_change())
        };
        let context = Arc::new((manager.cache(maps()), counted.clone()));
        manager.add(Controller::new("sets", scene.feed(), reconcile, context).follow_reads().revision("1"));
        manager.cache(b.feed::<ConfigMap>());
    };
    let mut manager = scene.manager().await;
    set_up(&mut manager);
    let notes = heard.clone();
    manager.listen(Listener::new("maps", maps(), move |change| {
        notes.push(match change {
            Change::Reset(maps) => format!("={}", maps.len()),
            Change::Added(map) => format!("+{}", map.name_any()),
            Change::Removed(map) => format!("-{}", map.name_any()),
            _ => "?".into(),
        });
        std::future::ready(anyhow::Ok(()))
    }));
    let running = scene.start(manager).await;
    assert_eq!((counted.next().await, heard.next().await), ("in-a ".into(), "=1".into()));

    b.label("lib").await;
    assert_eq!((counted.next().await, heard.next().await), ("in-a in-b ".into(), "+in-b".into()));
    a.label(Value::Null).await;
    assert_eq!((counted.next().await, heard.next().await), ("in-b ".into(), "-in-a".into()));
    scene.until_covering("configmaps", &["lib-b"]).await;
    b.label(Value::Null).await;
    assert_eq!((counted.next().await, heard.next().await), (String::new(), "-in-b".into()));
    scene.warmlog.settle().await;
    assert_has(&scene.warmlog.text("why rs counter -n lib-own").await, &["a namespace or a cache that came or went"]);
    running.shutdown().await.unwrap();

    let replay = Replay::new(&Reader::open(scene.warmlog.store()).await.unwrap());
    assert!(replay.run_async(async |manager| set_up(manager)).await.unwrap().is_same());
    assert_eq!(counted.take(), ["in-a ", "in-a in-b ", "in-b ", ""]);
}
