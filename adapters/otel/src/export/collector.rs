//! The OTLP exporters, on a runtime of their own so that a collector can hold up nothing else.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tracing::{info, warn};
use warmlog_engine::text::{printable, with_causes};

/// An exporter that tells of an outage once.
#[derive(Debug)]
pub(super) struct Collector<E> {
    pub(super) exporter: E,
    pub(super) runtime: &'static Runtime,
    pub(super) what: String,
    pub(super) timeout: Duration,
    pub(super) is_failing: AtomicBool,
    pub(super) cause: Cause,
}

/// Why the last request failed. The HTTP exporter itself says only "network error".
pub(super) type Cause = Arc<Mutex<Option<String>>>;

#[derive(Debug)]
pub(super) struct NotingCause<C>(pub(super) C, pub(super) Cause);

#[async_trait::async_trait]
impl<C: HttpClient> HttpClient for NotingCause<C> {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let result = self.0.send_bytes(request).await;
        *self.1.lock() = result.as_ref().err().map(|error| with_causes(&**error));
        result
    }
}

impl<E> Collector<E> {
    /// The SDK calls this from a thread of its own, which may block.
    fn run(&self, export: impl Future<Output = OTelSdkResult>) -> OTelSdkResult {
        let result = self.runtime.block_on(async { tokio::time::timeout(self.timeout, export).await });
        let result = result.unwrap_or(Err(OTelSdkError::Timeout(self.timeout)));
        match (self.is_failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            (false, Err(error)) => {
                let cause = self.cause.lock().take().unwrap_or_else(|| error.to_string());
                warn!("cannot export {}: {}; continuing without it", self.what, printable(&cause));
            }
            (true, Ok(())) => info!("exporting {} again", self.what),
            _ => {}
        }
        result
    }
}

impl<E: SpanExporter> SpanExporter for Collector<E> {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        self.run(self.exporter.export(spans))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Collector<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.run(self.exporter.export(metrics))
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.exporter.temporality()
    }
}
