//! A failure as an Event on the parent, where `kubectl describe` shows it.

use http::StatusCode;
use serde_json::json;
use warmlog_engine::controller::{Attempt, MAX_ERROR_BYTES};
use warmlog_engine::text::clipped;

use super::api::{Api, MANAGER, Refusal, segment};
use super::applied::hash;

/// One failure keeps to one Event however often it comes, even across restarts.
pub(super) async fn report(error: &str, attempt: &Attempt, api: &Api) -> Result<(), Refusal> {
    let (envelope, resource) = (attempt.object.envelope(), &attempt.object.feed.resource);
    let message = clipped(error, MAX_ERROR_BYTES - "...".len());
    let id = hash(&json!([envelope.uid, attempt.controller.name, message]));
    let name = format!("{}.{id}", resource.kind.to_lowercase());
    let time = format!("{:.0}", attempt.time);
    let object = json!({
        "apiVersion": resource.api_version(), "kind": resource.kind, "uid": envelope.uid,
        "namespace": envelope.key.namespace(), "name": envelope.key.name(),
    });
    let event = json!({
        "metadata": {"name": name}, "involvedObject": object, "type": "Warning", "reason": "SyncError", "message": message,
        "source": {"component": MANAGER}, "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    });
    let events = format!("/api/v1/namespaces/{}/events", segment(envelope.key.namespace().unwrap_or("default")));
    let written = match api.create(&events, &event).await {
        Err(refusal) if refusal.is(StatusCode::CONFLICT) => {
            api.patch(&format!("{events}/{name}"), &json!({"lastTimestamp": time, "count": attempt.number.max(2)}))
                .await
        }
        created => created,
    };
    written.map(drop).or_else(|refusal| if refusal.is_for_a_dying_namespace() { Ok(()) } else { Err(refusal) })
}
