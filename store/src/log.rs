//! The writer: it opens a store, commits records, and starts new generations and epochs.

use std::mem;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::warn;

use crate::block::Chain;
use crate::generation::{Generation, Header};
use crate::head::HeadFile;
use crate::record::EpochCause;
use crate::recovery::Found;
use crate::tail::{End, OpenTail, Tail};
use crate::{Epoch, Error, Fold, Lock, OpenTails, Position, Record, Retention, Stamp, Time, files};

/// Below this, a tail restores too fast for a new snapshot to be worth its disk.
const MIN_TAIL_WEIGHT: u64 = 4 << 20;
/// A tail takes up to this many times its weight on disk.
const TAIL_OVERHEAD: u64 = 4;
const PRUNE_EVERY: Duration = Duration::from_secs(60);

/// A log that is open for writing.
pub struct Log {
    path: PathBuf,
    retention: Retention,
    header: Header,
    tail: Tail,
    /// The tail before, until it is sealed.
    sealing: Option<OpenTail>,
    head: HeadFile,
    /// The size of the newest snapshot, or `None` if the newest generation was found without one.
    snapshot_bytes: Option<u64>,
    upkeep: Option<JoinHandle<Upkeep>>,
    last_upkeep: Time,
    in_budget: bool,
    lock: Lock,
}

/// What a round of background work found.
struct Upkeep {
    snapshot_bytes: u64,
    in_budget: bool,
}

/// A log, and the state that it was left in.
pub struct Opened<S> {
    /// The writer.
    pub log: Log,
    /// The fold of every record.
    pub state: S,
    /// Why the log could not simply go on.
    pub new_epoch: Option<EpochCause>,
}

impl Log {
    /// Restores the state. Damage and newer data start a new epoch; only the OS can make this fail.
    pub fn open<S: Fold>(lock: Lock, retention: Retention, now: Time) -> Result<Opened<S>, Error> {
        let Found { path, mut head, mut restored, highest, cause } = Found::<S>::in_store(&lock.store)?;
        let (header, tail) = match (&cause, restored.reached, restored.tail.take()) {
            (None, Some((header, _)), Some(tail)) => (header, tail),
            (None, ..) => {
                head.mark_open(Position::default())?;
                start_epoch(&path, Position::default().next(), now, &mut restored.state, None)?
            }
            (Some(cause), ..) => start_epoch(&path, highest.leap(), now, &mut restored.state, Some(cause.clone()))?,
        };
        head.mark_open(tail.end().next.previous())?;
        for generation in restored.damage.iter().flat_map(|(_, generations)| generations) {
            lock.store.set_aside(generation, now)?;
        }
        let snapshot_bytes = newest_snapshot_bytes(&path);
        let last_upkeep = Time::default();
        let log = Self {
            path,
            retention,
            header,
            tail,
            sealing: None,
            head,
            snapshot_bytes,
            upkeep: None,
            last_upkeep,
            in_budget: true,
            lock,
        };
        Ok(Opened { log, state: restored.state, new_epoch: cause })
    }

    /// The position that the next record will get.
    pub fn next_position(&self) -> Position {
        self.tail.end().next
    }

    /// The current epoch.
    pub fn epoch(&self) -> Epoch {
        self.header.epoch
    }

    /// What [`History::of_live`](crate::History::of_live) needs to read beside this writer.
    pub fn open_tails(&self) -> OpenTails {
        OpenTails { current: self.tail.opened(), sealing: self.sealing.clone() }
    }

    /// Appends all of the records or none. On return they survive kill -9; fsync follows within a second.
    pub fn commit(&mut self, time: Time, records: &[Record]) -> Result<(), Error> {
        if records.is_empty() {
            return Ok(());
        }
        self.tail.commit(time, records)?;
        self.head.advance(self.next_position().previous())
    }

    /// Breaks the line of positions. `state` must be the fold of all that was committed.
    pub fn begin_epoch<S: Fold>(&mut self, now: Time, state: &mut S, cause: EpochCause) -> Result<(), Error> {
        self.finish_upkeep();
        (self.header, self.tail) = start_epoch(&self.path, self.next_position().leap(), now, state, Some(cause))?;
        self.snapshot_bytes = newest_snapshot_bytes(&self.path);
        self.head.advance(self.next_position().previous())
    }

    /// Starts a generation and applies retention when they are due. The slow parts run on another
    /// thread. `state` must be the fold of all that was committed.
    pub fn maintain<S: Fold>(&mut self, now: Time, state: &S) -> Result<(), Error> {
        if self.upkeep.as_ref().is_some_and(|upkeep| !upkeep.is_finished()) {
            return Ok(());
        }
        self.finish_upkeep();
        if self.generation_is_full(now) {
            let (old, old_header) = (Generation::list(&self.path)?.pop(), self.header);
            let (generation, old_tail) = self.start_generation(now)?;
            let (header, state) = (self.header, state.clone());
            self.sealing = Some(old_tail.opened());
            self.start_upkeep(now, move || {
                if let Err(error) = generation.write_snapshot(&header, state.snapshot()) {
                    warn!("no snapshot was written, so restarts are slower until the next one: {error}");
                }
                drop(state);
                if let Some(Err(error)) = old.map(|old| old.seal(&old_header, old_tail)) {
                    warn!("a generation was not sealed, so it takes more disk and is slower to read: {error}");
                }
            })?;
        } else if now.since(self.last_upkeep) >= PRUNE_EVERY || now < self.last_upkeep {
            self.start_upkeep(now, || ())?;
        }
        Ok(())
    }

    /// Syncs the log and marks it as closed cleanly.
    pub fn close(mut self) -> Result<(), Error> {
        self.tail.sync()?;
        self.head.mark_closed()
    }

    /// A longer tail slows the restore, and a shorter one spends the disk on snapshots.
    fn tail_limit(&self) -> u64 {
        let floor = MIN_TAIL_WEIGHT.min(self.retention.max_bytes / (4 * TAIL_OVERHEAD));
        floor.max(self.snapshot_bytes.unwrap_or(0) / 2)
    }

    fn generation_is_full(&self, now: Time) -> bool {
        // Retention works in whole generations, so none may span much of the age limit.
        let old = self.tail.weight() > 0 && now.since(self.header.created) > self.retention.max_age / 8;
        old || self.snapshot_bytes.is_none() || self.tail.weight() > self.tail_limit()
    }

    fn start_generation(&mut self, now: Time) -> Result<(Generation, Tail), Error> {
        // Else a power loss could keep the new tail and lose the end of the old one.
        self.tail.sync()?;
        let End { next: first, chain } = self.tail.end();
        let header = Header { epoch: self.header.epoch, first, chain, created: now };
        let generation = Generation::create(&self.path, &header, |_| Ok(()))?;
        let tail = Tail::create(&generation.tail_path(), header.start())?;
        self.header = header;
        Ok((generation, mem::replace(&mut self.tail, tail)))
    }

    fn start_upkeep(&mut self, now: Time, first: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let (store, path, retention) = (self.lock.store.clone(), self.path.clone(), self.retention);
        let (known_bytes, tail_bytes) = (self.snapshot_bytes.unwrap_or(0), self.tail_limit() * TAIL_OVERHEAD);
        let work = move || {
            first();
            let snapshot_bytes = newest_snapshot_bytes(&path).unwrap_or(known_bytes);
            let pruned = retention.prune(&store, &path, snapshot_bytes + tail_bytes, now);
            let in_budget = pruned.inspect_err(|error| warn!("old history was not deleted: {error}")).unwrap_or(true);
            Upkeep { snapshot_bytes, in_budget }
        };
        let spawned = thread::Builder::new().name("warmlog-upkeep".into()).spawn(work);
        self.upkeep = Some(spawned.map_err(|cause| Error::Io {
            action: "start a thread for",
            path: self.path.clone(),
            cause,
        })?);
        self.last_upkeep = now;
        Ok(())
    }

    pub(crate) fn finish_upkeep(&mut self) {
        let Some(Ok(upkeep)) = self.upkeep.take().map(JoinHandle::join) else { return };
        if self.in_budget && !upkeep.in_budget {
            warn!("the store is over its size budget with no history left to delete; raise the budget");
        }
        self.snapshot_bytes = Some(upkeep.snapshot_bytes);
        self.in_budget = upkeep.in_budget;
    }

    #[cfg(test)]
    pub(crate) fn parts(&mut self) -> (&mut Tail, &mut HeadFile) {
        (&mut self.tail, &mut self.head)
    }
}

impl Drop for Log {
    /// Nothing may touch the folder once the lock is gone.
    fn drop(&mut self) {
        self.finish_upkeep();
    }
}

/// An epoch's first generation has no predecessor to lean on, so it appears with its snapshot.
fn start_epoch<S: Fold>(
    log: &Path,
    first: Position,
    now: Time,
    state: &mut S,
    cause: Option<EpochCause>,
) -> Result<(Header, Tail), Error> {
    let header = Header { epoch: Epoch::random(), first, chain: Chain(fastrand::u64(..)), created: now };
    let began = cause.map(|cause| Record::EpochBegan { cause });
    // It is in the snapshot as well as the tail, so that a crash between the two cannot hide it.
    if let Some(record) = &began {
        state.apply(Stamp { time: now, position: first }, record.clone());
    }
    let generation = Generation::create(log, &header, |partial| partial.write_snapshot(&header, state.snapshot()))?;
    let mut tail = Tail::create(&generation.tail_path(), header.start())?;
    if let Some(record) = began {
        tail.commit(now, &[record])?;
    }
    Ok((header, tail))
}

fn newest_snapshot_bytes(log: &Path) -> Option<u64> {
    let newest = Generation::list(log).ok()?.pop()?;
    newest.has_snapshot().then(|| files::size(&newest.snapshot_path()))
}
