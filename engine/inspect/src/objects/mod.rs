//! Reading the recorded objects of one resource: a page at a time, or as they change.

mod follow;
mod manifest;
mod resources;
mod selection;

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use warmlog_engine::NoAnswer;
use warmlog_store::{Key, Position};

use crate::recording::{Overview, Question, Recording, When};
use selection::Selection;

pub use follow::{Follower, WatchEvent};
pub use manifest::{ManifestQuery, ManifestReport};
pub use resources::{RecordedResource, ResourcesQuery, ResourcesReport};

const PAGE_OBJECTS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;

/// Which objects to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PageQuery {
    /// A resource name, as in kubectl.
    pub resource: String,
    /// One namespace, or all.
    pub namespace: Option<String>,
    /// One name, or all.
    pub name: Option<String>,
    /// A label selector.
    pub label_selector: String,
    /// A field selector.
    pub field_selector: String,
    /// Part of `namespace/name`, in any case.
    pub search: String,
    /// The UID of an owner.
    pub owner: Option<String>,
    /// The name of an owner, or its `Kind/name`.
    pub owner_name: Option<String>,
    /// One of the program's own indexes and a value in it, as `name=value`.
    pub index: Option<String>,
    /// A moment in the past, or now.
    pub at: Option<When>,
    /// Whether envelopes are enough.
    pub envelopes: bool,
    /// Whether to give each object's cells too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cells: bool,
    /// The most objects in the page. With 0 it only says what the resource is.
    pub limit: Option<usize>,
    /// The token of the page before. Every page is of the same moment as the first.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

/// Some objects, in order of key.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectPage {
    /// The API group.
    pub group: String,
    /// The version that was recorded.
    pub version: String,
    /// The kind.
    pub kind: String,
    /// The plural name.
    pub plural: String,
    /// Whether the objects live in namespaces.
    pub namespaced: bool,
    /// What the reader should know about the answer.
    pub notices: Vec<String>,
    /// The moment that they are of.
    pub time: Timestamp,
    /// The last record before that moment.
    pub position: Position,
    /// The objects.
    pub items: Vec<Box<RawValue>>,
    /// With `cells`, the titles of kubectl's columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// With `cells`, what each object has in those columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<Vec<String>>,
    /// The token for the next page, if there may be one.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

impl Question for PageQuery {
    type Answer = ObjectPage;

    fn is_heavy(&self) -> bool {
        self.at.is_some() || !self.field_selector.is_empty()
    }

    fn answer(&self, recording: &Recording) -> Result<ObjectPage, NoAnswer> {
        let (overview, after) = match &self.token {
            Some(token) => resume(token, recording).map(|(overview, key)| (overview, Some(key)))?,
            None => (recording.overview(self.at)?, None),
        };
        let mut page = overview.page(self, after.as_ref())?;
        page.notices.extend(recording.readings(&[self.at])?);
        if page.token.is_some() {
            recording.keep(&overview);
        }
        Ok(page)
    }
}

/// The state that a token's first page was of, and the last key given.
fn resume(token: &str, recording: &Recording) -> Result<(Arc<Overview>, Key), NoAnswer> {
    let stale =
        || NoAnswer::Invalid("the `continue` token is not of this store's history; start again without it".into());
    let [epoch, position, key] = token.splitn(3, ':').collect::<Vec<_>>()[..] else { return Err(stale()) };
    let position = Position::new(position.parse().map_err(|_| stale())?);
    match recording.revisit(position) {
        Ok(overview) if overview.place() == (epoch.into(), position) => Ok((overview, Key::parse(key))),
        Ok(_) | Err(NoAnswer::Invalid(_)) => Err(stale()),
        Err(other) => Err(other),
    }
}

impl Overview {
    /// A sensitive object is never more than its envelope.
    fn page(&self, query: &PageQuery, after: Option<&Key>) -> Result<ObjectPage, NoAnswer> {
        let (selection, mut page) = Selection::new(self, query)?;
        let limit = query.limit.unwrap_or(PAGE_OBJECTS).min(PAGE_OBJECTS);
        let layout = query.cells.then(|| self.layout(&selection.resource));
        let columns = Vec::from_iter(layout.iter().flat_map(|layout| &layout.columns));
        page.columns = columns.iter().filter(|column| column.priority == 0).map(|column| column.name.clone()).collect();
        let mut bytes = 0;
        for cached in selection.objects(&self.state.cache, after, limit) {
            let json = selection.json(&cached)?;
            bytes += json.get().len();
            page.items.push(json);
            if let Some(layout) = &layout {
                let cells = layout.texts(&cached.shown(), page.time).into_iter().zip(&columns);
                page.cells.push(cells.filter(|(_, column)| column.priority == 0).map(|(cell, _)| cell).collect());
            }
            if bytes >= PAGE_BYTES || page.items.len() == limit {
                let (epoch, position) = self.place();
                page.token = Some(format!("{epoch}:{position}:{}", cached.envelope().key));
                break;
            }
        }
        Ok(page)
    }

    fn place(&self) -> (String, Position) {
        (self.epoch.to_string(), self.state.last.position)
    }
}
