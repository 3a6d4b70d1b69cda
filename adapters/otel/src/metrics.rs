//! The meters of one run, and the gauges that it has before its engine starts.

use std::sync::{Arc, OnceLock};

use opentelemetry::KeyValue;
use tokio::sync::watch;
use warmlog_engine::driver::Handle;

use crate::Meters;

#[cfg(feature = "prometheus")]
use crate::prometheus::Prometheus;

pub type DroppedLines = Box<dyn Fn() -> u64 + Send + Sync>;

/// Its gauges end when it is dropped.
pub struct Metrics {
    pub meters: Meters,
    #[cfg(feature = "prometheus")]
    pub prometheus: Prometheus,
    run: Arc<OnceLock<Run>>,
    /// A meter does not keep its subject alive.
    _dropped_log_lines: Option<Arc<DroppedLines>>,
}

/// The most attempts at once, by the controller's name. An unnamed one takes its kind's once that is served.
pub type Workers = Vec<(String, usize)>;

struct Run {
    handle: Handle,
    workers: watch::Receiver<Workers>,
    lease: Option<String>,
}

impl Metrics {
    pub fn new(dropped_log_lines: Option<Arc<DroppedLines>>) -> Self {
        #[cfg(feature = "prometheus")]
        let prometheus = Prometheus::new();
        #[cfg(feature = "prometheus")]
        let meters = Meters::new(Some(prometheus.provider()));
        #[cfg(not(feature = "prometheus"))]
        let meters = Meters::new(None);

        let run = Arc::new(OnceLock::<Run>::new());
        meters.gauge("warmlog_build_info", "Always 1. The label has the release.", &run, |_, observe| {
            observe(1.0, &[KeyValue::new("version", env!("CARGO_PKG_VERSION"))]);
        });
        meters.gauge("warmlog_ready", "Whether every configured feed has caught up.", &run, |run, observe| {
            observe(run.get().is_some_and(|run| run.handle.is_ready()).into(), &[]);
        });
        let help = "The most attempts that may run at once.";
        meters.gauge("controller_runtime_max_concurrent_reconciles", help, &run, |run, observe| {
            for (name, workers) in run.get().iter().flat_map(|run| run.workers.borrow().clone()) {
                observe(workers as f64, &[KeyValue::new("controller", name)]);
            }
        });
        meters.gauge("leader_election_master_status", "Whether this process holds the lease.", &run, |run, observe| {
            if let Some(Run { handle, lease: Some(name), .. }) = run.get() {
                observe(handle.view().is_leading().into(), &[KeyValue::new("name", name.clone())]);
            }
        });
        if let Some(count) = &dropped_log_lines {
            let help = "Log lines that were dropped because standard error did not take them.";
            meters.total("warmlog_log_lines_dropped_total", help, count, |count, observe| observe(count(), &[]));
        }
        Self {
            meters,
            _dropped_log_lines: dropped_log_lines,
            #[cfg(feature = "prometheus")]
            prometheus,
            run,
        }
    }

    pub fn attach(&self, handle: Handle, workers: watch::Receiver<Workers>, lease: Option<String>) {
        let _ = self.run.set(Run { handle, workers, lease });
    }
}
