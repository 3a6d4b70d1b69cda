//! What each route does.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use warmlog_engine::driver::Handle;
use warmlog_engine::{Intervention, NoAnswer, Receipt};
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::objects::{PageQuery, WatchEvent};
use warmlog_inspect::recording::Question;
use warmlog_inspect::records::{RecordEvent, RecordsQuery};
use warmlog_inspect::report::{Status, StatusQuery};

use super::Shared;
use super::limits::Permit;
use super::problem::Refusal;
use crate::{Route, StoreClient};

pub(super) const LINES: &str = "application/x-ndjson";
pub(super) const ARCHIVE: &str = "application/octet-stream";
const EXPORT_PATIENCE: Duration = Duration::from_mins(1);
/// Far longer than one step takes on a slow disk.
const STUCK_AFTER: Duration = Duration::from_secs(30);

type Parsed<Q> = Result<Query<Q>, QueryRejection>;
type SharedState = State<Arc<Shared>>;

impl Shared {
    pub(super) fn reader(&self) -> Result<StoreClient, NoAnswer> {
        Ok(self.subject.get().ok_or_else(|| NoAnswer::Unavailable("warmlog is starting".into()))?.reader.lock().clone())
    }

    async fn ask<Q: Question + Route>(&self, question: Q) -> Result<Q::Answer, Refusal> {
        let permit = if question.is_heavy() { &self.limits.heavy } else { &self.limits.light }.admit().await?;
        Ok(self.reader()?.ask_with_permit(question, permit).await?)
    }
}

pub(super) async fn livez(State(shared): SharedState) -> (StatusCode, &'static str) {
    let engine = shared.subject.get().and_then(|subject| subject.engine.as_ref());
    if engine.is_some_and(|engine| engine.since_last_step() > STUCK_AFTER) {
        (StatusCode::SERVICE_UNAVAILABLE, "the engine has stopped making progress\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

pub(super) async fn readyz(State(shared): SharedState) -> (StatusCode, &'static str) {
    if shared.subject.get().is_some_and(|subject| subject.engine.as_ref().is_none_or(Handle::is_ready)) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready; `warmlog status` shows why\n")
    }
}

pub(super) async fn metrics(State(shared): SharedState) -> Result<Response, Refusal> {
    let text = run_blocking(move || (shared.reports.metrics)()).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

pub(super) async fn status(State(shared): SharedState, query: Parsed<StatusQuery>) -> Result<Json<Status>, Refusal> {
    let mut status = shared.ask(query?.0).await?;
    status.gateway = status.gateway.or_else(&shared.reports.gateway);
    Ok(Json(status))
}

pub(super) async fn answer<Q: Question + Route>(
    State(shared): SharedState,
    question: Parsed<Q>,
) -> Result<Response, Refusal> {
    let answer = shared.ask(question?.0).await?;
    run_blocking(move || Json(answer).into_response()).await
}

pub(super) async fn intervene(
    State(shared): SharedState,
    body: Result<Json<Intervention>, JsonRejection>,
) -> Result<Json<Receipt>, Refusal> {
    Ok(Json(shared.reader()?.intervene(body?.0).await?))
}

pub(super) async fn export(State(shared): SharedState, query: Parsed<ExportQuery>) -> Result<Response, Refusal> {
    let chunks = shared.reader()?.archive(query?.0, Some(EXPORT_PATIENCE), shared.limits.heavy.admit().await?).await?;
    Ok(([(CONTENT_TYPE, ARCHIVE)], Body::from_stream(chunks)).into_response())
}

pub(super) async fn watch(State(shared): SharedState, query: Parsed<PageQuery>) -> Result<Response, Refusal> {
    let Query(query) = query?;
    let permit = shared.limits.streams.admit().await?;
    let events = shared.reader()?.follow(query).await?;
    Ok(lines(events.map(|event| event.unwrap_or_else(|error| WatchEvent::Error(error.to_string()))), permit))
}

pub(super) async fn records(State(shared): SharedState, query: Parsed<RecordsQuery>) -> Result<Response, Refusal> {
    let Query(query) = query?;
    let permit = shared.limits.streams.admit().await?;
    let events = shared.reader()?.records(query, move || shared.limits.heavy.wait()).await?;
    Ok(lines(events.map(|event| event.unwrap_or_else(|error| RecordEvent::Error(error.to_string()))), permit))
}

fn lines(events: impl Stream<Item = impl Serialize> + Send + 'static, permit: Permit) -> Response {
    let lines = events.map(move |event| {
        let _held = &permit;
        // JSON escapes the line breaks in its strings, so any others are only spacing.
        serde_json::to_string(&event).map(|line| line.replace('\n', " ") + "\n")
    });
    ([(CONTENT_TYPE, LINES)], Body::from_stream(lines)).into_response()
}

/// The runtime's threads also carry the feeds.
async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
