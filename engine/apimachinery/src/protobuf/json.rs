//! From protobuf to the JSON that the server would have sent. What the table does not know is kept under its number.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use prost::encoding::decode_varint;
use serde_json::{Map, Value};

use super::types::{Field, OBJECT_META, Shape, TYPES};

/// Deeper than any API type. Past it, bytes stay bytes.
const MAX_DEPTH: usize = 24;

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy)]
struct Walk {
    depth: usize,
    keeps_unnamed: bool,
}

impl Walk {
    fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

/// `None` if the bytes are not a protobuf message.
pub fn to_json(api_version: &str, kind: &str, message: &[u8]) -> Option<Value> {
    convert(api_version, kind, message, Walk { depth: 0, keeps_unnamed: true })
}

/// The same without the fields that would show by number, in which nothing can be found by its name.
pub fn to_named_json(api_version: &str, kind: &str, message: &[u8]) -> Option<Value> {
    convert(api_version, kind, message, Walk { depth: 0, keeps_unnamed: false })
}

fn convert(api_version: &str, kind: &str, message: &[u8], walk: Walk) -> Option<Value> {
    // Options have one form in every group.
    let known = TYPES.kinds.get(&(if kind == "DeleteOptions" { "v1" } else { api_version }, kind));
    let only_metadata = [Field { number: 1, name: "metadata", shape: Shape::One, value: OBJECT_META }];
    let mut object = object(known.map_or(&only_metadata, |name| fields_of(name)), message, walk)?;
    object.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    Some(object.into())
}

fn fields_of(message: &str) -> &'static [Field] {
    TYPES.messages.get(message).map_or(&[], Vec::as_slice)
}

fn split(mut bytes: &[u8]) -> Option<Vec<(u64, Wire<'_>)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok().filter(|key| key >> 3 > 0)?;
        let wire = match key & 7 {
            0 => Wire::Number(decode_varint(&mut bytes).ok()?),
            1 => Wire::Number(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?)),
            2 => {
                let length = decode_varint(&mut bytes).ok()?.try_into().ok()?;
                Wire::Bytes(bytes.split_off(..length)?)
            }
            5 => Wire::Number(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?).into()),
            _ => return None,
        };
        fields.push((key >> 3, wire));
    }
    Some(fields)
}

fn object(fields: &[Field], bytes: &[u8], walk: Walk) -> Option<Map<String, Value>> {
    let mut object = Map::new();
    for (number, wire) in split(bytes).filter(|_| walk.depth < MAX_DEPTH)? {
        let field = fields.iter().find(|field| field.number == number);
        if field.and_then(|field| add(field, wire, walk.deeper(), &mut object)).is_none() && walk.keeps_unnamed {
            add_by_number(number, wire, walk.deeper(), &mut object);
        }
    }
    Some(object)
}

/// `None` if the value is not what the table says.
fn add(field: &Field, wire: Wire<'_>, walk: Walk, object: &mut Map<String, Value>) -> Option<()> {
    let name = field.name;
    match (field.shape, wire) {
        (Shape::NonZero, Wire::Number(0) | Wire::Bytes([])) => {}
        // Servers from 1.34 on leave it out.
        (Shape::One, Wire::Bytes([])) if name == "creationTimestamp" => {}
        (Shape::One | Shape::NonZero, _) => drop(object.insert(name.into(), value(field.value, wire, walk)?)),
        (Shape::Inline, Wire::Bytes(bytes)) => {
            for (name, value) in self::object(fields_of(field.value), bytes, walk)? {
                // Its numbers are not its parent's.
                let is_number = name.starts_with(|c: char| c.is_ascii_digit());
                object.insert(if is_number { format!("{}.{name}", field.number) } else { name }, value);
            }
        }
        (Shape::List, _) => {
            let item = value(field.value, wire, walk)?;
            object.entry(name).or_insert_with(|| Value::Array(Vec::new())).as_array_mut()?.push(item);
        }
        (Shape::Map, Wire::Bytes(entry)) => {
            let key = value("string", part(entry, 1)?, walk)?;
            let item = value(field.value, part(entry, 2)?, walk)?;
            object.entry(name).or_insert_with(|| Map::new().into()).as_object_mut()?.insert(key.as_str()?.into(), item);
        }
        _ => return None,
    }
    Some(())
}

/// One field of a small message. An absent one is empty.
fn part(message: &[u8], number: u64) -> Option<Wire<'_>> {
    Some(split(message)?.into_iter().rfind(|(found, _)| *found == number).map_or(Wire::Bytes(&[]), |(_, wire)| wire))
}

fn value(form: &str, wire: Wire<'_>, walk: Walk) -> Option<Value> {
    let bytes = match (form, wire) {
        ("int", Wire::Number(number)) => return Some(number.cast_signed().into()),
        ("bool", Wire::Number(number)) => return Some((number != 0).into()),
        ("int" | "bool", _) | (_, Wire::Number(_)) => return None,
        (_, Wire::Bytes(bytes)) => bytes,
    };
    let number =
        |number| part(bytes, number).map(|wire| if let Wire::Number(number) = wire { number.cast_signed() } else { 0 });
    Some(match form {
        "string" => String::from_utf8_lossy(bytes).into(),
        "bytes" => BASE64_STANDARD.encode(bytes).into(),
        "strings" => split(bytes)?.into_iter().map(|(_, item)| value("string", item, walk)).collect::<Option<_>>()?,
        "time" | "microtime" | "json" if bytes.is_empty() => Value::Null,
        "time" => format!("{:.0}", Timestamp::from_second(number(1)?).ok()?).into(),
        "microtime" => format!(
            "{:.6}",
            Timestamp::from_second(number(1)?).ok()?.checked_add(SignedDuration::from_nanos(number(2)?)).ok()?
        )
        .into(),
        "duration" => format!("{:#}", SignedDuration::from_nanos(number(1)?)).replace(' ', "").into(),
        "quantity" => value("string", part(bytes, 1)?, walk)?,
        "intorstring" if number(1)? == 0 => number(2)?.into(),
        "intorstring" => value("string", part(bytes, 3)?, walk)?,
        "json" => match part(bytes, 1)? {
            Wire::Bytes(json) => serde_json::from_slice(json).ok()?,
            Wire::Number(_) => return None,
        },
        message => object(fields_of(message), bytes, walk)?.into(),
    })
}

/// With no type to go by, bytes are shown as text if they look like it, else as a message, else in base64.
fn add_by_number(number: u64, wire: Wire<'_>, walk: Walk, object: &mut Map<String, Value>) {
    let value = match wire {
        Wire::Number(number) => number.cast_signed().into(),
        Wire::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) if !text.contains(char::is_control) => text.into(),
            _ => self::object(&[], bytes, walk).map_or_else(|| BASE64_STANDARD.encode(bytes).into(), Value::from),
        },
    };
    match object.get_mut(&number.to_string()) {
        Some(Value::Array(items)) => items.push(value),
        Some(first) => *first = Value::Array(vec![first.take(), value]),
        None => drop(object.insert(number.to_string(), value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_table_lacks_shows_by_number() {
        let message = b"\x0a\x08\x0a\x01a\x9a\x06\x02hi\xf8\x07\x07\xf8\x07\x08\x92\x06\x02\x08\x01\x10\x05";
        let metadata = json!({"name": "a", "99": "hi"});
        let expected =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "127": [7, 8], "98": {"1": 1}, "2": 5});
        assert_eq!(to_json("v1", "Pod", message), Some(expected));
        assert_eq!(to_json("new.k8s.io/v1", "Novelty", message).unwrap()["metadata"], metadata);
    }

    #[test]
    fn no_bytes_panic() {
        let mut rng = fastrand::Rng::with_seed(5);
        let decoded = (0..50_000).filter(|_| {
            let mut bytes = Vec::from_iter((0..rng.usize(..6)).map(|_| [0, 1, 8, 0x10, 0xff][rng.usize(..5)]));
            for _ in 0..rng.usize(..30) {
                bytes.splice(..0, [rng.u8(1..16) << 3 | 2, bytes.len() as u8]);
            }
            to_json("v1", "Pod", &bytes).is_some()
        });
        assert!(decoded.count() > 10_000);
    }
}
