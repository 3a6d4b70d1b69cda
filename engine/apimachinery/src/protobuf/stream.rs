//! A message's members one at a time, for decoding it into a type. That saves collecting and moving them.
//!
//! It takes only what Go writes: known fields, in the order of their numbers.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Error as _, MapAccess};
use serde_json::Error;

use super::node::{Content, Message, Node, map_entry, text};
use super::types::{Field, Shape};
use super::wire::{Wire, take_field};

pub(super) struct Stream<'a> {
    /// The fields and the bytes that have not been passed.
    rest: Message<'a>,
    /// The messages that it is inline in.
    outer: Vec<Message<'a>>,
    value: Content<'a>,
}

impl<'a> Stream<'a> {
    pub(super) fn of(message: Message<'a>) -> Self {
        Self { rest: message, outer: Vec::new(), value: Content::Null }
    }

    /// Gives the next member's name and keeps its value. `None` if the message is not as Go writes it.
    fn advance(&mut self) -> Option<Option<&'static str>> {
        loop {
            let mut after = self.rest.bytes;
            let next = if after.is_empty() { None } else { Some(take_field(&mut after)?) };
            let number = next.map_or(u64::MAX, |(number, _)| number);
            let comes_next = |field: &Field| field.number >= number || field.is_null_if_absent;
            let Some(place) = self.rest.fields.iter().position(comes_next) else {
                next.is_none().then_some(())?;
                let Some(outer) = self.outer.pop() else { return Some(None) };
                self.rest = outer;
                continue;
            };
            let field = &self.rest.fields[place];
            self.rest.fields = &self.rest.fields[place + 1..];
            let wire = match next {
                Some((number, _)) if number < field.number => return None,
                Some((number, wire)) if number == field.number => {
                    self.rest.bytes = after;
                    Some(wire).filter(|wire| !field.leaves_out(*wire))
                }
                _ => None,
            };
            self.value = match wire {
                Some(wire) => self.whole_value(field, wire)?,
                None if field.is_null_if_absent => Content::Null,
                None => continue,
            };
            match (field.shape, &self.value) {
                (Shape::Inline, Content::Message(inline)) => {
                    self.outer.push(std::mem::replace(&mut self.rest, *inline))
                }
                _ => return Some(Some(field.name)),
            }
        }
    }

    /// With the repetitions that follow `first`.
    fn whole_value(&mut self, field: &Field, first: Wire<'a>) -> Option<Content<'a>> {
        let walk = self.rest.walk;
        let repeated = std::iter::successors(Some(first), |_| {
            let mut after = self.rest.bytes;
            let (_, wire) = take_field(&mut after).filter(|(number, _)| *number == field.number)?;
            self.rest.bytes = after;
            Some(wire)
        });
        let entry = |wire| {
            let (Wire::Bytes(key), _) = map_entry(wire)? else { return None };
            Some((text(key), Node(walk.item(field, wire)?)))
        };
        match field.shape {
            Shape::List => {
                repeated.map(|wire| walk.item(field, wire).map(Node)).collect::<Option<_>>().map(Content::List)
            }
            Shape::Map => repeated.map(entry).collect::<Option<_>>().map(Content::Map),
            _ => walk.item(field, first),
        }
    }
}

impl<'de> MapAccess<'de> for Stream<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let name = self.advance().ok_or_else(|| Error::custom("it needs the JSON text"))?;
        name.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(Node(std::mem::replace(&mut self.value, Content::Null)))
    }
}
