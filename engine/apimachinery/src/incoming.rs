//! An object as it arrives. Its envelope is read here, once, and the rest is left as it came.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use warmlog_store::record::{Encoding, FeedSpec};
use warmlog_store::{Envelope, Key, Owner, ResourceVersion, Text, Time, Uid};

use crate::protobuf::{self, MetadataField};

/// etcd takes 1.5 MiB by default, which JSON's escapes can make 9. A record must also fit a block of a pack.
const MAX_OBJECT_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Incoming {
    pub envelope: Envelope,
    pub bytes: Vec<u8>,
}

/// The server sent something that cannot be recorded. The message quotes none of it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the server sent an object with missing or malformed metadata, near byte {0}")]
    Near(usize),
    #[error("the server sent an object of {0} bytes, and the limit is {limit} MiB", limit = MAX_OBJECT_BYTES >> 20)]
    TooLarge(usize),
    #[error("the server's protobuf has a field that is newer than this release")]
    UnknownField,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline<'a> {
    kind: Option<IgnoredAny>,
    api_version: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
struct OnlyMetadata<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
    name: Text,
    namespace: Option<Text>,
    uid: Option<Uid>,
    resource_version: Option<ResourceVersion>,
    generation: Option<i64>,
    labels: Option<BTreeMap<Text, Option<Text>>>,
    owner_references: Option<Vec<Reference>>,
    finalizers: Option<Vec<Text>>,
    creation_timestamp: Option<Text>,
    deletion_timestamp: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_version: Text,
    kind: Text,
    name: Text,
    uid: Uid,
    controller: Option<bool>,
    block_owner_deletion: Option<bool>,
}

impl Incoming {
    pub fn parse(json: &str, spec: &FeedSpec) -> Result<Self, Malformed> {
        check_size(json.len())?;
        if !spec.metadata_only {
            return Self::parse_typed(json, spec);
        }
        // The server calls it a PartialObjectMetadata. Its real kind is of more use.
        let OnlyMetadata { metadata } = serde_json::from_str(json).map_err(|error| Malformed::Near(error.column()))?;
        Self::parse_typed(&format!("{{\"metadata\":{metadata}}}"), spec)
    }

    fn parse_typed(json: &str, FeedSpec { resource, drops_managed_fields, .. }: &FeedSpec) -> Result<Self, Malformed> {
        let fields = json.trim().strip_prefix('{').ok_or(Malformed::Near(0))?;
        let outline: Outline = serde_json::from_str(json).map_err(|error| Malformed::Near(error.column()))?;

        // Items of a built-in list lack their type. With it in front, they equal the bytes of a watch.
        let mut json = Vec::with_capacity(fields.len() + 64);
        json.push(b'{');
        let mut add =
            |name, value: &str| json.extend(format!("\"{name}\":{},", serde_json::Value::from(value)).bytes());
        if outline.kind.is_none() {
            add("kind", &resource.kind);
        }
        if outline.api_version.is_none() {
            add("apiVersion", &resource.api_version());
        }
        let dropped = outline.metadata.managed_fields.filter(|_| *drops_managed_fields);
        let (before, after) =
            dropped.and_then(|value| around_managed_fields(fields, value.get())).unwrap_or((fields, ""));
        json.extend_from_slice(before.as_bytes());
        json.extend_from_slice(after.as_bytes());
        Ok(Self { envelope: outline.metadata.into(), bytes: json })
    }

    /// Reads one object from its kind's own message.
    pub fn from_protobuf(message: &[u8], spec: &FeedSpec) -> Result<Self, Malformed> {
        check_size(message.len())?;
        let object = protobuf::AnyObject::decode(message).ok().filter(|object| !object.metadata.name.is_empty());
        let envelope = object.ok_or(Malformed::Near(0))?.metadata.into();
        let bytes = if spec.drops_managed_fields {
            protobuf::without(MetadataField::ManagedFields, message).ok_or(Malformed::Near(0))?
        } else {
            message.into()
        };
        let resource = &spec.resource;
        if spec.encoding == Encoding::Either
            && !protobuf::has_only_known_fields(&resource.api_version(), &resource.kind, &bytes)
        {
            return Err(Malformed::UnknownField);
        }
        Ok(Self { envelope, bytes })
    }

    /// Reads only the key, the UID and the version from a message. The result is for comparing, and has no body.
    pub fn version_in(message: &[u8]) -> Result<Self, Malformed> {
        let object = protobuf::Versioned::decode(message).ok().filter(|object| !object.metadata.name.is_empty());
        let protobuf::VersionedMeta { name, namespace, uid, resource_version } =
            object.ok_or(Malformed::Near(0))?.metadata;
        let metadata = protobuf::ObjectMeta { name, namespace, uid, resource_version, ..Default::default() };
        Ok(Self { envelope: metadata.into(), bytes: Vec::new() })
    }

    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }
}

fn check_size(bytes: usize) -> Result<(), Malformed> {
    if bytes > MAX_OBJECT_BYTES { Err(Malformed::TooLarge(bytes)) } else { Ok(()) }
}

/// `json` without the member whose value is `value`, which is a slice of it.
fn around_managed_fields<'a>(json: &'a str, value: &str) -> Option<(&'a str, &'a str)> {
    let start = value.as_ptr().addr().checked_sub(json.as_ptr().addr())?;
    let before =
        json.get(..start)?.trim_end().strip_suffix(':')?.trim_end().strip_suffix("\"managedFields\"")?.trim_end();
    let after = json.get(start + value.len()..)?.trim_start();
    // There is a comma on one side or the other, because there is also a name.
    before.strip_suffix(',').map(|before| (before, after)).or_else(|| Some((before, after.strip_prefix(',')?)))
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("envelope", &self.envelope).finish_non_exhaustive()
    }
}

impl From<Metadata<'_>> for Envelope {
    fn from(metadata: Metadata<'_>) -> Self {
        let time = |text: Option<Text>| text?.parse::<Timestamp>().ok().map(Time::from);
        let labels = metadata.labels.unwrap_or_default();
        Self {
            key: Key::new(metadata.namespace.as_deref(), &metadata.name),
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation,
            labels: labels.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect(),
            owners: metadata.owner_references.unwrap_or_default().into_iter().map(Owner::from).collect(),
            finalizers: metadata.finalizers.unwrap_or_default().into(),
            created: time(metadata.creation_timestamp),
            deleted: time(metadata.deletion_timestamp),
        }
    }
}

impl From<protobuf::ObjectMeta> for Envelope {
    fn from(metadata: protobuf::ObjectMeta) -> Self {
        let time = |time: Option<protobuf::Timestamp>| Timestamp::from_second(time?.seconds?).ok().map(Time::from);
        let owner = |reference: protobuf::OwnerReference| Owner {
            api_version: reference.api_version.into(),
            kind: reference.kind.into(),
            name: reference.name.into(),
            uid: reference.uid.as_str().into(),
            controller: reference.controller,
            blocks_deletion: reference.block_owner_deletion,
        };
        Self {
            key: Key::new(Some(&metadata.namespace), &metadata.name),
            uid: metadata.uid.as_str().into(),
            version: metadata.resource_version.as_str().into(),
            generation: Some(metadata.generation).filter(|generation| *generation != 0),
            labels: metadata.labels.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            owners: metadata.owner_references.into_iter().map(owner).collect(),
            finalizers: metadata.finalizers.into_iter().map(Text::from).collect(),
            created: time(metadata.creation_timestamp),
            deleted: time(metadata.deletion_timestamp),
        }
    }
}

impl From<Reference> for Owner {
    fn from(Reference { api_version, kind, name, uid, controller, block_owner_deletion }: Reference) -> Self {
        Self {
            api_version,
            kind,
            name,
            uid,
            controller: controller == Some(true),
            blocks_deletion: block_owner_deletion == Some(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn managed_fields_are_cut_out_wherever_they_stand() {
        let resource =
            warmlog_store::record::Resource { version: "v1".into(), kind: "Pod".into(), ..Default::default() };
        let spec = FeedSpec { resource, drops_managed_fields: true, ..FeedSpec::default() };
        for metadata in [r#""managedFields":[{}],"name":"a""#, "\"name\": \"a\" ,\n \"managedFields\" : [ ] "] {
            let json = format!(r#" {{"data":{{"managedFields":1}},"metadata":{{{metadata}}}}}"#);
            let kept: Value = serde_json::from_slice(&Incoming::parse(&json, &spec).unwrap().bytes).unwrap();
            assert_eq!(
                kept,
                json!({"apiVersion": "v1", "kind": "Pod", "data": {"managedFields": 1}, "metadata": {"name": "a"}})
            );
        }
    }
}
