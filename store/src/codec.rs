//! Values as bytes. This is the only module that names bincode.

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

/// Far above any one record.
const MAX_DECODED_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct Malformed;

fn options() -> impl Config {
    config::standard().with_limit::<MAX_DECODED_BYTES>()
}

pub(crate) fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, options())
        .expect("stored types encode, and a Vec takes any write");
}

/// Bytes after the value are ignored, which lets a later version append fields.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    bincode::serde::borrow_decode_from_slice(bytes, options()).map(|(value, _)| value).map_err(|_| Malformed)
}

/// A checksum and then the value, for small files.
pub(crate) fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    [&xxh3_64(&bytes).to_le_bytes(), bytes.as_slice()].concat()
}

pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    match bytes.split_first_chunk() {
        Some((checksum, rest)) if u64::from_le_bytes(*checksum) == xxh3_64(rest) => decode(rest),
        _ => Err(Malformed),
    }
}
