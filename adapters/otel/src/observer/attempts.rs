//! Following one controller's records: a span for each attempt, and the counts of its queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::{FutureExt, SpanBuilder, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use tracing::{Instrument, warn};
use warmlog_engine::cache::Cache;
use warmlog_engine::controller::{Attempt, label};
use warmlog_engine::driver::{AttemptTrace, Commit, log_span};
use warmlog_engine::state::ControllerState;
use warmlog_engine::text::variant_name;
use warmlog_inspect::history::Way;
use warmlog_store::record::{ControllerId, Outcome};
use warmlog_store::{Key, Record, Time};

use super::hot::HotKeys;
use super::queues::{QueueMetrics, Series, result_of};
use super::triggers::{Pending, Trigger, Triggers};
use crate::Span;
use crate::spans::{naming, number, system_time};

pub(super) struct Attempts {
    pub(super) series: Series,
    pub(super) hot: HotKeys,
    running: HashMap<Key, Running>,
    pending: Pending,
    /// Whether the last span had a recorder. Without one, triggers are not worth keeping.
    traced: bool,
    /// The queue's count of adds after the last commit.
    adds: u64,
}

struct Running {
    since: Time,
    trace: AttemptSpan,
    /// It ends because it waits for a cache or the hook.
    waits: bool,
}

#[derive(Clone)]
pub struct AttemptSpan {
    context: Context,
    /// Gives the trace id to the lines of any subscriber.
    for_logs: tracing::Span,
}

impl Attempts {
    /// Starts from the restored queue, so that an earlier run's adds are not counted.
    pub(super) fn new(stored: &ControllerState, metrics: &Arc<QueueMetrics>) -> Self {
        Self { adds: stored.queue.adds(), ..Self::of_new(stored, metrics) }
    }

    pub(super) fn of_new(stored: &ControllerState, metrics: &Arc<QueueMetrics>) -> Self {
        Self {
            series: Series::new(&stored.spec.name, metrics),
            hot: HotKeys::default(),
            running: HashMap::new(),
            pending: Pending::default(),
            traced: true,
            adds: 0,
        }
    }

    pub(super) fn ages(&self, now: Time) -> impl Iterator<Item = Duration> {
        self.running.values().map(move |running| now.since(running.since))
    }

    pub(super) fn committed(&mut self, id: ControllerId, commit: &Commit, stored: &ControllerState, cache: &Cache) {
        let ControllerState { spec, queue, .. } = stored;
        let mut may_be_void = false;
        for (stamp, record) in commit.records() {
            match record {
                Record::Triggered { controller, key, cause } if *controller == id && self.traced => {
                    self.pending.add(key, || Trigger::of(stamp, *cause, commit, cache));
                }
                Record::RetryAsked { controller, key } if *controller == id && self.traced => {
                    self.pending.add(key, || Trigger::plain(stamp, Way::AdminRetry));
                }
                Record::Revised { controller, key } if *controller == id && self.traced => {
                    self.pending.add(key, || Trigger::plain(stamp, Way::Revision));
                }
                Record::Removed { feed, object } if spec.primary.contains(feed) => {
                    self.pending.take(&object.envelope.key);
                }
                Record::KeySaved { controller, key, work } if *controller == id && work.live.due.is_none() => {
                    self.pending.take(key);
                }
                Record::Requested { controller, exchange, .. } if *controller == id && !exchange.is_to_hook() => {
                    self.series.requested(exchange)
                }
                Record::AttemptEnded { controller, key, outcome } if *controller == id => {
                    self.ended(&spec.name, key, outcome, stamp.time);
                }
                Record::AttemptWaited { controller, key, .. } if *controller == id => {
                    self.running.entry(key.clone()).and_modify(|running| running.waits = true);
                }
                Record::ControllerAttached { controller, .. } if *controller == id => {
                    self.series.start_at_zero();
                    self.pending.keep_queued(queue);
                }
                Record::ClusterSeen { .. } => may_be_void = true,
                _ => {}
            }
        }
        // Another cluster voids the queue, and no record ends the attempts that ran.
        if may_be_void {
            self.pending.keep_queued(queue);
            self.running.retain(|key, _| queue.get(key).is_some_and(|work| work.running.is_some()));
        }
        let added = queue.adds().saturating_sub(std::mem::replace(&mut self.adds, queue.adds()));
        if added > 0 {
            self.series.added(added);
        }
    }

    pub(super) fn launched(&mut self, attempt: &Attempt, tracer: &BoxedTracer) -> AttemptSpan {
        let key = attempt.key();
        let since = Time::from(attempt.time);
        let name = &attempt.controller.name;
        let (lane, due) = attempt.ticket.due;
        let waited = since.since(due.time);
        let is_removal = attempt.departure.is_some();
        self.series.waited(waited);
        self.hot.count(key, since);

        let span = SpanBuilder::from_name(format!("attempt {name}")).with_start_time(system_time(since));
        let span = Span::under(&Context::new(), span, tracer);
        span.describe(|| {
            naming(key).chain([
                KeyValue::new("warmlog.controller", name.to_string()),
                KeyValue::new("warmlog.resource", attempt.object.feed().resource.to_string()),
                KeyValue::new("warmlog.removal", is_removal),
                KeyValue::new("warmlog.queue.lane", variant_name(lane)),
                KeyValue::new("warmlog.queue.wait_seconds", waited.as_secs_f64()),
                number("warmlog.attempt", attempt.number),
                number("warmlog.position", attempt.position.get()),
            ])
        });
        // The triggers that wait behind a removal are its successor's.
        let triggers = if is_removal { Triggers::default() } else { self.pending.take(key) };
        triggers.show_on(&span, lane, due, is_removal);

        self.traced = span.has_recorder();
        let trace = AttemptSpan::of(span);
        self.running.insert(key.clone(), Running { since, trace: trace.clone(), waits: false });
        trace
    }

    fn ended(&mut self, controller: &str, key: &Key, outcome: &Outcome, now: Time) {
        let running = self.running.remove(key);
        self.series.ended(outcome, running.as_ref().map(|running| now.since(running.since)));
        let Some(Running { trace, waits, .. }) = running else { return };
        if *outcome == Outcome::Abandoned && !waits {
            let label = label(controller, key);
            trace.during(|| {
                warn!("{label}: the attempt was cut off by a stop or a lost lease, and its key is due again")
            });
        }
        let span = Span(trace.context);
        let result = result_of(outcome).unwrap_or("abandoned");
        span.describe(|| [KeyValue::new("warmlog.result", result)]);
        if let (Outcome::Failed { error, .. }, "error") = (outcome, result) {
            span.fail(error.clone());
        }
        span.end(now);
    }
}

impl AttemptSpan {
    fn of(Span(context): Span) -> Self {
        let ids = context.span().span_context().clone();
        if !ids.is_valid() {
            return Self::default();
        }
        Self { for_logs: log_span(ids.trace_id()), context }
    }
}

impl AttemptTrace for AttemptSpan {
    fn around<F: Future + Send>(&self, work: F) -> impl Future<Output = F::Output> + Send {
        work.with_context(self.context.clone()).instrument(self.for_logs.clone())
    }

    fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let _current = self.context.clone().attach();
        self.for_logs.in_scope(work)
    }
}

impl Default for AttemptSpan {
    fn default() -> Self {
        Self { context: Context::new(), for_logs: tracing::Span::none() }
    }
}
