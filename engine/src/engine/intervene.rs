//! What an operator can make a running engine do.
#![allow(missing_docs, reason = "docs/actions.md describes each field")]

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::info;
use warmlog_store::record::{Cause, ControllerId, SweepReason};
use warmlog_store::{Key, Position, Record};

use super::Engine;
use crate::controller::next_job;
use crate::history::resolve;
use crate::query::NoAnswer;
use crate::text::printable;

/// A key is `namespace/name`, or the name of a cluster-scoped object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", deny_unknown_fields, rename_all = "camelCase")]
pub enum Intervention {
    Retry { controller: String, key: String },
    Trigger { controller: String, key: Option<String> },
    Pause { controller: String },
    Resume { controller: String },
    Relist { resource: String, namespace: Option<String> },
}

impl Intervention {
    pub const ROUTE: &str = "/v1/actions";
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// Of its last record.
    pub position: Position,
    pub message: String,
}

impl Engine {
    /// Logs it, so that it outlasts a crash. One that is refused logs nothing.
    pub fn intervene(&mut self, intervention: Intervention) -> Result<Receipt, NoAnswer> {
        let message = match intervention {
            Intervention::Retry { controller, key } => self.retry(&controller, &key)?,
            Intervention::Trigger { controller, key } => self.make_due(&controller, key.as_deref())?,
            Intervention::Pause { controller } => self.set_paused(&controller, true)?,
            Intervention::Resume { controller } => self.set_paused(&controller, false)?,
            Intervention::Relist { resource, namespace } => self.relist(&resource, namespace.as_deref())?,
        };
        info!("as an operator asked, {}", printable(&message));
        Ok(Receipt { position: self.journal.state.last.position, message })
    }

    fn retry(&mut self, name: &str, key: &str) -> Result<String, NoAnswer> {
        let (controller, key) = (self.controller_named(name)?, Key::parse(key));
        match self.journal.state.controllers[&controller].queue.get(&key) {
            Some(work) if work.running.is_some() => Err(NoAnswer::Invalid(format!("{key} is running now"))),
            Some(work) if next_job(work).1.failures > 0 => {
                let message = self.describe_due(controller, &key.to_string());
                self.journal.log(Record::RetryAsked { controller, key });
                Ok(message)
            }
            _ => {
                self.require_object(controller, &key)?;
                Err(NoAnswer::Invalid(format!("{key} has not failed; trigger it to run it anyway")))
            }
        }
    }

    fn make_due(&mut self, name: &str, key: Option<&str>) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        let record = match key.map(Key::parse) {
            Some(key) => {
                self.require_object(controller, &key)?;
                Record::Triggered { controller, key, cause: Cause::Admin }
            }
            None => Record::SweepOwed { controller, reason: SweepReason::Admin },
        };
        self.journal.log(record);
        Ok(self.describe_due(controller, key.unwrap_or("every key")))
    }

    fn set_paused(&mut self, name: &str, paused: bool) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        self.journal.log(Record::ControllerPaused { controller, paused });
        let state =
            if paused { "paused, also after a restart; attempts under way run to their end" } else { "resumed" };
        Ok(format!("controller {name} is {state}"))
    }

    fn relist(&mut self, name: &str, namespace: Option<&str>) -> Result<String, NoAnswer> {
        let cache = self.journal.state.cache.clone();
        let open = Vec::from_iter(cache.tables().filter(|(feed, _)| self.feeds.contains_key(feed)));
        let resource = resolve(name, open.iter().map(|(_, table)| &table.spec.resource))?;
        let mut named = Vec::new();
        for &(feed, table) in &open {
            if table.spec.resource.is_same_as(resource) && (namespace.is_none() || table.spec.covers(namespace)) {
                self.journal.log(Record::ListAsked { feed });
                self.feeds.entry(feed).and_modify(|open| open.want_list());
                named.push(table.spec.to_string());
            }
        }
        if let (Some(namespace), []) = (namespace, named.as_slice()) {
            return Err(NoAnswer::NotRecorded(format!("no feed of {resource} covers namespace {namespace:?}")));
        }
        Ok(format!("{} will list again", named.join(" and ")))
    }

    pub(super) fn controller_named(&self, name: &str) -> Result<ControllerId, NoAnswer> {
        let all = self.controllers.iter().map(|(id, controller)| (*id, controller.definition.spec.name.as_str()));
        all.clone().find(|(_, known)| *known == name).map(|(id, _)| id).ok_or_else(|| {
            let names = Vec::from_iter(all.map(|(_, name)| name));
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            NoAnswer::NotRecorded(format!("there is no controller {name:?}; this process has {names}"))
        })
    }

    fn require_object(&self, controller: ControllerId, key: &Key) -> Result<(), NoAnswer> {
        let (state, text) = (&self.journal.state, key.to_string());
        let spec = &state.controllers[&controller].spec;
        state.cache.find(&spec.primary, key).map(drop).ok_or_else(|| {
            NoAnswer::NotRecorded(format!(
                "controller {} has no object {text:?}; a key is namespace/name, or the name of a cluster-scoped object",
                spec.name
            ))
        })
    }

    fn describe_due(&self, controller: ControllerId, keys: &str) -> String {
        let stored = &self.journal.state.controllers[&controller];
        let hindrance = match (stored.paused, self.is_standing_by()) {
            (true, _) => ", which is paused",
            (false, true) => ", which does not lead here",
            (false, false) => "",
        };
        format!("{keys} is due in controller {}{hindrance}", stored.spec.name)
    }
}
