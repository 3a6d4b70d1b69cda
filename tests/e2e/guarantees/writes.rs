//! Writes whose answer does not say what they did.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{EvictParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use warmlog::{Action, Cache, Controller};
use warmlog_harness::Injection;

use crate::library::embedded::Notes;
use crate::scene::Scene;

struct Context {
    api: kube::Api<Pod>,
    all: Cache<Pod>,
    unbound: Cache<Pod>,
    seen: Notes<String>,
}

/// Does to its pod what its name says, and runs again at once.
async fn reconcile(set: Arc<ReplicaSet>, context: Arc<Context>) -> anyhow::Result<Action> {
    let verb = set.name_any();
    let pod = format!("{}-0", set.name_any());
    let is_done = match verb.as_str() {
        "evict" => context.all.owned_by(&*set)?.is_empty(),
        "bind" => context.unbound.owned_by(&*set)?.is_empty(),
        _ => context.all.owned_by(&*set)?[0].labels().contains_key("patched"),
    };
    if !set.annotations().contains_key("touched") {
        return Ok(Action::await_change());
    }
    context.seen.push(format!("{verb} {}", if is_done { "done" } else { "to do" }));
    match verb.as_str() {
        _ if is_done => return Ok(Action::await_change()),
        "evict" => drop(context.api.evict(&pod, &EvictParams::default()).await?),
        "bind" => {
            let binding =
                json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"name": "node"}});
            context.api.create_subresource::<_, Value>("binding", &pod, &PostParams::default(), &binding).await?;
        }
        _ => {
            let patch = Patch::Merge(json!({"metadata": {"labels": {"patched": ""}}}));
            context.api.patch(&pod, &PatchParams::default(), &patch).await.unwrap_err();
        }
    }
    Ok(Action::requeue(std::time::Duration::ZERO))
}

#[tokio::test]
async fn an_eviction_a_binding_and_a_lost_answer_are_read_back_with_no_reconnect_and_no_list() {
    let (mut scene, _) = Scene::shared("unclear").await;
    let proxy = scene.proxy().await;
    let requests = Notes::new();
    let noted = requests.clone();
    proxy.set_rule(move |url| match url {
        _ if url.contains("/pods/patch-0") => Some(Injection::LoseAnswer),
        _ if url.contains("/pods?") && !url.contains("limit=100") => {
            noted.push(url.to_owned());
            url.contains("watch=").then_some(Injection::Lag(std::time::Duration::from_millis(300)))
        }
        _ => None,
    });
    scene.create_sets(&["bind", "evict", "patch"]).await;
    let mut manager = scene.manager().await;
    let seen = Notes::new();
    let context = Context {
        api: kube::Api::namespaced(manager.client(), "unclear"),
        all: manager.cache(scene.feed()),
        unbound: manager.cache(scene.feed().fields("spec.nodeName=")),
        seen: seen.clone(),
    };
    manager.add(Controller::new("sets", scene.feed(), reconcile, Arc::new(context)));
    let _running = scene.start(manager).await;
    scene.touch("pods/bind-0").await;
    scene.until_in_step("pods").await;
    requests.take();

    for verb in ["bind", "evict", "patch"] {
        scene.touch(&format!("replicasets/{verb}")).await;
        assert_eq!([seen.next().await, seen.next().await], [format!("{verb} to do"), format!("{verb} done")]);
    }
    assert_eq!(requests.take(), [""; 0]);
}

#[tokio::test]
async fn replies_are_recorded_in_a_namespace_called_watch() {
    let (scene, _) = Scene::shared("watch").await;
    scene.create_map("a", json!({"key": "lighthouse"})).await;
    let mut manager = scene.manager().await;
    let reconcile = async |map: Arc<ConfigMap>, api: Arc<kube::Api<ConfigMap>>| {
        api.get(&map.name_any()).await.map(|_| Action::await_change())
    };
    let api = Arc::new(kube::Api::namespaced(manager.client(), "watch"));
    manager.add(Controller::new("maps", scene.feed(), reconcile, api));
    let running = scene.start(manager).await;
    running.shutdown().await.unwrap();
    assert_eq!(
        crate::store::secrets::recorded_text(&scene).matches("lighthouse").count(),
        2,
        "the object and the reply"
    );
}
