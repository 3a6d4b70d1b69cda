//! The namespaces and the selector of a run.

use std::collections::BTreeSet;

use warmlog_apimachinery::{Namespace, Selector};
use warmlog_runtime::Source;
use warmlog_store::record::Encoding;

use super::file::SourceEntry;

/// The defaults for a source that names no namespace or selector.
pub struct Scope {
    pub namespaces: BTreeSet<Namespace>,
    pub namespace_selector: Option<Selector>,
    pub labels: Selector,
}

impl Scope {
    pub fn source(&self, SourceEntry(fields): SourceEntry) -> Source {
        // An entry that says anything about namespaces says all of it.
        let (namespaces, namespace_selector) = match (fields.namespaces, fields.namespace_selector) {
            (None, None) => (self.namespaces.clone(), self.namespace_selector.clone()),
            (names, selector) => {
                (names.into_iter().flatten().map(|parsed| parsed.0).collect(), selector.map(|parsed| parsed.0.0))
            }
        };
        Source {
            namespaces,
            namespace_selector,
            labels: fields.selector.map_or_else(|| self.labels.clone(), |parsed| parsed.0),
            fields: fields.field_selector.map(|parsed| parsed.0).unwrap_or_default(),
            encoding: fields.protobuf.map(|protobuf| if protobuf { Encoding::Protobuf } else { Encoding::Json }),
            metadata_only: fields.metadata_only,
            drops_managed_fields: fields.drop_managed_fields,
            ..Source::new(fields.resource.0)
        }
    }
}
