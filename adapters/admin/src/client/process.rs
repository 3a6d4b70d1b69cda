//! Asking the process that holds a store. sled allows only one, so a live store answers by way of it.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Builder;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use warmlog_engine::NoAnswer;
use warmlog_engine::text::with_causes;
use warmlog_http::client::{Connector, connector, is_https, parse_url};

use crate::address;
use crate::paths::Problem;

pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// A question about all of a long history takes a while.
const WAIT_FOR_AN_ANSWER: Duration = Duration::from_mins(5);
const MAX_ANSWER_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Process(Arc<Endpoint>);

struct Endpoint {
    client: Client<Connector, Full<Bytes>>,
    url: String,
    authorization: HeaderValue,
    was_found_in_store: bool,
}

impl Process {
    pub(super) fn out_of_reach(why: impl Display) -> NoAnswer {
        NoAnswer::Unavailable(format!(
            "a warmlog process is using the store, and cannot be asked: {why}; ask from where that process runs"
        ))
    }

    /// Returns `None` if the process has no admin endpoint yet.
    pub(super) fn find(store: &Path) -> Result<Option<Self>, NoAnswer> {
        let found = address::find(store)
            .and_then(|address| address.map(|address| Ok((address, address::read_token(store)?))).transpose());
        let found = found.map_err(|error| {
            Self::out_of_reach(format_args!("cannot read its admin files in {}: {error}", store.display()))
        })?;
        found.map(|(address, token)| Self::new(&format!("http://{address}"), &token, None, true)).transpose()
    }

    pub(super) fn at(url: &str, token: &str, authorities: Option<&[u8]>) -> Result<Self, NoAnswer> {
        Self::new(url, token, authorities, false)
    }

    fn new(url: &str, token: &str, authorities: Option<&[u8]>, was_found_in_store: bool) -> Result<Self, NoAnswer> {
        let parsed = parse_url(url).filter(|url| url.query().is_none());
        let parsed =
            parsed.ok_or_else(|| NoAnswer::Invalid("an admin URL has a form such as http://127.0.0.1:8081".into()))?;
        if authorities.is_some() && !is_https(&parsed) {
            return Err(NoAnswer::Invalid("a certificate authority needs an https URL".into()));
        }
        let connector =
            connector(&parsed, authorities, PATIENCE).map_err(|error| NoAnswer::Invalid(error.to_string()))?;
        let authorization = HeaderValue::try_from(format!("Bearer {}", first_token(token)));
        let mut authorization =
            authorization.map_err(|_| NoAnswer::Invalid("the admin token is not one line of text".into()))?;
        authorization.set_sensitive(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self(Arc::new(Endpoint {
            client,
            url: url.trim_end_matches('/').into(),
            authorization,
            was_found_in_store,
        })))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, NoAnswer> {
        self.json(self.open(path).await?).await
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, NoAnswer> {
        let body = serde_json::to_vec(body).map_err(|error| self.failed(error))?;
        let request = Request::post(format!("{}{path}", self.0.url)).header(CONTENT_TYPE, "application/json");
        self.json(self.send(request, body.into()).await?).await
    }

    pub(super) async fn bytes(&self, path: &str) -> Result<BoxStream<'static, Result<Bytes, NoAnswer>>, NoAnswer> {
        Ok(self.open(path).await?.into_data_stream().map_err(|_| connection_lost()).boxed())
    }

    pub(super) async fn lines<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<BoxStream<'static, Result<T, NoAnswer>>, NoAnswer> {
        let bytes = StreamReader::new(self.bytes(path).await?.map_err(io::Error::other));
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_ANSWER_BYTES));
        Ok(lines
            .map(|line| line.ok().and_then(|line| serde_json::from_str(&line).ok()).ok_or_else(connection_lost))
            .boxed())
    }

    async fn open(&self, path: &str) -> Result<Incoming, NoAnswer> {
        self.send(Request::get(format!("{}{path}", self.0.url)), Full::default()).await
    }

    async fn send(&self, request: Builder, body: Full<Bytes>) -> Result<Incoming, NoAnswer> {
        let request =
            request.header(AUTHORIZATION, &self.0.authorization).body(body).map_err(|error| self.failed(error))?;
        let (head, body) = self
            .in_time(self.0.client.request(request))
            .await?
            .map_err(|error| self.failed(with_causes(&error)))?
            .into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let Problem { error } = self.json(body).await?;
        Err(match head.status {
            StatusCode::BAD_REQUEST => NoAnswer::Invalid(error),
            StatusCode::NOT_FOUND => NoAnswer::NotRecorded(error),
            StatusCode::UNAUTHORIZED => self.failed(format_args!("it refuses the token; {error}")),
            _ => NoAnswer::Unavailable(error),
        })
    }

    async fn json<T: DeserializeOwned>(&self, body: Incoming) -> Result<T, NoAnswer> {
        let bytes = self
            .in_time(Limited::new(body, MAX_ANSWER_BYTES).collect())
            .await?
            .map_err(|error| self.failed(error))?
            .to_bytes();
        serde_json::from_slice(&bytes)
            .map_err(|error| self.failed(format_args!("its answer is not that of a warmlog admin endpoint ({error})")))
    }

    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Result<T, NoAnswer> {
        tokio::time::timeout(WAIT_FOR_AN_ANSWER, step).await.map_err(|_| self.failed("it does not answer"))
    }

    fn failed(&self, why: impl Display) -> NoAnswer {
        let why = format!("{}: {why}", self.0.url);
        if self.0.was_found_in_store {
            Self::out_of_reach(why)
        } else {
            NoAnswer::Unavailable(format!("cannot ask {why}"))
        }
    }
}

/// While tokens rotate, their file holds more than one.
fn first_token(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim().lines().next().unwrap_or_default().trim()
}

fn connection_lost() -> NoAnswer {
    NoAnswer::unavailable("the warmlog process has stopped answering")
}
