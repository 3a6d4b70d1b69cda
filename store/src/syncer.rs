//! The timer that calls fsync on a tail. sled has one too, but tells nobody when it fails.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

const SYNC_EVERY: Duration = Duration::from_millis(500);

/// Its thread ends when it is dropped.
pub(crate) struct Syncer(Arc<Shared>);

struct Shared {
    file: File,
    is_owed: AtomicBool,
    /// The OS reports a failure once, and then calls the lost pages clean.
    failure: OnceLock<io::Error>,
}

impl Syncer {
    pub(crate) fn start(path: &Path) -> io::Result<Self> {
        let shared = Arc::new(Shared { file: File::open(path)?, is_owed: true.into(), failure: OnceLock::new() });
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

impl Shared {
    fn sync(&self) {
        if let Err(failure) = self.file.sync_all() {
            let _ = self.failure.set(failure);
        }
    }
}
