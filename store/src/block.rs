//! The checksum chain. sled does not notice damage, so commits and snapshots carry their own.
//!
//! A block is a checksum, a length and that many bytes. Each checksum is seeded with the one
//! before it, so a block that is missing, repeated or out of order fails like a damaged one.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Checksum (8) and length (8).
pub(crate) const HEADER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chain(pub(crate) u64);

impl Chain {
    pub(crate) fn seal(&mut self, content: &[u8]) -> Vec<u8> {
        self.0 = xxh3_64_with_seed(content, self.0);
        [&self.0.to_le_bytes(), &(content.len() as u64).to_le_bytes(), content].concat()
    }

    /// The content of `block`, if it is whole and comes next. Only then does the chain move on.
    pub(crate) fn open<'a>(&mut self, block: &'a [u8]) -> Option<&'a [u8]> {
        let checksum = u64::from_le_bytes(*block.first_chunk()?);
        let content = block.get(HEADER_BYTES..)?;
        if size(block)? != block.len() as u64 || checksum != xxh3_64_with_seed(content, self.0) {
            return None;
        }
        self.0 = checksum;
        Some(content)
    }
}

/// The size that a block which starts with `bytes` claims to have.
pub(crate) fn size(bytes: &[u8]) -> Option<u64> {
    let length = u64::from_le_bytes(*bytes.get(8..)?.first_chunk()?);
    Some(length.saturating_add(HEADER_BYTES as u64))
}
