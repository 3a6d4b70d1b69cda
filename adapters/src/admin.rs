//! The admin endpoint: probes for the kubelet, and the command line's questions and actions.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::{info, warn};
use warmlog_engine::driver::Handle;
use warmlog_engine::history::{
    DiffQuery, ExportQuery, HistoryQuery, Question, TopQuery, TreeQuery, VerifyQuery, WhyQuery,
};
use warmlog_engine::query::{PageQuery, WatchEvent};
use warmlog_engine::report::{GatewayStatus, QueueQuery, Status, StatusQuery};
use warmlog_engine::{Intervention, Receipt};

use crate::address::{self, Problem};
use crate::query::{QueryError, Reader};

const QUERIES_AT_ONCE: usize = 2;
/// How long an export waits for its reader.
const EXPORT_PATIENCE: Duration = Duration::from_mins(1);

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
    subject: OnceLock<Subject>,
    queries: Arc<Semaphore>,
    gateway: GatewayReport,
}

/// What it answers for.
struct Subject {
    reader: Reader,
    token: String,
    /// `None` for a recording, which is always ready.
    engine: Option<Handle>,
}

/// What the run's gateway has done, if it has one.
pub(crate) type GatewayReport = Box<dyn Fn() -> Option<GatewayStatus> + Send + Sync>;

/// What the endpoint tells that is not in the log.
pub(crate) struct Reports {
    pub(crate) gateway: GatewayReport,
    /// In Prometheus's text format.
    pub(crate) metrics: Arc<dyn Fn() -> String + Send + Sync>,
}

impl Default for Reports {
    fn default() -> Self {
        Self { gateway: Box::new(|| None), metrics: Arc::new(String::new) }
    }
}

type Parsed<Q> = Result<Query<Q>, QueryRejection>;

impl Server {
    /// Listens on `admin`, and for probes alone on `probes`.
    pub(crate) async fn bind(
        plan: &crate::run::AdminPlan,
        Reports { gateway, metrics }: Reports,
    ) -> Result<Self, AdminError> {
        let (admin, probes) = (plan.address, plan.probes);
        let shared =
            Arc::new(Shared { subject: OnceLock::new(), queries: Arc::new(Semaphore::new(QUERIES_AT_ONCE)), gateway });
        let open = Router::new().route("/livez", get(async || "ok\n")).route("/readyz", get(readyz));
        let open = open.route(
            "/metrics",
            get(async move || ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics())),
        );
        let guarded = Router::new()
            .route(StatusQuery::ROUTE, get(status))
            .route(QueueQuery::ROUTE, get(answer::<QueueQuery>))
            .route(PageQuery::ROUTE, get(answer::<PageQuery>))
            .route(HistoryQuery::ROUTE, get(answer::<HistoryQuery>))
            .route(DiffQuery::ROUTE, get(answer::<DiffQuery>))
            .route(TopQuery::ROUTE, get(answer::<TopQuery>))
            .route(WhyQuery::ROUTE, get(answer::<WhyQuery>))
            .route(TreeQuery::ROUTE, get(answer::<TreeQuery>))
            .route(VerifyQuery::ROUTE, get(answer::<VerifyQuery>))
            .route(ExportQuery::ROUTE, get(export))
            .route(Intervention::ROUTE, post(intervene))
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
        self.answer_for(Reader::of(handle.clone()), address::ensure_token(store).map_err(refused)?, Some(handle));
        self.published = Some(address::publish(store, self.address).map_err(refused)?);
        Ok(())
    }

    pub(crate) fn answer_for(&self, reader: Reader, token: String, engine: Option<Handle>) {
        let _ = self.shared.subject.set(Subject { reader, token, engine });
        info!("the admin endpoint is at http://{}", self.address);
    }

    async fn listen(&mut self, address: SocketAddr, routes: Router<Arc<Shared>>) -> Result<SocketAddr, AdminError> {
        let refused = |cause| AdminError::Bind(address, cause);
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let bound = listener.local_addr().map_err(refused)?;
        let routes = routes.fallback(async || problem(StatusCode::NOT_FOUND, "there is no such route"));
        let routes = routes.method_not_allowed_fallback(async || {
            problem(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method")
        });
        self.listeners.spawn(axum::serve(listener, routes.with_state(self.shared.clone())).into_future());
        Ok(bound)
    }
}

fn problem(status: StatusCode, error: impl ToString) -> Response {
    (status, Json(Problem { error: error.to_string() })).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self.0 {
            QueryError::Invalid(_) => problem(StatusCode::BAD_REQUEST, self.0),
            QueryError::NotRecorded(_) => problem(StatusCode::NOT_FOUND, self.0),
            _ => problem(StatusCode::SERVICE_UNAVAILABLE, self.0),
        }
    }
}

struct Refusal(QueryError);

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        Self(error)
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(QueryError::Invalid(rejection.body_text()))
    }
}

async fn readyz(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.subject.get().is_some_and(|subject| subject.engine.as_ref().is_none_or(Handle::is_ready)) {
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
    let Some(subject) = shared.subject.get() else {
        return problem(StatusCode::SERVICE_UNAVAILABLE, "warmlog is starting");
    };
    if bears(request.headers(), &subject.token) {
        return next.run(request).await;
    }
    let refusal = problem(StatusCode::UNAUTHORIZED, "send the bearer token that is in the store's admin.token");
    ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

async fn status(State(shared): State<Arc<Shared>>) -> Result<Json<Status>, Refusal> {
    // It is light, and is what someone asks while heavier questions wait.
    Ok(Json(Status { gateway: (shared.gateway)(), ..shared.reader()?.ask(StatusQuery {}).await? }))
}

async fn answer<Q: Question>(State(shared): State<Arc<Shared>>, question: Parsed<Q>) -> Result<Response, Refusal> {
    let (Query(question), turn) = (question?, shared.turn().await?);
    // The turn ends with the work, and not with a client that has gone.
    let work = move |recording: &_| (question.answer(recording).map(|answer| Json(answer).into_response()), turn).0;
    Ok(shared.reader()?.work(work).await?)
}

async fn intervene(
    State(shared): State<Arc<Shared>>,
    body: Result<Json<Intervention>, JsonRejection>,
) -> Result<Json<Receipt>, Refusal> {
    let Json(intervention) = body.map_err(|rejection| QueryError::Invalid(rejection.body_text()))?;
    Ok(Json(shared.reader()?.intervene(intervention).await?))
}

async fn export(State(shared): State<Arc<Shared>>, query: Parsed<ExportQuery>) -> Result<Response, Refusal> {
    let (Query(query), turn) = (query?, shared.turn().await?);
    let export = shared.reader()?.work(move |recording| query.prepare(recording)).await?;
    let (chunks, mut receiver) = mpsc::channel(4);
    let download = Download { chunks: chunks.clone(), runtime: tokio::runtime::Handle::current() };
    spawn_blocking(move || {
        if let Err(error) = export.write_to(download) {
            warn!("an export failed: {error}");
            // What was sent has no directory, so it cannot pass for an archive even if this is lost.
            let _ = chunks.try_send(Err(error));
        }
        drop(turn);
    });
    let body = Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body).into_response())
}

struct Download {
    chunks: mpsc::Sender<io::Result<Bytes>>,
    runtime: tokio::runtime::Handle,
}

impl io::Write for Download {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.runtime.block_on(self.chunks.send_timeout(Ok(Bytes::copy_from_slice(bytes)), EXPORT_PATIENCE));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("its reader has gone, or does not read"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn watch(State(shared): State<Arc<Shared>>, query: Parsed<PageQuery>) -> Result<Response, Refusal> {
    let events = shared.reader()?.follow(query?.0).await?;
    let events = events.map(|event| event.unwrap_or_else(|error| WatchEvent::Error(error.to_string())));
    // JSON escapes the line breaks in its strings, so any others are only spacing.
    let lines = events.map(|event| serde_json::to_string(&event).map(|line| line.replace('\n', " ") + "\n"));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

impl Shared {
    fn reader(&self) -> Result<&Reader, QueryError> {
        Ok(&self.subject.get().ok_or_else(|| QueryError::Unavailable("warmlog is starting".into()))?.reader)
    }

    async fn turn(&self) -> Result<OwnedSemaphorePermit, QueryError> {
        self.queries.clone().acquire_owned().await.map_err(|_| QueryError::Unavailable("warmlog is stopping".into()))
    }
}
