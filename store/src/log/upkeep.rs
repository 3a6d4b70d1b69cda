//! When the writer starts a generation, and the slow work that follows: the snapshot, sealing and retention.

use std::mem;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::{info, warn};

use super::Log;
use crate::encryption::OldCiphertext;
use crate::generation::{Generation, Header};
use crate::tail::{End, Tail};
use crate::{Cursor, Erasure, Error, Fold, Time, files};

/// Below this, a tail restores too fast for a new snapshot to be worth its disk.
const MIN_TAIL_WEIGHT: u64 = 4 << 20;
/// A tail takes up to this many times its weight on disk.
const TAIL_OVERHEAD: u64 = 4;
/// A smaller store restores before a watch could be opened.
const SLOW_SNAPSHOT_BYTES: u64 = 4 << 20;
const PRUNE_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Upkeep {
    snapshot_bytes: u64,
    in_budget: bool,
    has_erased: bool,
}

impl Log {
    /// Says whether a list is coming in. A snapshot taken meanwhile would be outdated at once, so the tail may grow.
    pub fn set_listing(&mut self, is_listing: bool) {
        self.is_listing = is_listing;
    }

    /// Leaves the next start a hint of where the feeds are, if its restore will be slow.
    pub fn note_cursors(&mut self, now: Time, cursors: impl Iterator<Item = Cursor>) {
        let is_slow = self.snapshot_bytes >= Some(SLOW_SNAPSHOT_BYTES);
        self.cursors.update(now, cursors.take_while(|_| is_slow));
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
        self.writable().map_or(Ok(()), |(_, tail)| tail.check_synced())?;
        if self.upkeep.as_ref().is_some_and(|upkeep| !upkeep.is_finished()) {
            return Ok(());
        }
        self.finish_upkeep();
        let erasure = self.erasure_to_try(now);
        let is_due = self.is_durable() && (erasure.is_some() || self.generation_is_full(now));
        if let Some(current) = self.current.as_mut().filter(|_| is_due) {
            let old = Generation::list(&self.path)?.pop();
            let (generation, header, tail) = start_generation(&self.path, current, now)?;
            let (old_header, old_tail) = mem::replace(current, (header, tail));
            let state = state.clone();
            self.sealing = Some(old_tail.opened());
            let store = self.lock.store.clone();
            let path = self.path.clone();
            let keys = self.keys.clone();
            let is_rotating = self.old_ciphertext.take() == Some(OldCiphertext::Rotated);
            self.start_upkeep(now, move || {
                match generation.save(&header, || state.snapshot(), &keys) {
                    Ok(()) if is_rotating => info!("the store now needs only the first encryption key"),
                    Ok(()) => {}
                    Err(error) => warn!("no snapshot was written, so restarts are slower until the next one: {error}"),
                }
                drop(state);
                if let Some(Err(error)) = old.map(|old| old.seal(&old_header, old_tail)) {
                    warn!("a generation was not sealed, so it takes more disk and is slower to read: {error}");
                }
                let erased = erasure.filter(|_| generation.has_snapshot()).map(|it| it.carry_out(&store, &path));
                erased.is_some_and(|erased| {
                    erased.inspect_err(|error| warn!("sensitive bodies are not erased yet: {error}")).is_ok()
                })
            })?;
        } else if (now.since(self.last_upkeep) >= PRUNE_EVERY || now < self.last_upkeep)
            // Retention would take a damaged snapshot for a reason to delete the good one before it.
            && self.damaged.is_empty()
        {
            self.start_upkeep(now, || false)?;
        }
        Ok(())
    }

    fn erasure_to_try(&mut self, now: Time) -> Option<Erasure> {
        let is_durable = self.is_durable();
        let (erasure, last_try) = self.erasure.as_mut().filter(|_| is_durable)?;
        last_try.take_if(|last| now.since(*last) >= PRUNE_EVERY || now < *last);
        last_try.is_none().then(|| {
            *last_try = Some(now);
            erasure.clone()
        })
    }

    /// A longer tail slows the restore, and a shorter one spends the disk on snapshots.
    fn tail_limit(&self) -> u64 {
        let floor = MIN_TAIL_WEIGHT.min(self.retention.max_bytes / (4 * TAIL_OVERHEAD));
        floor.max(self.snapshot_bytes.unwrap_or(0) / 2)
    }

    fn generation_is_full(&self, now: Time) -> bool {
        let Some((header, tail)) = &self.current else { return false };
        // Retention works in whole generations, so none may span much of the age limit.
        let old = tail.weight() > 0 && now.since(header.created) > self.retention.longest_stretch();
        let room_for_a_list = if self.is_listing { self.retention.max_bytes / TAIL_OVERHEAD } else { 0 };
        let is_heavy = tail.weight() > self.tail_limit().max(room_for_a_list);
        old || is_heavy || self.old_ciphertext.is_some() || self.snapshot_bytes.is_none()
    }

    /// `first` says whether it has carried out the erasure that is owed.
    fn start_upkeep(&mut self, now: Time, first: impl FnOnce() -> bool + Send + 'static) -> Result<(), Error> {
        let store = self.lock.store.clone();
        let path = self.path.clone();
        let retention = self.retention;
        let known_bytes = self.snapshot_bytes.unwrap_or(0);
        let tail_bytes = self.tail_limit() * TAIL_OVERHEAD;
        let work = move || {
            let has_erased = first();
            let snapshot_bytes = newest_snapshot_bytes(&path).unwrap_or(known_bytes);
            let thinned = Generation::delete_old_encrypted(&path).and(retention.thin(&path));
            let pruned = retention
                .prune(&store, &path, snapshot_bytes + tail_bytes, now)
                .and_then(|fits| thinned.map(|()| fits));
            let in_budget = pruned.inspect_err(|error| warn!("old history was not deleted: {error}")).unwrap_or(true);
            Upkeep { snapshot_bytes, in_budget, has_erased }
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
        self.erasure.take_if(|_| upkeep.has_erased);
    }
}

fn start_generation(
    log: &Path,
    (old_header, old_tail): &(Header, Tail),
    now: Time,
) -> Result<(Generation, Header, Tail), Error> {
    // Else a power loss could keep the new tail and lose the end of the old one.
    old_tail.sync()?;
    let End { next: first, chain } = old_tail.end();
    let header = Header { epoch: old_header.epoch, first, chain, created: now };
    let generation = Generation::create(log, &header, |_| Ok(()))?;
    let tail = Tail::create(&generation.tail_path(), header.start()).inspect_err(|_| generation.discard())?;
    Ok((generation, header, tail))
}

pub(super) fn newest_snapshot_bytes(log: &Path) -> Option<u64> {
    let newest = Generation::list(log).ok()?.pop()?;
    newest.has_snapshot().then(|| files::size(&newest.snapshot_path()) + files::size(&newest.encrypted_path()))
}
