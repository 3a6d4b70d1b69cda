//! Questions about a store. **Internal to `warmlog`**: nothing here is a stable interface.
//!
//! A live store, a stopped one and an archive are each a [`recording::Recording`], and answer alike. An answer about the
//! past is a fold of part of the log, by the same state as a live run has.

pub mod export;
pub mod history;
pub mod objects;
pub mod recording;
pub mod records;
pub mod report;
pub mod yaml;
