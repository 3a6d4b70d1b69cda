//! What users' code turns out to need. Which caches it reads is known only once it has read them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use warmlog_store::record::{FeedId, Read};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A feed that is not in step with the server.
    Feed(FeedId),
    /// A resource that the server does not serve, by the name that the run gave it.
    Resource(String),
}

#[derive(Clone, Debug, Default)]
pub struct Availability {
    /// The open feeds that are in step with the server.
    pub feeds: Arc<BTreeSet<FeedId>>,
    /// The other open ones. Nothing waits for a feed that has been closed.
    pub behind: BTreeSet<FeedId>,
    pub unserved: BTreeSet<String>,
}

impl Availability {
    pub fn meets(&self, need: &Need) -> bool {
        match need {
            Need::Feed(feed) => !self.behind.contains(feed),
            Need::Resource(name) => !self.unserved.contains(name),
        }
    }
}

/// The reads of one attempt, or of one call of a mapping function. Clones share them.
///
/// The engine goes by what is noted here, because the code that reads may swallow an error.
#[derive(Clone, Debug, Default)]
pub struct Reads(Arc<ReadLog>);

#[derive(Debug, Default)]
struct ReadLog {
    /// `None` in a replay, which waits for nothing.
    readable: Option<Arc<BTreeSet<FeedId>>>,
    unmet: OnceLock<Need>,
    has_failed: AtomicBool,
    /// `None` unless the controller follows reads.
    followed: Option<Mutex<BTreeSet<Read>>>,
}

impl Reads {
    pub fn of(readable: Arc<BTreeSet<FeedId>>) -> Self {
        Self(Arc::new(ReadLog { readable: Some(readable), ..ReadLog::default() }))
    }

    pub(super) fn of_attempt(readable: Arc<BTreeSet<FeedId>>, are_followed: bool) -> Self {
        let followed = are_followed.then(Mutex::default);
        Self(Arc::new(ReadLog { readable: Some(readable), followed, ..ReadLog::default() }))
    }

    /// Notes what a read asked for, if the controller follows reads.
    pub fn follow(&self, read: impl FnOnce() -> Read) {
        if let Some(followed) = &self.0.followed {
            followed.lock().insert(read());
        }
    }

    pub(super) fn are_followed(&self) -> bool {
        self.0.followed.is_some()
    }

    pub(super) fn take_followed(&self) -> Option<BTreeSet<Read>> {
        Some(std::mem::take(&mut self.0.followed.as_ref()?.lock()))
    }

    /// Notes a read of `feed`, and says whether its answer can be trusted. If not, the work is done again later.
    pub fn admit(&self, feed: FeedId) -> bool {
        let is_readable = self.0.readable.as_ref().is_none_or(|readable| readable.contains(&feed));
        if !is_readable {
            self.0.unmet.get_or_init(|| Need::Feed(feed));
        }
        is_readable
    }

    pub fn note_unserved(&self, resource: &str) {
        if self.0.readable.is_some() {
            self.0.unmet.get_or_init(|| Need::Resource(resource.into()));
        }
    }

    /// Notes a read that failed for a reason which waiting does not mend.
    pub fn note_failure(&self) {
        self.0.has_failed.store(true, Ordering::Relaxed);
    }

    /// Whether the work has read something that it must wait for. Nothing that it does from then on counts.
    pub fn must_wait(&self) -> bool {
        self.unmet().is_some()
    }

    pub(crate) fn unmet(&self) -> Option<&Need> {
        self.0.unmet.get()
    }

    pub fn has_failed(&self) -> bool {
        self.0.has_failed.load(Ordering::Relaxed)
    }
}
