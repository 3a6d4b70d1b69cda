//! Running a reconciler again over recorded attempts, so that an incident becomes a test.

mod replayer;
mod report;
mod requests;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use warmlog_inspect::history::{Attempts, Pattern};
use warmlog_store::Key;

use crate::error::{Error, ErrorKind};
use crate::manager::Manager;
use crate::query::Reader;
use replayer::Replayer;

pub use report::{AttemptReplay, Difference, ReplayReport};

/// Which recorded attempts to run again, and what to leave out of the comparison.
///
/// Each attempt reads the cache and the time that the original read. Its requests go nowhere, and
/// the recorded replies answer them. The attempts run one at a time, in the order in which they ended.
#[must_use]
pub struct Replay {
    reader: Reader,
    attempts: Attempts,
    rules: Rules,
    /// The first setting that cannot be used.
    problem: Option<String>,
}

#[derive(Default)]
struct Rules {
    ignored: Vec<Pattern>,
    stand_ins: Vec<Value>,
    compares_everything: bool,
}

impl Replay {
    /// Every attempt that `reader` has, of the controllers that [`run`](Self::run) is given.
    pub fn new(reader: &Reader) -> Self {
        Self { reader: reader.clone(), attempts: Attempts::default(), rules: Rules::default(), problem: None }
    }

    /// Keeps to one key: `namespace/name`, or the name of a cluster-scoped object. Each further call adds one.
    pub fn key(mut self, key: &str) -> Self {
        self.attempts.keys.push(Key::parse(key));
        self
    }

    /// Keeps to attempts that began after an RFC 3339 time, an age such as `15m`, or a position such as `@1042`.
    pub fn since(mut self, when: &str) -> Self {
        self.attempts.since = self.valid(when.parse());
        self
    }

    /// Keeps to attempts that had begun by then.
    pub fn until(mut self, when: &str) -> Self {
        self.attempts.until = self.valid(when.parse());
        self
    }

    /// Leaves a path out of the comparison of writes, such as `status.lastSync` or
    /// `annotations[example.com/id]`. It matches at any depth, and through lists.
    pub fn ignore(mut self, path: &str) -> Self {
        let pattern = self.valid(path.parse());
        self.rules.ignored.extend(pattern);
        self
    }

    /// Also compares the timestamps of conditions, and the names, times and counts of Events.
    pub fn compare_everything(mut self) -> Self {
        self.rules.compares_everything = true;
        self
    }

    /// Stands in for the Secret, or other sensitive object, of the same kind, namespace and name. Their bodies
    /// are not recorded, so an attempt that reads one without a stand-in cannot be replayed.
    pub fn stand_in(mut self, object: &impl Serialize) -> Self {
        let is_named = |object: &Value| object["kind"].is_string() && object["metadata"]["name"].is_string();
        let object = serde_json::to_value(object).ok().filter(is_named);
        let object = self.valid(object.ok_or_else(|| "a stand-in needs a kind and a name".into()));
        self.rules.stand_ins.extend(object);
        self
    }

    /// Runs the attempts on the controllers that `set_up` adds, which is the program's own set-up. Nothing
    /// reaches a cluster. It fails if no attempt matches, or none for one of the keys, so that a test cannot
    /// pass by doing nothing.
    pub async fn run(self, set_up: impl FnOnce(&mut Manager)) -> Result<ReplayReport, Error> {
        self.run_async(async |manager| set_up(manager)).await
    }

    /// The same with a set-up that awaits. Its client answers only the requests of attempts.
    pub async fn run_async(self, set_up: impl AsyncFnOnce(&mut Manager)) -> Result<ReplayReport, Error> {
        self.problem.map_or(Ok(()), Err).map_err(Error::from_cause)?;
        let attempts = self.attempts;
        let rules = Arc::new(self.rules);
        let keys = Vec::from_iter(attempts.keys.iter().map(Key::to_string));
        let recording = self.reader.0.recording(attempts.since).await.map_err(Error::from_cause)?;
        let (sender, mut recorded) = mpsc::channel(1);
        let reading = tokio::task::spawn_blocking(move || {
            attempts.read(&recording, |attempt| {
                sender.blocking_send(attempt).map_or(ControlFlow::Break(()), ControlFlow::Continue)
            })
        });

        let mut set_up = Some(set_up);
        let mut replayer = None;
        let mut report = ReplayReport::default();
        while let Some(attempt) = recorded.recv().await {
            // The client's default namespace is the recorded one, so the set-up waits for it.
            if let Ok(rerun) = &attempt.rerun
                && let Some(set_up) = set_up.take()
            {
                replayer = Some(Replayer::set_up(&rerun.namespace, rules.clone(), set_up).await?);
            }
            match &replayer {
                Some(replayer) => report.attempts.extend(replayer.replay(attempt).await),
                None => report.attempts.push(AttemptReplay::not_replayable(&attempt)),
            }
        }
        let notices = reading.await.map_err(|panic| Error::new(ErrorKind::Internal, panic))?;
        report.notices = notices.map_err(Error::from_cause)?;
        report.attempts.retain(|attempt| replayer.as_ref().is_none_or(|replayer| replayer.has(&attempt.controller)));
        if report.attempts.is_empty() {
            return Err(Error::new(
                ErrorKind::NotRecorded,
                "no recorded attempt is of these controllers, keys and times; `warmlog top` shows what ran",
            ));
        }
        match keys.iter().find(|key| report.attempts.iter().all(|attempt| attempt.key != **key)) {
            Some(key) => Err(Error::new(
                ErrorKind::NotRecorded,
                format!("no recorded attempt is for {key:?}; `warmlog top` shows what ran"),
            )),
            None => Ok(report),
        }
    }

    fn valid<T>(&mut self, value: Result<T, String>) -> Option<T> {
        value.map_err(|problem| _ = self.problem.get_or_insert(problem)).ok()
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("attempts", &self.attempts).finish_non_exhaustive()
    }
}
