//! A generation is a folder: a header, a snapshot of all that came before, and a tail of commits.
//! Once the next one has begun, the tail is sealed into a pack.

use std::fs;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::block::Chain;
use crate::error::{IoContext, Unreadable};
use crate::pack::{About, Pack, PackWriter};
use crate::tail::{End, Tail, TailReader};
use crate::{Epoch, Error, Keyring, Position, Record, Stamp, Time, codec, files, frames, snapshot};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) epoch: Epoch,
    pub(crate) first: Position,
    /// The checksum that the previous generation ended with. It seeds the snapshot and the tail.
    pub(crate) chain: Chain,
    pub(crate) created: Time,
}

impl Header {
    pub(crate) fn start(&self) -> End {
        End { next: self.first, chain: self.chain }
    }

    pub(crate) fn snapshot_stamp(&self) -> Stamp {
        Stamp { time: self.created, position: self.first.previous() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Generation {
    number: u64,
    pub(crate) path: PathBuf,
}

impl Generation {
    pub(crate) fn list(log: &Path) -> Result<Vec<Self>, Error> {
        let numbered = |path: PathBuf| Some(Self { number: files::name(&path).parse().ok()?, path });
        Ok(files::entries(log)?.into_iter().filter_map(numbered).collect())
    }

    /// Adds a generation to a log. `fill` can add to it before it appears.
    pub(crate) fn create(
        log: &Path,
        header: &Header,
        fill: impl FnOnce(&Self) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let number = Self::list(log)?.last().map_or(1, |newest| newest.number.saturating_add(1));
        let path = log.join(format!("{number:010}"));
        let partial = Self { number, path: path.with_extension(files::PARTIAL) };
        // A crash may have left one.
        partial.discard();
        let build = || {
            files::create_private_folder(&partial.tail_path())?;
            files::write_whole(&partial.path.join("header"), |file| file.write_all(&codec::seal(header)))?;
            fill(&partial)?;
            files::rename(&partial.path, &path)
        };
        build().inspect_err(|_| partial.discard())?;
        Ok(Self { number, path })
    }

    pub(crate) fn is_followed_by(&self, next: &Self) -> bool {
        self.number.checked_add(1) == Some(next.number)
    }

    /// Gives back the space of one that could not be finished.
    pub(crate) fn discard(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }

    pub(crate) fn header(&self) -> Result<Header, Unreadable> {
        let path = self.path.join("header");
        let bytes = fs::read(&path).map_err(|cause| Unreadable::reading(&path, cause))?;
        codec::unseal(&bytes).map_err(|_| Unreadable::damaged(format!("{} fails its checksum", path.display())))
    }

    pub(crate) fn tail_path(&self) -> PathBuf {
        self.path.join("tail")
    }

    pub(crate) fn snapshot_path(&self) -> PathBuf {
        self.path.join("snapshot")
    }

    pub(crate) fn encrypted_path(&self) -> PathBuf {
        self.path.join("encrypted")
    }

    /// Until it has its snapshot, a generation must be read from the previous one's.
    pub(crate) fn has_snapshot(&self) -> bool {
        self.snapshot_path().exists()
    }

    pub(crate) fn sealed_path(&self) -> PathBuf {
        self.path.join("commits")
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.sealed_path().exists()
    }

    pub(crate) fn sealed(&self, header: &Header) -> Result<Pack, Unreadable> {
        let pack = Pack::open(&self.sealed_path())?;
        match pack.sections.as_slice() {
            [section] if (section.epoch, section.start) == (header.epoch, header.snapshot_stamp()) => Ok(pack),
            _ => Err(Unreadable::damaged(format!("{} is another generation's", self.sealed_path().display()))),
        }
    }

    /// Moves the commits out of sled, which takes several times the disk, and cannot be read without a copy.
    /// Encrypted bodies are left behind.
    pub(crate) fn seal(&self, header: &Header, tail: Tail) -> Result<(), Error> {
        let tail = tail.into_reader();
        files::write_whole(&self.sealed_path(), |file| {
            let mut pack = PackWriter::new(file)?;
            let mut end = header.start();
            let mut written = Ok(());
            pack.begin(header.epoch, header.snapshot_stamp(), std::iter::empty())?;
            let read = tail.read(&mut end, |stamp, frame, record| {
                written = match record {
                    Some(record) if frames::encrypted_part(frame).is_some() => pack.log(stamp, &record),
                    record => pack.log_frame(stamp, frame, record.as_ref()),
                };
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            let _ = read.map_err(|error| io::Error::other(error.into_error(&self.path, Error::DamagedHistory)))?;
            written.and_then(|()| pack.finish_with(About::default(), Some(end.chain))).map(drop)
        })?;
        fs::remove_dir_all(self.tail_path()).while_trying("delete", &self.tail_path())
    }

    pub(crate) fn last_chain(&self, header: &Header) -> Result<Chain, Unreadable> {
        if self.is_sealed() {
            return Ok(self.sealed(header)?.chain.unwrap_or(header.chain));
        }
        let mut end = header.start();
        let _ = TailReader::of_copy(&self.tail_path())?.read(&mut end, |_, _, _| ControlFlow::Continue(()))?;
        Ok(end.chain)
    }

    /// Deletes what a crash left beside the files that count: half-written ones, and a tail that has been sealed.
    pub(crate) fn delete_leftovers(&self) -> Result<(), Unreadable> {
        for path in files::entries(&self.path)? {
            if path == self.tail_path() && self.is_sealed() {
                fs::remove_dir_all(&path).while_trying("delete", &path)?;
            } else if path.extension().is_some_and(|extension| extension == files::PARTIAL) {
                fs::remove_file(&path).while_trying("delete", &path)?;
            }
        }
        Ok(())
    }

    /// Deletes the encrypted bodies of every snapshot but the newest.
    pub(crate) fn delete_old_encrypted(log: &Path) -> Result<(), Error> {
        let generations = Self::list(log)?;
        let older = generations.iter().rev().skip_while(|generation| !generation.has_snapshot()).skip(1);
        let mut paths = older.map(Self::encrypted_path).filter(|path| path.exists());
        paths.try_for_each(|path| fs::remove_file(&path).while_trying("delete", &path))
    }

    /// Writes the snapshot, and first its encrypted bodies.
    pub(crate) fn save<R>(&self, header: &Header, records: impl Fn() -> R, keys: &Keyring) -> Result<(), Error>
    where
        R: Iterator<Item = Record>,
    {
        if !keys.is_empty() {
            snapshot::write_encrypted(&self.encrypted_path(), keys, records())?;
        }
        self.write_snapshot(header, records())
    }

    pub(crate) fn write_snapshot(&self, header: &Header, records: impl Iterator<Item = Record>) -> Result<(), Error> {
        snapshot::write(&self.snapshot_path(), header.chain, records)
    }
}
