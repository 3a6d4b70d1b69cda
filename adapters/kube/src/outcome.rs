//! Finding out what a write did, when its answer does not say. One small list spares the shared feed a proof.

use serde::Deserialize;
use serde_json::Value;
use warmlog_apimachinery::FieldSelector;
use warmlog_apimachinery::documents::group_path;
use warmlog_apimachinery::form::JSON;
use warmlog_engine::controller::Sent;

use crate::Cluster;

#[derive(Deserialize)]
struct List {
    metadata: Value,
    items: Vec<Value>,
}

/// The objects that `write` may have changed, as they are now. `None` if that cannot be found out.
pub(crate) async fn objects_after(cluster: &Cluster, write: &Sent) -> Option<Vec<Value>> {
    let target = write.target()?;
    let selector = match write.object_name() {
        Some(name) => ("fieldSelector", FieldSelector::default().with_name(&name).to_string()),
        None if write.method == "POST" => ("labelSelector", labels_of(write)?),
        None => return None,
    };
    let scope = target.namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let query = serde_urlencoded::to_string([selector, ("limit", "100".into())]).ok()?;
    let url = format!("{}{scope}/{}?{query}", group_path(target.group, target.version), target.plural);
    let list: List = cluster.get_json(&url, JSON).await.ok()?;
    list.metadata["continue"].as_str().is_none_or(str::is_empty).then_some(list.items)
}

/// The server was to choose the name, so the object can only be found by its labels.
fn labels_of(write: &Sent) -> Option<String> {
    let object: Value = serde_json::from_slice(&write.body).ok()?;
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    let terms = labels.map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
    Some(terms.collect::<Option<Vec<_>>>()?.join(","))
}
