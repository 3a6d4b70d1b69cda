//! One stretch of history, wherever it is kept: a generation, or a section of an archive.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::error::Unreadable;
use crate::generation::{Generation, Header};
use crate::pack::Pack;
use crate::tail::TailReader;
use crate::{Epoch, Position, Record, Stamp, Topics, snapshot};

pub(crate) enum Segment {
    Generation { generation: Generation, header: Header, commits: Commits },
    Section { pack: Arc<Pack>, number: usize },
}

pub(crate) enum Commits {
    /// Sealed, or left in sled by a crash. Either is opened when it is read.
    OnDisk,
    /// This process is writing them, or sealing them.
    Open(TailReader),
    /// Read while no writer could change them, with the last position.
    Held(Vec<(Stamp, Record)>, Position),
}

impl Segment {
    pub(crate) fn epoch(&self) -> Epoch {
        match self {
            Self::Generation { header, .. } => header.epoch,
            Self::Section { pack, number } => pack.sections[*number].epoch,
        }
    }

    pub(crate) fn start(&self) -> Stamp {
        match self {
            Self::Generation { header, .. } => header.snapshot_stamp(),
            Self::Section { pack, number } => pack.sections[*number].start,
        }
    }

    pub(crate) fn has_snapshot(&self) -> bool {
        !matches!(self, Self::Generation { generation, .. } if !generation.has_snapshot())
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self, Self::Generation { generation, .. } if !generation.path.exists())
    }

    pub(crate) fn snapshot(&self, apply: impl FnMut(Record)) -> Result<(), Unreadable> {
        match self {
            Self::Generation { generation, header, .. } => {
                snapshot::read(&generation.snapshot_path(), header.chain, apply)
            }
            Self::Section { pack, number } => pack.snapshot(*number, apply),
        }
    }

    /// Only a reading by topic uses the index.
    pub(crate) fn check_index(&self) -> Result<(), Unreadable> {
        match self {
            Self::Generation { generation, header, .. } if generation.is_sealed() => generation.sealed(header)?.check(),
            _ => Ok(()),
        }
    }

    /// Goes on with its last position, unless `visit` breaks off. It may give more than `topics`.
    pub(crate) fn records(
        &self,
        topics: Option<&Topics>,
        mut visit: impl FnMut(Stamp, Record) -> ControlFlow<()>,
    ) -> Result<ControlFlow<(), Position>, Unreadable> {
        let from_pack = |pack: &Pack, number, visit| {
            Ok(pack.records(number, topics, visit)?.map_continue(|()| pack.sections[number].last))
        };
        let from_tail =
            |tail: &TailReader, header: &Header, visit: &mut dyn FnMut(Stamp, Record) -> ControlFlow<()>| {
                let mut end = header.start();
                let flow = tail.read(&mut end, |stamp, _, record| {
                    record.map_or(ControlFlow::Continue(()), |record| visit(stamp, record))
                })?;
                Ok(flow.map_continue(|_| end.next.previous()))
            };
        match self {
            Self::Section { pack, number } => from_pack(pack, *number, visit),
            Self::Generation { generation, header, commits } => match commits {
                Commits::Open(tail) => from_tail(tail, header, &mut visit),
                Commits::OnDisk if generation.is_sealed() => from_pack(&generation.sealed(header)?, 0, visit),
                Commits::OnDisk => match TailReader::of_copy(&generation.tail_path()) {
                    // It was sealed during the copy.
                    _ if generation.is_sealed() => from_pack(&generation.sealed(header)?, 0, visit),
                    copy => from_tail(&copy?, header, &mut visit),
                },
                Commits::Held(records, last) => Ok(records
                    .iter()
                    .try_for_each(|(stamp, record)| visit(*stamp, record.clone()))
                    .map_continue(|()| *last)),
            },
        }
    }
}
