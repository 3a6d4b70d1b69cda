//! Files of manifests, as kubectl takes them.

use std::fs;
use std::path::Path;

use serde_json::Value;
use warmlog_engine::text::decode_text;

/// The objects in a file of YAML or JSON, with those of each List. An error names the file.
pub fn read_documents(path: &Path) -> Result<Vec<Value>, String> {
    let name = path.display();
    let text = fs::read(path).and_then(|bytes| decode_text(&bytes));
    let text = text.map_err(|error| format!("cannot read {name}: {error}"))?;
    let documents: Vec<Value> =
        serde_saphyr::from_str_multiple(&text).map_err(|error| format!("{name}: {}", error.without_snippet()))?;
    let objects = |mut document: Value| match document["kind"].as_str() {
        Some(kind) if kind.ends_with("List") && document["items"].is_array() => {
            document["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
        }
        _ => vec![document],
    };
    Ok(documents.into_iter().flat_map(objects).filter(Value::is_object).collect())
}
