//! Instruments that report to several providers at once.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::metrics::{self, Meter, MeterProvider};
use opentelemetry::{KeyValue, global};

use crate::spans::scope;

/// The program's global meter, and the one behind `/metrics` if there is one.
///
/// An instrument has the same name everywhere: Prometheus's, with its suffixes.
#[derive(Clone)]
pub struct Meters(Vec<Meter>);

/// Takes the value of one series, and its labels.
pub type Observe<'a> = &'a dyn Fn(f64, &[KeyValue]);

pub(crate) struct Counter(Vec<metrics::Counter<u64>>);

pub(crate) struct Histogram(Vec<metrics::Histogram<f64>>);

impl Meters {
    /// Reports to the global provider as it is now, and to `private`.
    pub fn new(private: Option<&dyn MeterProvider>) -> Self {
        let private = private.map(|provider| provider.meter_with_scope(scope()));
        Self(private.into_iter().chain([global::meter_with_scope(scope())]).collect())
    }

    /// A gauge that `read` gives at each collection, for as long as `subject` lives.
    pub fn gauge<T: Send + Sync + 'static>(
        &self,
        name: &'static str,
        help: &'static str,
        subject: &Arc<T>,
        read: impl Fn(&T, Observe<'_>) + Clone + Send + Sync + 'static,
    ) {
        for meter in &self.0 {
            // A provider never lets go of a callback, and must not keep a store open.
            let subject = Arc::downgrade(subject);
            let read = read.clone();
            let gauge = meter.f64_observable_gauge(name).with_description(help).with_unit(unit(name));
            let gauge = gauge.with_callback(move |series| {
                subject.upgrade().inspect(|subject| read(subject, &|value, labels| series.observe(value, labels)));
            });
            gauge.build();
        }
    }

    /// The same for a count that `subject` keeps itself.
    pub fn total<T: Send + Sync + 'static>(
        &self,
        name: &'static str,
        help: &'static str,
        subject: &Arc<T>,
        read: impl Fn(&T, &dyn Fn(u64, &[KeyValue])) + Clone + Send + Sync + 'static,
    ) {
        for meter in &self.0 {
            let subject = Arc::downgrade(subject);
            let read = read.clone();
            let counter = meter.u64_observable_counter(name).with_description(help).with_callback(move |series| {
                subject.upgrade().inspect(|subject| read(subject, &|value, labels| series.observe(value, labels)));
            });
            counter.build();
        }
    }

    pub(crate) fn counter(&self, name: &'static str, help: &'static str) -> Counter {
        Counter(self.0.iter().map(|meter| meter.u64_counter(name).with_description(help).build()).collect())
    }

    pub(crate) fn histogram(&self, name: &'static str, help: &'static str, buckets: &[f64]) -> Histogram {
        let build = |meter: &Meter| {
            let histogram = meter.f64_histogram(name).with_description(help).with_unit(unit(name));
            histogram.with_boundaries(buckets.into()).build()
        };
        Histogram(self.0.iter().map(build).collect())
    }
}

impl Counter {
    /// Adding zero makes a series appear.
    pub(crate) fn add(&self, count: u64, labels: &[KeyValue]) {
        self.0.iter().for_each(|counter| counter.add(count, labels));
    }
}

impl Histogram {
    pub(crate) fn record(&self, time: Duration, labels: &[KeyValue]) {
        self.0.iter().for_each(|histogram| histogram.record(time.as_secs_f64(), labels));
    }
}

fn unit(name: &str) -> &'static str {
    match name.rsplit('_').next() {
        Some("seconds") => "s",
        Some("bytes") => "By",
        _ => "",
    }
}
