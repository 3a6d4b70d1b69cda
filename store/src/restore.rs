//! Rebuilding a state from the newest snapshot that can be read and the commits after it.

use std::env;
use std::path::Path;

use crate::error::{IoContext, Unreadable};
use crate::folder::FORMAT;
use crate::generation::{Generation, Header};
use crate::head::Head;
use crate::tail::{End, Tail};
use crate::{Damage, Epoch, Error, Position, Record, Stamp, Store, files, snapshot};

/// A state that is nothing but the records applied to it.
pub trait Fold: Clone + Default + Send + 'static {
    /// Takes in the next record.
    fn apply(&mut self, stamp: Stamp, record: Record);

    /// Records that rebuild this state from the default one.
    fn snapshot(&self) -> impl Iterator<Item = Record>;
}

/// How to get at the tails. Opening sled writes to its files.
#[derive(Clone, Copy)]
pub(crate) enum Tails<'a> {
    InPlace,
    CopiedTo(&'a Path),
    Distrusted,
}

/// The longest valid prefix of a log.
pub(crate) struct Restored<S> {
    pub(crate) state: S,
    /// The last generation that was read from, and where the prefix ends.
    pub(crate) reached: Option<(Header, End)>,
    /// The newest generation's tail, if all of it was read.
    pub(crate) tail: Option<Tail>,
    /// The first damage met, and the generations from there on.
    pub(crate) damage: Option<(Damage, Vec<Generation>)>,
}

impl<S: Fold> Restored<S> {
    pub(crate) fn empty() -> Self {
        Self { state: S::default(), reached: None, tail: None, damage: None }
    }

    /// Never fails for damage, which the result describes.
    pub(crate) fn from(log: &Path, head: Option<Head>, tails: Tails<'_>) -> Result<Self, Unreadable> {
        let generations = Generation::list(log)?;
        let mut restored = Self::empty();
        for base in (0..generations.len()).rev().filter(|base| generations[*base].has_snapshot()) {
            let loaded = restored.load_snapshot(&generations[base]);
            if restored.survive(loaded, &generations[base..])? {
                restored.replay_tails(&generations[base..], tails)?;
                break;
            }
        }
        if restored.damage.is_none() {
            let checked = restored.check_end(&generations, head);
            restored.survive(checked, &generations[generations.len().saturating_sub(1)..])?;
        }
        Ok(restored)
    }

    pub(crate) fn last(&self) -> Position {
        self.reached.map_or_else(Position::default, |(_, end)| end.next.previous())
    }

    /// Notes damage, and says whether the step went well.
    fn survive(&mut self, step: Result<(), Unreadable>, affected: &[Generation]) -> Result<bool, Unreadable> {
        let Err(Unreadable::Damaged(damage)) = step else {
            return step.map(|()| true);
        };
        let (_, known) = self.damage.get_or_insert((damage, Vec::new()));
        if affected.len() > known.len() {
            *known = affected.to_vec();
        }
        Ok(false)
    }

    fn load_snapshot(&mut self, generation: &Generation) -> Result<(), Unreadable> {
        let header = generation.header()?;
        let mut state = S::default();
        snapshot::read(&generation.snapshot_path(), header.chain, |record| {
            state.apply(header.snapshot_stamp(), record)
        })?;
        self.state = state;
        self.reached = Some((header, header.start()));
        Ok(())
    }

    fn replay_tails(&mut self, generations: &[Generation], tails: Tails<'_>) -> Result<(), Unreadable> {
        for (index, generation) in generations.iter().enumerate() {
            let replayed = self.replay_tail(generation, tails);
            if !self.survive(replayed, &generations[index..])? {
                break;
            }
        }
        Ok(())
    }

    fn replay_tail(&mut self, generation: &Generation, tails: Tails<'_>) -> Result<(), Unreadable> {
        self.tail = None;
        let header = generation.header()?;
        if self.reached.is_none_or(|(previous, end)| previous.epoch != header.epoch || end != header.start()) {
            return Err(Unreadable::damaged(format!("records are missing before {}", generation.path.display())));
        }
        let path = match tails {
            Tails::InPlace => generation.tail_path(),
            Tails::CopiedTo(scratch) => {
                let copy = scratch.join(files::name(&generation.path));
                files::copy_folder(&generation.tail_path(), &copy)?;
                copy
            }
            Tails::Distrusted => return Err(Unreadable::damaged("the process kept dying while it read the store")),
        };
        let (_, end) = self.reached.insert((header, header.start()));
        self.tail = Some(Tail::replay(&path, end, |stamp, record| self.state.apply(stamp, record))?);
        Ok(())
    }

    fn check_end(&self, generations: &[Generation], head: Option<Head>) -> Result<(), Unreadable> {
        match head {
            _ if self.reached.is_none() && !generations.is_empty() => {
                Err(Unreadable::damaged("no generation has a snapshot"))
            }
            None if self.reached.is_some() => Err(Unreadable::damaged("the log's head file is missing or damaged")),
            Some(head) if head.last() > self.last() && !head.may_have_lost_writes() => Err(Unreadable::damaged(
                format!("the log ends at position {}, but had reached {}", self.last(), head.last()),
            )),
            _ => Ok(()),
        }
    }
}

/// What a stopped store holds.
#[derive(Debug)]
pub struct Reading<S> {
    /// The state at the end of the log.
    pub state: S,
    /// The log's epoch.
    pub epoch: Epoch,
    /// Set if `state` is only what came before this damage.
    pub damage: Option<Damage>,
}

impl Store {
    /// Reads a store without changing it. It fails with [`Error::Locked`] if a process is writing.
    pub fn read<S: Fold>(&self) -> Result<Reading<S>, Error> {
        let _lock = self.lock_for_reading()?;
        let missing = || Error::Missing(self.path().into());
        let log = self.newest_log()?.ok_or_else(missing)?;
        if log.format != FORMAT {
            return Err(Error::Newer(log.path));
        }
        let scratch = tempfile::tempdir().while_trying("create a folder in", &env::temp_dir())?;
        let restored = match Restored::from(&log.path, Head::read(&log.path), Tails::CopiedTo(scratch.path())) {
            Ok(restored) => restored,
            Err(Unreadable::Newer) => return Err(Error::Newer(log.path)),
            Err(Unreadable::Damaged(damage)) => return Err(Error::Damaged(damage)),
            Err(Unreadable::Failed(error)) => return Err(error),
        };
        let damage = restored.damage.map(|(damage, _)| damage);
        match restored.reached {
            Some((header, _)) => Ok(Reading { state: restored.state, epoch: header.epoch, damage }),
            None => Err(damage.map_or_else(missing, Error::Damaged)),
        }
    }
}
