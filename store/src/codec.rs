//! Records as bytes. This is the only module that names bincode.

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::Record;
use crate::error::Unreadable;

/// Far above any one record.
const MAX_DECODED_BYTES: usize = 256 << 20;
/// Tag (2), version (1), flags (1) and length (4).
const FRAME_HEADER_BYTES: usize = 8;
/// Every kind of record is at its first version.
const VERSION: u8 = 1;
/// A reader that does not know this tag and version must not use the log.
const MUST_UNDERSTAND: u8 = 1;

/// Bytes that are not a value of the expected type.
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

pub(crate) fn write_frame(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; FRAME_HEADER_BYTES]);
    let [t0, t1] = record.encode(out).to_le_bytes();
    let [l0, l1, l2, l3] = ((out.len() - start - FRAME_HEADER_BYTES) as u32).to_le_bytes();
    out[start..][..FRAME_HEADER_BYTES].copy_from_slice(&[t0, t1, VERSION, MUST_UNDERSTAND, l0, l1, l2, l3]);
}

/// Reads frames to the end of `bytes`. `None` stands for a record that may be passed over.
pub(crate) fn read_frames(mut bytes: &[u8]) -> Result<Vec<Option<Record>>, Unreadable> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Ok(take_frame(&mut bytes)?.1))).collect()
}

/// Takes the first frame off `bytes`, and gives it with its record.
pub(crate) fn take_frame<'a>(bytes: &mut &'a [u8]) -> Result<(&'a [u8], Option<Record>), Unreadable> {
    let malformed = || Unreadable::damaged("a record does not decode");
    let &[t0, t1, version, flags, length @ ..] = bytes.first_chunk::<FRAME_HEADER_BYTES>().ok_or_else(malformed)?;
    let frame = bytes
        .split_off(..FRAME_HEADER_BYTES.saturating_add(u32::from_le_bytes(length) as usize))
        .ok_or_else(malformed)?;
    let required = flags & MUST_UNDERSTAND != 0;
    if required && version > VERSION {
        return Err(Unreadable::Newer);
    }
    let record =
        Record::decode(u16::from_le_bytes([t0, t1]), &frame[FRAME_HEADER_BYTES..]).map_err(|Malformed| malformed())?;
    if required && record.is_none() { Err(Unreadable::Newer) } else { Ok((frame, record)) }
}
