//! From an object's kind to its URL and its schema. Both are cached, and read again on a miss.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::api::{ApiResource, DynamicObject};
use kube::core::GroupVersion;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warmlog_apimachinery::patch::schema::{Document, GroupVersionKind};

use super::OpError;
use super::error::code;

/// A CRD can change without a miss to show it.
const MAX_AGE: Duration = Duration::from_mins(10);

pub(super) struct Mapping {
    client: Client,
    resources: Documents<APIResourceList>,
    schemas: Documents<Document>,
}

pub(super) struct Target {
    pub(super) api: Api<DynamicObject>,
    pub(super) resource: ApiResource,
    pub(super) name: String,
    pub(super) uid: Option<String>,
    pub(super) namespaced: bool,
}

struct Documents<T>(Mutex<HashMap<String, (Instant, Arc<T>)>>);

impl<T: DeserializeOwned> Documents<T> {
    /// Looks in the cached document, and then in a fresh one.
    async fn find<U>(
        &self,
        client: &Client,
        path: &str,
        look: impl Fn(&Arc<T>) -> Option<U>,
    ) -> Result<Option<U>, OpError> {
        let cache = || self.0.lock();
        let cached =
            cache().get(path).filter(|(read, _)| read.elapsed() < MAX_AGE).and_then(|(_, document)| look(document));
        if cached.is_some() {
            return Ok(cached);
        }
        let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?;
        let document = match client.request::<T>(request).await {
            missing if code(&missing) == Some(404) => return Ok(None),
            other => Arc::new(other?),
        };
        cache().insert(path.into(), (Instant::now(), document.clone()));
        Ok(look(&document))
    }
}

impl Mapping {
    pub(super) fn new(client: Client) -> Self {
        Self { client, resources: Documents(Mutex::default()), schemas: Documents(Mutex::default()) }
    }

    pub(super) async fn target(&self, reference: &ObjectReference) -> Result<Target, OpError> {
        let required = |value: &Option<String>, field| {
            value
                .clone()
                .filter(|value| !value.is_empty())
                .ok_or_else(|| OpError::Invalid(format!("the object has no {field}")))
        };
        let api_version = required(&reference.api_version, "apiVersion")?;
        let kind = required(&reference.kind, "kind")?;
        let name = required(&reference.name, "name")?;
        let found = self.entry(&api_version, |entry| entry.kind == kind && !entry.name.contains('/')).await?;
        let entry =
            found.ok_or_else(|| OpError::Unsupported(format!("the server does not serve {kind} in {api_version}")))?;

        let resource = ApiResource::from_gvk_with_plural(&group_version(&api_version)?.with_kind(&kind), &entry.name);
        let api = if entry.namespaced {
            Api::namespaced_with(self.client.clone(), &required(&reference.namespace, "namespace")?, &resource)
        } else {
            Api::all_with(self.client.clone(), &resource)
        };
        Ok(Target { api, resource, name, uid: reference.uid.clone(), namespaced: entry.namespaced })
    }

    pub(super) async fn subresource(&self, resource: &ApiResource, name: &str) -> Result<APIResource, OpError> {
        let path = format!("{}/{name}", resource.plural);
        let found = self.entry(&resource.api_version, |entry| entry.name == path).await?;
        found.ok_or_else(|| OpError::Unsupported(format!("{} has no {name} subresource", resource.kind)))
    }

    /// The OpenAPI document that describes the kind. Without one, every list counts as a whole.
    pub(super) async fn schema(&self, resource: &ApiResource) -> Result<Arc<Document>, OpError> {
        let path = format!("/openapi/v3{}", path_of(&resource.api_version)?);
        let found = self
            .schemas
            .find(&self.client, &path, |document| document.describes(&kind_of(resource)).then(|| document.clone()));
        Ok(found.await?.unwrap_or_default())
    }

    async fn entry(
        &self,
        api_version: &str,
        is_it: impl Fn(&APIResource) -> bool,
    ) -> Result<Option<APIResource>, OpError> {
        let look = |list: &Arc<APIResourceList>| list.resources.iter().find(|entry| is_it(entry)).cloned();
        self.resources.find(&self.client, &path_of(api_version)?, look).await
    }
}

pub(super) fn reference_to(object: &Value) -> ObjectReference {
    let text = |value: &Value| value.as_str().map(String::from);
    let metadata = &object["metadata"];
    ObjectReference {
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        namespace: text(&metadata["namespace"]),
        name: text(&metadata["name"]),
        uid: text(&metadata["uid"]),
        ..ObjectReference::default()
    }
}

/// An `apiVersion` can come from a user's object, and goes into a URL.
fn group_version(api_version: &str) -> Result<GroupVersion, OpError> {
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    let parsed = api_version.splitn(2, '/').all(is_name).then(|| api_version.parse().ok()).flatten();
    parsed.ok_or_else(|| OpError::Invalid(format!("{api_version:?} is not an apiVersion")))
}

fn path_of(api_version: &str) -> Result<String, OpError> {
    let GroupVersion { group, version } = group_version(api_version)?;
    Ok(warmlog_apimachinery::documents::group_path(&group, &version))
}

pub(super) fn kind_of(ApiResource { group, version, kind, .. }: &ApiResource) -> GroupVersionKind {
    GroupVersionKind { group: group.clone(), version: version.clone(), kind: kind.clone() }
}
