//! The admin endpoint: probes for the kubelet, and the queries that the command line asks of a live store.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use warmlog_engine::driver::Handle;
use warmlog_engine::query::{PageError, PageQuery};
use warmlog_engine::report::{GatewayStatus, Overview, Status};

use crate::address::{self, Problem};

const QUERIES_AT_ONCE: usize = 2;

/// The admin endpoint. It answers probes from the moment that it is bound, and stops when dropped.
pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    published: Option<File>,
    listeners: JoinSet<io::Result<()>>,
}

/// The admin endpoint cannot start.
#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {0}: {1}; choose another address")]
    Bind(SocketAddr, io::Error),
    /// The store's folder refuses the token or the address.
    #[error("cannot write the admin token and address into {0}: {1}")]
    Publish(PathBuf, io::Error),
}

struct Shared {
    engine: OnceLock<(Handle, String)>,
    queries: Arc<Semaphore>,
    gateway: GatewayReport,
}

/// What the run's gateway has done, if it has one.
pub(crate) type GatewayReport = Box<dyn Fn() -> Option<GatewayStatus> + Send + Sync>;

impl Server {
    /// Listens on `admin`, and for probes alone on `probes`.
    pub(crate) async fn bind(
        admin: SocketAddr,
        probes: Option<SocketAddr>,
        gateway: GatewayReport,
    ) -> Result<Self, AdminError> {
        let shared =
            Arc::new(Shared { engine: OnceLock::new(), queries: Arc::new(Semaphore::new(QUERIES_AT_ONCE)), gateway });
        let open = Router::new().route("/livez", get(async || "ok\n")).route("/readyz", get(readyz));
        let guarded = Router::new()
            .route("/v1/status", get(status))
            .route("/v1/queue", get(queue))
            .route("/v1/objects", get(objects))
            .route("/v1/watch", get(watch))
            .route_layer(middleware::from_fn_with_state(shared.clone(), require_token));

        let mut server = Self { shared, address: admin, published: None, listeners: JoinSet::new() };
        server.address = server.listen(admin, open.clone().merge(guarded)).await?;
        if let Some(probes) = probes {
            server.listen(probes, open).await?;
        }
        Ok(server)
    }

    /// Starts answering for an engine, and tells readers of its store where to ask.
    pub fn attach(&mut self, handle: Handle, store: &Path) -> Result<(), AdminError> {
        let refused = |cause| AdminError::Publish(store.into(), cause);
        let _ = self.shared.engine.set((handle, address::ensure_token(store).map_err(refused)?));
        self.published = Some(address::publish(store, self.address).map_err(refused)?);
        tracing::info!("the admin endpoint is at http://{}", self.address);
        Ok(())
    }

    async fn listen(&mut self, address: SocketAddr, routes: Router<Arc<Shared>>) -> Result<SocketAddr, AdminError> {
        let refused = |cause| AdminError::Bind(address, cause);
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let bound = listener.local_addr().map_err(refused)?;
        let routes = routes.fallback(async || problem(StatusCode::NOT_FOUND, "there is no such route"));
        self.listeners.spawn(axum::serve(listener, routes.with_state(self.shared.clone())).into_future());
        Ok(bound)
    }
}

fn problem(status: StatusCode, error: impl ToString) -> Response {
    (status, Json(Problem { error: error.to_string() })).into_response()
}

async fn readyz(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.engine.get().is_some_and(|(handle, _)| handle.is_ready()) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready; `warmlog status` shows why\n")
    }
}

pub(crate) fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into()
    })
}

async fn require_token(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let Some((_, token)) = shared.engine.get() else {
        return problem(StatusCode::SERVICE_UNAVAILABLE, "warmlog is starting");
    };
    if bears(request.headers(), token) {
        return next.run(request).await;
    }
    let refusal = problem(StatusCode::UNAUTHORIZED, "send the bearer token that is in the store's admin.token");
    ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

async fn status(State(shared): State<Arc<Shared>>) -> Response {
    let gateway = (shared.gateway)();
    shared
        .answer(|overview| match overview.status() {
            Ok(status) => Json(Status { gateway, ..status }).into_response(),
            Err(error) => problem(StatusCode::INTERNAL_SERVER_ERROR, error),
        })
        .await
}

async fn queue(State(shared): State<Arc<Shared>>) -> Response {
    shared.answer(|overview| Json(overview.queue()).into_response()).await
}

type Parsed = Result<Query<PageQuery>, QueryRejection>;

fn refusal(error: PageError) -> Response {
    match error {
        PageError::Invalid(_) => problem(StatusCode::BAD_REQUEST, error),
        PageError::NotRecorded(_) => problem(StatusCode::NOT_FOUND, error),
        PageError::Unavailable(_) => problem(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

fn parsed(query: Parsed) -> Result<PageQuery, PageError> {
    query.map(|Query(query)| query).map_err(|rejection| PageError::Invalid(rejection.body_text()))
}

async fn objects(State(shared): State<Arc<Shared>>, query: Parsed) -> Response {
    shared
        .answer(|overview| {
            parsed(query)
                .and_then(|query| overview.page(&query))
                .map_or_else(refusal, |page| Json(page).into_response())
        })
        .await
}

async fn watch(State(shared): State<Arc<Shared>>, query: Parsed) -> Response {
    let follow = async {
        let (handle, _) = shared.engine.get().ok_or_else(|| PageError::Unavailable("warmlog is starting".into()))?;
        handle.follow(parsed(query)?).await
    };
    follow.await.map_or_else(refusal, |follower| {
        let events = stream::unfold(follower, async |mut follower| Some((follower.next().await?, follower)));
        // JSON escapes the line breaks in its strings, so any others are only spacing.
        let lines = events.map(|event| serde_json::to_string(&event).map(|line| line.replace('\n', " ") + "\n"));
        ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
    })
}

impl Shared {
    /// Queries work on a view, off the engine's thread and off the threads that run feeds.
    async fn answer(&self, query: impl FnOnce(Overview) -> Response + Send + 'static) -> Response {
        let answered = async {
            let turn = self.queries.clone().acquire_owned().await.ok()?;
            let overview = self.engine.get()?.0.overview().await.ok()?;
            spawn_blocking(move || (query(overview), turn).0).await.ok()
        };
        answered.await.unwrap_or_else(|| problem(StatusCode::SERVICE_UNAVAILABLE, "warmlog is stopping"))
    }
}
