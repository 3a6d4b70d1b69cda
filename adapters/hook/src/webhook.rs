//! One POST to a hook.

use std::str::FromStr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry::Context;
use serde::Serialize;
use warmlog_engine::controller::{Failure, Secrets};
use warmlog_engine::text::with_causes;
use warmlog_http::client::{Connector, connector_as, parse_url};
use warmlog_otel::pass_on;

use crate::reply::Reply;

/// Enough for a hook that answers with the object that it wrote.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Shorter than any common server's keep-alive, so that a call never races the server's close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_CONNECT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct HookUrl(pub(crate) Uri);

#[derive(Clone)]
pub(crate) struct Webhook {
    url: Uri,
    authorization: Option<HeaderValue>,
    client: Client<Connector, Full<Bytes>>,
}

/// The certificates and the key are in PEM.
#[derive(Default)]
pub(crate) struct Credentials {
    /// With none, an `https` URL is verified against the system's.
    pub(crate) authorities: Option<Vec<u8>>,
    pub(crate) certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
    pub(crate) authorization: Option<HeaderValue>,
}

impl FromStr for HookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        parse_url(text.trim()).map(Self).ok_or(match text.contains('@') {
            true => "a hook's URL cannot hold a user or a password",
            false => "a hook is a URL such as http://127.0.0.1:8080/reconcile",
        })
    }
}

impl Webhook {
    /// `timeout` is that of a whole call, which the caller enforces.
    pub(crate) fn new(HookUrl(url): HookUrl, credentials: Credentials, timeout: Duration) -> Result<Self, String> {
        let Credentials { authorities, certificate_and_key, authorization } = credentials;
        let identity = certificate_and_key.as_ref().map(|(certificate, key)| (&certificate[..], &key[..]));
        // Connecting gives up before the call does, so that a host which is down fails no key.
        let connector = connector_as(identity, &url, authorities.as_deref(), LONGEST_CONNECT.min(timeout / 2));
        let connector = connector.map_err(|error| error.to_string())?;
        let client = Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector);
        Ok(Self { url, authorization, client })
    }

    /// A hook may quote its header in an error.
    pub(crate) fn note_token(&self, secrets: &Secrets) {
        let token = self.authorization.as_ref().and_then(|value| value.to_str().ok()?.rsplit(' ').next());
        token.into_iter().for_each(|token| secrets.note_value(token, "[masked:authorization]"));
    }

    pub(crate) fn post<C: Serialize>(&self, call: &C) -> impl Future<Output = Result<Reply, Failure>> + use<C> {
        let mut request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("warmlog/", env!("CARGO_PKG_VERSION")))
            .body(Full::from(serde_json::to_vec(call).expect("a call is plain JSON")))
            .expect("the URL and the headers are valid");
        request.headers_mut().extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        pass_on(&Context::current(), request.headers_mut());
        let response = self.client.request(request);
        async {
            // A call that broke after it was sent may be what killed the hook, so that key backs off.
            let response = response.await.map_err(|error| match with_causes(&error) {
                cause if error.is_connect() => Failure::unreachable(format!("cannot connect to the hook: {cause}")),
                cause => Failure::new(format!("the hook did not answer: {cause}")),
            })?;
            let (head, body) = response.into_parts();
            match read_start(body).await {
                body if !head.status.is_success() => Ok(Reply::new(&head, body.unwrap_or_default())),
                Ok(body) if body.len() <= MAX_REPLY_BYTES => Ok(Reply::new(&head, body)),
                Ok(_) => {
                    Err(Failure::new(format!("the hook's answer is over the limit of {} MiB", MAX_REPLY_BYTES >> 20)))
                }
                // The part that was lost may have asked for a requeue.
                Err(error) => Err(Failure::new(format!("the hook's answer broke off: {}", with_causes(&error)))),
            }
        }
    }
}

async fn read_start(body: Incoming) -> Result<Bytes, hyper::Error> {
    let mut chunks = body.into_data_stream();
    let mut bytes = BytesMut::new();
    while bytes.len() <= MAX_REPLY_BYTES
        && let Some(chunk) = chunks.next().await
    {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes.freeze())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_needs_a_whole_url() {
        for url in ["", "localhost:80", "/path", "ftp://a/", "http://", "http://a:99999/", "http://u:p@a/"] {
            assert!(url.parse::<HookUrl>().is_err(), "{url}");
        }
        assert!("http://[::1]:80/a?b".parse::<HookUrl>().is_ok());
    }
}
