//! A copy of the commits that sled has taken and has not flushed yet.
//!
//! A flush wakes sled's threads and waits for the disk, which costs more than all the rest of a commit. One write to this
//! file hands the commit to the OS just as well. So sled is flushed only when the file is full, and before each fsync.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Position, block};

const NAME: &str = "unflushed";
const CAPACITY: u64 = 256 << 10;

pub(crate) struct Unflushed {
    file: File,
    offset: u64,
}

/// What the file had. It may be stale or torn, so it counts only if it continues the chain.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) first: Position,
    pub(crate) commit: Vec<u8>,
}

impl Unflushed {
    /// sled must have flushed all that the tail has.
    pub(crate) fn create(tail: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create(tail.join(NAME))?, offset: 0 })
    }

    /// Returns once the OS has the commit: in this file, or with no room for it by `flush`.
    pub(crate) fn keep(
        &mut self,
        first: Position,
        commit: &[u8],
        flush: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let first = first.0.to_le_bytes();
        let end = self.offset + (first.len() + commit.len()) as u64;
        if end > CAPACITY {
            flush()?;
            self.offset = 0;
        } else {
            self.file.write_all_at(&[&first, commit].concat(), self.offset)?;
            self.offset = end;
        }
        Ok(())
    }

    /// A tail may have no such file.
    pub(crate) fn read(tail: &Path) -> io::Result<Vec<Entry>> {
        let mut bytes = Vec::new();
        match File::open(tail.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => _ = file?.take(CAPACITY).read_to_end(&mut bytes)?,
        }
        let mut rest = bytes.as_slice();
        let next = || {
            let first = Position(u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?));
            let commit = rest.split_off(..block::size(rest)?.try_into().ok()?)?.into();
            Some(Entry { first, commit })
        };
        Ok(std::iter::from_fn(next).collect())
    }
}
