//! `diff`: how the objects at one moment differ from those at another.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::Cached;
use warmlog_engine::{NoAnswer, State};
use warmlog_store::record::Resource;
use warmlog_store::{Key, Moment, Topics};

use super::changes::Detail;
use super::object::MAX_LIMIT;
use super::{ChangeReport, Event, Point};
use crate::recording::walk::{Range, Source, Step, Transition, walk_until};
use crate::recording::{Overview, Question, Recording, When, check_namespace, stamped};

const DEFAULT_LIMIT: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DiffQuery {
    /// Resources and categories between commas, or all.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label_selector: Option<String>,
    pub since: When,
    pub until: Option<When>,
    pub limit: Option<usize>,
    #[serde(default)]
    pub managed_fields: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DiffReport {
    pub since: Point,
    pub until: Point,
    /// Each has the position and the time of `until`.
    pub items: Vec<ChangeReport>,
    pub omitted: usize,
    pub notices: Vec<String>,
}

impl Question for DiffQuery {
    type Answer = DiffReport;

    fn answer(&self, recording: &Recording) -> Result<DiffReport, NoAnswer> {
        let (range, mut notices) = recording.range(Some(self.since), self.until)?;
        let labels = self.label_selector.as_deref().unwrap_or_default().parse();
        let labels: Selector = labels.map_err(|error| NoAnswer::Invalid(format!("bad selector: {error}")))?;
        let before = self.first_state(recording, range, &mut notices)?;
        let after = recording.overview(self.until)?;
        let all = after.state.cache.resources().chain(before.state.cache.resources());
        let named = self.resource.as_deref().map(|list| recording.named(list, range)).transpose()?;
        let resources =
            all.filter(|resource| named.as_ref().is_none_or(|named| named.iter().any(|it| it.is_same_as(resource))));

        let detail = Detail { managed_fields: self.managed_fields, ..Detail::default() };
        let mut has_objects = false;
        let since = before.state.last;
        let until = after.state.last;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
        let mut report =
            DiffReport { since: since.into(), until: until.into(), items: Vec::new(), omitted: 0, notices };
        for resource in BTreeMap::from_iter(resources.map(|resource| (resource.to_string(), resource))).into_values() {
            let (Some(mut old), Some(mut new)) =
                (self.objects(&before, resource, &mut report), self.objects(&after, resource, &mut report))
            else {
                report.notices.push(format!("{resource} is left out, as it was not recorded at both moments"));
                continue;
            };
            for key in BTreeSet::from_iter(old.keys().chain(new.keys()).cloned()) {
                has_objects = true;
                let old = old.remove(&key);
                let new = new.remove(&key);
                let is_same = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.envelope() == new.envelope());
                let is_selected = old.iter().chain(&new).any(|object| labels.matches(object.envelope()));
                let is_removal = new.is_none();
                match new.or(old.clone()).filter(|_| is_selected && !is_same) {
                    Some(_) if report.items.len() == limit => report.omitted += 1,
                    Some(new) => report.items.push(ChangeReport::new(
                        until,
                        &Transition { old, new, is_removal, source: Source::Period },
                        &detail,
                    )),
                    None => {}
                }
            }
        }
        if !has_objects && self.resource.is_none() {
            check_namespace(self.namespace.as_deref(), &after.state.cache)?;
        }
        if let Some(name) = self.name.as_ref().filter(|_| !has_objects) {
            return Err(NoAnswer::NotRecorded(format!(
                "{name:?} is recorded at neither moment; `warmlog history` shows when it was"
            )));
        }
        let period =
            Range { since: Some(Moment::Position(since.position)), until: Some(Moment::Position(until.position)) };
        name_creators(&mut report.items, recording, period)?;
        report.notices.dedup();
        Ok(report)
    }
}

/// An object's last version does not tell which of its managers made the first.
fn name_creators(changes: &mut [ChangeReport], recording: &Recording, period: Range) -> Result<(), NoAnswer> {
    let created = changes.iter_mut().filter(|change| matches!(change.event, Event::Created | Event::Recreated));
    let mut created = HashMap::<_, _>::from_iter(created.map(|change| (change.uid.clone(), change)));
    let names = created.values().map(|change| change.name.as_str().into()).collect();
    walk_until(recording.history()?, period, Some(&Topics { names, ..Topics::default() }), |at, step| {
        if let Step::Change(changed) = step
            && let Some(change) = created.remove(changed.new.envelope().uid.as_str())
        {
            change.managers = ChangeReport::new(at.stamp, &changed, &Detail::default()).managers;
        }
        if created.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(())
}

impl DiffQuery {
    /// The state at `since`, or if nothing is known of then, at the first moment at which every feed had listed.
    fn first_state(
        &self,
        recording: &Recording,
        range: Range,
        notices: &mut Vec<String>,
    ) -> Result<Overview, NoAnswer> {
        let listed =
            |state: &State| Vec::from_iter(state.cache.tables().map(|(_, table)| table.progress.schema.is_some()));
        let history = recording.history()?;
        if let Some(since) = range.since.filter(|since| !since.is_before(history.start())) {
            let asked = recording.past(since)?;
            if listed(&asked.state).contains(&true) {
                return Ok(asked);
            }
        }
        let first = walk_until(history, range, None, |at, _| {
            let listed = listed(at.state);
            let is_whole = at.is_in_range && !listed.is_empty() && !listed.contains(&false);
            if is_whole { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        notices.push(format!("this compares with the first whole state that is retained, of {}", stamped(first.last)));
        recording.past(Moment::Position(first.last.position))
    }

    /// `None` if no feed of the resource had listed.
    fn objects(
        &self,
        overview: &Overview,
        resource: &Resource,
        report: &mut DiffReport,
    ) -> Option<BTreeMap<Key, Cached>> {
        let cache = &overview.state.cache;
        let tables = Vec::from_iter(
            cache
                .tables()
                .filter(|(_, table)| table.spec.resource.is_same_as(resource) && table.progress.schema.is_some()),
        );
        for notice in overview.caveats(&tables) {
            if !report.notices.contains(&notice) {
                report.notices.push(notice);
            }
        }
        let in_scope = |key: &&Key| {
            let is_in_namespace = self.namespace.is_none()
                || key.namespace() == self.namespace.as_deref()
                || (self.resource.is_some() && !resource.namespaced);
            is_in_namespace && self.name.as_ref().is_none_or(|name| name == key.name())
        };
        let keys =
            tables.iter().flat_map(|(_, table)| table.objects().map(|object| &object.envelope.key)).filter(in_scope);
        (!tables.is_empty()).then(|| keys.filter_map(|key| Some((key.clone(), cache.best(resource, key)?))).collect())
    }
}
