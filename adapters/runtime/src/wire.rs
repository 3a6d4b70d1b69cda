//! Keeping the engine's feeds and controllers equal to what the plan means on this server. That changes when a CRD
//! appears or moves to another version, when namespaces come or go, and when the program adds or removes a part.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::{error, info, warn};
use warmlog_engine::Engine;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::health::Awaited;
use warmlog_kube::{Catalog, Cluster};
use warmlog_otel::Workers;
use warmlog_store::record::Resource;

use crate::check::{check_part, discover, feeds_of};
use crate::declare::{OpenFeeds, declare};
use crate::resolve::Resolver;
use crate::{Part, Plan, StartError};

const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(3);

/// Cloning is cheap.
#[derive(Clone)]
pub struct Wiring {
    cluster: Cluster,
    handle: Handle,
    /// Only calls on the engine's thread change it, so a caller that gives up leaves nothing half done.
    wanted: Arc<Mutex<Wanted>>,
}

struct Wanted {
    plan: Plan,
    catalog: Catalog,
    recorded: Vec<Resource>,
    /// Those that the store had at the start.
    stored_parts: Vec<String>,
    open: OpenFeeds,
    awaited: Awaited,
    workers: watch::Sender<Workers>,
}

impl Wiring {
    pub(crate) fn new(
        (plan, catalog): (Plan, Catalog),
        cluster: Cluster,
        handle: Handle,
        (recorded, stored_parts): (Vec<Resource>, Vec<String>),
        workers: watch::Sender<Workers>,
    ) -> Self {
        let wanted = Wanted {
            plan,
            catalog,
            recorded,
            stored_parts,
            open: OpenFeeds::default(),
            awaited: Awaited::default(),
            workers,
        };
        Self { cluster, handle, wanted: Arc::new(wanted.into()) }
    }

    /// Starts what can start, and leaves a task to follow the server.
    pub(crate) async fn start(&self) {
        // An engine that has stopped tells why through its driver.
        let _ = self.change(|_, _| Ok(())).await;
        let wiring = self.clone();
        let follow = async move { tokio::try_join!(wiring.follow_resources(), wiring.follow_namespaces()) };
        let handle = self.handle.clone();
        tokio::spawn(async move { handle.while_running(follow).await });
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Has the run begin with the parts that its store has and that `part_named` knows. That needs no check, and must
    /// come before the start.
    pub fn resume(&self, part_named: impl Fn(&str) -> Option<Part>) {
        let wanted = &mut *self.wanted.lock();
        wanted.plan.added.extend(wanted.stored_parts.iter().filter_map(|name| Some((name.clone(), part_named(name)?))));
    }

    /// Checks a part as a start would, and runs it. `on_added` is called with that, before anything of it has run.
    pub async fn add(
        &self,
        name: String,
        part: Part,
        on_added: impl FnOnce(&Handle) + Send + 'static,
    ) -> Result<(), StartError> {
        let catalog = discover(&self.cluster, false).await?;
        let feeds = feeds_of(&self.handle.view().state);
        let (plan, recorded) = {
            let wanted = self.wanted.lock();
            (with_part(&wanted.plan, &name, &part)?, wanted.recorded.clone())
        };
        check_part(&Resolver::new(&plan, &catalog, &recorded), &part, &self.cluster, &feeds).await?;

        let handle = self.handle.clone();
        self.change(move |wanted, _| {
            // Another part may have come meanwhile.
            let plan = with_part(&wanted.plan, &name, &part)?;
            Resolver::new(&plan, &catalog, &wanted.recorded).check_names()?;
            info!("part {name}: added");
            wanted.plan = plan;
            wanted.catalog = catalog;
            on_added(&handle);
            Ok(())
        })
        .await
    }

    /// Stops a part, and drops what the store keeps for it. `on_removed` is called with that.
    pub async fn remove(&self, name: String, on_removed: impl FnOnce() + Send + 'static) -> Result<(), StartError> {
        self.change(move |wanted, engine| {
            let part = wanted.plan.added.remove(&name).inspect(|_| info!("part {name}: removed")).unwrap_or_default();
            part.caches.iter().for_each(|(_, binding)| binding.remove());
            engine.remove_part(name.into());
            on_removed();
            Ok(())
        })
        .await
    }

    async fn follow_resources(&self) -> Result<(), Stopped> {
        loop {
            tokio::time::sleep(LOOK_AGAIN_EVERY).await;
            // Running feeds report a server that is away.
            if self.handle.call(|engine| engine.has_unserved_resource()).await?
                && let Ok(catalog) = Catalog::read(&self.cluster).await
            {
                let take_catalog = |wanted: &mut Wanted, _: &mut Engine| {
                    Resolver::new(&wanted.plan, &catalog, &wanted.recorded)
                        .check_names()
                        .inspect_err(|it| error!("{it}"))?;
                    wanted.catalog = catalog;
                    Ok(())
                };
                let _ = self.change(take_catalog).await;
            }
        }
    }

    async fn follow_namespaces(&self) -> Result<(), Stopped> {
        loop {
            self.handle.wait_for(|view| view.has_new_scope).await?;
            self.change(|_, _| Ok(())).await.map_err(|_| Stopped)?;
        }
    }

    /// It is one call, so that no feed logs a change before its controllers have joined.
    async fn change(
        &self,
        change: impl FnOnce(&mut Wanted, &mut Engine) -> Result<(), StartError> + Send + 'static,
    ) -> Result<(), StartError> {
        let Self { cluster, handle, wanted } = self.clone();
        let call = move |engine: &mut Engine| {
            let wanted = &mut *wanted.lock();
            change(wanted, engine)?;
            let mut resolver = Resolver::new(&wanted.plan, &wanted.catalog, &wanted.recorded);
            // A feed's first step is a call of its own, so it sends nothing before this one is committed.
            for (feed, opening) in declare(engine, &mut resolver, &mut wanted.open, (&cluster, &handle)) {
                handle.spawn(warmlog_kube::drive(cluster.clone(), handle.clone(), feed, opening));
            }
            let workers = wanted.plan.controllers().map(|plan| (resolver.name(plan), plan.tuning.workers.get()));
            wanted.workers.send_replace(workers.collect());
            let awaited = resolver.awaited();
            let resources = Vec::from_iter(wanted.plan.sources().filter_map(|it| resolver.find(&it.resource)).cloned());
            wanted.note(awaited, resources);
            Ok(())
        };
        self.handle.call(call).await?
    }
}

impl Wanted {
    fn note(&mut self, awaited: Awaited, resources: Vec<Resource>) {
        for (name, reason) in awaited.resources.iter().filter(|(_, reason)| Resolver::is_fault(reason)) {
            if self.awaited.resources.get(name) != Some(reason) {
                warn!("{name}: waiting, because {reason}");
            }
        }
        self.awaited = awaited;
        // The newest first, so that a name keeps the version that it has now.
        self.recorded.retain(|old| !resources.contains(old));
        self.recorded.splice(..0, resources);
    }
}

fn with_part(plan: &Plan, name: &str, part: &Part) -> Result<Plan, StartError> {
    let mut plan = plan.clone();
    if plan.added.insert(name.into(), part.clone()).is_some() {
        return Err(StartError::RepeatedName { what: "parts", name: name.into() });
    }
    plan.check_words().map_err(StartError::Invalid)?;
    Ok(plan)
}
