//! The log on disk. **Internal to `warmlog`**: nothing here is a stable interface.
//!
//! A [`Store`] is a folder of generations, each a snapshot and the [`Record`]s written since.
//! [`Log`] appends to it, and restores any [`Fold`] from it. [`History`] reads it, or an archive of it,
//! from any point. `docs/store.md` has the byte layout.

mod block;
mod body;
mod codec;
mod cursors;
mod encryption;
mod erasure;
mod error;
mod files;
mod folder;
mod frames;
mod generation;
mod head;
mod history;
mod log;
mod object;
mod pack;
mod position;
pub mod record;
mod recovery;
mod restore;
mod retention;
mod segment;
mod snapshot;
mod syncer;
mod tail;
mod time;
mod topics;
mod transfer;
mod unflushed;
mod verify;
mod watchdog;

pub use body::{Body, Dictionaries, Dictionary, Packer};
pub use cursors::Cursor;
pub use encryption::{Keyring, MalformedKeys};
pub use erasure::Erasure;
pub use error::{Damage, Error, is_full};
pub use folder::{Lock, Store};
pub use history::{Entry, History, Moment, OpenTails};
pub use log::{Log, Opened};
pub use object::{Envelope, IndexId, IndexValues, Key, Object, Owner, ResourceVersion, Text, Uid};
pub use pack::{About, PackWriter};
pub use position::{Epoch, Position, Stamp};
pub use record::Record;
pub use recovery::Preloaded;
pub use restore::Fold;
pub use retention::{Retention, Usage};
pub use time::Time;
pub use topics::Topics;
pub use transfer::Undecodable;
pub use verify::Verified;

#[cfg(test)]
mod tests;
