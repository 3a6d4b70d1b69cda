//! The most that is taken from an API server. `docs/limits.md` states them.

/// One watch event. It is twice what client-go takes, and what the engine takes for its object.
pub(super) const MAX_EVENT_BYTES: usize = 32 << 20;
/// One page of a list, once it is unzipped. A page of the largest objects that etcd takes is smaller.
pub(super) const MAX_PAGE_BYTES: usize = 2 << 30;
/// Any other answer, of which discovery is the largest.
pub(super) const MAX_DOCUMENT_BYTES: usize = 64 << 20;
pub(super) const MAX_ERROR_BYTES: usize = 64 << 10;
/// Each warning is a header, and each unknown field in a write gets one. hyper's own limit is 100.
pub(super) const MAX_HEADERS: usize = 1024;
