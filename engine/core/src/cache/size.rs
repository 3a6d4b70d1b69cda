//! How much heap a body takes once it is decoded. Its structure counts for far more than its length.

/// The first node of a `BTreeMap`, or a struct of optional fields.
const MAP_BYTES: usize = 400;
/// An allocation, and its share of what holds it.
const FIELD_BYTES: usize = 40;

/// It takes either encoding. Text that looks like structure makes it too large, which is the safe side.
pub(super) fn decoded_size(body: &[u8]) -> usize {
    let weight = |byte: &u8| match byte {
        b'{' => MAP_BYTES,
        // In protobuf, most tags and lengths are control characters.
        b',' | 0..0x20 => FIELD_BYTES,
        _ => 1,
    };
    body.iter().map(weight).sum()
}
