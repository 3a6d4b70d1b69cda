//! A recording as the start of another store.

use warmlog_engine::{NoAnswer, State};

use super::ENDS_IN_DOWNTIME;
use crate::recording::Recording;

impl Recording {
    /// Its newest state, if nothing was left out of that.
    pub fn seed(&self) -> Result<State, NoAnswer> {
        let mut state = self.overview(None)?.state.clone();
        let history = self.history()?;
        // A cache with holes would pass for the cluster, and no event would ever fill them.
        if let Some(note) = history.notes.iter().find(|note| !note.starts_with(ENDS_IN_DOWNTIME)) {
            return Err(NoAnswer::Invalid(format!("the archive {note}")));
        }
        state.last.position = state.last.position.max(history.end.position);
        Ok(state)
    }
}
