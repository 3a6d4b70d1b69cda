//! Namespaces that come and go while a controller runs. Their objects are routed as additions and removals, so the
//! keys of other namespaces are left alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use warmlog_store::record::{ControllerSpec, FeedId};
use warmlog_store::{Position, Record};

use super::route::removal;
use super::{Availability, Controller, Definition, Route};
use crate::cache::{Cache, Cached};
use crate::feed::{Delta, Origin};
use crate::state::{Journal, State};

/// The feeds that one list has and the other has not.
pub(crate) struct Rescoping {
    left: Vec<FeedId>,
    came: Vec<FeedId>,
}

impl Rescoping {
    /// `None` unless whole namespaces are all that differs.
    pub(crate) fn between(
        before: impl Iterator<Item = FeedId>,
        after: impl Iterator<Item = FeedId>,
        cache: &Cache,
    ) -> Option<Self> {
        let before = BTreeSet::from_iter(before);
        let after = BTreeSet::from_iter(after);
        let left = Vec::from_iter(before.difference(&after).copied());
        let came = Vec::from_iter(after.difference(&before).copied());
        let namespaces = |feeds: &[FeedId]| -> Option<BTreeSet<_>> {
            feeds.iter().map(|feed| cache.table(*feed)?.spec.namespace.clone()).collect()
        };
        namespaces(&left)?.is_disjoint(&namespaces(&came)?).then_some(Self { left, came })
    }
}

impl Controller {
    /// How a running controller can become `after` with no sweep, if it can.
    pub(super) fn rescoping(&self, after: &Definition, state: &State) -> Option<Vec<Rescoping>> {
        let before = &self.definition;
        let is_comparable = selects_namespaces(&after.spec, state)
            && (&before.spec.revision, before.spec.removals) == (&after.spec.revision, after.spec.removals)
            && state
                .scopes
                .keys()
                .all(|scope| before.spec.watched.contains(scope) == after.spec.watched.contains(scope))
            && before.unserved == after.unserved
            && before.routes.len() == after.routes.len();
        let of_route = |(old, new): (&Route, &Route)| {
            Rescoping::between(old.feeds.iter().copied(), new.feeds.iter().copied(), &state.cache)
        };
        is_comparable.then_some(())?;
        let changes: Vec<_> = before.routes.iter().zip(&after.routes).map(of_route).collect::<Option<_>>()?;
        changes.iter().any(|Rescoping { left, came }| !left.is_empty() || !came.is_empty()).then_some(changes)
    }

    /// `changes` has an entry for each route of its definition, which is the new one.
    pub(super) fn rescope(&mut self, changes: Vec<Rescoping>, available: &Availability, journal: &mut Journal) {
        let spec = Arc::new(self.definition.spec.clone());
        let position = journal.log(Record::ControllerRescoped { controller: self.id, spec });
        let cache = journal.state.cache.clone();
        for (route, Rescoping { left, came }) in self.definition.routes.clone().into_iter().zip(changes) {
            let left = left.into_iter().flat_map(|feed| as_changes(feed, true, position, &cache));
            // A feed that has not listed brings its objects later.
            let came = came.into_iter().filter(|feed| cache.table(*feed).is_some_and(|table| table.schema().is_some()));
            for change in left.chain(came.flat_map(|feed| as_changes(feed, false, position, &cache))) {
                self.route_along(vec![route.relation.clone()], &change, available, journal);
            }
        }
    }

    /// The controller has a new definition and sweeps. No sweep finds the objects of a namespace that has left.
    pub(super) fn queue_departures(&mut self, before: &ControllerSpec, journal: &mut Journal) {
        let spec = &self.definition.spec;
        if !(spec.removals && before.removals && selects_namespaces(spec, &journal.state)) {
            return;
        }
        let cache = journal.state.cache.clone();
        let is_own = |last: &Cached| {
            cache.tables_of(&spec.primary).next().is_none_or(|own| own.spec.resource.is_same_as(&last.feed.resource))
        };
        let has_left = |feed: &&FeedId| {
            let namespace = cache.table(**feed).and_then(|table| table.spec.namespace.as_deref());
            namespace.is_some() && self.primary.feed_of(namespace).is_none()
        };
        for feed in before.primary.iter().filter(has_left) {
            for change in as_changes(*feed, true, journal.next, &cache).filter(|change| is_own(&change.new)) {
                journal.log(Record::RemovalQueued { controller: self.id, removal: removal(&change.new) });
            }
        }
    }
}

fn selects_namespaces(spec: &ControllerSpec, state: &State) -> bool {
    state.scopes.keys().any(|scope| spec.watched.contains(scope))
}

fn as_changes(feed: FeedId, removed: bool, position: Position, cache: &Cache) -> impl Iterator<Item = Delta> {
    cache.table(feed).into_iter().flat_map(move |table| {
        let spec = if removed { Arc::new(table.spec.emptied()) } else { table.spec.clone() };
        table.objects().map(move |object| {
            let new = Cached { feed: spec.clone(), ..table.cached(object) };
            let old = removed.then(|| new.clone());
            Delta { feed, position, old, new, removed, version: None, origin: Origin::Scope }
        })
    })
}
