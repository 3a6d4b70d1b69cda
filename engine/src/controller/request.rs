//! A request that an attempt made: what it is about, and what of it may be kept.

use bytes::Bytes;
use serde_json::Value;
use warmlog_store::record::{Exchange, Resource};
use warmlog_store::{Dictionaries, Packer, Time};

/// Larger bodies are lists, which would fill the log.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// A request to the API server, as it is sent.
#[derive(Clone)]
pub struct Sent {
    /// The HTTP method.
    pub method: String,
    /// The path and the query.
    pub url: String,
    /// Its body.
    pub body: Bytes,
}

/// The server's answer.
pub struct Answer {
    pub(super) status: u16,
    body: Bytes,
    /// The answer to a write, or null.
    pub(super) json: Value,
}

impl Answer {
    /// `body` is empty for a stream.
    pub fn new(sent: &Sent, status: u16, body: Bytes) -> Self {
        let is_needed = sent.is_write() || sent.target().is_some_and(|target| target.is_always_sensitive());
        let json = is_needed.then(|| serde_json::from_slice(&body).ok()).flatten().unwrap_or_default();
        Self { status, body, json }
    }

    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// What a URL names.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Target<'a> {
    group: &'a str,
    plural: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) name: Option<&'a str>,
    pub(super) subresource: Option<&'a str>,
}

impl Target<'_> {
    pub(super) fn is(&self, resource: &Resource) -> bool {
        self.group == resource.group && self.plural == resource.plural
    }

    fn is_always_sensitive(&self) -> bool {
        matches!(
            (self.group, self.plural, self.subresource),
            ("", "secrets", _) | ("", "serviceaccounts", Some("token")) | ("authentication.k8s.io", "tokenreviews", _)
        )
    }

    /// These reach a workload and not the API, and can carry anything.
    fn is_tunnel(&self) -> bool {
        matches!(self.subresource, Some("proxy" | "exec" | "attach" | "portforward" | "log"))
    }
}

impl Sent {
    /// Whether it can change an object.
    pub fn is_write(&self) -> bool {
        let in_query = || self.url.split(['?', '&']).skip(1).any(|parameter| parameter == "dryRun=All");
        let in_options = || {
            self.method == "DELETE"
                && serde_json::from_slice::<Value>(&self.body).is_ok_and(|options| options["dryRun"][0] == "All")
        };
        let reaches_storage = |target: Target<'_>| !target.is_tunnel() && target.subresource != Some("token");
        ["POST", "PUT", "PATCH", "DELETE"].contains(&self.method.as_str())
            && self.target().is_some_and(reaches_storage)
            && !in_query()
            && !in_options()
    }

    /// Whether the answer may go on for ever, or is not the API's own.
    pub fn is_stream(&self) -> bool {
        let is_watch =
            self.url.split(['?', '&']).skip(1).any(|parameter| parameter == "watch=true" || parameter == "watch=1");
        is_watch
            || self.path().contains("/watch/") && self.method == "GET"
            || self.target().is_some_and(|target| target.is_tunnel())
    }

    pub(super) fn is_sensitive(&self, sensitive: &[Resource]) -> bool {
        self.target()
            .is_some_and(|target| target.is_always_sensitive() || sensitive.iter().any(|resource| target.is(resource)))
    }

    fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    pub(super) fn target(&self) -> Option<Target<'_>> {
        let segments: Vec<_> = self.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match *segments {
            ["api", _, ref rest @ ..] => ("", rest),
            ["apis", group, _, ref rest @ ..] => (group, rest),
            _ => return None,
        };
        let (namespace, rest) = match *rest {
            ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, _, ..] => (Some(namespace), &rest[2..]),
            _ => (None, rest),
        };
        Some(Target {
            group,
            plural: rest.first()?,
            namespace,
            name: rest.get(1).copied(),
            subresource: rest.get(2).copied(),
        })
    }

    /// The record of it. `answer` is `None` if none came.
    pub(super) fn exchange(
        &self,
        answer: Option<&Answer>,
        sensitive: bool,
        began: Time,
        packer: &mut Packer,
    ) -> Exchange {
        let is_tunnel = self.target().is_some_and(|target| target.is_tunnel());
        let keeps_bodies = !sensitive && !is_tunnel && !self.url.starts_with("/openapi/");
        let mut keep = |body: &Bytes| {
            let body = Some(body).filter(|body| keeps_bodies && !body.is_empty() && body.len() <= MAX_KEPT_BYTES)?;
            packer.pack(&Dictionaries::default(), body).ok()
        };
        Exchange {
            began,
            method: self.method.as_str().into(),
            url: if sensitive || is_tunnel { self.path() } else { &self.url }.into(),
            status: answer.map(|answer| answer.status),
            version: answer.and_then(|answer| answer.json["metadata"]["resourceVersion"].as_str()).map(Into::into),
            request: keep(&self.body),
            reply: answer.and_then(|answer| keep(&answer.body)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(method: &str, url: &str, body: &'static str) -> Sent {
        Sent { method: method.into(), url: url.into(), body: body.into() }
    }

    #[test]
    fn urls_name_their_targets() {
        let parts = |url| {
            sent("GET", url, "")
                .target()
                .map(|t| format!("{} {} {:?} {:?} {:?}", t.group, t.plural, t.namespace, t.name, t.subresource))
        };
        assert_eq!(
            parts("/apis/apps/v1/namespaces/n/deployments/d/scale?x=1").unwrap(),
            r#"apps deployments Some("n") Some("d") Some("scale")"#
        );
        assert_eq!(parts("/api/v1/namespaces/n/finalize").unwrap(), r#" namespaces None Some("n") Some("finalize")"#);
        assert_eq!(parts("/api/v1/namespaces/n").unwrap(), r#" namespaces None Some("n") None"#);
        assert_eq!(["/version", "/apis/apps/v1"].map(parts), [None, None]);
    }

    #[test]
    fn a_dry_run_is_no_write() {
        let pod = "/api/v1/namespaces/n/pods/p";
        assert!(sent("DELETE", pod, "{}").is_write());
        assert!(!sent("DELETE", pod, r#"{"dryRun":["All"]}"#).is_write());
        assert!(!sent("PATCH", &format!("{pod}?&dryRun=All"), "{}").is_write());
        assert!(!sent("POST", &format!("{pod}/exec"), "").is_write());
    }
}
