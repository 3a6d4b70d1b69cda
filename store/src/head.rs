//! A small file beside the generations that says how far the log went.
//!
//! A damaged sled often opens with its last writes missing. The checksum chain accepts any
//! prefix, so only a second witness can tell that from a log that ended there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::IoContext;
use crate::{Damage, Error, Position, codec};

pub(crate) const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// Stands for the boot while records are not kept. Like another boot, it excuses a log that ends early.
const OUTAGE: [u8; 8] = [0xff; 8];

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The last position committed, in a fixed width so that the file is rewritten in place.
    last: [u8; 8],
    /// The boot that the log is open in, or zeros once it is closed and synced.
    boot: [u8; 8],
    /// Restores that came as far as opening a tail, and never ended.
    pub(crate) unfinished_restores: u8,
}

impl Head {
    pub(crate) fn read(log: &Path) -> Option<Self> {
        codec::unseal(&fs::read(log.join("head")).ok()?).ok()
    }

    pub(crate) fn last(&self) -> Position {
        Position(u64::from_le_bytes(self.last))
    }

    pub(crate) fn check(head: Option<Self>, last: Position) -> Result<(), Damage> {
        match head {
            None => Err(Damage::new("the log's head file is missing or damaged")),
            Some(head) if head.last() > last && !head.may_have_lost_writes() => {
                Err(Damage::new(format!("the log ends at position {last}, but had reached {}", head.last())))
            }
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn was_in_outage(&self) -> bool {
        self.boot == OUTAGE
    }

    /// Whether the machine has restarted, or is another one, since the log was left open.
    pub(crate) fn may_have_lost_writes(&self) -> bool {
        self.boot != [0; 8] && self.boot != this_boot()
    }
}

/// Where the system names no boot, only a head that is past the log shows a loss.
fn this_boot() -> [u8; 8] {
    xxh3_64(&fs::read(BOOT_ID).unwrap_or_default()).to_le_bytes()
}

pub(crate) struct HeadFile {
    /// Opened by the first write that the disk allows.
    file: Option<File>,
    path: PathBuf,
    head: Head,
}

impl HeadFile {
    pub(crate) fn of(log: &Path, head: Head) -> Self {
        Self { file: None, path: log.join("head"), head }
    }

    pub(crate) fn set_unfinished_restores(&mut self, count: u8) -> Result<(), Error> {
        self.head.unfinished_restores = count;
        self.write()
    }

    /// As after an outage, so that a death before the remedy does not hide that records may be missing.
    pub(crate) fn replace_lost(&mut self, unfinished_restores: u8) -> Result<(), Error> {
        self.head.boot = OUTAGE;
        self.set_unfinished_restores(unfinished_restores)
    }

    /// Synced, so that a power loss cannot leave the log looking closed.
    pub(crate) fn mark_open(&mut self, last: Position) -> Result<(), Error> {
        self.mark(last, this_boot())
    }

    pub(crate) fn mark_outage(&mut self, last: Position) -> Result<(), Error> {
        self.head.boot = OUTAGE;
        self.advance(last)
    }

    pub(crate) fn mark_closed(&mut self) -> Result<(), Error> {
        self.mark(self.head.last(), [0; 8])
    }

    pub(crate) fn mark(&mut self, last: Position, boot: [u8; 8]) -> Result<(), Error> {
        self.head = Head { last: last.0.to_le_bytes(), boot, unfinished_restores: 0 };
        self.write()?;
        let length = codec::seal(&self.head).len() as u64;
        self.file()
            .and_then(|file| file.set_len(length).and_then(|()| file.sync_all()))
            .while_trying("sync", &self.path)
    }

    pub(crate) fn advance(&mut self, last: Position) -> Result<(), Error> {
        self.head.last = last.0.to_le_bytes();
        self.write()
    }

    fn write(&mut self) -> Result<(), Error> {
        let bytes = codec::seal(&self.head);
        self.file().and_then(|file| file.write_all_at(&bytes, 0)).while_trying("write", &self.path)
    }

    fn file(&mut self) -> io::Result<&File> {
        let open = || File::options().write(true).create(true).truncate(false).open(&self.path);
        let file = self.file.take().map_or_else(open, Ok)?;
        Ok(self.file.insert(file))
    }
}
