//! A watch that waits for a feed's bookmark while the store is still being restored.
//!
//! It begins at a version that is only a hint, so its events are not used. It shows just that nothing happened between its
//! last event and its bookmark. That bookmark then holds for the feed's own watch, once that has passed the same event.

use tokio_util::task::AbortOnDropHandle;
use warmlog_engine::feed::{CATCH_UP_TIMEOUT, Event};
use warmlog_store::record::{FeedId, FeedSpec};
use warmlog_store::{Cursor, ResourceVersion};

use crate::Cluster;
use crate::link::{Quiet, Waiting};
use crate::watch::Watch;

/// A feed that is this busy needs no bookmark, and the server would send every event twice.
const MAX_EVENTS: usize = 256;

pub(crate) struct HeadStart {
    waiting: Option<Waiting>,
    quiet: Option<Quiet>,
    /// A bookmark below this would end the feed's watch, and prove nothing.
    target: u64,
    /// How far the feed's own watch has come.
    reached: u64,
}

/// Opens such a watch for each feed, on a link that the feed will use. A failure costs only the head start.
pub async fn give_head_start(cluster: Cluster, cursors: Vec<Cursor>) {
    for Cursor { feed, spec, version } in cursors {
        let Ok(cluster) = cluster.linked().await else { return };
        let spec = FeedSpec::clone(&spec);
        let waiting = AbortOnDropHandle::new(tokio::spawn(until_bookmark(cluster.clone(), spec.clone(), version)));
        cluster.link().and_then(|link| link.head_starts.lock().insert(feed, (spec, waiting)));
    }
}

async fn until_bookmark(cluster: Cluster, spec: FeedSpec, from: ResourceVersion) -> Option<Quiet> {
    let mut last_event = from.number()?;
    let mut watch = Watch::open(&cluster, &spec, &from, CATCH_UP_TIMEOUT).await.ok()?;
    let mut count = 0;
    while count < MAX_EVENTS {
        for event in watch.read(&cluster).await.ok()?? {
            match event {
                Event::Bookmark(version) => return Some(Quiet { last_event, bookmark: version.number()? }),
                event => last_event = event.version().number()?,
            }
            count += 1;
        }
    }
    None
}

impl HeadStart {
    pub(crate) fn take(cluster: &Cluster, feed: FeedId, spec: &FeedSpec) -> Option<Self> {
        let (watched, waiting) = cluster.link()?.head_starts.lock().remove(&feed)?;
        (watched == *spec).then_some(Self { waiting: Some(waiting), quiet: None, target: 0, reached: 0 })
    }

    pub(crate) fn note_target(&mut self, target: &ResourceVersion) {
        self.target = self.target.max(target.number().unwrap_or(u64::MAX));
    }

    pub(crate) fn note_reached(&mut self, version: &ResourceVersion) {
        self.reached = version.number().unwrap_or(u64::MAX);
    }

    /// The bookmark, if it holds for the feed's own watch as far as that has come. It can be cancelled.
    pub(crate) async fn bookmark(&mut self) -> Option<Event> {
        if let Some(waiting) = &mut self.waiting {
            self.quiet = waiting.await.ok().flatten();
            self.waiting = None;
        }
        let holds = |it: &mut Quiet| (it.last_event..it.bookmark).contains(&self.reached) && self.target <= it.bookmark;
        self.quiet.take_if(holds).map(|quiet| Event::Bookmark(quiet.bookmark.to_string().as_str().into()))
    }
}
