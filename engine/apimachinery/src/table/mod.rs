//! Tables, as kubectl asks for them: pods' usual columns, a CRD's own, and the name and age of the rest.

mod columns;

use jiff::Timestamp;
use jsonpath_rust::JsonPath;
use serde_json::{Value, json};

use crate::form::PARTIAL;
use columns::{POD_COLUMNS, age, pod_cells};

pub struct Layout {
    /// After the name. Each of a CRD's has its `jsonPath` too.
    columns: Vec<Value>,
    is_pods: bool,
    /// Ages are counted up to the moment that is served.
    now: Timestamp,
    include_object: String,
}

impl Layout {
    /// `definition` is the entry for the resource's version in its CustomResourceDefinition, or null.
    pub fn new(is_pods: bool, definition: &Value, now: Timestamp, include_object: &str) -> Self {
        let custom = definition["additionalPrinterColumns"].as_array().cloned();
        let columns = match custom.filter(|columns| !columns.is_empty()) {
            Some(columns) => columns,
            None if is_pods => {
                POD_COLUMNS.map(|(name, priority)| json!({"name": name, "type": "string", "priority": priority})).into()
            }
            None => vec![json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})],
        };
        Self { columns, is_pods, now, include_object: include_object.into() }
    }

    /// A Table with no metadata or rows.
    pub fn head(&self) -> Value {
        let name = json!({"name": "Name", "type": "string", "format": "name"});
        let define = |column: &Value| {
            let text = |field: &str| column[field].as_str().unwrap_or_default().to_owned();
            json!({"name": text("name"), "type": text("type"), "format": text("format"), "description": text("description"), "priority": column["priority"].as_i64().unwrap_or(0)})
        };
        json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1", "columnDefinitions": Vec::from_iter([&name].into_iter().chain(&self.columns).map(define))})
    }

    pub fn row(&self, mut object: Value) -> Value {
        let mut cells = vec![object["metadata"]["name"].clone()];
        if self.is_pods {
            cells.extend(pod_cells(&object, self.now).map(Value::from));
        } else {
            cells.extend(self.columns.iter().map(|column| self.cell(column, &object)));
        }
        let object = match self.include_object.as_str() {
            "Object" => object,
            "None" => Value::Null,
            _ => json!({"kind": PARTIAL, "apiVersion": "meta.k8s.io/v1", "metadata": object["metadata"].take()}),
        };
        json!({"cells": cells, "object": object})
    }

    fn cell(&self, column: &Value, object: &Value) -> Value {
        let found = object.query(&standard_path(column["jsonPath"].as_str().unwrap_or_default())).unwrap_or_default();
        match (column["type"].as_str(), found.first().copied()) {
            (_, None | Some(Value::Null)) => Value::Null,
            (Some("date"), Some(time)) => age(time, self.now).into(),
            (Some("string"), Some(value)) if !value.is_string() => value.to_string().into(),
            (_, Some(value)) => value.clone(),
        }
    }
}

/// Kubernetes' JSONPath has no `$`, and allows dashes, slashes and escaped dots in a bare name.
fn standard_path(path: &str) -> String {
    let mut standard = String::from("$");
    let mut rest = path;
    while !rest.is_empty() {
        let length = match rest.strip_prefix('.') {
            Some(after) => {
                let is_end = |(at, c): &(usize, char)| *c == '[' || (*c == '.' && !after[..*at].ends_with('\\'));
                let length = after.char_indices().find(is_end).map_or(after.len(), |(at, _)| at);
                match &after[..length] {
                    "" => {}
                    "*" => standard.push_str("[*]"),
                    name => standard.push_str(&format!("[{}]", Value::from(name.replace("\\.", ".")))),
                }
                1 + length
            }
            None => {
                let length = rest
                    .find(if rest.starts_with("[?") { ")]" } else { "]" })
                    .map_or(rest.len(), |at| at + if rest.starts_with("[?") { 2 } else { 1 });
                standard.push_str(&rest[..length].replace("\\.", "."));
                length
            }
        };
        rest = &rest[length..];
    }
    standard
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_of_real_crds_are_followed() {
        let object = json!({"labels": {"a.b/c-d": 1}, "conditions": [{"type": "Ready", "status": 2}]});
        let found =
            |path| object.query(&standard_path(path)).unwrap_or_default().first().and_then(|value| value.as_i64());
        let paths = [
            r".labels.a\.b/c-d",
            r".labels['a\.b/c-d']",
            r#".conditions[?(@.type=="Ready")].status"#,
            ".conditions[-1:].status",
            ".é[",
            "",
        ];
        assert_eq!(paths.map(found), [Some(1), Some(1), Some(2), Some(2), None, None]);
    }
}
