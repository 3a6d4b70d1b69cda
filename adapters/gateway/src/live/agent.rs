//! The name that a client gives itself.

use http::HeaderMap;
use http::header::USER_AGENT;
use warmlog_engine::text::clipped;

const MAX_AGENT_BYTES: usize = 256;

/// It is clipped, because the client chooses it and warmlog keeps it.
pub(super) fn user_agent(headers: &HeaderMap) -> String {
    let agent = headers.get(USER_AGENT).map(|agent| String::from_utf8_lossy(agent.as_bytes()));
    clipped(&agent.unwrap_or_default(), MAX_AGENT_BYTES)
}
