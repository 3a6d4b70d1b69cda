//! Keeping the store inside its budget. sled never gives space back, so whole generations go.
//!
//! A restore wants snapshots close together, and history wants the disk for commits. So older snapshots are thinned out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::IoContext;
use crate::generation::{Generation, Header};
use crate::{Error, Stamp, Store, Time, files};

/// History is deleted in stretches of about this part of either limit.
const STRETCHES: u32 = 8;
/// The newest snapshot, and one to fall back on if that is damaged.
const RESTORE_SNAPSHOTS: usize = 2;

/// How much history a store keeps. What a restart needs is kept whatever the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub max_bytes: u64,
    pub max_age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, max_age: Duration::from_hours(7 * 24) }
    }
}

/// A snapshot that stays, and the commits since.
struct Stretch {
    start: Header,
    commit_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub bytes: u64,
    pub generations: usize,
    pub oldest: Option<Stamp>,
    pub set_aside: usize,
}

impl Store {
    /// Measures the folder. It needs no lock.
    pub fn usage(&self) -> Result<Usage, Error> {
        let generations = match self.newest_log()? {
            Some(log) => Generation::list(&log.path)?,
            None => Vec::new(),
        };
        Ok(Usage {
            bytes: files::footprint(self.path()),
            generations: generations.len(),
            oldest: generations
                .iter()
                .find_map(|generation| generation.header().ok())
                .map(|header| header.snapshot_stamp()),
            set_aside: files::entries(&self.set_aside_path())?.len(),
        })
    }

    pub(crate) fn set_aside(&self, generation: &Generation, now: Time) -> Result<(), Error> {
        files::create_private_folder(&self.set_aside_path())?;
        let name = format!("{}-{}", now.0, files::name(&generation.path));
        files::rename(&generation.path, &self.set_aside_path().join(name))
    }
}

impl Retention {
    /// The most time that history may span between two snapshots.
    pub(crate) fn longest_stretch(self) -> Duration {
        self.max_age / STRETCHES
    }

    /// Deletes each older snapshot whose state the commits since the one before can rebuild at little cost.
    pub(crate) fn thin(self, log: &Path) -> Result<(), Error> {
        let generations = Generation::list(log)?;
        let with_snapshot = (0..generations.len()).rev().filter(|index| generations[*index].has_snapshot());
        let needed_from = with_snapshot.take(RESTORE_SNAPSHOTS).last().unwrap_or(0);

        let mut unbroken = generations[..needed_from].chunk_by(Generation::is_followed_by);
        unbroken.try_for_each(|generations| self.thin_unbroken(generations))
    }

    fn thin_unbroken(self, generations: &[Generation]) -> Result<(), Error> {
        let mut stretch: Option<Stretch> = None;
        for generation in generations {
            let header = generation.header().ok();
            let snapshot = generation.snapshot_path();
            let snapshot_bytes = files::footprint(&snapshot);
            let commit_bytes = files::footprint(&generation.path).saturating_sub(snapshot_bytes);
            match (&mut stretch, header) {
                (Some(stretch), Some(header)) if self.goes_on(stretch, &header, snapshot_bytes) => {
                    stretch.commit_bytes += commit_bytes;
                    if snapshot_bytes > 0 {
                        delete(&snapshot)?;
                    }
                }
                _ => stretch = header.filter(|_| snapshot_bytes > 0).map(|start| Stretch { start, commit_bytes }),
            }
        }
        Ok(())
    }

    /// Whether the next generation can be read by way of the stretch, with no snapshot of its own.
    fn goes_on(self, Stretch { start, commit_bytes }: &Stretch, next: &Header, snapshot_bytes: u64) -> bool {
        let enough_bytes = snapshot_bytes.saturating_mul(2).min(self.max_bytes / u64::from(STRETCHES));
        let is_short = *commit_bytes < enough_bytes && next.created.since(start.created) < self.longest_stretch();
        start.epoch == next.epoch && (is_short || snapshot_bytes == 0)
    }

    /// Deletes the oldest history until `reserve` more bytes fit. Says whether the store is in budget.
    pub(crate) fn prune(self, store: &Store, log: &Path, reserve: u64, now: Time) -> Result<bool, Error> {
        let mut generations = Generation::list(log)?;
        generations.truncate(generations.iter().rposition(Generation::has_snapshot).unwrap_or(0));

        let set_aside = files::entries(&store.set_aside_path())?;
        let mut spare: Vec<(Time, PathBuf)> = set_aside.into_iter().map(|path| (set_aside_at(&path), path)).collect();
        // Times only rise here, so that a clock that was set back cannot make a hole in the history.
        let mut since = Time::default();
        for generation in generations {
            // One that has no snapshot cannot be read alone, and goes with the one before it.
            if let (true, Ok(header)) = (generation.has_snapshot(), generation.header()) {
                since = header.created.max(since + Duration::from_micros(1));
            }
            spare.push((since, generation.path));
        }
        spare.sort();

        let mut bytes = files::footprint(store.path());
        for group in spare.chunk_by(|(a, _), (b, _)| a == b) {
            if bytes.saturating_add(reserve) <= self.max_bytes && now.since(group[0].0) <= self.max_age {
                break;
            }
            for (_, path) in group {
                bytes = bytes.saturating_sub(files::footprint(path));
                delete(path)?;
            }
        }
        Ok(bytes <= self.max_bytes)
    }
}

fn set_aside_at(path: &Path) -> Time {
    Time(files::name(path).split('-').next().and_then(|micros| micros.parse().ok()).unwrap_or_default())
}

fn delete(path: &Path) -> Result<(), Error> {
    // The snapshot goes first, so that what a crash leaves behind is never restored from.
    let _ = fs::remove_file(path.join("snapshot"));
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.while_trying("delete", path)
}
