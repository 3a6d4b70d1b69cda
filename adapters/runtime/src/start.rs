//! From a plan to a running engine. Whatever can be wrong with the plan is found before the store is written to,
//! unless the API server is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::{error, info, warn};
use warmlog_engine::State;
use warmlog_engine::driver::{self, Driver, Handle};
use warmlog_engine::text::human_duration;
use warmlog_kube::{Cluster, Connection, give_head_start, identify_cluster};
use warmlog_otel::{Metrics, Span, Telemetry};
use warmlog_peer::{Hello, Peers};
use warmlog_store::record::EpochCause;
use warmlog_store::{Cursor, Keyring, Lock, Log, Opened, Preloaded, Retention, Store, Time};

use crate::check::{self, Checked};
use crate::endpoints::Endpoints;
use crate::wire::Wiring;
use crate::{Plan, StartError, elect, keys, seed};

/// A run that has started. Dropping it stops it.
pub struct Started {
    pub driver: Driver,
    pub handle: Handle,
    pub grace: Duration,
    /// Once the engine has stopped, it tells the peers and gives up the lease.
    replica: Option<JoinHandle<()>>,
    pub(crate) endpoints: Endpoints,
    _wiring: Arc<Wiring>,
    _metrics: Metrics,
}

impl Started {
    /// Closes its links and gives up its lease, if it has any. The engine must have ended.
    pub async fn resign(&mut self) {
        if let Some(replica) = self.replica.take() {
            let _ = replica.await;
        }
    }
}

/// The same as [`start`], against the cluster that `connection` leads to.
pub async fn connect_and_start(
    plan: Plan,
    connection: &Connection,
    on_engine: impl FnOnce(&Handle, &Arc<Wiring>),
) -> Result<Started, StartError> {
    start(plan, Cluster::new(connection.load().await?)?, on_engine).await
}

/// Checks the plan against the cluster, restores the store, and starts the feeds and controllers.
/// `on_engine` is called before any of them can run.
pub async fn start(
    mut plan: Plan,
    cluster: Cluster,
    on_engine: impl FnOnce(&Handle, &Arc<Wiring>),
) -> Result<Started, StartError> {
    let began = Instant::now();
    plan.seed.token_file = plan.seed.token_file.or_else(|| plan.admin.read_token_file.clone());
    plan.check_words().and(plan.seed.check()).map_err(StartError::Invalid)?;
    let keys = plan.encryption_key_file.as_deref().map(keys::read).transpose()?.unwrap_or_default();
    let peers = Peers::prepare(&plan.peers, keys.clone(), plan.retention.max_bytes)?;
    let store = Store::at(&plan.store)?;
    let mut endpoints = Endpoints::listen(&plan, &store, &cluster).await?;
    let held = blocking(&store, |store| store.exists().then(|| store.lock()).transpose()).await?;
    let metrics = Metrics::new(plan.dropped_log_lines.clone());
    endpoints.publish(&plan, &metrics).await?;

    let (checked, preloaded) = if held.is_some() && blocking(&store, |store| store.has_log()).await? {
        let mut cursors = blocking(&store, |store| Ok(store.cursors())).await?;
        cursors.retain(|Cursor { spec, .. }| plan.may_watch(spec) && !(spec.sensitive && keys.is_empty()));
        tokio::spawn(give_head_start(cluster.clone(), cursors));
        tokio::join!(check::restart(&plan, &cluster, &store), preload(&store, held, keys))
    } else {
        (Ok(Some(check::first_start(&plan, &cluster).await?)), preload(&store, held, keys).await)
    };
    let checked = checked?;

    let (mut log, mut state) = restore(&store, preloaded?, plan.retention).await?;
    let identity = elect::identity(&log);
    let mut hello = Hello::new(identity.clone(), state.cluster.clone(), None);
    if let (0, Some(Checked { sensitivity, lock, .. })) = (state.cache().tables().count(), &checked) {
        let mut offers = Vec::new();
        if let Some(peers) = &peers {
            hello.lease = lock.as_ref().map(|lock| lock.name.clone());
            // The feeds check a seed's cluster again, so a fault here costs only the early refusal.
            hello.cluster = identify_cluster(&cluster).await.unwrap_or_default();
            offers = peers.offers(&hello).await;
        }
        if let Some(seed) = seed::fetch(offers, &plan, store.path(), sensitivity).await {
            (log, state) = apply_seed(log, seed).await?;
        }
    }
    let recorded = check::feeds_of(&state);
    let parts = state.parts.keys().map(ToString::to_string).collect();
    let (mut driver, handle) =
        driver::spawn(store.clone(), log, state, |state, handle| Telemetry::new(&metrics.meters, state, handle))?;
    let workers = watch::Sender::default();
    metrics.attach(handle.clone(), workers.subscribe(), plan.lease.as_ref().map(|lease| lease.name.name.clone()));

    let checked = match checked {
        Some(checked) => Ok(checked),
        None => {
            check::begin_to_wait(&plan, &recorded, &handle).await.map_err(|_| driver::Error::Panicked)?;
            endpoints.attach_admin(&handle, &store)?;
            check::once_reachable(&plan, &cluster, &recorded, &handle).await
        }
    };
    let Checked { catalog, sensitivity, lock } = match checked {
        Ok(checked) => checked,
        Err(error) => {
            driver.stop(Duration::ZERO);
            return driver.ended().await.map_err(Into::into).and(Err(error));
        }
    };
    hello.lease = lock.as_ref().map(|lock| lock.name.clone());
    let links = peers.map(|peers| peers.link(hello, handle.clone())).transpose()?;
    let elector = OptionFuture::from(lock.map(|lock| lock.stand(identity, handle.clone()))).await;
    let grace = plan.shutdown_grace;
    let recorded = recorded.into_iter().map(|spec| spec.resource).collect();
    let wiring = Arc::new(Wiring::new(
        (plan.with_categories(&catalog), catalog),
        cluster,
        handle.clone(),
        (recorded, parts),
        workers,
    ));
    on_engine(&handle, &wiring);
    wiring.start().await;
    info!("the store is {}", store.path().display());
    endpoints.attach_gateway(&handle, sensitivity).await;
    endpoints.attach_admin(&handle, &store)?;

    let ready = handle.clone();
    tokio::spawn(
        async move { ready.ready().await.inspect(|()| info!("ready after {}", human_duration(began.elapsed()))) },
    );
    let links = links.map(tokio::spawn);
    let replica = match elector {
        Some(elector) => Some(tokio::spawn(elector.run(OptionFuture::from(links)))),
        None => links,
    };
    Ok(Started { driver, handle, grace, replica, endpoints, _wiring: wiring, _metrics: metrics })
}

/// The span lasts to the end of the restore.
async fn preload(store: &Store, held: Option<Lock>, keys: Keyring) -> Result<(Preloaded<State>, Span), StartError> {
    let span = Span::start("restore", SpanKind::Internal);
    let read = |store: Store| Preloaded::read(held.map_or_else(|| store.lock(), Ok)?, keys);
    let preloaded = blocking(store, read).await.inspect_err(|error| span.fail(error.to_string()))?;
    Ok((preloaded, span))
}

async fn restore(
    store: &Store,
    (preloaded, span): (Preloaded<State>, Span),
    retention: Retention,
) -> Result<(Log, State), StartError> {
    let open = move |_| Log::open_preloaded(preloaded, retention, Time::now());
    let opened = blocking(store, open).await.inspect_err(|error| span.fail(error.to_string()))?;
    span.describe(|| {
        let objects: usize = opened.state.cache().tables().map(|(_, table)| table.count()).sum();
        [
            KeyValue::new("warmlog.objects", objects as i64),
            KeyValue::new("warmlog.new_epoch", opened.new_epoch.is_some()),
        ]
    });
    let Opened { log, state, new_epoch } = opened;
    // The log has told of an outage of its own.
    new_epoch.filter(|cause| log.is_durable() || *cause != EpochCause::Outage).inspect(|cause| announce(cause, store));
    Ok((log, state))
}

async fn apply_seed(mut log: Log, mut state: State) -> Result<(Log, State), StartError> {
    let apply_seed = move || {
        let last = state.last.position;
        log.seed(Time::now(), &mut state, last);
        (log, state)
    };
    Ok(spawn_blocking(apply_seed).await.map_err(|_| driver::Error::Panicked)?)
}

async fn blocking<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(Store) -> Result<T, warmlog_store::Error> + Send + 'static,
) -> Result<T, StartError> {
    let store = store.clone();
    Ok(spawn_blocking(move || work(store)).await.map_err(|_| driver::Error::Panicked)??)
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
        EpochCause::Outage => {
            warn!("the last process could not write {store}, so this one resumes from its last successful write")
        }
        EpochCause::OtherCluster | EpochCause::Seeded => {}
    }
}
