//! The command's log, on standard error, as text or JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::{BoxMakeWriter, MakeWriter};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use warmlog_engine::text::printable;
use warmlog_otel::DroppedLines;

use crate::args::LogFormat;

/// A run drops the lines beyond this many that wait for standard error.
const WAITING_LINES: usize = 16_384;
const FLUSH_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Log {
    format: LogFormat,
    /// Set for a run, whose work must not wait for a reader of standard error.
    buffer: Option<(NonBlocking, WorkerGuard)>,
}

impl Log {
    pub fn start(format: LogFormat, is_run: bool) -> Self {
        let buffer = || NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(io::stderr());
        let log = Self { format, buffer: is_run.then(buffer) };
        // Failures of sled and kube reach the log through warmlog's own messages.
        let filter = EnvFilter::try_from_env("WARMLOG_LOG").unwrap_or_else(|_| "off,warmlog=info".into());
        let subscriber =
            tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false).with_writer(log.writer());
        match format {
            LogFormat::Text => subscriber.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => subscriber.event_format(JsonLines).init(),
        }
        log
    }

    pub fn dropped_lines(&self) -> Option<Arc<DroppedLines>> {
        let counter = self.buffer.as_ref()?.0.error_counter();
        Some(Arc::new(Box::new(move || counter.dropped_lines() as u64)))
    }

    /// Says why the command failed, whatever the filter.
    pub fn report_failure(&self, error: &str) {
        let line = match self.format {
            LogFormat::Text => printable(&format!("error: {error}")),
            LogFormat::Json => Fields(Map::from_iter([("message".into(), error.into())]))
                .into_line(Level::ERROR, "warmlog")
                .to_string(),
        };
        let _ = self.writer().make_writer().write_all((line + "\n").as_bytes());
    }

    /// The guard complains on standard output if it cannot flush, and that may be the same blocked pipe.
    pub async fn finish(self) {
        let (flushed, wait) = oneshot::channel::<()>();
        thread::spawn(move || drop((self.buffer, flushed)));
        let _ = tokio::time::timeout(FLUSH_PATIENCE, wait).await;
    }

    fn writer(&self) -> BoxMakeWriter {
        self.buffer
            .as_ref()
            .map_or_else(|| BoxMakeWriter::new(io::stderr), |(lines, _)| BoxMakeWriter::new(lines.clone()))
    }
}

struct JsonLines;

#[derive(Default)]
struct Fields(Map<String, Value>);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLines {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        writeln!(writer, "{}", fields.into_line(*event.metadata().level(), event.metadata().target()))
    }
}

impl Fields {
    fn into_line(mut self, level: Level, target: &str) -> Value {
        self.set("time", format!("{:.6}", jiff::Timestamp::now()));
        self.set("level", level.as_str().to_lowercase());
        self.set("target", target);
        let ids = Context::map_current(|context| context.span().span_context().clone());
        if ids.is_valid() {
            self.set("trace_id", ids.trace_id().to_string());
            self.set("span_id", ids.span_id().to_string());
        }
        self.0.into()
    }

    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }
}
