//! A request that an attempt made: what it is about, and what of it may be kept.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use warmlog_apimachinery::ApiPath;
use warmlog_store::record::{Exchange, Resource};
use warmlog_store::{Dictionaries, Key, Packer};

use super::{Completed, Secrets};

/// Larger bodies are lists, which would fill the log.
const MAX_KEPT_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Sent {
    pub method: String,
    pub url: String,
    pub body: Bytes,
}

pub struct Answer {
    pub(super) status: u16,
    pub(super) body: Bytes,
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

impl Sent {
    pub fn is_write(&self) -> bool {
        let in_query = || self.url.split(['?', '&']).skip(1).any(|parameter| parameter == "dryRun=All");
        let in_options = || {
            self.method == "DELETE"
                && serde_json::from_slice::<Value>(&self.body).is_ok_and(|options| options["dryRun"][0] == "All")
        };
        let reaches_storage = |target: ApiPath<'_>| !target.is_tunnel() && target.subresource != Some("token");
        ["POST", "PUT", "PATCH", "DELETE"].contains(&self.method.as_str())
            && self.target().is_some_and(reaches_storage)
            && !in_query()
            && !in_options()
    }

    /// Whether it is a write, and `answer` does not say what became of the object. An eviction's and a binding's do not.
    pub fn is_unclear(&self, answer: Option<&Answer>) -> bool {
        let lacks_version = |answer: &Answer| !answer.json["metadata"]["resourceVersion"].is_string();
        let is_silent = |answer: &Answer| answer.is_success() && self.method != "DELETE" && lacks_version(answer);
        self.is_write() && answer.is_none_or(|answer| answer.status >= 500 || is_silent(answer))
    }

    /// The name of the one object that it is about, from its URL or else from its body.
    pub fn object_name(&self) -> Option<String> {
        let in_body =
            || Some(serde_json::from_slice::<Value>(&self.body).ok()?["metadata"]["name"].as_str()?.to_owned());
        self.target()?.name.map(|name| percent_decode_str(name).decode_utf8_lossy().into()).or_else(in_body)
    }

    /// Notes the values in a sensitive request and its `reply`.
    pub fn note_bodies(&self, reply: Option<&Bytes>, secrets: &Secrets) {
        let bodies =
            [&self.body].into_iter().chain(reply).filter_map(|body| serde_json::from_slice::<Value>(body).ok());
        for body in bodies.filter(|body| !matches!(body["kind"].as_str(), Some("Status" | "DeleteOptions"))) {
            secrets.note_json(self.target().and_then(|target| target.name).unwrap_or_default(), &body);
        }
    }

    /// Whether the answer may go on for ever, or is not the API's own.
    pub fn is_stream(&self) -> bool {
        let is_watch =
            self.url.split(['?', '&']).skip(1).any(|parameter| parameter == "watch=true" || parameter == "watch=1");
        // The older form has `watch` where a resource's name would be.
        is_watch
            || self.target().is_some_and(|target| target.plural == "watch" && target.namespace.is_none())
            || self.target().is_some_and(|target| target.is_tunnel())
    }

    /// Whether its bodies stay off the disk. `sensitive` are the resources named so, besides Secrets.
    pub fn is_sensitive(&self, sensitive: &[Resource]) -> bool {
        self.target()
            .is_some_and(|target| target.is_always_sensitive() || sensitive.iter().any(|resource| target.is(resource)))
    }

    pub fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    pub fn target(&self) -> Option<ApiPath<'_>> {
        ApiPath::parse(self.path())
    }

    /// Whether it asks the server about itself, as discovery and OpenAPI do. Clients cache those answers.
    pub fn is_for_document(&self) -> bool {
        self.method == "GET"
            && self.target().is_none()
            && ["/api", "/openapi/", "/version"].iter().any(|start| self.url.starts_with(start))
    }

    pub(super) fn document<'a>(&'a self, answer: Option<&'a Answer>) -> Option<(&'a str, &'a [u8])> {
        answer.filter(|answer| answer.is_success() && self.is_for_document()).map(|answer| (self.path(), &*answer.body))
    }
}

impl Completed {
    pub(super) fn exchange(&self, sensitive: bool, secrets: &Secrets, packer: &mut Packer) -> Exchange {
        let sent = &self.sent;
        let answer = self.answer.as_ref();
        let is_tunnel = sent.target().is_some_and(|target| target.is_tunnel());
        let keeps_bodies = !sensitive && !is_tunnel && sent.document(answer).is_none();
        let object = sent.target().filter(|_| sent.is_write()).and_then(|target| {
            let made = answer.and_then(|answer| answer.json["metadata"]["name"].as_str());
            Some(Key::new(target.namespace, &secrets.mask(target.name.or(made)?)))
        });
        let mut keep = |body: &Bytes| {
            let body = Some(body).filter(|body| keeps_bodies && !body.is_empty() && body.len() <= MAX_KEPT_BYTES)?;
            packer.pack(&Dictionaries::default(), &secrets.mask_body(body)).ok()
        };
        Exchange {
            began: self.began,
            method: sent.method.as_str().into(),
            url: secrets.mask(if sensitive || is_tunnel { sent.path() } else { &sent.url }),
            object,
            status: answer.map(|answer| answer.status),
            version: answer.and_then(|answer| answer.json["metadata"]["resourceVersion"].as_str()).map(Into::into),
            request: keep(&sent.body),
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
    fn only_the_place_of_a_resource_makes_watch_a_stream() {
        assert!(sent("GET", "/api/v1/watch/namespaces/n/pods", "").is_stream());
        assert!(!sent("GET", "/api/v1/namespaces/watch/pods/p", "").is_stream());
        assert!(!sent("GET", "/apis/apps/v1/namespaces/n/deployments/watch/scale", "").is_stream());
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
