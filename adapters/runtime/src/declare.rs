//! Telling the engine all that a plan wants, in the engine's own names.

use std::collections::BTreeSet;
use std::sync::Arc;

use warmlog_engine::controller::{Definition, Relation, Route};
use warmlog_engine::driver::Handle;
use warmlog_engine::{Engine, Opening};
use warmlog_kube::{Cluster, ConfirmDepartures};
use warmlog_store::record::{ControllerSpec, FeedId, FeedSpec, ListenerSpec};

use crate::resolve::Resolver;
use crate::{ControllerPlan, Source};

type Opened = (FeedId, FeedSpec, Option<Opening>);

pub(crate) fn declare(engine: &mut Engine, resolver: &Resolver<'_>, cluster: &Cluster, handle: &Handle) -> Vec<Opened> {
    let plan = resolver.plan;
    engine.set_sensitive(resolver.sensitivity().resources);
    if plan.serves_clients() {
        engine.expect_clients();
    }
    let open = |spec: FeedSpec| {
        let (feed, opening) = engine.open_feed(spec.clone(), plan.watch_timeout);
        (feed, spec, opening)
    };
    let feeds = Feeds { resolver, opened: resolver.feeds().into_iter().map(open).collect() };

    for (source, binding) in &plan.caches {
        binding.set(feeds.of(source));
    }
    for definition in plan.controllers.iter().filter_map(|controller| feeds.definition(controller, cluster, handle)) {
        engine.attach(definition);
    }
    for listener in &plan.listeners {
        if listener.is_leader_only {
            engine.share_listener(listener.name.as_str().into());
        }
        if let Some(feeds) = feeds.of(&listener.source) {
            engine.listen(listener.name.as_str().into(), ListenerSpec { feeds, backlog: listener.backlog });
        }
    }
    let indexed = plan.sources().filter(|source| !source.indexers.is_empty());
    let indexed: Vec<_> = indexed.filter_map(|source| Some((feeds.of(source)?, &source.indexers))).collect();
    for (feed, ..) in &feeds.opened {
        let sharing = indexed.iter().filter(|(feeds, _)| feeds.contains(feed));
        engine.set_indexes(*feed, sharing.flat_map(|(_, indexers)| indexers.iter().cloned()).collect());
    }
    if !plan.controllers.is_empty() {
        engine.note_client_namespace(&cluster.config().default_namespace);
    }
    engine.declare(&feeds.opened.iter().map(|(feed, ..)| *feed).collect(), resolver.awaited());
    feeds.opened
}

struct Feeds<'a> {
    resolver: &'a Resolver<'a>,
    opened: Vec<Opened>,
}

impl Feeds<'_> {
    /// `None` while the resource is awaited.
    fn of(&self, source: &Source) -> Option<Vec<FeedId>> {
        let specs = self.resolver.specs(source).ok()?;
        Some(sorted(self.opened.iter().filter(|(_, spec, _)| specs.contains(spec)).map(|(feed, ..)| *feed)))
    }

    /// `None` while the controller's own resource is awaited.
    fn definition(&self, plan: &ControllerPlan, cluster: &Cluster, handle: &Handle) -> Option<Definition> {
        let resource = self.resolver.specs(&plan.primary).ok()?.pop()?.resource;
        let related = || plan.related.iter().map(|(source, relation)| (source, relation.clone()));
        let route = |(source, relation): (&Source, _)| {
            Some(Route { feeds: self.of(source)?, relation, filter: source.filter.clone() })
        };
        let routes: Vec<_> =
            [(&plan.primary, Relation::Primary)].into_iter().chain(related()).filter_map(route).collect();
        let caches = self.resolver.plan.caches.iter().filter_map(|(source, _)| self.of(source));
        let unserved = related().filter(|(source, _)| self.of(source).is_none());

        let feeds = |is: fn(&Relation) -> bool| {
            sorted(routes.iter().filter(|route| is(&route.relation)).flat_map(|route| route.feeds.clone()))
        };
        let spec = ControllerSpec {
            name: self.resolver.name(plan).into(),
            revision: plan.revision.as_deref().map(Into::into),
            primary: feeds(|relation| matches!(relation, Relation::Primary)),
            owned: feeds(|relation| matches!(relation, Relation::Owned)),
            watched: feeds(|relation| matches!(relation, Relation::Watched(_))),
            removals: plan.removals,
        };
        Some(Definition {
            spec,
            unserved: unserved.map(|(source, _)| source.resource.to_string()).collect(),
            routes,
            reads: caches.flatten().collect(),
            tuning: plan.tuning,
            reconciler: Arc::new(ConfirmDepartures {
                cluster: cluster.clone(),
                handle: handle.clone(),
                resource,
                inner: plan.reconciler.clone(),
            }),
        })
    }
}

/// The order of the flags is no part of a definition.
fn sorted(feeds: impl Iterator<Item = FeedId>) -> Vec<FeedId> {
    BTreeSet::from_iter(feeds).into_iter().collect()
}
