//! Requests with a deadline, on connections that are replaced when they stop working.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use warmlog_apimachinery::form::JSON;
use warmlog_engine::text::human_duration;
use warmlog_store::record::FeedId;
use xxhash_rust::xxh3::xxh3_64;

use crate::connect::{Credential, Credentials, Pool, SignInError, Transport};
use crate::error::first_cause;
use crate::layers::{Layers, Stack};
use crate::limits::{MAX_DOCUMENT_BYTES, MAX_ERROR_BYTES};
use crate::link::{Link, Links};
use crate::{ApiError, ConnectError};

pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    pub(crate) credentials: Arc<Credentials>,
    layers: Stack,
    pool: Arc<Pool<Client>>,
    links: Arc<Links>,
    /// With one, every request reaches the same API server.
    link: Option<Arc<Link>>,
}

impl Cluster {
    pub fn new(mut config: Config) -> Result<Self, ConnectError> {
        // Feeds have their own deadlines and backoff.
        config.default_retry = false;
        config.read_timeout = None;
        let agent = concat!("warmlog/", env!("CARGO_PKG_VERSION"));
        if config.headers.iter().all(|(name, _)| name != USER_AGENT) {
            config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
        }
        let transport = Arc::new(Transport::new(config)?);
        let credentials = Credentials::new(&transport.config)?;
        Ok(Self {
            transport,
            credentials,
            layers: Stack::default(),
            pool: Arc::default(),
            links: Arc::default(),
            link: None,
        })
    }

    /// The same with `layers` around every request. It needs a runtime.
    pub fn with_layers(self, layers: Layers) -> Self {
        Self { layers: layers.apply(), ..self }
    }

    /// The same on connections of its own, which no other request can hold up.
    pub fn apart(&self) -> Self {
        Self { pool: Arc::default(), links: Arc::default(), link: None, ..self.clone() }
    }

    /// The same on a link that others use too, unless it has one.
    pub(crate) async fn linked(&self) -> Result<Self, ApiError> {
        self.sign_in().await?;
        match self.link.clone().or_else(|| self.links.find(|_| true)) {
            Some(link) => Ok(self.on(link)),
            None => Ok(self.on(self.open_link().await?)),
        }
    }

    /// The same on a link that has room for the feed's watch, for as long as the seat is held.
    pub(crate) async fn seated(&self, feed: FeedId) -> Result<(Self, OwnedSemaphorePermit), ApiError> {
        loop {
            let link = match self.links.find(|link| link.seats.available_permits() > 0) {
                Some(link) => link,
                None => self.open_link().await?,
            };
            if let Ok(seat) = link.seats.clone().try_acquire_owned() {
                let mut of_feeds = self.links.of_feeds.lock();
                of_feeds.retain(|_, link| link.strong_count() > 0);
                of_feeds.insert(feed, Arc::downgrade(&link));
                return Ok((self.on(link), seat));
            }
        }
    }

    /// The same on the feed's link, if it has one. A consistent read moves only the watch cache of the server that answers.
    pub fn of_feed(&self, feed: FeedId) -> Self {
        let link = self.links.of_feeds.lock().get(&feed).and_then(Weak::upgrade);
        Self { link: link.filter(|link| link.is_usable()), ..self.clone() }
    }

    pub(crate) async fn has_usable_link(&self) -> Result<bool, ApiError> {
        self.sign_in().await?;
        Ok(self.link.as_ref().is_some_and(|link| link.is_usable()))
    }

    pub(crate) fn link(&self) -> Option<&Link> {
        self.link.as_deref()
    }

    fn on(&self, link: Arc<Link>) -> Self {
        Self { link: Some(link), ..self.clone() }
    }

    async fn open_link(&self) -> Result<Arc<Link>, ApiError> {
        let cluster = Self { link: None, ..self.clone() };
        let open = async move {
            let open = async {
                let credential = cluster.credential().await.map_err(|error| cluster.unreachable(&error))?;
                Link::open(&cluster.transport, &cluster.layers, credential)
                    .await
                    .map_err(|error| cluster.unreachable(&*error))
            };
            let link = Arc::new(cluster.within(SHORT_DEADLINE, open).await?);
            cluster.links.add(&link);
            Ok(link)
        };
        self.links.opening.run((), open).await
    }

    /// Leaves connections that were refused, or may have gone silent.
    fn reconnect(&self) {
        self.link.iter().for_each(|link| link.retire());
        self.pool.clear();
    }

    /// It also retires the links that have an earlier client certificate.
    async fn credential(&self) -> Result<Arc<Credential>, SignInError> {
        let credential = self.credentials.current().await?;
        self.links.retire(|link| !link.has_certificate_of(&credential));
        Ok(credential)
    }

    async fn sign_in(&self) -> Result<(), ApiError> {
        self.within(SHORT_DEADLINE, async {
            self.credential().await.map(drop).map_err(|error| self.unreachable(&error))
        })
        .await
    }

    pub fn config(&self) -> &Config {
        &self.transport.config
    }

    pub fn url(&self) -> String {
        self.config().cluster_url.to_string().trim_end_matches('/').into()
    }

    pub(crate) fn authorities(&self) -> Vec<u64> {
        self.config().root_cert.iter().flatten().map(|certificate| xxh3_64(certificate)).collect()
    }

    pub async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        self.layers.around(request, self.clone(), Self::send_signed_in).await
    }

    async fn send_signed_in(self, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        let credential = self.credential().await.map_err(|error| kube::Error::Service(error.into()))?;
        credential.authorize(request.headers_mut());
        let pooled = || self.pool.client(&credential, || self.transport.client(self.transport.pooled(&credential)));
        let client = self.link.as_ref().and_then(|link| link.client(&self.transport)).unwrap_or_else(pooled);
        let response = client.send(request).await?;
        // The refusal of an earlier certificate says nothing about this one.
        if self.link.as_ref().is_none_or(|link| link.has_certificate_of(&credential)) {
            self.credentials.answered(&credential, response.status());
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            self.reconnect();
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

    async fn read(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Bytes, ApiError> {
        let mut answer = self.open_with(request, body).await?.into_body();
        let mut buffer = BytesMut::new();
        while self.read_more(&mut answer, &mut buffer).await? {
            if buffer.len() > MAX_DOCUMENT_BYTES {
                return Err(ApiError::too_large("the answer", MAX_DOCUMENT_BYTES));
            }
        }
        Ok(buffer.freeze())
    }

    /// Adds the next piece of an answer to `buffer`. Returns false at its end.
    pub(crate) async fn read_more(&self, answer: &mut Body, buffer: &mut BytesMut) -> Result<bool, ApiError> {
        let Some(frame) = answer.frame().await else { return Ok(false) };
        buffer.extend_from_slice(&frame.map_err(|error| self.unreachable(&error))?.into_data().unwrap_or_default());
        Ok(true)
    }

    /// On a link, all who ask for one document at once share a request.
    pub(crate) async fn get_json<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, ApiError> {
        let cluster = self.clone();
        let request = Request::get(path).header(ACCEPT, accept);
        let read = async move { cluster.within(SHORT_DEADLINE, cluster.read(request, Vec::new())).await };
        let answer = match &self.link {
            Some(link) => link.documents.run((path.into(), accept.into()), read).await,
            None => read.await,
        };
        parse(&answer?, path)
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
        parse(&self.within(deadline, self.read(request, body.unwrap_or_default())).await?, path)
    }

    pub(crate) async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        // The first sign-in may wait for a person, so it is outside the deadline.
        if !self.credentials.has_signed_in() {
            self.credential().await.map_err(|error| self.unreachable(&error))?;
        }
        timeout(deadline, work).await.unwrap_or_else(|_| {
            self.reconnect();
            let url = self.url();
            let waited = human_duration(deadline);
            Err(ApiError::Unreachable(if self.credentials.is_renewing() {
                format!("cannot sign in to {url}: no new credentials came in {waited}")
            } else {
                format!("the connection to {url} went silent for {waited}")
            }))
        })
    }

    pub(crate) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        let cause = first_cause(error);
        if cause.is::<SignInError>() {
            return ApiError::Unreachable(format!("cannot sign in to {}: {cause}", self.url()));
        }
        // HTTP/2 has a dozen ways to say it, but a layer's own error must not be hidden.
        let was_cut = self.layers.is_empty() && self.link.as_ref().is_some_and(|link| link.is_http2());
        let cause = if was_cut { "the connection was closed or reset".into() } else { cause.to_string() };
        ApiError::Unreachable(format!("no answer from {}: {cause}", self.url()))
    }
}

fn parse<T: DeserializeOwned>(answer: &[u8], path: &str) -> Result<T, ApiError> {
    serde_json::from_slice(answer).map_err(|error| ApiError::malformed(&format!("the answer to {path}"), &error))
}

async fn refusal(response: Response<Body>) -> ApiError {
    let (head, body) = response.into_parts();
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = Limited::new(body, MAX_ERROR_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    ApiError::refusal(Some(head.status), retry_after, &body)
}
