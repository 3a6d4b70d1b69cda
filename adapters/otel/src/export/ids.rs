//! The tracer for a run with no exporter. Its spans record nothing, and have ids that tie log lines to a hook's.
//!
//! The SDK's tracer would either record spans for nobody, or mark them as not sampled, which tells a hook to drop its own.

use std::borrow::Cow;
use std::time::SystemTime;

use opentelemetry::trace::{
    Span, SpanBuilder, SpanContext, Status, TraceContextExt, TraceFlags, TraceState, Tracer, TracerProvider,
};
use opentelemetry::{Context, InstrumentationScope, KeyValue};

pub(super) struct IdsOnly;

pub(super) struct Ids(SpanContext);

impl TracerProvider for IdsOnly {
    type Tracer = Self;

    fn tracer_with_scope(&self, _: InstrumentationScope) -> Self {
        Self
    }
}

impl Tracer for IdsOnly {
    type Span = Ids;

    fn build_with_context(&self, _: SpanBuilder, parent: &Context) -> Ids {
        let parent = parent.span();
        let parent = parent.span_context();
        let trace = if parent.is_valid() { parent.trace_id() } else { fastrand::u128(1..).into() };
        Ids(SpanContext::new(trace, fastrand::u64(1..).into(), TraceFlags::SAMPLED, false, TraceState::NONE))
    }
}

impl Span for Ids {
    fn span_context(&self) -> &SpanContext {
        &self.0
    }

    fn is_recording(&self) -> bool {
        false
    }

    fn add_event_with_timestamp<T: Into<Cow<'static, str>>>(&mut self, _: T, _: SystemTime, _: Vec<KeyValue>) {}
    fn set_attribute(&mut self, _: KeyValue) {}
    fn set_status(&mut self, _: Status) {}
    fn update_name<T: Into<Cow<'static, str>>>(&mut self, _: T) {}
    fn add_link(&mut self, _: SpanContext, _: Vec<KeyValue>) {}
    fn end_with_timestamp(&mut self, _: SystemTime) {}
}
