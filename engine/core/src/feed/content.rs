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
        // A list and a watch may spell one object differently, and two encodings differ in what is null.
        let ignores_nulls = Encoding::of(&old_bytes) != Encoding::of(&new.bytes);
        let meaning =
            |body| as_json(body, &old.feed.resource).map(|json| if ignores_nulls { without_nulls(json) } else { json });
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

fn as_json(body: &[u8], resource: &Resource) -> Option<Value> {
    match Encoding::of(body) {
        Encoding::Json => serde_json::from_slice(body).ok(),
        _ => protobuf::to_json(&resource.api_version(), &resource.kind, body),
    }
}

fn without_nulls(json: Value) -> Value {
    match json {
        Value::Object(members) => {
            let present = members.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn around<'a>(json: &'a [u8], version: &ResourceVersion) -> (&'a [u8], &'a [u8]) {
    let field = format!("\"resourceVersion\":\"{version}\"");
    memmem::find(json, field.as_bytes()).map_or((json, &[]), |at| (&json[..at], &json[at + field.len()..]))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use warmlog_store::record::FeedSpec;
    use warmlog_store::{Dictionaries, Object, Packer};

    use super::*;

    fn is_same(old: &[u8], new: &[u8]) -> bool {
        let resource = Resource { version: "v1".into(), kind: "ConfigMap".into(), ..Resource::default() };
        let feed = Arc::new(FeedSpec { resource, encoding: Encoding::Either, ..FeedSpec::default() });
        let read = |body: &[u8]| match Encoding::of(body) {
            Encoding::Json => Incoming::parse(str::from_utf8(body).unwrap(), &feed).unwrap(),
            _ => Incoming::from_protobuf(body, &feed).unwrap(),
        };
        let Incoming { envelope, bytes } = read(old);
        let new = read(new);
        let dictionaries = Dictionaries::default();
        let object = Arc::new(Object::new(envelope, Packer::default().pack(&dictionaries, &bytes).unwrap()));
        same_content(&Cached { object, feed, dictionaries }, &new)
    }

    #[test]
    fn only_the_version_and_the_encoding_may_differ() {
        let message = b"\x0a\x06\x0a\x01a\x32\x019";
        let json = br#"{"metadata":{"name":"a","resourceVersion":"9"}}"#;
        let with_null = br#"{"metadata":{"name":"a","resourceVersion":"9","creationTimestamp":null}}"#;
        assert!(is_same(message, json) && is_same(with_null, message) && !is_same(with_null, json));
        assert!(is_same(message, b"\x0a\x07\x0a\x01a\x32\x0210"));
        assert!(!is_same(message, b"\x0a\x07\x0a\x01b\x32\x0210"));
    }
}
