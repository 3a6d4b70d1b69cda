//! Another store's state, as the start of this one's.

use warmlog_engine::{NoAnswer, State};
use warmlog_store::record::{FeedProgress, FeedSpec, Outcome, Role, Traffic};
use warmlog_store::{Fold, Position, Record};

use super::ENDS_IN_DOWNTIME;
use crate::recording::Recording;

impl Recording {
    /// Its newest state and that state's position, without what was true only of the process that wrote it.
    pub fn seed(&self, is_sensitive: impl Fn(&FeedSpec) -> bool) -> Result<(State, Position), NoAnswer> {
        let mut state = self.overview(None)?.state.clone();
        let history = self.history()?;
        // A cache with holes would pass for the cluster, and no event would ever fill them.
        if let Some(note) = history.notes.iter().find(|note| !note.starts_with(ENDS_IN_DOWNTIME)) {
            return Err(NoAnswer::Invalid(format!("the archive {note}")));
        }
        let removals =
            state.controllers.values().flat_map(|stored| stored.queue.iter()).flat_map(|(_, work)| &work.removals);
        let mut specs =
            state.cache.tables().map(|(_, table)| &table.spec).chain(removals.map(|(removal, _)| &removal.feed));
        if let Some(spec) = specs.find(|spec| !spec.sensitive && is_sensitive(spec)) {
            return Err(NoAnswer::Invalid(format!(
                "it holds the bodies of {}, which are sensitive here",
                spec.resource
            )));
        }
        drop(specs);
        let last = state.last;
        fresh_start(&state).into_iter().for_each(|record| state.apply(last, record));
        Ok((state, history.end.position.max(last.position)))
    }
}

fn fresh_start(state: &State) -> Vec<Record> {
    let feeds = state.cache.tables().map(|(feed, table)| Record::FeedSaved {
        feed,
        progress: FeedProgress { lists: Default::default(), resumes: 0, ..table.progress.clone() },
    });
    let traffic = state.cache.tables().map(|(feed, _)| Record::TrafficSaved { feed, traffic: Traffic::default() });
    // They would otherwise count as attempts that crashed this process.
    let attempts = state.controllers.iter().flat_map(|(&controller, stored)| {
        let running = stored.queue.iter().filter(|(_, work)| work.running.is_some());
        running.map(move |(key, _)| Record::AttemptEnded { controller, key: key.clone(), outcome: Outcome::Abandoned })
    });
    let listeners = state.listeners.keys().map(|listener| Record::ListenerDropped { listener: listener.clone() });
    feeds
        .chain(traffic)
        .chain(attempts)
        .chain(listeners)
        .chain([Record::RoleChanged { role: Role::Alone, took_over: false }])
        .collect()
}
