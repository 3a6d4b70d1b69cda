//! The feeds that clients use: opening them, showing each commit to those that read them, and letting them expire.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};
use tracing::{info, warn};
use warmlog_engine::Sensitivity;
use warmlog_engine::cache::Table;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::health::Condition;
use warmlog_engine::text::human_duration;
use warmlog_inspect::report::Upstream;
use warmlog_kube::Cluster;
use warmlog_store::record::{FeedId, FeedSpec};

use super::events::SharedEvents;
use super::negotiation::Negotiations;
use super::pages::Paging;
use crate::endpoint::Settings;

/// At the limit, a feed can be evicted once it has been idle for its expiry divided by this.
const EXPIRY_TO_EVICTION: u32 = 24;
const EXPIRE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Feeds {
    pub(super) settings: Settings,
    pub(super) cluster: Cluster,
    pub(super) negotiations: Negotiations,
    watch_timeout: Duration,
    /// Set once the store is restored.
    engine: SetOnce<(Handle, Sensitivity)>,
    served: Mutex<HashMap<FeedId, Arc<ServedFeed>>>,
    is_stalled: AtomicBool,
    was_full: AtomicBool,
}

pub(super) struct ServedFeed {
    pub(super) id: FeedId,
    pub(super) feed_view: watch::Sender<FeedView>,
    pub(super) events: SharedEvents,
    pub(super) paging: Mutex<Paging>,
    pub(super) missed_bookmark: Mutex<Option<Instant>>,
    last_use: Mutex<Instant>,
    is_dropped: AtomicBool,
}

#[derive(Clone)]
pub(super) struct FeedView {
    pub(super) table: Arc<Table>,
    pub(super) condition: Condition,
}

impl Feeds {
    pub(super) fn new(settings: Settings, cluster: Cluster, watch_timeout: Duration) -> Self {
        Self {
            settings,
            cluster,
            negotiations: Negotiations::default(),
            watch_timeout,
            engine: SetOnce::new(),
            served: Mutex::default(),
            is_stalled: AtomicBool::new(false),
            was_full: AtomicBool::new(false),
        }
    }

    pub(super) async fn engine(&self) -> Result<&(Handle, Sensitivity), Upstream> {
        if self.is_stalled.load(Ordering::Relaxed) { Err(Upstream::NotCaughtUp) } else { Ok(self.engine.wait().await) }
    }

    /// Fails if no feed can start, even in place of one that has long been idle, as after a `kubectl wait`.
    pub(super) async fn make_room(&self, handle: &Handle) -> Result<(), Upstream> {
        let Settings { max_feeds, feed_expiry, .. } = self.settings;
        let mut idle = Vec::from_iter(self.served.lock().values().map(|feed| (feed.idle_for(), feed.id)));
        idle.retain(|(idle_for, _)| *idle_for >= feed_expiry / EXPIRY_TO_EVICTION);
        let has_room = handle.call(move |engine| {
            let started = engine.started_by_clients();
            let longest_idle = || idle.into_iter().filter(|(_, feed)| started.contains(feed)).max();
            started.len() < max_feeds || longest_idle().map(|(_, feed)| engine.release(feed)).is_some()
        });
        if has_room.await.map_err(|Stopped| Upstream::NotCaughtUp)? {
            return Ok(());
        }
        if !self.was_full.swap(true, Ordering::Relaxed) {
            warn!(
                "the gateway has {max_feeds} feeds, so further requests go to the API server; see --gateway-max-feeds"
            );
        }
        Err(Upstream::FeedLimit)
    }

    pub(super) async fn demand(&self, spec: FeedSpec) -> Result<Arc<ServedFeed>, Upstream> {
        let (handle, _) = self.engine().await?;
        let feed =
            self.open(handle, spec).await.map_err(|Stopped| Upstream::NotCaughtUp)?.ok_or(Upstream::FeedLimit)?;
        self.show(handle);
        self.served.lock().get(&feed).cloned().ok_or(Upstream::NotCaughtUp)
    }

    async fn open(&self, handle: &Handle, spec: FeedSpec) -> Result<Option<FeedId>, Stopped> {
        let cluster = self.cluster.clone();
        let driving = handle.clone();
        let runtime = tokio::runtime::Handle::current();
        let watch_timeout = self.watch_timeout;
        let limit = self.settings.max_feeds;
        handle
            .call(move |engine| {
                let (feed, opening) = engine.demand(spec, watch_timeout, limit)?;
                // From inside the call, because the request that waits for it may be dropped.
                opening.map(|opening| runtime.spawn(warmlog_kube::drive(cluster, driving, feed, opening)));
                Some(feed)
            })
            .await
    }

    pub(super) async fn follow(self: Arc<Self>, mut handle: Handle, sensitivity: Sensitivity) {
        if self.resume(&handle, &sensitivity).await.is_ok() {
            let _ = self.engine.set((handle.clone(), sensitivity));
        }
        let mut last_expiry = Instant::now();
        loop {
            match tokio::time::timeout(self.settings.patience.max(2 * EXPIRE_EVERY), handle.stepped()).await {
                Ok(Ok(())) if self.is_stalled.swap(false, Ordering::Relaxed) => info!("the store is writing again"),
                Ok(Ok(())) => {}
                Ok(Err(Stopped)) => return self.stall(),
                Err(_) if self.is_stalled.load(Ordering::Relaxed) => continue,
                Err(_) => {
                    warn!(
                        "the store has stalled for {}; the gateway sends every request upstream",
                        human_duration(self.settings.patience)
                    );
                    self.stall();
                    continue;
                }
            }
            self.show(&handle);
            if last_expiry.elapsed() >= EXPIRE_EVERY {
                last_expiry = Instant::now();
                self.expire(&handle);
            }
        }
    }

    async fn resume(&self, handle: &Handle, sensitivity: &Sensitivity) -> Result<(), Stopped> {
        let resume = async |(feed, spec): (FeedId, FeedSpec)| {
            let is_outdated = spec.sensitive != sensitivity.covers(&spec.resource)
                || spec.drops_managed_fields != self.settings.drops_managed_fields;
            if is_outdated || self.open(handle, spec).await?.is_none() {
                handle.call(move |engine| engine.release(feed)).await?;
            }
            Ok(())
        };
        futures::future::try_join_all(handle.call(|engine| engine.remembered()).await?.into_iter().map(resume)).await?;
        Ok(())
    }

    fn show(&self, handle: &Handle) {
        // The view is taken under the lock, so that an older one never follows a newer.
        let mut served = self.served.lock();
        let view = handle.view();
        let mut gone = std::mem::take(&mut *served);
        for (id, table, condition) in view.feeds().filter(|(_, table, _)| table.is_demanded()) {
            let feed =
                gone.remove(&id).unwrap_or_else(|| ServedFeed::new(id, FeedView { table: table.clone(), condition }));
            feed.feed_view.send_if_modified(|feed_view| {
                let differs = !Arc::ptr_eq(&feed_view.table, table) || feed_view.condition != condition;
                *feed_view = FeedView { table: table.clone(), condition };
                differs
            });
            served.insert(id, feed);
        }
        for feed in gone.values() {
            feed.is_dropped.store(true, Ordering::Relaxed);
            feed.fail();
        }
    }

    /// Ends every watch, so that its client goes on with the API server and is not left blind.
    fn stall(&self) {
        self.is_stalled.store(true, Ordering::Relaxed);
        self.served.lock().values().for_each(|feed| feed.fail());
    }

    fn expire(&self, handle: &Handle) {
        self.negotiations.forget_dropped();
        for feed in self.served.lock().values() {
            feed.paging.lock().forget_old();
            if feed.feed_view.receiver_count() > 0 {
                feed.touch();
            } else if feed.idle_for() >= self.settings.feed_expiry {
                let handle = handle.clone();
                let id = feed.id;
                tokio::spawn(async move { handle.call(move |engine| engine.release(id)).await });
            }
        }
    }
}

impl ServedFeed {
    fn new(id: FeedId, feed_view: FeedView) -> Arc<Self> {
        let feed_view = watch::Sender::new(feed_view);
        let last_use = Mutex::new(Instant::now());
        Arc::new(Self {
            id,
            feed_view,
            events: SharedEvents::default(),
            paging: Mutex::default(),
            missed_bookmark: Mutex::default(),
            last_use,
            is_dropped: AtomicBool::new(false),
        })
    }

    pub(super) fn touch(&self) {
        *self.last_use.lock() = Instant::now();
    }

    fn idle_for(&self) -> Duration {
        if self.feed_view.receiver_count() > 0 { Duration::ZERO } else { self.last_use.lock().elapsed() }
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Ordering::Relaxed)
    }

    fn fail(&self) {
        self.feed_view.send_modify(|feed_view| feed_view.condition = Condition::Failing);
    }
}
