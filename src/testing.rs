//! Unit tests of a reconciler, with no cluster and no store.
