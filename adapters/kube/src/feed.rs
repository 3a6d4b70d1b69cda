//! Sends a feed's requests. The engine decides what to ask, and what an answer means.

use std::time::Duration;

use futures::future::{OptionFuture, try_join_all};
use tokio::sync::OwnedSemaphorePermit;
use warmlog_apimachinery::Form;
use warmlog_apimachinery::documents::definition_path;
use warmlog_engine::Opening;
use warmlog_engine::driver::Handle;
use warmlog_engine::feed::{Fault, FaultKind, NextRequest, Query, Reply, Request};
use warmlog_store::Key;
use warmlog_store::record::{Encoding, FeedId, FeedSpec};

use crate::head_start::HeadStart;
use crate::list::{At, List, look_up, reached};
use crate::sample::sample;
use crate::watch::Watch;
use crate::{ApiError, Cluster, identity};

/// Runs until the feed is closed. Until the last reply is committed, it reads at most one page more.
pub async fn drive(cluster: Cluster, handle: Handle, feed: FeedId, opening: Opening) {
    let Opening { mut next, closed } = opening;
    // The feed may have been recorded in another encoding than the run would choose now.
    let spec = handle.call(move |engine| Some(FeedSpec::clone(&engine.state().cache.table(feed)?.spec))).await;
    let Ok(Some(spec)) = spec else { return };
    let (seat, list, audit, watch, head_start) = Default::default();
    let mut client = FeedClient { cluster, seat, handle: handle.clone(), feed, spec, list, audit, watch, head_start };
    let work = async {
        loop {
            let reply = client.carry_out(next).await;
            match handle.call(move |engine| engine.advance(feed, reply)).await {
                Ok(Some(following)) => next = following,
                _ => return,
            }
        }
    };
    tokio::select! {
        () = handle.while_running(work) => {}
        _ = closed => {}
    }
}

/// Tries the two verbs that a feed needs, at next to no cost. An error comes with its verb.
pub async fn check_access(cluster: &Cluster, spec: &FeedSpec) -> Result<(), (&'static str, ApiError)> {
    let cluster = &cluster.linked().await.map_err(|error| ("list", error))?;
    let version = reached(cluster, spec, false).await.map_err(|error| ("list", error))?;
    // A watch opens in a form that the server cannot send, and fails only at its first event.
    if spec.encoding == Encoding::Protobuf {
        sample(cluster, spec, &[Form::of(spec)]).await.map_err(|error| ("list", error))?;
    }
    Watch::open(cluster, spec, &version, Duration::from_secs(1)).await.map(drop).map_err(|error| ("watch", error))
}

struct FeedClient {
    cluster: Cluster,
    seat: Option<OwnedSemaphorePermit>,
    handle: Handle,
    feed: FeedId,
    spec: FeedSpec,
    list: List,
    audit: List,
    watch: Option<Watch>,
    /// It lasts from the first probe to the end of the first watch.
    head_start: Option<HeadStart>,
}

impl FeedClient {
    async fn carry_out(&mut self, NextRequest { after, request }: NextRequest) -> Reply {
        let ends_watch = !matches!(request, Request::Read | Request::Audit(_)) && self.watch.take().is_some();
        if ends_watch || matches!(request, Request::List(_)) {
            self.head_start = None;
        }
        if request != Request::NextPage {
            self.list = List::Ended;
        }
        if !after.is_zero() {
            tokio::time::sleep(after).await;
        }
        let verb = match request {
            Request::Identify => "connect",
            Request::Probe { .. } | Request::List(_) | Request::NextPage => "list",
            Request::Watch { .. } | Request::Read | Request::Audit(_) => "watch",
        };
        self.ask(request).await.unwrap_or_else(|error| Reply::Failed(self.fault(verb, error)))
    }

    fn fault(&mut self, verb: &str, error: ApiError) -> Fault {
        let kind = error.fault_kind();
        if kind == FaultKind::UnknownField {
            self.spec.encoding = Encoding::Json;
        }
        let error = if self.spec.sensitive { error.without_quotes() } else { error };
        Fault { kind, message: format!("cannot {verb}: {error}") }
    }

    async fn ask(&mut self, request: Request) -> Result<Reply, ApiError> {
        match request {
            Request::Identify => self.identify().await,
            Request::Probe { consistent, witnesses } => self.probe(consistent, &witnesses).await,
            Request::List(query) => {
                self.audit = List::Ended;
                self.list = self.begin(query).await;
                self.next_page().await
            }
            Request::NextPage => self.next_page().await,
            Request::Watch { from, timeout, nudge } => {
                if nudge {
                    // The read can take 100 ms, so it runs beside the watch.
                    let cluster = self.cluster.clone();
                    let spec = self.spec.clone();
                    tokio::spawn(async move { reached(&cluster, &spec, true).await });
                }
                self.head_start.iter_mut().for_each(|head_start| head_start.note_reached(&from));
                self.watch = Some(Watch::open(&self.cluster, &self.spec, &from, timeout).await?);
                Ok(Reply::Opened)
            }
            Request::Audit(query) => {
                self.audit = self.begin(query).await;
                self.read().await
            }
            Request::Read => self.read().await,
        }
    }

    /// Only here does the feed move to another connection, and so perhaps to another server.
    async fn identify(&mut self) -> Result<Reply, ApiError> {
        if !self.cluster.has_usable_link().await? {
            let (cluster, seat) = self.cluster.seated(self.feed).await?;
            self.cluster = cluster;
            self.seat = Some(seat);
        }
        let identity = identity::identify(&self.cluster, &self.spec.resource).await?;
        self.spec.resource.clone_from(&identity.resource);
        self.head_start = HeadStart::take(&self.cluster, self.feed, &self.spec);
        Ok(Reply::Identified(identity))
    }

    async fn probe(&mut self, consistent: bool, witnesses: &[Key]) -> Result<Reply, ApiError> {
        let Self { cluster, spec, .. } = self;
        let found = try_join_all(witnesses.iter().map(|key| look_up(cluster, spec, key, At::of(consistent)))).await?;
        let lookups = Vec::from_iter(found.into_iter().map(|(lookup, _)| lookup));
        let target = match lookups.iter().max_by_key(|lookup| lookup.at.number()) {
            Some(newest) => newest.at.clone(),
            None => reached(cluster, spec, consistent).await?,
        };
        self.head_start.iter_mut().for_each(|head_start| head_start.note_target(&target));
        Ok(Reply::Probed { target, lookups })
    }

    async fn begin(&mut self, query: Query) -> List {
        // A change to the definition always leads to a list of bodies.
        if matches!(query, Query::Bodies(_))
            && let Some(presentation) = identity::presentation(&self.cluster, &self.spec.resource).await
        {
            let path = definition_path(&self.spec.resource);
            let _ =
                self.handle.call(move |engine| engine.note_document(&path, presentation.to_string().as_bytes())).await;
        }
        List::new(self.cluster.clone(), self.spec.clone(), query)
    }

    async fn next_page(&mut self) -> Result<Reply, ApiError> {
        let page = self.list.next().await.ok_or_else(|| ApiError::Unreachable("no list is open".into()))?;
        page.map(Reply::Page)
    }

    /// Events and an audit's pages take turns, so that neither starves the other.
    async fn read(&mut self) -> Result<Reply, ApiError> {
        let Some(watch) = &mut self.watch else { return Ok(Reply::Ended) };
        let page = tokio::select! {
            events = watch.read(&self.cluster) => {
                let Some(events) = events? else { return Ok(Reply::Ended) };
                if let Some((head_start, last)) = self.head_start.as_mut().zip(events.last()) {
                    head_start.note_reached(last.version());
                }
                return Ok(Reply::Events(events));
            }
            Some(Some(bookmark)) = OptionFuture::from(self.head_start.as_mut().map(HeadStart::bookmark)) => {
                return Ok(Reply::Events(vec![bookmark]));
            }
            Some(page) = self.audit.next() => page,
            () = self.handle.interrupted() => return Ok(Reply::Events(Vec::new())),
        };
        if page.is_err() {
            self.audit = List::Ended;
        }
        Ok(Reply::Audited(page.map_err(|error| self.fault("list", error))))
    }
}
