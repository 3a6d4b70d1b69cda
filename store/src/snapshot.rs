//! A snapshot is the shortest run of records that rebuilds the state, in one flat file.
//!
//! In sled it would take about twice the disk, and stay in memory once read. As a file it can also be
//! written beside the commits, and appear whole by a rename.
//!
//! Its encrypted bodies are in a second file, in the order of their records, so that they can be deleted alone.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use crate::block::{self, Chain};
use crate::encryption::{Decryptor, sensitive_objects};
use crate::error::Unreadable;
use crate::{Error, Keyring, Record, files, frames};

const BLOCK_BYTES: usize = 128 << 10;
const BLOCKS_AHEAD: usize = 4;

/// The file appears only when it is whole and synced.
pub(crate) fn write(path: &Path, mut chain: Chain, records: impl Iterator<Item = Record>) -> Result<(), Error> {
    files::write_whole(path, |file| {
        let mut frames = Vec::new();
        for record in records {
            frames::write_frame(&record, &mut frames);
            if frames.len() >= BLOCK_BYTES {
                file.write_all(&chain.seal(&frames))?;
                frames.clear();
            }
        }
        if !frames.is_empty() {
            file.write_all(&chain.seal(&frames))?;
        }
        // An empty block marks the end, so that a file cut between blocks is noticed.
        file.write_all(&chain.seal(&[]))
    })
}

/// Another thread reads and decodes the blocks ahead, which is about half of the work.
pub(crate) fn read(path: &Path, chain: Chain, mut apply: impl FnMut(Record)) -> Result<(), Unreadable> {
    let (decoded, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
    thread::scope(|scope| {
        let decoder = thread::Builder::new().name("warmlog-snapshot".into());
        let decoder = decoder.spawn_scoped(scope, move || decode(path, chain, &decoded));
        let decoder = decoder.map_err(|cause| Unreadable::reading(path, cause))?;
        blocks.into_iter().flatten().flatten().for_each(&mut apply);
        decoder.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn decode(path: &Path, mut chain: Chain, decoded: &SyncSender<Vec<Option<Record>>>) -> Result<(), Unreadable> {
    let unreadable = |cause| Unreadable::reading(path, cause);
    let mut file = File::open(path).map_err(unreadable)?;
    let mut block = Vec::new();
    loop {
        read_block(&mut file, &mut block).map_err(unreadable)?;
        let damaged = || Unreadable::damaged(format!("{} fails its checksum", path.display()));
        let frames = chain.open(&block).ok_or_else(damaged)?;
        if frames.is_empty() || decoded.send(frames::read_frames(frames)?).is_err() {
            return Ok(());
        }
    }
}

pub(crate) fn write_encrypted(path: &Path, keys: &Keyring, records: impl Iterator<Item = Record>) -> Result<(), Error> {
    files::write_whole(path, |file| {
        let mut file = BufWriter::new(file);
        for encrypted in records.filter_map(|record| keys.encrypt(&record)) {
            file.write_all(&(encrypted.len() as u32).to_le_bytes())?;
            file.write_all(&encrypted)?;
        }
        file.flush()
    })
}

/// Damage to this file fails the decryption, and so costs only bodies.
pub(crate) struct EncryptedBodies(Option<BufReader<File>>);

impl EncryptedBodies {
    pub(crate) fn open(path: &Path) -> Self {
        Self(File::open(path).ok().map(BufReader::new))
    }

    /// It must be given each record of the snapshot in turn.
    pub(crate) fn fill_in(&mut self, record: &mut Record, decryptor: &mut Decryptor) {
        let Some(file) = self.0.as_mut().filter(|_| sensitive_objects(record).next().is_some()) else { return };
        let mut length = [0; 4];
        let mut encrypted = Vec::new();
        let _ = file.read_exact(&mut length);
        let _ = file.take(u32::from_le_bytes(length).into()).read_to_end(&mut encrypted);
        decryptor.fill_in(record, &encrypted);
    }
}

fn read_block(file: &mut File, block: &mut Vec<u8>) -> io::Result<()> {
    block.resize(block::HEADER_BYTES, 0);
    file.read_exact(block)?;
    // A damaged length allocates nothing: the buffer grows only with what the file holds.
    let rest = block::size(block).unwrap_or(0).saturating_sub(block.len() as u64);
    file.take(rest).read_to_end(block).map(drop)
}
