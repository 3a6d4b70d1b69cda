//! Rebuilding a state from the newest snapshot that can be read and the commits after it.

use std::ops::ControlFlow;
use std::path::Path;

use crate::error::Unreadable;
use crate::generation::{Generation, Header};
use crate::head::Head;
use crate::tail::{End, Tail};
use crate::{Damage, Position, Record, Stamp, snapshot};

/// A state that is nothing but the records applied to it.
pub trait Fold: Clone + Default + Send + 'static {
    /// Takes in the next record.
    fn apply(&mut self, stamp: Stamp, record: Record);

    /// Records that rebuild this state from the default one.
    fn snapshot(&self) -> impl Iterator<Item = Record>;
}

/// Whether sled is to be opened at all.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tails {
    Trusted,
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
    pub(crate) fn from(log: &Path, head: Option<Head>, tails: Tails) -> Result<Self, Unreadable> {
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

    fn replay_tails(&mut self, generations: &[Generation], tails: Tails) -> Result<(), Unreadable> {
        for (index, generation) in generations.iter().enumerate() {
            let replayed = self.replay_tail(generation, tails);
            if !self.survive(replayed, &generations[index..])? {
                break;
            }
        }
        Ok(())
    }

    fn replay_tail(&mut self, generation: &Generation, tails: Tails) -> Result<(), Unreadable> {
        self.tail = None;
        let header = generation.header()?;
        if self.reached.is_none_or(|(previous, end)| previous.epoch != header.epoch || end != header.start()) {
            return Err(Unreadable::damaged(format!("records are missing before {}", generation.path.display())));
        }
        let (_, end) = self.reached.insert((header, header.start()));
        if generation.is_sealed() {
            let (pack, mut state) = (generation.sealed(&header)?, self.state.clone());
            // Its blocks end anywhere, so part of it could end inside a commit.
            let _ = pack.records(0, None, |stamp, record| {
                state.apply(stamp, record);
                ControlFlow::Continue(())
            })?;
            (self.state, *end) =
                (state, End { next: pack.sections[0].last.next(), chain: pack.chain.unwrap_or(end.chain) });
        } else if tails == Tails::Distrusted {
            return Err(Unreadable::damaged("the process kept dying while it read the store"));
        } else {
            self.tail =
                Some(Tail::replay(&generation.tail_path(), end, |stamp, record| self.state.apply(stamp, record))?);
        }
        Ok(())
    }

    fn check_end(&self, generations: &[Generation], head: Option<Head>) -> Result<(), Unreadable> {
        match self.reached {
            None if !generations.is_empty() => return Err(Unreadable::damaged("no generation has a snapshot")),
            None if head.is_none() => return Ok(()),
            _ => Head::check(head, self.last()).map_err(Unreadable::Damaged)?,
        }
        // Only a generation that has a successor is sealed.
        if self.reached.is_some() && self.tail.is_none() {
            Err(Unreadable::damaged("the newest generation is missing"))
        } else {
            Ok(())
        }
    }
}
