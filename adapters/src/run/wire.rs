//! Handing a plan's feeds and controllers to the engine, each as soon as the server serves it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, warn};
use warmlog_engine::controller::Definition;
use warmlog_engine::driver::Handle;
use warmlog_engine::feed::Order;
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
    /// The places in the plan of the controllers that have joined.
    attached: BTreeSet<usize>,
    awaited: Awaited,
}

impl Wiring {
    pub(super) fn new(plan: Plan, cluster: Cluster, handle: Handle, recorded: Vec<Resource>) -> Self {
        Self { plan, cluster, handle, recorded, attached: BTreeSet::new(), awaited: Awaited::default() }
    }

    /// Starts what can start, and leaves a task to wait for the rest.
    pub(super) async fn start(mut self, catalog: &Catalog) {
        self.apply(catalog).await;
        let handle = self.handle.clone();
        tokio::spawn(async move { handle.while_running(self.wait_for_the_rest()).await });
    }

    async fn wait_for_the_rest(mut self) {
        while !self.awaited.resources.is_empty() {
            tokio::time::sleep(LOOK_AGAIN_EVERY).await;
            // Running feeds report a server that is away.
            if let Ok(catalog) = Catalog::read(&self.cluster).await {
                self.apply(&catalog).await;
            }
        }
    }

    async fn apply(&mut self, catalog: &Catalog) {
        let resolved = Resolved::new(&self.plan, catalog, &self.recorded);
        let feeds: Vec<_> = resolved.feeds().cloned().collect();
        let Resolved { controllers, awaited, .. } = resolved;
        let joining = controllers.into_iter().filter(|controller| !self.attached.contains(&controller.index));
        let joining: Vec<_> = joining.map(|controller| (self.definition(&controller), controller)).collect();
        self.attached.extend(joining.iter().map(|(_, controller)| controller.index));
        for (name, reason) in
            awaited.resources.iter().filter(|(name, reason)| self.awaited.resources.get(*name) != Some(reason))
        {
            warn!("{name}: waiting, because {reason}");
        }
        self.awaited = awaited.clone();
        for spec in &feeds {
            if !self.recorded.contains(&spec.resource) {
                self.recorded.push(spec.resource.clone());
            }
        }

        // One call, so that no feed logs a change before its controllers have joined.
        let watch_timeout = self.plan.watch_timeout;
        let declared = self.handle.call(move |engine| {
            let opened = open_feeds(engine, feeds, watch_timeout);
            joining
                .into_iter()
                .for_each(|(definition, controller)| attach(engine, definition, controller, watch_timeout));
            engine.declare(awaited);
            opened
        });
        for (feed, spec, order) in declared.await.unwrap_or_default() {
            tokio::spawn(cluster::drive(self.cluster.clone(), self.handle.clone(), feed, spec, order));
        }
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
        Definition { spec, tuning: plan.tuning, reconciler }
    }
}

/// Returns the feeds that were not open yet.
fn open_feeds(engine: &mut Engine, specs: Vec<FeedSpec>, watch_timeout: Duration) -> Vec<(FeedId, FeedSpec, Order)> {
    let open = |spec: FeedSpec| {
        let is_in_the_clear = |old: &FeedSpec| old.resource.is_same_as(&spec.resource) && !old.sensitive;
        if spec.sensitive && engine.state().cache().tables().any(|(_, table)| is_in_the_clear(table.spec())) {
            warn!(
                "{spec}: what was recorded before it was sensitive stays until it ages out; delete the store to erase it"
            );
        }
        let (feed, order) = engine.open_feed(spec.clone(), watch_timeout);
        Some((feed, spec, order?))
    };
    specs.into_iter().filter_map(open).collect()
}

fn attach(engine: &mut Engine, mut definition: Definition, controller: ResolvedController, watch_timeout: Duration) {
    // Sorted, so that the order of the flags is no part of the definition.
    let mut ids = |specs: Vec<FeedSpec>| {
        Vec::from_iter(BTreeSet::from_iter(specs.into_iter().map(|spec| engine.open_feed(spec, watch_timeout).0)))
    };
    (definition.spec.primary, definition.spec.owned) = (ids(controller.primary), ids(controller.owned));
    if !engine.attach(definition) {
        error!("two controllers are named {:?}, and only the first runs; give each its own name", controller.name);
    }
}
