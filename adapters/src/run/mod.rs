//! From a plan to a running engine. Whatever can be wrong with the plan is found before the store
//! is written to.

mod declare;
mod elect;
mod endpoints;
mod error;
mod plan;
mod process;
mod replicas;
mod resolve;
#[cfg(feature = "admin")]
pub(crate) mod room;
mod seed;
mod sensitivity;
mod wire;

use std::time::{Duration, Instant};

use futures::future::{OptionFuture, try_join_all};
use http::StatusCode;
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::{error, info, warn};
use warmlog_engine::State;
use warmlog_engine::driver::{self, Driver, Handle};
use warmlog_engine::telemetry::Span;
use warmlog_engine::text::{printable, span};
use warmlog_store::record::{EpochCause, FeedSpec};
use warmlog_store::{Log, Opened, Position, Store, Time};

use crate::cluster::{self, ApiError, Catalog, Cluster, Connection};
use crate::telemetry::Metrics;
use elect::Seat;
use endpoints::Endpoints;
pub use error::StartError;
pub use plan::{AdminPlan, Binding, ControllerPlan, ListenerPlan, Namespace, Plan, Source, TlsFiles};
pub use process::{signalled, until_signal};
pub use replicas::{LeaseName, LeasePlan, SeedPlan};
use resolve::Resolver;
pub(crate) use sensitivity::Sensitivity;
use wire::Wiring;

/// A server that is starting or busy gets this many tries, a second apart.
const DISCOVERY_TRIES: u32 = 10;

/// A run that has started. Dropping it stops it.
pub struct Started {
    pub(crate) driver: Driver,
    pub(crate) handle: Handle,
    pub(crate) grace: Duration,
    /// It gives up the lease once the engine has stopped.
    elector: Option<JoinHandle<()>>,
    endpoints: Endpoints,
    _metrics: Metrics,
}

impl Started {
    /// Gives up the lease, if it has one. The engine must have ended.
    pub(crate) async fn resign(&mut self) {
        if let Some(elector) = self.elector.take() {
            let _ = elector.await;
        }
    }
}

/// Starts a run against the cluster that `connection` leads to.
pub async fn connect_and_start(plan: Plan, connection: &Connection) -> Result<Started, StartError> {
    start(plan, Cluster::new(connection.load().await?)?, |_| ()).await
}

/// Checks the plan against the cluster, restores the store, and starts the feeds and controllers.
/// `on_engine` is called before any of them can run.
pub(crate) async fn start(
    mut plan: Plan,
    cluster: Cluster,
    on_engine: impl FnOnce(&Handle),
) -> Result<Started, StartError> {
    let began = Instant::now();
    plan.seed.token_file = plan.seed.token_file.or_else(|| plan.admin.read_token_file.clone());
    plan.check_words().and(plan.seed.check()).map_err(StartError::Invalid)?;
    let store = Store::at(&plan.store)?;
    let mut endpoints = Endpoints::listen(&plan, &store, &cluster).await?;
    let held = blocking(&store, |store| store.exists().then(|| store.lock()).transpose()).await?;
    let metrics = Metrics::new();
    endpoints.publish(&plan, &metrics).await?;

    let catalog = discover(&cluster, plan.has_gateway()).await?;
    let resolver = Resolver { plan: &plan, catalog: &catalog, recorded: &[] };
    resolver.check()?;
    try_join_all(resolver.feeds().iter().map(|spec| check_access(&cluster, spec))).await?;
    let seat = OptionFuture::from(plan.lease.as_ref().map(|lease| Seat::find(lease, &cluster))).await.transpose()?;

    let (retention, sensitivity) = (plan.retention, resolver.sensitivity());
    let open = move |store: Store| Log::open::<State>(held.map_or_else(|| store.lock(), Ok)?, retention, Time::now());
    let Opened { log, state, new_epoch } = restore(&store, open).await?;
    // The log has told of an outage of its own.
    new_epoch.filter(|cause| log.is_durable() || *cause != EpochCause::Outage).inspect(|cause| announce(cause, &store));
    let (log, state) = match state.cache().tables().count() {
        0 if let Some(seed) = seed::fetch(&plan.seed, store.path(), retention, &sensitivity).await => {
            sow(log, seed).await?
        }
        _ => (log, state),
    };
    let identity = elect::identity(&log);

    let recorded = state.cache().tables().map(|(_, table)| table.spec().resource.clone()).collect();
    let (driver, handle) = driver::spawn(store.clone(), log, state, &metrics.meters)?;
    let workers = watch::Sender::default();
    metrics.attach(handle.clone(), workers.subscribe(), plan.lease.as_ref().map(|lease| lease.name.name.clone()));
    let campaign = OptionFuture::from(seat.map(|seat| seat.contest(identity, handle.clone()))).await;
    on_engine(&handle);
    let grace = plan.shutdown_grace;
    Wiring::new(plan, cluster, handle.clone(), recorded, workers).start(catalog).await;
    info!("the store is {}", store.path().display());
    endpoints.attach(&handle, &store, sensitivity).await?;

    let ready = handle.clone();
    tokio::spawn(async move { ready.ready().await.inspect(|()| info!("ready after {}", span(began.elapsed()))) });
    Ok(Started { driver, handle, grace, elector: campaign.map(tokio::spawn), endpoints, _metrics: metrics })
}

async fn restore(
    store: &Store,
    open: impl FnOnce(Store) -> Result<Opened<State>, warmlog_store::Error> + Send + 'static,
) -> Result<Opened<State>, StartError> {
    let span = Span::start("restore", SpanKind::Internal);
    let opened = blocking(store, open).await.inspect_err(|error| span.fail(error.to_string()))?;
    span.describe(|| {
        let objects: usize = opened.state.cache().tables().map(|(_, table)| table.count()).sum();
        [
            KeyValue::new("warmlog.objects", objects as i64),
            KeyValue::new("warmlog.new_epoch", opened.new_epoch.is_some()),
        ]
    });
    Ok(opened)
}

async fn sow(mut log: Log, (mut state, last): (State, Position)) -> Result<(Log, State), StartError> {
    let sow = move || {
        log.seed(Time::now(), &mut state, last);
        (log, state)
    };
    Ok(spawn_blocking(sow).await.map_err(|_| driver::Error::Panicked)?)
}

async fn blocking<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(Store) -> Result<T, warmlog_store::Error> + Send + 'static,
) -> Result<T, StartError> {
    let store = store.clone();
    Ok(spawn_blocking(move || work(store)).await.map_err(|_| driver::Error::Panicked)??)
}

/// A gateway outwaits an outage. If it ended, the kubelet's restart delay would prolong the outage for its clients.
async fn discover(cluster: &Cluster, waits: bool) -> Result<Catalog, StartError> {
    let mut tries = 1;
    let catalog = loop {
        match Catalog::read(cluster).await {
            Err(error) if waits && (error.may_pass() || matches!(error, ApiError::Unreachable(_))) => {
                if tries == 1 {
                    warn!("waiting for the API server: {error}");
                }
            }
            Err(error) if error.may_pass() && tries < DISCOVERY_TRIES => {}
            other => break other.map_err(|cause| StartError::discovery(cluster.url(), cause))?,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        tries += 1;
    };
    for (group, reason) in &catalog.failed {
        warn!("the API group {} cannot be used: {reason}", printable(group));
    }
    Ok(catalog)
}

/// Only a refusal that will not pass by itself stops the start. The feed retries the rest.
async fn check_access(cluster: &Cluster, spec: &FeedSpec) -> Result<(), StartError> {
    let mut checked = cluster::check_access(cluster, spec).await;
    // The first request for a custom resource starts its watch cache, and is turned away meanwhile.
    if checked.as_ref().is_err_and(|(_, cause)| cause.status() == Some(StatusCode::TOO_MANY_REQUESTS)) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        checked = cluster::check_access(cluster, spec).await;
    }
    let Err((verb, cause)) = checked else { return Ok(()) };
    match cause.status() {
        Some(StatusCode::FORBIDDEN) => Err(StartError::forbidden(verb, spec, cause)),
        Some(StatusCode::BAD_REQUEST) => Err(StartError::Selector { feed: spec.to_string(), cause }),
        Some(StatusCode::NOT_ACCEPTABLE) => Err(StartError::NoProtobuf(spec.resource.to_string())),
        _ => Ok(()),
    }
}

fn announce(cause: &EpochCause, store: &Store) {
    let store = store.path().display();
    match cause {
        EpochCause::Damage(what) => {
            error!("the store is damaged: {what}. Going on from what came before; the rest is in {store}/set-aside");
        }
        EpochCause::PowerLoss => warn!("the machine stopped while the store was open, so its last second may be lost"),
        EpochCause::NewerFormat => {
            warn!("{store} holds the log of a newer warmlog; leaving it, and starting one beside it")
        }
        EpochCause::Outage => warn!("the last process could not write {store}, so this one goes on from before that"),
        EpochCause::OtherCluster | EpochCause::Seeded => {}
    }
}
