//! Where spans and metrics go, and those that the engine cannot see. `docs/telemetry.md` lists them.

#[cfg(feature = "otlp")]
mod collector;
#[cfg(feature = "otlp")]
mod export;
#[cfg(feature = "gateway")]
mod gateway;
#[cfg(feature = "otlp")]
mod ids;
mod metrics;
#[cfg(feature = "admin")]
mod prometheus;
mod requests;
#[cfg(feature = "otlp")]
mod settings;

#[cfg(feature = "otlp")]
pub use export::Export;
#[cfg(feature = "gateway")]
pub(crate) use gateway::count_gateway;
pub(crate) use metrics::{Metrics, Workers};
pub(crate) use requests::RequestSpan;
#[cfg(feature = "hook")]
pub(crate) use requests::pass_on;
