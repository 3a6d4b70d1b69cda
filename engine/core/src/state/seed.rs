//! Another store's state, as the start of this one's.

use warmlog_store::record::{FeedProgress, FeedSpec, Outcome, Role, Traffic};
use warmlog_store::{Fold, Record};

use super::State;

impl State {
    /// Drops what was true only of the process that wrote it. Fails if it has a body that must stay off this disk.
    pub fn into_seed(mut self, is_sensitive: impl Fn(&FeedSpec) -> bool) -> Result<Self, String> {
        let removals =
            self.controllers.values().flat_map(|stored| stored.queue.iter()).flat_map(|(_, work)| &work.removals);
        let mut specs =
            self.cache.tables().map(|(_, table)| &table.spec).chain(removals.map(|(removal, _)| &removal.feed));
        if let Some(spec) = specs.find(|spec| !spec.sensitive && is_sensitive(spec)) {
            return Err(format!("it holds the bodies of {}, which are sensitive here", spec.resource));
        }
        drop(specs);
        let last = self.last;
        fresh_start(&self).into_iter().for_each(|record| self.apply(last, record));
        Ok(self)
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
