//! What happened to many objects, in one order, with the Events about them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_apimachinery::{Event as KubernetesEvent, Selector};
use warmlog_engine::cache::{Cache, Cached};
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::record::{FeedSpec, Resource};
use warmlog_store::{Key, Text, Topics, Uid};

use super::changes::{Detail, Report};
use super::entries::Entries;
use super::object::MAX_LIMIT;
use super::{ChangeReport, Event, HistoryReport, Mark};
use crate::recording::walk::{Range, Source, Step, Transition, WalkCursor, walk};
use crate::recording::{Question, Recording, When, check_namespace, key_in, never_seen};

const DEFAULT_LIMIT: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TimelineQuery {
    /// Resources and categories between commas, or all.
    pub resource: Option<String>,
    /// One namespace, or all.
    pub namespace: Option<String>,
    pub label_selector: String,
    /// An object as `RESOURCE/NAME`. The timeline keeps to it and to all that it has owned, at any depth.
    pub tree: Option<String>,
    pub since: Option<When>,
    pub until: Option<When>,
    /// How many of the newest entries to give.
    pub limit: Option<usize>,
    pub managed_fields: bool,
    /// Paths to leave out, between commas.
    pub ignore: String,
    /// Gives each changed field as `lines`.
    pub lines: bool,
}

/// Which objects are shown.
struct Scope<'a> {
    resources: Option<Vec<Resource>>,
    namespace: Option<&'a str>,
    labels: Selector,
    family: Option<HashSet<Uid>>,
}

impl Question for TimelineQuery {
    type Answer = HistoryReport;

    fn answer(&self, recording: &Recording) -> Result<HistoryReport, NoAnswer> {
        let (range, mut notices) = recording.range(self.since, self.until)?;
        let detail = Detail::new(self.managed_fields, self.lines, &self.ignore)?;
        let scope = Scope {
            resources: self.resource.as_deref().map(|list| recording.named(list, range)).transpose()?,
            // A cluster-scoped owner has dependents anywhere.
            namespace: self.namespace.as_deref().filter(|_| self.tree.is_none()),
            labels: self.label_selector.parse().map_err(|error| NoAnswer::Invalid(format!("bad selector: {error}")))?,
            family: self.tree.as_deref().map(|root| self.family(root, recording, range)).transpose()?,
        };
        let mut entries = Entries::new(self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT), true);
        let mut has_begun = false;
        let end = walk(recording.history()?, range, None, |at, step| match step {
            _ if !at.is_in_range => {}
            Step::Begin if !std::mem::replace(&mut has_begun, true) => {
                let present = objects(&at.state.cache).map(Transition::present);
                present.filter_map(|it| scope.entry(&it, at, &detail)).for_each(|entry| entries.add(entry));
            }
            Step::Change(changed) => {
                scope.entry(&changed, at, &detail).into_iter().for_each(|entry| entries.add(entry))
            }
            Step::Begin | Step::Copy(_) => {}
            Step::Record(record) => {
                entries.note_write(record, at);
                let has_listed = at.state.cache.tables().next().is_some();
                entries.mark(Mark::of(record, at, |spec| scope.has_feed(spec)).filter(|_| has_listed));
            }
        })?;
        let feeds =
            Vec::from_iter(end.cache.tables().map(|(_, table)| &table.spec).filter(|spec| scope.has_feed(spec)));
        notices.extend(feeds.iter().filter(|spec| spec.is_filtered()).map(|spec| format!("the store has only {spec}")));
        notices.dedup();
        if entries.is_empty() && self.resource.is_none() {
            check_namespace(scope.namespace, &end.cache)?;
        }
        if !end.cache.resources().any(KubernetesEvent::is_in) {
            notices.push("Events are not recorded; `--watch events` would put them beside their objects".into());
        }
        Ok(entries.into_report(notices))
    }
}

impl TimelineQuery {
    /// A dependent may be logged before its owner, so each generation takes a reading of its own.
    fn family(&self, root: &str, recording: &Recording, range: Range) -> Result<HashSet<Uid>, NoAnswer> {
        let (resource, name) =
            root.split_once('/').ok_or_else(|| NoAnswer::Invalid("a tree's root is RESOURCE/NAME".into()))?;
        let resource = resolve(resource, recording.resources(range)?.iter())?.clone();
        let key = key_in(&resource, self.namespace.as_deref(), name)?;
        let mut family = HashSet::new();
        let mut names = HashSet::from([Text::from(name)]);
        while !names.is_empty() {
            let topics = Topics { names: std::mem::take(&mut names), ..Topics::default() };
            let mut consider = |object: &Cached| {
                let envelope = object.envelope();
                let is_root = envelope.key == key && object.feed.resource.is_same_as(&resource);
                let is_member = is_root || envelope.owners.iter().any(|owner| family.contains(&owner.uid));
                if is_member && family.insert(envelope.uid.clone()) {
                    names.insert(envelope.key.name().into());
                }
            };
            walk(recording.history()?, range, Some(&topics), |at, step| match step {
                Step::Begin => objects(&at.state.cache).for_each(|object| consider(&object)),
                Step::Change(changed) => consider(&changed.new),
                _ => {}
            })?;
        }
        if family.is_empty() { Err(never_seen(&resource, &key, "in this period")) } else { Ok(family) }
    }
}

fn objects(cache: &Cache) -> impl Iterator<Item = Cached> {
    let all = cache.tables().flat_map(|(_, table)| table.objects().map(|object| table.cached(object)));
    all.filter(|it| cache.best(&it.feed.resource, &it.envelope().key).is_some_and(|best| best.feed == it.feed))
}

impl Scope<'_> {
    fn has_resource(&self, resource: &Resource) -> bool {
        self.resources.as_ref().is_none_or(|named| named.iter().any(|it| it.is_same_as(resource)))
    }

    fn has_feed(&self, spec: &FeedSpec) -> bool {
        self.has_resource(&spec.resource) && (self.namespace.is_none() || spec.covers(self.namespace))
    }

    /// Resources that have no namespace are shown only if they are named, or if every namespace is.
    fn has_namespace(&self, object: &Cached) -> bool {
        let own = object.envelope().key.namespace();
        self.namespace.is_none() || own == self.namespace || (own.is_none() && self.resources.is_some())
    }

    fn has(&self, object: &Cached) -> bool {
        self.has_resource(&object.feed.resource)
            && self.has_namespace(object)
            && self.labels.matches(object.envelope())
            && self.family.as_ref().is_none_or(|family| family.contains(&object.envelope().uid))
    }

    fn entry(&self, changed: &Transition, at: WalkCursor<'_>, detail: &Detail) -> Option<ChangeReport> {
        if KubernetesEvent::is_in(&changed.new.feed.resource) {
            return self.report(changed, at);
        }
        changed.old.iter().chain([&changed.new]).any(|object| self.has(object)).then_some(())?;
        let change = ChangeReport::new(at.stamp, changed, detail);
        let is_quiet = change.event == Event::Present && change.alerts.is_empty();
        (!is_quiet && !change.is_ignored).then_some(change)
    }

    /// An Event, as an entry of the object that it is about.
    fn report(
        &self,
        Transition { new, is_removal, source, .. }: &Transition,
        at: WalkCursor<'_>,
    ) -> Option<ChangeReport> {
        let cache = &at.state.cache;
        // Both APIs serve every Event.
        let is_copy = !new.feed.resource.group.is_empty()
            && cache.tables().any(|(_, it)| {
                it.spec.resource.to_string() == "events" && it.spec.covers(new.envelope().key.namespace())
            });
        (!is_removal && !is_copy && *source != Source::FirstList).then_some(())?;
        let object = new.shown();
        let event = KubernetesEvent(&object);
        let [api_version, kind, namespace, name, uid] = ["apiVersion", "kind", "namespace", "name", "uid"]
            .map(|field| event.subject()[field].as_str().unwrap_or_default());
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let resource = cache.resources().find(|known| known.kind == kind && known.group == group);
        let key =
            Key::new(Some(namespace).filter(|it| !it.is_empty() && resource.is_none_or(|it| it.namespaced)), name);

        let is_by_object =
            resource.and_then(|resource| cache.best(resource, &key)).is_some_and(|subject| self.has(&subject));
        // Its object may have gone, may be logged after it, or may not be recorded at all.
        let is_by_reference = self.labels == Selector::default()
            && (self.has_resource(&new.feed.resource) || resource.is_some_and(|it| self.has_resource(it)))
            && self.has_namespace(new)
            && self.family.as_ref().is_none_or(|family| family.contains(&Uid::from(uid)));
        let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
        (!name.is_empty() && (is_by_object || is_by_reference)).then(|| ChangeReport {
            event: Event::Reported,
            resource: resource.map_or_else(|| kind.to_lowercase(), ToString::to_string),
            namespace: key.namespace().map(Into::into),
            name: name.into(),
            uid: uid.into(),
            managers: Vec::from_iter(event.component().map(Into::into)),
            report: Some(Report { kind: text("type"), reason: text("reason"), message: event.message().into() }),
            ..ChangeReport::bare(at.stamp, new)
        })
    }
}
