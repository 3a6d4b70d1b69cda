//! Rebuilding a state from the newest snapshot that can be read and the commits after it.

use std::mem;
use std::ops::ControlFlow;
use std::path::Path;

use tracing::warn;

use crate::encryption::Decryptor;
use crate::error::Unreadable;
use crate::generation::{Generation, Header};
use crate::head::Head;
use crate::snapshot::EncryptedBodies;
use crate::tail::{End, Tail, TailReader};
use crate::{Damage, Error, Keyring, Position, Record, Stamp, frames, snapshot};

/// A state that is nothing but the records applied to it.
pub trait Fold: Clone + Default + Send + 'static {
    fn apply(&mut self, stamp: Stamp, record: Record);

    /// Records that rebuild this state from the default one.
    fn snapshot(&self) -> impl Iterator<Item = Record>;
}

/// Whether sled is to be opened at all.
pub(crate) enum Tails<'a> {
    Trusted { before_opening: &'a mut dyn FnMut() },
    Distrusted,
}

/// The longest valid prefix of a log.
pub(crate) struct Restored<S> {
    pub(crate) state: S,
    pub(crate) decryptor: Decryptor,
    /// The last generation that was read from, and where the prefix ends.
    pub(crate) reached: Option<(Header, End)>,
    /// The newest generation's tail, if all of it was read.
    pub(crate) tail: Option<Tail>,
    /// The disk did not let a tail be opened, so the log cannot go on in it.
    pub(crate) was_refused: bool,
    /// Nor was there room for a copy of it, so the prefix ends early with nothing damaged.
    was_cut_short: bool,
    /// The first damage met, and the generations from there on.
    pub(crate) damage: Option<(Damage, Vec<Generation>)>,
    generations: Vec<Generation>,
    /// The one whose snapshot was loaded.
    base: Option<usize>,
}

impl<S: Fold> Restored<S> {
    pub(crate) fn empty() -> Self {
        Self {
            state: S::default(),
            decryptor: Decryptor::default(),
            reached: None,
            tail: None,
            was_refused: false,
            was_cut_short: false,
            damage: None,
            generations: Vec::new(),
            base: None,
        }
    }

    /// The first step, which writes nothing. Neither step fails for damage, which the result describes.
    pub(crate) fn from_snapshot(log: &Path, keys: &Keyring) -> Result<Self, Unreadable> {
        let generations = Generation::list(log)?;
        let mut restored = Self { decryptor: Decryptor::new(keys.clone()), ..Self::empty() };
        for base in (0..generations.len()).rev().filter(|base| generations[*base].has_snapshot()) {
            let loaded = restored.load_snapshot(&generations[base]);
            if restored.tolerate(loaded, &generations[base..])? {
                restored.base = Some(base);
                break;
            }
        }
        Ok(Self { generations, ..restored })
    }

    pub(crate) fn with_tails(mut self, head: Option<Head>, tails: Tails) -> Result<Self, Unreadable> {
        let generations = mem::take(&mut self.generations);
        if let Some(base) = self.base {
            self.replay_tails(&generations[base..], tails)?;
        }
        if self.damage.is_none() && !self.was_cut_short {
            let checked = self.check_end(&generations, head);
            self.tolerate(checked, &generations[generations.len().saturating_sub(1)..])?;
        }
        Ok(self)
    }

    pub(crate) fn last(&self) -> Position {
        self.reached.map_or_else(Position::default, |(_, end)| end.next.previous())
    }

    /// Notes damage, and says whether the step went well.
    fn tolerate(&mut self, step: Result<(), Unreadable>, affected: &[Generation]) -> Result<bool, Unreadable> {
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
        let mut encrypted = EncryptedBodies::open(&generation.encrypted_path());
        snapshot::read(&generation.snapshot_path(), header.chain, |mut record| {
            encrypted.fill_in(&mut record, &mut self.decryptor);
            state.apply(header.snapshot_stamp(), record)
        })?;
        self.state = state;
        self.reached = Some((header, header.start()));
        Ok(())
    }

    fn replay_tails(&mut self, generations: &[Generation], mut tails: Tails) -> Result<(), Unreadable> {
        for (index, generation) in generations.iter().enumerate() {
            let replayed = self.replay_tail(generation, &mut tails);
            if let Err(Unreadable::Failed(error)) = &replayed
                && error.is_full()
            {
                warn!("the newest commits cannot be read without room for a copy, and are left out: {error}");
                self.was_cut_short = true;
                break;
            }
            if !self.tolerate(replayed, &generations[index..])? {
                break;
            }
        }
        Ok(())
    }

    fn replay_tail(&mut self, generation: &Generation, tails: &mut Tails) -> Result<(), Unreadable> {
        self.tail = None;
        let header = generation.header()?;
        if self.reached.is_none_or(|(previous, end)| previous.epoch != header.epoch || end != header.start()) {
            return Err(Unreadable::damaged(format!("records are missing before {}", generation.path.display())));
        }
        let (_, end) = self.reached.insert((header, header.start()));
        if generation.is_sealed() {
            let pack = generation.sealed(&header)?;
            let mut state = self.state.clone();
            // Its blocks end anywhere, so part of it could end inside a commit.
            let _ = pack.records(0, None, |stamp, record| {
                state.apply(stamp, record);
                ControlFlow::Continue(())
            })?;
            self.state = state;
            *end = End { next: pack.sections[0].last.next(), chain: pack.chain.unwrap_or(end.chain) };
            return Ok(());
        }
        let Tails::Trusted { before_opening } = tails else {
            return Err(Unreadable::damaged("the process kept dying while it read the store"));
        };
        before_opening();
        let apply =
            |stamp, frame: &[u8], record| self.state.apply(stamp, decrypted(record, frame, &mut self.decryptor));
        match Tail::replay(&generation.tail_path(), end, apply) {
            Err(Unreadable::Failed(refusal)) if !refusal.is_read_only() => {
                self.replay_copy(generation, header, refusal)
            }
            other => other.map(|tail| self.tail = Some(tail)),
        }
    }

    /// sled cannot open its files without writing to them, and may have stalled on a slow disk. It goes on where the try in place ended.
    fn replay_copy(&mut self, generation: &Generation, header: Header, refusal: Error) -> Result<(), Unreadable> {
        self.was_refused = true;
        let applied = self.last();
        let mut end = header.start();
        let read = TailReader::of_copy(&generation.tail_path()).and_then(|copy| {
            copy.read(&mut end, |stamp, frame, record| {
                if let Some(record) = record.filter(|_| stamp.position > applied) {
                    self.state.apply(stamp, decrypted(record, frame, &mut self.decryptor));
                }
                ControlFlow::Continue(())
            })
            .map(drop)
        });
        if end.next > applied {
            self.reached = Some((header, end));
        }
        match read {
            // Making the copy has shown that the disk works and the process runs, which leaves only the files to blame.
            Err(Unreadable::Failed(again)) if again.is_stall() && refusal.is_stall() => Err(Unreadable::damaged(
                format!("sled hung on {}, and on a copy of it", generation.tail_path().display()),
            )),
            Err(Unreadable::Failed(_)) => Err(refusal.into()),
            other => other,
        }
    }

    fn check_end(&self, generations: &[Generation], head: Option<Head>) -> Result<(), Unreadable> {
        match self.reached {
            None if !generations.is_empty() => return Err(Unreadable::damaged("no generation has a snapshot")),
            None if head.is_none() => return Ok(()),
            _ => Head::check(head, self.last()).map_err(Unreadable::Damaged)?,
        }
        // Only a generation that has a successor is sealed.
        if self.reached.is_some() && self.tail.is_none() && !self.was_refused {
            Err(Unreadable::damaged("the newest generation is missing"))
        } else {
            Ok(())
        }
    }
}

fn decrypted(mut record: Record, frame: &[u8], decryptor: &mut Decryptor) -> Record {
    if let Some(encrypted) = frames::encrypted_part(frame) {
        decryptor.fill_in(&mut record, encrypted);
    }
    record
}
