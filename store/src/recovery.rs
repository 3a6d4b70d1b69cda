//! Choosing the log that a writer goes on with, and whether its line of positions still holds.

use std::path::PathBuf;

use crate::error::Unreadable;
use crate::folder::FORMAT;
use crate::head::{Head, HeadFile};
use crate::record::EpochCause;
use crate::restore::{Restored, Tails};
use crate::{Error, Fold, Keyring, Lock, Position, Store};

/// sled could abort on damage, which no handler catches. After this many deaths it is not asked again.
/// An abort leaves the same traces as a kill, so the number is one that kills do not reach by chance.
pub(crate) const MAX_UNFINISHED_RESTORES: u8 = 10;

pub(crate) struct Found<S> {
    pub(crate) path: PathBuf,
    pub(crate) head: HeadFile,
    pub(crate) restored: Restored<S>,
    /// The highest position that anyone is known to have seen.
    pub(crate) highest: Position,
    pub(crate) cause: Option<EpochCause>,
}

/// A store with its newest snapshot read, which is most of a restore. Nothing has been written to it.
pub struct Preloaded<S> {
    pub(crate) lock: Lock,
    pub(crate) keys: Keyring,
    pub(crate) newest: Newest<S>,
}

pub(crate) enum Newest<S> {
    None,
    OfAnotherFormat,
    Log(PathBuf, Box<Result<Restored<S>, Unreadable>>),
}

impl<S: Fold> Preloaded<S> {
    /// With `keys`, the log will keep sensitive bodies, encrypted.
    pub fn read(lock: Lock, keys: Keyring) -> Result<Self, Error> {
        let newest = match lock.store.newest_log()? {
            None => Newest::None,
            Some(log) if log.format != FORMAT => Newest::OfAnotherFormat,
            Some(log) => Newest::Log(log.path.clone(), Restored::from_snapshot(&log.path, &keys).into()),
        };
        Ok(Self { lock, keys, newest })
    }
}

impl<S: Fold> Found<S> {
    pub(crate) fn in_store(store: &Store, newest: Newest<S>) -> Result<Self, Error> {
        match newest {
            Newest::None => Self::fresh(store, Position::default(), None),
            Newest::OfAnotherFormat => Self::fresh(store, Position::default(), Some(EpochCause::NewerFormat)),
            Newest::Log(path, snapshot) => Self::in_log(store, path, *snapshot),
        }
    }

    fn fresh(store: &Store, highest: Position, cause: Option<EpochCause>) -> Result<Self, Error> {
        let path = store.next_log()?;
        Ok(Self { head: HeadFile::of(&path, Head::default()), path, restored: Restored::empty(), highest, cause })
    }

    fn in_log(store: &Store, path: PathBuf, snapshot: Result<Restored<S>, Unreadable>) -> Result<Self, Error> {
        let found = Head::read(&path);
        let before = found.unwrap_or_default();
        let mut head = HeadFile::of(&path, before);
        let mut is_counted = false;
        let mut count = || {
            is_counted = true;
            let count = before.unfinished_restores + 1;
            // A disk that refuses this is found out by the writes that matter.
            let _ = if found.is_some() { head.set_unfinished_restores(count) } else { head.replace_lost(count) };
        };
        let tails = if before.unfinished_restores < MAX_UNFINISHED_RESTORES {
            Tails::Trusted { before_opening: &mut count }
        } else {
            Tails::Distrusted
        };
        let restored = snapshot.and_then(|restored| restored.with_tails(found, tails));
        if is_counted {
            let _ = head.set_unfinished_restores(0);
        }

        let restored = match restored {
            Ok(restored) => restored,
            Err(Unreadable::Newer) => return Self::fresh(store, before.last(), Some(EpochCause::NewerFormat)),
            Err(Unreadable::Damaged(damage)) => return Err(Error::Damaged(damage)),
            Err(Unreadable::Failed(error)) => return Err(error),
        };
        let cause = match &restored.damage {
            Some((damage, _)) => Some(EpochCause::Damage(damage.to_string())),
            None if before.was_in_outage() || restored.was_refused => Some(EpochCause::Outage),
            None => before.may_have_lost_writes().then_some(EpochCause::PowerLoss),
        };
        Ok(Self { highest: before.last().max(restored.last()), path, head, restored, cause })
    }
}
