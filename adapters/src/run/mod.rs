//! From a plan to a running engine. Whatever can be wrong with the plan is found before the store
//! is written to.

mod error;
mod plan;
mod resolve;
mod wire;

use std::time::Duration;

use futures::future::try_join_all;
use http::StatusCode;
use tokio::task::spawn_blocking;
use tracing::{error, warn};
use warmlog_engine::State;
use warmlog_engine::driver::{self, Driver, Handle};
use warmlog_engine::text::printable;
use warmlog_store::record::{EpochCause, FeedSpec};
use warmlog_store::{Log, Opened, Store, Time};

use crate::cluster::{self, Catalog, Cluster};
pub use error::StartError;
pub use plan::{ControllerPlan, Namespace, Plan, Source};
use resolve::Resolved;
use wire::Wiring;

/// A server that is starting or busy gets this many tries, a second apart.
const DISCOVERY_TRIES: u32 = 10;

/// Checks the plan against the cluster, restores the store, and starts the feeds and controllers.
pub async fn start(plan: Plan) -> Result<(Driver, Handle), StartError> {
    let store = Store::at(&plan.store)?;
    let held = blocking(&store, |store| store.exists().then(|| store.lock()).transpose()).await?;

    let cluster = Cluster::connect(&plan.connection).await?;
    let catalog = discover(&cluster).await?;
    let resolved = Resolved::new(&plan, &catalog, &[]);
    resolved.check()?;
    try_join_all(resolved.feeds.iter().map(|spec| check_access(&cluster, spec))).await?;

    let retention = plan.retention;
    let open = move |store: Store| Log::open::<State>(held.map_or_else(|| store.lock(), Ok)?, retention, Time::now());
    let Opened { log, state, new_epoch } = blocking(&store, open).await?;
    new_epoch.inspect(|cause| announce(cause, &store));

    let recorded = state.cache().tables().map(|(_, table)| table.spec().resource.clone()).collect();
    let (driver, handle) = driver::spawn(store, log, state)?;
    Wiring::new(plan, cluster, handle.clone(), recorded).start(&catalog).await;
    Ok((driver, handle))
}

async fn blocking<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(Store) -> Result<T, warmlog_store::Error> + Send + 'static,
) -> Result<T, StartError> {
    let store = store.clone();
    Ok(spawn_blocking(move || work(store)).await.map_err(|_| driver::Error::Panicked)??)
}

async fn discover(cluster: &Cluster) -> Result<Catalog, StartError> {
    let mut tries = 1;
    let catalog = loop {
        match Catalog::read(cluster).await {
            Err(error) if error.may_pass() && tries < DISCOVERY_TRIES => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            other => break other.map_err(|cause| StartError::discovery(cluster.url(), cause))?,
        }
        tries += 1;
    };
    for (group, reason) in &catalog.failed {
        warn!("the API group {} cannot be used: {reason}", printable(group));
    }
    Ok(catalog)
}

/// Only a refusal that will not pass by itself stops the start. The feed retries the rest.
async fn check_access(cluster: &Cluster, spec: &FeedSpec) -> Result<(), StartError> {
    let Err((verb, cause)) = cluster::check_access(cluster, spec).await else { return Ok(()) };
    match cause.status() {
        Some(StatusCode::FORBIDDEN) => Err(StartError::forbidden(verb, spec, cause)),
        Some(StatusCode::BAD_REQUEST) => Err(StartError::Selector { feed: spec.to_string(), cause }),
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
        EpochCause::OtherCluster => {}
    }
}
