//! Work that may panic or never end, as sled's may on damaged files. It gets a thread that can be left behind.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;
use std::{io, thread};

use crate::error::{IoContext, Unreadable};

/// Far longer than a slow disk needs for one step.
const PATIENCE: Duration = Duration::from_secs(60);
/// Patience is spent in ticks, so that a process which was frozen for an hour has spent one.
const TICK: Duration = Duration::from_millis(20);

#[cfg(test)]
thread_local! {
    pub(crate) static TEST_PATIENCE: std::cell::Cell<Duration> = const { std::cell::Cell::new(PATIENCE) };
}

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

    /// Work that ends before its next result counts as damage. A stall does not, because the disk may be at fault.
    pub(crate) fn next(&self) -> Result<T, Unreadable> {
        #[cfg(test)]
        let patience = TEST_PATIENCE.get();
        #[cfg(not(test))]
        let patience = PATIENCE;
        for _ in 0..patience.as_millis() / TICK.as_millis() {
            match self.results.recv_timeout(TICK) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Unreadable::damaged(format!("sled panicked on {}", self.path.display())));
                }
            }
        }
        Ok(Err(io::Error::new(io::ErrorKind::TimedOut, "sled has stalled")).while_trying("read", self.path)?)
    }
}

pub(crate) fn watched<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Unreadable> {
    Watched::start(path, |result| drop(result.send(work())))?.next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_was_frozen_for_longer_than_its_patience_has_not_stalled() {
        TEST_PATIENCE.set(Duration::from_secs(2));
        let freeze = || {
            std::process::Command::new("sh")
                .args(["-c", "kill -STOP $PPID; sleep 3; kill -CONT $PPID; sleep 0.1"])
                .status()
        };
        assert!(watched(Path::new("tail"), freeze).unwrap().unwrap().success());
    }
}
