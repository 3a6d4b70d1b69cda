//! A pack is one file of compressed blocks of records, with an index. A sealed generation's commits
//! are a pack, and so is an archive. It needs no sled, and reading it writes nothing.
//!
//! ```text
//! MAGIC, version │ blocks │ directory │ the directory's offset, length and checksum
//! ```

mod read;
mod write;

pub(crate) use read::Pack;
use serde::{Deserialize, Serialize};
pub use write::PackWriter;

use crate::block::Chain;
use crate::{Epoch, Position, Stamp};

const MAGIC: &[u8; 8] = b"warmlog\0";
const VERSION: u32 = 1;
const HEAD_BYTES: u64 = 12;
const FOOT_BYTES: u64 = 24;
/// Far above the largest record. A reader allocates no more than this for a block.
const MAX_BLOCK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Block {
    offset: u64,
    length: u64,
    checksum: u64,
}

#[derive(Serialize, Deserialize)]
struct Directory {
    sections: Vec<Section>,
    about: About,
    /// For a generation, the checksum that its tail ended with.
    chain: Option<Chain>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Section {
    pub(crate) epoch: Epoch,
    /// The last record before it.
    pub(crate) start: Stamp,
    pub(crate) last: Position,
    snapshot: Vec<Block>,
    /// Each with its first position.
    records: Vec<(Position, Block)>,
    /// Sorted pairs of a topic's hash and the number of a block of records that has it.
    index: Block,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    /// Its last position, and the time up to which it is complete.
    pub end: Stamp,
    /// What was left out of it, in words.
    pub notes: Vec<String>,
}
