//! The header before each record, which lets a reader skip or refuse one that it does not know.

use crate::Record;
use crate::codec::Malformed;
use crate::error::Unreadable;

/// Tag (2), version (1), flags (1) and length (4).
const FRAME_HEADER_BYTES: usize = 8;
/// The second has the same fields as the first, and a feed may have the encoding `Either`.
const VERSION: u8 = 2;
/// A reader that does not know this tag and version must not use the log.
const MUST_UNDERSTAND: u8 = 1;
/// The fields are followed by encrypted bodies, and their length (4).
const HAS_ENCRYPTED: u8 = 2;

pub(crate) fn write_frame(record: &Record, out: &mut Vec<u8>) {
    write_frame_with(record, None, out);
}

pub(crate) fn write_frame_with(record: &Record, encrypted: Option<&[u8]>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; FRAME_HEADER_BYTES]);
    let [t0, t1] = record.encode(out).to_le_bytes();
    let mut flags = MUST_UNDERSTAND;
    if let Some(encrypted) = encrypted {
        flags |= HAS_ENCRYPTED;
        out.extend(encrypted);
        out.extend((encrypted.len() as u32).to_le_bytes());
    }
    let [l0, l1, l2, l3] = ((out.len() - start - FRAME_HEADER_BYTES) as u32).to_le_bytes();
    out[start..][..FRAME_HEADER_BYTES].copy_from_slice(&[t0, t1, VERSION, flags, l0, l1, l2, l3]);
}

pub(crate) fn encrypted_part(frame: &[u8]) -> Option<&[u8]> {
    frame.get(3).filter(|flags| *flags & HAS_ENCRYPTED != 0)?;
    let (rest, length) = frame.split_last_chunk()?;
    rest.get(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..)
}

/// Reads frames to the end of `bytes`. `None` stands for a record that may be passed over.
pub(crate) fn read_frames(mut bytes: &[u8]) -> Result<Vec<Option<Record>>, Unreadable> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Ok(take_frame(&mut bytes)?.1))).collect()
}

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
