//! A generation's commits. This is the only module that names sled.
//!
//! A commit is one block, cut into values under the keys (first position, part). sled recovers
//! writes in order, so a crash leaves at most the last commit short, and that one was never seen.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{env, io, thread};

use tempfile::TempDir;

use crate::block::{self, Chain};
use crate::error::{IoContext, Unreadable};
use crate::{Error, Position, Record, Stamp, Time, codec, files};

/// sled moves larger values into files that it never syncs.
const VALUE_BYTES: usize = 4000;
/// The log is read once, so a cache is of no use.
const CACHE_BYTES: u64 = 256 << 10;
/// `flush` only hands data to the OS. This timer is what calls fsync.
const SYNC_EVERY_MS: u64 = 500;
/// What restoring a commit costs beyond its size, in bytes of equal cost.
const COMMIT_WEIGHT: u64 = 512;

/// Where the next commit goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub(crate) next: Position,
    pub(crate) chain: Chain,
}

pub(crate) struct Tail {
    db: Arc<sled::Db>,
    path: Arc<Path>,
    end: End,
    /// An estimate of what restoring these commits costs, in bytes.
    weight: u64,
}

/// A tail as far as it had come, for as long as its writer has it open.
#[derive(Clone)]
pub(crate) struct OpenTail {
    db: Weak<sled::Db>,
    path: Arc<Path>,
    until: Position,
}

/// Reads commits beside their writer, or from a copy.
pub(crate) struct TailReader {
    db: Arc<sled::Db>,
    path: Arc<Path>,
    /// The first position that may not be whole yet.
    until: Option<Position>,
    _copy: Option<TempDir>,
}

impl OpenTail {
    pub(crate) fn generation(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn reader(&self) -> Option<TailReader> {
        Some(TailReader { db: self.db.upgrade()?, path: self.path.clone(), until: Some(self.until), _copy: None })
    }
}

impl TailReader {
    /// Opening sled writes to its files.
    pub(crate) fn of_copy(path: &Path) -> Result<Self, Unreadable> {
        let copy = tempfile::tempdir().while_trying("create a folder in", &env::temp_dir())?;
        files::copy_folder(path, copy.path())?;
        let db = guarded(path, || open_db(copy.path()).map_err(|error| unreadable(path, error)))?;
        Ok(Self { db: Arc::new(db), path: path.into(), until: None, _copy: Some(copy) })
    }

    /// Gives each frame from `end` on, with its record if it is known, and moves `end` past it.
    /// After an error, what was given is still a valid prefix. It goes on with the commits' weight.
    pub(crate) fn read(
        &self,
        end: &mut End,
        mut visit: impl FnMut(Stamp, &[u8], Option<Record>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<(), u64>, Unreadable> {
        let broken = |at| Unreadable::damaged(format!("{} breaks off at position {at}", self.path.display()));
        let (mut commit, mut part, mut weight) = (Vec::new(), 0, 0);
        guarded(&self.path, || {
            for entry in self.until.map_or_else(|| self.db.iter(), |until| self.db.range(..key(until, 0))) {
                let (found, value) = entry.map_err(|error| unreadable(&self.path, error))?;
                if found != key(end.next, part) {
                    return Err(broken(end.next));
                }
                commit.extend_from_slice(&value);
                part += 1;
                if block::size(&commit).is_some_and(|size| size > commit.len() as u64) {
                    continue;
                }
                let content = end.chain.open(&commit).and_then(<[u8]>::split_first_chunk);
                let (time, mut frames) = content.ok_or_else(|| broken(end.next))?;
                let time = Time(i64::from_le_bytes(*time));
                let frames = std::iter::from_fn(|| (!frames.is_empty()).then(|| codec::take_frame(&mut frames)));
                for (frame, record) in frames.collect::<Result<Vec<_>, _>>()? {
                    if visit(Stamp { time, position: end.next }, frame, record).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                    end.next = end.next.next();
                }
                weight += commit.len() as u64 + COMMIT_WEIGHT;
                commit.clear();
                part = 0;
            }
            if self.until.is_some_and(|until| until != end.next) {
                Err(broken(end.next))
            } else {
                Ok(ControlFlow::Continue(weight))
            }
        })
    }
}

impl Tail {
    pub(crate) fn create(path: &Path, end: End) -> Result<Self, Error> {
        let db = open_db(path).map_err(io::Error::from).while_trying("create", path)?;
        files::sync(path)?;
        Ok(Self { db: Arc::new(db), path: path.into(), end, weight: 0 })
    }

    /// Opens a tail that starts at `end`, and moves `end` past each record given to `apply`.
    /// After an error, those records are still a valid prefix.
    pub(crate) fn replay(path: &Path, end: &mut End, mut apply: impl FnMut(Stamp, Record)) -> Result<Self, Unreadable> {
        guarded(path, || {
            let db = Arc::new(open_db(path).map_err(|error| unreadable(path, error))?);
            let reader = TailReader { db: db.clone(), path: path.into(), until: None, _copy: None };
            let read = reader.read(end, |stamp, _, record| {
                record.into_iter().for_each(|record| apply(stamp, record));
                ControlFlow::Continue(())
            })?;
            let tail = Self { db, path: path.into(), end: *end, weight: read.continue_value().unwrap_or(0) };
            tail.drop_unfinished_commit().map_err(|error| unreadable(path, error))?;
            Ok(tail)
        })
    }

    pub(crate) fn opened(&self) -> OpenTail {
        OpenTail { db: Arc::downgrade(&self.db), path: self.path.clone(), until: self.end.next }
    }

    pub(crate) fn into_reader(self) -> TailReader {
        TailReader { db: self.db, path: self.path, until: Some(self.end.next), _copy: None }
    }

    /// Goes from the last part to the first, so that another crash still leaves a short commit.
    fn drop_unfinished_commit(&self) -> sled::Result<()> {
        let parts: Vec<_> = self.db.range(key(self.end.next, 0)..).keys().collect::<Result<_, _>>()?;
        parts.iter().rev().try_for_each(|part| self.db.remove(part).map(drop))
    }

    /// Returns once the OS has all of the records.
    pub(crate) fn commit(&mut self, time: Time, records: &[Record]) -> Result<(), Error> {
        let mut frames = Vec::new();
        records.iter().for_each(|record| codec::write_frame(record, &mut frames));
        self.commit_frames(time, &frames, records.len())
    }

    pub(crate) fn commit_frames(&mut self, time: Time, frames: &[u8], count: usize) -> Result<(), Error> {
        let mut chain = self.end.chain;
        let commit = chain.seal(&[&time.0.to_le_bytes(), frames].concat());
        self.write_parts(&commit).map_err(io::Error::from).while_trying("write to", &self.path)?;
        self.end = End { next: Position(self.end.next.0 + count as u64), chain };
        self.weight += commit.len() as u64 + COMMIT_WEIGHT;
        Ok(())
    }

    pub(crate) fn write_parts(&self, commit: &[u8]) -> sled::Result<()> {
        for (part, value) in (0..).zip(commit.chunks(VALUE_BYTES)) {
            self.db.insert(key(self.end.next, part), value)?;
        }
        self.db.flush().map(drop)
    }

    /// Returns once the disk has every commit.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        files::sync(&self.path.join("db"))
    }

    pub(crate) fn end(&self) -> End {
        self.end
    }

    pub(crate) fn weight(&self) -> u64 {
        self.weight
    }
}

/// sled panics on some kinds of damage.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, Unreadable> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Unreadable::damaged(format!("sled panicked on {}", path.display()))))
}

fn key(first: Position, part: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&first.0.to_be_bytes());
    key[8..].copy_from_slice(&part.to_be_bytes());
    key
}

fn open_db(path: &Path) -> sled::Result<sled::Db> {
    let open = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(Some(SYNC_EVERY_MS)).open();
    // sled's threads can hold its file lock for a moment after the last handle is dropped.
    for _ in 0..500 {
        match open() {
            Err(error) if is_locked(&error) => thread::sleep(Duration::from_millis(10)),
            other => return other,
        }
    }
    open()
}

fn is_locked(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock"))
}

/// Only a refusal by the OS is not damage. sled reports bad offsets as I/O errors too.
fn unreadable(path: &Path, error: sled::Error) -> Unreadable {
    let refused = |cause: &io::Error| cause.raw_os_error().is_some() && cause.kind() != io::ErrorKind::InvalidInput;
    let locked = is_locked(&error);
    match error {
        sled::Error::Io(cause) if locked || refused(&cause) => Unreadable::reading(path, cause),
        other => Unreadable::damaged(format!("sled cannot read {}: {other}", path.display())),
    }
}
