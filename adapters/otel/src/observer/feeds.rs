//! Following the feeds: spans for catching up, lists and repairs, and the counts of what they log.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::SpanBuilder;
use opentelemetry::{Context, KeyValue};
use strum::VariantArray;
use warmlog_engine::View;
use warmlog_engine::cache::Table;
use warmlog_engine::driver::Commit;
use warmlog_engine::health::Condition;
use warmlog_engine::text::variant_name;
use warmlog_store::record::{FeedId, FeedSpec, ListReason, Transfer};
use warmlog_store::{Record, Time};

use crate::Span;
use crate::meters::{Counter, Meters};
use crate::spans::{number, system_time};

pub(super) struct Feeds {
    pub(super) open: BTreeMap<FeedId, Open>,
    changes: Counter,
    lists: Counter,
    repairs: Counter,
    audits: Counter,
    bytes: Counter,
    resumes: Counter,
}

pub(super) struct Open {
    /// The only label: a namespace or a selector could name an object.
    pub(super) resource: Arc<str>,
    /// Since when it has not been known to be in step with the server.
    pub(super) behind_since: Option<Time>,
    /// When it last logged a change or a cursor, or was opened.
    pub(super) heard: Time,
    catch_up: Option<FeedSpan>,
    list: Option<FeedSpan>,
    changes: u64,
}

struct FeedSpan {
    span: Span,
    changes: u64,
}

impl Feeds {
    pub(super) fn new(meters: &Meters) -> Self {
        Self {
            open: BTreeMap::new(),
            changes: meters.counter("warmlog_feed_changes_total", "Objects that were added, changed or removed."),
            lists: meters.counter("warmlog_feed_lists_total", "Lists that were begun, by reason."),
            repairs: meters.counter("warmlog_feed_repairs_total", "Repairs that were begun, by reason."),
            audits: meters.counter("warmlog_feed_audits_total", "Comparisons with the server beside a watch."),
            bytes: meters.counter("warmlog_feed_fetched_bytes_total", "What lists, repairs and audits took, unzipped."),
            resumes: meters.counter("warmlog_feed_resumes_total", "Times that a feed caught up with no list."),
        }
    }

    pub(super) fn committed(&mut self, commit: &Commit, view: &View, tracer: &BoxedTracer) {
        let now = commit.time;
        for (feed, table, condition) in view.feeds() {
            if !self.open.contains_key(&feed) {
                self.opened(feed, &table.spec, now);
            }
            self.open.entry(feed).and_modify(|open| open.enter(condition, table, now, tracer));
        }
        for (_, record) in commit.records() {
            self.take_in(record, view, now, tracer);
        }
        self.open.retain(|feed, open| {
            if open.changes > 0 {
                self.changes.add(std::mem::take(&mut open.changes), &[open.label()]);
            }
            let condition = view.conditions.get(feed);
            let table = view.state.cache.table(*feed);
            if let (Some(Condition::Current | Condition::Disconnected), Some(table)) = (condition, table) {
                open.catch_up.take().into_iter().for_each(|catch_up| catch_up.finish(table, now));
            }
            condition.is_some()
        });
    }

    fn opened(&mut self, feed: FeedId, spec: &FeedSpec, now: Time) {
        let resource = spec.resource.to_string().into();
        let open = Open { resource, behind_since: None, heard: now, catch_up: None, list: None, changes: 0 };
        self.changes.add(0, &[open.label()]);
        self.resumes.add(0, &[open.label()]);
        for &reason in ListReason::VARIANTS {
            self.lists.add(0, &[KeyValue::new("reason", variant_name(reason)), open.label()]);
        }
        for reason in [ListReason::Gap, ListReason::Unproven, ListReason::Unfinished] {
            self.repairs.add(0, &[KeyValue::new("reason", variant_name(reason)), open.label()]);
        }
        for &transfer in Transfer::VARIANTS {
            self.bytes.add(0, &[KeyValue::new("by", variant_name(transfer)), open.label()]);
        }
        self.audits.add(0, &[open.label()]);
        self.open.insert(feed, open);
    }

    fn take_in(&mut self, record: &Record, view: &View, now: Time, tracer: &BoxedTracer) {
        let (Record::Put { feed, .. }
        | Record::Removed { feed, .. }
        | Record::Bookmark { feed, .. }
        | Record::ListStarted { feed, .. }
        | Record::RepairStarted { feed, .. }
        | Record::RefreshStarted { feed, .. }
        | Record::Transferred { feed, .. }
        | Record::Listed { feed, .. }
        | Record::Resumed { feed }) = record
        else {
            return;
        };
        let Some((open, table)) = self.open.get_mut(feed).zip(view.state.cache.table(*feed)) else { return };
        match record {
            Record::ListStarted { reason, .. } => {
                self.lists.add(1, &[KeyValue::new("reason", variant_name(reason)), open.label()]);
                // A list that fails is begun again and again, and that is no word from the server.
                return open.start_list("list", *reason, table, now, tracer);
            }
            Record::RepairStarted { reason, .. } => {
                self.repairs.add(1, &[KeyValue::new("reason", variant_name(reason)), open.label()]);
                return open.start_list("repair", *reason, table, now, tracer);
            }
            Record::RefreshStarted { reason, .. } => {
                return self.lists.add(1, &[KeyValue::new("reason", variant_name(reason)), open.label()]);
            }
            Record::Transferred { transfer, bytes, .. } => {
                self.audits.add((*transfer == Transfer::Audit).into(), &[open.label()]);
                return self.bytes.add(*bytes, &[KeyValue::new("by", variant_name(transfer)), open.label()]);
            }
            Record::Listed { .. } => open.list.take().into_iter().for_each(|list| list.finish(table, now)),
            Record::Resumed { .. } => self.resumes.add(1, &[open.label()]),
            Record::Put { .. } | Record::Removed { .. } => {
                open.changes += 1;
                open.catch_up.iter_mut().chain(&mut open.list).for_each(|open| open.changes += 1);
            }
            _ => {}
        }
        open.heard = now;
    }
}

impl Open {
    fn label(&self) -> KeyValue {
        KeyValue::new("resource", self.resource.clone())
    }

    fn enter(&mut self, condition: Condition, table: &Table, now: Time, tracer: &BoxedTracer) {
        self.behind_since = (condition != Condition::Current).then(|| self.behind_since.unwrap_or(now));
        if matches!(condition, Condition::Behind | Condition::Failing) && self.catch_up.is_none() {
            self.catch_up = Some(FeedSpan::start("catch up", &Context::new(), &table.spec, now, tracer));
        }
    }

    fn start_list(&mut self, verb: &str, reason: ListReason, table: &Table, now: Time, tracer: &BoxedTracer) {
        self.list.take().inspect(|list| list.span.fail("it did not finish"));
        let parent = self.catch_up.as_ref().map(|catch_up| catch_up.span.0.clone()).unwrap_or_default();
        let list = FeedSpan::start(verb, &parent, &table.spec, now, tracer);
        list.span.describe(|| [KeyValue::new("warmlog.reason", variant_name(reason))]);
        self.list = Some(list);
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.catch_up.iter().chain(&self.list).for_each(|open| open.span.fail("the feed was closed first"));
    }
}

impl FeedSpan {
    fn start(verb: &str, parent: &Context, spec: &FeedSpec, now: Time, tracer: &BoxedTracer) -> Self {
        let span = SpanBuilder::from_name(format!("{verb} {}", spec.resource)).with_start_time(system_time(now));
        let span = Span::under(parent, span, tracer);
        span.describe(|| {
            let namespace = spec.namespace.as_ref().map(|name| KeyValue::new("warmlog.namespace", name.to_string()));
            namespace.into_iter().chain([KeyValue::new("warmlog.resource", spec.resource.to_string())])
        });
        Self { span, changes: 0 }
    }

    fn finish(self, table: &Table, now: Time) {
        self.span.describe(|| [number("warmlog.objects", table.count()), number("warmlog.changes", self.changes)]);
        self.span.end(now);
    }
}
