//! The timer that flushes a tail and calls fsync. sled has one too, but tells nobody when it fails.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

const SYNC_EVERY: Duration = Duration::from_millis(500);

type SyncFiles = Box<dyn Fn() -> io::Result<()> + Send>;

/// Its thread ends when it is dropped.
pub(crate) struct Syncer(Arc<Shared>);

struct Shared {
    /// `None` once the syncer is dropped, so that its thread touches no file from then on.
    sync: Mutex<Option<SyncFiles>>,
    is_owed: AtomicBool,
    /// The OS reports a failure once, and then calls the lost pages clean.
    failure: OnceLock<io::Error>,
}

impl Syncer {
    pub(crate) fn start(sync: impl Fn() -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        let sync = Mutex::new(Some(Box::new(sync) as SyncFiles));
        let shared = Arc::new(Shared { sync, is_owed: true.into(), failure: OnceLock::new() });
        let weak = Arc::downgrade(&shared);
        thread::Builder::new().name("warmlog-sync".into()).spawn(move || {
            loop {
                thread::sleep(SYNC_EVERY);
                let Some(shared) = weak.upgrade() else { return };
                if shared.is_owed.swap(false, Ordering::AcqRel) {
                    shared.sync();
                }
            }
        })?;
        Ok(Self(shared))
    }

    pub(crate) fn note_write(&self) {
        self.0.is_owed.store(true, Ordering::Release);
    }

    pub(crate) fn sync_now(&self) -> io::Result<()> {
        self.0.sync();
        self.check()
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        self.0.failure.get().map_or(Ok(()), |failure| Err(io::Error::new(failure.kind(), failure.to_string())))
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.0.sync.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl Shared {
    fn sync(&self) {
        if let Some(sync) = &*self.sync.lock().unwrap_or_else(PoisonError::into_inner)
            && let Err(failure) = sync()
        {
            let _ = self.failure.set(failure);
        }
    }
}
