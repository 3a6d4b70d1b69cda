//! Sending recorded calls to a hook again, and comparing what it asks for with what was asked for then.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use http::Uri;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use warmlog_engine::controller::{Attempt, MAX_ERROR_BYTES, is_withheld};
use warmlog_engine::text::{clipped, counted};
use warmlog_inspect::history::{Attempts, CONDITION_TIMES, FieldChange, Pattern, RecordedAttempt, Rerun, compare};
use warmlog_inspect::recording::Recording;
use warmlog_store::record::Exchange;
use warmlog_store::{Body, Dictionaries, Key};

use super::applied::encode_string_data;
use super::call::Call;
use super::claims::Claims;
use super::manifest::{Endpoint, HookName, Hooks, Manifest};
use super::parent::Parent;
use super::record::manifest_path;
use crate::caches::{Caches, Halt};
use crate::host::cannot_watch;
use crate::reply::Warnings;
use crate::webhook::{Credentials, HookUrl, Webhook};

pub struct Replay {
    /// With no path, each hook keeps its own. A path replaces that of the sync hook.
    pub url: HookUrl,
    pub controller: Option<String>,
    pub attempts: Attempts,
    pub stand_ins: Vec<Value>,
    pub ignored: Vec<Pattern>,
}

#[derive(Default, Serialize)]
pub struct ReplayReport {
    pub attempts: Vec<AttemptReplay>,
    pub notices: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptReplay {
    pub controller: String,
    pub key: String,
    pub position: u64,
    pub time: Timestamp,
    pub differences: Vec<Difference>,
    pub not_replayable: Option<String>,
}

/// An `object` is a kind and a key.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", tag = "kind")]
pub enum Difference {
    Added {
        object: String,
        body: Value,
    },
    Removed {
        object: String,
    },
    Changed {
        object: String,
        fields: Vec<FieldChange>,
    },
    /// Its status, its labels, its annotations, or when it runs next.
    Parent {
        fields: Vec<FieldChange>,
    },
    /// The errors, of which one may be absent.
    Result {
        recorded: Option<String>,
        replayed: Option<String>,
    },
}

/// What was learnt on the way, besides the differences.
#[derive(Default)]
struct Tally {
    declarative: BTreeSet<String>,
    others: BTreeSet<String>,
    /// Those that `--controller` left out.
    unchosen: BTreeSet<String>,
    cut_off: BTreeMap<String, usize>,
    has_withheld: bool,
    warnings: Warnings,
}

impl Replay {
    /// It fails if no call matches, so that it cannot pass by doing nothing.
    pub async fn run(mut self, recording: Arc<Recording>) -> Result<ReplayReport, String> {
        self.check_stand_ins()?;
        let (sender, mut recorded) = mpsc::channel(1);
        let attempts = self.attempts.clone();
        let send = move |attempt| sender.blocking_send(attempt).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        let reading = tokio::task::spawn_blocking(move || attempts.read(&recording, send));

        let mut report = ReplayReport::default();
        let mut tally = Tally::default();
        while let Some(attempt) = recorded.recv().await {
            if self.controller.as_ref().is_none_or(|name| *name == attempt.controller) {
                report.attempts.extend(self.replay(attempt, &mut tally).await?);
            } else {
                tally.unchosen.insert(attempt.controller.into());
            }
        }
        report.notices = reading.await.map_err(|panic| panic.to_string())?.map_err(|error| error.to_string())?;
        self.check_coverage(&report, &tally)?;
        let cut_off: usize = tally.declarative.iter().filter_map(|name| tally.cut_off.get(name)).sum();
        report.notices.extend((cut_off > 0).then(|| {
            format!("left out {} that the recording does not hold from start to end", counted(cut_off, "attempt"))
        }));
        report.notices.extend(tally.has_withheld.then(|| {
            "sensitive objects are compared by their names, labels and the names of their fields, and not by their values".into()
        }));
        Ok(report)
    }

    fn check_stand_ins(&mut self) -> Result<(), String> {
        for stand_in in &mut self.stand_ins {
            let name = stand_in["metadata"]["name"].as_str().filter(|_| stand_in["kind"].is_string());
            let name = name.ok_or("a stand-in needs a kind and a name")?.to_owned();
            encode_string_data(stand_in).map_err(|problem| format!("the stand-in {name}: {problem}"))?;
            if stand_in["kind"] == "Secret" && stand_in["type"].is_null() {
                stand_in["type"] = "Opaque".into();
            }
        }
        Ok(())
    }

    fn check_coverage(
        &self,
        report: &ReplayReport,
        Tally { declarative, others, unchosen, .. }: &Tally,
    ) -> Result<(), String> {
        let listed = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(", ");
        if declarative.is_empty() && !others.is_empty() {
            return Err(format!(
                "the attempts of {} called no declarative hook, and only such calls can be sent again; a plain hook \
                 makes its own writes, and a Rust controller is replayed with the library",
                listed(others)
            ));
        }
        if declarative.is_empty() && !unchosen.is_empty() {
            return Err(format!("no recorded call is of that controller; the recording has {}", listed(unchosen)));
        }
        let is_absent = |key: &&Key| report.attempts.iter().all(|attempt| attempt.key != key.to_string());
        match self.attempts.keys.iter().find(is_absent) {
            Some(key) => Err(format!("no recorded call is for {key:?}; `warmlog top` shows what ran")),
            None if report.attempts.is_empty() => {
                Err("no recorded call is of this controller and these times; `warmlog top` shows what ran".into())
            }
            None => Ok(()),
        }
    }

    /// `None` for an attempt that called no declarative hook.
    async fn replay(&self, recorded: RecordedAttempt, tally: &mut Tally) -> Result<Option<AttemptReplay>, String> {
        let RecordedAttempt { controller, key, start, rerun } = recorded;
        let Ok(rerun) = rerun else {
            *tally.cut_off.entry(controller.into()).or_default() += 1;
            return Ok(None);
        };
        let Some(exchange) = rerun.exchanges.iter().find(|exchange| exchange.is_to_hook()) else {
            tally.others.insert(controller.into());
            return Ok(None);
        };
        tally.declarative.insert(controller.to_string());
        // A manifest may be for other hooks than those at the URL, and they must not get its calls.
        if tally.declarative.len() > 1 {
            let names = Vec::from_iter(tally.declarative.iter().cloned()).join(" and ");
            return Err(format!("the recording has calls of {names}; choose one with --controller"));
        }
        let compared = match self.compare(&rerun, exchange, tally).await {
            Ok(differences) => Ok(differences),
            Err(Halt::Failed(failure)) if failure.is_unreachable() => return Err(failure.text(false)),
            Err(Halt::Failed(failure)) => Err(failure.text(false)),
            Err(Halt::NoCache(resource)) => {
                Err(format!("the recording has no feed of {} at that moment", resource.noun()))
            }
            Err(Halt::NoBody(object)) => Err(format!("the body of {object} is not recorded; give a stand-in for it")),
        };
        Ok(Some(AttemptReplay {
            controller: controller.into(),
            key: key.to_string(),
            position: start.position.get(),
            time: start.time.into(),
            not_replayable: compared.as_ref().err().cloned(),
            differences: compared.unwrap_or_default(),
        }))
    }

    async fn compare(&self, rerun: &Rerun, exchange: &Exchange, tally: &mut Tally) -> Result<Vec<Difference>, Halt> {
        let before = match &exchange.reply {
            Some(body) => Ok(unpacked(body).ok_or("its answer cannot be read".to_owned())?),
            None if rerun.error().is_none() || !exchange.url.contains('?') => {
                return Err("its answer has been erased".to_owned().into());
            }
            None => Err(rerun.error().unwrap_or_default().to_owned()),
        };
        let document = rerun.documents.get(manifest_path(&rerun.attempt.controller.name).as_str());
        let manifest = Manifest::parse(document.and_then(|body| unpacked(body)).unwrap_or_default())
            .map_err(|problem| format!("the recorded manifest cannot be used: {problem}"))?;
        let after = match self.ask(&rerun.attempt, &manifest, &tally.warnings).await {
            Err(Halt::NoCache(resource))
                if before.as_ref().is_err_and(|it| it.starts_with(&cannot_watch(&resource))) =>
            {
                return Ok(Vec::new());
            }
            after => after?,
        };
        tally.has_withheld |= after.as_ref().is_ok_and(|answer| answer.to_string().contains("\"withheldFields\":"));
        Ok(match (before, after) {
            (Ok(before), Ok(after)) => differences(self.comparable(before), self.comparable(after)),
            (Err(before), Err(after)) if before == after || is_withheld(&before) => Vec::new(),
            (before, after) => vec![Difference::Result { recorded: before.err(), replayed: after.err() }],
        })
    }

    /// The answer as it would be recorded, or the hook's failure.
    async fn ask(
        &self,
        attempt: &Attempt,
        manifest: &Manifest,
        warnings: &Warnings,
    ) -> Result<Result<Value, String>, Halt> {
        let caches = Caches { attempt, stand_ins: &self.stand_ins };
        let parent = &Parent::of(caches, manifest)?;
        let hook = parent.hook().ok_or("its stand-in does not match the controller's selectors".to_owned())?;
        let claims = &Claims::of(parent, caches)?;
        let mut call = Call { caches, parent, claims, webhooks: &self.webhooks(manifest)?, warnings, last: None };
        match call.ask(hook).await {
            Ok(answer) => Ok(Ok(call.recorded(&answer))),
            Err(Halt::Failed(failure)) if !failure.is_unreachable() => {
                Ok(Err(clipped(&attempt.ticket.secrets.mask(&failure.text(false)), MAX_ERROR_BYTES)))
            }
            Err(halt) => Err(halt),
        }
    }

    fn webhooks(&self, manifest: &Manifest) -> Result<Hooks<Webhook>, String> {
        let sync_path = manifest.hook(HookName::Sync).map(|hook| hook.url.0.path());
        let webhook = |(name, hook): &(HookName, Endpoint)| {
            let mut parts = self.url.0.clone().into_parts();
            if self.url.0.path() == "/" || Some(hook.url.0.path()) != sync_path {
                parts.path_and_query = hook.url.0.path_and_query().cloned();
            }
            let url = Uri::from_parts(parts).map_err(|error| error.to_string())?;
            Ok((*name, Webhook::new(HookUrl(url), Credentials::default(), hook.timeout)?))
        };
        manifest.hooks.iter().map(webhook).collect()
    }

    fn comparable(&self, mut answer: Value) -> Comparable {
        let children = answer.as_object_mut().and_then(|fields| fields.remove("children")).unwrap_or_default();
        let without_ignored = |mut value: Value| {
            self.ignored.iter().chain(CONDITION_TIMES.iter()).for_each(|pattern| pattern.remove_from(&mut value));
            value
        };
        let named = |child: &Value| {
            let metadata = &child["metadata"];
            let key = Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default());
            (format!("{} {key}", child["kind"].as_str().unwrap_or_default()), without_ignored(child.clone()))
        };
        (children.as_array().into_iter().flatten().map(named).collect(), without_ignored(answer))
    }
}

fn unpacked(body: &Body) -> Option<Value> {
    serde_json::from_slice(&Dictionaries::default().unpack(body).ok()??).ok()
}

/// The children by kind and key, and the rest of an answer.
type Comparable = (BTreeMap<String, Value>, Value);

fn differences((mut before, parent_before): Comparable, (after, parent_after): Comparable) -> Vec<Difference> {
    let changes = |old: &Value, new: &Value| {
        Some(Vec::from_iter(compare(old, new).into_iter().map(|(_, change)| change))).filter(|all| !all.is_empty())
    };
    let mut differences = Vec::new();
    for (object, body) in after {
        differences.extend(match before.remove(&object) {
            None => Some(Difference::Added { object, body }),
            Some(old) => changes(&old, &body).map(|fields| Difference::Changed { object, fields }),
        });
    }
    differences.extend(before.into_keys().map(|object| Difference::Removed { object }));
    differences.extend(changes(&parent_before, &parent_after).map(|fields| Difference::Parent { fields }));
    differences
}
