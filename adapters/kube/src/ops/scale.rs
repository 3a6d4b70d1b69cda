//! The scale subresource, in each of the forms that Kubernetes has given it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ObjectMeta, Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{code, from_json, to_json};
use super::mapping::Target;
use super::{OpError, Ops};

const CURRENT_FORM: &str = "autoscaling/v1";
/// These spell the selector as a map, and again as text in `targetSelector`.
const OLD_FORMS: [&str; 3] = ["extensions/v1beta1", "apps/v1beta1", "apps/v1beta2"];

/// How many replicas an object wants and has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scale {
    /// The scaled object's metadata.
    pub metadata: ObjectMeta,
    /// `spec.replicas`. The server leaves it out when it is 0.
    pub replicas: i32,
    /// `status.replicas`.
    pub current_replicas: i32,
    /// The label selector of the replicas, or nothing.
    pub selector: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Option<Part>,
    status: Option<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    replicas: Option<i32>,
    selector: Option<WireSelector>,
    target_selector: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WireSelector {
    Text(String),
    Labels(BTreeMap<String, String>),
}

impl Scale {
    /// Reads a Scale of `autoscaling/v1`, `extensions/v1beta1`, `apps/v1beta1` or `apps/v1beta2`.
    pub fn from_json(json: &Value) -> Result<Self, OpError> {
        let Wire { api_version, kind, metadata, spec, status } = from_json(json)?;
        check_form(&api_version, &kind)?;
        let status = status.unwrap_or_default();
        let selector = match status.selector {
            _ if !status.target_selector.is_empty() => status.target_selector,
            Some(WireSelector::Text(text)) => text,
            Some(WireSelector::Labels(labels)) => {
                Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}"))).join(",")
            }
            None => String::new(),
        };
        let replicas = spec.and_then(|spec| spec.replicas).unwrap_or(0);
        Ok(Self { metadata, replicas, current_replicas: status.replicas.unwrap_or(0), selector })
    }

    /// Writes it in one of those forms. An old form gets its map only if the selector is all equalities.
    pub fn to_json(&self, api_version: &str) -> Result<Value, OpError> {
        check_form(api_version, "Scale")?;
        let mut status = json!({"replicas": self.current_replicas});
        if !self.selector.is_empty() {
            status[if api_version == CURRENT_FORM { "selector" } else { "targetSelector" }] =
                self.selector.as_str().into();
            let selector =
                self.selector.parse::<warmlog_apimachinery::Selector>().ok().filter(|_| api_version != CURRENT_FORM);
            if let Some(labels) = selector.as_ref().and_then(warmlog_apimachinery::Selector::as_labels) {
                status["selector"] = json!(labels);
            }
        }
        Ok(
            json!({"apiVersion": api_version, "kind": "Scale", "metadata": self.metadata, "spec": {"replicas": self.replicas}, "status": status}),
        )
    }
}

fn check_form(api_version: &str, kind: &str) -> Result<(), OpError> {
    if kind == "Scale" && (api_version == CURRENT_FORM || OLD_FORMS.contains(&api_version)) {
        return Ok(());
    }
    Err(OpError::Unsupported(format!(
        "{kind:?} of {api_version:?} is not a Scale of {CURRENT_FORM} or {}",
        OLD_FORMS.join(", ")
    )))
}

impl Ops {
    /// Reads the scale of any scalable object, such as `deployment.object_ref(&())`.
    pub async fn scale(&self, object: &ObjectReference) -> Result<Scale, OpError> {
        let target = self.scalable(object).await?;
        let scale = Scale::from_json(&to_json(&target.api.get_subresource("scale", &target.name).await?)?)?;
        if target.uid.is_some() && scale.metadata.uid != target.uid { Err(OpError::Replaced) } else { Ok(scale) }
    }

    /// Sets its replicas. If `object` has a UID, a successor of the same name is left alone.
    pub async fn set_replicas(&self, object: &ObjectReference, replicas: i32) -> Result<Scale, OpError> {
        let target = self.scalable(object).await?;
        let params = PatchParams { field_manager: Some(self.field_manager.to_string()), ..PatchParams::default() };
        let mut tries = 0;
        loop {
            // Every form has `spec.replicas`. Not every resource checks a UID in a Scale, but all check its version.
            let mut patch = json!({"spec": {"replicas": replicas}});
            if target.uid.is_some() {
                patch["metadata"] = json!({"resourceVersion": self.scale(object).await?.metadata.resource_version});
            }
            let patched = target.api.patch_subresource("scale", &target.name, &params, &Patch::Merge(patch)).await;
            tries += 1;
            match code(&patched) {
                Some(409) if tries < super::retry::TRIES => super::retry::pause(tries).await,
                Some(409) => return Err(OpError::Contended { tries }),
                _ => return Scale::from_json(&to_json(&patched?)?),
            }
        }
    }

    async fn scalable(&self, object: &ObjectReference) -> Result<Target, OpError> {
        let target = self.mapping.target(object).await?;
        let scale = self.mapping.subresource(&target.resource, "scale").await?;
        let form = scale
            .group
            .zip(scale.version)
            .map_or_else(|| target.resource.api_version.clone(), |(group, version)| format!("{group}/{version}"));
        check_form(&form, &scale.kind)?;
        Ok(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(api_version: &str, status: Value) -> Value {
        json!({"apiVersion": api_version, "kind": "Scale", "metadata": {"name": "a"}, "spec": {"replicas": 3}, "status": status})
    }

    #[test]
    fn every_form_converts_to_every_other() {
        let old = json!({"replicas": 2, "selector": {"a": "1", "b": "2"}, "targetSelector": "a=1,b=2"});
        let mut forms = Vec::from(OLD_FORMS.map(|form| scale(form, old.clone())));
        forms.push(scale(CURRENT_FORM, json!({"replicas": 2, "selector": "a=1,b=2"})));
        for (from, to) in forms.iter().flat_map(|from| forms.iter().map(move |to| (from, to))) {
            assert_eq!(Scale::from_json(from).unwrap().to_json(to["apiVersion"].as_str().unwrap()).unwrap(), *to);
        }
    }

    #[test]
    fn a_selector_survives_in_whichever_spelling_can_hold_it() {
        let labels_only = Scale::from_json(&scale("apps/v1beta1", json!({"selector": {"b": "2", "a": "1"}}))).unwrap();
        assert_eq!(labels_only.selector, "a=1,b=2");
        let set_based = Scale::from_json(&scale(CURRENT_FORM, json!({"selector": "a in (1,2)"}))).unwrap();
        assert_eq!(
            set_based.to_json("apps/v1beta2").unwrap()["status"],
            json!({"replicas": 0, "targetSelector": "a in (1,2)"})
        );
    }

    #[test]
    fn other_kinds_and_forms_are_refused() {
        assert!(Scale::from_json(&scale("apps/v1", json!({}))).is_err() && Scale::default().to_json("v1").is_err());
    }
}
