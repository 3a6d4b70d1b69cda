//! The user's controllers, wired to a recording in place of an engine and a cluster.

use std::sync::Arc;

use http::Request;
use kube::client::Body;
use parking_lot::Mutex;
use tower::BoxError;
use warmlog_engine::cache::Cache;
use warmlog_engine::controller::{Launch, Sent};
use warmlog_inspect::history::{RecordedAttempt, Scopes};
use warmlog_kube::sent;
use warmlog_runtime::{Part, Source};
use warmlog_store::record::{Encoding, FeedId, FeedSpec};

use super::requests::RecordedRequests;
use super::{AttemptReplay, Difference, Rules};
use crate::client::with_retries;
use crate::error::Error;
use crate::manager::Manager;
use crate::scope::Link;

pub(super) struct Replayer {
    plan: Part,
    link: Link,
    /// The requests of the attempt that is being replayed.
    requests: Arc<Mutex<Option<RecordedRequests>>>,
    rules: Arc<Rules>,
}

impl Replayer {
    pub(super) async fn set_up(
        namespace: &str,
        rules: Arc<Rules>,
        set_up: impl AsyncFnOnce(&mut Manager),
    ) -> Result<Self, Error> {
        let link = Link::default();
        let requests = Arc::new(Mutex::new(None::<RecordedRequests>));
        let asking = link.clone();
        let playing = requests.clone();
        let answer = move |request: Request<Body>| {
            let link = asking.clone();
            let requests = playing.clone();
            async move {
                let sent: Sent = sent(&request).await?;
                let reply = link.ticket().and_then(|_| Some(requests.lock().as_mut()?.answer(&sent)));
                reply.unwrap_or_else(|| {
                    Err::<_, BoxError>("a replay answers only the requests of the attempt itself".into())
                })
            }
        };
        let mut manager = Manager::offline(link.clone(), with_retries(answer, true, namespace.into()));
        set_up(&mut manager).await;
        Ok(Self { plan: manager.into_plan().map_err(Error::from_cause)?.main, link, requests, rules })
    }

    pub(super) fn has(&self, controller: &str) -> bool {
        self.plan.controllers.iter().any(|plan| plan.name.as_deref() == Some(controller))
    }

    /// `None` for an attempt of some other controller.
    pub(super) async fn replay(&self, recorded: RecordedAttempt) -> Option<AttemptReplay> {
        let plan = self.plan.controllers.iter().find(|plan| plan.name.as_deref() == Some(&recorded.controller))?;
        let mut replayed = AttemptReplay::not_replayable(&recorded);
        let Ok(rerun) = recorded.rerun else { return Some(replayed) };

        let mut attempt = rerun.attempt.clone();
        attempt.view.fill_in(&self.rules.stand_ins);
        attempt.object = attempt.object.filled_in(&self.rules.stand_ins).unwrap_or(attempt.object);
        for (source, binding) in &self.plan.caches {
            binding.set(feeds_of(source, &attempt.view, &rerun.scopes).as_deref(), None, &attempt.view);
        }
        self.link.note_if_bare(&attempt.object);
        *self.requests.lock() = Some(RecordedRequests::new(&rerun, self.rules.clone()));
        let result = Launch { attempt, reconciler: plan.reconciler.clone(), timeout: plan.tuning.timeout }.run().await;

        let (mut differences, unanswerable) = self.requests.lock().take()?.finish();
        differences
            .extend(rerun.differs_from(result).map(|(recorded, replayed)| Difference::Result { recorded, replayed }));
        replayed.not_replayable = self.link.take_unrecorded().or(unanswerable);
        replayed.differences = if replayed.not_replayable.is_some() { Vec::new() } else { differences };
        Some(replayed)
    }
}

/// The recorded feeds that a source meant. One that names no namespace takes those of any, so that
/// a test need not repeat the program's flags.
fn feeds_of(source: &Source, cache: &Cache, scopes: &Scopes) -> Option<Vec<FeedId>> {
    let labels = source.labels.to_string();
    let fields = source.fields.to_string();
    let is_alike = |spec: &FeedSpec| {
        source.resource.find([&spec.resource]).is_some()
            && (&spec.labels, &spec.fields) == (&labels, &fields)
            && spec.encoding != Encoding::Protobuf
            && (spec.metadata_only, spec.drops_managed_fields) == (source.metadata_only, source.drops_managed_fields)
    };
    let mut alike =
        Vec::from_iter(cache.tables().map(|(feed, table)| (feed, table.spec())).filter(|(_, spec)| is_alike(spec)));
    // The gateway's clients may have had a feed of the same objects in JSON.
    alike.sort_by_key(|(_, spec)| (spec.namespace.clone(), spec.encoding == Encoding::Json));
    alike.dedup_by_key(|(_, spec)| spec.namespace.clone());
    alike.sort_by_key(|(feed, _)| *feed);
    let selected = source.namespace_selector.as_ref().and_then(|selector| scopes.get(&selector.to_string()));
    let is_whole =
        (source.namespaces.is_empty() && selected.is_none()) || alike.iter().any(|(_, spec)| !spec.resource.namespaced);
    if let Some((feed, _)) = alike.iter().find(|(_, spec)| is_whole && spec.namespace.is_none()) {
        return Some(vec![*feed]);
    }
    let is_asked = |namespace: &str| {
        is_whole
            || source.namespaces.iter().any(|asked| asked.as_str() == namespace)
            || selected.is_some_and(|selected| selected.iter().any(|asked| asked == namespace))
    };
    let feeds = alike.iter().filter(|(_, spec)| spec.namespace.as_deref().is_some_and(is_asked)).map(|(feed, _)| *feed);
    Some(Vec::from_iter(feeds))
        .filter(|feeds| !feeds.is_empty() || selected.is_some_and(|selected| selected.is_empty()))
}
