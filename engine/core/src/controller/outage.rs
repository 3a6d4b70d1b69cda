//! A reconciler that cannot be reached. That is no key's failure, so one key at a time finds out when it is back.

use std::time::Duration;

use tracing::{info, warn};
use warmlog_store::{Position, Time};

use super::Controller;
use crate::state::Journal;
use crate::text::printable;

const BETWEEN_TRIES: Duration = Duration::from_secs(1);

pub(super) struct Outage {
    /// Attempts that began before this say nothing of whether it has ended.
    since: Position,
    last_try: Time,
}

impl Outage {
    /// Claims the next probe, or says when it is due.
    pub(super) fn take_turn(&mut self, now: Time) -> Result<(), Time> {
        // The clock may have been set back.
        self.last_try = self.last_try.min(now);
        if now.since(self.last_try) < BETWEEN_TRIES {
            return Err(self.last_try + BETWEEN_TRIES);
        }
        self.last_try = now;
        Ok(())
    }
}

impl Controller {
    pub(super) fn note_unreachable(&mut self, why: &str, journal: &Journal) {
        if self.holds.unreachable.as_deref() != Some(why) {
            warn!("controller {}: {}; its keys wait, and have not failed", self.definition.spec.name, printable(why));
        }
        self.holds.unreachable = Some(why.into());
        self.outage.get_or_insert(Outage { since: journal.next, last_try: journal.now });
    }

    pub(super) fn note_reached(&mut self, started: Position) {
        if self.outage.take_if(|outage| started >= outage.since).is_some() {
            self.holds.unreachable = None;
            info!("controller {}: the hook is back", self.definition.spec.name);
        }
    }
}
