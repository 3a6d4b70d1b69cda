//! All that a store or an archive retains, to be read from any point. Reading changes neither.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::warn;

use crate::error::Unreadable;
use crate::folder::FORMAT;
use crate::generation::Generation;
use crate::head::Head;
use crate::pack::Pack;
use crate::segment::{Commits, Segment};
use crate::tail::OpenTail;
use crate::{Damage, Epoch, Error, Fold, Position, Record, Stamp, Store, Time, Topics, Usage, files};

/// The retained records, as they stood when it was opened. It holds no lock.
pub struct History {
    /// At least one has a snapshot.
    pub(crate) segments: Vec<Segment>,
    path: PathBuf,
    store: Option<Store>,
    pub end: Stamp,
    pub notes: Vec<String>,
    /// What was found wrong on opening. The history is what could be read.
    pub damage: Vec<Damage>,
}

/// A point in history. The state at it includes the records of that very time or position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Time(Time),
    Position(Position),
}

impl Moment {
    /// Whether the record comes after it.
    pub fn is_before(self, stamp: Stamp) -> bool {
        match self {
            Self::Time(time) => time < stamp.time,
            Self::Position(position) => position < stamp.position,
        }
    }
}

pub enum Entry {
    /// Whatever was folded so far is void. A snapshot of the state at this stamp follows.
    Reset(Epoch, Stamp),
    Saved(Stamp, Record),
    Logged(Stamp, Record),
}

/// The tails that a writer has open. It keeps none of them alive.
#[derive(Clone)]
pub struct OpenTails {
    /// `None` until a run that began on a full disk has had room.
    pub(crate) current: Option<OpenTail>,
    pub(crate) sealing: Option<OpenTail>,
}

impl History {
    /// Opens an archive, and tries all of its checksums.
    pub fn of_archive(path: &Path) -> Result<Self, Error> {
        let refused = |unreadable| Unreadable::into_error(unreadable, path, Error::DamagedArchive);
        if !Pack::is_at(path).map_err(refused)? {
            return Err(Error::NotAnArchive(path.into()));
        }
        let pack = Arc::new(Pack::open(path).and_then(|pack| pack.check().map(|()| pack)).map_err(refused)?);
        if pack.chain.is_some() {
            return Err(Error::NotAnArchive(path.into()));
        }
        let segments = (0..pack.sections.len()).map(|number| Segment::Section { pack: pack.clone(), number }).collect();
        Ok(Self {
            segments,
            path: path.into(),
            store: None,
            end: pack.about.end,
            notes: pack.about.notes.clone(),
            damage: Vec::new(),
        })
    }

    /// Opens a store that no process holds. It fails with [`Error::Locked`] if one does.
    pub fn of_stopped(store: &Store) -> Result<Self, Error> {
        let _lock = store.lock_for_reading()?;
        Self::of_own(store)
    }

    /// Opens a store that the caller has locked, and is not writing.
    pub fn of_own(store: &Store) -> Result<Self, Error> {
        let log = store.newest_log()?.ok_or_else(|| Error::Missing(store.path().into()))?;
        if log.format != FORMAT {
            return Err(Error::Newer(log.path));
        }
        let mut history = Self::of_generations(store, Generation::list(&log.path)?, |_| Commits::OnDisk)?;
        history.hold_newest()?;
        history.damage.extend(Head::check(Head::read(&log.path), history.end.position).err());
        Ok(history)
    }

    /// Opens the store that this process is writing, up to the record `end`.
    pub fn of_live(store: &Store, OpenTails { current, sealing }: &OpenTails, end: Stamp) -> Result<Self, Error> {
        let current = current.as_ref().ok_or(Error::InMemory)?;
        let newest = current.generation();
        let mut generations = Generation::list(newest.parent().unwrap_or(newest))?;
        generations.retain(|generation| generation.path <= newest);
        let commits = |generation: &Generation| {
            let open = sealing.iter().chain([current]).find(|tail| tail.generation() == generation.path);
            open.and_then(OpenTail::reader).map_or(Commits::OnDisk, Commits::Open)
        };
        Ok(Self { end, ..Self::of_generations(store, generations, commits)? })
    }

    fn of_generations(
        store: &Store,
        generations: Vec<Generation>,
        commits: impl Fn(&Generation) -> Commits,
    ) -> Result<Self, Error> {
        let mut segments = Vec::new();
        let mut damage = Vec::new();
        for generation in generations {
            match generation.header() {
                Ok(header) => segments.push(Segment::Generation { commits: commits(&generation), generation, header }),
                // Retention is deleting it.
                Err(Unreadable::Damaged(_)) if segments.is_empty() && !generation.has_snapshot() => {}
                Err(Unreadable::Damaged(found)) => damage.push(found),
                Err(other) => return Err(other.into_error(store.path(), Error::Damaged)),
            }
        }
        let Some(first) = segments.iter().position(Segment::has_snapshot) else {
            let none = (!segments.is_empty()).then(|| Damage::new("no generation has a snapshot"));
            return Err(damage.pop().or(none).map_or_else(|| Error::Missing(store.path().into()), Error::Damaged));
        };
        segments.drain(..first);
        Ok(Self {
            segments,
            path: store.path().into(),
            store: Some(store.clone()),
            end: Stamp::default(),
            notes: Vec::new(),
            damage,
        })
    }

    /// A writer that starts later goes on with the newest generation, so that one is read now.
    fn hold_newest(&mut self) -> Result<(), Error> {
        let Some(newest) = self.segments.last_mut() else { return Ok(()) };
        let mut records = Vec::new();
        let read = newest.records(None, |stamp, record| {
            records.push((stamp, record));
            ControlFlow::Continue(())
        });
        self.end = records.last().map_or(newest.start(), |(stamp, _)| *stamp);
        match read {
            Ok(flow) => self.end.position = flow.continue_value().unwrap_or(self.end.position),
            Err(Unreadable::Damaged(damage)) => self.damage.push(damage),
            Err(other) => return Err(other.into_error(&self.path, Error::Damaged)),
        }
        if let Segment::Generation { commits, .. } = newest {
            *commits = Commits::Held(records, self.end.position);
        }
        Ok(())
    }

    pub fn start(&self) -> Stamp {
        self.segments.first().map(Segment::start).unwrap_or_default()
    }

    /// The store, unless this is an archive.
    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    pub fn usage(&self) -> Result<Usage, Error> {
        let of_archive = || Usage {
            bytes: files::size(&self.path),
            generations: self.segments.len(),
            oldest: Some(self.start()),
            set_aside: 0,
        };
        self.store.as_ref().map_or_else(|| Ok(of_archive()), Store::usage)
    }

    /// Reads from the last snapshot at or before `from`, or from the first, until `visit` breaks off.
    pub fn read(
        &self,
        from: Option<Moment>,
        topics: Option<&Topics>,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let is_early =
            |segment: &Segment| segment.has_snapshot() && from.is_some_and(|from| !from.is_before(segment.start()));
        let mut first = self.segments.iter().rposition(is_early).unwrap_or(0);
        loop {
            let earlier =
                self.segments[..first].iter().rposition(Segment::has_snapshot).filter(|_| self.store.is_some());
            match (self.read_snapshot(&self.segments[first], topics, &mut visit), earlier) {
                (Ok(ControlFlow::Break(())), _) => return Ok(()),
                (Ok(ControlFlow::Continue(())), _) => break,
                (Err(Error::DamagedHistory(damage)), Some(earlier)) => {
                    // Otherwise a live writer has just thinned it out.
                    if self.segments[first].has_snapshot() {
                        warn!("reading from an earlier snapshot, because {damage}");
                    }
                    first = earlier;
                }
                (Err(error), _) => return Err(error),
            }
        }
        let mut reached = (self.segments[first].epoch(), self.segments[first].start().position);
        for segment in &self.segments[first..] {
            if reached != (segment.epoch(), segment.start().position)
                && self.read_snapshot(segment, topics, &mut visit)?.is_break()
            {
                break;
            }
            let records = segment.records(topics, |stamp, record| match topics {
                _ if stamp.position > self.end.position => ControlFlow::Break(()),
                Some(topics) if !topics.covers(Some(stamp.position), &record) => ControlFlow::Continue(()),
                _ => visit(Entry::Logged(stamp, record)),
            });
            let ControlFlow::Continue(last) = records.map_err(|error| self.error(segment, error))? else { break };
            reached = (segment.epoch(), last);
        }
        Ok(())
    }

    /// The state at the end, and its epoch.
    pub fn fold<S: Fold>(&self) -> Result<(S, Epoch), Error> {
        let mut folded = None;
        self.read(Some(Moment::Position(self.end.position)), None, |entry| {
            match (entry, &mut folded) {
                (Entry::Reset(epoch, _), _) => folded = Some((S::default(), epoch)),
                (Entry::Saved(stamp, record) | Entry::Logged(stamp, record), Some((state, _))) => {
                    state.apply(stamp, record)
                }
                (_, None) => {}
            }
            ControlFlow::Continue(())
        })?;
        folded.ok_or_else(|| Error::Missing(self.path.clone()))
    }

    fn read_snapshot(
        &self,
        segment: &Segment,
        topics: Option<&Topics>,
        visit: &mut impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        let start = segment.start();
        let mut flow = visit(Entry::Reset(segment.epoch(), start));
        if flow.is_continue() {
            let apply = |record| {
                if flow.is_continue() && topics.is_none_or(|topics| topics.covers(None, &record)) {
                    flow = visit(Entry::Saved(start, record));
                }
            };
            segment.snapshot(apply).map_err(|error| self.error(segment, error))?;
        }
        Ok(flow)
    }

    pub(crate) fn error(&self, segment: &Segment, unreadable: Unreadable) -> Error {
        match self.store {
            _ if segment.is_gone() => Error::Expired,
            Some(_) => unreadable.into_error(&self.path, Error::DamagedHistory),
            None => unreadable.into_error(&self.path, Error::DamagedArchive),
        }
    }
}
