//! CompositeController and DecoratorController manifests. A field that would be ignored is refused by name.

use std::path::Path;
use std::time::Duration;

use http::Uri;
use kube::core::Duration as GoDuration;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use warmlog_apimachinery::{ResourceName, Selector};

use super::credentials::Security;
use super::documents::read_documents;
use crate::caches::resource_name;
use crate::webhook::HookUrl;

const GROUP: &str = "metacontroller.k8s.io/";
const API_VERSION: &str = "metacontroller.k8s.io/v1alpha1";
/// A finalizer's name has 63 characters after its slash.
const LONGEST_NAME: usize = 63 - "compositecontroller-".len();
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Manifest {
    pub(super) name: String,
    pub(super) flavor: Flavor,
    pub(super) parents: Vec<ParentRule>,
    pub(super) children: Vec<ChildRule>,
    pub(super) hooks: Hooks<Endpoint>,
    pub(super) resync: Option<Duration>,
    /// Each call has it, as it was written.
    pub(super) document: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flavor {
    Composite { generates_selector: bool },
    Decorator,
}

#[derive(Clone)]
pub(super) struct ParentRule {
    pub(super) resource: ResourceName,
    pub(super) labels: Selector,
    pub(super) annotations: Selector,
    pub(super) ignores_status: bool,
}

pub(super) struct ChildRule {
    pub(super) resource: ResourceName,
    pub(super) method: Method,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    OnDelete,
    Recreate,
    InPlace,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HookName {
    Customize,
    Sync,
    Finalize,
}

pub(super) type Hooks<T> = Vec<(HookName, T)>;

pub(super) struct Endpoint {
    pub(super) url: HookUrl,
    pub(super) version: Version,
    pub(super) is_strict: bool,
    pub(super) timeout: Duration,
    pub(super) security: Security,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Version {
    #[serde(alias = "")]
    V1,
    V2,
}

/// The fields of both kinds. [`Manifest::parse`] refuses those of the other.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    parent_resource: Option<ParentFields>,
    child_resources: Option<Vec<ChildFields>>,
    generate_selector: Option<bool>,
    resources: Option<Vec<ParentFields>>,
    attachments: Option<Vec<ChildFields>>,
    hooks: HooksFields,
    endpoint_configs: Option<Vec<Security>>,
    resync_period_seconds: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ParentFields {
    api_version: String,
    resource: String,
    label_selector: Option<Selector>,
    annotation_selector: Option<Selector>,
    ignore_status_changes: Option<bool>,
    /// Only the rolling methods use it.
    #[serde(rename = "revisionHistory")]
    _revision_history: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ChildFields {
    api_version: String,
    resource: String,
    update_strategy: Option<Strategy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Strategy {
    method: Option<String>,
    /// Only the rolling methods use them.
    #[serde(rename = "statusChecks")]
    _status_checks: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HooksFields {
    customize: Option<HookFields>,
    sync: Option<HookFields>,
    finalize: Option<HookFields>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HookFields {
    version: Option<Version>,
    webhook: serde_json::Map<String, Value>,
}

/// A webhook's other fields are its [`Security`].
#[derive(Deserialize)]
struct WebhookFields {
    url: Option<String>,
    service: Option<Service>,
    path: Option<String>,
    timeout: Option<GoDuration>,
    etag: Option<Value>,
    #[serde(rename = "responseUnMarshallMode")]
    mode: Option<Mode>,
}

const WEBHOOK_FIELDS: [&str; 6] = ["url", "service", "path", "timeout", "etag", "responseUnMarshallMode"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    namespace: String,
    port: Option<u16>,
    protocol: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Loose,
    Strict,
}

impl Manifest {
    /// The controllers in a file. Its other documents are passed over.
    pub fn read(path: &Path) -> Result<Vec<Self>, String> {
        let is_controller = |document: &Value| {
            document["apiVersion"].as_str().is_some_and(|version| version.starts_with(GROUP))
                || ["CompositeController", "DecoratorController"].iter().any(|kind| document["kind"] == *kind)
        };
        let parse = |document: Value| {
            let [kind, name] = [&document["kind"], &document["metadata"]["name"]].map(|it| it.as_str().unwrap_or("?"));
            let place = format!("{}: {kind} {name}", path.display());
            Self::parse(document).map_err(|problem| format!("{place}: {problem}"))
        };
        let manifests: Vec<_> =
            read_documents(path)?.into_iter().filter(is_controller).map(parse).collect::<Result<_, _>>()?;
        match manifests.is_empty() {
            true => Err(format!("{} has no CompositeController or DecoratorController", path.display())),
            false => Ok(manifests),
        }
    }

    pub(super) fn parse(document: Value) -> Result<Self, String> {
        if document["apiVersion"] != API_VERSION {
            return Err(format!("apiVersion: it must be {API_VERSION}"));
        }
        let name = document["metadata"]["name"].as_str().filter(|name| !name.is_empty());
        let name = name.ok_or("metadata.name: it is missing")?.to_owned();
        let spec: Spec = typed(&document["spec"], "spec")?;
        let (flavor, parents, children, foreign) = match document["kind"].as_str() {
            Some("CompositeController") => (
                Flavor::Composite { generates_selector: spec.generate_selector == Some(true) },
                ("parentResource", Vec::from_iter(spec.parent_resource)),
                ("childResources", spec.child_resources),
                &["resources", "attachments", "parentResource/annotationSelector"],
            ),
            Some("DecoratorController") => (
                Flavor::Decorator,
                ("resources", spec.resources.unwrap_or_default()),
                ("attachments", spec.attachments),
                &["parentResource", "childResources", "generateSelector"],
            ),
            _ => return Err("kind: it must be CompositeController or DecoratorController".into()),
        };
        if let Some(field) = foreign.iter().find(|field| document.pointer(&format!("/spec/{field}")).is_some()) {
            return Err(format!("spec.{}: this kind of controller has no such field", field.replace('/', ".")));
        }
        if parents.1.is_empty() {
            return Err(format!("spec.{}: it is missing", parents.0));
        }
        let resync = spec.resync_period_seconds.filter(|seconds| *seconds > 0);
        let manifest = Self {
            name,
            flavor,
            parents: each(parents.0, parents.1, ParentFields::rule)?,
            children: each(children.0, children.1.unwrap_or_default(), ChildFields::rule)?,
            hooks: spec.hooks.endpoints(&spec.endpoint_configs.unwrap_or_default())?,
            resync: resync.map(|seconds| Duration::from_secs(seconds.into())),
            document,
        };
        for (index, rule) in manifest.children.iter().enumerate() {
            let resource = rule.resource.in_any_version();
            if manifest.children[..index].iter().any(|earlier| earlier.resource.in_any_version() == resource) {
                return Err(format!("spec.{}[{index}]: {} is listed twice", children.0, resource.noun()));
            }
        }
        if manifest.hook(HookName::Finalize).is_some() && manifest.name.len() > LONGEST_NAME {
            return Err(format!(
                "metadata.name: it may have {LONGEST_NAME} characters, as the finalizer is named after it"
            ));
        }
        Ok(manifest)
    }

    pub(super) fn hook(&self, name: HookName) -> Option<&Endpoint> {
        self.hooks.iter().find(|(own, _)| *own == name).map(|(_, endpoint)| endpoint)
    }

    pub(super) fn finalizer(&self) -> String {
        let kind = if self.flavor == Flavor::Decorator { "decorator" } else { "composite" };
        format!("metacontroller.io/{kind}controller-{}", self.name)
    }
}

impl Flavor {
    /// What a call names the parent.
    pub(super) fn parent(self) -> &'static str {
        if self == Self::Decorator { "object" } else { "parent" }
    }

    /// What a call and an answer name the children.
    pub(super) fn children(self) -> &'static str {
        if self == Self::Decorator { "attachments" } else { "children" }
    }
}

impl HookName {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Customize => "customize",
            Self::Sync => "sync",
            Self::Finalize => "finalize",
        }
    }
}

fn typed<T: DeserializeOwned>(value: &Value, path: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{path}.{}", error.path());
        format!("{}: {}", path.trim_end_matches('.'), error.inner())
    })
}

fn each<T, R>(field: &str, entries: Vec<T>, rule: fn(T) -> Result<R, String>) -> Result<Vec<R>, String> {
    let place = |index| if field.ends_with('s') { format!("spec.{field}[{index}]") } else { format!("spec.{field}") };
    let rule = |(index, entry)| rule(entry).map_err(|problem| format!("{}: {problem}", place(index)));
    entries.into_iter().enumerate().map(rule).collect()
}

impl ParentFields {
    fn rule(self) -> Result<ParentRule, String> {
        Ok(ParentRule {
            resource: resource_name(&self.api_version, &self.resource)?,
            labels: self.label_selector.unwrap_or_default(),
            annotations: self.annotation_selector.unwrap_or_default(),
            ignores_status: self.ignore_status_changes == Some(true),
        })
    }
}

impl ChildFields {
    fn rule(self) -> Result<ChildRule, String> {
        let method = match self.update_strategy.and_then(|strategy| strategy.method).as_deref() {
            None | Some("" | "OnDelete") => Method::OnDelete,
            Some("Recreate") => Method::Recreate,
            Some("InPlace") => Method::InPlace,
            Some(other) => {
                return Err(format!(
                    "updateStrategy.method {other} is not supported; use OnDelete, Recreate or InPlace"
                ));
            }
        };
        Ok(ChildRule { resource: resource_name(&self.api_version, &self.resource)?, method })
    }
}

impl HooksFields {
    fn endpoints(self, by_host: &[Security]) -> Result<Hooks<Endpoint>, String> {
        if self.sync.is_none() && self.finalize.is_none() {
            return Err("spec.hooks: it has neither sync nor finalize".into());
        }
        for (index, security) in by_host.iter().enumerate() {
            security.check(true).map_err(|problem| format!("spec.endpointConfigs[{index}].{problem}"))?;
        }
        let hooks =
            [(HookName::Customize, self.customize), (HookName::Sync, self.sync), (HookName::Finalize, self.finalize)];
        let hooks = hooks.into_iter().filter_map(|(name, hook)| Some((name, hook?)));
        hooks
            .map(|(name, hook)| Ok((name, hook.endpoint(&format!("spec.hooks.{}.webhook", name.as_str()), by_host)?)))
            .collect()
    }
}

impl HookFields {
    fn endpoint(self, path: &str, by_host: &[Security]) -> Result<Endpoint, String> {
        let (own, others) = self.webhook.into_iter().partition(|(name, _)| WEBHOOK_FIELDS.contains(&name.as_str()));
        let webhook: WebhookFields = typed(&Value::Object(own), path)?;
        let security: Security = typed(&Value::Object(others), path)?;
        security.check(false).map_err(|problem| format!("{path}.{problem}"))?;
        if webhook.etag.as_ref().is_some_and(|etag| etag["enabled"] == true) {
            return Err(format!(
                "{path}.etag: it is not supported; remove it, since no hook is called without a cause"
            ));
        }
        let url = webhook.url().map_err(|problem| format!("{path}: {problem}"))?;
        let timeout = webhook.timeout.filter(|timeout| !timeout.is_negative()).map(Duration::from);
        let version = self.version.unwrap_or(Version::V1);
        Ok(Endpoint {
            is_strict: webhook.mode.map_or(version == Version::V2, |mode| mode == Mode::Strict),
            timeout: timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_TIMEOUT),
            security: security.or_that_of_host(by_host, &host_of(&url.0)),
            url,
            version,
        })
    }
}

impl WebhookFields {
    fn url(&self) -> Result<HookUrl, &'static str> {
        match (&self.url, &self.service, &self.path) {
            (Some(url), ..) => url.parse(),
            (None, Some(Service { name, namespace, port, protocol }), Some(path)) => {
                let protocol = protocol.as_deref().unwrap_or("http");
                format!("{protocol}://{name}.{namespace}:{}/{}", port.unwrap_or(80), path.trim_start_matches('/'))
                    .parse()
            }
            _ => Err("it needs `url`, or `service` and `path`"),
        }
    }
}

fn host_of(url: &Uri) -> String {
    url.authority().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(patch: Value) -> Result<Manifest, String> {
        let mut document = json!({
            "apiVersion": API_VERSION, "kind": "CompositeController", "metadata": {"name": "a"},
            "spec": {
                "parentResource": {"apiVersion": "example.com/v1", "resource": "widgets"},
                "hooks": {"sync": {"webhook": {"url": "http://a/sync"}}},
            },
        });
        json_patch::merge(&mut document["spec"], &patch);
        Manifest::parse(document)
    }

    #[test]
    fn what_is_not_built_or_is_misspelt_is_refused_by_name() {
        let child = |strategy| json!({"childResources": [{"apiVersion": "v1", "resource": "pods", "updateStrategy": strategy}]});
        let webhook = |fields| json!({"hooks": {"sync": {"webhook": fields}}});
        let secret = json!({"secretRef": {"name": "a", "namespace": "b", "key": "c"}});
        let pods = json!({"apiVersion": "v1", "resource": "pods"});
        let cases = [
            (
                child(json!({"method": "RollingInPlace"})),
                "spec.childResources[0]: updateStrategy.method RollingInPlace",
            ),
            (child(json!({"mehtod": "InPlace"})), "spec.childResources[0].updateStrategy.mehtod: unknown field"),
            (json!({"childResources": [pods, pods]}), "spec.childResources[1]: pods is listed twice"),
            (json!({"hooks": {"preUpdateChild": {}}}), "spec.hooks.preUpdateChild: unknown field"),
            (json!({"attachments": []}), "spec.attachments: this kind"),
            (json!({"parentResource": {"labelSelector": {"a": "b"}}}), "spec.parentResource.labelSelector.a: unknown"),
            (json!({"parentResource": {"apiVersion": "example.com"}}), "spec.parentResource: apiVersion"),
            (json!({"hooks": {"sync": null}}), "spec.hooks: it has neither"),
            (webhook(json!({"etag": {"enabled": true}})), "spec.hooks.sync.webhook.etag"),
            (webhook(json!({"timeout": "soon"})), "spec.hooks.sync.webhook.timeout"),
            (webhook(json!({"timout": "1s"})), "spec.hooks.sync.webhook.timout: unknown field"),
            (webhook(json!({"url": null})), "spec.hooks.sync.webhook: it needs `url`"),
            (
                webhook(json!({"authorization": secret, "basicAuth": {"secretRef": {"name": "a", "namespace": "b"}}})),
                "spec.hooks.sync.webhook.basicAuth",
            ),
        ];
        for (patch, start) in cases {
            let problem = parse(patch).err().unwrap_or_default();
            assert!(problem.starts_with(start), "{problem}");
        }
    }

    #[test]
    fn a_service_makes_a_url_and_version_two_is_strict_unless_it_says() {
        let webhook =
            json!({"url": null, "service": {"name": "a", "namespace": "b"}, "path": "/sync", "timeout": "1m30s"});
        let loose = json!({"url": "http://a", "responseUnMarshallMode": "loose"});
        let hooks =
            json!({"sync": {"version": "v2", "webhook": webhook}, "finalize": {"version": "v2", "webhook": loose}});
        let manifest = parse(json!({"hooks": hooks})).unwrap();
        let [sync, finalize] = [HookName::Sync, HookName::Finalize].map(|name| manifest.hook(name).unwrap());
        assert_eq!((sync.url.0.to_string(), sync.timeout.as_secs()), ("http://a.b:80/sync".into(), 90));
        assert_eq!((sync.is_strict, finalize.is_strict, finalize.timeout), (true, false, DEFAULT_TIMEOUT));
    }
}
