//! Printing objects as they come, so that a List stands whole in memory only for a template.

use std::io::{self, IsTerminal, Write};

use anyhow::{Error, Result};
use serde_json::{Value, json};
use warmlog::{Found, WatchEvent};
use warmlog_apimachinery::jsonpath::Template;
use warmlog_engine::text::printable;
use warmlog_inspect::yaml::{to_yaml, with_any_depth};

use super::rows::{Rows, typed_name};
use crate::args::ObjectOutput;
use crate::output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Alone,
    List,
    Stream,
}

pub struct Printer<'a> {
    output: &'a ObjectOutput,
    shape: Shape,
    count: usize,
    rows: Rows<'a>,
    /// The JSON of the List that a template is for.
    items: Vec<String>,
    /// The resourceVersion that all objects so far have.
    shared_version: Value,
}

impl<'a> Printer<'a> {
    pub fn new(output: &'a ObjectOutput, shape: Shape, rows: Rows<'a>) -> Self {
        Self { output, shape, count: 0, rows, items: Vec::new(), shared_version: Value::Null }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn has_rows(&self) -> bool {
        matches!(self.output, ObjectOutput::Table { .. } | ObjectOutput::CustomColumns(_))
    }

    pub fn object(&mut self, found: &Found) -> Result<()> {
        self.count += 1;
        let text = match self.output {
            _ if self.has_rows() => return self.rows.add(found),
            ObjectOutput::Name => printable(&typed_name(found)) + "\n",
            ObjectOutput::JsonPath(_) if self.shape == Shape::List => {
                self.items.push(found.json().into());
                return Ok(());
            }
            ObjectOutput::JsonPath(template) => rendered(template, found.json())?,
            _ => with_any_depth(found.json(), |object| self.document(object)).map_err(Error::msg)??,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn document(&mut self, object: Value) -> Result<String> {
        let first = self.count == 1;
        let version = &object["metadata"]["resourceVersion"];
        self.shared_version = if first || self.shared_version == *version { version.clone() } else { Value::Null };
        let yaml = |value: Value| to_yaml(&value).map_err(Error::msg);
        Ok(match (self.output, self.shape) {
            (ObjectOutput::Json, Shape::List) => {
                let lead = if first { "{\n  \"apiVersion\": \"v1\",\n  \"items\": [" } else { "," };
                format!("{lead}\n    {}", output::json(&object)?.replace('\n', "\n    "))
            }
            (ObjectOutput::Json, _) => output::json(&object)? + "\n",
            (_, Shape::List) => {
                format!("{}{}", if first { "apiVersion: v1\nitems:\n" } else { "" }, yaml(vec![object].into())?)
            }
            (_, _) => format!("{}{}", if first { "" } else { "---\n" }, yaml(object)?),
        })
    }

    pub fn event(&mut self, event: &WatchEvent) -> Result<()> {
        let (word, found) = match event {
            WatchEvent::Added(found) => ("ADDED", found),
            WatchEvent::Modified(found) => ("MODIFIED", found),
            WatchEvent::Removed(found) => ("DELETED", found),
            _ => return Ok(()),
        };
        if self.has_rows() { self.rows.stream(word, found) } else { self.object(found) }?;
        Ok(io::stdout().flush()?)
    }

    pub fn finish(mut self) -> Result<()> {
        let metadata =
            if self.shared_version.is_null() { json!({}) } else { json!({"resourceVersion": self.shared_version}) };
        let end = json!({"kind": "List", "metadata": metadata});
        let empty = json!({"apiVersion": "v1", "items": [], "kind": "List", "metadata": {}});
        let text = match (self.output, self.count) {
            _ if self.has_rows() => return Ok(self.rows.finish()?),
            _ if self.shape != Shape::List => return Ok(()),
            (ObjectOutput::JsonPath(template), _) => {
                rendered(template, &empty.to_string().replacen("[]", &format!("[{}]", self.items.join(",")), 1))?
            }
            (ObjectOutput::Json, 0) => output::json(&empty)? + "\n",
            (ObjectOutput::Yaml, 0) => output::yaml(&empty)?,
            (ObjectOutput::Json, _) => output::json(&end)?.replacen('{', "\n  ],", 1) + "\n",
            (ObjectOutput::Yaml, _) => output::yaml(&end)?,
            _ => return Ok(()),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// A pipe gets values as they are, and a terminal gets no control characters from them but line breaks.
fn rendered(template: &Template, json: &str) -> Result<String> {
    let is_terminal = io::stdout().is_terminal();
    let escape =
        |text: String| if is_terminal { Vec::from_iter(text.split('\n').map(printable)).join("\n") } else { text };
    with_any_depth(json, |root| template.render(&root, &escape)).flatten().map_err(Error::msg)
}
