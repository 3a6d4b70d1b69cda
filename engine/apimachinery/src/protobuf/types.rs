//! The table of the Kubernetes API's field numbers and JSON names.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::wire::Wire;

pub(super) static TYPES: LazyLock<Types> = LazyLock::new(|| Types::parse(include_str!("types.txt")));

pub(super) struct Types {
    /// Indexes into `messages`, by `apiVersion` and kind.
    pub(super) kinds: HashMap<(&'static str, &'static str), usize>,
    /// Each one's fields are in order of number.
    pub(super) messages: Vec<Vec<Field>>,
    /// What every kind has.
    pub(super) only_metadata: [Field; 1],
}

pub(super) struct Field {
    pub(super) number: u64,
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) value: Type,
    /// JSON has `null` where protobuf has nothing.
    pub(super) is_null_if_absent: bool,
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    Int,
    Bool,
    String,
    Bytes,
    /// A list inside a map.
    Strings,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    Json,
    /// An index into the table's messages.
    Message(usize),
}

impl Types {
    pub(super) fn fields_of(&self, api_version: &str, kind: &str) -> Option<&[Field]> {
        // Options have one form in every group.
        let api_version = if kind == "DeleteOptions" { "v1" } else { api_version };
        Some(&self.messages[*self.kinds.get(&(api_version, kind))?])
    }

    fn parse(text: &'static str) -> Self {
        let names = text.lines().filter_map(|line| line.strip_prefix("message "));
        let indexes = HashMap::from_iter(names.zip(0..));
        let mut kinds = HashMap::new();
        let mut messages: Vec<Vec<Field>> = Vec::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            match (Vec::from_iter(line.split(' ')).as_slice(), messages.last_mut()) {
                (&["kind", api_version, kind, name], _) => drop(kinds.insert((api_version, kind), indexes[name])),
                (["message", _], _) => messages.push(Vec::new()),
                (["", words @ ..], Some(fields)) => fields.push(Field::parse(words, &indexes)),
                _ => unreachable!("the table is generated"),
            }
        }
        messages.iter_mut().for_each(|fields| fields.sort_by_key(|field| field.number));
        let metadata = Field::parse(&["1", "metadata", "one", "meta/v1.ObjectMeta"], &indexes);
        Self { kinds, messages, only_metadata: [metadata] }
    }
}

impl Field {
    /// Whether JSON has no member for this value.
    pub(super) fn leaves_out(&self, wire: Wire<'_>) -> bool {
        self.shape == Shape::NonZero && matches!(wire, Wire::Number(0) | Wire::Bytes([]))
    }

    fn parse(words: &[&'static str], messages: &HashMap<&str, usize>) -> Self {
        let shape = match words[2] {
            "nonzero" => Shape::NonZero,
            "list" => Shape::List,
            "map" => Shape::Map,
            "inline" => Shape::Inline,
            _ => Shape::One,
        };
        let value = match words[3] {
            "int" => Type::Int,
            "bool" => Type::Bool,
            "string" => Type::String,
            "bytes" => Type::Bytes,
            "strings" => Type::Strings,
            "time" => Type::Time,
            "microtime" => Type::MicroTime,
            "quantity" => Type::Quantity,
            "intorstring" => Type::IntOrString,
            "json" => Type::Json,
            message => Type::Message(messages[message]),
        };
        let number = words[0].parse().expect("the table is generated");
        Self { number, name: words[1], shape, value, is_null_if_absent: words.get(4) == Some(&"null") }
    }
}
