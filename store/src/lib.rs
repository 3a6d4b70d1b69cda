//! The log on disk. **Internal to `warmlog`**: nothing here is a stable interface.
//!
//! A [`Store`] is a folder of generations, each a snapshot and the [`Record`]s written since.
//! [`Log`] appends to it, and restores any [`Fold`] from it. `docs/store.md` has the byte layout.

mod block;
mod body;
mod codec;
mod error;
mod files;
mod folder;
mod generation;
mod head;
mod log;
mod object;
mod position;
pub mod record;
mod recovery;
mod restore;
mod retention;
mod snapshot;
mod tail;
mod time;

pub use body::{Body, Dictionaries, Dictionary, Packer};
pub use error::{Damage, Error};
pub use folder::{Lock, Store};
pub use log::{Log, Opened};
pub use object::{Envelope, IndexId, IndexValues, Key, Object, Owner, ResourceVersion, Text, Uid};
pub use position::{Epoch, Position, Stamp};
pub use record::Record;
pub use restore::{Fold, Reading};
pub use retention::{Retention, Usage};
pub use time::Time;

#[cfg(test)]
mod tests;
