//! The recording client: what it logs, and that a key's next attempt sees what the last one wrote.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use warmlog::{Action, Cache, Controller};
use warmlog_harness::{Injection, Proxy};

use super::embedded::{Notes, typed};
use crate::scene::{Scene, assert_has};
use crate::store::secrets::{SECRET, raw_text, recorded_text};

struct Context {
    api: Api<ConfigMap>,
    maps: Cache<ConfigMap>,
    /// The children that each attempt saw.
    seen: Notes<usize>,
}

/// Makes a child if there is none, and else deletes it. It asks to run again at once.
async fn flip(set: Arc<ReplicaSet>, context: Arc<Context>) -> anyhow::Result<Action> {
    let children = context.maps.owned_by(&*set)?;
    context.seen.push(children.len());
    if let Some(child) = children.first() {
        context.api.delete(&child.name_any(), &DeleteParams::default()).await?;
    } else {
        let child = json!({"metadata": {"generateName": "child-", "ownerReferences": [set.owner_ref(&())]}});
        context.api.create(&PostParams::default(), &typed(child)).await?;
    }
    Ok(Action::requeue(Duration::ZERO))
}

/// A real watch is too quick for a stale read to show.
fn lag(url: &str) -> Option<Injection> {
    (url.contains("configmaps") && url.contains("watch=true")).then_some(Injection::Lag(Duration::from_millis(300)))
}

async fn flipping(
    namespace: &'static str,
    rule: impl FnMut(&str) -> Option<Injection> + Send + 'static,
) -> (Scene, Proxy, warmlog::Running, Notes<usize>) {
    let (mut scene, _) = Scene::shared(namespace).await;
    scene.create_set("a").await;
    let proxy = scene.proxy().await;
    proxy.set_rule(rule);
    let mut manager = scene.manager().await;
    let seen = Notes::new();
    let context = Context {
        api: Api::namespaced(manager.client(), namespace),
        maps: manager.cache(scene.feed()),
        seen: seen.clone(),
    };
    let instant = Duration::from_millis(1);
    manager.add(Controller::new("sets", scene.feed(), flip, Arc::new(context)).backoff(instant, instant));
    let running = manager.start().await.unwrap();
    (scene, proxy, running, seen)
}

#[tokio::test]
async fn the_next_attempt_sees_a_child_with_a_generated_name_and_its_deletion() {
    let (_scene, _proxy, _running, seen) = flipping("own-writes", lag).await;
    for expected in [0, 1, 0, 1, 0, 1] {
        assert_eq!(seen.next().await, expected);
    }
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_seen_too() {
    let mut lose = Some(Injection::LoseAnswer);
    let rule = move |url: &str| lag(url).or_else(|| lose.take_if(|_| url.ends_with("/configmaps?")));
    let (scene, _proxy, running, seen) = flipping("lost-answer", rule).await;
    assert_eq!([seen.next().await, seen.next().await], [0, 1]);
    running.shutdown().await.unwrap();
    assert_has(&recorded_text(&scene), &["status: Some(502)"]);
}

#[tokio::test]
async fn requests_are_logged_under_their_attempt_and_those_on_secrets_without_their_bodies() {
    let (scene, _) = Scene::shared("recording").await;
    scene.create_set("a").await;
    scene.api.create(&scene.url("serviceaccounts"), json!({"metadata": {"name": "robot"}})).await;
    let mut manager = scene.builder().await.sensitive("sa").build().await.unwrap();
    let tokens = Notes::new();
    manager
        .index(scene.feed(), "values", 1, |secret: &Secret| secret.annotations().values().cloned().collect::<Vec<_>>());
    let reconcile = async |_: Arc<ReplicaSet>, context: Arc<(kube::Client, Notes<String>)>| {
        let client = || context.0.clone();
        let params = PostParams::default();
        Api::<ConfigMap>::namespaced(client(), "recording")
            .create(&params, &typed(json!({"metadata": {"name": "open"}, "data": {"k": "lighthouse"}})))
            .await?;

        let accounts = Api::<ServiceAccount>::namespaced(client(), "recording");
        accounts
            .patch(
                "robot",
                &PatchParams::default(),
                &Patch::Merge(json!({"metadata": {"annotations": {"k": SECRET[0]}}})),
            )
            .await?;
        let token: TokenRequest = accounts.create_subresource("token", "robot", &params, &json!({"spec": {}})).await?;
        context.1.push(json!(token)["status"]["token"].as_str().unwrap().into());

        let secrets = Api::<Secret>::namespaced(client(), "recording");
        secrets
            .create(
                &params,
                &typed(json!({"metadata": {"name": "s", "annotations": {"k": SECRET[0]}}, "data": {"k": SECRET[1]}})),
            )
            .await?;
        secrets.get("s").await?;
        // The server's refusal quotes the value.
        let refused =
            secrets.patch("s", &PatchParams::default(), &Patch::Merge(json!({"data": SECRET[0]}))).await.unwrap_err();
        assert!(refused.to_string().contains(SECRET[0]));
        Err::<Action, _>(refused)
    };
    manager.add(
        Controller::new("sets", scene.feed(), reconcile, Arc::new((manager.client(), tokens.clone())))
            .terminal_if(|_| true),
    );
    let running = scene.start(manager).await;
    assert_has(scene.queued("a", "failed").await["lastError"].as_str().unwrap(), &["withheld"]);
    running.shutdown().await.unwrap();

    let recorded = recorded_text(&scene);
    let raw = raw_text(&scene);
    let token = tokens.next().await;
    let version = &scene.api.get(&scene.url("secrets/s")).await["metadata"]["resourceVersion"];
    let secret_write = format!(
        r#"method: "POST", url: "/api/v1/namespaces/recording/secrets", object: Some("recording/s"), status: Some(201), version: Some(ResourceVersion({version})), request: None, reply: None"#
    );
    assert_has(
        &recorded,
        &[r#"key: "recording/a""#, r#"url: "/api/v1/namespaces/recording/configmaps?""#, "lighthouse", &secret_write],
    );
    for text in [recorded, raw] {
        assert!(![SECRET[0], SECRET[1], &token].iter().any(|secret| text.contains(secret)));
    }
}
