//! The spans and metrics of a running engine.
//!
//! Spans and counters follow the records of each commit, so they tell only what the log tells, and
//! nothing that it withholds. Gauges read the published state when someone collects them.

mod attempts;
mod feeds;
mod gauges;
mod hot;
mod queues;
mod triggers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::global::BoxedTracer;
use parking_lot::Mutex;
use warmlog_engine::controller::Attempt;
use warmlog_engine::driver::{Commit, Handle, Observer};
use warmlog_engine::{State, View};
use warmlog_store::Record;
use warmlog_store::record::ControllerId;

use crate::meters::{Counter, Histogram, Meters};
use crate::spans;
use attempts::{AttemptSpan, Attempts};
use feeds::Feeds;
use gauges::GaugeSource;
use queues::QueueMetrics;

const COMMIT_BUCKETS: &[f64] = &[0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

/// Watches one engine, from its thread.
pub struct Telemetry {
    tracer: BoxedTracer,
    queue_metrics: Arc<QueueMetrics>,
    records: Counter,
    commit_time: Histogram,
    /// The gauges last as long as this does.
    source: Arc<GaugeSource>,
}

struct Tracked {
    controllers: BTreeMap<ControllerId, Attempts>,
    feeds: Feeds,
}

impl Telemetry {
    /// `restored` is the state before this run's first record.
    pub fn new(meters: &Meters, restored: &State, handle: Handle) -> Self {
        let queue_metrics = Arc::new(QueueMetrics::new(meters));
        let controllers = restored.controllers.iter().map(|(id, stored)| (*id, Attempts::new(stored, &queue_metrics)));
        let tracked = Mutex::new(Tracked { controllers: controllers.collect(), feeds: Feeds::new(meters) });
        let source = Arc::new(GaugeSource { handle, tracked });
        gauges::register(meters, &source);
        Self {
            tracer: spans::tracer(),
            queue_metrics,
            records: meters.counter("warmlog_records_total", "Records committed to the log."),
            commit_time: meters.histogram(
                "warmlog_commit_duration_seconds",
                "The time that a commit took to reach the operating system.",
                COMMIT_BUCKETS,
            ),
            source,
        }
    }
}

impl Observer for Telemetry {
    type Trace = AttemptSpan;

    fn committed(&self, commit: &Commit, took: Duration, view: &View) {
        let Tracked { controllers, feeds } = &mut *self.source.tracked.lock();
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

    fn launched(&self, attempt: &Attempt) -> AttemptSpan {
        let mut tracked = self.source.tracked.lock();
        let attempts = tracked.controllers.get_mut(&attempt.ticket.controller);
        attempts.map(|attempts| attempts.launched(attempt, &self.tracer)).unwrap_or_default()
    }
}
