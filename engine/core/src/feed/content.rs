//! Whether two bodies say the same, but for their version.

use memchr::memmem;
use serde_json::Value;
use warmlog_apimachinery::Incoming;
use warmlog_apimachinery::protobuf::{self, MetadataField};
use warmlog_store::ResourceVersion;
use warmlog_store::record::{Encoding, Resource};

use crate::cache::Cached;

pub(super) fn same_content(old: &Cached, new: &Incoming) -> bool {
    let old_version = &old.envelope().version;
    let new_version = &new.envelope.version;
    // Most changes alter the length, which spares unpacking the old body.
    let same_length = |old: usize| old + new_version.as_str().len() == new.bytes.len() + old_version.as_str().len();
    // With only metadata, the version is the one sign of a change to the rest.
    if old_version != new_version && (old.feed.metadata_only || !old.object.body.size().is_some_and(same_length)) {
        return false;
    }
    let Ok(Some(old_bytes)) = old.dictionaries.unpack(&old.object.body) else {
        return old.feed.sensitive && old_version == new_version;
    };
    if old_version == new_version {
        // A list and a watch may spell one object differently, and so do two encodings.
        let meaning = |body| meaning(body, &old.feed.resource);
        return old_bytes == new.bytes || meaning(&old_bytes).is_some_and(|old| Some(old) == meaning(&new.bytes));
    }
    match Encoding::of(&new.bytes) {
        Encoding::Json => around(&old_bytes, old_version) == around(&new.bytes, new_version),
        _ => {
            let unversioned = |message| protobuf::without(MetadataField::ResourceVersion, message);
            unversioned(&old_bytes).is_some_and(|old| Some(old) == unversioned(&new.bytes))
        }
    }
}

fn meaning(body: &[u8], resource: &Resource) -> Option<Value> {
    let mut json = match Encoding::of(body) {
        Encoding::Json => serde_json::from_slice(body).ok()?,
        _ => protobuf::to_json(&resource.api_version(), &resource.kind, body)?,
    };
    drop_null_times(&mut json);
    Some(json)
}

/// Before 1.34, JSON has these in each template, where protobuf has nothing.
fn drop_null_times(json: &mut Value) {
    match json {
        Value::Object(members) => {
            members.retain(|name, value| name != "creationTimestamp" || !value.is_null());
            members.values_mut().for_each(drop_null_times);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_times),
        _ => {}
    }
}

fn around<'a>(json: &'a [u8], version: &ResourceVersion) -> (&'a [u8], &'a [u8]) {
    let field = format!("\"resourceVersion\":\"{version}\"");
    memmem::find(json, field.as_bytes()).map_or((json, &[]), |at| (&json[..at], &json[at + field.len()..]))
}
