//! What all spans share.

use std::borrow::Cow;
use std::time::SystemTime;

use jiff::Timestamp;
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use warmlog_store::{Key, Time};

/// A span that ends when it is dropped, at the latest. Without a provider it does nothing.
pub struct Span(pub(crate) Context);

impl Span {
    /// Starts a child of the current span, or a trace if there is none.
    pub fn start(name: impl Into<Cow<'static, str>>, kind: SpanKind) -> Self {
        Self::under(&Context::current(), SpanBuilder::from_name(name).with_kind(kind), &tracer())
    }

    pub(crate) fn under(parent: &Context, span: SpanBuilder, tracer: &BoxedTracer) -> Self {
        Self(parent.with_span(span.start_with_context(tracer, parent)))
    }

    /// Adds attributes, which are not worked out for a span that nobody records.
    pub fn describe<I: IntoIterator<Item = KeyValue>>(&self, attributes: impl FnOnce() -> I) {
        if self.0.span().is_recording() {
            self.0.span().set_attributes(attributes());
        }
    }

    /// Marks it as failed. `why` must quote no sensitive object.
    pub fn fail(&self, why: impl Into<Cow<'static, str>>) {
        self.0.span().set_status(Status::error(why));
    }

    pub fn context(&self) -> &Context {
        &self.0
    }

    /// Whether it is recorded, or was passed over by a sampler that may take the next.
    pub(crate) fn has_recorder(&self) -> bool {
        let span = self.0.span();
        span.is_recording() || (span.span_context().is_valid() && !span.span_context().is_sampled())
    }

    pub(crate) fn end(self, time: Time) {
        self.0.span().end_with_timestamp(system_time(time));
    }
}

/// The W3C `traceparent` header for the span of `context`, if it has one.
pub fn traceparent(context: &Context) -> Option<String> {
    let span = context.span();
    let ids = span.span_context();
    ids.is_valid().then(|| format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), u8::from(ids.is_sampled())))
}

pub(crate) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("warmlog").with_version(env!("CARGO_PKG_VERSION")).build()
}

pub(crate) fn tracer() -> BoxedTracer {
    global::tracer_with_scope(scope())
}

pub(crate) fn system_time(time: Time) -> SystemTime {
    Timestamp::from(time).into()
}

pub(crate) fn number(name: &'static str, value: impl TryInto<i64>) -> KeyValue {
    KeyValue::new(name, value.try_into().unwrap_or(i64::MAX))
}

pub(crate) fn naming(key: &Key) -> impl Iterator<Item = KeyValue> {
    let namespace = key.namespace().map(|namespace| KeyValue::new("warmlog.namespace", namespace.to_owned()));
    namespace.into_iter().chain([KeyValue::new("warmlog.name", key.name().to_owned())])
}
