//! The pages that answer a feed's query. The next is read while the engine takes in the last.

use futures::future::try_join_all;
use tokio_util::task::AbortOnDropHandle;
use warmlog_engine::feed::{End, Page, Query, Source};
use warmlog_store::record::FeedSpec;
use warmlog_store::{Key, ResourceVersion};

use super::answer::Reading;
use super::lookup::{At, look_up};
use super::scan::Scan;
use crate::{ApiError, Cluster};

const KEYS_AT_ONCE: usize = 12;

#[derive(Default)]
pub(crate) enum List {
    #[default]
    Ended,
    Idle(Reader),
    Reading(AbortOnDropHandle<(Reader, Result<Page, ApiError>)>),
}

pub(crate) enum Reader {
    Scan(Box<Scan>),
    Keys(Box<Keys>),
}

pub(crate) struct Keys {
    cluster: Cluster,
    spec: FeedSpec,
    left: Vec<Key>,
    at: Option<ResourceVersion>,
}

impl List {
    pub(crate) fn new(cluster: Cluster, spec: FeedSpec, query: Query) -> Self {
        let (spec, reading, source) = match query {
            Query::Bodies(source) => (spec, Reading::Body, source),
            Query::Metadata(source) => (spec, Reading::Version, source),
            Query::Namespace(name) => (FeedSpec { namespace: Some(name), ..spec }, Reading::Body, Source::Cache),
            Query::Keys { keys, at } => return Self::Idle(Reader::Keys(Keys { cluster, spec, left: keys, at }.into())),
        };
        Self::Idle(Reader::Scan(Scan::new(cluster, spec, reading, source).into()))
    }

    /// `None` after the last page. It can be cancelled, and called again after a failure.
    pub(crate) async fn next(&mut self) -> Option<Result<Page, ApiError>> {
        self.read_ahead();
        let Self::Reading(task) = self else { return None };
        let read = task.await;
        *self = Self::Ended;
        let Ok((reader, page)) = read else { return Some(Err(ApiError::Unreachable("the list was cut off".into()))) };
        if !page.as_ref().is_ok_and(|page| page.end.is_some()) {
            *self = Self::Idle(reader);
        }
        if page.is_ok() {
            self.read_ahead();
        }
        Some(page)
    }

    fn read_ahead(&mut self) {
        *self = match std::mem::take(self) {
            Self::Idle(mut reader) => Self::Reading(AbortOnDropHandle::new(tokio::spawn(async move {
                let page = match &mut reader {
                    Reader::Scan(scan) => scan.next().await,
                    Reader::Keys(keys) => keys.next().await,
                };
                (reader, page)
            }))),
            other => other,
        };
    }
}

impl Keys {
    async fn next(&mut self) -> Result<Page, ApiError> {
        let rest = self.left.len().saturating_sub(KEYS_AT_ONCE);
        let at = self.at.as_ref().map_or(At::Cache, At::Exactly);
        let found =
            try_join_all(self.left[rest..].iter().map(|key| look_up(&self.cluster, &self.spec, key, at))).await?;
        self.left.truncate(rest);
        Ok(Page {
            bytes: found.iter().map(|(_, bytes)| bytes).sum(),
            objects: found.into_iter().filter_map(|(lookup, _)| lookup.found).collect(),
            end: self.left.is_empty().then_some(End::Mixed),
            ..Page::default()
        })
    }
}
