//! A list of a whole feed or namespace: in one answer from the watch cache, or in pages.

use http::StatusCode;
use warmlog_apimachinery::{Form, Namespace};
use warmlog_engine::feed::{End, Page, Source};
use warmlog_store::Text;
use warmlog_store::record::{Encoding, FeedSpec};

use super::answer::{Answer, BATCH_DEADLINE, Batch, Reading};
use super::lookup::reached;
use super::split::ListMetadata;
use super::url::{field_selector, url};
use crate::{ApiError, Cluster};

const PAGE_OF_BODIES: usize = 500;
const PAGE_OF_METADATA: usize = 2000;
/// A page that fails may be too large for the server's minute, so the next try is this many times smaller.
const SHRINK: usize = 4;

pub(crate) struct Scan {
    cluster: Cluster,
    spec: FeedSpec,
    reading: Reading,
    source: Source,
    /// The version that the watch cache was found to have reached.
    floor: Option<u64>,
    page_size: usize,
    token: Option<String>,
    remaining: Option<usize>,
    is_mixed: bool,
    answer: Option<Answer>,
}

impl Scan {
    pub(super) fn new(cluster: Cluster, spec: FeedSpec, reading: Reading, source: Source) -> Self {
        let spec = FeedSpec { namespace: spec.namespace.clone().or_else(|| selected_namespace(&spec)), ..spec };
        // A first page that is too large is never followed by a smaller one, so a list that has failed starts small.
        let starts_small = source == Source::Pages && reading == Reading::Body;
        let page_size = largest_page(reading) / if starts_small { SHRINK * SHRINK } else { 1 };
        Self {
            cluster,
            spec,
            reading,
            source,
            floor: None,
            page_size,
            token: None,
            remaining: None,
            is_mixed: false,
            answer: None,
        }
    }

    /// After a failure, it reads the same page of the server's again.
    pub(super) async fn next(&mut self) -> Result<Page, ApiError> {
        let cluster = self.cluster.clone();
        let read = cluster.within(BATCH_DEADLINE, self.read_batch()).await;
        let Batch { objects, bytes, outline } =
            read.inspect_err(|_| self.page_size = (self.page_size / SHRINK).max(1))?;
        let end = outline.map(|outline| self.end_answer(outline.metadata)).transpose()?.flatten();
        Ok(Page { objects, bytes, remaining: self.remaining.take(), is_resumable: self.token.is_some(), end })
    }

    async fn read_batch(&mut self) -> Result<Batch, ApiError> {
        let mut answer = match self.answer.take() {
            Some(answer) => answer,
            None => self.open().await?,
        };
        let batch = answer.read_batch().await?;
        self.answer = batch.outline.is_none().then_some(answer);
        Ok(batch)
    }

    fn end_answer(&mut self, metadata: ListMetadata) -> Result<Option<End>, ApiError> {
        let ListMetadata { resource_version: version, token, remaining_item_count } = metadata;
        if token.is_some() && token == self.token {
            return Err(ApiError::Malformed("the list would never end: a page leads to itself".into()));
        }
        // A proxy that balances each request may have sent it to another server.
        if version.number() < self.floor {
            return Err(ApiError::Malformed("the list came from a server that is behind".into()));
        }
        self.token = token;
        self.remaining = remaining_item_count;
        self.page_size = (self.page_size * 2).min(largest_page(self.reading));
        Ok(self.token.is_none().then(|| if self.is_mixed { End::Mixed } else { End::At(version) }))
    }

    async fn open(&mut self) -> Result<Answer, ApiError> {
        // The watch cache ignores the limit at version 0. A resource that has none is paged all the same.
        let version = if self.token.is_none() && self.is_cache_enough().await? { "0" } else { "" };
        match self.ask(version).await {
            // The bodies so far are worth keeping, and a repair can bring them to one version.
            Err(ApiError::Refused { status: StatusCode::GONE, newer_token: Some(token), .. })
                if self.reading == Reading::Body =>
            {
                self.token = Some(token.into());
                self.is_mixed = true;
                self.ask(version).await
            }
            other => other,
        }
    }

    async fn is_cache_enough(&mut self) -> Result<bool, ApiError> {
        let Self { cluster, spec, .. } = self;
        let version = async |consistent| Ok::<_, ApiError>(reached(cluster, spec, consistent).await?.number());
        let needed = match self.source {
            Source::Cache => return Ok(true),
            Source::Pages => return Ok(false),
            Source::AtLeast(version) => Some(version),
            Source::Latest => None,
        };
        // Version 0 vouches for nothing, so the watch cache first gets the chance to catch up.
        self.floor = needed.filter(|version| *version > 0);
        if self.floor.is_some() && version(false).await? >= self.floor {
            return Ok(true);
        }
        // From 1.31 on, this read brings the watch cache up to date.
        let latest = version(true).await?;
        let cached = version(false).await?;
        self.floor = needed.or(latest).filter(|needed| cached >= Some(*needed));
        Ok(self.floor.is_some())
    }

    async fn ask(&mut self, version: &str) -> Result<Answer, ApiError> {
        let limit = self.page_size.to_string();
        let token = self.token.as_deref().unwrap_or_default();
        let url = url(&self.spec, &[("limit", &limit), ("continue", token), ("resourceVersion", version)]);
        if self.reading == Reading::Body {
            let accept = Form::of(&self.spec).accept(true);
            return Answer::open(&self.cluster, &url, &accept, self.spec.clone(), self.reading).await;
        }
        let accept = Form { encoding: Encoding::Protobuf, metadata_only: true }.accept(true);
        let spec = FeedSpec { encoding: Encoding::Either, ..self.spec.clone() };
        match Answer::open(&self.cluster, &url, &accept, spec, self.reading).await {
            Ok(answer) if answer.encoding == Encoding::Json => Err(ApiError::NoMetadataForm),
            Err(error) if error.status() == Some(StatusCode::NOT_ACCEPTABLE) => Err(ApiError::NoMetadataForm),
            other => other,
        }
    }
}

fn largest_page(reading: Reading) -> usize {
    if reading == Reading::Body { PAGE_OF_BODIES } else { PAGE_OF_METADATA }
}

/// Asked across namespaces for one of them, the server makes its continue token relative to that namespace and
/// reads it relative to the whole resource. So the second page is empty, or is the first again.
fn selected_namespace(spec: &FeedSpec) -> Option<Text> {
    let is_usable = |name: &&str| spec.resource.namespaced && name.parse::<Namespace>().is_ok();
    field_selector(spec).namespace().filter(is_usable).map(Into::into)
}
