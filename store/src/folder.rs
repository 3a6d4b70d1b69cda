//! The store's folder: telling it from other folders, locking it, and finding the log in it.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{IoContext, is_read_only};
use crate::head::BOOT_ID;
use crate::{Error, files};

pub(crate) const FORMAT: u32 = 1;
/// An empty file that marks a store, and is its lock.
const MARKER: &str = "warmlog.lock";
/// A process that was just killed may hold the lock a little longer.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(2);
const WAIT_FOR_READERS: Duration = Duration::from_secs(60);

/// A folder that is a store, or may become one.
#[derive(Clone, Debug)]
pub struct Store {
    path: PathBuf,
}

/// The right to write to a store. It ends with the process.
#[derive(Debug)]
pub struct Lock {
    pub(crate) store: Store,
    /// `None` while the disk has no room even for that.
    pub(crate) marker: Option<File>,
}

/// Closing the file is not enough, because a child process that is being spawned shares it.
impl Drop for Lock {
    fn drop(&mut self) {
        self.marker.iter().for_each(|marker| _ = marker.unlock());
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LogFolder {
    number: u32,
    pub(crate) format: u32,
    pub(crate) path: PathBuf,
}

impl Store {
    /// Checks that `path` is a store, an empty folder or nothing. It writes nothing.
    pub fn at(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let store = Self { path: path.into() };
        let not_a_store = |reason| Err(Error::NotAStore { path: store.path.clone(), reason });
        if store.path.as_os_str().is_empty() {
            return not_a_store("the path is empty".into());
        }
        if store.path.exists() && !store.path.is_dir() {
            return not_a_store("it is a file".into());
        }
        let entries = files::entries(&store.path)?;
        // The root of a fresh volume holds lost+found.
        let foreign = entries.iter().map(|entry| files::name(entry)).find(|name| *name != "lost+found");
        match foreign {
            Some(name) if !store.exists() && store.newest_log()?.is_none() => not_a_store(format!("it holds {name:?}")),
            _ => Ok(store),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn exists(&self) -> bool {
        self.marker().exists()
    }

    /// The folder, for a file beside the log. A writer's store lacks its marker only if the disk had no room for it,
    /// and a file would then make the folder look like someone else's.
    pub fn marked_path(&self) -> io::Result<&Path> {
        if self.exists() { Ok(&self.path) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    /// Makes the folder and marks it as a store, unless it is one.
    pub fn create(&self) -> Result<File, Error> {
        let refused = |action, path: &Path, cause| {
            if is_read_only(&cause) {
                Error::ReadOnly(self.path.clone(), cause)
            } else {
                Error::Io { action, path: path.into(), cause }
            }
        };
        let path = self.marker();
        if !self.exists() {
            fs::create_dir_all(&self.path).map_err(|cause| refused("create", &self.path, cause))?;
            // A mounted volume may belong to someone else. The folders inside are private anyway.
            let _ = fs::set_permissions(&self.path, Permissions::from_mode(0o700));
        }
        File::options().read(true).append(true).create(true).open(&path).map_err(|cause| refused("open", &path, cause))
    }

    /// Takes the store for writing, and makes it if it does not exist. On a full disk that is put off.
    pub fn lock(&self) -> Result<Lock, Error> {
        let marker = match self.create() {
            Err(error) if error.is_full() => return Ok(Lock { store: self.clone(), marker: None }),
            other => other?,
        };
        let path = self.marker();
        let start = Instant::now();
        while !acquired(marker.try_lock(), &path)? {
            let only_readers = self.lock_for_reading().is_ok();
            if start.elapsed() > if only_readers { WAIT_FOR_READERS } else { WAIT_FOR_WRITER } {
                return Err(Error::Locked(self.path.clone()));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Lock { store: self.clone(), marker: Some(marker) })
    }

    /// Keeps writers out while the file is held. A store that has lost its marker has no writer.
    pub(crate) fn lock_for_reading(&self) -> Result<Option<File>, Error> {
        if !self.exists() {
            return Ok(None);
        }
        let path = self.marker();
        let marker = File::open(&path).while_trying("open", &path)?;
        if acquired(marker.try_lock_shared(), &path)? {
            Ok(Some(marker))
        } else {
            Err(Error::Locked(self.path.clone()))
        }
    }

    fn marker(&self) -> PathBuf {
        self.path.join(MARKER)
    }

    pub(crate) fn set_aside_path(&self) -> PathBuf {
        self.path.join("set-aside")
    }

    pub fn has_log(&self) -> Result<bool, Error> {
        Ok(self.newest_log()?.is_some())
    }

    pub(crate) fn newest_log(&self) -> Result<Option<LogFolder>, Error> {
        let parse = |path: PathBuf| {
            let (number, format) = files::name(&path).strip_prefix("log-")?.split_once(".v")?;
            Some(LogFolder { number: number.parse().ok()?, format: format.parse().ok()?, path })
        };
        Ok(files::entries(&self.path)?.into_iter().filter_map(parse).max_by_key(|log| log.number))
    }

    pub(crate) fn next_log(&self) -> Result<PathBuf, Error> {
        let number = self.newest_log()?.map_or(1, |newest| newest.number.saturating_add(1));
        Ok(self.path.join(format!("log-{number}.v{FORMAT}")))
    }
}

impl Lock {
    /// Makes and takes the store, if that was put off.
    pub(crate) fn complete(&mut self) -> Result<(), Error> {
        if self.marker.is_none() {
            let marker = self.store.create()?;
            if !acquired(marker.try_lock(), &self.store.marker())? {
                return Err(Error::Locked(self.store.path.clone()));
            }
            self.marker = Some(marker);
        }
        Ok(())
    }

    /// One kernel lets one process at a time lock one inode. Where it names no boot, each process gets its own.
    pub(crate) fn id(&self) -> u64 {
        match (fs::read_to_string(BOOT_ID), self.marker.as_ref().map(File::metadata)) {
            (Ok(boot), Some(Ok(file))) => xxh3_64(format!("{boot} {} {}", file.dev(), file.ino()).as_bytes()),
            _ => fastrand::u64(..),
        }
    }
}

fn acquired(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool, Error> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause).while_trying("lock", path),
    }
}
