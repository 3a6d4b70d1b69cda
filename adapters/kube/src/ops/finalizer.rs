//! Cleanup that runs before an object goes, in the shape of `kube::runtime::finalizer`.

use std::fmt::Debug;
use std::sync::Arc;

use futures::{TryFuture, TryFutureExt};
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
pub use kube::runtime::finalizer::{Error, Event};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use warmlog_engine::controller::Action;

pub use super::cause::Boxed;
use super::cause::IntoCause;
use super::error::{code, from_json, to_json};
use super::mapping::reference_to;
use super::{OpError, Ops, retry};

/// Runs `reconcile` with [`Event::Apply`] while the object lives, and with [`Event::Cleanup`] once
/// it is being deleted, in the foreground too. The finalizer is added before the first apply, and
/// removed after a cleanup that succeeds.
///
/// Unlike kube's, it applies in the same attempt that adds the finalizer, so it works behind a
/// generation filter, and it retries when another writer gets in between. It sends a merge
/// patch, where kube's sends a JSON patch.
///
/// `Cause` is the closure's error if that implements `std::error::Error`. An `anyhow::Error` or a
/// `Box<dyn Error + Send + Sync>` does not, and comes back in a [`Boxed`].
pub async fn finalizer<K, Reconciling, Cause>(
    api: &Api<K>,
    name: &str,
    object: Arc<K>,
    reconcile: impl FnOnce(Event<K>) -> Reconciling,
) -> Result<Action, Error<Cause>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    Reconciling: TryFuture<Ok = Action>,
    Cause: std::error::Error + 'static,
    (): IntoCause<Reconciling::Error, Cause>,
{
    let reconcile = |event| reconcile(event).map_err(<()>::into_cause);
    if object.meta().name.is_none() {
        return Err(Error::UnnamedObject);
    }
    // The 404 that this would bring looks just like an object that is gone.
    if api.namespace() != object.meta().namespace.as_deref() {
        let problem = kube::core::request::Error::Validation("the Api is not for the object's namespace".into());
        return Err(Error::AddFinalizer(kube::Error::BuildRequest(problem)));
    }
    let object = edit(api, object, name, true).await.map_err(Error::AddFinalizer)?;
    let Some(object) = object.filter(|object| object.finalizers().iter().any(|held| held == name)) else {
        return Ok(Action::await_change());
    };
    if object.meta().deletion_timestamp.is_none() {
        return reconcile(Event::Apply(object)).await.map_err(Error::ApplyFailed);
    }
    let action = reconcile(Event::Cleanup(object.clone())).await.map_err(Error::CleanupFailed)?;
    if action != Action::backoff() {
        edit(api, object, name, false).await.map_err(Error::RemoveFinalizer)?;
    }
    Ok(action)
}

impl Ops {
    /// Adds a finalizer, and says whether the object now has it. One that is gone, or is being
    /// deleted without it, does not get it.
    pub async fn add_finalizer(&self, object: &impl Serialize, name: &str) -> Result<bool, OpError> {
        let edited = self.edit_finalizers(to_json(object)?, name, true).await?;
        Ok(edited.is_some_and(|object| object.finalizers().iter().any(|held| held == name)))
    }

    /// Removes a finalizer. It is no error if the finalizer or the object is gone already.
    pub async fn remove_finalizer(&self, object: &impl Serialize, name: &str) -> Result<(), OpError> {
        self.edit_finalizers(to_json(object)?, name, false).await.map(drop)
    }

    async fn edit_finalizers(
        &self,
        object: serde_json::Value,
        name: &str,
        wanted: bool,
    ) -> Result<Option<Arc<DynamicObject>>, OpError> {
        let target = self.mapping.target(&reference_to(&object)).await?;
        let mut object: DynamicObject = from_json(&object)?;
        // A copy that seems to need no write may be stale, and only the server can say.
        if edited(&object.metadata, name, wanted).is_none() {
            let Some(now) = reread(&target.api, &object).await? else { return Ok(None) };
            object = now;
        }
        Ok(edit(&target.api, Arc::new(object), name, wanted).await?)
    }
}

/// Makes the finalizer present or absent. Returns the newest version known, or `None` if the object is gone.
async fn edit<K>(api: &Api<K>, mut object: Arc<K>, name: &str, wanted: bool) -> kube::Result<Option<Arc<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let mut tries = 0;
    while let Some(finalizers) = edited(object.meta(), name, wanted) {
        // The whole list goes, so it must land on the version that it was made from. No object is at version 1.
        let version = object.resource_version().unwrap_or_else(|| "1".into());
        let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}));
        let patched = api.patch(&object.name_any(), &PatchParams::default(), &patch).await;
        tries += 1;
        match code(&patched) {
            Some(404) => return Ok(None),
            // A patch is validated first, and the server refuses a finalizer for an object that is being deleted.
            Some(409 | 422) if tries < 2 * retry::TRIES => retry::pause(tries).await,
            _ => return patched.map(Arc::new).map(Some),
        }
        object = match reread(api, &object).await? {
            None => return Ok(None),
            Some(now) if now.resource_version() == object.resource_version() => return patched.map(Arc::new).map(Some),
            Some(now) => Arc::new(now),
        };
    }
    Ok(Some(object))
}

/// The new list, or `None` if there is nothing to do.
fn edited(metadata: &ObjectMeta, name: &str, wanted: bool) -> Option<Vec<String>> {
    let held = metadata.finalizers.as_deref().unwrap_or_default();
    if held.iter().any(|held| held == name) == wanted || (wanted && metadata.deletion_timestamp.is_some()) {
        return None;
    }
    Some(held.iter().filter(|held| *held != name).cloned().chain(wanted.then(|| name.into())).collect())
}

async fn reread<K: Resource + Clone + DeserializeOwned + Debug>(api: &Api<K>, object: &K) -> kube::Result<Option<K>> {
    Ok(api.get_opt(&object.name_any()).await?.filter(|now| object.uid().is_none_or(|uid| now.uid() == Some(uid))))
}
