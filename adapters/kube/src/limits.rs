//! The most that is taken from an API server. `docs/limits.md` states them.

/// A watch event or an item of a list, before it is parsed. It is twice client-go's limit, and twice that of an object.
pub(crate) const MAX_FRAME_BYTES: usize = 32 << 20;
/// Any other answer, of which discovery is the largest.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 64 << 20;
pub(crate) const MAX_ERROR_BYTES: usize = 64 << 10;
/// Each warning is a header, and each unknown field in a write gets one. hyper's own limit is 100.
pub(crate) const MAX_HEADERS: usize = 1024;
/// The same for HTTP/2, which counts bytes.
pub(crate) const MAX_HEADER_BYTES: u32 = 1 << 20;
