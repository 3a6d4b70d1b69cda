//! The names of namespaces, and of resources as kubectl reads them: `po`, `Pod`, `widgets.v1.example.com`.

use std::fmt;
use std::str::FromStr;

use warmlog_store::record::Resource;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceName(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a resource name; use a form such as pods, deployments.apps or widgets.v1.example.com")]
pub struct InvalidName(String);

impl FromStr for ResourceName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        // kubectl spells the core group as a trailing dot: `pods.v1.`.
        let valid = text.strip_suffix('.').unwrap_or(text).split('.').all(word);
        if valid { Ok(Self(text.into())) } else { Err(InvalidName(text.into())) }
    }
}

impl From<&Resource> for ResourceName {
    fn from(Resource { plural, version, group, .. }: &Resource) -> Self {
        Self(format!("{plural}.{version}.{group}"))
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResourceName {
    pub fn version(&self) -> Option<&str> {
        self.0.split('.').nth(1).filter(|part| looks_like_version(part))
    }

    pub fn group(&self) -> Option<&str> {
        let (_, qualifier) = self.0.split_once('.')?;
        match self.version() {
            Some(_) => Some(qualifier.split_once('.').map_or("", |(_, group)| group)),
            None => Some(qualifier),
        }
    }

    /// Whether a CustomResourceDefinition could add this resource. Their groups have a dot.
    pub fn could_be_custom(&self) -> bool {
        self.group().is_some_and(|group| group.contains('.'))
    }

    #[must_use]
    pub fn in_any_version(&self) -> Self {
        match self.group() {
            Some(group) => Self(format!("{}.{group}", self.noun())),
            None => self.clone(),
        }
    }

    /// The best match among `resources`, which stand in the server's order of preference.
    pub fn find<'a>(&self, resources: impl IntoIterator<Item = &'a Resource>) -> Option<&'a Resource> {
        let ranked = resources.into_iter().filter_map(|resource| Some((self.distance(resource)?, resource)));
        ranked.min_by_key(|(distance, _)| *distance).map(|(_, resource)| resource)
    }

    pub fn noun(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }

    /// A whole group beats the start of one, and a full name beats a short one.
    fn distance(&self, resource: &Resource) -> Option<(bool, bool)> {
        let is_abbreviation = |group: &str| {
            let rest = resource.group.strip_prefix(&group.to_ascii_lowercase())?;
            (rest.is_empty() || rest.starts_with('.')).then_some(!rest.is_empty())
        };
        // What follows the first dot is a version and a group, or else a group.
        let abbreviated_group = self.0.split_once('.').map_or(Some(false), |(_, qualifier)| {
            let (version, group) = qualifier.split_once('.').unwrap_or((qualifier, ""));
            is_abbreviation(group).filter(|_| version == resource.version).or_else(|| is_abbreviation(qualifier))
        })?;
        let is_noun = |name: &warmlog_store::Text| name.eq_ignore_ascii_case(self.noun());
        let full = [&resource.plural, &resource.singular, &resource.kind].into_iter().any(is_noun);
        (full || resource.short_names.iter().any(is_noun)).then_some((abbreviated_group, !full))
    }
}

/// The groups of Kubernetes itself, as discovery orders them. All others come after these, by name.
const GROUPS: &str = " apiregistration.k8s.io apps events.k8s.io authentication.k8s.io authorization.k8s.io autoscaling \
    batch certificates.k8s.io networking.k8s.io policy rbac.authorization.k8s.io storage.k8s.io \
    admissionregistration.k8s.io apiextensions.k8s.io scheduling.k8s.io coordination.k8s.io node.k8s.io discovery.k8s.io \
    resource.k8s.io flowcontrol.apiserver.k8s.io";

/// Sorts resources in the server's order of preference, which decides a name that several answer to.
pub fn preference(resource: &Resource) -> impl Ord + use<> {
    let rank = GROUPS.split(' ').position(|group| group == resource.group).unwrap_or(usize::MAX);
    (rank, resource.group.clone(), resource.plural.clone())
}

/// Not only `v1beta1`: some CRDs have versions such as `v1api20200601`.
fn looks_like_version(text: &str) -> bool {
    text.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// A valid namespace name, which is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace(String);

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let allowed = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        if allowed && (1..=63).contains(&name.len()) && name.trim_matches('-') == name {
            Ok(Self(name.into()))
        } else {
            Err(format!("{name:?} is not a namespace name, which is up to 63 lowercase letters, digits and '-'"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_resolve_as_in_kubectl() {
        let served = [
            ("", "v1", "Pod", "po"),
            ("", "v1", "Event", "ev"),
            ("events.k8s.io", "v1", "Event", "ev"),
            ("apps", "v1", "Deployment", "widget"),
            ("example.com", "v2", "Widget", "wd"),
            ("example.com", "v1beta1", "Widget", "wd"),
        ]
        .map(|(group, version, kind, short)| Resource {
            group: group.into(),
            version: version.into(),
            plural: format!("{}s", kind.to_lowercase()).into(),
            kind: kind.into(),
            short_names: vec![short.into()],
            ..Resource::default()
        });
        let find = |name: &str| {
            let found = name.parse::<ResourceName>().unwrap().find(&served);
            served.iter().position(|resource| Some(resource) == found)
        };
        for name in ["po", "Pod", "PODS", "pods.v1", "pods.v1.", "pods."] {
            assert_eq!(find(name), Some(0), "{name}");
        }
        assert_eq!(["ev", "events.events.k8s.io", "events.events"].map(find), [Some(1), Some(2), Some(2)]);
        assert_eq!(["deployments.apps", "Deployment.v1.apps"].map(find), [Some(3); 2]);
        assert_eq!(["widget", "wd.example.com", "widgets.v1beta1.example.com"].map(find), [Some(4), Some(4), Some(5)]);
        assert_eq!(["podz", "pods.apps", "widgets.v3.example.com", "widgets.exam"].map(find), [None; 4]);
    }

    #[test]
    fn only_a_dotted_group_can_come_later() {
        let could = |name: &str| name.parse::<ResourceName>().unwrap().could_be_custom();
        assert_eq!(
            ["a.example.com", "a.v1.example.com", "a.v1.apps", "a.apps", "a"].map(could),
            [true, true, false, false, false]
        );
    }
}
