//! Choosing the log that a writer goes on with, and whether its line of positions still holds.

use std::path::PathBuf;

use crate::error::Unreadable;
use crate::folder::FORMAT;
use crate::head::{Head, HeadFile};
use crate::record::EpochCause;
use crate::restore::{Restored, Tails};
use crate::{Error, Fold, Position, Store};

/// sled can abort on damage, which no handler catches. After this many deaths it is not asked again.
const MAX_UNFINISHED_RESTORES: u8 = 3;

/// The log to go on with, and what could be restored from it.
pub(crate) struct Found<S> {
    pub(crate) path: PathBuf,
    pub(crate) head: HeadFile,
    pub(crate) restored: Restored<S>,
    /// The highest position that anyone is known to have seen.
    pub(crate) highest: Position,
    pub(crate) cause: Option<EpochCause>,
}

impl<S: Fold> Found<S> {
    pub(crate) fn in_store(store: &Store) -> Result<Self, Error> {
        match store.newest_log()? {
            None => Self::fresh(store, Position::default(), None),
            Some(log) if log.format != FORMAT => Self::fresh(store, Position::default(), Some(EpochCause::NewerFormat)),
            Some(log) => Self::in_log(store, log.path),
        }
    }

    fn fresh(store: &Store, highest: Position, cause: Option<EpochCause>) -> Result<Self, Error> {
        let path = store.create_log()?.path;
        Ok(Self { head: HeadFile::open(&path, Head::default())?, path, restored: Restored::empty(), highest, cause })
    }

    fn in_log(store: &Store, path: PathBuf) -> Result<Self, Error> {
        let found = Head::read(&path);
        let before = found.unwrap_or_default();
        let tails =
            if before.unfinished_restores < MAX_UNFINISHED_RESTORES { Tails::Trusted } else { Tails::Distrusted };

        let mut head = HeadFile::open(&path, before)?;
        head.set_unfinished_restores(before.unfinished_restores.saturating_add(1))?;
        let restored = Restored::from(&path, found, tails);
        head.set_unfinished_restores(0)?;

        let restored = match restored {
            Ok(restored) => restored,
            Err(Unreadable::Newer) => return Self::fresh(store, before.last(), Some(EpochCause::NewerFormat)),
            Err(Unreadable::Damaged(damage)) => return Err(Error::Damaged(damage)),
            Err(Unreadable::Failed(error)) => return Err(error),
        };
        let cause = match &restored.damage {
            Some((damage, _)) => Some(EpochCause::Damage(damage.to_string())),
            None if before.was_in_outage() => Some(EpochCause::Outage),
            None => before.may_have_lost_writes().then_some(EpochCause::PowerLoss),
        };
        Ok(Self { highest: before.last().max(restored.last()), path, head, restored, cause })
    }
}
