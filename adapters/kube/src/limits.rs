//! The most that is taken from an API server. `docs/limits.md` states them.

/// Twice client-go's limit, and twice the engine's limit for the event's object.
pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;
/// One page of a list, once it is unzipped. A page of the largest objects that etcd takes is smaller.
pub(crate) const MAX_PAGE_BYTES: usize = 2 << 30;
/// Any other answer, of which discovery is the largest.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 64 << 20;
pub(crate) const MAX_ERROR_BYTES: usize = 64 << 10;
/// Each warning is a header, and each unknown field in a write gets one. hyper's own limit is 100.
pub(crate) const MAX_HEADERS: usize = 1024;
