//! The URLs of a feed's requests.

use warmlog_apimachinery::FieldSelector;
use warmlog_apimachinery::documents::group_path;
use warmlog_store::Key;
use warmlog_store::record::FeedSpec;

/// The feed's URL. Parameters with no value are left out.
pub(crate) fn url(spec: &FeedSpec, parameters: &[(&str, &str)]) -> String {
    let scope = spec.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let selectors = [("labelSelector", spec.labels.as_str()), ("fieldSelector", spec.fields.as_str())];
    let given: Vec<_> = parameters.iter().chain(&selectors).filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(given).expect("pairs of strings encode");
    format!("{}{scope}/{}?{query}", group_path(&spec.resource.group, &spec.resource.version), spec.resource.plural)
}

/// With a namespace and a name, the server looks at one key and not at every object.
pub(crate) fn probe_key(spec: &FeedSpec) -> Key {
    let namespace = spec.namespace.as_deref().or(spec.resource.namespaced.then_some("default"));
    // A Role may allow only the name that the feed asks for.
    Key::new(namespace, field_selector(spec).name().unwrap_or("warmlog-probe"))
}

pub(super) fn field_selector(spec: &FeedSpec) -> FieldSelector {
    spec.fields.parse().unwrap_or_default()
}
