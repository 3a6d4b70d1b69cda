//! Running a query: its objects one by one, all at once, or as they change.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::api::ApiResource;
use kube::core::GroupVersionKind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tracing::warn;
use warmlog_inspect::objects::{self, ObjectPage, PageQuery, ResourcesQuery};
use warmlog_inspect::recording::When;

use super::{Query, QueryError, Reader, Target};

/// One recorded object. Of a sensitive one there is only the metadata that is logged.
#[derive(Clone)]
pub struct Found {
    resource: Arc<ApiResource>,
    metadata: Metadata,
    json: Box<RawValue>,
    as_of: Option<Timestamp>,
}

#[derive(Clone, Deserialize)]
struct Metadata {
    namespace: Option<String>,
    name: String,
}

/// What [`Reader::watch`] yields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum WatchEvent {
    /// An object that matched at the start, or has begun to.
    Added(Found),
    /// A new version of one.
    Modified(Found),
    /// The last state of one that went, or no longer matches.
    Removed(Found),
}

impl Found {
    /// Its resource, in the version that was recorded.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Its namespace, unless it is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The moment that it was read at, by the store's time.
    pub fn as_of(&self) -> Option<Timestamp> {
        self.as_of
    }

    /// The object as a Rust type, such as `Pod`, `DynamicObject` or `serde_json::Value`.
    pub fn decode<K: DeserializeOwned>(&self) -> serde_json::Result<K> {
        serde_json::from_str(self.json.get())
    }

    /// The object's JSON as it was recorded, which may be nested too deeply to decode.
    pub fn json(&self) -> &str {
        self.json.get()
    }

    fn new(resource: &Arc<ApiResource>, json: Box<RawValue>) -> Result<Self, QueryError> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: Metadata,
        }
        let Outline { metadata } = serde_json::from_str(json.get()).map_err(QueryError::unavailable)?;
        Ok(Self { resource: resource.clone(), metadata, json, as_of: None })
    }
}

impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Found")
            .field("kind", &self.resource.kind)
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .finish()
    }
}

impl Reader {
    /// Gives each object to `visitor` until it breaks off, holding only a page of them at a time.
    /// The objects of one resource are all of one moment.
    pub async fn visit(
        &self,
        query: &Query,
        mut visitor: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<(), QueryError> {
        let mut run = Run::new(self, query);
        for target in run.targets().await? {
            let visited = match target {
                Ok(target) => run.visit(&target, &mut visitor).await,
                Err(error) => Err(error),
            };
            if run.tolerate(visited)?.is_some_and(|flow| flow.is_break()) {
                break;
            }
        }
        run.finish()
    }

    /// Every object. To keep what was found before an error, use [`visit`](Self::visit).
    pub async fn collect(&self, query: &Query) -> Result<Vec<Found>, QueryError> {
        let mut all = Vec::new();
        self.visit(query, |found| {
            let _: () = all.push(found);
            ControlFlow::Continue(())
        })
        .await
        .map(|()| all)
    }

    /// The one resource that the query is about. It is an error if there are several.
    pub async fn resource(&self, query: &Query) -> Result<ApiResource, QueryError> {
        Ok(resource_of(&Run::new(self, query).one_resource().await?.0))
    }

    /// The objects that match, and then each change to them. The query must be about one resource.
    /// A name that is not there yet is waited for.
    ///
    /// The stream of a stopped store ends after its objects. That of a live one ends with an error
    /// when the process stops, or when it is read so slowly that it falls far behind.
    pub async fn watch(&self, query: &Query) -> Result<BoxStream<'static, Result<WatchEvent, QueryError>>, QueryError> {
        let (page, targets) = Run::new(self, query).one_resource().await?;
        let mut request = page_query(query, &targets[0]);
        request.namespace.take_if(|_| targets.iter().any(|target| target.namespace != targets[0].namespace));
        request.name.take_if(|_| targets.len() > 1);

        let resource = Arc::new(resource_of(&page));
        let is_wanted = move |found: &Found| {
            let in_namespace = |target: &Target| {
                target.namespace.as_deref().zip(found.namespace()).is_none_or(|(asked, own)| asked == own)
            };
            targets
                .iter()
                .any(|target| in_namespace(target) && target.name.as_ref().is_none_or(|name| name == found.name()))
        };
        // A stopped store's time is that of its end.
        let (page_time, began) = (page.time, Instant::now());
        let event = move |line| {
            let (wrap, json): (fn(Found) -> WatchEvent, _) = match line {
                objects::WatchEvent::Added(json) => (WatchEvent::Added, json),
                objects::WatchEvent::Modified(json) => (WatchEvent::Modified, json),
                objects::WatchEvent::Removed(json) => (WatchEvent::Removed, json),
                objects::WatchEvent::Error(problem) => return Err(QueryError::Unavailable(problem)),
            };
            let as_of = page_time.checked_add(began.elapsed()).ok();
            Ok(Some(Found { as_of, ..Found::new(&resource, json)? }).filter(&is_wanted).map(wrap))
        };
        let lines = self.0.follow(request).await.map_err(QueryError::from_engine)?;
        Ok(lines.map_err(QueryError::from_engine).try_filter_map(move |line| std::future::ready(event(line))).boxed())
    }
}

struct Run<'a> {
    reader: &'a Reader,
    query: &'a Query,
    /// One moment for all of the query.
    at: Option<When>,
    /// The resources and versions that have been given whole.
    listed: BTreeSet<(String, String)>,
    notices: BTreeSet<String>,
    errors: Vec<QueryError>,
}

impl<'a> Run<'a> {
    fn new(reader: &'a Reader, query: &'a Query) -> Self {
        Self {
            reader,
            query,
            at: query.at.clone().and_then(Result::ok),
            listed: BTreeSet::new(),
            notices: BTreeSet::new(),
            errors: Vec::new(),
        }
    }

    /// With the recorded members of each category in its place.
    async fn targets(&mut self) -> Result<Vec<Result<Target, QueryError>>, QueryError> {
        let targets = self.query.targets()?;
        let namespace = self.query.namespace.clone().or_else(|| self.query.default_namespace.clone());
        // If the store does not answer, each target will say so.
        let Ok(recorded) = self.reader.0.ask(ResourcesQuery { namespace, at: self.at }).await else {
            return Ok(targets);
        };
        self.at = recorded.at;
        self.tell(&recorded.notices);
        let expand = |target: Result<Target, QueryError>| {
            let members = target.iter().filter(|target| target.name.is_none()).flat_map(|target| {
                let members = recorded.items.iter().filter(|it| it.categories.contains(&target.resource));
                members.map(|it| Target { resource: format!("{}.{}", it.plural, it.group), ..target.clone() })
            });
            let mut members = Vec::from_iter(members);
            members.dedup_by(|a, b| a.resource == b.resource);
            if members.is_empty() { vec![target] } else { members.into_iter().map(Ok).collect() }
        };
        Ok(targets.into_iter().flat_map(expand).collect())
    }

    fn tell(&mut self, notices: &[String]) {
        for notice in notices.iter().filter(|notice| self.notices.insert((*notice).clone())) {
            self.query.on_notice.as_ref().map_or_else(|| warn!("{notice}"), |take| take(notice));
        }
    }

    async fn visit(
        &mut self,
        target: &Target,
        visitor: &mut impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, QueryError> {
        let mut request = PageQuery { at: self.at, ..page_query(self.query, target) };
        loop {
            let page = self.page(target, request.clone()).await?;
            // A selector that leaves out a manifest's object does not make it missing.
            if let Some(name) = target.name.clone().filter(|_| page.items.is_empty() && !self.query.is_narrowed()) {
                let namespace = target.namespace.clone().filter(|_| page.namespaced);
                return Err(QueryError::NotFound { resource: described(&page), namespace, name });
            }
            // A category and one of its members may both be named.
            if target.name.is_none()
                && request.token.is_none()
                && !self.listed.insert((described(&page), page.version.clone()))
            {
                return Ok(ControlFlow::Continue(()));
            }
            let resource = Arc::new(resource_of(&page));
            for json in page.items {
                if visitor(Found { as_of: Some(page.time), ..Found::new(&resource, json)? }).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            request.token = page.token;
            if request.token.is_none() || target.name.is_some() {
                return Ok(ControlFlow::Continue(()));
            }
        }
    }

    /// The description of the one resource, and at least one target.
    async fn one_resource(mut self) -> Result<(ObjectPage, Vec<Target>), QueryError> {
        let mut pages = Vec::new();
        let mut targets = Vec::new();
        for target in self.targets().await? {
            let Some(target) = self.tolerate(target)? else { continue };
            let page =
                self.page(&target, PageQuery { limit: Some(0), at: self.at, ..page_query(self.query, &target) }).await;
            if let Some(page) = self.tolerate(page)? {
                pages.push(page);
                targets.push(target);
            }
        }
        self.finish()?;
        let types = Vec::from_iter(
            pages.iter().map(|page| format!("{} ({})", described(page), page.version)).collect::<BTreeSet<_>>(),
        );
        match (pages.pop(), types.len()) {
            (Some(page), 1) => Ok((page, targets)),
            (None, _) => Err(QueryError::Invalid("the query names no resource".into())),
            _ => Err(QueryError::Invalid(format!(
                "this needs one resource type, but the query has {}",
                types.join(", ")
            ))),
        }
    }

    async fn page(&mut self, target: &Target, request: PageQuery) -> Result<ObjectPage, QueryError> {
        let page = self.reader.0.ask(request).await.map_err(QueryError::from_engine);
        if let Some((file, line, problem)) =
            target.conflict.clone().filter(|_| !page.as_ref().is_ok_and(|it| !it.namespaced))
        {
            return Err(QueryError::Manifest { file, line: Some(line), problem });
        }
        let page = page?;
        if let (Some(name), None, true) = (&target.name, &target.namespace, page.namespaced) {
            return Err(QueryError::Invalid(format!(
                "{} {name:?} cannot be found across all namespaces; give its namespace",
                described(&page)
            )));
        }
        self.tell(&page.notices);
        Ok(page)
    }

    /// Returns `None` for an error that does not end the query.
    fn tolerate<T>(&mut self, step: Result<T, QueryError>) -> Result<Option<T>, QueryError> {
        match step {
            Err(error) if self.query.ignored.iter().any(|is_ignored| is_ignored(&error)) => Ok(None),
            Err(error) if self.query.continue_on_error => {
                // Report a resource that is not recorded once, and not for each name.
                if self.errors.last().is_none_or(|last| last.to_string() != error.to_string()) {
                    self.errors.push(error);
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn finish(&mut self) -> Result<(), QueryError> {
        match self.errors.len() {
            0 => Ok(()),
            1 => Err(self.errors.remove(0)),
            _ => Err(QueryError::Several(std::mem::take(&mut self.errors))),
        }
    }
}

fn page_query(query: &Query, target: &Target) -> PageQuery {
    PageQuery {
        resource: target.resource.clone(),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
        label_selector: query.labels.clone(),
        field_selector: query.fields.clone(),
        at: query.at.clone().and_then(Result::ok),
        envelopes: query.metadata_only,
        ..PageQuery::default()
    }
}

fn resource_of(page: &ObjectPage) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(&page.group, &page.version, &page.kind), &page.plural)
}

fn described(page: &ObjectPage) -> String {
    format!("{}.{}", page.plural, page.group).trim_end_matches('.').into()
}
