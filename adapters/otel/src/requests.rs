//! Spans for the requests of an attempt. They hold no body, query or error text, which could quote a Secret.

use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use warmlog_engine::controller::{Secrets, Sent};

use crate::spans::{Span, traceparent};

pub struct RequestSpan(Span);

impl RequestSpan {
    /// Starts a child of the current span, if there is one, and names it in `headers`.
    pub fn start(sent: &Sent, secrets: &Secrets, server: &Uri, headers: &mut HeaderMap) -> Option<Self> {
        if !Context::map_current(|context| context.span().span_context().is_valid()) {
            return None;
        }
        let method = &sent.method;
        let target = sent.target();
        let name = target.as_ref().map_or(method.clone(), |target| match target.subresource {
            Some(subresource) => format!("{method} {}/{subresource}", target.plural),
            None => format!("{method} {}", target.plural),
        });
        let span = Span::start(name, SpanKind::Client);
        span.describe(|| {
            // What follows a proxy's path is the workload's, and can carry anything.
            let path = match sent.path().rmatch_indices("/proxy/").last() {
                Some((at, _)) if target.is_some_and(|target| target.subresource == Some("proxy")) => {
                    &sent.path()[..at + "/proxy".len()]
                }
                _ => sent.path(),
            };
            [
                KeyValue::new("http.request.method", method.clone()),
                KeyValue::new("server.address", server.host().unwrap_or_default().to_owned()),
                KeyValue::new("url.path", secrets.mask(path)),
            ]
        });
        pass_on(span.context(), headers);
        Some(Self(span))
    }

    /// `status` is `None` if no answer came.
    pub fn end(self, status: Option<StatusCode>) {
        let Some(status) = status else { return self.0.fail("no answer came") };
        self.0.describe(|| [KeyValue::new("http.response.status_code", i64::from(status.as_u16()))]);
        if status.is_client_error() || status.is_server_error() {
            self.0.fail(status.to_string());
        }
    }
}

pub fn pass_on(context: &Context, headers: &mut HeaderMap) {
    if let Some(value) = traceparent(context).and_then(|value| HeaderValue::try_from(value).ok()) {
        headers.insert("traceparent", value);
    }
}
