//! A generation's commits. This is the only module that names sled.
//!
//! A commit is one block, cut into values under the keys (first position, part). sled recovers
//! writes in order, so a crash leaves at most the last commit short, and that one was never seen.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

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
    db: sled::Db,
    path: PathBuf,
    end: End,
    /// An estimate of what restoring these commits costs, in bytes.
    weight: u64,
}

impl Tail {
    pub(crate) fn create(path: &Path, end: End) -> Result<Self, Error> {
        let db = open_db(path).map_err(io::Error::from).while_trying("create", path)?;
        files::sync(path)?;
        Ok(Self { db, path: path.into(), end, weight: 0 })
    }

    /// Opens a tail that starts at `end`, and moves `end` past each record given to `apply`.
    /// After an error, those records are still a valid prefix.
    pub(crate) fn replay(path: &Path, end: &mut End, apply: impl FnMut(Stamp, Record)) -> Result<Self, Unreadable> {
        // sled panics on some kinds of damage.
        catch_unwind(AssertUnwindSafe(|| {
            let db = open_db(path).map_err(|error| unreadable(path, error))?;
            let mut tail = Self { db, path: path.into(), end: *end, weight: 0 };
            tail.read_commits(end, apply)?;
            tail.end = *end;
            tail.drop_unfinished_commit().map_err(|error| unreadable(path, error))?;
            Ok(tail)
        }))
        .unwrap_or_else(|_| Err(Unreadable::damaged(format!("sled panicked on {}", path.display()))))
    }

    fn read_commits(&mut self, end: &mut End, mut apply: impl FnMut(Stamp, Record)) -> Result<(), Unreadable> {
        let broken = |at| Unreadable::damaged(format!("{} breaks off at position {at}", self.path.display()));
        let (mut commit, mut part) = (Vec::new(), 0);
        for entry in self.db.iter() {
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
            let (time, frames) = content.ok_or_else(|| broken(end.next))?;
            let time = Time(i64::from_le_bytes(*time));
            for record in codec::read_frames(frames)? {
                if let Some(record) = record {
                    apply(Stamp { time, position: end.next }, record);
                }
                end.next = end.next.next();
            }
            self.weight += commit.len() as u64 + COMMIT_WEIGHT;
            commit.clear();
            part = 0;
        }
        Ok(())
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
