//! Messages of every kind in the table, generated from it and then mutated.

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use serde::Deserialize;
use serde_json::Value;
use warmlog_rounds::{fuzz, mutated};
use warmlog_store::record::FeedSpec;

use super::types::{Shape, TYPES, Type};
use super::*;
use crate::Incoming;

/// Keys of each wire type, the start of a group, the longest number, and a length of 2 GiB.
const TOKENS: [&[u8]; 8] = [
    b"\0",
    b"\x08",
    b"\x09",
    b"\x0a",
    b"\x0b",
    b"\x0d",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff\x07",
];

fn put_bytes(number: u64, bytes: &[u8], out: &mut Vec<u8>) {
    begin_field(number as u32, bytes.len(), out);
    out.extend(bytes);
}

/// With `is_wild`, a value may be mutated inside the lengths that lead to it.
fn put_value(number: u64, form: Type, depth: u8, is_wild: bool, rng: &mut Rng, out: &mut Vec<u8>) {
    let mut bytes = Vec::new();
    match form {
        Type::Int | Type::Bool => {
            encode_key(number as u32, WireType::Varint, out);
            let numbers = [0, 1, 1_800_000_000, u64::MAX, i64::MAX as u64, 1 << 63, 253_402_207_200];
            return encode_varint(numbers[rng.usize(..if is_wild { numbers.len() } else { 3 })], out);
        }
        Type::String | Type::Bytes => bytes.extend(b"text"),
        Type::Time | Type::MicroTime | Type::IntOrString => {
            (1..=2).for_each(|number| put_value(number, Type::Int, depth, is_wild, rng, &mut bytes))
        }
        Type::Strings | Type::Quantity | Type::Json => put_bytes(1, b"[1]", &mut bytes),
        Type::Message(message) => bytes = any_message(message, depth, is_wild, rng),
    }
    put_bytes(number, &if is_wild && rng.u8(..20) == 0 { mutated(&bytes, &TOKENS, rng) } else { bytes }, out);
}

fn any_message(index: usize, depth: u8, is_wild: bool, rng: &mut Rng) -> Vec<u8> {
    let fields = TYPES.messages.get(index).filter(|_| depth > 0);
    let mut out = Vec::new();
    for field in fields.into_iter().flatten() {
        if rng.usize(..fields.map_or(1, Vec::len)) >= 4 {
            continue;
        }
        for key in 0..if matches!(field.shape, Shape::List | Shape::Map) { rng.u8(1..3) } else { 1 } {
            if field.shape == Shape::Map {
                let mut entry = vec![0x0a, 1, b'k' + key];
                put_value(2, field.value, depth - 1, is_wild, rng, &mut entry);
                put_bytes(field.number, &entry, &mut out);
            } else {
                put_value(field.number, field.value, depth - 1, is_wild, rng, &mut out);
            }
        }
    }
    out
}

fn has_unknown_fields(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_unknown_fields),
        Value::Object(fields) => fields
            .iter()
            .any(|(name, value)| name.starts_with(|c: char| c.is_ascii_digit()) || has_unknown_fields(value)),
        _ => false,
    }
}

#[test]
fn a_message_is_refused_or_becomes_json() {
    let mut kinds = Vec::from_iter(&TYPES.kinds);
    kinds.sort();
    fuzz(3000, |rng| {
        let (&(api_version, kind), &index) = *rng.choice(&kinds).unwrap();
        let valid = any_message(index, 6, false, rng);
        let json = to_json(api_version, kind, &valid).unwrap();
        assert!(has_only_known_fields(api_version, kind, &valid) && !has_unknown_fields(&json), "{json}");
        assert_eq!(Value::deserialize(Node::of(api_version, kind, &valid).unwrap()).unwrap(), json);

        let wild = any_message(index, 6, true, rng);
        let message = if rng.bool() { mutated(&wild, &TOKENS, rng) } else { wild };
        let _ = (
            Incoming::from_protobuf(&message, &FeedSpec::default()),
            has_only_known_fields(api_version, kind, &message),
        );
        let decoded = Node::of(api_version, kind, &message).and_then(|node| Value::deserialize(node).ok());
        let Some(json) = to_json(api_version, kind, &message) else { return false };
        assert_eq!(json["kind"], kind);
        assert!(decoded.is_none_or(|decoded| decoded == json), "{json}");
        true
    });
}

#[test]
fn an_envelope_is_refused_or_opens_to_what_was_wrapped() {
    let open = |event: &[u8]| Unknown::open(&WatchEvent::decode(event).ok()?.object.raw);
    fuzz(5000, |rng| {
        let Type::Message(object_meta) = TYPES.only_metadata[0].value else { unreachable!() };
        let mut metadata = any_message(object_meta, 3, false, rng);
        put_bytes(1, b"last", &mut metadata);
        let mut message = Vec::new();
        let mut wrapped = Vec::new();
        let wrapper = Wrapper::new("v1", "Pod");
        put_bytes(1, &metadata, &mut message);
        wrapper.begin(message.len(), &mut wrapped);
        wrapped.extend([&message, Wrapper::END].concat());
        assert_eq!(wrapped.len(), wrapper.size(message.len()));
        let event = WatchEvent { kind: "ADDED".into(), object: RawExtension { raw: wrapped.into() } }.encode_to_vec();
        assert_eq!(open(&event).unwrap().raw, message);
        assert_eq!(Incoming::from_protobuf(&message, &FeedSpec::default()).unwrap().envelope().key.name(), "last");
        let mut lean = to_json("v1", "Pod", &message).unwrap();
        lean["metadata"].as_object_mut().unwrap().remove("managedFields");
        assert_eq!(to_json("v1", "Pod", &without(MetadataField::ManagedFields, &message).unwrap()), Some(lean));

        let unknown = match rng.bool() {
            true => open(&mutated(&event, &TOKENS, rng)),
            false => open(&event).map(|whole| Unknown { raw: Bytes::from(mutated(&message, &TOKENS, rng)), ..whole }),
        };
        let Some(unknown) = unknown else { return false };
        let _ = (unknown.content::<Status>(), unknown.content::<Bookmark>());
        let json = to_json("v1", "Pod", &unknown.raw);
        Incoming::from_protobuf(&unknown.raw, &FeedSpec::default()).is_ok() && json.is_some()
    });
}

#[test]
fn messages_and_groups_nested_without_end_overflow_no_stack() {
    let mut message = b"\x08\x01".to_vec();
    for _ in 0..10_000 {
        let inner = std::mem::take(&mut message);
        put_bytes(99, &inner, &mut message);
    }
    message.extend(b"\x0a\x03\x0a\x01a");
    assert_eq!(Incoming::from_protobuf(&message, &FeedSpec::default()).unwrap().envelope().key.name(), "a");
    assert_eq!(to_json("v1", "Pod", &message).unwrap()["metadata"]["name"], "a");

    let groups = [b"\x13".repeat(100_000), b"\x14".repeat(100_000)].concat();
    assert!(Incoming::from_protobuf(&groups, &FeedSpec::default()).is_err() && to_json("v1", "Pod", &groups).is_none());
}
