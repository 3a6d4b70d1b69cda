//! Work that may panic or never end, as sled's may on damaged files. It gets a thread that can be left behind.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use crate::error::{IoContext, Unreadable};

/// Far longer than a slow disk needs for one step.
const PATIENCE: Duration = Duration::from_secs(60);

#[cfg(test)]
thread_local! {
    pub(crate) static TEST_PATIENCE: std::cell::Cell<Duration> = const { std::cell::Cell::new(PATIENCE) };
}

/// The results of the work's steps.
pub(crate) struct Watched<'a, T> {
    path: &'a Path,
    results: Receiver<T>,
}

impl<'a, T: Send + 'static> Watched<'a, T> {
    pub(crate) fn start(path: &'a Path, work: impl FnOnce(SyncSender<T>) + Send + 'static) -> Result<Self, Unreadable> {
        let (sender, results) = mpsc::sync_channel(2);
        let thread = thread::Builder::new().name("warmlog-tail".into());
        thread.spawn(move || work(sender)).while_trying("start a thread for", path)?;
        Ok(Self { path, results })
    }

    /// Work that ends or stalls before its next result counts as damage.
    pub(crate) fn next(&self) -> Result<T, Unreadable> {
        #[cfg(test)]
        let patience = TEST_PATIENCE.get();
        #[cfg(not(test))]
        let patience = PATIENCE;
        self.results.recv_timeout(patience).map_err(|error| {
            let what = if error == RecvTimeoutError::Timeout { "hung" } else { "panicked" };
            Unreadable::damaged(format!("sled {what} on {}", self.path.display()))
        })
    }
}

/// Work of one step.
pub(crate) fn watched<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Unreadable> {
    Watched::start(path, |result| drop(result.send(work())))?.next()
}
