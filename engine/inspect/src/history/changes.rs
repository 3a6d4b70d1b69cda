//! A change to an object, as it is shown.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_engine::cache::Cached;
use warmlog_store::{Position, Stamp};

use super::fields::{FieldChange, compare};
use super::managers;
use crate::recording::walk::{Source, Transition};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Change")]
pub struct ChangeReport {
    pub position: Position,
    pub time: Timestamp,
    pub event: Event,
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Whether a list found it, so that it may stand for several changes.
    pub after_gap: bool,
    pub managers: Vec<String>,
    /// The controller or gateway client whose recorded write made it.
    pub writer: Option<String>,
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// It was there when the period or the recording began.
    Present,
    Created,
    Recreated,
    Modified,
    Deleted,
    /// It was deleted, or left the selectors of a feed that has some. A watch reports both alike.
    Removed,
}

impl ChangeReport {
    pub(super) fn new(stamp: Stamp, changed: &Transition, managed_fields: bool) -> Self {
        let Transition { old, new, is_removal, source } = changed;
        let envelope = new.envelope();
        let event = match old {
            _ if *is_removal && new.feed.is_filtered() => Event::Removed,
            _ if *is_removal => Event::Deleted,
            Some(old) if old.envelope().uid != envelope.uid => Event::Recreated,
            Some(_) => Event::Modified,
            None if *source == Source::FirstList => Event::Present,
            None => Event::Created,
        };
        let (managers, fields) = match (old, event) {
            (_, Event::Present) => Default::default(),
            (Some(old), Event::Modified | Event::Recreated) => update(old, new, managed_fields),
            // The last write may have come with the removal, as when a finalizer is taken off.
            (Some(old), _) => (Vec::new(), update(old, new, managed_fields).1),
            (None, Event::Created) => (managers::of_object(&new.shown()), Vec::new()),
            (None, _) => Default::default(),
        };
        Self {
            position: stamp.position,
            time: stamp.time.into(),
            event,
            resource: new.feed.resource.to_string(),
            namespace: envelope.key.namespace().map(Into::into),
            name: envelope.key.name().into(),
            uid: envelope.uid.to_string(),
            resource_version: envelope.version.to_string(),
            after_gap: *source == Source::Relist,
            managers,
            writer: None,
            fields,
        }
    }
}

pub(super) fn update(old: &Cached, new: &Cached, managed_fields: bool) -> (Vec<String>, Vec<FieldChange>) {
    let mut before = old.shown();
    let mut after = new.shown();
    if old.feed.metadata_only != new.feed.metadata_only || old.feed.sensitive != new.feed.sensitive {
        before = old.envelope_json();
        after = new.envelope_json();
    }
    let take = |object: &mut Value| {
        let metadata = object["metadata"].as_object_mut();
        let entries =
            metadata.and_then(|metadata| metadata.remove("resourceVersion").and(metadata.remove("managedFields")));
        serde_json::json!({"metadata": {"managedFields": entries}})
    };
    let managed_before = take(&mut before);
    let managed_after = take(&mut after);
    let mut changes = compare(&before, &after);
    let set = Vec::from_iter(changes.iter().filter(|(_, change)| change.new.is_some()).map(|(path, _)| path));
    let managers = managers::of_update(&managed_before, &managed_after, &set);
    if managed_fields {
        changes.extend(compare(&managed_before, &managed_after));
    }
    (managers, changes.into_iter().map(|(_, change)| change).collect())
}
