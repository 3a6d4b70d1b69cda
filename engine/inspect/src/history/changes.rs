//! A change to an object, as it is shown.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warmlog_engine::NoAnswer;
use warmlog_engine::cache::Cached;
use warmlog_store::{Position, Stamp};

use super::alerts::turned_bad;
use super::fields::{FieldChange, FieldPath, Pattern, compare};
use super::managers;
use crate::recording::walk::{Source, Transition};

const GENERATION: &str = "metadata.generation";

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
    /// Set if it is `created` in a feed with a selector, which it may only have come to match.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_entered: bool,
    /// The field managers that are proved to have made it.
    pub managers: Vec<String>,
    /// The controller or gateway client whose recorded write made it.
    pub writer: Option<String>,
    pub fields: Vec<FieldChange>,
    /// The conditions and containers that it turned bad.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<String>,
    /// Set if it is an Event about the object, and no change to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// Set if others like it are folded into it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
    /// Whether nothing is left of it without the ignored paths.
    #[serde(skip)]
    pub(super) is_ignored: bool,
    /// Whether a person may have made it: it changes more than a status and times.
    #[serde(skip)]
    pub(super) is_edit: bool,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// `Normal` or `Warning`.
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Repeats {
    /// Besides the entry itself.
    pub count: usize,
    pub first: Point,
    pub last: Point,
}

/// The last record of a state.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub position: Position,
    pub time: Timestamp,
}

impl From<Stamp> for Point {
    fn from(Stamp { time, position }: Stamp) -> Self {
        Self { position, time: time.into() }
    }
}

/// What is shown of a change's fields.
#[derive(Clone, Default)]
pub(super) struct Detail {
    pub(super) managed_fields: bool,
    pub(super) lines: bool,
    pub(super) ignored: Vec<Pattern>,
}

impl Detail {
    /// `ignore` has paths between commas.
    pub(super) fn new(managed_fields: bool, lines: bool, ignore: &str) -> Result<Self, NoAnswer> {
        let ignored = ignore.split(',').filter(|path| !path.trim().is_empty()).map(str::parse);
        Ok(Self { managed_fields, lines, ignored: ignored.collect::<Result<_, _>>().map_err(NoAnswer::Invalid)? })
    }

    fn shown(&self, (path, change): (FieldPath, FieldChange)) -> Option<FieldChange> {
        self.ignored.iter().all(|pattern| !pattern.covers(&path)).then(|| match self.lines {
            true => FieldChange { lines: change.as_lines(), path: change.path, old: None, new: None },
            false => change,
        })
    }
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
    /// An Event was recorded about it.
    Reported,
}

impl Event {
    /// An object that leaves a filtered feed may still exist.
    pub(super) fn removal_of(object: &Cached) -> Self {
        if object.feed.is_filtered() { Self::Removed } else { Self::Deleted }
    }
}

impl ChangeReport {
    pub(super) fn new(stamp: Stamp, changed: &Transition, detail: &Detail) -> Self {
        let Transition { old, new, is_removal, source } = changed;
        let event = match old {
            _ if *is_removal => Event::removal_of(new),
            Some(old) if old.envelope().uid != new.envelope().uid => Event::Recreated,
            Some(_) => Event::Modified,
            None if *source == Source::FirstList => Event::Present,
            None => Event::Created,
        };
        let is_one_write = *source == Source::Watch;
        let mut update = match old {
            Some(old) => Update::of(old, new, is_one_write, detail.managed_fields),
            None if *is_removal => Update::default(),
            None => Update { alerts: turned_bad(&Value::Null, &new.shown()), ..Update::default() },
        };
        match event {
            Event::Modified => {}
            // It may have come into a selector, and not into being.
            Event::Created | Event::Recreated => {
                update.managers = managers::of_creation(&new.shown(), is_one_write && !new.feed.is_filtered());
            }
            // The last write may have come with the removal, as when a finalizer is taken off.
            _ => update = Update { changes: update.changes, ..Update::default() },
        }
        let has_body = !new.feed.sensitive && !new.feed.metadata_only;
        let is_edit = !has_body || update.changes.iter().any(|(_, change)| is_edit(change));
        let fields = Vec::from_iter(update.changes.into_iter().filter_map(|change| detail.shown(change)));
        let is_bare = event == Event::Modified && fields.is_empty() && update.alerts.is_empty();
        Self {
            event,
            after_gap: *source == Source::Relist,
            may_have_entered: event == Event::Created && new.feed.is_filtered(),
            managers: update.managers,
            fields,
            alerts: update.alerts,
            is_ignored: is_bare && has_body && !detail.ignored.is_empty(),
            is_edit,
            ..Self::bare(stamp, new)
        }
    }

    pub(super) fn bare(stamp: Stamp, object: &Cached) -> Self {
        let envelope = object.envelope();
        Self {
            position: stamp.position,
            time: stamp.time.into(),
            event: Event::Present,
            resource: object.feed.resource.to_string(),
            namespace: envelope.key.namespace().map(Into::into),
            name: envelope.key.name().into(),
            uid: envelope.uid.to_string(),
            resource_version: envelope.version.to_string(),
            after_gap: false,
            managers: Vec::new(),
            writer: None,
            fields: Vec::new(),
            alerts: Vec::new(),
            report: None,
            repeats: None,
            may_have_entered: false,
            is_ignored: false,
            is_edit: false,
        }
    }
}

fn is_edit(FieldChange { path, new, .. }: &FieldChange) -> bool {
    let is_time = new.as_ref().and_then(Value::as_str).is_some_and(|text| text.parse::<Timestamp>().is_ok());
    !is_time && !path.starts_with("status.") && !path.starts_with("metadata.managedFields") && path != GENERATION
}

#[derive(Default)]
pub(super) struct Update {
    pub(super) managers: Vec<String>,
    pub(super) changes: Vec<(FieldPath, FieldChange)>,
    alerts: Vec<String>,
}

impl Update {
    pub(super) fn of(old: &Cached, new: &Cached, is_one_write: bool, managed_fields: bool) -> Self {
        let is_same_form = old.feed.metadata_only == new.feed.metadata_only && old.feed.sensitive == new.feed.sensitive;
        let [mut before, mut after] = [old, new].map(|it| if is_same_form { it.shown() } else { it.envelope_json() });
        let take = |object: &mut Value| {
            let metadata = object["metadata"].as_object_mut();
            let entries =
                metadata.and_then(|metadata| metadata.remove("resourceVersion").and(metadata.remove("managedFields")));
            serde_json::json!({"metadata": {"managedFields": entries}})
        };
        let managed_before = take(&mut before);
        let managed_after = take(&mut after);
        let mut changes = compare(&before, &after);
        // What a request to delete changes, it changes under no manager.
        let is_by_managers = !is_one_write || old.envelope().deleted == new.envelope().deleted;
        let set = changes
            .iter()
            .filter(|(_, change)| change.new.is_some() && change.path != GENERATION && is_by_managers)
            .map(|(path, _)| path);
        let managers = managers::of_update(&managed_before, &managed_after, &Vec::from_iter(set), is_one_write);
        if managed_fields {
            changes.extend(compare(&managed_before, &managed_after));
        }
        Self { managers, changes, alerts: turned_bad(&before, &after) }
    }
}
