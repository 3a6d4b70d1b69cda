//! The command's log, on standard error, as text or JSON.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::args::LogFormat;
use crate::output;

pub fn start_logging(format: LogFormat) {
    // Failures of sled and kube reach the log through warmlog's own messages.
    let filter = EnvFilter::try_from_env("WARMLOG_LOG").unwrap_or_else(|_| "off,warmlog=info".into());
    let subscriber =
        tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false).with_writer(io::stderr);
    match format {
        LogFormat::Text => subscriber.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => subscriber.event_format(JsonLines).init(),
    }
}

/// Says why the command failed, whatever the filter.
pub fn report_failure(format: LogFormat, error: &str) {
    match format {
        LogFormat::Text => output::notice(&format!("error: {error}")),
        LogFormat::Json => {
            let fields = Fields(Map::from_iter([("message".into(), error.into())]));
            let _ = writeln!(io::stderr(), "{}", fields.into_line(Level::ERROR, "warmlog"));
        }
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
