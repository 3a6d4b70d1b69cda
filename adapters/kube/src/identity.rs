//! Which cluster this is, and whether it still spells objects as it did. None of it needs a right
//! beyond discovery, though two rights make it surer.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use warmlog_apimachinery::Form;
use warmlog_apimachinery::documents::{definition_path, group_path};
use warmlog_apimachinery::form::JSON;
use warmlog_apimachinery::protobuf::is_stable_kind;
use warmlog_engine::feed::Identity;
use warmlog_store::record::{ClusterIdentity, Resource, Schema};
use warmlog_store::{Text, Uid};

use crate::discovery::served;
use crate::{ApiError, Catalog, Cluster};

/// A new CRD is served about a second before its schema is published. Taking that for no schema
/// would make its arrival look like a change.
const PUBLISHING_TRIES: u32 = 12;
const PUBLISHING_PAUSE: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    uid: Uid,
    generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Release {
    git_version: Text,
}

#[derive(Deserialize)]
struct OpenApiIndex {
    paths: BTreeMap<String, OpenApiEntry>,
}

#[derive(Deserialize)]
struct OpenApiEntry {
    #[serde(rename = "serverRelativeURL")]
    url: String,
}

pub(crate) async fn identify(cluster: &Cluster, resource: &Resource) -> Result<Identity, ApiError> {
    let (identity, release, resource, definition) = tokio::try_join!(
        identify_cluster(cluster),
        if_allowed(cluster.get_json::<Release>("/version", JSON)),
        describe(cluster, resource),
        definition(cluster, resource),
    )?;
    Ok(Identity {
        cluster: identity,
        schema: Schema { server: release.unwrap_or_default().git_version, definition },
        resource,
    })
}

pub async fn identify_cluster(cluster: &Cluster) -> Result<ClusterIdentity, ApiError> {
    let metadata = Form::METADATA.accept(false);
    let system = if_allowed(cluster.get_json::<Object>("/api/v1/namespaces/kube-system", &metadata)).await?;
    Ok(ClusterIdentity { system_uid: system.map(|system| system.metadata.uid), authorities: cluster.authorities() })
}

async fn describe(cluster: &Cluster, resource: &Resource) -> Result<Resource, ApiError> {
    let served = match served(cluster, &resource.group, &resource.version, &resource.plural).await {
        Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => return Ok(resource.clone()),
        other => other?,
    };
    served.ok_or_else(|| ApiError::Refused {
        status: StatusCode::NOT_FOUND,
        message: format!("it does not serve {resource} in {}", resource.version),
        retry_after: None,
        newer_token: None,
    })
}

fn may_be_custom(resource: &Resource) -> bool {
    resource.group.contains('.') && !is_stable_kind(&resource.api_version(), &resource.kind)
}

/// Changes whenever the CustomResourceDefinition does.
async fn definition(cluster: &Cluster, resource: &Resource) -> Result<Option<Text>, ApiError> {
    if !may_be_custom(resource) {
        return Ok(None);
    }
    match cluster.get_json::<Object>(&definition_path(resource), &Form::METADATA.accept(false)).await {
        Ok(Object { metadata }) => Ok(Some(format!("{}/{}", metadata.uid, metadata.generation.unwrap_or(0)).into())),
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
        Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => published_schema(cluster, resource).await,
        Err(error) => Err(error),
    }
}

/// What a CustomResourceDefinition says about finding, showing and selecting its objects, as far as it may be read.
pub(crate) async fn presentation(cluster: &Cluster, resource: &Resource) -> Option<Value> {
    may_be_custom(resource).then_some(())?;
    let definition = if_allowed(cluster.get_json::<Value>(&definition_path(resource), JSON)).await.ok()?;
    let Some(Value::Object(spec)) = definition.map(|mut definition| definition["spec"].take()) else {
        let mut categories = Catalog::read_one(cluster, &resource.group, &resource.version).await.ok()?.categories;
        categories.retain(|_, members| members.contains(&resource.to_string()));
        return Some(json!({"spec": {"names": {"categories": Vec::from_iter(categories.keys())}}}));
    };
    let trimmed = |version: &Value| {
        Value::from_iter(
            ["name", "additionalPrinterColumns", "selectableFields"].map(|field| (field, version[field].clone())),
        )
    };
    let versions = Vec::from_iter(spec.get("versions")?.as_array()?.iter().map(trimmed));
    Some(json!({"spec": {"names": spec.get("names"), "versions": versions}}))
}

/// The hash of the group version's OpenAPI document, which anyone may read. It also changes with
/// the other resources of the group.
async fn published_schema(cluster: &Cluster, resource: &Resource) -> Result<Option<Text>, ApiError> {
    let path = group_path(&resource.group, &resource.version);
    for _ in 0..PUBLISHING_TRIES {
        let Some(index) = if_allowed(cluster.get_json::<OpenApiIndex>("/openapi/v3", JSON)).await? else { break };
        match index.paths.get(path.trim_start_matches('/')) {
            Some(entry) => return Ok(entry.url.split_once("hash=").map(|(_, hash)| hash.into())),
            None => tokio::time::sleep(PUBLISHING_PAUSE).await,
        }
    }
    Ok(None)
}

/// Only a clear no becomes `None`. A passing fault must not look like a change.
async fn if_allowed<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<Option<T>, ApiError> {
    match request.await {
        Err(error) if matches!(error.status(), Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)) => Ok(None),
        other => other.map(Some),
    }
}
