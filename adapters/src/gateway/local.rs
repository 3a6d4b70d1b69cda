//! Answering a read from its feed, once the feed holds a state that the read allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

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

/// A busy feed passes any version this soon, with no need to ask for a bookmark.
const WAIT_FOR_AN_EVENT: Duration = Duration::from_millis(20);
/// After this, the server is asked whether a bookmark can come at all.
const WAIT_FOR_THE_WATCH_CACHE: Duration = Duration::from_millis(250);
/// Enough for a second short watch.
const WAIT_FOR_A_BOOKMARK: Duration = Duration::from_secs(5);

/// A feed that got none in that time is not waited for again this soon.
const TRY_A_BOOKMARK_AGAIN: Duration = Duration::from_mins(10);

type Answer = Result<(Local, Response), Upstream>;

/// An error is the reason to send the read upstream.
pub(super) async fn answer(feeds: &Feeds, read: Read, client: Client) -> Answer {
    // Half of its own time is left for the server.
    let limit = read.timeout.map_or(Duration::MAX, |all| all / 2);
    timeout(client.patience.min(limit), prepare(feeds, read, client)).await.unwrap_or(Err(Upstream::NotCaughtUp))
}

async fn prepare(feeds: &Feeds, Read { scope, mut want, timeout }: Read, client: Client) -> Answer {
    let deadline = watch::deadline(timeout);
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

    let (kind, table, version) = match &want {
        Want::List { at: At::Latest, .. } => {
            reading.state(At::Latest).await.map(|(table, at)| (Local::ConsistentList, table, at))?
        }
        Want::List { at, .. } => reading.state(*at).await.map(|(table, at)| (Local::List, table, at))?,
        Want::StreamingList { at, .. } => {
            reading.state(*at).await.map(|(table, at)| (Local::StreamingList, table, at))?
        }
        Want::Watch { after, .. } => (Local::Watch, reading.holding(*after).await?, *after),
        Want::NextPage { token, .. } => (
            Local::Page,
            locked(&offer.feed.paging).find(token.version).ok_or(Upstream::VersionNotHeld)?,
            token.version,
        ),
    };
    let offer = feeds.renewed(&scope, offer, &table).await?;
    let mut response = match want {
        Want::List { limit, .. } => list::respond(Page { table, version, after: None, limit }, offer.clone(), client),
        Want::NextPage { token, limit } => list::respond(
            Page { after: Some(token.last_key(table.spec())), table, version, limit },
            offer.clone(),
            client,
        ),
        Want::StreamingList { bookmarks, .. } | Want::Watch { bookmarks, .. } => {
            let start = Start { table, version, sends_objects: kind == Local::StreamingList, bookmarks, deadline };
            watch::respond(start, offer.clone(), client)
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
            At::Latest if table.count() < self.feeds.settings.tiny_feed => return Err(Upstream::TinyFeed),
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
        let missed = *locked(&self.offer.feed.missed_bookmark);
        // Bookmarks come from the watch cache, which Events do not have.
        if self.spec.resource.kind == "Event" || missed.is_some_and(|missed| missed.elapsed() < TRY_A_BOOKMARK_AGAIN) {
            return Err(Upstream::NotCaughtUp);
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
        timeout(WAIT_FOR_A_BOOKMARK, self.at_least(target)).await.unwrap_or_else(|_| {
            *locked(&self.offer.feed.missed_bookmark) = Some(Instant::now());
            Err(Upstream::NotCaughtUp)
        })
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
