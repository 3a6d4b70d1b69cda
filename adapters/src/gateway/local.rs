//! Answering a read from its feed, once the feed holds a state that the read allows.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::header::WARNING;
use tokio::sync::watch::Receiver;
use tokio::time::timeout;
use warmlog_engine::Standing;
use warmlog_engine::cache::Table;
use warmlog_engine::report::{Local, Upstream};
use warmlog_store::record::FeedSpec;

use super::feeds::{Feeds, Sight};
use super::list::{self, Page};
use super::locked;
use super::offers::{Offer, refused};
use super::outlet::Client;
use super::read::{At, Read, Want};
use super::watch::{self, Start};
use crate::cluster;

/// The server lists this many objects in far less time than a bookmark takes to come.
const TINY_FEED: usize = 100;
/// A busy feed passes any version this soon, with no need to ask for a bookmark.
const WAIT_FOR_AN_EVENT: Duration = Duration::from_millis(20);
/// After this, the server is asked whether a bookmark can come at all.
const WAIT_FOR_THE_WATCH_CACHE: Duration = Duration::from_millis(250);
/// Enough for a second short watch.
const WAIT_FOR_A_BOOKMARK: Duration = Duration::from_secs(5);

type Answer = Result<(Local, Response), Upstream>;

/// An error is the reason to send the read upstream.
pub(super) async fn answer(feeds: &Feeds, read: Read, client: Client) -> Answer {
    // Half of a list's own time is left for the server.
    let limit = read.timeout.filter(|_| matches!(read.want, Want::List { .. })).map_or(Duration::MAX, |all| all / 2);
    timeout(client.patience.min(limit), prepare(feeds, read, client)).await.unwrap_or(Err(Upstream::NotCaughtUp))
}

async fn prepare(feeds: &Feeds, Read { scope, mut want, timeout }: Read, client: Client) -> Answer {
    let spec = feeds.spec(&scope, want.starts_a_feed()).await?;
    if let Want::StreamingList { at: at @ At::Latest, .. } = &mut want {
        // Before the feed starts, so that its first list or its catch-up reaches this version too.
        *at = At::NotOlderThan(latest(feeds, &spec, true).await?);
    }
    let offer = feeds.offer(&scope, &spec, want.starts_a_feed()).await?;
    let mut reading = Reading { feeds, sight: offer.feed.sight.subscribe(), offer: offer.clone(), spec };
    // A feed that the server refuses is left to expire.
    if reading.sight.borrow().standing != Standing::Failing {
        offer.feed.touch();
    }

    let (kind, mut response) = match want {
        Want::List { at, limit } => {
            let (table, version) = reading.state(at).await?;
            let kind = if at == At::Latest { Local::ConsistentList } else { Local::List };
            (kind, list::respond(Page { table, version, after: None, limit }, offer.clone(), client))
        }
        Want::NextPage { token, limit } => {
            let table = locked(&offer.feed.paging).find(token.version).ok_or(Upstream::VersionNotHeld)?;
            let page = Page { after: Some(token.last_key(&reading.spec)), table, version: token.version, limit };
            (Local::Page, list::respond(page, offer.clone(), client))
        }
        Want::StreamingList { at, bookmarks } => {
            let (table, version) = reading.state(at).await?;
            let start = Start { table, version, sends_objects: true, bookmarks, timeout };
            (Local::StreamingList, watch::respond(start, offer.clone(), client))
        }
        Want::Watch { after, bookmarks } => {
            let start = Start {
                table: reading.holding(after).await?,
                version: after,
                sends_objects: false,
                bookmarks,
                timeout,
            };
            (Local::Watch, watch::respond(start, offer.clone(), client))
        }
    };
    offer.warnings.iter().for_each(|warning| _ = response.headers_mut().append(WARNING, warning.clone()));
    Ok((kind, response))
}

/// How far the resource has come: in etcd, or else in the server's watch cache.
async fn latest(feeds: &Feeds, spec: &FeedSpec, consistent: bool) -> Result<u64, Upstream> {
    cluster::reached(&feeds.cluster, spec, consistent).await.map_err(refused)?.number().ok_or(Upstream::Refused)
}

struct Reading<'a> {
    feeds: &'a Feeds,
    offer: Arc<Offer>,
    spec: FeedSpec,
    sight: Receiver<Sight>,
}

impl Reading<'_> {
    /// A table that `at` allows, and the version to give for it.
    async fn state(&mut self, at: At) -> Result<(Arc<Table>, u64), Upstream> {
        let table = self.settled(|_| true).await?.table;
        let table = match at {
            At::Any => table,
            At::Exactly(version) => {
                return table.is_at(version).then_some((table, version)).ok_or(Upstream::VersionNotHeld);
            }
            At::Latest if table.count() < TINY_FEED => return Err(Upstream::TinyFeed),
            At::Latest => self.reach(latest(self.feeds, &self.spec, true).await?).await?,
            At::NotOlderThan(version) => self.reach(version).await?,
        };
        table.version().map(|version| (table, version)).ok_or(Upstream::Refused)
    }

    /// A table that has every change after `version`. A list under way will not have them, so it is not waited for.
    async fn holding(&mut self, version: u64) -> Result<Arc<Table>, Upstream> {
        let holds = |sight: &Sight| sight.table.changes_after(version).is_some();
        let _ = self.sight.wait_for(|sight| sight.standing != Standing::Behind || !holds(sight)).await;
        if !holds(&self.sight.borrow()) {
            return Err(Upstream::VersionNotHeld);
        }
        let sight = self.settled(|_| true).await?;
        holds(&sight).then_some(sight.table).ok_or(Upstream::VersionNotHeld)
    }

    async fn reach(&mut self, target: u64) -> Result<Arc<Table>, Upstream> {
        if let Ok(reached) = timeout(WAIT_FOR_AN_EVENT, self.at_least(target)).await {
            return reached;
        }
        let (feed, (handle, _)) = (self.offer.feed.id, self.feeds.engine().await?);
        let _ = handle.call(move |engine| engine.hurry(feed, target, WAIT_FOR_A_BOOKMARK)).await;
        if let Ok(reached) = timeout(WAIT_FOR_THE_WATCH_CACHE, self.at_least(target)).await {
            return reached;
        }
        // A consistent read moves the watch cache, but not on etcd 3.4, nor past a version that does not exist.
        if latest(self.feeds, &self.spec, false).await? < target
            && (latest(self.feeds, &self.spec, true).await? < target
                || latest(self.feeds, &self.spec, false).await? < target)
        {
            return Err(Upstream::NotCaughtUp);
        }
        timeout(WAIT_FOR_A_BOOKMARK, self.at_least(target)).await.unwrap_or(Err(Upstream::NotCaughtUp))
    }

    /// A feed that has lost the server may be in a history that has since been undone, so its versions prove nothing.
    async fn at_least(&mut self, target: u64) -> Result<Arc<Table>, Upstream> {
        let sight = self
            .settled(|sight| sight.standing == Standing::Disconnected || sight.table.version() >= Some(target))
            .await?;
        (sight.standing == Standing::Current).then_some(sight.table).ok_or(Upstream::NotCaughtUp)
    }

    /// Waits until the feed has caught up and `is_enough` holds.
    async fn settled(&mut self, is_enough: impl Fn(&Sight) -> bool) -> Result<Sight, Upstream> {
        let is_decided = |sight: &Sight| match sight.standing {
            Standing::Current | Standing::Disconnected => is_enough(sight),
            Standing::Behind => false,
            Standing::Failing => true,
        };
        let sight = self.sight.wait_for(is_decided).await.ok().map(|sight| sight.clone());
        sight.filter(|sight| sight.standing != Standing::Failing).ok_or(Upstream::NotCaughtUp)
    }
}
