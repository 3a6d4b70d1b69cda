//! What the operator does for one Website.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{self, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use warmlog::finalizer::Event;
use warmlog::{Action, Cache, ObjectRef, OpError, Ops, finalizer};

use super::children;
use super::crd::{Condition, Website, WebsiteStatus};

/// Lists every site's URL. It is in the operator's own namespace, so no Website can own it, and a
/// finalizer has to take each entry out.
const DIRECTORY: &str = "websites";
const FINALIZER: &str = "example.com/directory";

pub struct Context {
    pub client: Client,
    pub ops: Ops,
    pub recorder: Recorder,
    pub contents: Cache<ConfigMap>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] Box<kube::Error>),
    #[error(transparent)]
    Op(#[from] OpError),
    #[error(transparent)]
    Cache(#[from] warmlog::CacheError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

pub async fn reconcile(site: Arc<Website>, context: Arc<Context>) -> Result<Action, finalizer::Error<Error>> {
    let namespace = site.namespace().unwrap_or_default();
    tracing::info!("reconciling {namespace}/{}", site.name_any());
    finalizer(&Api::namespaced(context.client.clone(), &namespace), FINALIZER, site, async |event| {
        match event {
            Event::Apply(site) => apply(&site, &namespace, &context).await?,
            Event::Cleanup(site) => set_directory_entry(&site, None, &context).await?,
        }
        Ok(Action::await_change())
    })
    .await
}

/// Only an edit can mend a child that the server finds invalid.
pub fn is_invalid(error: &finalizer::Error<Error>) -> bool {
    let finalizer::Error::ApplyFailed(Error::Op(OpError::Kube(error))) = error else { return false };
    matches!(&**error, kube::Error::Api(status) if status.code == 422)
}

async fn apply(site: &Website, namespace: &str, context: &Context) -> Result<(), Error> {
    let mut status = WebsiteStatus { selector: children::selector(site), ..site.status.clone().unwrap_or_default() };
    // No retry is needed: reads are followed, so this site runs again when its ConfigMap appears.
    let Some(content) = context.contents.get(&ObjectRef::new(&site.spec.content).within(namespace))? else {
        let message = format!("there is no ConfigMap {}", site.spec.content);
        return report(site, status, "ContentMissing", message, context).await;
    };

    let service = children::service(site)?;
    let deployment = children::deployment(site, &content)?;
    let applied = async {
        context.ops.apply_child(site, &service).await?;
        context.ops.apply_child(site, &deployment).await
    };
    let deployment = match applied.await {
        Ok(deployment) => deployment,
        Err(error) => {
            report(site, status, "ApplyFailed", error.to_string().chars().take(250).collect(), context).await?;
            return Err(error.into());
        }
    };
    status.url = format!("http://{}.{namespace}.svc", site.name_any());
    set_directory_entry(site, Some(&status.url), context).await?;

    let (reason, ready) = progress(&deployment, site.spec.replicas);
    status.replicas = deployment.status.and_then(|status| status.replicas).unwrap_or(0);
    report(site, status, reason, format!("{ready} of {} servers are ready", site.spec.replicas), context).await
}

fn progress(deployment: &Deployment, wanted: i32) -> (&'static str, i32) {
    let status = deployment.status.clone().unwrap_or_default();
    let ready = status.ready_replicas.unwrap_or(0);
    let is_rolled_out =
        status.observed_generation == deployment.metadata.generation && status.updated_replicas == status.replicas;
    (if is_rolled_out && ready >= wanted { "Serving" } else { "RollingOut" }, ready)
}

/// Writes the status if it has changed, and an Event if the reason has.
async fn report(
    site: &Website,
    mut status: WebsiteStatus,
    reason: &str,
    message: String,
    context: &Context,
) -> Result<(), Error> {
    let before = status.conditions.pop();
    let ready = if reason == "Serving" { "True" } else { "False" };
    let since =
        before.as_ref().filter(|before| before.status == ready).map(|before| before.last_transition_time.clone());
    status.conditions = vec![Condition {
        type_: "Ready".into(),
        status: ready.into(),
        reason: reason.into(),
        message: message.clone(),
        observed_generation: site.metadata.generation,
        last_transition_time: since.unwrap_or_else(|| format!("{:.0}", warmlog::now())),
    }];
    if site.status.as_ref() != Some(&status) {
        context.ops.patch(site, &Patch::Merge(json!({"status": status}))).subresource("status").await?;
    }
    if before.is_none_or(|before| before.reason != reason) {
        let type_ = if matches!(reason, "Serving" | "RollingOut") { EventType::Normal } else { EventType::Warning };
        let event = events::Event {
            type_,
            reason: reason.into(),
            note: Some(message),
            action: "Reconcile".into(),
            secondary: None,
        };
        context.recorder.publish(&event, &site.object_ref(&())).await.map_err(Box::new)?;
    }
    Ok(())
}

/// Each site applies its own entry under a manager's name of its own, so none disturbs another's.
async fn set_directory_entry(site: &Website, url: Option<&str>, context: &Context) -> Result<(), Error> {
    let entry = format!("{}.{}", site.namespace().unwrap_or_default(), site.name_any());
    let params = PatchParams::apply(&format!("website-operator/{}", site.uid().unwrap_or_default())).force();
    let mut directory = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": DIRECTORY}});
    // Even an empty `data` would keep this manager in managedFields for ever.
    if let Some(url) = url {
        directory["data"] = json!({entry: url});
    }
    Api::<ConfigMap>::default_namespaced(context.client.clone())
        .patch(DIRECTORY, &params, &Patch::Apply(directory))
        .await
        .map_err(Box::new)?;
    Ok(())
}
