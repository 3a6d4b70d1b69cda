//! A generation's commits. This is the only module that names sled.
//!
//! A commit is one block, cut into values under the keys (first position, part). sled recovers
//! writes in order, so a crash leaves a prefix. The commits that were seen after it are in the file of [`Unflushed`] ones.

use std::fs::File;
use std::ops::{Bound, ControlFlow};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{env, fs, io, thread};

use tempfile::TempDir;

use crate::block::{self, Chain};
use crate::error::{IoContext, Unreadable};
use crate::syncer::Syncer;
use crate::unflushed::{Entry, Unflushed};
use crate::watchdog::{Watched, watched};
use crate::{Error, Keyring, Position, Record, Stamp, Time, files, frames};

/// sled keeps hundreds of pages of such values in memory, and moves much larger ones into files that it never syncs.
const VALUE_BYTES: usize = 2000;
/// The log is read once, so a cache is of no use. sled evicts lazily, and holds far more than this while it reads.
const CACHE_BYTES: u64 = 256 << 10;
const BATCH_VALUES: usize = 64;
/// sled evicts a page only after 64 accesses to its shard of the cache. With one for so many bytes, it holds about 4 MiB.
const BYTES_PER_ACCESS: usize = 250;
/// A container has this even when its root is read-only, or is on the disk that is full.
const MEMORY_FOLDER: &str = "/dev/shm";
/// What restoring a commit costs beyond its size, in bytes of equal cost.
const COMMIT_WEIGHT: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub(crate) next: Position,
    pub(crate) chain: Chain,
}

/// An open database. Closing one writes to it, and panics if that fails.
struct Db(Option<sled::Db>);

pub(crate) struct Tail {
    db: Arc<Db>,
    unflushed: Unflushed,
    syncer: Syncer,
    path: Arc<Path>,
    end: End,
    /// An estimate of what restoring these commits costs, in bytes.
    weight: u64,
}

/// A tail as far as it had come, for as long as its writer has it open.
#[derive(Clone)]
pub(crate) struct OpenTail {
    db: Weak<Db>,
    path: Arc<Path>,
    until: Position,
}

/// Reads commits beside their writer, or from a copy.
pub(crate) struct TailReader {
    db: Arc<Db>,
    path: Arc<Path>,
    /// The first position that may not be whole yet.
    until: Option<Position>,
    /// Empty beside the writer, whose sled has every commit.
    unflushed: Vec<Entry>,
    _copy: Option<TempDir>,
}

/// What a tail turned out to hold.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    weight: u64,
    /// The commits that sled had not flushed when its process died.
    recovered: Vec<&'a Entry>,
}

impl Db {
    fn open(path: &Path) -> Result<Self, Unreadable> {
        let owned = path.to_owned();
        Ok(Self(Some(watched(path, move || open_db(&owned))?.map_err(|error| unreadable(path, error))?)))
    }

    fn sled(&self) -> &sled::Db {
        self.0.as_ref().expect("only dropping takes it")
    }

    fn flush(&self) -> io::Result<()> {
        contained(|| self.sled().flush().map(drop))
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        let db = self.0.take();
        let _ = watched(Path::new(""), move || drop(db));
    }
}

impl OpenTail {
    pub(crate) fn generation(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn reader(&self) -> Option<TailReader> {
        Some(TailReader::beside_writer(self.db.upgrade()?, self.path.clone(), self.until))
    }
}

impl TailReader {
    fn beside_writer(db: Arc<Db>, path: Arc<Path>, until: Position) -> Self {
        Self { db, path, until: Some(until), unflushed: Vec::new(), _copy: None }
    }

    fn open(path: &Path) -> Result<Self, Unreadable> {
        let unflushed = Unflushed::read(path).map_err(|cause| Unreadable::reading(path, cause))?;
        Ok(Self { db: Arc::new(Db::open(path)?), path: path.into(), until: None, unflushed, _copy: None })
    }

    /// Opening sled writes to its files.
    pub(crate) fn of_copy(path: &Path) -> Result<Self, Unreadable> {
        Self::of_copy_in(path, &env::temp_dir()).or_else(|first| match first {
            Unreadable::Failed(_) => Self::of_copy_in(path, Path::new(MEMORY_FOLDER)).map_err(|second| match second {
                Unreadable::Failed(_) => first,
                _ => second,
            }),
            _ => Err(first),
        })
    }

    fn of_copy_in(path: &Path, folder: &Path) -> Result<Self, Unreadable> {
        let copy = tempfile::tempdir_in(folder).while_trying("create a folder in", folder)?;
        // The copy must be as private as the store.
        let private = copy.path().join("tail");
        files::create_private_folder(&private)?;
        files::copy_folder(path, &private)?;
        let reader = Self::open(&private).map_err(|error| match error {
            Unreadable::Damaged(damage) => Unreadable::damaged(format!("{damage}, a copy of {}", path.display())),
            other => other,
        })?;
        Ok(Self { path: path.into(), _copy: Some(copy), ..reader })
    }

    /// The keys and values in order, fetched under the watchdog.
    fn entries(&self) -> Result<impl Iterator<Item = Result<(sled::IVec, sled::IVec), Unreadable>>, Unreadable> {
        let until = self.until.map_or(Bound::Unbounded, |until| Bound::Excluded(key(until, 0)));
        let mut entries = self.db.sled().range((Bound::Unbounded, until));
        let db = self.db.sled().clone();
        let batches = Watched::start(&self.path, move |batches| {
            loop {
                let mut batch = Vec::new();
                let fetch = AssertUnwindSafe(|| {
                    for entry in entries.by_ref().take(BATCH_VALUES) {
                        entry.iter().for_each(|(key, value)| hasten_eviction(&db, key, value));
                        batch.push(entry);
                    }
                });
                // The values before a panic are still good.
                let is_sound = catch_unwind(fetch).is_ok();
                if is_sound && batch.is_empty() {
                    drop((entries, db));
                    return drop(batches.send(None));
                }
                if batches.send(Some(batch)).is_err() || !is_sound {
                    return;
                }
            }
        })?;
        Ok(std::iter::from_fn(move || batches.next().transpose()).flat_map(|batch| match batch {
            Ok(batch) => batch.into_iter().map(|entry| entry.map_err(|error| unreadable(&self.path, error))).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Gives each frame from `end` on, with its record if it is known, and moves `end` past it.
    /// After an error, what was given is still a valid prefix.
    pub(crate) fn read(
        &self,
        end: &mut End,
        mut visit: impl FnMut(Stamp, &[u8], Option<Record>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<(), Contents<'_>>, Unreadable> {
        let mut contents = Contents::default();
        let mut commit = Vec::new();
        let mut part = 0;
        guarded(&self.path, || {
            for entry in self.entries()? {
                let (found, value) = entry?;
                if found != key(end.next, part) {
                    return Err(self.broken(end));
                }
                commit.extend_from_slice(&value);
                part += 1;
                if block::size(&commit).is_some_and(|size| size > commit.len() as u64) {
                    continue;
                }
                if self.read_commit(&commit, end, &mut visit)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                contents.weight += weight_of(&commit);
                commit.clear();
                part = 0;
            }
            for entry in &self.unflushed {
                if entry.first != end.next || { end.chain }.open(&entry.commit).is_none() {
                    continue;
                }
                if self.read_commit(&entry.commit, end, &mut visit)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                contents.weight += weight_of(&entry.commit);
                contents.recovered.push(entry);
            }
            if self.until.is_some_and(|until| until != end.next) {
                Err(self.broken(end))
            } else {
                Ok(ControlFlow::Continue(contents))
            }
        })
    }

    fn read_commit(
        &self,
        commit: &[u8],
        end: &mut End,
        visit: &mut impl FnMut(Stamp, &[u8], Option<Record>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Unreadable> {
        let content = end.chain.open(commit).and_then(<[u8]>::split_first_chunk);
        let (time, mut frames) = content.ok_or_else(|| self.broken(end))?;
        let time = Time(i64::from_le_bytes(*time));
        let frames = std::iter::from_fn(|| (!frames.is_empty()).then(|| frames::take_frame(&mut frames)));
        Ok(frames.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(|(frame, record)| {
            visit(Stamp { time, position: end.next }, frame, record)?;
            end.next = end.next.next();
            ControlFlow::Continue(())
        }))
    }

    fn broken(&self, end: &End) -> Unreadable {
        Unreadable::damaged(format!("{} breaks off at position {}", self.path.display(), end.next))
    }
}

impl Tail {
    pub(crate) fn create(path: &Path, end: End) -> Result<Self, Error> {
        let db = contained(|| open_db(path)).while_trying("create", path)?;
        files::sync(path)?;
        Self::new(Arc::new(Db(Some(db))), path, end, 0)
    }

    fn new(db: Arc<Db>, path: &Path, end: End, weight: u64) -> Result<Self, Error> {
        let unflushed = Unflushed::create(path).while_trying("write to", path)?;
        let file = File::open(path.join("db")).while_trying("sync", path)?;
        let flushed = db.clone();
        let syncer =
            Syncer::start(move || flushed.flush().and_then(|()| file.sync_all())).while_trying("sync", path)?;
        Ok(Self { db, unflushed, syncer, path: path.into(), end, weight })
    }

    /// Opens a tail that starts at `end`, and moves `end` past each frame and record given to `apply`.
    /// After an error, those records are still a valid prefix.
    pub(crate) fn replay(
        path: &Path,
        end: &mut End,
        mut apply: impl FnMut(Stamp, &[u8], Record),
    ) -> Result<Self, Unreadable> {
        let reader = TailReader::open(path)?;
        let read = reader.read(end, |stamp, frame, record| {
            record.into_iter().for_each(|record| apply(stamp, frame, record));
            ControlFlow::Continue(())
        })?;
        let Contents { weight, recovered } = read.continue_value().unwrap_or_default();
        let recovered = Vec::from_iter(recovered.into_iter().cloned());
        let db = reader.db.sled().clone();
        let next = end.next;
        watched(path, move || mend_end(&db, &recovered, next))?.map_err(|error| unreadable(path, error))?;
        Ok(Self::new(reader.db, path, *end, weight)?)
    }

    pub(crate) fn opened(&self) -> OpenTail {
        OpenTail { db: Arc::downgrade(&self.db), path: self.path.clone(), until: self.end.next }
    }

    pub(crate) fn into_reader(self) -> TailReader {
        TailReader::beside_writer(self.db, self.path, self.end.next)
    }

    /// Returns once the OS has all of the records.
    pub(crate) fn commit(&mut self, time: Time, records: &[Record], keys: &Keyring) -> Result<(), Error> {
        let mut frames = Vec::new();
        for record in records {
            frames::write_frame_with(record, keys.encrypt(record).as_deref(), &mut frames);
        }
        self.commit_frames(time, &frames, records.len())
    }

    pub(crate) fn commit_frames(&mut self, time: Time, frames: &[u8], count: usize) -> Result<(), Error> {
        let mut chain = self.end.chain;
        let commit = chain.seal(&[&time.0.to_le_bytes(), frames].concat());
        contained(|| self.write_parts(&commit))
            .and_then(|()| self.unflushed.keep(self.end.next, &commit, || self.db.flush()))
            .while_trying("write to", &self.path)?;
        self.syncer.note_write();
        self.end = End { next: Position(self.end.next.0 + count as u64), chain };
        self.weight += weight_of(&commit);
        Ok(())
    }

    pub(crate) fn write_parts(&self, commit: &[u8]) -> sled::Result<()> {
        insert_parts(self.db.sled(), self.end.next, commit)
    }

    /// Returns once the disk has every commit.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.syncer.sync_now().while_trying("sync", &self.path)
    }

    /// Fails if the disk may have dropped a commit that it had taken.
    pub(crate) fn check_synced(&self) -> Result<(), Error> {
        self.syncer.check().while_trying("sync", &self.path)
    }

    pub(crate) fn end(&self) -> End {
        self.end
    }

    pub(crate) fn weight(&self) -> u64 {
        self.weight
    }
}

fn weight_of(commit: &[u8]) -> u64 {
    commit.len() as u64 + COMMIT_WEIGHT
}

fn insert_parts(db: &sled::Db, first: Position, commit: &[u8]) -> sled::Result<()> {
    for (part, value) in (0..).zip(commit.chunks(VALUE_BYTES)) {
        db.insert(key(first, part), value)?;
        hasten_eviction(db, &key(first, part), value);
    }
    Ok(())
}

/// Otherwise a list would stay in memory as it is written, and a whole tail as it is read.
fn hasten_eviction(db: &sled::Db, key: &[u8], value: &[u8]) {
    (0..value.len() / BYTES_PER_ACCESS).for_each(|_| drop(db.contains_key(key)));
}

/// Makes sled hold exactly the commits before `next`.
fn mend_end(db: &sled::Db, recovered: &[Entry], next: Position) -> sled::Result<()> {
    recovered.iter().try_for_each(|entry| insert_parts(db, entry.first, &entry.commit))?;
    // From the last part to the first, so that another crash still leaves a short commit.
    let unfinished: Vec<_> = db.range(key(next, 0)..).keys().collect::<Result<_, _>>()?;
    unfinished.iter().rev().try_for_each(|part| db.remove(part).map(drop))?;
    db.flush().map(drop)
}

/// A record that panics whoever takes it in would do so at every start.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, Unreadable> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Unreadable::damaged(format!("a record in {} caused a panic", path.display()))))
}

/// Damage that reading did not meet can make a write panic. That is one more way for it to fail.
fn contained<T>(write: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    Ok(catch_unwind(AssertUnwindSafe(write)).map_err(|_| io::Error::other("sled panicked"))??)
}

fn key(first: Position, part: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&first.0.to_be_bytes());
    key[8..].copy_from_slice(&part.to_be_bytes());
    key
}

fn open_db(path: &Path) -> sled::Result<sled::Db> {
    remove_half_written(path)?;
    let open = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open();
    // sled's threads can hold its file lock for a moment after the last handle is dropped.
    for _ in 0..500 {
        match open() {
            Err(error) if is_locked(&error) => thread::sleep(Duration::from_millis(10)),
            other => return other,
        }
    }
    open()
}

/// A kill or a full disk can cut short two files that sled writes as it opens. It would take either for damage.
fn remove_half_written(path: &Path) -> io::Result<()> {
    // It makes `db` only once `conf` is written.
    let is_new = !path.join("db").exists();
    let is_half_written = |name: &str| name.ends_with(".generating") || (is_new && name == "conf");
    let entries = files::entries(path).unwrap_or_default();
    entries.iter().filter(|entry| is_half_written(files::name(entry))).try_for_each(fs::remove_file)
}

fn is_locked(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock"))
}

/// Only a refusal by the OS is not damage. sled reports bad offsets as I/O errors too.
fn unreadable(path: &Path, error: sled::Error) -> Unreadable {
    // An error that has passed between its threads has kept only its kind and its text.
    let is_from_os = |cause: &io::Error| cause.raw_os_error().is_some() || cause.to_string().contains("Os { code");
    let refused = |cause: &io::Error| is_from_os(cause) && cause.kind() != io::ErrorKind::InvalidInput;
    let locked = is_locked(&error);
    match error {
        sled::Error::Io(cause) if locked || refused(&cause) => Unreadable::reading(path, cause),
        other => Unreadable::damaged(format!("sled cannot read {}: {other}", path.display())),
    }
}
