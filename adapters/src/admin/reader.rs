//! Asking a store, live or stopped. sled allows one process, so a live one answers by way of it.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Request;
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;
use tracing::warn;
use warmlog_engine::query::{ObjectPage, PageError, PageQuery};
use warmlog_engine::report::{Overview, QueueReport, Status};
use warmlog_engine::text::{span, with_causes};
use warmlog_store::Store;

use super::address;
use super::server::Problem;

/// How long a process gets to finish starting, and then to answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// A store that can be asked.
pub struct Reader(Source);

enum Source {
    Stopped(Box<Overview>),
    Live(Process),
}

struct Process {
    client: Box<Client<HttpConnector, Empty<Bytes>>>,
    address: SocketAddr,
    token: String,
}

/// A store did not answer.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It cannot be read.
    #[error(transparent)]
    Store(#[from] warmlog_store::Error),
    /// It refuses the query.
    #[error(transparent)]
    Query(#[from] PageError),
    /// The running process refuses the query.
    #[error("{0}")]
    Refused(String),
    /// The running process is out of reach.
    #[error("a warmlog process is using the store, and cannot be asked: {0}; run this command where that process runs")]
    Unreachable(String),
}

impl Reader {
    /// Finds the process that holds the store, or reads it if there is none. It never changes the store.
    pub async fn open(path: &Path) -> Result<Self, ReadError> {
        let (store, start) = (Store::at(path)?, Instant::now());
        loop {
            match store.read() {
                Ok(reading) => {
                    reading
                        .damage
                        .as_ref()
                        .inspect(|damage| warn!("the store is damaged, and this is what came before: {damage}"));
                    return Ok(Self(Source::Stopped(Box::new(Overview::stopped(store, reading)))));
                }
                Err(warmlog_store::Error::Locked(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let unreadable =
                |error| ReadError::Unreachable(format!("cannot read its admin files in {}: {error}", path.display()));
            if let Some(address) = address::find(path).map_err(unreadable)? {
                let client = Box::new(Client::builder(TokioExecutor::new()).build_http());
                return Ok(Self(Source::Live(Process {
                    client,
                    address,
                    token: address::read_token(path).map_err(unreadable)?,
                })));
            }
            if start.elapsed() > PATIENCE {
                return Err(ReadError::Unreachable(format!("it has had no admin endpoint for {}", span(PATIENCE))));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// The store, its feeds and its controllers.
    pub async fn status(&self) -> Result<Status, ReadError> {
        match &self.0 {
            Source::Stopped(overview) => Ok(overview.status()?),
            Source::Live(process) => process.get("/v1/status").await,
        }
    }

    /// The keys that are owed work.
    pub async fn queue(&self) -> Result<QueueReport, ReadError> {
        match &self.0 {
            Source::Stopped(overview) => Ok(overview.queue()),
            Source::Live(process) => process.get("/v1/queue").await,
        }
    }

    /// One page of objects.
    pub async fn page(&self, query: &PageQuery) -> Result<ObjectPage, ReadError> {
        match &self.0 {
            Source::Stopped(overview) => Ok(overview.page(query)?),
            Source::Live(process) => {
                process
                    .get(&format!("/v1/objects?{}", serde_urlencoded::to_string(query).expect("a query is flat")))
                    .await
            }
        }
    }
}

impl Process {
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ReadError> {
        let exchange = async {
            let request = Request::get(format!("http://{}{path}", self.address))
                .header(AUTHORIZATION, format!("Bearer {}", self.token));
            let (head, body) = self.client.request(request.body(Empty::new())?).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok::<_, Box<dyn std::error::Error>>(if head.status.is_success() {
                Ok(serde_json::from_slice(&body)?)
            } else {
                Err(ReadError::Refused(serde_json::from_slice::<Problem>(&body)?.error))
            })
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        answer.map_err(|error| ReadError::Unreachable(format!("{}: {}", self.address, with_causes(&*error))))?
    }
}
