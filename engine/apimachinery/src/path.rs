//! What the path of a Kubernetes API request names.

use warmlog_store::record::Resource;

/// A resource, or one object of it. The parts are as the URL spells them.
#[derive(Debug, PartialEq, Eq)]
pub struct ApiPath<'a> {
    /// The API group, empty for the core group.
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub subresource: Option<&'a str>,
}

impl<'a> ApiPath<'a> {
    /// `None` for discovery, and for whatever is not under `/api` or `/apis`.
    pub fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, version, rest) = match *segments {
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match *rest {
            ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, _, ..] => (Some(namespace), &rest[2..]),
            _ => (None, rest),
        };
        let name = rest.get(1).copied();
        let subresource = rest.get(2).copied();
        Some(Self { group, version, plural: rest.first()?, namespace, name, subresource })
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.group == resource.group && self.plural == resource.plural
    }

    /// Whether it is about Secrets or tokens.
    pub fn is_always_sensitive(&self) -> bool {
        matches!(
            (self.group, self.plural, self.subresource),
            ("", "secrets", _) | ("", "serviceaccounts", Some("token")) | ("authentication.k8s.io", "tokenreviews", _)
        )
    }

    /// These reach a workload and not the API, and can carry anything.
    pub fn is_tunnel(&self) -> bool {
        matches!(self.subresource, Some("proxy" | "exec" | "attach" | "portforward" | "log"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_parts() {
        let parts = |path| {
            ApiPath::parse(path)
                .map(|p| format!("{} {} {:?} {:?} {:?}", p.group, p.plural, p.namespace, p.name, p.subresource))
        };
        assert_eq!(
            parts("/apis/apps/v1/namespaces/n/deployments/d/scale").unwrap(),
            r#"apps deployments Some("n") Some("d") Some("scale")"#
        );
        assert_eq!(parts("/api/v1/namespaces/n/finalize").unwrap(), r#" namespaces None Some("n") Some("finalize")"#);
        assert_eq!(parts("/api/v1/namespaces/n").unwrap(), r#" namespaces None Some("n") None"#);
        assert_eq!(["/version", "/apis/apps/v1"].map(parts), [None, None]);
    }
}
