//! Following a query as the log grows.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warmlog_engine::cache::Cached;
use warmlog_engine::driver::{Commit, Handle};
use warmlog_engine::{NoAnswer, State};
use warmlog_store::{Fold, Key, Record, Stamp};

use super::{PageQuery, Selection};
use crate::recording::Overview;

/// One line of a watch.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WatchEvent {
    /// An object that matches, or has begun to.
    Added(Box<RawValue>),
    /// A new version of one.
    Modified(Box<RawValue>),
    /// The last state of one that went, or no longer matches.
    Removed(Box<RawValue>),
    /// The last line: why the watch cannot go on.
    Error(String),
}

type Wrap = fn(Box<RawValue>) -> WatchEvent;

/// The objects that match, and then each change to them. It folds a state of its own.
pub struct Follower {
    state: State,
    selection: Selection,
    ready: VecDeque<(Wrap, Cached)>,
    /// What was shown of objects that have left one feed, while another still has an older copy.
    ahead: HashMap<Key, Cached>,
    /// `None` for a stopped store, and after an error.
    commits: Option<Receiver<Arc<Commit>>>,
}

impl Follower {
    /// Follows a running engine from now on.
    pub async fn live(engine: &Handle, query: PageQuery) -> Result<Self, NoAnswer> {
        // Subscribe before taking the state, so that no commit falls between the two.
        let commits = engine.commits().map_err(NoAnswer::unavailable)?;
        let overview = Overview::live(engine).await.map_err(NoAnswer::unavailable)?;
        let made = tokio::task::spawn_blocking(move || Self::new(&overview, &query, Some(commits)));
        made.await.map_err(NoAnswer::unavailable)?
    }

    pub fn new(
        overview: &Overview,
        query: &PageQuery,
        commits: Option<Receiver<Arc<Commit>>>,
    ) -> Result<Self, NoAnswer> {
        let (selection, _) = Selection::new(overview, query)?;
        let objects = selection.objects(&overview.state.cache, None, usize::MAX);
        let ready = objects.into_iter().map(|cached| (WatchEvent::Added as Wrap, cached)).collect();
        Ok(Self { state: overview.state.clone(), selection, ready, ahead: HashMap::new(), commits })
    }

    pub async fn next(&mut self) -> Option<WatchEvent> {
        let problem = loop {
            if let Some((wrap, cached)) = self.ready.pop_front() {
                match self.selection.json(&cached) {
                    Ok(json) => return Some(wrap(json)),
                    Err(error) => break error.to_string(),
                }
            }
            let taken = match self.commits.as_mut()?.recv().await {
                Ok(commit) => commit.records().try_for_each(|(stamp, record)| self.take(stamp, record)),
                Err(RecvError::Lagged(_)) => Err("the reader fell too far behind the log"),
                Err(RecvError::Closed) => Err("warmlog has stopped"),
            };
            if let Err(problem) = taken {
                break problem.into();
            }
        };
        self.commits = None;
        self.ready = VecDeque::new();
        Some(WatchEvent::Error(problem))
    }

    fn take(&mut self, stamp: Stamp, record: &Record) -> Result<(), &'static str> {
        let follows = |feed| self.selection.feeds.contains(feed);
        match record {
            _ if stamp.position <= self.state.last.position => {}
            Record::ClusterSeen { cluster } if self.state.cluster.differs_from(cluster) => {
                return Err("the store was pointed at another cluster");
            }
            Record::FeedDropped { feed } if follows(feed) => {
                return Err("the resource is now recorded in another version");
            }
            Record::DictionaryTrained { feed, .. } if follows(feed) => self.state.apply(stamp, record.clone()),
            Record::Put { feed, object } | Record::Removed { feed, object } if follows(feed) => {
                let key = &object.envelope.key;
                let shown = self.ahead.remove(key).or_else(|| self.selection.object(&self.state.cache, key));
                self.state.apply(stamp, record.clone());
                let event: Option<(Wrap, _)> = match (shown, self.selection.object(&self.state.cache, key)) {
                    (None, now) => now.map(|now| (WatchEvent::Added as Wrap, now)),
                    (Some(shown), Some(now)) if is_news(&shown, &now) => Some((WatchEvent::Modified, now)),
                    (Some(shown), Some(now)) => {
                        self.ahead.extend((shown.feed != now.feed).then(|| (key.clone(), shown)));
                        None
                    }
                    (Some(_), None) => {
                        self.state.cache.table(*feed).map(|table| (WatchEvent::Removed as Wrap, table.cached(object)))
                    }
                };
                self.ready.extend(event);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Another feed's copy counts only if it is newer or fuller than the one that was shown.
fn is_news(shown: &Cached, now: &Cached) -> bool {
    if shown.feed == now.feed {
        return !Arc::ptr_eq(&shown.object, &now.object);
    }
    now.envelope().version.number() > shown.envelope().version.number() || now.preference() < shown.preference()
}
