//! What a list or a watch asks for, and how the API server spells its answer.

pub(crate) mod accept;
pub(crate) mod encode;
mod options;
mod token;

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::time::Instant;
use warmlog_apimachinery::documents::status;

pub(crate) use options::{ListOptions, Verb, VersionMatch};
pub(crate) use token::Token;

/// Where the client names no timeout, the API server takes one from this range too.
const DEFAULT_SECONDS: std::ops::Range<u64> = 1800..3600;

/// When a watch that is asked for now ends.
pub fn deadline(timeout: Option<Duration>) -> Instant {
    Instant::now() + timeout.unwrap_or_else(|| Duration::from_secs(fastrand::u64(DEFAULT_SECONDS)))
}

/// Clients read an error by its own `Content-Type`, so JSON does for all of them.
pub fn refusal(code: StatusCode, message: &str) -> Response {
    (code, Json(status(code, message))).into_response()
}
