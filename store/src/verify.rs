//! Reading every byte of a history, to find damage before someone needs what it hit.

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::error::Unreadable;
use crate::record::FeedId;
use crate::segment::Segment;
use crate::{Damage, Dictionaries, Error, History, Record};

#[derive(Debug, Default)]
pub struct Verified {
    /// The records after the snapshots.
    pub records: u64,
    pub snapshots: usize,
    pub damage: Vec<Damage>,
}

#[derive(Default)]
struct Bodies {
    dictionaries: HashMap<FeedId, Dictionaries>,
    damage: Option<Damage>,
}

impl History {
    /// Checks every checksum, that every record decodes and every body decompresses, and that none is missing.
    pub fn verify(&self) -> Result<Verified, Error> {
        let mut verified = Verified { damage: self.damage.clone(), ..Verified::default() };
        let mut bodies = Bodies::default();
        let mut reached = None;
        for segment in &self.segments {
            let start = segment.start().position;
            if let Some((_, last)) = reached.filter(|(epoch, last)| *epoch == segment.epoch() && *last != start) {
                verified
                    .damage
                    .push(Damage::new(format!("the records after position {last} and up to {start} are missing")));
            }
            let mut has_dictionaries = reached.is_some();
            if segment.has_snapshot() {
                let mut saved = Bodies::default();
                let read = segment.snapshot(|record| saved.check(record));
                // Unless a live writer has just thinned it out.
                if read.is_ok() || segment.has_snapshot() {
                    verified.snapshots += 1;
                    bodies = saved;
                    has_dictionaries = self.tolerate(segment, read, &mut verified)?.is_some();
                }
            }
            let mut count = 0;
            let read = segment.records(None, |_, record| {
                count += 1;
                bodies.check(record);
                ControlFlow::Continue(())
            });
            let read = read.and_then(|flow| segment.check_index().map(|()| flow));
            reached = self
                .tolerate(segment, read, &mut verified)?
                .and_then(ControlFlow::continue_value)
                .map(|last| (segment.epoch(), last));
            verified.records += count;
            verified.damage.extend(bodies.damage.take().filter(|_| has_dictionaries));
        }
        Ok(verified)
    }

    fn tolerate<T>(
        &self,
        segment: &Segment,
        read: Result<T, Unreadable>,
        verified: &mut Verified,
    ) -> Result<Option<T>, Error> {
        match read.map_err(|error| self.error(segment, error)) {
            Ok(value) => return Ok(Some(value)),
            Err(Error::DamagedHistory(damage) | Error::DamagedArchive(damage)) => verified.damage.push(damage),
            Err(Error::Expired) => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

impl Bodies {
    fn check(&mut self, record: Record) {
        match record {
            Record::DictionaryTrained { feed, dictionary } => {
                self.dictionaries.entry(feed).or_default().push(dictionary)
            }
            Record::Put { feed, object } | Record::Removed { feed, object } if self.damage.is_none() => {
                self.damage = self.dictionaries.entry(feed).or_default().unpack(&object.body).err();
            }
            _ => {}
        }
    }
}
