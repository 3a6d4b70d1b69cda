//! The counters and histograms of queues and attempts. Names, labels and buckets are controller-runtime's.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use warmlog_engine::controller::Failure;
use warmlog_store::record::{Exchange, Outcome};

use crate::meters::{Counter, Histogram, Meters};

const QUEUE_BUCKETS: &[f64] = &[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1000.0];
const RECONCILE_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0,
];

pub(super) struct QueueMetrics {
    adds: Counter,
    retries: Counter,
    queue_time: Histogram,
    work_time: Histogram,
    reconciles: Counter,
    errors: Counter,
    terminal_errors: Counter,
    panics: Counter,
    reconcile_time: Histogram,
    timeouts: Counter,
    requests: Counter,
}

pub(super) struct Series {
    metrics: Arc<QueueMetrics>,
    /// `controller`, and then `name`.
    labels: [KeyValue; 2],
}

impl QueueMetrics {
    pub(super) fn new(meters: &Meters) -> Self {
        let attempt_time = "The time from an attempt's start to its end.";
        Self {
            adds: meters
                .counter("workqueue_adds_total", "Times that a key became due. Triggers that merge count once."),
            retries: meters.counter("workqueue_retries_total", "Retry and requeue timers that were set."),
            queue_time: meters.histogram(
                "workqueue_queue_duration_seconds",
                "The time from a key's becoming due to its attempt.",
                QUEUE_BUCKETS,
            ),
            work_time: meters.histogram("workqueue_work_duration_seconds", attempt_time, QUEUE_BUCKETS),
            reconciles: meters.counter("controller_runtime_reconcile_total", "Attempts that ended, by result."),
            errors: meters.counter("controller_runtime_reconcile_errors_total", "Attempts that ended in an error."),
            terminal_errors: meters
                .counter("controller_runtime_terminal_reconcile_errors_total", "Errors that are not retried."),
            panics: meters.counter("controller_runtime_reconcile_panics_total", "Attempts that panicked."),
            reconcile_time: meters.histogram(
                "controller_runtime_reconcile_time_seconds",
                attempt_time,
                RECONCILE_BUCKETS,
            ),
            timeouts: meters
                .counter("controller_runtime_reconcile_timeouts_total", "Attempts that outlasted their timeout."),
            requests: meters.counter("warmlog_attempt_requests_total", "Requests of attempts to the API server."),
        }
    }
}

impl Series {
    pub(super) fn new(name: &str, metrics: &Arc<QueueMetrics>) -> Self {
        let name = Arc::<str>::from(name);
        Self { metrics: metrics.clone(), labels: ["controller", "name"].map(|key| KeyValue::new(key, name.clone())) }
    }

    pub(super) fn of_queue(&self) -> &[KeyValue] {
        &self.labels
    }

    pub(super) fn of_controller(&self) -> &[KeyValue] {
        &self.labels[..1]
    }

    /// A rate needs a sample from before the first event.
    pub(super) fn start_at_zero(&self) {
        let QueueMetrics { adds, retries, errors, terminal_errors, panics, timeouts, .. } = &*self.metrics;
        [adds, retries].iter().for_each(|counter| counter.add(0, self.of_queue()));
        [errors, terminal_errors, panics, timeouts].iter().for_each(|counter| counter.add(0, self.of_controller()));
        ["success", "error", "requeue", "requeue_after"].into_iter().for_each(|result| self.count_result(0, result));
    }

    pub(super) fn added(&self, keys: u64) {
        self.metrics.adds.add(keys, self.of_queue());
    }

    pub(super) fn waited(&self, time: Duration) {
        self.metrics.queue_time.record(time, self.of_queue());
    }

    pub(super) fn requested(&self, Exchange { method, status, .. }: &Exchange) {
        let code = status.map_or_else(|| "none".into(), |status| status.to_string());
        let labels = [KeyValue::new("code", code), self.labels[0].clone(), KeyValue::new("method", method.to_string())];
        self.metrics.requests.add(1, &labels);
    }

    /// `took` is `None` for an attempt that an earlier process began.
    pub(super) fn ended(&self, outcome: &Outcome, took: Option<Duration>) {
        let (metrics, Some(result)) = (&self.metrics, result_of(outcome)) else { return };
        self.count_result(1, result);
        if let Some(took) = took {
            metrics.work_time.record(took, self.of_queue());
            metrics.reconcile_time.record(took, self.of_controller());
        }
        let count_if = |counter: &Counter, holds: bool| {
            if holds {
                counter.add(1, self.of_controller());
            }
        };
        count_if(&metrics.errors, result == "error");
        if let Outcome::Failed { error, retry_at } = outcome {
            count_if(&metrics.terminal_errors, retry_at.is_none());
            count_if(&metrics.panics, error.starts_with(Failure::PANICKED));
            count_if(&metrics.timeouts, error.starts_with(Failure::TIMED_OUT));
        }
        if !matches!(outcome, Outcome::Succeeded { requeue_at: None } | Outcome::Failed { retry_at: None, .. }) {
            metrics.retries.add(1, self.of_queue());
        }
    }

    fn count_result(&self, count: u64, result: &'static str) {
        self.metrics.reconciles.add(count, &[self.labels[0].clone(), KeyValue::new("result", result)]);
    }
}

/// An abandoned attempt has no result.
pub(super) fn result_of(outcome: &Outcome) -> Option<&'static str> {
    Some(match outcome {
        Outcome::Succeeded { requeue_at: None } => "success",
        Outcome::Succeeded { requeue_at: Some(_) } => "requeue_after",
        Outcome::Failed { error, .. } if error == Failure::BACKED_OFF => "requeue",
        Outcome::Failed { .. } | Outcome::Crashed { .. } => "error",
        Outcome::Abandoned => return None,
    })
}
