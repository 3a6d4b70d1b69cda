//! Telling the engine all that a plan wants, in the engine's own names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warmlog_engine::controller::{Definition, Relation, Route};
use warmlog_engine::driver::Handle;
use warmlog_engine::{Engine, Opening};
use warmlog_kube::{Cluster, ConfirmDepartures};
use warmlog_store::Text;
use warmlog_store::record::{ControllerSpec, FeedId, FeedSpec, FollowedCache, ListenerSpec, PartSpec};

use crate::resolve::Resolver;
use crate::{ControllerPlan, Part, Source};

/// The feeds that a run wants, by namespace.
#[derive(Default)]
pub(crate) struct OpenFeeds(BTreeMap<Option<Text>, Vec<(FeedSpec, FeedId)>>);

/// `open` holds the feeds of the last call, and then those of this one. Returns the feeds that must now be driven.
pub(crate) fn declare(
    engine: &mut Engine,
    resolver: &mut Resolver<'_>,
    open: &mut OpenFeeds,
    (cluster, handle): (&Cluster, &Handle),
) -> Vec<(FeedId, Opening)> {
    let plan = resolver.plan;
    engine.set_sensitive(resolver.sensitivity().resources);
    if plan.serves_clients() {
        engine.expect_clients();
    }
    let openings = open_feeds(engine, resolver, open);
    let feeds = Feeds { resolver, open };

    for (source, binding) in plan.caches() {
        binding.set(feeds.of(source).as_deref(), feeds.scope(source), engine.state().cache());
    }
    for (name, part) in &plan.added {
        let is_whole = part.sources().all(|source| feeds.of(source).is_some());
        engine.save_part(name.as_str().into(), feeds.part_spec(part), is_whole);
    }
    // Namespaces that come are routed to mapping functions at once, and those may read an index.
    feeds.set_indexes(engine);
    for definition in plan.controllers().filter_map(|controller| feeds.definition(controller, cluster, handle)) {
        engine.attach(definition);
    }
    // A controller's new feed may have inherited objects, which have no index values.
    feeds.set_indexes(engine);
    for listener in plan.listeners() {
        if listener.is_leader_only {
            engine.share_listener(listener.name.as_str().into());
        }
        if let Some(feeds) = feeds.of(&listener.source) {
            engine.listen(listener.name.as_str().into(), ListenerSpec { feeds, backlog: listener.backlog });
        }
    }
    if plan.controllers().next().is_some() {
        engine.note_client_namespace(&cluster.config().default_namespace);
    }
    engine.declare(&open.ids().collect(), resolver.awaited());
    openings
}

/// The feeds of Namespaces come first, since what they hold decides which the others are.
fn open_feeds(engine: &mut Engine, resolver: &mut Resolver<'_>, open: &mut OpenFeeds) -> Vec<(FeedId, Opening)> {
    let plan = resolver.plan;
    let before = std::mem::take(open);
    let mut openings = Vec::new();
    let mut open_feed = |engine: &mut Engine, spec: FeedSpec| {
        open.find(&spec).unwrap_or_else(|| {
            let feed = before.find(&spec).unwrap_or_else(|| {
                let (feed, opening) = engine.open_feed(spec.clone(), plan.watch_timeout);
                openings.extend(opening.map(|opening| (feed, opening)));
                feed
            });
            open.0.entry(spec.namespace.clone()).or_default().push((spec, feed));
            feed
        })
    };

    let scopes = plan.sources().filter_map(|source| resolver.scope(source));
    let selectors = BTreeMap::from_iter(scopes.map(|spec| (open_feed(engine, spec.clone()), spec.labels)));
    let selected = engine.select_namespaces(selectors.keys().copied().collect());
    resolver.selected = selected.into_iter().map(|(feed, namespaces)| (selectors[&feed].clone(), namespaces)).collect();
    resolver.feeds(plan.sources()).into_iter().for_each(|spec| _ = open_feed(engine, spec));
    openings
}

impl OpenFeeds {
    fn find(&self, spec: &FeedSpec) -> Option<FeedId> {
        self.0.get(&spec.namespace)?.iter().find(|(open, _)| open == spec).map(|(_, feed)| *feed)
    }

    fn ids(&self) -> impl Iterator<Item = FeedId> {
        self.0.values().flatten().map(|(_, feed)| *feed)
    }
}

struct Feeds<'a> {
    resolver: &'a Resolver<'a>,
    open: &'a OpenFeeds,
}

impl Feeds<'_> {
    /// `None` while the resource or its namespaces are awaited.
    fn of(&self, source: &Source) -> Option<Vec<FeedId>> {
        Some(sorted(self.resolver.specs(source).ok()?.iter().filter_map(|spec| self.open.find(spec))))
    }

    fn scope(&self, source: &Source) -> Option<FeedId> {
        self.open.find(&self.resolver.scope(source)?)
    }

    fn with_scopes<'s>(&self, sources: impl Iterator<Item = &'s Source>) -> Vec<FeedId> {
        sorted(sources.flat_map(|source| self.of(source).unwrap_or_default().into_iter().chain(self.scope(source))))
    }

    fn set_indexes(&self, engine: &mut Engine) {
        let mut indexers = BTreeMap::from_iter(self.open.ids().map(|feed| (feed, Vec::new())));
        for source in self.resolver.plan.sources().filter(|source| !source.indexers.is_empty()) {
            for feed in self.of(source).unwrap_or_default() {
                indexers.entry(feed).or_default().extend(source.indexers.iter().cloned());
            }
        }
        indexers.into_iter().for_each(|(feed, indexers)| engine.set_indexes(feed, indexers));
    }

    fn part_spec(&self, part: &Part) -> PartSpec {
        PartSpec {
            feeds: self.with_scopes(part.sources()),
            caches: part.caches.iter().map(|(source, _)| source.cache_id()).collect(),
            controllers: part.controllers.iter().map(|plan| self.resolver.name(plan).into()).collect(),
            listeners: part.listeners.iter().map(|listener| listener.name.as_str().into()).collect(),
            absent_since: None,
        }
    }

    /// `None` while the controller's own resource or its namespaces are awaited.
    fn definition(&self, plan: &ControllerPlan, cluster: &Cluster, handle: &Handle) -> Option<Definition> {
        self.of(&plan.primary)?;
        let resource = self.resolver.find(&plan.primary.resource)?.clone();
        let related = || plan.related.iter().map(|(source, relation)| (source, relation.clone()));
        let route = |(source, relation): (&Source, _)| {
            Some(Route { feeds: self.of(source)?, relation, filter: source.filter.clone() })
        };
        let routes: Vec<_> =
            [(&plan.primary, Relation::Primary)].into_iter().chain(related()).filter_map(route).collect();
        let unserved = related().filter(|(source, _)| self.of(source).is_none());

        let feeds = |is: fn(&Relation) -> bool| {
            routes.iter().filter(move |route| is(&route.relation)).flat_map(|route| route.feeds.clone())
        };
        // No key may run until it is known which namespaces are in scope.
        let scopes = plan.sources().filter_map(|source| self.scope(source));
        let spec = ControllerSpec {
            name: self.resolver.name(plan).into(),
            revision: plan.revision.as_deref().map(Into::into),
            primary: sorted(feeds(|relation| matches!(relation, Relation::Primary))),
            owned: sorted(feeds(|relation| matches!(relation, Relation::Owned))),
            watched: sorted(feeds(|relation| matches!(relation, Relation::Watched(_))).chain(scopes)),
            removals: plan.removals,
        };
        Some(Definition {
            spec,
            unserved: unserved.map(|(source, _)| source.resource.to_string()).collect(),
            routes,
            reads: self.with_scopes(self.resolver.plan.caches().map(|(source, _)| source)),
            follows: plan.follows_reads.then(|| self.followed_caches()),
            tuning: plan.tuning,
            reconciler: Arc::new(ConfirmDepartures {
                cluster: cluster.clone(),
                handle: handle.clone(),
                resource,
                inner: plan.reconciler.clone(),
            }),
        })
    }

    fn followed_caches(&self) -> Arc<[FollowedCache]> {
        let followed = |(source, _): &(Source, _)| {
            let cache = FollowedCache {
                id: source.cache_id(),
                resource: self.resolver.find(&source.resource)?.clone(),
                index: source.indexers.first().map(|indexer| indexer.name().into()),
                feeds: self.of(source)?,
                scope: self.scope(source),
            };
            Some((cache.id, cache))
        };
        BTreeMap::from_iter(self.resolver.plan.caches().filter_map(followed)).into_values().collect()
    }
}

/// The order of the flags is no part of a definition.
fn sorted(feeds: impl Iterator<Item = FeedId>) -> Vec<FeedId> {
    BTreeSet::from_iter(feeds).into_iter().collect()
}
