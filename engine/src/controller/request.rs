//! A request that an attempt made: what it is about, and what of it may be kept.

use bytes::Bytes;
use serde_json::Value;
use warmlog_store::record::{Exchange, Resource};
use warmlog_store::{Dictionaries, Key, Packer, Time};

use crate::ApiPath;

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

impl Sent {
    /// Whether it can change an object.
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

    /// Whether the answer may go on for ever, or is not the API's own.
    pub fn is_stream(&self) -> bool {
        let is_watch =
            self.url.split(['?', '&']).skip(1).any(|parameter| parameter == "watch=true" || parameter == "watch=1");
        is_watch
            || self.path().contains("/watch/") && self.method == "GET"
            || self.target().is_some_and(|target| target.is_tunnel())
    }

    /// Whether its bodies stay off the disk. `sensitive` are the resources named so, besides Secrets.
    pub fn is_sensitive(&self, sensitive: &[Resource]) -> bool {
        self.target()
            .is_some_and(|target| target.is_always_sensitive() || sensitive.iter().any(|resource| target.is(resource)))
    }

    /// Its URL without the query.
    pub fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    /// What its URL names.
    pub fn target(&self) -> Option<ApiPath<'_>> {
        ApiPath::parse(self.path())
    }

    /// Whether it asks the server about itself, as discovery and OpenAPI do. Clients cache those answers.
    pub fn is_for_document(&self) -> bool {
        self.method == "GET"
            && self.target().is_none()
            && ["/api", "/openapi/", "/version"].iter().any(|start| self.url.starts_with(start))
    }

    /// The path and the content of a document that was given.
    pub(super) fn document<'a>(&'a self, answer: Option<&'a Answer>) -> Option<(&'a str, &'a [u8])> {
        answer.filter(|answer| answer.is_success() && self.is_for_document()).map(|answer| (self.path(), &*answer.body))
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
        let keeps_bodies = !sensitive && !is_tunnel && self.document(answer).is_none();
        let object = self.target().filter(|_| self.is_write()).and_then(|target| {
            let made = answer.and_then(|answer| answer.json["metadata"]["name"].as_str());
            Some(Key::new(target.namespace, target.name.or(made)?))
        });
        let mut keep = |body: &Bytes| {
            let body = Some(body).filter(|body| keeps_bodies && !body.is_empty() && body.len() <= MAX_KEPT_BYTES)?;
            packer.pack(&Dictionaries::default(), body).ok()
        };
        Exchange {
            began,
            method: self.method.as_str().into(),
            url: if sensitive || is_tunnel { self.path() } else { &self.url }.into(),
            object,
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
    fn a_dry_run_is_no_write() {
        let pod = "/api/v1/namespaces/n/pods/p";
        assert!(sent("DELETE", pod, "{}").is_write());
        assert!(!sent("DELETE", pod, r#"{"dryRun":["All"]}"#).is_write());
        assert!(!sent("PATCH", &format!("{pod}?&dryRun=All"), "{}").is_write());
        assert!(!sent("POST", &format!("{pod}/exec"), "").is_write());
    }
}
