//! Answering a read from its feed, once the feed holds a state that the read allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::Response;
use http::header::WARNING;
use tokio::sync::watch::Receiver;
use tokio::time::timeout;
use warmlog_engine::cache::Table;
use warmlog_engine::health::Condition;
use warmlog_inspect::report::{Local, Upstream};
use warmlog_kube::Cluster;
use warmlog_store::record::FeedSpec;

use super::feeds::{FeedView, Feeds};
use super::list::{self, Page};
use super::negotiation::{Negotiated, refused};
use super::read::Read;
use super::response::Client;
use super::watch::{self, Start};
use crate::protocol::{Verb, VersionMatch, deadline};

/// A busy feed passes any version this soon, with no need to ask for a bookmark.
const WAIT_FOR_AN_EVENT: Duration = Duration::from_millis(20);
/// After this, the server is asked whether a bookmark can come at all.
const WAIT_FOR_THE_WATCH_CACHE: Duration = Duration::from_millis(250);
/// Enough for a second short watch.
const WAIT_FOR_A_BOOKMARK: Duration = Duration::from_secs(5);

/// A feed that got none in that time is not waited for again this soon.
const TRY_A_BOOKMARK_AGAIN: Duration = Duration::from_mins(10);

/// A feed is not tiny if it has this many bytes for each object that a tiny one may have. It is about a pod's size.
const TINY_BYTES_EACH: usize = 8 << 10;

/// The metadata of a smaller feed comes sooner than a bookmark, and costs the server a fraction of a streaming list.
const COMPARED_OBJECTS: usize = 10_000;

type Answer = Result<(Local, Response), Upstream>;

/// An error is the reason to send the read upstream.
pub(super) async fn answer(feeds: &Feeds, read: Read, client: Client) -> Answer {
    // Half of its own time is left for the server.
    let limit = read.timeout.map_or(Duration::MAX, |all| all / 2);
    timeout(client.patience.min(limit), prepare(feeds, read, client)).await.unwrap_or(Err(Upstream::NotCaughtUp))
}

async fn prepare(feeds: &Feeds, Read { scope, mut verb, timeout }: Read, client: Client) -> Answer {
    let deadline = deadline(timeout);
    let spec = feeds.spec(&scope, verb.starts_a_feed()).await?;
    if let Verb::StreamingList { at: at @ VersionMatch::Latest, .. } = &mut verb {
        // Read the version before the feed starts, so that its first list or its catch-up reaches it too.
        *at = VersionMatch::NotOlderThan(latest(&feeds.cluster_for(&scope), &spec, true).await?);
    }
    let negotiated = feeds.negotiated(&scope, &spec, verb.starts_a_feed()).await?;
    let feed_view = negotiated.feed.feed_view.subscribe();
    let may_compare = matches!(verb, Verb::StreamingList { .. });
    let mut reading = Reading { feeds, feed_view, negotiated: negotiated.clone(), spec, may_compare };
    // A feed that the server refuses is left to expire.
    if reading.feed_view.borrow().condition != Condition::Failing {
        negotiated.feed.touch();
    }

    let (kind, table, version) = match &verb {
        Verb::List { at: VersionMatch::Latest, .. } => {
            reading.state(VersionMatch::Latest).await.map(|(table, at)| (Local::ConsistentList, table, at))?
        }
        Verb::List { at, .. } => reading.state(*at).await.map(|(table, at)| (Local::List, table, at))?,
        Verb::StreamingList { at, .. } => {
            reading.state(*at).await.map(|(table, at)| (Local::StreamingList, table, at))?
        }
        Verb::Watch { after, .. } => (Local::Watch, reading.holding(*after).await?, *after),
        Verb::NextPage { token, .. } => (
            Local::Page,
            negotiated.feed.paging.lock().find(token.version).ok_or(Upstream::VersionNotHeld)?,
            token.version,
        ),
    };
    let negotiated = feeds.renewed(&scope, negotiated, &table).await?;
    let mut response = match verb {
        Verb::List { limit, .. } => {
            list::respond(Page { table, version, after: None, limit }, negotiated.clone(), client)
        }
        Verb::NextPage { token, limit } => list::respond(
            Page { after: Some(token.last_key(table.spec().namespace.as_deref())), table, version, limit },
            negotiated.clone(),
            client,
        ),
        Verb::StreamingList { bookmarks, .. } | Verb::Watch { bookmarks, .. } => {
            let start = Start { table, version, sends_objects: kind == Local::StreamingList, bookmarks, deadline };
            watch::respond(start, negotiated.clone(), client)
        }
    };
    negotiated.warnings.iter().for_each(|warning| _ = response.headers_mut().append(WARNING, warning.clone()));
    Ok((kind, response))
}

fn at_its_version(table: Arc<Table>) -> Result<(Arc<Table>, u64), Upstream> {
    table.version().map(|version| (table, version)).ok_or(Upstream::Refused)
}

fn is_tiny(table: &Table, objects: usize) -> bool {
    let bytes = || table.objects().filter_map(|object| object.body.size()).sum::<usize>();
    table.count() < objects && bytes() < objects.saturating_mul(TINY_BYTES_EACH)
}

/// How far the resource has come: in etcd, or else in the server's watch cache.
async fn latest(cluster: &Cluster, spec: &FeedSpec, consistent: bool) -> Result<u64, Upstream> {
    warmlog_kube::reached(cluster, spec, consistent).await.map_err(refused)?.number().ok_or(Upstream::Refused)
}

struct Reading<'a> {
    feeds: &'a Feeds,
    negotiated: Arc<Negotiated>,
    spec: FeedSpec,
    feed_view: Receiver<FeedView>,
    /// Whether a list of metadata may stand in for a bookmark. An informer's start is worth that.
    may_compare: bool,
}

impl Reading<'_> {
    /// A table that `at` allows, and the version to give for it.
    async fn state(&mut self, at: VersionMatch) -> Result<(Arc<Table>, u64), Upstream> {
        let table = self.settled(|_| true).await?.table;
        match at {
            VersionMatch::Any => at_its_version(table),
            VersionMatch::Exactly(version) => {
                table.is_at(version).then_some((table, version)).ok_or(Upstream::VersionNotHeld)
            }
            VersionMatch::Latest if is_tiny(&table, self.feeds.settings.tiny_feed) => Err(Upstream::TinyFeed),
            VersionMatch::Latest => self.reach(self.latest(true).await?).await,
            VersionMatch::NotOlderThan(version) => self.reach(version).await,
        }
    }

    fn cluster(&self) -> Cluster {
        self.feeds.cluster.of_feed(self.negotiated.feed.id)
    }

    async fn latest(&self, consistent: bool) -> Result<u64, Upstream> {
        latest(&self.cluster(), &self.spec, consistent).await
    }

    /// A table that has every change after `version`. A list under way will not have them, so it is not waited for.
    async fn holding(&mut self, version: u64) -> Result<Arc<Table>, Upstream> {
        let holds = |feed_view: &FeedView| feed_view.table.changes_after(version).is_some();
        let _ =
            self.feed_view.wait_for(|feed_view| feed_view.condition != Condition::Behind || !holds(feed_view)).await;
        if !holds(&self.feed_view.borrow()) {
            return Err(Upstream::VersionNotHeld);
        }
        let feed_view = self.settled(|_| true).await?;
        holds(&feed_view).then_some(feed_view.table).ok_or(Upstream::VersionNotHeld)
    }

    async fn reach(&mut self, target: u64) -> Result<(Arc<Table>, u64), Upstream> {
        if let Ok(reached) = timeout(WAIT_FOR_AN_EVENT, self.at_least(target)).await {
            return at_its_version(reached?);
        }
        let FeedView { table, condition } = self.feed_view.borrow().clone();
        let compares = self.may_compare && condition == Condition::Current && is_tiny(&table, COMPARED_OBJECTS);
        let cluster = self.cluster();
        let spec = self.spec.clone();
        let compared = async {
            (compares && latest(&cluster, &spec, false).await.ok()? >= target).then_some(())?;
            warmlog_kube::unchanged_at(&cluster, &table).await.filter(|version| *version >= target)
        };
        // Either may fail while the other can still succeed.
        tokio::select! {
            Ok(reached) = self.by_a_bookmark(target) => at_its_version(reached),
            Some(version) = compared => Ok((table, version)),
            else => Err(Upstream::NotCaughtUp),
        }
    }

    async fn by_a_bookmark(&mut self, target: u64) -> Result<Arc<Table>, Upstream> {
        let missed = *self.negotiated.feed.missed_bookmark.lock();
        // Bookmarks come from the watch cache, which Events do not have.
        if self.spec.resource.kind == "Event" || missed.is_some_and(|missed| missed.elapsed() < TRY_A_BOOKMARK_AGAIN) {
            return Err(Upstream::NotCaughtUp);
        }
        let feed = self.negotiated.feed.id;
        let (handle, _) = self.feeds.engine().await?;
        let _ = handle.call(move |engine| engine.request_bookmark(feed, target, WAIT_FOR_A_BOOKMARK)).await;
        if let Ok(reached) = timeout(WAIT_FOR_THE_WATCH_CACHE, self.at_least(target)).await {
            return reached;
        }
        // A consistent read moves the watch cache, but not on etcd 3.4, nor past a version that does not exist.
        if self.latest(false).await? < target
            && (self.latest(true).await? < target || self.latest(false).await? < target)
        {
            return Err(Upstream::NotCaughtUp);
        }
        timeout(WAIT_FOR_A_BOOKMARK, self.at_least(target)).await.unwrap_or_else(|_| {
            *self.negotiated.feed.missed_bookmark.lock() = Some(Instant::now());
            Err(Upstream::NotCaughtUp)
        })
    }

    /// A feed that has lost the server may be in a history that has since been undone, so its versions prove nothing.
    async fn at_least(&mut self, target: u64) -> Result<Arc<Table>, Upstream> {
        let feed_view = self
            .settled(|feed_view| {
                feed_view.condition == Condition::Disconnected || feed_view.table.version() >= Some(target)
            })
            .await?;
        (feed_view.condition == Condition::Current).then_some(feed_view.table).ok_or(Upstream::NotCaughtUp)
    }

    /// Waits until the feed has caught up and `is_enough` holds.
    async fn settled(&mut self, is_enough: impl Fn(&FeedView) -> bool) -> Result<FeedView, Upstream> {
        let is_decided = |feed_view: &FeedView| match feed_view.condition {
            Condition::Current | Condition::Disconnected => is_enough(feed_view),
            Condition::Behind => false,
            Condition::Failing => true,
        };
        let feed_view = self.feed_view.wait_for(is_decided).await.ok().map(|feed_view| feed_view.clone());
        feed_view.filter(|feed_view| feed_view.condition != Condition::Failing).ok_or(Upstream::NotCaughtUp)
    }
}
