//! Writing a pack from front to back, so that it can go straight into a socket.

use std::io::{self, Write};
use std::mem;

use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::{Record, codec, frames, topics};

const BLOCK_BYTES: usize = 128 << 10;
const LEVEL: i32 = 3;

/// Writes an archive.
pub struct PackWriter<W> {
    out: W,
    offset: u64,
    compressor: zstd::bulk::Compressor<'static>,
    sections: Vec<Section>,
    /// The block under way, and its first position unless it is of a snapshot.
    block: (Vec<u8>, Option<Position>),
    index: Vec<(u32, u32)>,
}

impl<W: Write> PackWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
        let compressor = zstd::bulk::Compressor::new(LEVEL)?;
        Ok(Self {
            out,
            offset: HEAD_BYTES,
            compressor,
            sections: Vec::new(),
            block: Default::default(),
            index: Vec::new(),
        })
    }

    pub fn written(&self) -> u64 {
        self.offset
    }

    /// Starts a section with the state after the record `start`.
    pub fn begin(&mut self, epoch: Epoch, start: Stamp, snapshot: impl Iterator<Item = Record>) -> io::Result<()> {
        self.end_section()?;
        let (snapshot_blocks, records) = Default::default();
        let last = start.position;
        self.sections.push(Section { epoch, start, last, snapshot: snapshot_blocks, records, index: Block::default() });
        for record in snapshot {
            frames::write_frame(&record, &mut self.block.0);
            self.end_block(BLOCK_BYTES)?;
        }
        self.end_block(1)
    }

    /// Adds a record to the section. Positions may be skipped or repeated, but never go back.
    pub fn log(&mut self, stamp: Stamp, record: &Record) -> io::Result<()> {
        let mut frame = Vec::new();
        frames::write_frame(record, &mut frame);
        self.log_frame(stamp, &frame, Some(record))
    }

    /// Says that the section goes up to `position`, though its last records were left out.
    pub fn reach(&mut self, position: Position) {
        self.sections.last_mut().into_iter().for_each(|section| section.last = position);
    }

    /// `record` is `None` for a frame that this release does not know.
    pub(crate) fn log_frame(&mut self, stamp: Stamp, frame: &[u8], record: Option<&Record>) -> io::Result<()> {
        let section = self.sections.last_mut().expect("a section has begun");
        section.last = stamp.position;
        let block = section.records.len() as u32;
        self.index.extend(record.into_iter().flat_map(topics::hashes).map(|topic| (topic, block)));
        self.block.1.get_or_insert(stamp.position);
        [&stamp.position.0.to_le_bytes(), &stamp.time.0.to_le_bytes(), frame]
            .iter()
            .for_each(|part| self.block.0.extend(*part));
        self.end_block(BLOCK_BYTES)
    }

    /// Writes the directory, without which the file is refused.
    pub fn finish(self, about: About) -> io::Result<W> {
        self.finish_with(about, None)
    }

    pub(crate) fn finish_with(mut self, about: About, chain: Option<Chain>) -> io::Result<W> {
        self.end_section()?;
        let mut bytes = Vec::new();
        codec::encode(&Directory { sections: mem::take(&mut self.sections), about, chain }, &mut bytes);
        let Block { offset, length, checksum } = self.write(&bytes)?;
        self.out.write_all(&[offset, length, checksum].map(u64::to_le_bytes).concat())?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn end_block(&mut self, at_least: usize) -> io::Result<()> {
        if self.block.0.len() < at_least {
            return Ok(());
        }
        let (bytes, first) = mem::take(&mut self.block);
        let block = self.write(&bytes)?;
        let section = self.sections.last_mut().expect("a section has begun");
        match first {
            Some(first) => section.records.push((first, block)),
            None => section.snapshot.push(block),
        }
        Ok(())
    }

    fn end_section(&mut self) -> io::Result<()> {
        let Some(last) = self.sections.len().checked_sub(1) else { return Ok(()) };
        self.end_block(1)?;
        let mut index = mem::take(&mut self.index);
        let mut bytes = Vec::new();
        index.sort_unstable();
        index.dedup();
        codec::encode(&index, &mut bytes);
        self.sections[last].index = self.write(&bytes)?;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<Block> {
        if bytes.len() > MAX_BLOCK_BYTES / 2 {
            return Err(io::Error::other("a record is too large for an archive"));
        }
        let packed = self.compressor.compress(bytes)?;
        self.out.write_all(&packed)?;
        let block = Block { offset: self.offset, length: packed.len() as u64, checksum: xxh3_64(&packed) };
        self.offset += block.length;
        Ok(block)
    }
}
