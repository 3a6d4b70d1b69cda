//! Reading the recorded objects of one resource: a page at a time, or as they change.

mod follow;
mod selection;

pub use follow::{Follower, WatchEvent};
use jiff::Timestamp;
use selection::Selection;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use warmlog_store::Key;

use crate::history::{Question, Recording, When};
use crate::report::Overview;

const PAGE_OBJECTS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;

/// Which objects to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// A moment in the past, or now.
    pub at: Option<When>,
    /// Whether envelopes are enough.
    pub envelopes: bool,
    /// The most objects in the page. With 0 it only says what the resource is.
    pub limit: Option<usize>,
    /// The token of the page before.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

/// Some objects, in order of key.
#[derive(Debug, Serialize, Deserialize)]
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
    /// The objects.
    pub items: Vec<Box<RawValue>>,
    /// The token for the next page, if there may be one.
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    /// The query does not parse, or can never match.
    #[error("{0}")]
    Invalid(String),
    /// No feed covers it.
    #[error("{0}")]
    NotRecorded(String),
    /// The store cannot answer now, or the answer would be the past.
    #[error("{0}")]
    Unavailable(String),
}

impl From<warmlog_store::Error> for NoAnswer {
    fn from(error: warmlog_store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Question for PageQuery {
    const ROUTE: &str = "/v1/objects";
    type Answer = ObjectPage;

    fn answer(&self, recording: &Recording) -> Result<ObjectPage, NoAnswer> {
        recording.overview(self.at)?.page(self)
    }
}

impl Overview {
    /// One page. A sensitive object is never more than its envelope.
    pub fn page(&self, query: &PageQuery) -> Result<ObjectPage, NoAnswer> {
        let (selection, mut page) = Selection::new(self, query)?;
        let after = query.token.as_deref().map(|token| match token.split_once('/') {
            Some((namespace, name)) => Key::new(Some(namespace), name),
            None => Key::new(None, token),
        });
        let (limit, mut bytes) = (query.limit.unwrap_or(PAGE_OBJECTS).min(PAGE_OBJECTS), 0);
        for cached in selection.objects(&self.state.cache, after.as_ref(), limit) {
            let json = selection.json(&cached)?;
            bytes += json.get().len();
            page.items.push(json);
            if bytes >= PAGE_BYTES || page.items.len() == limit {
                page.token = Some(cached.envelope().key.to_string());
                break;
            }
        }
        Ok(page)
    }
}
