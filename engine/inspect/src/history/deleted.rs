//! The objects that have gone.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::{Key, Topics};

use super::{ChangeReport, Event};
use crate::recording::walk::{Step, walk};
use crate::recording::{Question, Recording, When};

const LIMIT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeletedQuery {
    pub resource: String,
    /// One namespace, or all.
    pub namespace: Option<String>,
    /// One name, or all.
    pub name: Option<String>,
    /// Part of `namespace/name`, in any case.
    pub search: String,
    pub until: Option<When>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeletedReport {
    /// The last 50 removals, with no fields.
    pub items: Vec<ChangeReport>,
    pub omitted: usize,
}

impl Question for DeletedQuery {
    type Answer = DeletedReport;

    fn answer(&self, recording: &Recording) -> Result<DeletedReport, NoAnswer> {
        let (range, _) = recording.range(None, self.until)?;
        let resource = resolve(&self.resource, recording.resources(range)?.iter())?.clone();
        let search = self.search.to_lowercase();
        let is_asked = |key: &Key| {
            key.namespace().zip(self.namespace.as_deref()).is_none_or(|(own, asked)| own == asked)
                && self.name.as_ref().is_none_or(|name| name == key.name())
                && key.to_string().to_lowercase().contains(&search)
        };
        let mut items = VecDeque::new();
        let mut omitted = 0;
        walk(recording.history()?, range, self.name.as_deref().map(Topics::named).as_ref(), |at, step| {
            if let Step::Change(changed) = step
                && changed.is_removal
                && changed.new.feed.resource.is_same_as(&resource)
                && is_asked(&changed.new.envelope().key)
            {
                let event = Event::removal_of(&changed.new);
                items.push_back(ChangeReport { event, ..ChangeReport::bare(at.stamp, &changed.new) });
                omitted += items.drain(..items.len().saturating_sub(LIMIT)).len();
            }
        })?;
        Ok(DeletedReport { items: items.into(), omitted })
    }
}

impl DeletedReport {
    /// When the last of them went, and how to see it.
    pub fn advice(&self) -> Option<String> {
        let ChangeReport { event, time, position, .. } = self.items.last()?;
        let how = if *event == Event::Removed { "was deleted, or left the selector," } else { "was deleted" };
        Some(format!("it {how} at {time:.3}; `--at @{}` shows it just before", position.get().saturating_sub(1)))
    }
}
