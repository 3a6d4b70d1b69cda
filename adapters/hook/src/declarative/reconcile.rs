//! One attempt for a parent: its finalizer, its claims, the call, and then the writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use http::StatusCode;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tracing::warn;
use warmlog_apimachinery::Selector;
use warmlog_engine::controller::{Action, Attempt, Failure, Filter, Reconciler, Tuning};
use warmlog_engine::text::{counted, printable};
use warmlog_runtime::{ControllerPlan, Part, Source};
use warmlog_store::Time;

use super::answer::{Answer, Entries};
use super::api::{Api, url_of};
use super::applied::hash;
use super::call::Call;
use super::children::{Undone, Writer};
use super::claims::Claims;
use super::event;
use super::manifest::{HookName, Hooks, Manifest, ParentRule};
use super::parent::Parent;
use super::record::manifest_path;
use super::status::StatusWriter;
use crate::caches::{Caches, Halt};
use crate::host::Host;
use crate::reply::Warnings;
use crate::webhook::Webhook;

/// The change that an attempt has made or has missed triggers the next. This is in case a filter holds that back.
const SOON: Duration = Duration::from_secs(1);
const CREDENTIALS_MAX_AGE: Duration = Duration::from_mins(1);

/// What the run says about a controller, besides its manifest.
#[derive(Clone)]
pub struct Settings {
    pub revision: Option<String>,
    /// It narrows the parents.
    pub labels: Selector,
    pub tuning: Tuning,
    /// Whether the user has chosen the tuning's timeout. If not, the hooks' own timeouts are added to it.
    pub has_timeout: bool,
}

struct Controller {
    manifest: Arc<Manifest>,
    host: Arc<Host>,
    webhooks: Mutex<Option<(Instant, Arc<Hooks<Webhook>>)>>,
    status: StatusWriter,
    warnings: Warnings,
    has_warned_of_events: AtomicBool,
}

impl Manifest {
    /// Adds a controller for each of its parent resources, and a cache for each of its child resources.
    pub fn add_to(
        self,
        part: &mut Part,
        host: &Arc<Host>,
        Settings { revision, labels, mut tuning, has_timeout }: Settings,
    ) {
        let manifest = Arc::new(self);
        if !has_timeout {
            tuning.timeout =
                manifest.hooks.iter().fold(tuning.timeout, |sum, (_, hook)| sum.saturating_add(hook.timeout));
        }
        let revision = revision.map(|revision| format!("{revision}+{}", &manifest.behavior()[..8]));
        part.caches.extend(manifest.children.iter().map(|rule| host.cache(rule.resource.clone())));
        let by_resource = BTreeMap::from_iter(manifest.parents.iter().map(|rule| (rule.resource.to_string(), rule)));
        for ParentRule { resource, .. } in by_resource.values() {
            let name = match by_resource.len() {
                1 => manifest.name.clone(),
                _ => format!("{}.{}", manifest.name, resource.in_any_version()).trim_end_matches('.').into(),
            };
            let rules = Vec::from_iter(manifest.parents.iter().filter(|rule| rule.resource == *resource).cloned());
            let finalizer = manifest.finalizer();
            let filter: Option<Filter> = Some(Arc::new(move |old, new| {
                rules.iter().try_fold(false, |passed, rule| Ok(passed || rule.passes(old, new, &finalizer)?))
            }));
            part.controllers.push(ControllerPlan {
                name: Some(name),
                primary: Source { labels: labels.clone(), filter, ..host.source(resource.clone()) },
                related: Vec::new(),
                follows_reads: true,
                revision: revision.clone(),
                removals: false,
                tuning,
                reconciler: Arc::new(Controller {
                    manifest: manifest.clone(),
                    host: host.clone(),
                    webhooks: Mutex::default(),
                    status: StatusWriter::default(),
                    warnings: Warnings::default(),
                    has_warned_of_events: AtomicBool::new(false),
                }),
            });
        }
    }

    /// A hash of all that can change what a parent is due. Where its hooks are is no part of that.
    fn behavior(&self) -> String {
        let mut spec = self.document["spec"].clone();
        let hooks = self.hooks.iter().map(|(name, _)| (name.as_str(), json!({"webhook": null})));
        json_patch::merge(&mut spec, &json!({"endpointConfigs": null, "hooks": Value::from_iter(hooks)}));
        hash(&json!([spec, self.document["metadata"]["labels"], self.document["metadata"]["annotations"]]))
    }
}

impl Reconciler for Controller {
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(async move {
            let (handle, wiring) = self.host.run()?;
            let api = Api { cluster: wiring.cluster().clone(), handle: handle.clone(), ticket: attempt.ticket.clone() };
            let mut is_throttled = false;
            let failure = match self.run(&attempt, &api, &mut is_throttled).await {
                Ok(action) => return Ok(action),
                Err(halt) => self.host.settle(halt, &attempt).await,
            };
            if !(is_throttled || failure.is_unreachable() || attempt.ticket.reads.must_wait()) {
                self.report(&failure, &attempt, &api).await;
            }
            Err(failure)
        })
    }

    fn reports_requests(&self) -> bool {
        true
    }
}

impl Controller {
    async fn run(&self, attempt: &Attempt, api: &Api, is_throttled: &mut bool) -> Result<Action, Halt> {
        let caches = Caches { attempt, stand_ins: &[] };
        let parent = &Parent::of(caches, &self.manifest)?;
        let mut undone = Undone::default();
        if parent.has_finalizer() != parent.wants_finalizer() {
            let patched =
                api.patch_metadata(parent.cached, "finalizers", parent.finalizers(parent.wants_finalizer())).await;
            undone.note("set the finalizers of", parent.cached, patched);
            return outcome(undone, Some(SOON));
        }
        let Some(hook) = parent.hook() else { return Ok(Action::await_change()) };
        let claims = &Claims::of(parent, caches)?;
        if !claims.are_settled() {
            return claims.settle(parent, api).await.map(|()| Action::requeue(SOON));
        }

        let webhooks = &*self.webhooks(api).await?;
        let mut call = Call { caches, parent, claims, webhooks, warnings: &self.warnings, last: None };
        let began = Time::now();
        let answer = call.ask(hook).await;
        *is_throttled = call.last.is_some_and(|(_, status)| status == Some(StatusCode::TOO_MANY_REQUESTS));
        if let Some(exchange) = call.exchange(began, answer.as_ref().ok()) {
            let (ticket, path) = (attempt.ticket.clone(), manifest_path(&attempt.controller.name));
            let manifest = self.manifest.document.to_string();
            let record = move |engine: &mut warmlog_engine::Engine| {
                engine.note_document(&path, manifest.as_bytes());
                engine.end_hook_call(&ticket, exchange);
            };
            api.handle.call(record).await.map_err(|stopped| stopped.to_string())?;
        }
        let answer = answer?;

        if parent.keeps_children(answer.finalized) {
            Writer { parent, api, undone: &mut undone }.write(&answer.children, claims).await?;
        }
        self.write_parent(&answer, parent, api, &mut undone).await;
        outcome(undone, answer.resync.into_iter().chain(self.manifest.resync).min())
    }

    async fn write_parent(&self, answer: &Answer, parent: &Parent<'_>, api: &Api, undone: &mut Undone) {
        let mut version = Value::from(parent.envelope().version.as_str());
        if let Some(status) = &answer.status
            && let Some(answered) = self.status.write(status, parent, api).await.transpose()
            && let Some(written) = undone.note("write the status of", parent.cached, answered)
        {
            version = written["metadata"]["resourceVersion"].clone();
        }
        let mut metadata = Map::new();
        for (field, entries) in [("labels", &answer.labels), ("annotations", &answer.annotations)] {
            let changes = changes(entries, &parent.json["metadata"][field]);
            metadata.extend((!changes.is_empty()).then(|| (field.into(), changes.into())));
        }
        // A sync hook may say `finalized` too, when one function serves both. The finalizer would only come back.
        let is_leaving = parent.hook() == Some(HookName::Finalize);
        if answer.finalized && is_leaving && parent.has_finalizer() && undone.is_nothing() {
            metadata.insert("finalizers".into(), parent.finalizers(false));
        }
        if !metadata.is_empty() {
            metadata.insert("resourceVersion".into(), version);
            let patched = api.patch(&url_of(parent.cached), &json!({"metadata": metadata})).await;
            undone.note("update", parent.cached, patched);
        }
    }

    /// Their credentials are read again from time to time, since Secrets are rotated.
    async fn webhooks(&self, api: &Api) -> Result<Arc<Hooks<Webhook>>, Failure> {
        let mut known = self.webhooks.lock().await;
        if let Some((_, webhooks)) = known.as_ref().filter(|(made, _)| made.elapsed() < CREDENTIALS_MAX_AGE) {
            return Ok(webhooks.clone());
        }
        let mut webhooks = Vec::new();
        for (name, hook) in &self.manifest.hooks {
            let webhook = hook.security.read(api).await.and_then(|it| Webhook::new(hook.url.clone(), it, hook.timeout));
            let unusable = |problem| Failure::unreachable(format!("cannot call the {} hook: {problem}", name.as_str()));
            webhooks.push((*name, webhook.map_err(unusable)?));
        }
        Ok(known.insert((Instant::now(), webhooks.into())).1.clone())
    }

    async fn report(&self, failure: &Failure, attempt: &Attempt, api: &Api) {
        if let Err(refusal) = event::report(&failure.text(false), attempt, api).await
            && !self.has_warned_of_events.swap(true, Ordering::Relaxed)
        {
            warn!("controller {}: cannot write Events: {}", attempt.controller.name, printable(&refusal.text(false)));
        }
    }
}

fn changes(entries: &Entries, current: &Value) -> Map<String, Value> {
    let differing = entries.iter().filter(|(name, value)| current[name].as_str() != value.as_deref());
    differing.map(|(name, value)| (name.clone(), json!(value))).collect()
}

fn outcome(Undone { problems, is_stale }: Undone, resync: Option<Duration>) -> Result<Action, Halt> {
    match &problems[..] {
        [] => Ok(is_stale.then_some(SOON).or(resync).map_or(Action::await_change(), Action::requeue)),
        [only] => Err(only.clone().into()),
        [first, rest @ ..] => Err(format!("{first}; and {} failed", counted(rest.len(), "more write")).into()),
    }
}
