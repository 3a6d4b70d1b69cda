//! Every route, once, for both the router and the OpenAPI document.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router, middleware};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use warmlog_engine::{Intervention, Receipt};
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::history::{
    DeletedQuery, DiffQuery, HistoryQuery, TimelineQuery, TopQuery, TreeQuery, VerifyQuery, WhyQuery,
};
use warmlog_inspect::objects::{ManifestQuery, PageQuery, ResourcesQuery, WatchEvent};
use warmlog_inspect::recording::Question;
use warmlog_inspect::records::{RecordEvent, RecordsQuery};
use warmlog_inspect::report::{QueueQuery, StatusQuery};

use super::access::{self, Right};
use super::openapi::{self, Input, Operation, Output};
use super::problem::Refusal;
use super::{Shared, answers, page};
use crate::Route;
use crate::paths::WATCH_ROUTE;

const MAX_BODY_BYTES: usize = 64 << 10;

type Entry = (Operation, MethodRouter<Arc<Shared>>);

fn open_routes() -> Vec<Entry> {
    let text = |path, summary, handler| {
        (Operation { path, summary, right: None, input: Input::None, output: Output::Bytes("text/plain") }, handler)
    };
    vec![
        text("/livez", "200 once the process listens, and 503 while its engine is stuck", get(answers::livez)),
        text("/readyz", "200 once every configured feed has caught up, and 503 before", get(answers::readyz)),
        text("/metrics", "Metrics, in Prometheus's text format", get(answers::metrics)),
    ]
}

fn guarded_routes() -> Vec<Entry> {
    let read = |path, summary, input, output| Operation { path, summary, right: Some(Right::Read), input, output };
    let act = Operation {
        path: Intervention::ROUTE,
        summary: "Retry or trigger keys, pause or resume a controller, or make a feed list",
        right: Some(Right::Act),
        input: Input::body::<Intervention>(),
        output: Output::json::<Receipt>(),
    };
    let export = (Input::query::<ExportQuery>(), Output::Bytes(answers::ARCHIVE));
    let watch = (Input::query::<PageQuery>(), Output::lines::<WatchEvent>());
    let records = (Input::query::<RecordsQuery>(), Output::lines::<RecordEvent>());
    vec![
        (question::<StatusQuery>("The store, its feeds and its controllers").0, get(answers::status)),
        question::<QueueQuery>("The keys that are running, failing, due or on a timer"),
        question::<PageQuery>("A page of one resource's objects, now or in the past"),
        question::<ResourcesQuery>("The recorded resources, with their categories and columns"),
        question::<ManifestQuery>("One object as YAML"),
        question::<DeletedQuery>("The objects that have gone"),
        question::<HistoryQuery>("Every version of an object, as differences"),
        question::<TimelineQuery>("What happened in a namespace, a selection or an owner's tree, with its Events"),
        question::<DiffQuery>("How the objects at one moment differ from those at another"),
        question::<TopQuery>("The busiest keys of a period, and its activity over time"),
        question::<WhyQuery>("Each attempt for an object: its triggers, its requests and its end"),
        question::<TreeQuery>("An object's owners and dependents"),
        question::<VerifyQuery>("Whether all of the history can be read"),
        (
            read(ExportQuery::ROUTE, "The history, or part of it, as an archive", export.0, export.1),
            get(answers::export),
        ),
        (
            read(WATCH_ROUTE, "The objects that match, and then each change to them", watch.0, watch.1),
            get(answers::watch),
        ),
        (
            read(RecordsQuery::ROUTE, "The log's records after a position, as they come", records.0, records.1),
            get(answers::records),
        ),
        (act, post(answers::intervene)),
        (read("/v1/openapi.json", "This document", Input::None, Output::Bytes("application/json")), get(describe)),
    ]
}

fn question<Q: Question + Route>(summary: &'static str) -> Entry {
    let input = Input::query::<Q>();
    let output = Output::json::<Q::Answer>();
    (Operation { path: Q::ROUTE, summary, right: Some(Right::Read), input, output }, get(answers::answer::<Q>))
}

async fn describe() -> Json<serde_json::Value> {
    Json(openapi::document(open_routes().into_iter().chain(guarded_routes()).map(|(operation, _)| operation)))
}

pub(super) fn probes(shared: &Arc<Shared>) -> Router {
    router(open_routes(), Router::new(), shared)
}

pub(super) fn all(shared: &Arc<Shared>) -> Router {
    router(open_routes().into_iter().chain(guarded_routes()).collect(), page::routes(), shared)
}

fn router(routes: Vec<Entry>, files: Router<Arc<Shared>>, shared: &Arc<Shared>) -> Router {
    let add = |router: Router<_>, (operation, handler): Entry| {
        let guard = |right| middleware::from_fn_with_state((shared.clone(), right), access::require);
        router.route(operation.path, operation.right.map(guard).into_iter().fold(handler, MethodRouter::route_layer))
    };
    let api = routes.into_iter().fold(Router::new(), add);
    api.fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(middleware::map_response(keep_private))
        .merge(files)
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(shared.clone())
}

/// A browser must not keep an answer on disk, nor take an object's text for a page.
async fn keep_private(mut response: Response) -> Response {
    let headers = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
