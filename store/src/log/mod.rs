//! The writer: it opens a store, commits records, and starts new epochs.

mod upkeep;

use std::mem;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::Duration;

use tracing::{error, info, warn};

use crate::block::Chain;
use crate::cursors::CursorFile;
use crate::encryption::OldCiphertext;
use crate::generation::{Generation, Header};
use crate::head::HeadFile;
use crate::record::EpochCause;
use crate::recovery::{Found, Preloaded};
use crate::tail::{OpenTail, Tail};
use crate::{Epoch, Erasure, Error, Fold, Keyring, Lock, OpenTails, Position, Record, Retention, Stamp, Time, files};
use upkeep::{Upkeep, newest_snapshot_bytes};

const TRY_THE_DISK_EVERY: Duration = Duration::from_secs(5);

pub struct Log {
    path: PathBuf,
    retention: Retention,
    keys: Keyring,
    /// The next generation is rid of it.
    old_ciphertext: Option<OldCiphertext>,
    epoch: Epoch,
    /// The newest generation. `None` until a run that began on a full disk has had room.
    current: Option<(Header, Tail)>,
    /// The tail before, until it is sealed.
    sealing: Option<OpenTail>,
    head: HeadFile,
    cursors: CursorFile,
    /// The size of the newest snapshot, or `None` if the newest generation was found without one.
    snapshot_bytes: Option<u64>,
    upkeep: Option<JoinHandle<Upkeep>>,
    last_upkeep: Time,
    in_budget: bool,
    is_listing: bool,
    /// A pending erasure, with the time of its last try.
    erasure: Option<(Erasure, Option<Time>)>,
    /// This process created the log, and has not yet said which resources are sensitive.
    is_blank: bool,
    outage: Option<Outage>,
    /// They are set aside once an epoch has begun without them.
    damaged: Vec<Generation>,
    lock: Lock,
}

/// The disk has refused a write. Records get their positions, and are not kept.
struct Outage {
    next: Position,
    last_try: Time,
}

/// A log, and the state that it was left in.
pub struct Opened<S> {
    pub log: Log,
    pub state: S,
    /// Why the log could not simply go on.
    pub new_epoch: Option<EpochCause>,
}

impl Log {
    /// Restores the state. Damage and newer data start a new epoch, and a full disk one in memory.
    /// It fails only if the store may not be written, or cannot be read.
    pub fn open<S: Fold>(lock: Lock, retention: Retention, now: Time) -> Result<Opened<S>, Error> {
        Self::open_preloaded(Preloaded::read(lock, Keyring::default())?, retention, now)
    }

    /// The same, once the part that only reads is done.
    pub fn open_preloaded<S: Fold>(
        Preloaded { lock, keys, newest }: Preloaded<S>,
        retention: Retention,
        now: Time,
    ) -> Result<Opened<S>, Error> {
        let Found { path, head, restored, highest, cause } = Found::in_store(&lock.store, newest)?;
        let mut log = Self {
            keys,
            old_ciphertext: restored.decryptor.finish(),
            snapshot_bytes: None,
            cursors: CursorFile::of(&path),
            path,
            retention,
            epoch: Epoch::random(),
            current: None,
            sealing: None,
            head,
            upkeep: None,
            last_upkeep: Time::default(),
            in_budget: true,
            is_listing: false,
            erasure: None,
            is_blank: restored.reached.is_none() && restored.damage.is_none(),
            outage: None,
            damaged: restored.damage.map(|(_, generations)| generations).unwrap_or_default(),
            lock,
        };
        let mut state = restored.state;
        let started = match (&cause, restored.reached, restored.tail) {
            (None, Some((header, _)), Some(tail)) => log.go_on_in(header, tail),
            (None, ..) => log.start_epoch(Position::default().next(), now, &mut state, None),
            (Some(cause), ..) => log.start_epoch(highest.leap(), now, &mut state, Some(cause.clone())),
        };
        let new_epoch = match started {
            Ok(()) => cause,
            Err(error) if error.is_read_only() => return Err(error),
            Err(error) => {
                let cause = cause.unwrap_or(EpochCause::Outage);
                log.start_epoch_in_memory(highest.leap(), now, &mut state, cause.clone(), &error);
                Some(cause)
            }
        };
        Ok(Opened { log, state, new_epoch })
    }

    pub fn next_position(&self) -> Position {
        let on_disk = || self.current.as_ref().map(|(_, tail)| tail.end().next);
        self.outage.as_ref().map(|outage| outage.next).or_else(on_disk).expect("a log has a tail, or is in an outage")
    }

    /// False from a write that the disk refused until an epoch has begun on it.
    pub fn is_durable(&self) -> bool {
        self.outage.is_none()
    }

    /// Whether it is time to try the disk again, by beginning an epoch.
    pub fn may_recover(&self, now: Time) -> bool {
        self.outage.as_ref().is_some_and(|it| now.since(it.last_try) >= TRY_THE_DISK_EVERY || now < it.last_try)
    }

    /// Whether it keeps sensitive bodies.
    pub fn encrypts(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// What [`History::of_live`](crate::History::of_live) needs to read beside this writer.
    pub fn open_tails(&self) -> OpenTails {
        OpenTails { current: self.current.as_ref().map(|(_, tail)| tail.opened()), sealing: self.sealing.clone() }
    }

    /// Appends all of the records or none. If the log [is durable](Self::is_durable) on return, they
    /// survive kill -9, and fsync follows within a second.
    pub fn commit(&mut self, time: Time, records: &[Record]) {
        if records.is_empty() {
            return;
        }
        let next = Position(self.next_position().0 + records.len() as u64);
        if let Some(outage) = &mut self.outage {
            outage.next = next;
        }
        let keys = self.keys.clone();
        let written = self.writable().map_or(Ok(()), |(_, tail)| tail.commit(time, records, &keys));
        // A head that fails with every commit must not keep putting off the next try of the disk.
        if let Err(error) = written.and_then(|()| self.head.advance(next.previous()))
            && self.is_durable()
        {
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

    /// Says which resources it must hold no body of. Those that it has are erased in the background, so the state that
    /// [`maintain`](Self::maintain) is given must have none.
    pub fn erase(&mut self, erasure: Erasure) {
        // A running erasure would mark the old set of resources as erased.
        if self.erasure.is_some() {
            self.finish_upkeep();
        }
        let is_blank = mem::take(&mut self.is_blank);
        let is_owed = erasure.is_owed_by(&self.path) && !(is_blank && erasure.mark_done(&self.path).is_ok());
        self.erasure = is_owed.then_some((erasure, None));
    }

    /// The same for each process that holds this store until the machine restarts, and for no other.
    pub fn writer_id(&self) -> u64 {
        self.lock.id()
    }

    /// The newest generation, unless the disk has refused a write.
    fn writable(&mut self) -> Option<&mut (Header, Tail)> {
        self.current.as_mut().filter(|_| self.outage.is_none())
    }

    fn begin_epoch_past<S: Fold>(&mut self, next: Position, now: Time, state: &mut S, cause: EpochCause) {
        self.finish_upkeep();
        match self.start_epoch(next.leap(), now, state, Some(cause.clone())) {
            Ok(()) if self.outage.take().is_some() => info!("the store can be written again, and is durable"),
            Ok(()) => {}
            Err(error) if cause == EpochCause::Outage => self.begin_outage(next, now, &error),
            Err(error) => self.start_epoch_in_memory(next.leap(), now, state, cause, &error),
        }
    }

    /// If it fails, `state` and the generations are as they were.
    fn start_epoch<S: Fold>(
        &mut self,
        first: Position,
        now: Time,
        state: &mut S,
        cause: Option<EpochCause>,
    ) -> Result<(), Error> {
        self.lock.complete()?;
        files::create_private_folder(&self.path)?;
        if cause.is_none() {
            self.head.mark_open(first.previous())?;
        }
        let header = Header { epoch: Epoch::random(), first, chain: Chain(fastrand::u64(..)), created: now };
        let began = cause.map(|cause| Record::EpochBegan { cause });
        let mut begun = state.clone();
        // It is in the snapshot as well as the tail, so that a crash between the two cannot hide it.
        if let Some(record) = &began {
            begun.apply(Stamp { time: now, position: first }, record.clone());
        }
        // It has no predecessor to be read from, so it is created together with its snapshot.
        let generation =
            Generation::create(&self.path, &header, |it| it.save(&header, || begun.snapshot(), &self.keys))?;
        let start_tail = || {
            let mut tail = Tail::create(&generation.tail_path(), header.start())?;
            began.map_or(Ok(()), |record| tail.commit(now, &[record], &self.keys))?;
            tail.sync()?;
            self.go_on_in(header, tail)
        };
        start_tail().inspect_err(|_| generation.discard())?;
        *state = begun;
        for damaged in mem::take(&mut self.damaged) {
            if let Err(error) = self.lock.store.set_aside(&damaged, now) {
                warn!("a damaged generation stays among the history: {error}");
            }
        }
        Ok(())
    }

    fn go_on_in(&mut self, header: Header, tail: Tail) -> Result<(), Error> {
        self.head.mark_open(tail.end().next.previous())?;
        self.epoch = header.epoch;
        self.current = Some((header, tail));
        self.snapshot_bytes = newest_snapshot_bytes(&self.path);
        Ok(())
    }

    /// Applies the cause, such as a sweep, without waiting for the disk.
    fn start_epoch_in_memory<S: Fold>(
        &mut self,
        first: Position,
        now: Time,
        state: &mut S,
        cause: EpochCause,
        refusal: &Error,
    ) {
        self.epoch = Epoch::random();
        state.apply(Stamp { time: now, position: first }, Record::EpochBegan { cause });
        self.begin_outage(first.next(), now, refusal);
    }

    fn begin_outage(&mut self, next: Position, now: Time, error: &Error) {
        if self.outage.replace(Outage { next, last_try: now }).is_none() {
            error!("{error}. Going on from memory: nothing is durable until the store can be written again");
        }
        // It is rewritten in place, which most full disks allow. Otherwise a restart could give out these positions again.
        let _ = self.head.mark_outage(next.previous());
    }

    pub fn close(mut self) -> Result<(), Error> {
        let Some((_, tail)) = self.writable() else {
            warn!("the store could not be written, so the next start resumes from its last successful write");
            return Ok(());
        };
        tail.sync()?;
        self.head.mark_closed()
    }

    #[cfg(test)]
    pub(crate) fn parts(&mut self) -> (&mut Tail, &mut HeadFile) {
        (&mut self.current.as_mut().expect("the log is on disk").1, &mut self.head)
    }
}

impl Drop for Log {
    /// Nothing may touch the folder once the lock is gone.
    fn drop(&mut self) {
        self.finish_upkeep();
    }
}
