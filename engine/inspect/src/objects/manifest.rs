//! One object as YAML, to read or to apply.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;

use super::PageQuery;
use crate::recording::{Question, Recording, When};
use crate::yaml::{to_yaml, with_any_depth};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ManifestQuery {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub at: Option<When>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ManifestReport {
    pub time: Timestamp,
    /// Without `managedFields`. Null if the object did not exist then.
    pub yaml: Option<String>,
    pub notices: Vec<String>,
}

impl Question for ManifestQuery {
    type Answer = ManifestReport;

    fn is_heavy(&self) -> bool {
        self.at.is_some()
    }

    fn answer(&self, recording: &Recording) -> Result<ManifestReport, NoAnswer> {
        let Self { resource, namespace, name, at } = self.clone();
        let page = PageQuery { resource, namespace, name: Some(name), at, ..PageQuery::default() }.answer(recording)?;
        let yaml = page.items.first().map(|json| {
            with_any_depth(json.get(), |mut object| {
                object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                to_yaml(&object)
            })?
        });
        Ok(ManifestReport {
            time: page.time,
            yaml: yaml.transpose().map_err(NoAnswer::Unavailable)?,
            notices: page.notices,
        })
    }
}
