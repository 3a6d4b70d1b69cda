//! The resources that a store records.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_apimachinery::preference;
use warmlog_apimachinery::table::Layout;
use warmlog_engine::NoAnswer;
use warmlog_store::record::Resource;

use crate::recording::{Question, Recording, When};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourcesQuery {
    /// Leaves out those that are recorded only in other namespaces.
    pub namespace: Option<String>,
    pub at: Option<When>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResourcesReport {
    /// The moment that was asked for, in a form that always means that one.
    pub at: Option<When>,
    pub time: Timestamp,
    /// In the server's order of preference.
    pub items: Vec<RecordedResource>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordedResource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
    pub categories: Vec<String>,
    /// False if only its metadata is recorded or shown.
    pub has_bodies: bool,
    /// The `additionalPrinterColumns` of its CustomResourceDefinition.
    pub printer_columns: Value,
}

impl RecordedResource {
    pub fn layout(&self) -> Layout {
        let [group, version, plural] = [&self.group, &self.version, &self.plural].map(|text| text.as_str().into());
        let resource = Resource { group, version, plural, ..Resource::default() };
        if self.has_bodies { Layout::new(&resource, &self.printer_columns) } else { Layout::of_metadata() }
    }
}

impl Question for ResourcesQuery {
    type Answer = ResourcesReport;

    fn is_heavy(&self) -> bool {
        self.at.is_some()
    }

    fn answer(&self, recording: &Recording) -> Result<ResourcesReport, NoAnswer> {
        let moment = self.at.map(|at| recording.last_moment(at)).transpose()?;
        let overview = recording.overview(moment.map(When::from))?;
        let specs = overview.tables().map(|(_, table)| &table.spec);
        let is_covered =
            |held: Option<&str>| held.zip(self.namespace.as_deref()).is_none_or(|(held, asked)| held == asked);
        let mut resources =
            Vec::from_iter(specs.filter(|it| is_covered(it.namespace.as_deref())).map(|it| &it.resource));
        resources.sort_by_cached_key(|resource| (preference(resource), resource.version.clone()));
        resources.dedup();
        let describe = |resource: &Resource| RecordedResource {
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            plural: resource.plural.to_string(),
            namespaced: resource.namespaced,
            categories: overview.categories(resource),
            has_bodies: overview.has_bodies(resource),
            printer_columns: overview.served_version(resource)["additionalPrinterColumns"].clone(),
        };
        Ok(ResourcesReport {
            at: moment.map(When::from),
            time: overview.time(),
            items: resources.into_iter().map(describe).collect(),
            notices: recording.readings(&[self.at])?,
        })
    }
}
