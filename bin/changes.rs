//! Changes to objects, for people. Every line passes through `line`, so no object can steer the terminal.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::Value;
use warmlog_engine::text::{clipped, printable};
use warmlog_inspect::history::{ChangeReport, Event, FieldChange, Repeats, Report};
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

pub fn print_entry(out: &mut dyn Write, change: &ChangeReport, names_its_object: bool) -> io::Result<()> {
    let subject = if names_its_object { subject(change) + "  " } else { String::new() };
    line(out, 0, &format!("{}  {subject}{}", stamp(change.time, change.position), summary(change)))?;
    print_details(out, change)
}

pub fn print_details(out: &mut dyn Write, change: &ChangeReport) -> io::Result<()> {
    change.alerts.iter().try_for_each(|alert| line(out, 1, &format!("! {alert}")))?;
    print_fields(out, 1, &change.fields)?;
    change.repeats.iter().try_for_each(|Repeats { count, first, last }| {
        let (way, end) = if change.report.is_some() { ("up to", last) } else { ("back to", first) };
        line(out, 1, &format!("and {count} more like it, {way} {}", stamp(end.time, end.position)))
    })
}

pub fn summary(change: &ChangeReport) -> String {
    if let Some(Report { kind, reason, message }) = &change.report {
        return format!("{}{kind} {reason}: {message}", if kind == "Warning" { "! " } else { "" });
    }
    let is_written = matches!(change.event, Event::Created | Event::Recreated | Event::Modified);
    let event = match change.event {
        Event::Reported => "reported on",
        Event::Present => "already there",
        Event::Created if change.may_have_entered => "created, or put into the selector,",
        Event::Created => "created",
        Event::Recreated => "created again, with a new UID",
        Event::Modified => "modified",
        Event::Deleted => "deleted",
        Event::Removed => "deleted, or out of the selector",
    };
    let by = match (change.managers.join(", "), &change.writer) {
        (managers, None) if managers.is_empty() => if is_written { " by an unknown writer" } else { "" }.into(),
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
    fields.iter().try_for_each(|field @ FieldChange { path, old, new, .. }| {
        if [old, new].iter().all(|side| side.as_ref().and_then(Value::as_str).is_some_and(|text| text.contains('\n'))) {
            line(out, depth, &format!("~ {path}:"))?;
            return print_lines(out, depth + 1, &field.as_lines());
        }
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

/// Each changed line, between its neighbours.
fn print_lines(out: &mut dyn Write, depth: usize, lines: &[String]) -> io::Result<()> {
    let is_shown =
        |at: usize| lines.iter().skip(at.saturating_sub(1)).take(at.min(1) + 2).any(|it| !it.starts_with(' '));
    lines.iter().enumerate().try_for_each(|(at, text)| match is_shown(at) {
        true => line(out, depth, text),
        false if at == 0 || is_shown(at - 1) => line(out, depth, " ..."),
        false => Ok(()),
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
