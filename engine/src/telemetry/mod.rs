//! Spans and metrics, through the OpenTelemetry API alone. `docs/telemetry.md` lists them.
//!
//! Spans and counters follow the records of each commit, so they tell only what the log tells, and
//! nothing that it withholds. Gauges read the published state when someone collects them.

mod attempts;
mod feeds;
mod gauges;
mod hot;
mod meters;
mod queues;
mod spans;
mod triggers;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use opentelemetry::global::BoxedTracer;
use warmlog_store::record::ControllerId;
use warmlog_store::{Record, Store};

pub(crate) use attempts::AttemptTrace;
use attempts::Attempts;
use feeds::Feeds;
use gauges::Gauged;
use meters::{Counter, Histogram};
pub use meters::{Meters, Observe};
use queues::QueueMetrics;
pub use spans::{Span, traceparent};

use crate::controller::Attempt;
use crate::driver::{Commit, Handle};
use crate::{State, View};

const COMMIT_BUCKETS: &[f64] = &[0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

/// Watches one engine, from its thread.
pub(crate) struct Observer {
    tracer: BoxedTracer,
    queue_metrics: Arc<QueueMetrics>,
    records: Counter,
    commit_time: Histogram,
    /// The gauges last as long as this does.
    gauged: Arc<Gauged>,
}

/// What is known of the run and is not in its state.
struct Tracked {
    controllers: BTreeMap<ControllerId, Attempts>,
    feeds: Feeds,
}

impl Observer {
    /// `restored` is the state before this run's first record.
    pub(crate) fn new(meters: &Meters, restored: &State, handle: Handle, store: Store) -> Self {
        let queue_metrics = Arc::new(QueueMetrics::new(meters));
        let controllers = restored.controllers.iter().map(|(id, stored)| (*id, Attempts::new(stored, &queue_metrics)));
        let tracked = Mutex::new(Tracked { controllers: controllers.collect(), feeds: Feeds::new(meters) });
        let gauged = Arc::new(Gauged { handle, store, tracked });
        gauges::register(meters, &gauged);
        Self {
            tracer: spans::tracer(),
            queue_metrics,
            records: meters.counter("warmlog_records_total", "Records committed to the log."),
            commit_time: meters.histogram(
                "warmlog_commit_duration_seconds",
                "The time that a commit took to reach the operating system.",
                COMMIT_BUCKETS,
            ),
            gauged,
        }
    }

    /// Takes in a commit, which may be empty, and the state after it.
    pub(crate) fn committed(&self, commit: &Commit, took: Duration, view: &View) {
        let Tracked { controllers, feeds } = &mut *self.gauged.tracked();
        feeds.committed(commit, view, &self.tracer);
        if commit.records.is_empty() {
            return;
        }
        self.records.add(commit.records.len() as u64, &[]);
        self.commit_time.record(took, &[]);
        for (_, record) in commit.records() {
            if let Record::ControllerDropped { controller } = record {
                controllers.remove(controller);
            }
        }
        for (id, stored) in &view.state.controllers {
            let attempts = controllers.entry(*id).or_insert_with(|| Attempts::of_new(stored, &self.queue_metrics));
            attempts.committed(*id, commit, stored, &view.state.cache);
        }
    }

    /// Opens the span of an attempt whose start was in the last commit.
    pub(crate) fn launched(&self, attempt: &Attempt) -> AttemptTrace {
        let mut tracked = self.gauged.tracked();
        let attempts = tracked.controllers.get_mut(&attempt.ticket.controller);
        attempts.map(|attempts| attempts.launched(attempt, &self.tracer)).unwrap_or_default()
    }
}

impl Gauged {
    fn tracked(&self) -> MutexGuard<'_, Tracked> {
        self.tracked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
