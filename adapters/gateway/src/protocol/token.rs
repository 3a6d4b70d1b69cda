//! The continue token of a paged list.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use warmlog_store::Key;

const TOKEN_FORMAT: &str = "meta.k8s.io/v1";

/// Spelled as the API server spells its own, so that the server can go on with a list whose state
/// the gateway no longer has.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Token {
    #[serde(rename = "v")]
    format: String,
    #[serde(rename = "rv")]
    pub(crate) version: u64,
    /// The last key sent, within the list's scope, and a zero byte. The server may or may not put a slash in front.
    start: String,
}

impl Token {
    pub(crate) fn after(key: &Key, version: u64, scope: Option<&str>) -> Self {
        let start = if scope.is_some() { format!("/{}\0", key.name()) } else { format!("/{key}\0") };
        Self { format: TOKEN_FORMAT.into(), version, start }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let token: Self = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        // The server refuses a start that is not a clean path.
        let mut segments = token.start.strip_prefix('/').unwrap_or(&token.start).split('/');
        let is_clean = segments.all(|segment| !["", ".", ".."].contains(&segment));
        (token.format == TOKEN_FORMAT && token.version > 0 && is_clean && token.start.ends_with('\0')).then_some(token)
    }

    pub(crate) fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("strings and numbers encode"))
    }

    pub(crate) fn last_key(&self, scope: Option<&str>) -> Key {
        let key = self.start.trim_start_matches('/').trim_end_matches('\0');
        match key.split_once('/') {
            Some((namespace, name)) if scope.is_none() => Key::new(Some(namespace), name),
            _ => Key::new(scope, key),
        }
    }
}
