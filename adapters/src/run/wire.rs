//! Keeping the engine's feeds and controllers equal to what the plan means on this server. That
//! changes when a CRD appears, or moves to another version.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;
use tracing::{error, warn};
use warmlog_engine::Awaited;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_store::record::{FeedId, Resource};

use super::Plan;
use super::declare::declare;
use super::resolve::Resolver;
use crate::cluster::{self, Catalog, Cluster};

const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Wiring {
    plan: Arc<Plan>,
    cluster: Cluster,
    handle: Handle,
    recorded: Vec<Resource>,
    drivers: HashMap<FeedId, AbortHandle>,
    awaited: Awaited,
}

impl Wiring {
    pub(super) fn new(plan: Plan, cluster: Cluster, handle: Handle, recorded: Vec<Resource>) -> Self {
        Self { plan: Arc::new(plan), cluster, handle, recorded, drivers: HashMap::new(), awaited: Awaited::default() }
    }

    /// Starts what can start, and leaves a task to follow the server.
    pub(super) async fn start(mut self, catalog: Catalog) {
        // An engine that has stopped tells why through its driver.
        let _ = self.apply(catalog).await;
        let handle = self.handle.clone();
        tokio::spawn(async move { handle.while_running(self.follow()).await });
    }

    async fn follow(mut self) -> Result<(), Stopped> {
        loop {
            tokio::time::sleep(LOOK_AGAIN_EVERY).await;
            // Running feeds report a server that is away.
            if self.handle.call(|engine| engine.misses_a_resource()).await?
                && let Ok(catalog) = Catalog::read(&self.cluster).await
            {
                self.apply(catalog).await?;
            }
        }
    }

    async fn apply(&mut self, catalog: Catalog) -> Result<(), Stopped> {
        let (plan, cluster, recorded) = (self.plan.clone(), self.cluster.clone(), self.recorded.clone());
        let resolver = Resolver { plan: &plan, catalog: &catalog, recorded: &recorded };
        if let Err(error) = resolver.check_names() {
            error!("{error}");
            return Ok(());
        }
        self.note(&resolver);
        // One call, so that no feed logs a change before its controllers have joined.
        let declared = self.handle.call(move |engine| {
            declare(engine, &Resolver { plan: &plan, catalog: &catalog, recorded: &recorded }, &cluster)
        });

        let mut unwanted = std::mem::take(&mut self.drivers);
        for (feed, spec, first_order) in declared.await? {
            let drive = |order| {
                tokio::spawn(cluster::drive(self.cluster.clone(), self.handle.clone(), feed, spec, order))
                    .abort_handle()
            };
            let driver = first_order.map(drive).or_else(|| unwanted.remove(&feed));
            self.drivers.extend(driver.map(|driver| (feed, driver)));
        }
        unwanted.values().for_each(AbortHandle::abort);
        Ok(())
    }

    fn note(&mut self, resolver: &Resolver<'_>) {
        let (awaited, feeds) = (resolver.awaited(), resolver.feeds());
        for (name, reason) in &awaited.resources {
            if self.awaited.resources.get(name) != Some(reason) {
                warn!("{name}: waiting, because {reason}");
            }
        }
        self.awaited = awaited;
        // The newest first, so that a name keeps the version that it has now.
        self.recorded.retain(|old| feeds.iter().all(|spec| spec.resource != *old));
        self.recorded.splice(..0, feeds.into_iter().map(|spec| spec.resource));
    }
}
