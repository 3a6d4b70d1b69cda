//! What the log keeps of a call: the hook, and its answer with nothing sensitive in it. The cache has the rest.

use http::StatusCode;
use serde_json::{Value, json};
use warmlog_engine::controller::Secrets;
use warmlog_store::record::Exchange;
use warmlog_store::{Dictionaries, Packer, Time};

use super::answer::{Answer, Child};
use super::applied::hash;
use super::call::Call;

/// Where the store keeps the manifest of a controller.
pub(super) fn manifest_path(controller: &str) -> String {
    format!("{}{controller}", Exchange::HOOK)
}

impl Call<'_> {
    /// `None` if no hook was called.
    pub(super) fn exchange(&self, began: Time, answer: Option<&Answer>) -> Option<Exchange> {
        let (hook, status) = self.last?;
        let resources = self.claims.kinds.iter().map(|kind| kind.cache.resource());
        let pack =
            |answer| Packer::default().pack(&Dictionaries::default(), self.recorded(answer).to_string().as_bytes());
        Some(Exchange {
            began,
            method: "POST".into(),
            url: Exchange::hook_url(hook.as_str(), resources.chain([&self.parent.cached.feed.resource])),
            object: None,
            status: status.as_ref().map(StatusCode::as_u16),
            version: None,
            request: None,
            reply: answer.and_then(|answer| pack(answer).ok()),
        })
    }

    pub(super) fn recorded(&self, answer: &Answer) -> Value {
        let child = |Child { kind, object, .. }: &Child| {
            if self.claims.kinds[*kind].cache.is_sensitive() { envelope_of(object) } else { object.clone() }
        };
        let of_parent = |value: Value| if self.parent.cached.feed.sensitive { withheld(&value) } else { value };
        let recorded = json!({
            "children": Value::from_iter(answer.children.iter().map(child)),
            "status": of_parent(json!(answer.status)),
            "labels": answer.labels,
            "annotations": of_parent(json!(answer.annotations)),
            "resyncAfterSeconds": answer.resync.map(|delay| delay.as_secs_f64()),
            "finalized": answer.finalized,
        });
        masked(&recorded, &self.caches.attempt.ticket.secrets)
    }
}

fn masked(value: &Value, secrets: &Secrets) -> Value {
    serde_json::from_slice(&secrets.mask_body(&value.to_string().into())).unwrap_or_default()
}

fn envelope_of(object: &Value) -> Value {
    let metadata = ["name", "namespace", "labels"].map(|field| (field, object["metadata"][field].clone()));
    let mut rest = object.clone();
    rest["metadata"]["labels"] = Value::Null;
    let mut envelope = withheld(&json!([rest, {object["type"].as_str().unwrap_or_default(): null}]));
    json_patch::merge(
        &mut envelope,
        &json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": Value::from_iter(metadata)}),
    );
    envelope
}

/// A hash of the names of its fields, and of none of its values. So a replay with stand-ins can compare it.
fn withheld(value: &Value) -> Value {
    fn shape(value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(shape).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect(),
            _ => Value::Null,
        }
    }
    json!({"withheldFields": hash(&shape(value))})
}
