//! Carrying an encoded OTLP request to a collector, over HTTP or gRPC.
//!
//! It runs on the SDK's own threads and shares no runtime with the run, so a collector can hold up nothing else.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::{BufMut, Bytes};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use rustls::{ClientConfig, RootCertStore};
use tracing::{info, warn};
use warmlog_engine::text::{span, with_causes};

use super::settings::{Destination, Protocol, Signal};

const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Collector {
    signal: Signal,
    destination: Destination,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// An outage is told of once.
    failing: AtomicBool,
}

impl Collector {
    pub(super) fn new(signal: Signal, destination: Destination) -> Result<Self, HttpError> {
        let tls = ClientConfig::builder_with_provider(crate::tls_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?;
        // An image with no certificate authorities can still reach a plain collector.
        let tls = match destination.url.scheme_str() {
            Some("https") => tls.with_native_roots()?,
            _ => tls.with_root_certificates(RootCertStore::empty()),
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth()).https_or_http();
        let is_grpc = destination.protocol == Protocol::Grpc;
        let connector = if is_grpc { connector.enable_http2().build() } else { connector.enable_http1().build() };
        // No runtime outlasts a request, so no connection can.
        let client =
            Client::builder(TokioExecutor::new()).http2_only(is_grpc).pool_max_idle_per_host(0).build(connector);
        Ok(Self { signal, destination, client, failing: AtomicBool::new(false) })
    }

    fn send_in_time(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (runtime, timeout) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, self.destination.timeout);
        let answer = runtime.block_on(async { tokio::time::timeout(timeout, self.send(request)).await });
        // A lookup of the collector's name may still be under way.
        runtime.shutdown_background();
        answer.map_err(|_| format!("no answer came in {}", span(timeout)))?
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let is_grpc = self.destination.protocol == Protocol::Grpc;
        let request = if is_grpc { as_grpc(request)? } else { request };
        let (mut head, body) = self.client.request(request.map(Full::new)).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?;
        if !is_grpc {
            return Ok(Response::from_parts(head, body.to_bytes()));
        }
        if head.status.is_success() {
            head.status = http_status(body.trailers().unwrap_or(&head.headers));
        }
        Ok(Response::from_parts(head, Bytes::new()))
    }

    fn report(&self, problem: Option<String>) {
        let (signal, host) = (self.signal.name(), self.destination.url.authority().map_or("", |host| host.as_str()));
        match (self.failing.swap(problem.is_some(), Ordering::Relaxed), problem) {
            (false, Some(problem)) => warn!("cannot export {signal} to {host}: {problem}; going on without"),
            (true, None) => info!("exporting {signal} to {host} again"),
            _ => {}
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.send_in_time(request);
        self.report(match &answer {
            Ok(answer) => (!answer.status().is_success()).then(|| format!("it answered {}", answer.status())),
            Err(error) => Some(with_causes(&**error)),
        });
        answer
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collector({})", self.signal.name())
    }
}

/// A unary call is the same message, behind a compression flag and its length.
fn as_grpc(request: Request<Bytes>) -> Result<Request<Bytes>, HttpError> {
    let (mut head, message) = request.into_parts();
    let encoding = head.headers.remove(CONTENT_ENCODING);
    let mut frame = vec![u8::from(encoding.is_some())];
    frame.put_u32(message.len().try_into()?);
    frame.put(message);
    encoding.map(|encoding| head.headers.insert("grpc-encoding", encoding));
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head.headers.insert(TE, HeaderValue::from_static("trailers"));
    Ok(Request::from_parts(head, frame.into()))
}

/// The exporter decides by the HTTP status whether to try again.
fn http_status(trailers: &HeaderMap) -> StatusCode {
    match trailers.get("grpc-status").and_then(|status| status.to_str().ok()) {
        Some("0") => StatusCode::OK,
        Some("3") => StatusCode::BAD_REQUEST,
        Some("7") => StatusCode::FORBIDDEN,
        Some("8") => StatusCode::TOO_MANY_REQUESTS,
        Some("12") => StatusCode::NOT_IMPLEMENTED,
        Some("16") => StatusCode::UNAUTHORIZED,
        Some("1" | "4" | "10" | "11" | "14" | "15") => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
