//! The command's providers. The library never installs any.

mod collector;
mod ids;
mod settings;

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use opentelemetry::{KeyValue, global};
use opentelemetry_http::HttpError;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig};
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime;
use tracing::{info, warn};
use warmlog_engine::text::with_causes;
use warmlog_http::client::{connector, is_https};

use collector::{Cause, Collector, NotingCause};
use ids::IdsOnly;
use settings::{Destination, Signal, variable};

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
        let spans = collector(Signal::Traces, |to, cause| match to.protocol {
            Protocol::Grpc => Ok(over_grpc(SpanExporter::builder().with_tonic(), to)?.build()?),
            _ => Ok(over_http(SpanExporter::builder().with_http(), to, cause)?.build()?),
        });
        let traces = spans
            .map(|spans| SdkTracerProvider::builder().with_batch_exporter(spans).with_resource(resource()).build());
        match &traces {
            Some(traces) => global::set_tracer_provider(traces.clone()),
            None => global::set_tracer_provider(IdsOnly),
        }

        let metrics = collector(Signal::Metrics, |to, cause| match to.protocol {
            Protocol::Grpc => Ok(over_grpc(MetricExporter::builder().with_tonic(), to)?.build()?),
            _ => Ok(over_http(MetricExporter::builder().with_http(), to, cause)?.build()?),
        });
        let metrics = metrics.map(|metrics| {
            SdkMeterProvider::builder().with_periodic_exporter(metrics).with_resource(resource()).build()
        });
        metrics.iter().cloned().for_each(global::set_meter_provider);
        Self { traces, metrics }
    }

    pub fn finish(self) {
        let Self { traces, metrics } = self;
        if traces.is_none() && metrics.is_none() {
            return;
        }
        let (done, all_done) = mpsc::sync_channel(2);
        let deadline = Instant::now() + LAST_EXPORT;
        // On threads, because a meter provider heeds no timeout. A failed export is already logged.
        let also_done = done.clone();
        let _ = thread::Builder::new().spawn(move || done.send(traces.map(|traces| traces.shutdown())));
        let _ = thread::Builder::new().spawn(move || also_done.send(metrics.map(|metrics| metrics.shutdown())));
        while all_done.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

fn collector<E>(
    signal: Signal,
    build: impl FnOnce(&Destination, Cause) -> Result<E, HttpError>,
) -> Option<Collector<E>> {
    let configure = || -> Result<_, HttpError> {
        let Some(destination) = signal.destination(variable)? else { return Ok(None) };
        // It is never dropped, because the exit does not wait for an export that hangs.
        let runtime =
            &*Box::leak(Box::new(runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?));
        let _entered = runtime.enter();
        let cause = Cause::default();
        let exporter = build(&destination, cause.clone())?;
        let what = format!("{} to {}", signal.name(), destination.url.authority().map_or("", |host| host.as_str()));
        info!("exporting {what}");
        Ok(Some(Collector { exporter, runtime, what, timeout: destination.timeout, is_failing: false.into(), cause }))
    };
    configure().inspect_err(|error| warn!("not exporting {}: {}", signal.name(), with_causes(&**error))).ok()?
}

fn over_http<B: WithExportConfig + WithHttpConfig>(builder: B, to: &Destination, cause: Cause) -> Result<B, HttpError> {
    let connector = connector(&to.url, authorities(to)?.as_deref(), to.timeout)?;
    Ok(addressed(builder, to).with_http_client(NotingCause(HyperClient::new(connector, to.timeout, None), cause)))
}

fn over_grpc<B: WithExportConfig + WithTonicConfig>(builder: B, to: &Destination) -> Result<B, HttpError> {
    let builder = addressed(builder, to);
    // The exporter's own timeout leaves out the handshake, which would then block every later export.
    let tls = ClientTlsConfig::new().timeout(to.timeout);
    Ok(match authorities(to)? {
        Some(pem) => builder.with_tls_config(tls.ca_certificate(Certificate::from_pem(pem))),
        None if is_https(&to.url) => builder.with_tls_config(tls.with_native_roots()),
        None => builder,
    })
}

fn addressed<B: WithExportConfig>(builder: B, to: &Destination) -> B {
    builder.with_protocol(to.protocol).with_endpoint(to.url.to_string()).with_timeout(to.timeout)
}

fn authorities(to: &Destination) -> Result<Option<Vec<u8>>, String> {
    let path = to.certificate.as_ref().filter(|_| is_https(&to.url));
    path.map(|path| fs::read(path).map_err(|error| format!("cannot read the certificate {path}: {error}"))).transpose()
}

/// The variables go before warmlog's own name and version.
fn resource() -> Resource {
    let given = EnvResourceDetector::new().detect();
    let own = [("service.name", "warmlog"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let own = own.into_iter().filter(|(key, _)| given.get(&(*key).into()).is_none());
    let named = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder().with_attributes(own.map(|(key, value)| KeyValue::new(key, value)).chain(named)).build()
}
