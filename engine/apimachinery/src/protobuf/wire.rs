//! A message's fields as they lie on the wire, with no type to go by.

use prost::encoding::decode_varint;

use super::messages::begin_field;

/// Every kind has its metadata first.
const METADATA: u64 = 1;

#[derive(Clone, Copy)]
pub(super) enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A field of `ObjectMeta`, by its number.
#[derive(Clone, Copy)]
pub enum MetadataField {
    ResourceVersion = 6,
    ManagedFields = 17,
}

/// Nearly every key and length is one byte.
#[inline]
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    match bytes.first()? {
        0..0x80 => bytes.split_off_first().map(|byte| (*byte).into()),
        _ => decode_varint(bytes).ok(),
    }
}

/// Takes the first field off `bytes`. `None` if it is malformed.
#[inline]
pub(super) fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
    let key = take_varint(bytes).filter(|key| key >> 3 > 0)?;
    let wire = match key & 7 {
        0 => Wire::Number(take_varint(bytes)?),
        1 => Wire::Number(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?)),
        2 => {
            let length = take_varint(bytes)?.try_into().ok()?;
            Wire::Bytes(bytes.split_off(..length)?)
        }
        5 => Wire::Number(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?).into()),
        _ => return None,
    };
    Some((key >> 3, wire))
}

/// Gives `visit` each field, until one is malformed or it returns `None`.
pub(super) fn each_field<'a>(mut bytes: &'a [u8], mut visit: impl FnMut(u64, Wire<'a>) -> Option<()>) -> Option<()> {
    while !bytes.is_empty() {
        let (number, wire) = take_field(&mut bytes)?;
        visit(number, wire)?;
    }
    Some(())
}

/// One field of a small message. An absent one is empty.
pub(super) fn part(message: &[u8], wanted: u64) -> Option<Wire<'_>> {
    let mut found = Wire::Bytes(&[]);
    each_field(message, |number, wire| {
        if number == wanted {
            found = wire;
        }
        Some(())
    })?;
    Some(found)
}

/// An object's message without one field of its metadata.
pub fn without(field: MetadataField, mut object: &[u8]) -> Option<Vec<u8>> {
    let (METADATA, Wire::Bytes(mut metadata)) = take_field(&mut object)? else { return None };
    let mut kept = Vec::new();
    while !metadata.is_empty() {
        let before = metadata;
        if take_field(&mut metadata)?.0 != field as u64 {
            kept.extend(&before[..before.len() - metadata.len()]);
        }
    }
    let mut head = Vec::new();
    begin_field(METADATA as u32, kept.len(), &mut head);
    Some([&head, &kept, object].concat())
}
