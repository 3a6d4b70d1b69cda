//! Reading a pack, a block at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::error::Unreadable;
use crate::{Record, Time, Topics, codec, frames};

pub(crate) struct Pack {
    file: File,
    path: PathBuf,
    pub(crate) sections: Vec<Section>,
    pub(crate) about: About,
    pub(crate) chain: Option<Chain>,
}

impl About {
    /// What an archive says about itself, from its last bytes alone. `None` if they are too few, or no archive's.
    pub fn at_end_of(bytes: &[u8]) -> Option<Self> {
        let (rest, foot) = bytes.split_last_chunk::<{ FOOT_BYTES as usize }>()?;
        let length = usize::try_from(u64::from_le_bytes(foot.as_chunks().0[1])).ok()?;
        let directory = decompress(&rest[rest.len().checked_sub(length)?..])?;
        codec::decode::<Directory>(&directory).ok().map(|directory| directory.about)
    }
}

impl Pack {
    /// Whether the file starts as a pack does, as far as it goes.
    pub(crate) fn is_at(path: &Path) -> Result<bool, Unreadable> {
        let mut start = [0; MAGIC.len()];
        let read = File::open(path).and_then(|file| file.read_at(&mut start, 0));
        let length = read.map_err(|cause| Unreadable::reading(path, cause))?;
        Ok(length > 0 && start[..length] == MAGIC[..length])
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Unreadable> {
        let file = File::open(path).map_err(|cause| Unreadable::reading(path, cause))?;
        let size = file.metadata().map_err(|cause| Unreadable::reading(path, cause))?.len();
        let mut pack = Self { file, path: path.into(), sections: Vec::new(), about: About::default(), chain: None };
        let head = pack.bytes(0, HEAD_BYTES)?;
        match head.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).map(|version| u32::from_le_bytes(*version)) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(Unreadable::Newer),
            _ => return Err(pack.damaged("has a damaged head")),
        }
        let foot = pack.bytes(size.saturating_sub(FOOT_BYTES), FOOT_BYTES)?;
        let (numbers, _) = foot.as_chunks();
        let [offset, length, checksum] = [0, 1, 2].map(|at| u64::from_le_bytes(numbers[at]));
        if offset.checked_add(length) != Some(size - FOOT_BYTES) {
            return Err(pack.damaged("is cut short, or its end is damaged"));
        }
        Directory { sections: pack.sections, about: pack.about, chain: pack.chain } =
            pack.decode(Block { offset, length, checksum })?;
        if pack.sections.is_empty() { Err(pack.damaged("holds nothing")) } else { Ok(pack) }
    }

    pub(crate) fn check(&self) -> Result<(), Unreadable> {
        let blocks = self.sections.iter().flat_map(|section| {
            section.snapshot.iter().chain(section.records.iter().map(|(_, block)| block)).chain([&section.index])
        });
        blocks.copied().try_for_each(|block| self.packed(block).map(drop))
    }

    pub(crate) fn snapshot(&self, section: usize, mut apply: impl FnMut(Record)) -> Result<(), Unreadable> {
        for block in &self.sections[section].snapshot {
            frames::read_frames(&self.unpacked(*block)?)?.into_iter().flatten().for_each(&mut apply);
        }
        Ok(())
    }

    /// With `topics`, it passes over the blocks that have none of them.
    pub(crate) fn records(
        &self,
        section: usize,
        topics: Option<&Topics>,
        mut visit: impl FnMut(Stamp, Record) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Unreadable> {
        let section = &self.sections[section];
        let wanted = topics.map(|topics| self.blocks_with(section, topics)).transpose()?;
        for (number, (_, block)) in section.records.iter().enumerate() {
            if wanted.as_ref().is_some_and(|wanted| !wanted.contains(&number)) {
                continue;
            }
            let bytes = self.unpacked(*block)?;
            let mut rest = bytes.as_slice();
            while !rest.is_empty() {
                let (Some(position), Some(time)) = (take_eight(&mut rest), take_eight(&mut rest)) else {
                    return Err(self.damaged("has a record that is cut short"));
                };
                let stamp =
                    Stamp { time: Time(i64::from_le_bytes(time)), position: Position(u64::from_le_bytes(position)) };
                if frames::take_frame(&mut rest)?.1.is_some_and(|record| visit(stamp, record).is_break()) {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn blocks_with(&self, section: &Section, topics: &Topics) -> Result<BTreeSet<usize>, Unreadable> {
        let index: Vec<(u32, u32)> = self.decode(section.index)?;
        let by_topic = topics.hashes().flat_map(|topic| {
            let found = index[index.partition_point(|(other, _)| *other < topic)..].iter();
            found.take_while(move |(other, _)| *other == topic).map(|(_, block)| *block as usize)
        });
        let by_position = topics.positions.iter().filter(|position| **position <= section.last);
        let holding =
            |position: &Position| section.records.partition_point(|(first, _)| first <= position).checked_sub(1);
        Ok(by_topic.chain(by_position.filter_map(holding)).collect())
    }

    fn decode<T: serde::de::DeserializeOwned>(&self, block: Block) -> Result<T, Unreadable> {
        codec::decode(&self.unpacked(block)?).map_err(|_| self.damaged("has a part that does not decode"))
    }

    fn unpacked(&self, block: Block) -> Result<Vec<u8>, Unreadable> {
        decompress(&self.packed(block)?).ok_or_else(|| self.damaged("has a block that does not decompress"))
    }

    fn packed(&self, Block { offset, length, checksum }: Block) -> Result<Vec<u8>, Unreadable> {
        let is_possible = length <= MAX_BLOCK_BYTES as u64 && offset < 1 << 62;
        let bytes = is_possible.then(|| self.bytes(offset, length)).transpose()?;
        bytes
            .filter(|bytes| xxh3_64(bytes) == checksum)
            .ok_or_else(|| self.damaged(&format!("fails its checksum at byte {offset}")))
    }

    fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>, Unreadable> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).map_err(|cause| Unreadable::reading(&self.path, cause))?;
        Ok(bytes)
    }

    fn damaged(&self, how: &str) -> Unreadable {
        Unreadable::damaged(format!("{} {how}", self.path.display()))
    }
}

fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok()?.filter(|size| *size <= MAX_BLOCK_BYTES as u64)?;
    zstd::bulk::decompress(packed, size as usize).ok()
}

fn take_eight(bytes: &mut &[u8]) -> Option<[u8; 8]> {
    bytes.split_off(..8)?.first_chunk().copied()
}
