//! Spans, metrics and their export. `docs/telemetry.md` lists them.
//! **Internal to `warmlog`**: nothing here is a stable interface.

#[cfg(feature = "otlp")]
mod export;
mod meters;
mod metrics;
mod observer;
#[cfg(feature = "prometheus")]
mod prometheus;
mod requests;
mod spans;

#[cfg(feature = "otlp")]
pub use export::Export;
pub use meters::Meters;
pub use metrics::{DroppedLines, Metrics, Workers};
pub use observer::Telemetry;
pub use requests::{RequestSpan, pass_on};
pub use spans::Span;
