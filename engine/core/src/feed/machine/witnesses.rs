//! What the newest objects say of the server's history. After a restore, one version can have two bodies.
//!
//! An object that is the same here and there was written before any restore, and so was every older one.

use warmlog_apimachinery::Incoming;

use super::Feed;
use crate::cache::Table;
use crate::feed::content::same_content;
use crate::feed::proof::instance;
use crate::feed::{Lookup, Sink};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Testimony {
    Same,
    /// The same version has another body.
    Contradicts,
    /// It has changed since, or the server's defaults have.
    Silent,
}

impl Feed {
    pub(super) fn testimony(&self, theirs: &Incoming, table: &Table) -> Testimony {
        match table.get(&theirs.envelope.key).filter(|ours| instance(ours.envelope()) == instance(&theirs.envelope)) {
            Some(ours) if same_content(&ours, theirs) => Testimony::Same,
            Some(_) if self.shares_defaults(table) => Testimony::Contradicts,
            _ => Testimony::Silent,
        }
    }

    /// Notes what they leave in doubt. One that was the last change before the cursor vouches for the whole history.
    pub(super) fn witnesses_agree(&mut self, lookups: &[Lookup], sink: &mut Sink<'_>) -> bool {
        let table = sink.table();
        let Some(cursor) = table.version() else { return true };
        let found = Vec::from_iter(lookups.iter().filter_map(|lookup| lookup.found.as_ref()));
        if found.iter().any(|theirs| self.testimony(theirs, table) == Testimony::Contradicts) {
            return false;
        }
        let same = found.iter().filter(|theirs| self.testimony(theirs, table) == Testimony::Same);
        let newest_same = same.filter_map(|theirs| theirs.envelope.version.number()).max();
        if newest_same.is_none() && table.count() > lookups.len() {
            sink.change_doubts(|doubts| _ = doubts.unwitnessed.get_or_insert(cursor));
        }
        if newest_same != Some(cursor) {
            self.doubt_history(sink);
        }
        true
    }
}
