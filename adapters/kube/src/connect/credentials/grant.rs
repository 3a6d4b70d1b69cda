//! What a source of credentials gives.

use http::HeaderValue;
use jiff::Timestamp;

use crate::connect::tls::Identity;

#[derive(Clone, Default)]
pub(super) struct Grant {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) identity: Option<Identity>,
    /// When the source must be asked again.
    pub(super) expiry: Option<Timestamp>,
}

/// The token may end with a line break, as most token files do.
pub(super) fn bearer(token: &str) -> Result<HeaderValue, String> {
    let mut header =
        HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| "the token has a control character")?;
    header.set_sensitive(true);
    Ok(header)
}

/// Runs work that reads a disk or waits for a program.
pub(super) async fn off_the_workers<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())
}
