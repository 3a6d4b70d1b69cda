//! Paged lists: the continue token, and the states that later pages are read from.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use warmlog_engine::cache::Table;
use warmlog_store::Key;
use warmlog_store::record::FeedSpec;

const TOKEN_FORMAT: &str = "meta.k8s.io/v1";
/// A state keeps the objects that have changed since in memory.
const MAX_STATES: usize = 16;
const STATE_LIFETIME: Duration = Duration::from_mins(1);

/// Spelled as the API server spells its own, so that the server can go on with a list whose state
/// the gateway no longer has.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Token {
    #[serde(rename = "v")]
    format: String,
    #[serde(rename = "rv")]
    pub(super) version: u64,
    /// The last key sent, within the list's scope, and a zero byte. The server may or may not put a slash in front.
    start: String,
}

impl Token {
    pub(super) fn after(key: &Key, version: u64, spec: &FeedSpec) -> Self {
        let start = if spec.namespace.is_some() { format!("/{}\0", key.name()) } else { format!("/{key}\0") };
        Self { format: TOKEN_FORMAT.into(), version, start }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let token: Self = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        // The server refuses a start that is not a clean path.
        let mut segments = token.start.strip_prefix('/').unwrap_or(&token.start).split('/');
        let is_clean = segments.all(|segment| !["", ".", ".."].contains(&segment));
        (token.format == TOKEN_FORMAT && token.version > 0 && is_clean && token.start.ends_with('\0')).then_some(token)
    }

    pub(super) fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("strings and numbers encode"))
    }

    pub(super) fn last_key(&self, spec: &FeedSpec) -> Key {
        let key = self.start.trim_start_matches('/').trim_end_matches('\0');
        match key.split_once('/') {
            Some((namespace, name)) if spec.namespace.is_none() => Key::new(Some(namespace), name),
            _ => Key::new(spec.namespace.as_deref(), key),
        }
    }
}

/// The states of one feed that clients are paging through, least recently used first.
#[derive(Default)]
pub(super) struct Paging(VecDeque<(u64, Arc<Table>, Instant)>);

impl Paging {
    pub(super) fn keep(&mut self, version: u64, table: Arc<Table>) {
        self.0.retain(|(kept, ..)| *kept != version);
        self.0.push_back((version, table, Instant::now()));
        self.0.drain(..self.0.len().saturating_sub(MAX_STATES));
    }

    pub(super) fn find(&self, version: u64) -> Option<Arc<Table>> {
        self.0.iter().find(|(kept, ..)| *kept == version).map(|(_, table, _)| table.clone())
    }

    pub(super) fn forget_old(&mut self) {
        self.0.retain(|(.., used)| used.elapsed() < STATE_LIFETIME);
    }
}
