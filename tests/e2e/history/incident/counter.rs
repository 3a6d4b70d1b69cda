//! The controller of `docs/incident.md`. It notes on each ReplicaSet how many pods it has.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use warmlog::{Action, Cache, Controller, Feed, Manager};

struct Context {
    client: Client,
    pods: Cache<Pod>,
    is_fixed: bool,
}

pub fn set_up(manager: &mut Manager, is_fixed: bool) {
    let context = Context { client: manager.client(), pods: manager.cache(Feed::all()), is_fixed };
    manager.add(Controller::new("counter", Feed::all(), reconcile, Arc::new(context)).owns(Feed::<Pod>::all()));
}

async fn reconcile(set: Arc<ReplicaSet>, context: Arc<Context>) -> anyhow::Result<Action> {
    let count = context.pods.owned_by(&*set)?.len().to_string();
    let is_noted = set.annotations().get("example.com/pods") == Some(&count);
    // The bug: a set with no pods is always written, in case that is news.
    if is_noted && (count != "0" || context.is_fixed) {
        return Ok(Action::await_change());
    }
    let annotations = json!({"example.com/pods": count, "example.com/counted": warmlog::now()});
    let params = PatchParams { field_manager: Some("counter".into()), ..PatchParams::default() };
    Api::<ReplicaSet>::namespaced(context.client.clone(), &set.namespace().unwrap_or_default())
        .patch(&set.name_any(), &params, &Patch::Merge(json!({"metadata": {"annotations": annotations}})))
        .await?;
    Ok(Action::await_change())
}
