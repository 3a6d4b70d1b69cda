//! From a [`Node`] to JSON, or straight to a Rust type.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, Serializer, forward_to_deserialize_any, ser};
use serde_json::value::RawValue;
use serde_json::{Error, Value};

use super::node::{Content, Node};
use super::stream::Stream;

const MALFORMED: &str = "it is not protobuf";

/// `None` if the bytes are not a protobuf message.
pub fn to_json(api_version: &str, kind: &str, message: &[u8]) -> Option<Value> {
    serde_json::to_value(Node::of(api_version, kind, message)?).ok()
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Content::Null => serializer.serialize_unit(),
            Content::Bool(value) => serializer.serialize_bool(*value),
            Content::Int(number) => serializer.serialize_i64(*number),
            Content::Text(text) => serializer.serialize_str(text),
            Content::Json(json) => {
                serde_json::from_slice::<&RawValue>(json).map_err(ser::Error::custom)?.serialize(serializer)
            }
            Content::List(items) => serializer.collect_seq(items),
            Content::Map(members) => serializer.collect_map(members.iter().map(|(name, node)| (name, node))),
            Content::Message(message) => {
                serializer.collect_map(message.members().ok_or_else(|| ser::Error::custom(MALFORMED))?)
            }
        }
    }
}

/// It gives a type what serde_json would, or fails. Raw values, enums that hold data, and fields that the table lacks
/// need the JSON text.
impl<'de> Deserializer<'de> for Node<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Content::Null => visitor.visit_unit(),
            Content::Bool(value) => visitor.visit_bool(value),
            Content::Int(number @ 0..) => visitor.visit_u64(number.cast_unsigned()),
            Content::Int(number) => visitor.visit_i64(number),
            Content::Text(text) => text.into_deserializer().deserialize_any(visitor),
            Content::Json(json) => serde_json::Deserializer::from_slice(json).deserialize_any(visitor),
            Content::List(items) => SeqDeserializer::new(items.into_iter()).deserialize_any(visitor),
            Content::Map(members) => visitor.visit_map(MapDeserializer::new(members.into_iter())),
            Content::Message(message) => visitor.visit_map(Stream::of(message)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.0, Content::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Content::Text(variant) => visitor.visit_enum(variant.into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for Node<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
