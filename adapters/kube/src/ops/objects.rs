//! Applying a child, and deleting exactly the object that was read.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions, PropagationPolicy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::error::{code, from_json, to_json};
use super::mapping::reference_to;
use super::{OpError, Ops};

impl Ops {
    /// Creates or updates `child` by server-side apply, with `owner` as its controller.
    ///
    /// A child with no namespace goes into the owner's. Fields that `child` sets are taken over from
    /// other managers, as a controller should. An object of that name which has another controller,
    /// or has none and was never applied by this field manager, is left alone: [`OpError::NotOurs`].
    pub async fn apply_child<K: Serialize + DeserializeOwned>(
        &self,
        owner: &impl Serialize,
        child: &K,
    ) -> Result<K, OpError> {
        let owner = reference_to(&to_json(owner)?);
        let ObjectReference {
            api_version: Some(api_version), kind: Some(kind), name: Some(name), uid: Some(uid), ..
        } = &owner
        else {
            return Err(OpError::Invalid(
                "the owner lacks its kind, name or UID; use one that was read from the server".into(),
            ));
        };
        let child = to_json(child)?;
        let mut reference = reference_to(&child);
        reference.namespace = reference.namespace.or_else(|| owner.namespace.clone());
        let target = self.mapping.target(&reference).await?;
        // The garbage collector would delete such a child at once, or never.
        if let Some(namespace) =
            owner.namespace.as_ref().filter(|_| !target.namespaced || reference.namespace != owner.namespace)
        {
            return Err(OpError::Invalid(format!("{kind} {name} can own only objects in its namespace, {namespace}")));
        }

        let mut child: DynamicObject = from_json(&child)?;
        if let Some(existing) = target.api.get_metadata_opt(&target.name).await? {
            self.may_take(&existing.metadata, &owner)
                .map_err(|whose| OpError::NotOurs(format!("{} {} {whose}", target.resource.kind, target.name)))?;
            child.metadata.uid = existing.metadata.uid;
        }
        let controller = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true});
        let owners = child.metadata.owner_references.get_or_insert_default();
        owners.retain(|other| other.uid != *uid);
        owners.push(from_json(&controller)?);
        child.metadata.managed_fields = None;
        let applied = target
            .api
            .patch(&target.name, &PatchParams::apply(&self.field_manager).force(), &Patch::Apply(&child))
            .await?;
        from_json(&to_json(&applied)?)
    }

    /// A predecessor of the owner's name, and what it left as orphans, count as the owner's.
    fn may_take(&self, existing: &ObjectMeta, owner: &ObjectReference) -> Result<(), String> {
        let group = |api_version: &str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
        let was_applied = || {
            existing.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(&self.field_manager))
        };
        match existing.owner_references.iter().flatten().find(|other| other.controller == Some(true)) {
            Some(other)
                if (Some(&other.kind), Some(&other.name), group(&other.api_version))
                    == (owner.kind.as_ref(), owner.name.as_ref(), owner.api_version.as_deref().and_then(group)) =>
            {
                Ok(())
            }
            Some(other) => Err(format!("belongs to {} {}", other.kind, other.name)),
            None if was_applied() => Ok(()),
            None => Err("exists already, and was made by someone else".into()),
        }
    }

    /// Deletes `object`, and never a successor of the same name. Returns false if it was gone already.
    ///
    /// The object stays for as long as its finalizers or `policy` hold it.
    pub async fn delete(&self, object: &impl Serialize, policy: PropagationPolicy) -> Result<bool, OpError> {
        let target = self.mapping.target(&reference_to(&to_json(object)?)).await?;
        if target.uid.is_none() {
            return Err(OpError::Invalid("the object has no UID; delete one that was read from the server".into()));
        }
        let preconditions = Some(Preconditions { uid: target.uid.clone(), resource_version: None });
        let params = DeleteParams { propagation_policy: Some(policy), preconditions, ..DeleteParams::default() };
        let deleted = target.api.delete(&target.name, &params).await;
        match code(&deleted) {
            Some(404) => Ok(false),
            // A failed precondition is not the only 409.
            Some(409)
                if target
                    .api
                    .get_metadata_opt(&target.name)
                    .await?
                    .is_none_or(|now| now.metadata.uid != target.uid) =>
            {
                Ok(false)
            }
            _ => Ok(deleted.map(|_| true)?),
        }
    }
}
