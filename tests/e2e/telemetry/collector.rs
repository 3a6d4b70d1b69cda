//! An OTLP receiver on loopback, and ways to read what it got.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub struct Collector {
    pub url: String,
    received: Arc<Mutex<Vec<Request<Bytes>>>>,
    _server: JoinSet<()>,
}

impl Collector {
    /// `protocol` is a value of `OTEL_EXPORTER_OTLP_PROTOCOL`.
    pub async fn start(protocol: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let is_grpc = protocol == "grpc";
        let received = Arc::<Mutex<Vec<_>>>::default();
        let mut _server = JoinSet::new();
        let kept = received.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let kept = kept.clone();
            async move {
                let (head, body) = request.into_parts();
                let mut body = body.collect().await.unwrap().to_bytes();
                if is_grpc {
                    assert_eq!(head.headers["content-type"], "application/grpc");
                    assert_eq!(body.split_to(5)[..], (body.len() as u64).to_be_bytes()[3..]);
                }
                kept.lock().unwrap().push(Request::from_parts(head, body));
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                let reply = Full::new(Bytes::from_static(if is_grpc { &[0; 5] } else { &[] }));
                Ok::<_, Infallible>(Response::new(reply.with_trailers(async move { is_grpc.then_some(Ok(trailers)) })))
            }
        });
        _server.spawn(async move {
            loop {
                let socket = TokioIo::new(listener.accept().await.unwrap().0);
                if is_grpc {
                    tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service.clone()));
                } else {
                    tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
                }
            }
        });
        Self { url, received, _server }
    }

    /// The same behind TLS, with a certificate of its own that is written to `certificate`.
    pub async fn start_with_tls(protocol: &str, certificate: &Path) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        std::fs::write(certificate, issued.cert.pem()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(warmlog_http::tls_provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![issued.cert.into()], issued.signing_key.into()).unwrap();
        config.alpn_protocols = vec![if protocol == "grpc" { "h2" } else { "http/1.1" }.into()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut collector = Self::start(protocol).await;
        let plain = collector.url.replace("http://", "");
        collector.url = format!("https://{}", listener.local_addr().unwrap());
        collector._server.spawn(async move {
            loop {
                let Ok(mut client) = acceptor.accept(listener.accept().await.unwrap().0).await else { continue };
                let mut server = TcpStream::connect(&plain).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
        });
        collector
    }

    fn decoded<M: Message + Default>(&self, paths: [&str; 2]) -> Vec<M> {
        let received = self.received.lock().unwrap();
        let wanted = received.iter().filter(|request| paths.contains(&request.uri().path()));
        wanted.map(|request| M::decode(request.body().clone()).unwrap()).collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        let paths = ["/v1/traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"];
        let resources = self.decoded::<ExportTraceServiceRequest>(paths).into_iter().flat_map(|all| all.resource_spans);
        resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    /// Each export, oldest first.
    pub fn metrics(&self) -> Vec<ResourceMetrics> {
        let paths = ["/v1/metrics", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"];
        self.decoded::<ExportMetricsServiceRequest>(paths).into_iter().flat_map(|all| all.resource_metrics).collect()
    }

    /// The latest value of a counter or a gauge.
    pub fn value(&self, name: &str, labels: &Value) -> Option<f64> {
        let metrics = self.metrics().into_iter().flat_map(|all| all.scope_metrics).flat_map(|scope| scope.metrics);
        let mut points = metrics.filter(|metric| metric.name == name).flat_map(|metric| match metric.data {
            Some(metric::Data::Sum(sum)) => sum.data_points,
            Some(metric::Data::Gauge(gauge)) => gauge.data_points,
            _ => Vec::new(),
        });
        Some(match points.rfind(|point| attributes(&point.attributes) == *labels)?.value? {
            number_data_point::Value::AsDouble(value) => value,
            number_data_point::Value::AsInt(value) => value as f64,
        })
    }

    /// The headers and the bytes of every request.
    pub fn everything(&self) -> String {
        let text =
            |request: &Request<Bytes>| format!("{:?}{}", request.headers(), String::from_utf8_lossy(request.body()));
        self.received.lock().unwrap().iter().map(text).collect()
    }
}

/// As a JSON object, without the prefix `warmlog.`.
pub fn attributes(pairs: &[KeyValue]) -> Value {
    let entry = |pair: &KeyValue| {
        let value = match pair.value.clone().unwrap().value.unwrap() {
            any_value::Value::StringValue(text) => json!(text),
            any_value::Value::BoolValue(flag) => json!(flag),
            any_value::Value::IntValue(number) => json!(number),
            any_value::Value::DoubleValue(number) => json!(number),
            other => panic!("unexpected {other:?}"),
        };
        (pair.key.trim_start_matches("warmlog.").to_owned(), value)
    };
    pairs.iter().map(entry).collect()
}

/// Some attributes of a span, by names that are split at spaces.
pub fn pick(span: &Span, names: &str) -> Value {
    let all = attributes(&span.attributes);
    names.split(' ').map(|name| all[name].clone()).collect()
}

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What its status says, if it failed.
pub fn error(span: &Span) -> Option<&str> {
    span.status.as_ref().filter(|status| status.code == 2).map(|status| status.message.as_str())
}

#[track_caller]
pub fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    let names = || Vec::from_iter(spans.iter().map(|span| &span.name));
    spans.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no {name:?} in {:?}", names()))
}

pub fn is_child(child: &Span, parent: &Span) -> bool {
    child.trace_id == parent.trace_id && child.parent_span_id == parent.span_id
}
