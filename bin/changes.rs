//! Changes to objects, for people. Every line passes through `line`, so no object can steer the terminal.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::Value;
use warmlog_engine::text::{clipped, printable};
use warmlog_inspect::history::{ChangeReport, Event, FieldChange};
use warmlog_store::{Key, Position};

/// `-o json` has the rest.
const VALUE_BYTES: usize = 160;

pub fn line(out: &mut dyn Write, depth: usize, text: &str) -> io::Result<()> {
    writeln!(out, "{}{}", "    ".repeat(depth), printable(text))
}

pub fn stamp(time: Timestamp, position: Position) -> String {
    format!("{time:.3} @{position}")
}

pub fn subject(change: &ChangeReport) -> String {
    format!("{} {}", change.resource, Key::new(change.namespace.as_deref(), &change.name))
}

pub fn summary(change: &ChangeReport) -> String {
    let event = match change.event {
        Event::Present => "already there",
        Event::Created => "created",
        Event::Recreated => "created again, with a new UID",
        Event::Modified => "modified",
        Event::Deleted => "deleted",
        Event::Removed => "deleted, or out of the selector",
    };
    let by = match (change.managers.join(", "), &change.writer) {
        (managers, None) if managers.is_empty() => String::new(),
        (managers, None) => format!(" by {managers}"),
        (managers, Some(writer)) if managers.is_empty() => format!(" by {writer}"),
        (managers, Some(writer)) => format!(" by {managers} ({writer})"),
    };
    format!(
        "{event}{by}, version {}{}",
        change.resource_version,
        if change.after_gap { ", found by a list" } else { "" }
    )
}

pub fn value(value: &Value) -> String {
    clipped(&value.to_string(), VALUE_BYTES)
}

pub fn print_fields(out: &mut dyn Write, depth: usize, fields: &[FieldChange]) -> io::Result<()> {
    fields.iter().try_for_each(|FieldChange { path, old, new }| {
        let text = match (old, new) {
            (Some(old), Some(new)) => {
                format!("~ {path}: {} -> {}", from_difference(old, new), from_difference(new, old))
            }
            (Some(old), None) => format!("- {path}: {}", value(old)),
            (None, new) => format!("+ {path}: {}", value(new.as_ref().unwrap_or(&Value::Null))),
        };
        line(out, depth, &text)
    })
}

/// Two long values would look alike if both were cut before they differ.
fn from_difference(own: &Value, other: &Value) -> String {
    let text = own.to_string();
    let other = other.to_string();
    let shared = text.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    if shared < VALUE_BYTES / 2 || text.len().max(other.len()) <= VALUE_BYTES {
        return value(own);
    }
    format!("...{}", clipped(&text[text.floor_char_boundary(shared - VALUE_BYTES / 4)..], VALUE_BYTES))
}
