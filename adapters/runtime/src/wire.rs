//! Keeping the engine's feeds and controllers equal to what the plan means on this server. That
//! changes when a CRD appears, or moves to another version.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracing::{error, warn};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::health::Awaited;
use warmlog_kube::{Catalog, Cluster};
use warmlog_otel::Workers;
use warmlog_store::record::Resource;

use crate::Plan;
use crate::declare::declare;
use crate::resolve::Resolver;

const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(3);

pub(crate) struct Wiring {
    plan: Arc<Plan>,
    cluster: Cluster,
    handle: Handle,
    recorded: Vec<Resource>,
    awaited: Awaited,
    workers: watch::Sender<Workers>,
}

impl Wiring {
    pub(crate) fn new(
        plan: Plan,
        cluster: Cluster,
        handle: Handle,
        recorded: Vec<Resource>,
        workers: watch::Sender<Workers>,
    ) -> Self {
        Self { plan: Arc::new(plan), cluster, handle, recorded, awaited: Awaited::default(), workers }
    }

    /// Starts what can start, and leaves a task to follow the server.
    pub(crate) async fn start(mut self, catalog: Catalog) {
        // An engine that has stopped tells why through its driver.
        let _ = self.apply(catalog).await;
        let handle = self.handle.clone();
        tokio::spawn(async move { handle.while_running(self.follow()).await });
    }

    async fn follow(mut self) -> Result<(), Stopped> {
        loop {
            tokio::time::sleep(LOOK_AGAIN_EVERY).await;
            // Running feeds report a server that is away.
            if self.handle.call(|engine| engine.has_unserved_resource()).await?
                && let Ok(catalog) = Catalog::read(&self.cluster).await
            {
                self.apply(catalog).await?;
            }
        }
    }

    async fn apply(&mut self, catalog: Catalog) -> Result<(), Stopped> {
        let plan = self.plan.clone();
        let cluster = self.cluster.clone();
        let recorded = self.recorded.clone();
        let resolver = Resolver { plan: &plan, catalog: &catalog, recorded: &recorded };
        if let Err(error) = resolver.check_names() {
            error!("{error}");
            return Ok(());
        }
        self.note(&resolver);
        // One call, so that no feed logs a change before its controllers have joined.
        let handle = self.handle.clone();
        let declared = self.handle.call(move |engine| {
            declare(engine, &Resolver { plan: &plan, catalog: &catalog, recorded: &recorded }, &cluster, &handle)
        });

        for (feed, _, opening) in declared.await? {
            opening.map(|opening| {
                tokio::spawn(warmlog_kube::drive(self.cluster.clone(), self.handle.clone(), feed, opening))
            });
        }
        Ok(())
    }

    fn note(&mut self, resolver: &Resolver<'_>) {
        let awaited = resolver.awaited();
        let feeds = resolver.feeds();
        for (name, reason) in &awaited.resources {
            if self.awaited.resources.get(name) != Some(reason) {
                warn!("{name}: waiting, because {reason}");
            }
        }
        self.awaited = awaited;
        let workers = self.plan.controllers.iter().map(|plan| (resolver.name(plan), plan.tuning.workers.get()));
        self.workers.send_replace(workers.collect());
        // The newest first, so that a name keeps the version that it has now.
        self.recorded.retain(|old| feeds.iter().all(|spec| spec.resource != *old));
        self.recorded.splice(..0, feeds.into_iter().map(|spec| spec.resource));
    }
}
