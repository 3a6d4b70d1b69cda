//! Records on their way to another store, in the frames of the log. Sensitive bodies go encrypted, or not at all.

use crate::encryption::Decryptor;
use crate::error::Unreadable;
use crate::{Keyring, Record, frames};

/// Why bytes that came from another store are no records.
#[derive(Debug, PartialEq, Eq)]
pub enum Undecodable {
    Malformed,
    /// Only a newer release knows one of them.
    Newer,
}

impl Keyring {
    /// Appends `record` to `out`.
    pub fn pack(&self, record: &Record, out: &mut Vec<u8>) {
        frames::write_frame_with(record, self.encrypt(record).as_deref(), out);
    }

    /// Reads what [`pack`](Self::pack) wrote. A record whose bodies no key fits comes without them.
    pub fn unpack(&self, mut bytes: &[u8], mut take: impl FnMut(Record)) -> Result<(), Undecodable> {
        let mut decryptor = Decryptor::new(self.clone());
        while !bytes.is_empty() {
            let (frame, record) = frames::take_frame(&mut bytes).map_err(|error| match error {
                Unreadable::Newer => Undecodable::Newer,
                _ => Undecodable::Malformed,
            })?;
            if let Some(mut record) = record {
                frames::encrypted_part(frame).inspect(|encrypted| decryptor.fill_in(&mut record, encrypted));
                take(record);
            }
        }
        Ok(())
    }
}
