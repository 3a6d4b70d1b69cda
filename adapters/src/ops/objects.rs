//! Applying a child, and deleting exactly the object that was read.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions, PropagationPolicy};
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
    /// other managers, as a controller should. It fails if another controller owns the child.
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
