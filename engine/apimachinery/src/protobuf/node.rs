//! A protobuf object as the JSON that the server would have sent. What the table does not know is kept under its number.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::Utf8Chunk;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::temporal::DateTimePrinter;

use super::types::{Field, Shape, TYPES, Type};
use super::wire::{Wire, each_field, part};

/// Deeper than any API type. Past it, bytes stay bytes.
const MAX_DEPTH: usize = 24;
const USUAL_MEMBERS: usize = 12;

/// A JSON value that borrows from the message. It can be serialized, or decoded into a type.
pub struct Node<'a>(pub(super) Content<'a>);

pub(super) enum Content<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Text(Cow<'a, str>),
    Json(&'a [u8]),
    List(Vec<Node<'a>>),
    Map(Members<'a>),
    /// It is taken apart only if it is read.
    Message(Message<'a>),
}

pub(super) type Members<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub(super) fields: &'static [Field],
    pub(super) bytes: &'a [u8],
    pub(super) walk: Walk,
}

#[derive(Clone, Copy)]
pub(super) struct Walk {
    depth: usize,
    keeps_unnamed: bool,
}

/// Whether the table has this kind, in a version whose fields never change their meaning.
pub fn is_stable_kind(api_version: &str, kind: &str) -> bool {
    let version = api_version.rsplit('/').next().unwrap_or_default();
    !version.contains("alpha") && !version.contains("beta") && TYPES.fields_of(api_version, kind).is_some()
}

/// Whether the table has a name for every field of an object.
pub fn has_only_known_fields(api_version: &str, kind: &str, message: &[u8]) -> bool {
    TYPES.fields_of(api_version, kind).and_then(|fields| check_known(fields, message)).is_some()
}

/// No API type holds itself, so the table bounds the depth.
fn check_known(fields: &[Field], message: &[u8]) -> Option<()> {
    each_field(message, |number, wire| {
        let field = find(fields, number)?;
        match (field.value, if field.shape == Shape::Map { map_entry(wire)?.1 } else { wire }) {
            (Type::Message(index), Wire::Bytes(bytes)) => check_known(&TYPES.messages[index], bytes),
            (Type::Time | Type::MicroTime, Wire::Bytes(bytes)) => time(bytes).map(drop),
            (value, wire) => (matches!(value, Type::Int | Type::Bool) == matches!(wire, Wire::Number(_))).then_some(()),
        }
    })
}

pub(super) fn map_entry(entry: Wire<'_>) -> Option<(Wire<'_>, Wire<'_>)> {
    let Wire::Bytes(entry) = entry else { return None };
    part(entry, 1).zip(part(entry, 2))
}

fn number(message: &[u8], field: u64) -> Option<i64> {
    match part(message, field)? {
        Wire::Number(number) => Some(number.cast_signed()),
        Wire::Bytes(_) => Some(0),
    }
}

/// In UTC. A `Timestamp` would end a day before the year 9999 does, which people use for never.
fn time(message: &[u8]) -> Option<DateTime> {
    let since =
        SignedDuration::from_secs(number(message, 1)?).checked_add(SignedDuration::from_nanos(number(message, 2)?))?;
    datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok()
}

/// As in Go's JSON, each byte that is not UTF-8 is replaced.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    let mended = |chunk: Utf8Chunk<'_>| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len());
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(mended).collect(), Cow::from)
}

impl<'a> Node<'a> {
    /// `None` if the bytes are not a protobuf message.
    pub fn of(api_version: &'a str, kind: &'a str, message: &'a [u8]) -> Option<Self> {
        Walk { depth: 0, keeps_unnamed: true }.object(api_version, kind, message).map(Self)
    }

    /// The same without the fields that would show by number, in which nothing can be found by its name.
    pub fn of_named(api_version: &'a str, kind: &'a str, message: &'a [u8]) -> Option<Self> {
        Walk { depth: 0, keeps_unnamed: false }.object(api_version, kind, message).map(Self)
    }

    /// For an object of which only the metadata was asked for. Its other fields are not null, but unknown.
    pub fn only_metadata(mut self) -> Self {
        if let Content::Map(members) = &mut self.0 {
            members.retain(|(_, node)| !matches!(node.0, Content::Null));
        }
        self
    }
}

impl<'a> Message<'a> {
    /// The members of its JSON object.
    pub(super) fn members(self) -> Option<Members<'a>> {
        let Self { fields, bytes, walk } = self;
        let walk = (walk.depth < MAX_DEPTH).then_some(Walk { depth: walk.depth + 1, ..walk })?;
        let mut members = Members::with_capacity(fields.len().min(USUAL_MEMBERS));
        let mut unnamed = BTreeMap::<u64, Vec<Node<'a>>>::new();
        let mut highest = 0;
        each_field(bytes, |number, wire| {
            // Go writes fields in the order of their numbers, so few can have come before.
            let may_repeat = number <= highest;
            highest = highest.max(number);
            let added = find(fields, number).and_then(|field| walk.add(field, wire, may_repeat, &mut members));
            if added.is_none() && walk.keeps_unnamed {
                unnamed.entry(number).or_default().push(Node(walk.guess(wire)));
            }
            Some(())
        })?;
        for field in fields.iter().filter(|field| field.is_null_if_absent) {
            if members.iter().all(|(name, _)| name != field.name) {
                members.push((field.name.into(), Node(Content::Null)));
            }
        }
        for (number, mut nodes) in unnamed {
            let node = if nodes.len() == 1 { nodes.remove(0) } else { Node(Content::List(nodes)) };
            members.push((number.to_string().into(), node));
        }
        Some(members)
    }
}

/// Most fields stand at their own number.
fn find(fields: &[Field], number: u64) -> Option<&Field> {
    let is_it = |field: &&Field| field.number == number;
    fields.get((number as usize).wrapping_sub(1)).filter(is_it).or_else(|| fields.iter().find(is_it))
}

/// An inline message's numbers are not its parent's.
fn inlined<'a>(name: Cow<'a, str>, field: &Field) -> Cow<'a, str> {
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("{}.{name}", field.number).into() } else { name }
}

impl Walk {
    fn object<'a>(self, api_version: &'a str, kind: &'a str, bytes: &'a [u8]) -> Option<Content<'a>> {
        let fields = TYPES.fields_of(api_version, kind).unwrap_or(&TYPES.only_metadata);
        let types = [("kind", kind), ("apiVersion", api_version)];
        let types = types.map(|(name, value)| (name.into(), Node(Content::Text(value.into()))));
        Some(Content::Map(types.into_iter().chain(Message { fields, bytes, walk: self }.members()?).collect()))
    }

    /// `None` if the value is not what the table says.
    fn add<'a>(self, field: &Field, wire: Wire<'a>, may_repeat: bool, members: &mut Members<'a>) -> Option<()> {
        if field.leaves_out(wire) {
            return Some(());
        }
        let content = self.item(field, wire)?;
        let earlier = may_repeat.then(|| members.iter_mut().rfind(|(name, _)| name == field.name)).flatten();
        let key = || if let (Wire::Bytes(key), _) = map_entry(wire)? { Some(text(key)) } else { None };
        match (field.shape, content, earlier.map(|(_, node)| &mut node.0)) {
            (Shape::Inline, Content::Message(inline), _) => {
                members.extend(inline.members()?.into_iter().map(|(name, node)| (inlined(name, field), node)));
            }
            (Shape::List, item, Some(Content::List(items))) => items.push(Node(item)),
            (Shape::List, item, _) => members.push((field.name.into(), Node(Content::List(vec![Node(item)])))),
            (Shape::Map, value, Some(Content::Map(entries))) => entries.push((key()?, Node(value))),
            (Shape::Map, value, _) => {
                members.push((field.name.into(), Node(Content::Map(vec![(key()?, Node(value))]))))
            }
            (_, content, Some(earlier)) => *earlier = content,
            (_, content, None) => members.push((field.name.into(), Node(content))),
        }
        Some(())
    }

    /// The value of one occurrence of a field.
    pub(super) fn item<'a>(self, field: &Field, wire: Wire<'a>) -> Option<Content<'a>> {
        match (field.shape, wire) {
            (Shape::Map, _) => self.value(field.value, map_entry(wire)?.1),
            // The server gives these their type, which protobuf has no field for.
            (Shape::List, Wire::Bytes(claim)) if field.name == "volumeClaimTemplates" => {
                self.object("v1", "PersistentVolumeClaim", claim)
            }
            _ => self.value(field.value, wire),
        }
    }

    fn value(self, value: Type, wire: Wire<'_>) -> Option<Content<'_>> {
        let bytes = match (value, wire) {
            (Type::Int, Wire::Number(number)) => return Some(Content::Int(number.cast_signed())),
            (Type::Bool, Wire::Number(number)) => return Some(Content::Bool(number != 0)),
            (_, Wire::Number(_)) => return None,
            (_, Wire::Bytes(bytes)) => bytes,
        };
        Some(match value {
            Type::Int | Type::Bool => return None,
            Type::String => Content::Text(text(bytes)),
            Type::Bytes => Content::Text(BASE64_STANDARD.encode(bytes).into()),
            Type::Strings => {
                let mut items = Vec::new();
                each_field(bytes, |_, item| self.value(Type::String, item).map(|item| items.push(Node(item))))?;
                Content::List(items)
            }
            Type::Time | Type::MicroTime | Type::Json if bytes.is_empty() => Content::Null,
            Type::Time => {
                let mut text = String::with_capacity(20);
                DateTimePrinter::new().precision(Some(0)).print_datetime(&time(bytes)?, &mut text).ok()?;
                Content::Text((text + "Z").into())
            }
            Type::MicroTime => Content::Text(format!("{:.6}Z", time(bytes)?).into()),
            Type::Quantity => self.value(Type::String, part(bytes, 1)?)?,
            Type::IntOrString if number(bytes, 1)? == 0 => Content::Int(number(bytes, 2)?),
            Type::IntOrString => self.value(Type::String, part(bytes, 3)?)?,
            Type::Json => match part(bytes, 1)? {
                Wire::Bytes(json) => Content::Json(json),
                Wire::Number(_) => return None,
            },
            Type::Message(index) => Content::Message(Message { fields: &TYPES.messages[index], bytes, walk: self }),
        })
    }

    /// With no type to go by, bytes are shown as text if they look like it, else as a message, else in base64.
    fn guess(self, wire: Wire<'_>) -> Content<'_> {
        match wire {
            Wire::Number(number) => Content::Int(number.cast_signed()),
            Wire::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) if !text.contains(char::is_control) => Content::Text(text.into()),
                _ => Message { fields: &[], bytes, walk: self }
                    .members()
                    .map_or_else(|| Content::Text(BASE64_STANDARD.encode(bytes).into()), Content::Map),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protobuf::to_json;

    #[test]
    fn what_the_table_lacks_is_noticed_and_shows_by_number() {
        let message = b"\x0a\x08\x0a\x01a\x9a\x06\x02hi\xf8\x07\x07\xf8\x07\x08\x92\x06\x02\x08\x01\x10\x05";
        let metadata = json!({"name": "a", "99": "hi"});
        let expected =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "127": [7, 8], "98": {"1": 1}, "2": 5});
        assert_eq!(to_json("v1", "Pod", message), Some(expected));
        assert_eq!(to_json("new.k8s.io/v1", "Novelty", message).unwrap()["metadata"], metadata);

        assert!(has_only_known_fields("v1", "Pod", b"\x0a\x03\x0a\x01a"));
        for unknown in [&message[..10], b"\xf8\x07\x07", b"\x10\x05"] {
            assert!(!has_only_known_fields("v1", "Pod", unknown), "{unknown:?}");
        }
    }

    #[test]
    fn the_last_day_of_9999_and_text_that_is_cut_read_as_in_go() {
        let lease = b"\x12\x0e\x0a\x03a\xe2\x82\x22\x07\x08\xff\x82\xd1\xff\xaf\x07";
        let spec = json!({"holderIdentity": "a\u{fffd}\u{fffd}", "renewTime": "9999-12-31T23:59:59.000000Z"});
        assert_eq!(to_json("coordination.k8s.io/v1", "Lease", lease).unwrap()["spec"], spec);
        let later = b"\x12\x09\x22\x07\x08\xff\x82\xd1\xff\xaf\x17";
        assert!(!has_only_known_fields("coordination.k8s.io/v1", "Lease", later));
    }

    #[test]
    fn no_bytes_panic() {
        let mut rng = fastrand::Rng::with_seed(5);
        let decoded = (0..50_000).filter(|_| {
            let mut bytes = Vec::from_iter((0..rng.usize(..6)).map(|_| [0, 1, 8, 0x10, 0xff][rng.usize(..5)]));
            for _ in 0..rng.usize(..30) {
                bytes.splice(..0, [rng.u8(1..16) << 3 | 2, bytes.len() as u8]);
            }
            has_only_known_fields("v1", "Pod", &bytes) | to_json("v1", "Pod", &bytes).is_some()
        });
        assert!(decoded.count() > 10_000);
    }
}
