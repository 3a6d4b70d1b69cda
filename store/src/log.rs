//! The writer: it opens a store, commits records, and starts new generations and epochs.

use std::mem;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::{error, info, warn};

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
const TRY_THE_DISK_EVERY: Duration = Duration::from_secs(5);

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
    outage: Option<Outage>,
    lock: Lock,
}

/// The disk has refused a write. Records get their positions, and are not kept.
struct Outage {
    next: Position,
    last_try: Time,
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
            outage: None,
            lock,
        };
        Ok(Opened { log, state: restored.state, new_epoch: cause })
    }

    /// The position that the next record will get.
    pub fn next_position(&self) -> Position {
        self.outage.as_ref().map_or(self.tail.end().next, |outage| outage.next)
    }

    /// False from a write that the disk refused until an epoch has begun on it.
    pub fn is_durable(&self) -> bool {
        self.outage.is_none()
    }

    /// Whether it is time to try the disk again, by beginning an epoch.
    pub fn may_recover(&self, now: Time) -> bool {
        self.outage.as_ref().is_some_and(|it| now.since(it.last_try) >= TRY_THE_DISK_EVERY || now < it.last_try)
    }

    /// The current epoch.
    pub fn epoch(&self) -> Epoch {
        self.header.epoch
    }

    /// What [`History::of_live`](crate::History::of_live) needs to read beside this writer.
    pub fn open_tails(&self) -> OpenTails {
        OpenTails { current: self.tail.opened(), sealing: self.sealing.clone() }
    }

    /// Appends all of the records or none. If the log [is durable](Self::is_durable) on return, they
    /// survive kill -9, and fsync follows within a second.
    pub fn commit(&mut self, time: Time, records: &[Record]) {
        if records.is_empty() {
            return;
        }
        let next = Position(self.next_position().0 + records.len() as u64);
        let written = match &mut self.outage {
            Some(outage) => {
                outage.next = next;
                Ok(())
            }
            None => self.tail.commit(time, records),
        };
        if let Err(error) = written.and_then(|()| self.head.advance(next.previous())) {
            self.begin_outage(next, time, &error);
        }
    }

    /// Breaks the line of positions, and ends an outage if the disk allows. `state` must be the
    /// fold of all that was committed.
    pub fn begin_epoch<S: Fold>(&mut self, now: Time, state: &mut S, cause: EpochCause) {
        self.begin_epoch_past(self.next_position(), now, state, cause);
    }

    /// Goes on from another store's state, which had reached `last`.
    pub fn seed<S: Fold>(&mut self, now: Time, state: &mut S, last: Position) {
        self.begin_epoch_past(last.next().max(self.next_position()), now, state, EpochCause::Seeded);
    }

    /// The same for each process that holds this store until the machine restarts, and for no other.
    pub fn writer_id(&self) -> u64 {
        self.lock.id()
    }

    fn begin_epoch_past<S: Fold>(&mut self, next: Position, now: Time, state: &mut S, cause: EpochCause) {
        self.finish_upkeep();
        let mut begun = state.clone();
        match start_epoch(&self.path, next.leap(), now, &mut begun, Some(cause)) {
            Ok(started) => (self.header, self.tail) = started,
            Err(error) => return self.begin_outage(next, now, &error),
        }
        *state = begun;
        self.snapshot_bytes = newest_snapshot_bytes(&self.path);
        let next = self.tail.end().next;
        match self.head.mark_open(next.previous()) {
            Ok(()) if self.outage.take().is_some() => info!("the store can be written again, and is durable"),
            Ok(()) => {}
            Err(error) => self.begin_outage(next, now, &error),
        }
    }

    fn begin_outage(&mut self, next: Position, now: Time, error: &Error) {
        if self.outage.replace(Outage { next, last_try: now }).is_none() {
            error!("{error}. Going on from memory: nothing is durable until the store can be written again");
        }
        // It is rewritten in place, which most full disks allow. Otherwise a restart could give out these positions again.
        let _ = self.head.mark_outage(next.previous());
    }

    /// Starts a generation and applies retention when they are due. The slow parts run on another
    /// thread. `state` must be the fold of all that was committed.
    pub fn maintain<S: Fold>(&mut self, now: Time, state: &S) {
        if let Err(error) = self.try_to_maintain(now, state)
            && self.is_durable()
        {
            self.begin_outage(self.next_position(), now, &error);
        }
    }

    fn try_to_maintain<S: Fold>(&mut self, now: Time, state: &S) -> Result<(), Error> {
        if self.upkeep.as_ref().is_some_and(|upkeep| !upkeep.is_finished()) {
            return Ok(());
        }
        self.finish_upkeep();
        if self.is_durable() && self.generation_is_full(now) {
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
        if !self.is_durable() {
            warn!("the store could not be written, so the next start goes on from before that");
            return Ok(());
        }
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
        let tail = Tail::create(&generation.tail_path(), header.start()).inspect_err(|_| generation.discard())?;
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
    let start_tail = || {
        let mut tail = Tail::create(&generation.tail_path(), header.start())?;
        began.map_or(Ok(()), |record| tail.commit(now, &[record])).map(|()| tail)
    };
    Ok((header, start_tail().inspect_err(|_| generation.discard())?))
}

fn newest_snapshot_bytes(log: &Path) -> Option<u64> {
    let newest = Generation::list(log).ok()?.pop()?;
    newest.has_snapshot().then(|| files::size(&newest.snapshot_path()))
}
