//! Checking a plan against the cluster.
//!
//! A start refuses at once whatever may be a slip. What a store has recorded before is no slip, so with that a start
//! waits for a server that is away, and goes on without a resource or a right that has gone.

use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::warn;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::text::printable;
use warmlog_engine::{Engine, Sensitivity, State};
use warmlog_kube::{ApiError, Catalog, Cluster};
use warmlog_store::record::FeedSpec;
use warmlog_store::{History, Store};

use crate::elect::LeaseLock;
use crate::resolve::Resolver;
use crate::{Part, Plan, StartError};

/// A server that is starting or busy gets this many tries at a first start.
const DISCOVERY_TRIES: u32 = 10;
/// A restart that has no answer by then opens its store, and goes on waiting.
const RESTART_PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_TRIES: Duration = Duration::from_secs(1);
const CHECKS_AT_ONCE: usize = 32;

pub(crate) struct Checked {
    pub(crate) catalog: Catalog,
    pub(crate) sensitivity: Sensitivity,
    pub(crate) lock: Option<LeaseLock>,
}

pub(crate) async fn first_start(plan: &Plan, cluster: &Cluster) -> Result<Checked, StartError> {
    check(plan, cluster, &discover(cluster, plan.has_gateway()).await?, &[]).await
}

/// It changes nothing in the store, which this process must hold. `None` if the server is away.
pub(crate) async fn restart(plan: &Plan, cluster: &Cluster, store: &Store) -> Result<Option<Checked>, StartError> {
    let catalog = match timeout(RESTART_PATIENCE, Catalog::read(cluster)).await {
        Ok(Ok(catalog)) => catalog,
        Ok(Err(cause)) if cause.status() == Some(StatusCode::UNAUTHORIZED) => {
            return Err(StartError::discovery(cluster.url(), cause));
        }
        _ => return Ok(None),
    };
    // Reading the store takes as long as a restore, so it is done only for an excuse.
    match check(plan, cluster, &catalog, &[]).await {
        Err(StartError::UnknownResource { .. } | StartError::Forbidden { .. } | StartError::Lease { .. }) => {
            let store = store.clone();
            let recorded = spawn_blocking(move || History::of_own(&store)?.fold::<State>()).await;
            // The restore will tell of damage.
            let recorded = recorded.ok().and_then(Result::ok).map(|(state, _)| feeds_of(&state)).unwrap_or_default();
            check(plan, cluster, &catalog, &recorded).await.map(Some)
        }
        other => other.map(Some),
    }
}

/// What is recorded of a sensitive resource is erased without waiting for the server.
pub(crate) async fn begin_to_wait(plan: &Plan, recorded: &[FeedSpec], engine: &Handle) -> Result<(), Stopped> {
    let recorded = Vec::from_iter(recorded.iter().map(|spec| spec.resource.clone()));
    let sensitive = Resolver::new(plan, &Catalog::default(), &recorded).sensitivity().resources;
    let wait = move |engine: &mut Engine| {
        engine.set_sensitive(sensitive);
        engine.await_server("it has not answered yet".into());
    };
    engine.call(wait).await
}

/// `engine` is already answering, and is told what the run waits for.
pub(crate) async fn once_reachable(
    plan: &Plan,
    cluster: &Cluster,
    recorded: &[FeedSpec],
    engine: &Handle,
) -> Result<Checked, StartError> {
    loop {
        match Catalog::read(cluster).await {
            Ok(catalog) => return check(plan, cluster, &catalog, recorded).await,
            // An engine that has stopped tells why through its driver.
            Err(error) => _ = engine.call(move |engine| engine.await_server(error.to_string())).await,
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
}

pub(crate) fn feeds_of(state: &State) -> Vec<FeedSpec> {
    state.cache().tables().map(|(_, table)| FeedSpec::clone(table.spec())).collect()
}

async fn check(
    plan: &Plan,
    cluster: &Cluster,
    catalog: &Catalog,
    recorded: &[FeedSpec],
) -> Result<Checked, StartError> {
    let resources = Vec::from_iter(recorded.iter().map(|spec| spec.resource.clone()));
    let plan = &plan.clone().with_categories(catalog);
    let resolver = Resolver::new(plan, catalog, &resources);
    check_part(&resolver, &plan.main, cluster, recorded).await?;
    let mut lock = plan.lease.as_ref().map(|lease| LeaseLock::new(lease, cluster)).transpose()?;
    OptionFuture::from(lock.as_mut().filter(|_| recorded.is_empty()).map(LeaseLock::check_access)).await.transpose()?;
    for (group, reason) in &catalog.failed {
        warn!("the API group {} cannot be used: {reason}", printable(group));
    }
    Ok(Checked { sensitivity: resolver.sensitivity(), catalog: catalog.clone(), lock })
}

/// `part` is in the resolver's plan. The rights in a namespace that is selected are for its feeds to find out.
pub(crate) async fn check_part(
    resolver: &Resolver<'_>,
    part: &Part,
    cluster: &Cluster,
    recorded: &[FeedSpec],
) -> Result<(), StartError> {
    resolver.check()?;
    let feeds = stream::iter(resolver.feeds(part.sources())).map(Ok);
    feeds.try_for_each_concurrent(CHECKS_AT_ONCE, async |spec| check_access(cluster, &spec, recorded).await).await
}

/// A gateway outwaits an outage. If it ended, the kubelet's restart delay would prolong the outage for its clients.
pub(crate) async fn discover(cluster: &Cluster, waits: bool) -> Result<Catalog, StartError> {
    let mut tries = 1;
    loop {
        match Catalog::read(cluster).await {
            Err(error) if waits && (error.may_pass() || matches!(error, ApiError::Unreachable(_))) => {
                if tries == 1 {
                    warn!("waiting for the API server: {error}");
                }
            }
            Err(error) if error.may_pass() && tries < DISCOVERY_TRIES => {}
            other => return other.map_err(|cause| StartError::discovery(cluster.url(), cause)),
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
        tries += 1;
    }
}

/// Only a refusal that will not pass by itself stops the start. The feed retries the rest.
async fn check_access(cluster: &Cluster, spec: &FeedSpec, recorded: &[FeedSpec]) -> Result<(), StartError> {
    let mut checked = warmlog_kube::check_access(cluster, spec).await;
    // The first request for a custom resource starts its watch cache, and is turned away meanwhile.
    if checked.as_ref().is_err_and(|(_, cause)| cause.status() == Some(StatusCode::TOO_MANY_REQUESTS)) {
        tokio::time::sleep(BETWEEN_TRIES).await;
        checked = warmlog_kube::check_access(cluster, spec).await;
    }
    let Err((verb, cause)) = checked else { return Ok(()) };
    // A forbidden namespace that is new to the config must not stop the others either.
    let has_run = |old: &FeedSpec| {
        old.resource.is_same_as(&spec.resource) && (spec.namespace.is_some() || old.namespace.is_none())
    };
    match cause.status() {
        Some(StatusCode::FORBIDDEN) if !recorded.iter().any(has_run) => Err(StartError::forbidden(verb, spec, cause)),
        Some(StatusCode::BAD_REQUEST) => Err(StartError::Selector { feed: spec.to_string(), cause }),
        Some(StatusCode::NOT_ACCEPTABLE) => Err(StartError::NoProtobuf(spec.resource.to_string())),
        _ => Ok(()),
    }
}
