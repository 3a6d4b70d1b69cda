//! Requests with a deadline, on a client that is renewed when it stops working.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::response::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use warmlog_apimachinery::form::JSON;
use warmlog_engine::text::human_duration;
use xxhash_rust::xxh3::xxh3_64;

use crate::connect::build;
use crate::limits::{MAX_DOCUMENT_BYTES, MAX_ERROR_BYTES, MAX_PAGE_BYTES};
use crate::renewed::Renewed;
use crate::{ApiError, ConnectError};

pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Cluster(Arc<Renewed<Client>>);

impl Cluster {
    pub fn new(mut config: Config) -> Result<Self, ConnectError> {
        // Feeds have their own deadlines and backoff.
        config.default_retry = false;
        config.read_timeout = None;
        let agent = concat!("warmlog/", env!("CARGO_PKG_VERSION"));
        if config.headers.iter().all(|(name, _)| name != USER_AGENT) {
            config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
        }
        Ok(Self(Arc::new(Renewed::new(config, build)?)))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn url(&self) -> String {
        self.config().cluster_url.to_string().trim_end_matches('/').into()
    }

    pub(crate) fn authorities(&self) -> Vec<u64> {
        self.config().root_cert.iter().flatten().map(|certificate| xxh3_64(certificate)).collect()
    }

    pub async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let response = self.0.get().send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.0.renew();
        }
        Ok(response)
    }

    /// Sends a GET, and returns a successful answer with its body unread.
    pub(crate) async fn open(&self, request: http::request::Builder) -> Result<Response<Body>, ApiError> {
        self.open_with(request, Vec::new()).await
    }

    async fn open_with(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Response<Body>, ApiError> {
        let request =
            request.body(body.into()).map_err(|error| ApiError::Malformed(format!("bad request: {error}")))?;
        let response = self.send(request).await.map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(refusal(response).await)
    }

    /// The answer is read into `buffer`, which is empty.
    pub(crate) async fn get_list(
        &self,
        path: &str,
        accept: &str,
        deadline: Duration,
        buffer: BytesMut,
    ) -> Result<(Parts, Bytes), ApiError> {
        let request = Request::get(path).header(ACCEPT, accept);
        self.within(deadline, async { self.read(self.open(request).await?, buffer, MAX_PAGE_BYTES).await }).await
    }

    async fn document<T: DeserializeOwned>(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        deadline: Duration,
    ) -> Result<T, ApiError> {
        let what = format!("the answer to {}", request.uri_ref().map(ToString::to_string).unwrap_or_default());
        let answer =
            async { self.read(self.open_with(request, body).await?, BytesMut::new(), MAX_DOCUMENT_BYTES).await };
        let (_, answer) = self.within(deadline, answer).await?;
        serde_json::from_slice(&answer).map_err(|error| ApiError::malformed(&what, &error))
    }

    async fn read(
        &self,
        response: Response<Body>,
        mut buffer: BytesMut,
        max_bytes: usize,
    ) -> Result<(Parts, Bytes), ApiError> {
        let (head, mut body) = response.into_parts();
        while let Some(frame) = body.frame().await {
            let chunk = frame.map_err(|error| self.unreachable(&error))?.into_data().unwrap_or_default();
            if buffer.len() + chunk.len() > max_bytes {
                return Err(ApiError::too_large("the answer", max_bytes));
            }
            buffer.extend_from_slice(&chunk);
        }
        Ok((head, buffer.freeze()))
    }

    pub(crate) async fn get_json<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, ApiError> {
        self.document(Request::get(path).header(ACCEPT, accept), Vec::new(), SHORT_DEADLINE).await
    }

    /// A small request that is answered with the same kind of object as it may send.
    pub(crate) async fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&T>,
        deadline: Duration,
    ) -> Result<T, ApiError> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, JSON).header(CONTENT_TYPE, JSON);
        let body = body.map(serde_json::to_vec).transpose().map_err(|error| ApiError::Malformed(error.to_string()))?;
        self.document(request, body.unwrap_or_default(), deadline).await
    }

    pub(crate) async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        timeout(deadline, work).await.unwrap_or_else(|_| {
            self.0.renew();
            Err(ApiError::Unreachable(format!(
                "the connection to {} went silent for {}",
                self.url(),
                human_duration(deadline)
            )))
        })
    }

    pub(crate) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        // The layers above the first cause only say which library noticed.
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        ApiError::Unreachable(format!("no answer from {}: {cause}", self.url()))
    }
}

async fn refusal(response: Response<Body>) -> ApiError {
    let (head, body) = response.into_parts();
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = Limited::new(body, MAX_ERROR_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    ApiError::refusal(Some(head.status), retry_after, &body)
}
