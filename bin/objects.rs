//! Printing objects as they come, so that a List never stands whole in memory.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog::{Found, WatchEvent};
use warmlog_engine::text::{human_duration, printable};

use crate::args::ObjectOutput;
use crate::output::{self, or_dash, table};

const HEADER: [&str; 5] = ["NAMESPACE", "NAME", "OWNER", "VERSION", "AGE"];
/// A watch cannot measure its columns first.
const WATCH_WIDTHS: [usize; 6] = [8, 16, 36, 36, 9, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Alone,
    List,
    Stream,
}

pub struct Printer {
    output: ObjectOutput,
    layout: Layout,
    /// 1 leaves out the namespace.
    first_column: usize,
    with_kind: bool,
    count: usize,
    rows: Vec<[String; 5]>,
    /// The resourceVersion that all objects so far have.
    shared_version: Value,
}

impl Printer {
    pub fn new(output: ObjectOutput, layout: Layout, with_namespace: bool, with_kind: bool) -> Self {
        Self {
            output,
            layout,
            first_column: usize::from(!with_namespace),
            with_kind,
            count: 0,
            rows: Vec::new(),
            shared_version: Value::Null,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn object(&mut self, found: &Found) -> Result<()> {
        let object = found.decode::<Value>()?;
        let first = self.is_empty();
        let version = &object["metadata"]["resourceVersion"];
        self.shared_version = if first || self.shared_version == *version { version.clone() } else { Value::Null };
        self.count += 1;
        let text = match (self.output, self.layout) {
            (ObjectOutput::Table, _) => {
                self.rows.push(row(
                    if self.with_kind { typed_name(found) } else { found.name().into() },
                    &object["metadata"],
                    found.as_of().unwrap_or_else(Timestamp::now),
                ));
                return Ok(());
            }
            (ObjectOutput::Name, _) => printable(&typed_name(found)) + "\n",
            (ObjectOutput::Json, Layout::List) => {
                let lead = if first { "{\n  \"apiVersion\": \"v1\",\n  \"items\": [" } else { "," };
                format!("{lead}\n    {}", output::json(&object)?.replace('\n', "\n    "))
            }
            (ObjectOutput::Json, _) => output::json(&object)? + "\n",
            (ObjectOutput::Yaml, Layout::List) => {
                format!("{}{}", if first { "apiVersion: v1\nitems:\n" } else { "" }, output::yaml(&[object])?)
            }
            (ObjectOutput::Yaml, _) => format!("{}{}", if first { "" } else { "---\n" }, output::yaml(&object)?),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    pub fn event(&mut self, event: &WatchEvent) -> Result<()> {
        let (word, found) = match event {
            WatchEvent::Added(found) => ("ADDED", found),
            WatchEvent::Modified(found) => ("MODIFIED", found),
            WatchEvent::Removed(found) => ("DELETED", found),
            _ => return Ok(()),
        };
        self.object(found)?;
        let Some(row) = self.rows.pop() else { return Ok(()) };
        if self.count == 1 {
            self.watch_row("EVENT", &HEADER)?;
        }
        Ok(self.watch_row(word, &row)?)
    }

    pub fn finish(self) -> Result<()> {
        let metadata =
            if self.shared_version.is_null() { json!({}) } else { json!({"resourceVersion": self.shared_version}) };
        let end = json!({"kind": "List", "metadata": metadata});
        let empty = json!({"apiVersion": "v1", "items": [], "kind": "List", "metadata": {}});
        let text = match (self.output, self.count) {
            (ObjectOutput::Table, 1..) => {
                return Ok(table(&HEADER[self.first_column..], self.rows.iter().map(|row| &row[self.first_column..]))?);
            }
            (ObjectOutput::Table | ObjectOutput::Name, _) => return Ok(()),
            _ if self.layout != Layout::List => return Ok(()),
            (ObjectOutput::Json, 0) => output::json(&empty)? + "\n",
            (ObjectOutput::Yaml, 0) => output::yaml(&empty)?,
            (ObjectOutput::Json, _) => output::json(&end)?.replacen('{', "\n  ],", 1) + "\n",
            (ObjectOutput::Yaml, _) => output::yaml(&end)?,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn watch_row(&self, event: &str, row: &[impl AsRef<str>; 5]) -> io::Result<()> {
        let cells = [event].into_iter().chain(row.iter().map(AsRef::as_ref)).zip(WATCH_WIDTHS).enumerate();
        let shown = cells.filter(|(column, _)| *column == 0 || *column > self.first_column);
        writeln!(
            io::stdout(),
            "{}",
            Vec::from_iter(shown.map(|(_, (cell, width))| format!("{:width$}", printable(cell)))).join("   ")
        )
    }
}

/// As `kubectl get -o name` has it.
fn typed_name(found: &Found) -> String {
    let resource = found.resource();
    format!("{}/{}", format!("{}.{}", resource.kind.to_lowercase(), resource.group).trim_end_matches('.'), found.name())
}

fn row(name: String, metadata: &Value, now: Timestamp) -> [String; 5] {
    let owners = metadata["ownerReferences"].as_array().map(Vec::as_slice).unwrap_or_default();
    let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first());
    let owner = owner.and_then(|owner| Some(format!("{}/{}", owner["kind"].as_str()?, owner["name"].as_str()?)));
    let age = metadata["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse().ok())
        .map(|time| human_duration(now.duration_since(time).unsigned_abs()));
    [
        or_dash(metadata["namespace"].as_str()),
        name,
        or_dash(owner.as_deref()),
        or_dash(metadata["resourceVersion"].as_str()),
        or_dash(age.as_deref()),
    ]
}
