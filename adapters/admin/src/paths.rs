//! What the endpoint and its client agree on: the path of each request, and the body of an error.

use warmlog_engine::Intervention;
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::history::{
    DeletedQuery, DiffQuery, HistoryQuery, TimelineQuery, TopQuery, TreeQuery, VerifyQuery, WhyQuery,
};
use warmlog_inspect::objects::{ManifestQuery, PageQuery, ResourcesQuery};
use warmlog_inspect::records::RecordsQuery;
use warmlog_inspect::report::{QueueQuery, StatusQuery};

pub(crate) const WATCH_ROUTE: &str = "/v1/watch";

pub trait Route {
    const ROUTE: &str;
}

macro_rules! routes {
    ($($request:ty => $path:literal,)*) => { $(impl Route for $request { const ROUTE: &str = $path; })* };
}

routes! {
    StatusQuery => "/v1/status",
    QueueQuery => "/v1/queue",
    PageQuery => "/v1/objects",
    ResourcesQuery => "/v1/resources",
    ManifestQuery => "/v1/manifest",
    DeletedQuery => "/v1/deleted",
    HistoryQuery => "/v1/history",
    TimelineQuery => "/v1/timeline",
    DiffQuery => "/v1/diff",
    TopQuery => "/v1/top",
    WhyQuery => "/v1/why",
    TreeQuery => "/v1/tree",
    VerifyQuery => "/v1/verify",
    ExportQuery => "/v1/export",
    RecordsQuery => "/v1/records",
    Intervention => "/v1/actions",
}

/// The body of every error.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub error: String,
}
