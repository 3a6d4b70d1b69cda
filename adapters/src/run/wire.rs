//! Keeping the engine's feeds and controllers equal to what the plan means on this server. That
//! changes when a CRD appears, or moves to another version.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;
use tracing::{error, warn};
use warmlog_engine::controller::Definition;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::{Awaited, Engine};
use warmlog_store::record::{ControllerSpec, FeedId, FeedSpec, Resource};

use super::Plan;
use super::resolve::{Resolved, ResolvedController};
use crate::cluster::{self, Catalog, Cluster, ConfirmDepartures};

const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Wiring {
    plan: Plan,
    cluster: Cluster,
    handle: Handle,
    recorded: Vec<Resource>,
    drivers: HashMap<FeedId, AbortHandle>,
    awaited: Awaited,
}

impl Wiring {
    pub(super) fn new(plan: Plan, cluster: Cluster, handle: Handle, recorded: Vec<Resource>) -> Self {
        Self { plan, cluster, handle, recorded, drivers: HashMap::new(), awaited: Awaited::default() }
    }

    /// Starts what can start, and leaves a task to follow the server.
    pub(super) async fn start(mut self, catalog: &Catalog) {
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
                self.apply(&catalog).await?;
            }
        }
    }

    async fn apply(&mut self, catalog: &Catalog) -> Result<(), Stopped> {
        let resolved = Resolved::new(&self.plan, catalog, &self.recorded);
        if let Some(name) = resolved.repeated_name() {
            error!("two controllers are named {name:?}, so the second cannot start; give each its own name");
            return Ok(());
        }
        let Resolved { feeds, controllers, awaited, .. } = resolved;
        let controllers: Vec<_> =
            controllers.into_iter().map(|controller| (self.definition(&controller), controller)).collect();
        self.note(&feeds, &awaited);

        // One call, so that no feed logs a change before its controllers have joined.
        let watch_timeout = self.plan.watch_timeout;
        let declared = self.handle.call(move |engine| {
            feeds.iter().for_each(|spec| warn_if_in_the_clear(engine, spec));
            let opened: Vec<_> =
                feeds.into_iter().map(|spec| (engine.open_feed(spec.clone(), watch_timeout), spec)).collect();
            let ids = |specs: &[FeedSpec]| {
                // Sorted, so that the order of the flags is no part of the definition.
                Vec::from_iter(BTreeSet::from_iter(
                    opened.iter().filter(|(_, spec)| specs.contains(spec)).map(|((feed, _), _)| *feed),
                ))
            };
            for (mut definition, controller) in controllers {
                (definition.spec.primary, definition.spec.owned) = (ids(&controller.primary), ids(&controller.owned));
                engine.attach(definition);
            }
            engine.declare(&opened.iter().map(|((feed, _), _)| *feed).collect(), awaited);
            opened
        });

        let mut unwanted = std::mem::take(&mut self.drivers);
        for ((feed, first_order), spec) in declared.await? {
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

    fn note(&mut self, feeds: &[FeedSpec], awaited: &Awaited) {
        for (name, reason) in &awaited.resources {
            if self.awaited.resources.get(name) != Some(reason) {
                warn!("{name}: waiting, because {reason}");
            }
        }
        self.awaited = awaited.clone();
        // The newest first, so that a name keeps the version that it has now.
        self.recorded.retain(|old| feeds.iter().all(|spec| spec.resource != *old));
        self.recorded.splice(..0, feeds.iter().map(|spec| spec.resource.clone()));
    }

    /// All of it but the feeds, which only the engine can name.
    fn definition(&self, controller: &ResolvedController) -> Definition {
        let plan = &self.plan.controllers[controller.index];
        let mut reconciler = plan.reconciler.clone();
        if let (true, Some(primary)) = (plan.removals, controller.primary.first()) {
            reconciler = Arc::new(ConfirmDepartures {
                cluster: self.cluster.clone(),
                resource: primary.resource.clone(),
                inner: reconciler,
            });
        }
        let spec = ControllerSpec {
            name: controller.name.as_str().into(),
            revision: plan.revision.as_deref().map(Into::into),
            removals: plan.removals,
            ..ControllerSpec::default()
        };
        Definition { spec, tuning: plan.tuning, reconciler, complete: controller.complete }
    }
}

fn warn_if_in_the_clear(engine: &Engine, spec: &FeedSpec) {
    let is_in_the_clear = |old: &FeedSpec| old.resource.is_same_as(&spec.resource) && !old.sensitive;
    if spec.sensitive && engine.state().cache().tables().any(|(_, table)| is_in_the_clear(table.spec())) {
        warn!(
            "{spec}: what was recorded before it was sensitive stays until it ages out; delete the store to erase it"
        );
    }
}
