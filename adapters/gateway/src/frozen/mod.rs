//! A recorded cluster as a read-only Kubernetes API, frozen at one moment.

mod cluster;
mod discovery;
mod reads;
mod writes;

use std::sync::Arc;

use axum::response::Response;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tracing::warn;
use warmlog_apimachinery::ApiPath;
use warmlog_engine::text::printable;
use warmlog_http::token::has_bearer_token;
use warmlog_inspect::recording::Overview;

use crate::endpoint::{Credentials, acceptor};
use crate::protocol::refusal;
use cluster::Frozen;

pub use writes::RefusedWrite;

pub struct Api {
    frozen: Frozen,
    token: String,
    on_write: Box<dyn Fn(RefusedWrite) + Send + Sync>,
}

impl Api {
    pub fn new(
        overview: Arc<Overview>,
        credentials: &Credentials,
        on_write: impl Fn(RefusedWrite) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let frozen = Frozen::new(overview);
        frozen.notices().iter().for_each(|notice| warn!("{}", printable(notice)));
        Arc::new(Self { frozen, token: credentials.token.clone(), on_write: Box::new(on_write) })
    }

    pub fn time(&self) -> Timestamp {
        self.frozen.overview.time()
    }

    pub async fn serve(self: Arc<Self>, socket: TcpListener, credentials: &Credentials) {
        acceptor(socket, credentials).accept(move |request, _| self.clone().answer(request)).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        if !has_bearer_token(request.headers(), &self.token) {
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        }
        if request.method() != Method::GET {
            return writes::refuse(request, &self.on_write).await;
        }
        let (head, _) = request.into_parts();
        let work = move || match ApiPath::parse(head.uri.path()) {
            Some(path) => reads::answer(&self.frozen, &path, &head),
            None => discovery::answer(&self.frozen, head.uri.path()),
        };
        let answered = tokio::task::spawn_blocking(work).await;
        answered
            .unwrap_or_else(|error| Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())))
            .unwrap_or_else(|(code, message)| refusal(code, &message))
    }
}

type Refusal = (StatusCode, String);
