//! The table of the Kubernetes API's field numbers and JSON names.

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) static TYPES: LazyLock<Types> = LazyLock::new(|| Types::parse(include_str!("types.txt")));

pub(super) const OBJECT_META: &str = "meta/v1.ObjectMeta";

#[derive(Default)]
pub(super) struct Types {
    /// By `apiVersion` and kind.
    pub(super) kinds: HashMap<(&'static str, &'static str), &'static str>,
    pub(super) messages: HashMap<&'static str, Vec<Field>>,
}

pub(super) struct Field {
    pub(super) number: u64,
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// A scalar, a type with a JSON form of its own, or a message.
    pub(super) value: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    One,
    /// Protobuf always has it, and JSON leaves out its zero value.
    NonZero,
    List,
    Map,
    /// In JSON its fields are its parent's.
    Inline,
}

impl Types {
    fn parse(text: &'static str) -> Self {
        let mut types = Self::default();
        let mut message = "";
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            match *Vec::from_iter(line.split(' ')) {
                ["kind", api_version, kind, name] => drop(types.kinds.insert((api_version, kind), name)),
                ["message", name] => message = name,
                ["", number, name, shape, value] => {
                    let shape = match shape {
                        "nonzero" => Shape::NonZero,
                        "list" => Shape::List,
                        "map" => Shape::Map,
                        "inline" => Shape::Inline,
                        _ => Shape::One,
                    };
                    let number = number.parse().expect("the table is generated");
                    types.messages.entry(message).or_default().push(Field { number, name, shape, value });
                }
                _ => unreachable!("the table is generated"),
            }
        }
        types
    }
}
