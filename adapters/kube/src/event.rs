//! One frame of a watch, in either encoding, as an event.

use bytes::Bytes;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;
use warmlog_apimachinery::protobuf::{self, Unknown};
use warmlog_apimachinery::{Incoming, Malformed};
use warmlog_engine::feed::Event;
use warmlog_store::ResourceVersion;
use warmlog_store::record::FeedSpec;

use crate::ApiError;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: BookmarkMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BookmarkMetadata {
    resource_version: ResourceVersion,
}

pub(crate) fn from_json(line: &str, spec: &FeedSpec) -> Result<Event, ApiError> {
    if let Some((kind, object)) = usual_change(line, spec) {
        return event(kind, &[], || Ok(object), || None);
    }
    let Line { kind, object } =
        serde_json::from_str(line).map_err(|error| ApiError::malformed("a watch event", &error))?;
    let bookmark = || Some(serde_json::from_str::<Bookmark>(object.get()).ok()?.metadata.resource_version);
    event(kind, object.get().as_bytes(), || Incoming::parse(object.get(), spec), bookmark)
}

/// A change as the API server spells it. Its object is then scanned once, and not first to find its end.
fn usual_change<'a>(line: &'a str, spec: &FeedSpec) -> Option<(&'a str, Incoming)> {
    let (kind, rest) = line.strip_prefix(r#"{"type":""#)?.split_once('"')?;
    let object = rest.strip_prefix(r#","object":"#)?.strip_suffix('}')?;
    matches!(kind, "ADDED" | "MODIFIED" | "DELETED").then_some(())?;
    Some((kind, Incoming::parse(object, spec).ok()?))
}

pub(crate) fn from_protobuf(frame: Bytes, spec: &FeedSpec) -> Result<Event, ApiError> {
    let malformed = || ApiError::malformed_protobuf("a watch event");
    let protobuf::WatchEvent { kind, object } = protobuf::WatchEvent::decode(frame).map_err(|_| malformed())?;
    let unknown = Unknown::open(&object.raw).ok_or_else(malformed)?;
    let bookmark = || Some(unknown.content::<protobuf::Bookmark>()?.metadata.resource_version.as_str().into());
    event(&kind, &object.raw, || Incoming::from_protobuf(&unknown.raw, spec), bookmark)
}

fn event(
    kind: &str,
    object: &[u8],
    incoming: impl FnOnce() -> Result<Incoming, Malformed>,
    bookmark: impl FnOnce() -> Option<ResourceVersion>,
) -> Result<Event, ApiError> {
    let event = match kind {
        "ADDED" | "MODIFIED" => Event::Put(incoming()?),
        "DELETED" => Event::Removed(incoming()?),
        "BOOKMARK" => Event::Bookmark(bookmark().unwrap_or_default()),
        "ERROR" => return Err(ApiError::refusal(None, None, &Bytes::copy_from_slice(object))),
        _ => return Err(ApiError::Malformed("a watch event is of no known type".into())),
    };
    let version = match &event {
        Event::Put(object) | Event::Removed(object) => &object.envelope().version,
        Event::Bookmark(version) => version,
    };
    // An empty cursor would mean "from now", and skip the events in between.
    if version.as_str().is_empty() {
        Err(ApiError::Malformed("a watch event has no resourceVersion".into()))
    } else {
        Ok(event)
    }
}
