//! An object taken from the cache, and the ways to read it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use warmlog_apimachinery::protobuf::Node;
use warmlog_store::record::{Encoding, FeedSpec};
use warmlog_store::{Body, Dictionaries, Envelope, Object, Owner};

use super::decode_shallow;
use super::size::decoded_size;

/// One version of an object. Its body stays compressed until it is asked for.
#[derive(Clone, Debug)]
pub struct Cached {
    pub object: Arc<Object>,
    pub feed: Arc<FeedSpec>,
    pub dictionaries: Dictionaries,
}

#[derive(Debug, thiserror::Error)]
#[error("{kind} {key} does not decode: {problem}")]
pub struct DecodeError {
    kind: String,
    key: String,
    problem: String,
}

impl Cached {
    pub fn envelope(&self) -> &Envelope {
        &self.object.envelope
    }

    pub fn feed(&self) -> &Arc<FeedSpec> {
        &self.feed
    }

    /// False for a sensitive object that was restored, until its feed has listed.
    pub fn has_body(&self) -> bool {
        self.object.body != Body::Sensitive(None)
    }

    /// The server's JSON. A sensitive object that went while the process was down has only its envelope.
    pub fn json(&self) -> Result<Box<RawValue>, DecodeError> {
        RawValue::from_string(self.text_of(self.body()?)?).map_err(|error| self.error(error))
    }

    pub fn decode<K: DeserializeOwned>(&self) -> Result<K, DecodeError> {
        let body = self.body()?;
        if Encoding::of(&body) == Encoding::Protobuf
            && let Some(object) = self.with_node(&body, |node| K::deserialize(node).ok())
        {
            return Ok(object);
        }
        // Checking the whole for UTF-8 is faster than checking each string.
        let text = self.text_of(body)?;
        // Tracking the path is slow, so it is done only for the message.
        serde_json::from_str(&text).map_err(|error| {
            // The error has no kind of its own, and its path would be of no use.
            if error.to_string().starts_with("recursion limit exceeded") {
                return self.error("it is nested more than 127 levels deep");
            }
            match serde_path_to_error::deserialize::<_, K>(&mut serde_json::Deserializer::from_str(&text)) {
                Err(error) if self.feed.sensitive => self.error(format_args!("{}: invalid value", error.path())),
                Err(error) => self.error(error),
                Ok(_) => self.error(error),
            }
        })
    }

    /// An estimate of the heap that it takes once decoded.
    pub fn decoded_size(&self) -> usize {
        self.body().map_or(0, |body| decoded_size(&body))
    }

    /// For a replay: the same object with the body of its stand-in, if there is one. The recorded metadata wins.
    pub fn filled_in(&self, stand_ins: &[Value]) -> Option<Self> {
        let Value::Object(recorded) = self.envelope_json()["metadata"].take() else { return None };
        let is_it = |object: &&Value| {
            object["kind"] == self.feed.resource.kind.as_str()
                && ["namespace", "name"].iter().all(|field| object["metadata"].get(field) == recorded.get(*field))
        };
        let mut object = stand_ins.iter().find(is_it).filter(|_| !self.has_body())?.clone();
        object["metadata"].as_object_mut()?.extend(recorded);
        let body = Body::Sensitive(Some(object.to_string().into_bytes().into()));
        Some(Self { object: Arc::new(Object::new(self.envelope().clone(), body)), ..self.clone() })
    }

    /// As much of it as a query may see.
    pub fn shown(&self) -> Value {
        let body = (!self.feed.sensitive).then(|| decode_shallow(&self.json_of(self.body().ok()?).ok()?)).flatten();
        body.filter(Value::is_object).unwrap_or_else(|| self.envelope_json())
    }

    /// Where feeds overlap, the lowest wins: the fuller form, and then the newer version.
    pub fn preference(&self) -> impl Ord + use<> {
        (
            self.feed.metadata_only,
            self.feed.drops_managed_fields,
            Reverse(self.envelope().version.number()),
            self.feed.encoding == Encoding::Protobuf,
        )
    }

    /// The envelope in the shape of a Kubernetes object. It is all that is ever shown of a sensitive one.
    pub fn envelope_json(&self) -> Value {
        let Envelope { key, uid, version, generation, labels, owners, finalizers, created, deleted } = self.envelope();
        let owner = |owner: &Owner| {
            json!({
                "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid,
                "controller": owner.controller, "blockOwnerDeletion": owner.blocks_deletion,
            })
        };
        let mut metadata = json!({
            "namespace": key.namespace(),
            "name": key.name(),
            "uid": uid,
            "resourceVersion": version,
            "generation": generation,
            "labels": BTreeMap::from_iter(labels.iter().cloned()),
            "ownerReferences": Vec::from_iter(owners.iter().map(owner)),
            "finalizers": finalizers,
            "creationTimestamp": created.map(Timestamp::from),
            "deletionTimestamp": deleted.map(Timestamp::from),
        });
        if let Value::Object(fields) = &mut metadata {
            fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
        }
        json!({"apiVersion": self.feed.resource.api_version(), "kind": self.feed.resource.kind, "metadata": metadata})
    }

    /// The bytes that were recorded, in the feed's encoding, or in one of its two.
    pub fn recorded(&self) -> Result<Vec<u8>, DecodeError> {
        self.unpacked()?.ok_or_else(|| self.error("its body is not held"))
    }

    fn unpacked(&self) -> Result<Option<Vec<u8>>, DecodeError> {
        self.dictionaries.unpack(&self.object.body).map_err(|damage| self.error(damage))
    }

    fn body(&self) -> Result<Vec<u8>, DecodeError> {
        Ok(self.unpacked()?.unwrap_or_else(|| self.envelope_json().to_string().into()))
    }

    fn text_of(&self, body: Vec<u8>) -> Result<String, DecodeError> {
        String::from_utf8(self.json_of(body)?).map_err(|error| self.error(error))
    }

    fn json_of(&self, body: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
        if Encoding::of(&body) == Encoding::Json {
            return Ok(body);
        }
        self.with_node(&body, |node| serde_json::to_vec(&node).ok()).ok_or_else(|| self.error("it is not protobuf"))
    }

    fn with_node<T>(&self, message: &[u8], read: impl FnOnce(Node<'_>) -> Option<T>) -> Option<T> {
        let api_version = self.feed.resource.api_version();
        let node = Node::of(&api_version, &self.feed.resource.kind, message)?;
        read(if self.feed.metadata_only { node.only_metadata() } else { node })
    }

    fn error(&self, problem: impl ToString) -> DecodeError {
        DecodeError {
            kind: self.feed.resource.kind.to_string(),
            key: self.envelope().key.to_string(),
            problem: problem.to_string(),
        }
    }
}

/// The fullest and newest of the copies that overlapping feeds have of one object.
pub fn best(copies: impl IntoIterator<Item = Cached>) -> Option<Cached> {
    copies.into_iter().min_by_key(Cached::preference)
}

/// The objects of overlapping feeds in order of key, with the best copy of each.
pub fn merged(objects: impl IntoIterator<Item = Cached>) -> Vec<Cached> {
    let mut objects = Vec::from_iter(objects);
    objects.sort_by(|a, b| a.envelope().key.cmp(&b.envelope().key).then_with(|| a.preference().cmp(&b.preference())));
    objects.dedup_by(|later, first| later.envelope().key == first.envelope().key);
    objects
}
