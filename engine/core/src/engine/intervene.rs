//! What an operator can make a running engine do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::info;
use warmlog_store::record::{Cause, ControllerId, Lane, SweepReason, Work};
use warmlog_store::{Key, Position, Record};

use super::Engine;
use crate::cache::Table;
use crate::state::{next_job, places};
use crate::text::{counted, printable};
use crate::{NoAnswer, State, resolve};

const UNTIL_IT_HEARS: &str = "only until it takes the leader's state again, so give the action to the leader";

/// A key is `namespace/name`, or the name of a cluster-scoped object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", deny_unknown_fields, rename_all = "camelCase")]
pub enum Intervention {
    Retry { controller: String, key: Option<String> },
    Trigger { controller: String, key: Option<String> },
    Pause { controller: String },
    Resume { controller: String },
    Relist { resource: String, namespace: Option<String> },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The position of the engine's last record.
    pub position: Position,
    pub message: String,
}

impl Engine {
    /// Logs it, so that it outlasts a crash. One that is refused logs nothing.
    pub fn intervene(&mut self, intervention: Intervention) -> Result<Receipt, NoAnswer> {
        let message = match intervention {
            Intervention::Retry { controller, key: Some(key) } => self.retry(&controller, &key)?,
            Intervention::Retry { controller, key: None } => self.retry_all(&controller)?,
            Intervention::Trigger { controller, key: Some(key) } => self.trigger_one(&controller, &key)?,
            Intervention::Trigger { controller, key: None } => self.trigger_all(&controller)?,
            Intervention::Pause { controller } => self.set_paused(&controller, true)?,
            Intervention::Resume { controller } => self.set_paused(&controller, false)?,
            Intervention::Relist { resource, namespace } => self.relist(&resource, namespace.as_deref())?,
        };
        info!("as an operator asked, {}", printable(&message));
        Ok(Receipt { position: self.journal.state.last.position, message })
    }

    fn retry(&mut self, name: &str, key: &str) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        let key = Key::parse(key);
        match self.journal.state.controllers[&controller].queue.get(&key) {
            Some(work) if work.running.is_some() => Err(NoAnswer::Invalid(format!("{key} is running now"))),
            Some(work) if next_job(work).1.failures > 0 => {
                self.end_wait(controller, &key);
                Ok(self.describe(controller, &format!("{key} is due"), Some(&key)) + &self.retry_caveat())
            }
            _ => {
                self.require_object(controller, &key)?;
                Err(NoAnswer::Invalid(format!("{key} has not failed; trigger it to run it anyway")))
            }
        }
    }

    fn retry_all(&mut self, name: &str) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        let failing = self.journal.state.controllers[&controller].queue.failing();
        failing.iter().for_each(|key| self.end_wait(controller, key));
        Ok(self.describe(controller, &keys_are_due(failing.len(), "failing key"), None) + &self.retry_caveat())
    }

    fn retry_caveat(&self) -> String {
        if self.is_standing_by() { format!("; that holds on this standby {UNTIL_IT_HEARS}") } else { String::new() }
    }

    fn end_wait(&mut self, controller: ControllerId, key: &Key) {
        self.journal.log(Record::RetryAsked { controller, key: key.clone() });
        self.controllers.entry(controller).and_modify(|attached| attached.release(key));
    }

    fn trigger_one(&mut self, name: &str, key: &str) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        let key = Key::parse(key);
        self.require_object(controller, &key)?;
        match self.controllers.get_mut(&controller) {
            Some(attached) => drop(attached.trigger([key.clone()], Cause::Admin, &mut self.journal)),
            None => _ = self.journal.log(Record::Triggered { controller, key: key.clone(), cause: Cause::Admin }),
        }
        let done = match self.journal.state.controllers[&controller].queue.get(&key) {
            Some(work) if work.running.is_some() => format!("{key} is running, and will run again"),
            Some(work) if waits_to_retry(work) => format!("{key} is left to its backoff, which `warmlog retry` ends,"),
            _ => format!("{key} is due"),
        };
        Ok(self.describe(controller, &done, Some(&key)))
    }

    fn trigger_all(&mut self, name: &str) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        match self.controllers.get_mut(&controller) {
            Some(attached) => attached.owe_sweep(SweepReason::Admin, &mut self.journal),
            None => _ = self.journal.log(Record::SweepOwed { controller, reason: SweepReason::Admin }),
        }
        let State { controllers, cache, .. } = &self.journal.state;
        let stored = &controllers[&controller];
        let keys = cache.tables_of(&stored.spec.primary).flat_map(Table::objects).map(|object| &object.envelope.key);
        let (left, due): (Vec<_>, Vec<_>) = keys.partition(|key| stored.queue.get(key).is_some_and(waits_to_retry));
        let mut message = self.describe(controller, &keys_are_due(due.len(), "key"), None);
        if !left.is_empty() {
            message += &format!("; it skips {} in backoff, which `warmlog retry` ends", counted(left.len(), "key"));
        }
        Ok(message)
    }

    fn set_paused(&mut self, name: &str, paused: bool) -> Result<String, NoAnswer> {
        let controller = self.controller_named(name)?;
        self.journal.log(Record::ControllerPaused { controller, paused });
        let state =
            if paused { "paused, also after a restart; attempts under way run to their end" } else { "resumed" };
        if self.is_standing_by() {
            let state = if paused { "paused" } else { "resumed" };
            return Ok(format!("controller {name} is {state} on this standby, {UNTIL_IT_HEARS}"));
        }
        Ok(format!("controller {name} is {state}"))
    }

    fn relist(&mut self, name: &str, namespace: Option<&str>) -> Result<String, NoAnswer> {
        let cache = self.journal.state.cache.clone();
        let open =
            Vec::from_iter(cache.tables().filter(|(feed, _)| self.feeds.contains_key(feed) || self.awaits_server()));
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
        let stored = self.journal.state.controllers.iter().map(|(id, stored)| (*id, stored.spec.name.as_str()));
        let all = Vec::from_iter(stored.filter(|(id, _)| self.controllers.contains_key(id) || self.awaits_server()));
        let all = all.into_iter();
        all.clone().find(|(_, known)| *known == name).map(|(id, _)| id).ok_or_else(|| {
            let names = Vec::from_iter(all.map(|(_, name)| name));
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            NoAnswer::NotRecorded(format!("there is no controller {name:?}; this process has {names}"))
        })
    }

    /// Until the server answers, nothing tells which of the stored feeds and controllers the run has.
    fn awaits_server(&self) -> bool {
        self.server_error.is_some()
    }

    fn require_object(&self, controller: ControllerId, key: &Key) -> Result<(), NoAnswer> {
        let state = &self.journal.state;
        let text = key.to_string();
        let spec = &state.controllers[&controller].spec;
        state.cache.find(&spec.primary, key).map(drop).ok_or_else(|| {
            NoAnswer::NotRecorded(format!(
                "controller {} has no object {text:?}; a key is namespace/name, or the name of a cluster-scoped object",
                spec.name
            ))
        })
    }

    /// Says what was `done`, and what keeps `key`, or any key, from running all the same.
    fn describe(&self, controller: ControllerId, done: &str, key: Option<&Key>) -> String {
        let State { controllers, cache, .. } = &self.journal.state;
        let stored = &controllers[&controller];
        let holds = self.controllers.get(&controller).map(|attached| &attached.holds);
        let awaited: Vec<_> = match (holds, key) {
            (None, _) => vec!["the API server".into()],
            (Some(holds), Some(key)) if !holds.is_unreachable() => holds.of(key).map(|need| need.name(cache)).collect(),
            _ => self.waits(controller).into_iter().map(|wait| wait.what).collect(),
        };
        let hindrance = match awaited.as_slice() {
            _ if stored.paused => ", which is paused".into(),
            _ if self.is_standing_by() => ", which does not lead here".into(),
            [] => String::new(),
            awaited => format!(", which waits for {}", awaited.join(" and ")),
        };
        format!("{done} in controller {}{hindrance}", stored.spec.name)
    }
}

fn waits_to_retry(work: &Work) -> bool {
    places(work).next().is_some_and(|(lane, _)| lane == Lane::Retry)
}

fn keys_are_due(count: usize, noun: &str) -> String {
    format!("{} {} due", counted(count, noun), if count == 1 { "is" } else { "are" })
}
