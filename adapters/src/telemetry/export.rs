//! The command's providers. The library never installs any.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use opentelemetry::{KeyValue, global};
use opentelemetry_http::HttpError;
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{info, warn};
use warmlog_engine::text::with_causes;

use super::collector::Collector;
use super::ids::IdsOnly;
use super::settings::{Signal, variable};

/// How long a collector can delay the exit.
const LAST_EXPORT: Duration = Duration::from_secs(2);

/// The global providers, as the `OTEL_*` variables ask for them.
#[derive(Default)]
pub struct Export {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Export {
    /// A setting that cannot be used turns its signal off, with a warning: telemetry never stops a controller.
    pub fn install() -> Self {
        if variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled.eq_ignore_ascii_case("true")) {
            return Self::default();
        }
        let traces = exporter(Signal::Traces, SpanExporter::builder().with_http(), |builder| builder.build())
            .map(|spans| SdkTracerProvider::builder().with_batch_exporter(spans).with_resource(resource()).build());
        match &traces {
            Some(traces) => global::set_tracer_provider(traces.clone()),
            None => global::set_tracer_provider(IdsOnly),
        }

        let metrics = exporter(Signal::Metrics, MetricExporter::builder().with_http(), |builder| builder.build())
            .map(|metrics| {
                SdkMeterProvider::builder().with_periodic_exporter(metrics).with_resource(resource()).build()
            })
            .inspect(|metrics| global::set_meter_provider(metrics.clone()));
        Self { traces, metrics }
    }

    /// Sends what is left, and blocks for a short time at most.
    pub fn finish(self) {
        let Self { traces, metrics } = self;
        if traces.is_none() && metrics.is_none() {
            return;
        }
        let ((done, all_done), deadline) = (mpsc::sync_channel(2), Instant::now() + LAST_EXPORT);
        // On threads, because a meter provider heeds no timeout. A failed export has been told of already.
        let also_done = done.clone();
        let _ = thread::Builder::new().spawn(move || done.send(traces.map(|traces| traces.shutdown())));
        let _ = thread::Builder::new().spawn(move || also_done.send(metrics.map(|metrics| metrics.shutdown())));
        while all_done.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

fn exporter<B: WithExportConfig + WithHttpConfig, E>(
    signal: Signal,
    builder: B,
    build: impl FnOnce(B) -> Result<E, opentelemetry_otlp::ExporterBuildError>,
) -> Option<E> {
    let configure = || -> Result<_, HttpError> {
        let Some(destination) = signal.destination(variable)? else { return Ok(None) };
        let (url, timeout) = (destination.url.clone(), destination.timeout);
        let builder = builder.with_protocol(Protocol::HttpBinary).with_endpoint(url.to_string()).with_timeout(timeout);
        let exporter = build(builder.with_http_client(Collector::new(signal, destination)?))?;
        info!("exporting {} to {}", signal.name(), url.authority().map_or("", |host| host.as_str()));
        Ok(Some(exporter))
    };
    configure().inspect_err(|error| warn!("not exporting {}: {}", signal.name(), with_causes(&**error))).ok()?
}

/// The variables go before warmlog's own name and version.
fn resource() -> Resource {
    let given = EnvResourceDetector::new().detect();
    let own = [("service.name", "warmlog"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let own = own.into_iter().filter(|(key, _)| given.get(&(*key).into()).is_none());
    let named = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder().with_attributes(own.map(|(key, value)| KeyValue::new(key, value)).chain(named)).build()
}
