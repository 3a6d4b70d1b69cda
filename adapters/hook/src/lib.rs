//! A reconciler in another process, reached by HTTP. `docs/hooks.md` is the contract.
//! **Internal to `warmlog`**: nothing here is a stable interface.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::future::BoxFuture;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry::Context;
use serde::Serialize;
use serde_json::value::RawValue;
use tracing::warn;
use warmlog_engine::cache::{Cached, merged};
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, Reconciler};
use warmlog_engine::text::with_causes;
use warmlog_http::client::{Connector, connector, parse_url};
use warmlog_otel::pass_on;
use warmlog_store::Position;

/// Enough for a hook that answers with the object that it wrote.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Shorter than any common server's keep-alive, so that a call never races the server's close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_CONNECT: Duration = Duration::from_secs(5);

/// POSTs each attempt to a URL.
pub struct Hook {
    url: Uri,
    client: Client<Connector, Full<Bytes>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidHook(String);

#[derive(Serialize)]
struct Call<'a> {
    controller: &'a str,
    key: CallKey<'a>,
    attempt: u32,
    position: Position,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<Departure>,
    object: Box<RawValue>,
    owned: BTreeMap<String, Vec<Box<RawValue>>>,
}

#[derive(Serialize)]
struct CallKey<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    name: &'a str,
}

impl Hook {
    /// An `https` URL is verified against the system's certificate authorities. `timeout` is that of an attempt.
    pub fn new(url: &str, timeout: Duration) -> Result<Self, InvalidHook> {
        let problem = match url.contains('@') {
            true => "a hook's URL cannot hold a user or a password",
            false => "a hook is a URL such as http://127.0.0.1:8080/reconcile",
        };
        let url = parse_url(url).ok_or_else(|| InvalidHook(problem.into()))?;
        // Connecting gives up before the attempt does, so that a host which is down fails no key.
        let connector = connector(&url, None, LONGEST_CONNECT.min(timeout / 2));
        let connector = connector.map_err(|error| InvalidHook(error.to_string()))?;
        let client = Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector);
        Ok(Self { url, client })
    }

    async fn call(&self, attempt: Attempt) -> Result<Action, Failure> {
        let mut request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("warmlog/", env!("CARGO_PKG_VERSION")))
            .body(Full::from(call_body(&attempt)?))
            .expect("the URL and the headers are valid");
        pass_on(&Context::current(), request.headers_mut());
        // The view would pin old versions of every object for as long as the hook takes.
        let key = attempt.key().clone();
        drop(attempt);

        let response = self.client.request(request).await;
        // A call that broke after it was sent may be what killed the hook, so that key backs off.
        let response = response.map_err(|error| match with_causes(&error) {
            cause if error.is_connect() => Failure::unreachable(format!("cannot connect to the hook: {cause}")),
            cause => Failure::new(format!("the hook did not answer: {cause}")),
        })?;
        let (head, body) = response.into_parts();
        let body = read_start(body).await;
        if !head.status.is_success() {
            let words = body.unwrap_or_default();
            return Err(
                Failure::new(format!("the hook answered {}", head.status)).with_detail(String::from_utf8_lossy(&words))
            );
        }
        // The part that was lost may have asked for a requeue.
        let body =
            body.map_err(|error| Failure::new(format!("the hook's answer broke off: {}", with_causes(&error))))?;
        if body.len() > MAX_REPLY_BYTES {
            return Err(Failure::new(format!("the hook's answer is over the limit of {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        Ok(action(&body).unwrap_or_else(|| {
            warn!("{key:?}: ignoring the hook's requeueAfterSeconds, which must be a number and not negative");
            Action::await_change()
        }))
    }
}

impl Reconciler for Hook {
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(self.call(attempt))
    }
}

fn call_body(attempt: &Attempt) -> Result<Vec<u8>, Failure> {
    let mut children = BTreeMap::<String, Vec<Cached>>::new();
    for (resource, found) in attempt.owned() {
        children.entry(format!("{}.{}", resource.kind, resource.api_version())).or_default().extend(found);
    }
    let bodies = |(kind, found)| Ok((kind, merged(found).iter().map(Cached::json).collect::<Result<_, _>>()?));
    let owned = children.into_iter().map(bodies).collect::<Result<_, Failure>>()?;
    let call = Call {
        controller: &attempt.controller.name,
        key: CallKey { namespace: attempt.key().namespace(), name: attempt.key().name() },
        attempt: attempt.number,
        position: attempt.position,
        removed: attempt.departure,
        object: attempt.object.json()?,
        owned,
    };
    Ok(serde_json::to_vec(&call).expect("a call is plain JSON"))
}

async fn read_start(body: Incoming) -> Result<BytesMut, hyper::Error> {
    let mut chunks = body.into_data_stream();
    let mut bytes = BytesMut::new();
    while bytes.len() <= MAX_REPLY_BYTES
        && let Some(chunk) = chunks.next().await
    {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}

/// Returns `None` for a delay that makes no sense. A body that is not JSON asks for nothing.
fn action(body: &[u8]) -> Option<Action> {
    // The other members are left unread, so that they may nest to any depth.
    let reply: BTreeMap<String, &RawValue> =
        serde_json::from_slice(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)).unwrap_or_default();
    match serde_json::from_str(reply.get("requeueAfterSeconds").map_or("null", |seconds| seconds.get())).ok()? {
        None => Some(Action::await_change()),
        // Zero is what a Go struct sends when the field is not set, and means none in controller-runtime.
        Some(seconds) => match Duration::try_from_secs_f64(seconds).ok()? {
            Duration::ZERO => Some(Action::await_change()),
            delay => Some(Action::requeue(delay)),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_positive_number_of_seconds_asks_for_a_requeue() {
        let reply = |seconds: &str| action(format!(r#"{{"requeueAfterSeconds": {seconds}}}"#).as_bytes());
        assert_eq!(reply("1.5"), Some(Action::requeue(Duration::from_millis(1500))));
        assert_eq!(["0", "null"].map(reply), [const { Some(Action::await_change()) }; 2]);
        assert_eq!(["-1", "\"5\"", "1e300"].map(reply), [None, None, None]);
        let beside_deep = format!(r#"2, "echo": {}{}"#, "[".repeat(500), "]".repeat(500));
        assert_eq!(reply(&beside_deep), Some(Action::requeue(Duration::from_secs(2))));
        for body in ["", "OK", "[]", "{}"] {
            assert_eq!(action(body.as_bytes()), Some(Action::await_change()));
        }
    }

    #[test]
    fn a_hook_needs_a_whole_url() {
        for url in ["", "localhost:80", "/path", "ftp://a/", "http://", "http://a:99999/", "http://u:p@a/"] {
            assert!(Hook::new(url, LONGEST_CONNECT).is_err(), "{url}");
        }
        assert!(Hook::new("http://[::1]:80/a?b", LONGEST_CONNECT).is_ok());
    }
}
