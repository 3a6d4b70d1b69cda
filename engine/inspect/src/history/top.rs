//! `top`: the busiest keys of a period, and those among all keys that go round in circles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;
use warmlog_store::{Moment, Time};

use super::Point;
use super::activity::{Activity, MAX_SLICES, Slice};
use super::object::MAX_LIMIT;
use super::tally::Count;
use crate::recording::walk::walk;
use crate::recording::{Question, Recording, When};

const DEFAULT_LIMIT: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TopQuery {
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub since: Option<When>,
    pub until: Option<When>,
    pub limit: Option<usize>,
    /// How many equal slices `activity` is to have.
    pub buckets: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopReport {
    pub since: Point,
    pub until: Point,
    pub items: Vec<BusyKey>,
    pub omitted: usize,
    /// Of all resources and namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub activity: Vec<Slice>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BusyKey {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub changes: u64,
    pub writes: u64,
    pub idle_writes: u64,
    pub attempts: u64,
    pub failures: u64,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FindingKind {
    TriggersItself,
    MayTriggerItself,
    IdleWrites,
    Fight,
}

impl Question for TopQuery {
    type Answer = TopReport;

    fn answer(&self, recording: &Recording) -> Result<TopReport, NoAnswer> {
        let (range, mut notices) = recording.range(self.since, self.until)?;
        let named = self.resource.as_deref().map(|list| recording.named(list, range)).transpose()?;
        let named = named.map(|resources| Vec::from_iter(resources.iter().map(ToString::to_string)));
        let mut count = Count::default();
        let mut activity = None;
        let complete_until = recording.history()?.end.time;
        let sliced_until = self.sliced_until(range.until, complete_until)?;
        let end = walk(recording.history()?, range, None, |at, step| {
            if let Some(until) = sliced_until.filter(|_| at.is_in_range) {
                let since = bound(at.stamp.into(), range.since, complete_until).time.into();
                activity.get_or_insert_with(|| Activity::new(since, until, self.buckets)).take(at, &step);
            }
            count.take(at, step);
        })?
        .last;
        count.retain(|resource, key| {
            named.as_ref().is_none_or(|named| named.iter().any(|name| name == resource))
                && (self.namespace.is_none() || key.namespace() == self.namespace.as_deref())
        });
        count.find_conflicts(recording, range)?;
        notices.extend(count.notice());

        let items = count.busiest_first();
        // A key with a finding is shown even if it is not among the busiest.
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let all = items.len();
        let shown = items.into_iter().enumerate().filter(|(rank, item)| *rank < limit || !item.findings.is_empty());
        let items = Vec::from_iter(shown.take(MAX_LIMIT).map(|(_, item)| item));
        let since = bound(count.since.unwrap_or(end.into()), range.since, complete_until);
        let until = Point { time: since.time.max(end.time.into()), ..end.into() };
        let until = bound(until, sliced_until.map(Moment::Time).or(range.until), complete_until);
        let activity = activity.map(|activity| activity.slices).unwrap_or_default();
        Ok(TopReport { since, until, omitted: all - items.len(), items, activity, notices })
    }
}

impl TopQuery {
    fn sliced_until(&self, until: Option<Moment>, complete_until: Time) -> Result<Option<Time>, NoAnswer> {
        match until {
            _ if self.buckets == 0 => Ok(None),
            _ if self.buckets > MAX_SLICES => Err(NoAnswer::Invalid(format!("`buckets` goes up to {MAX_SLICES}"))),
            Some(Moment::Position(_)) => Err(NoAnswer::Invalid("`buckets` needs `until` to be a time".into())),
            Some(Moment::Time(until)) => Ok(Some(until.min(complete_until))),
            None => Ok(Some(complete_until)),
        }
    }
}

/// A quiet period begins and ends long after the records that stand at its bounds.
fn bound(last: Point, asked: Option<Moment>, complete_until: Time) -> Point {
    match asked {
        Some(Moment::Time(time)) => Point { time: last.time.max(time.min(complete_until).into()), ..last },
        _ => last,
    }
}
