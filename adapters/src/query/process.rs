//! Asking the process that holds a store. sled allows only one, so a live store answers by way of it.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use warmlog_engine::text::with_causes;

use super::QueryError;
use crate::address::{self, Problem};

/// How long a process gets to finish starting, and then to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const MAX_LINE_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub(super) struct Process {
    client: Box<Client<HttpConnector, Empty<Bytes>>>,
    address: SocketAddr,
    token: String,
}

pub(super) fn out_of_reach(why: impl std::fmt::Display) -> QueryError {
    QueryError::Unavailable(format!(
        "a warmlog process is using the store, and cannot be asked: {why}; ask from where that process runs"
    ))
}

impl Process {
    /// Returns `None` if the process has no admin endpoint yet.
    pub(super) fn find(store: &Path) -> Result<Option<Self>, QueryError> {
        let found = address::find(store)
            .and_then(|address| address.map(|address| Ok((address, address::read_token(store)?))).transpose());
        let found = found.map_err(|error| {
            out_of_reach(format_args!("cannot read its admin files in {}: {error}", store.display()))
        })?;
        Ok(found.map(|(address, token)| Self {
            client: Box::new(Client::builder(TokioExecutor::new()).build_http()),
            address,
            token,
        }))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, QueryError> {
        self.json(self.open(path).await?).await
    }

    pub(super) async fn lines<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<BoxStream<'static, Result<T, QueryError>>, QueryError> {
        let bytes = StreamReader::new(self.open(path).await?.into_data_stream().map_err(io::Error::other));
        let broke_off = || QueryError::unavailable("the warmlog process has stopped answering");
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        Ok(lines
            .map(move |line| line.ok().and_then(|line| serde_json::from_str(&line).ok()).ok_or_else(broke_off))
            .boxed())
    }

    async fn open(&self, path: &str) -> Result<Incoming, QueryError> {
        let request = Request::get(format!("http://{}{path}", self.address))
            .header(AUTHORIZATION, format!("Bearer {}", self.token));
        let request = request.body(Empty::new()).map_err(|error| self.failed(&error))?;
        let (head, body) = self.in_time(self.client.request(request)).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let Problem { error } = self.json(body).await?;
        Err(match head.status {
            StatusCode::BAD_REQUEST => QueryError::Invalid(error),
            StatusCode::NOT_FOUND => QueryError::NotRecorded(error),
            _ => QueryError::Unavailable(error),
        })
    }

    async fn json<T: DeserializeOwned>(&self, body: Incoming) -> Result<T, QueryError> {
        serde_json::from_slice(&self.in_time(body.collect()).await?.to_bytes()).map_err(|error| self.failed(&error))
    }

    async fn in_time<T, E: std::error::Error + 'static>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, QueryError> {
        tokio::time::timeout(PATIENCE, step)
            .await
            .map_err(|error| self.failed(&error))?
            .map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &(dyn std::error::Error + 'static)) -> QueryError {
        out_of_reach(format_args!("{}: {}", self.address, with_causes(error)))
    }
}
