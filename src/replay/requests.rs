//! The requests of one recorded attempt: answering with them, and comparing with them.

use std::sync::Arc;

use bytes::Bytes;
use http::{Response, StatusCode};
use kube::client::Body;
use serde_json::{Value, json};
use tower::BoxError;
use warmlog_apimachinery::documents::{categories, group_path, resource_list, status};
use warmlog_engine::cache::Cache;
use warmlog_engine::controller::{Secrets, Sent};
use warmlog_inspect::history::{CONDITION_TIMES, FieldChange, FieldPath, Rerun, compare};
use warmlog_store::record::Exchange;
use warmlog_store::{Dictionaries, Text};

use super::{Difference, Rules};

/// What differs between two reports of the same Event. Recorders also choose between a create and a patch by the clock.
const EVENT_NOISE: [&str; 11] = [
    "/metadata/name",
    "/metadata/generateName",
    "/eventTime",
    "/series",
    "/count",
    "/firstTimestamp",
    "/lastTimestamp",
    "/deprecatedCount",
    "/deprecatedFirstTimestamp",
    "/deprecatedLastTimestamp",
    "/reportingInstance",
];

pub(super) struct RecordedRequests {
    /// Those that no request has matched yet.
    unused: Vec<(Sent, Exchange)>,
    documents: Vec<(Text, Arc<warmlog_store::Body>)>,
    view: Cache,
    rules: Arc<Rules>,
    /// The stand-ins' values, which are masked as the real ones were.
    secrets: Secrets,
    differences: Vec<Difference>,
    unanswerable: Option<String>,
}

fn unpacked(body: Option<&warmlog_store::Body>) -> Option<Bytes> {
    Some(Dictionaries::default().unpack(body?).ok()??.into())
}

fn parsed(body: &[u8]) -> Option<Value> {
    (!body.is_empty()).then(|| serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into()))
}

fn masked(sent: &Sent, secrets: &Secrets) -> Sent {
    Sent { method: sent.method.clone(), url: secrets.mask(&sent.url), body: secrets.mask_body(&sent.body) }
}

fn named(sent: &Sent) -> String {
    format!("{} {}", sent.method, sent.url.trim_end_matches('?').replacen("?&", "?", 1))
}

fn reply(code: u16, body: impl Into<Bytes>) -> Result<Response<Body>, BoxError> {
    Ok(Response::builder().status(code).header("content-type", "application/json").body(body.into().into())?)
}

fn refusal(code: StatusCode, message: &str) -> Result<Response<Body>, BoxError> {
    reply(code.as_u16(), status(code, message).to_string())
}

impl RecordedRequests {
    pub(super) fn new(rerun: &Rerun, rules: Arc<Rules>) -> Self {
        let secrets = &rerun.attempt.ticket.secrets;
        rules.stand_ins.iter().for_each(|stand_in| secrets.note_json("", stand_in));
        let with_request = |exchange: &Exchange| {
            let body = unpacked(exchange.request.as_ref()).unwrap_or_default();
            let sent = Sent { method: exchange.method.to_string(), url: exchange.url.clone(), body };
            // A value that the original sent before it had read it was recorded as it was.
            (masked(&sent, secrets), exchange.clone())
        };
        Self {
            unused: rerun.exchanges.iter().map(with_request).collect(),
            documents: rerun.documents.iter().map(|(path, body)| (path.clone(), body.clone())).collect(),
            view: rerun.attempt.view.clone(),
            rules,
            secrets: secrets.clone(),
            differences: Vec::new(),
            unanswerable: None,
        }
    }

    pub(super) fn answer(&mut self, unmasked: &Sent) -> Result<Response<Body>, BoxError> {
        if self.is_sensitive(unmasked) {
            unmasked.note_bodies(None, &self.secrets);
        }
        let sent = &masked(unmasked, &self.secrets);
        let Some(index) = self.find(sent) else {
            if sent.is_for_document() {
                return self.document(sent);
            }
            self.differences.push(Difference::Unrecorded { request: named(sent), body: self.shown(sent) });
            return refusal(StatusCode::NOT_IMPLEMENTED, "the recording has no reply to this request");
        };
        let (recorded, exchange) = self.unused.remove(index);
        for (_, change) in self.changes(&recorded, sent) {
            self.differences.push(Difference::Changed {
                request: named(sent),
                path: change.path,
                recorded: change.old,
                replayed: change.new,
            });
        }
        let code = StatusCode::from_u16(exchange.status.ok_or("the connection failed, as it did in the recording")?)?;
        match unpacked(exchange.reply.as_ref()) {
            Some(body) => reply(code.as_u16(), self.secrets.unmask_body(&body)),
            None if !code.is_success() => refusal(code, "the reply is not recorded"),
            None if sent.is_for_document() => self.document(sent),
            None => self.stand_in(unmasked, &exchange, code),
        }
    }

    /// The differences, and why the attempt cannot be replayed, if it cannot.
    pub(super) fn finish(mut self) -> (Vec<Difference>, Option<String>) {
        let missing = self.unused.iter().filter(|(recorded, _)| recorded.is_write());
        let missing =
            missing.map(|(recorded, _)| Difference::Missing { request: named(recorded), body: parsed(&recorded.body) });
        self.differences.extend(missing);
        (self.differences, self.unanswerable)
    }

    /// Of the requests that go to the same place, the first with the same body, or else the first.
    fn find(&self, sent: &Sent) -> Option<usize> {
        let parameters = |sent: &Sent| {
            let mut parameters =
                Vec::from_iter(sent.url.split(['?', '&']).skip(1).filter(|pair| !pair.is_empty()).map(String::from));
            parameters.sort();
            parameters
        };
        let is_alike = |(recorded, exchange): &(Sent, Exchange)| {
            // Of a sensitive request, the query is not recorded.
            let has_same_query =
                parameters(recorded) == parameters(sent) || (exchange.reply.is_none() && !recorded.url.contains('?'));
            (self.is_event(recorded) && self.is_event(sent))
                || (recorded.method == sent.method && recorded.path() == sent.path() && has_same_query)
        };
        let alike = Vec::from_iter((0..self.unused.len()).filter(|index| is_alike(&self.unused[*index])));
        alike.iter().find(|index| self.changes(&self.unused[**index].0, sent).is_empty()).or(alike.first()).copied()
    }

    fn is_event(&self, sent: &Sent) -> bool {
        let is_events =
            sent.target().is_some_and(|path| path.plural == "events" && ["", "events.k8s.io"].contains(&path.group));
        is_events && sent.is_write() && sent.method != "DELETE" && !self.rules.compares_everything
    }

    fn changes(&self, recorded: &Sent, replayed: &Sent) -> Vec<(FieldPath, FieldChange)> {
        // A body that was not recorded cannot be compared.
        let bodies =
            self.comparable(recorded).map(|recorded| (recorded, self.comparable(replayed).unwrap_or_default()));
        bodies.map(|(recorded, replayed)| compare(&recorded, &replayed)).unwrap_or_default()
    }

    fn comparable(&self, sent: &Sent) -> Option<Value> {
        let mut body = parsed(&sent.body)?;
        let by_default = CONDITION_TIMES.iter().filter(|_| !self.rules.compares_everything);
        self.rules.ignored.iter().chain(by_default).for_each(|pattern| pattern.remove_from(&mut body));
        for (parent, name) in
            EVENT_NOISE.iter().filter(|_| self.is_event(sent)).filter_map(|pointer| pointer.rsplit_once('/'))
        {
            body.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(name));
        }
        Some(body)
    }

    /// A report is printed, and so has no more of a sensitive object than the log has.
    fn shown(&self, sent: &Sent) -> Option<Value> {
        parsed(&sent.body).filter(|_| !self.is_sensitive(sent))
    }

    fn is_sensitive(&self, sent: &Sent) -> bool {
        let sensitive = Vec::from_iter(
            self.view
                .tables()
                .map(|(_, table)| table.spec())
                .filter(|spec| spec.sensitive)
                .map(|spec| spec.resource.clone()),
        );
        sent.is_sensitive(&sensitive)
    }

    /// The original may have had it cached from an earlier attempt.
    fn document(&self, sent: &Sent) -> Result<Response<Body>, BoxError> {
        let recorded =
            self.documents.iter().find(|(path, _)| path == sent.path()).and_then(|(_, body)| unpacked(Some(body)));
        let of_feeds = || {
            let resources = Vec::from_iter(
                self.view.resources().filter(|resource| group_path(&resource.group, &resource.version) == sent.path()),
            );
            resource_list(&resources, |resource| categories(resource, &Value::Null)).map(|list| list.to_string().into())
        };
        recorded
            .or_else(of_feeds)
            .map_or_else(|| refusal(StatusCode::NOT_FOUND, "the document is not recorded"), |body| reply(200, body))
    }

    /// For a success whose reply is not recorded.
    fn stand_in(&mut self, sent: &Sent, exchange: &Exchange, code: StatusCode) -> Result<Response<Body>, BoxError> {
        let path = sent.target().filter(|path| path.subresource.is_none());
        let name = exchange.object.as_ref().map(|key| key.name()).or(path.as_ref().and_then(|path| path.name));
        let is_it = |object: &&Value| {
            let metadata = &object["metadata"];
            let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
            // A plural may change the kind's last letter.
            let is_of_kind = |plural: &str| plural.starts_with(kind.trim_end_matches('y'));
            path.as_ref()
                .is_some_and(|path| is_of_kind(path.plural) && metadata["namespace"].as_str() == path.namespace)
                && metadata["name"].as_str() == name
        };
        // The server stored what was sent, except for defaults.
        let written = || {
            parsed(&sent.body).filter(|body| path.is_some() && exchange.version.is_some() && body["kind"].is_string())
        };
        let deleted =
            || (sent.method == "DELETE").then(|| json!({"kind": "Status", "apiVersion": "v1", "status": "Success"}));
        match deleted().or_else(written).or_else(|| self.rules.stand_ins.iter().find(is_it).cloned()) {
            Some(mut object) => {
                if let (Some(metadata), Some(name)) = (object.get_mut("metadata").and_then(Value::as_object_mut), name)
                {
                    metadata.insert("name".into(), name.into());
                    metadata.extend(
                        exchange.version.iter().map(|version| ("resourceVersion".into(), version.as_str().into())),
                    );
                }
                reply(code.as_u16(), object.to_string())
            }
            None => {
                let why = format!(
                    "the reply to {} is not recorded, as it is sensitive, a stream or very large; a sensitive object needs a stand-in",
                    named(sent)
                );
                Err(self.unanswerable.get_or_insert(why).as_str().into())
            }
        }
    }
}
