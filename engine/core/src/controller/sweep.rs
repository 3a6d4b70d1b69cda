//! Sweeps, which run every key where the engine cannot tell which ones it must.

use std::time::Duration;

use tracing::info;
use warmlog_store::Record;
use warmlog_store::record::{ControllerProgress, FeedId, SweepReason};

use super::Controller;
use super::holds::namespace_served_by;
use crate::state::{ASKED_HERE, ControllerState, Journal};
use crate::text::counted;

/// A mapping function that fails on every event must not run every key for each.
const MAPPING_SWEEP_GAP: Duration = Duration::from_secs(10);

impl Controller {
    pub(crate) fn owe_sweep(&mut self, reason: SweepReason, journal: &mut Journal) {
        let is_asked = matches!(reason, SweepReason::Asked | SweepReason::Admin);
        if let Some(following) = &mut self.replication.following {
            following.note_sweep(if is_asked { ASKED_HERE } else { journal.state.last.position });
        }
        let progress = self.state(journal).progress.clone();
        if progress.owed_sweep == Some(reason) {
            return;
        }
        journal.log(Record::SweepOwed { controller: self.id, reason });
        // A takeover may call off a sweep for any other reason, so this one must be the reason that is stored.
        if is_asked && self.replication.following.is_some() && progress.owed_sweep.is_some() {
            let progress = ControllerProgress { owed_sweep: Some(reason), ..progress };
            journal.log(Record::ControllerSaved { controller: self.id, progress });
        }
    }

    pub(crate) fn owes_sweep(&self, journal: &Journal) -> bool {
        self.state(journal).progress.owed_sweep.is_some()
    }

    pub(super) fn sweep_if_owed(&mut self, journal: &mut Journal) {
        let ControllerState { spec, progress, .. } = self.state(journal);
        let since = journal.now.since(progress.last_sweep);
        let owed =
            progress.owed_sweep.filter(|reason| *reason != SweepReason::MappingFailed || since >= MAPPING_SWEEP_GAP);
        if let Some(reason) = owed.or((since >= self.definition.tuning.sweep_every).then_some(SweepReason::Periodic)) {
            let keys = journal.state.cache.tables_of(&spec.primary).map(|table| table.count()).sum();
            info!("controller {}: sweeping {}, because {reason}", spec.name, counted(keys, "key"));
            journal.log(Record::Swept { controller: self.id, reason });
            self.overlaps.hold_all(&journal.state.cache);
        }
    }

    /// The first list of `feed` has made a sweep owed. If the feed has one namespace, the others need not run again.
    pub(crate) fn narrow_sweep_to(&mut self, feed: FeedId, journal: &mut Journal) {
        let is_own = self.definition.spec.feeds().any(|own| own == feed);
        if let Some(namespace) = namespace_served_by(feed, &self.definition, &journal.state.cache).filter(|_| is_own) {
            journal.log(Record::NamespaceSwept { controller: self.id, namespace });
            self.overlaps.hold_all(&journal.state.cache);
        }
    }
}
