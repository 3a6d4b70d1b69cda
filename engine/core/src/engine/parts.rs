//! Controllers, caches and listeners that a program adds and removes while it runs.
//!
//! A restart begins without them, so the store keeps what a part has until the program adds it again.

use std::time::Duration;

use tracing::info;
use warmlog_store::record::{ControllerId, ControllerProgress, FeedId, PartSpec};
use warmlog_store::{Record, Text};

use super::Engine;
use crate::controller::Definition;

/// A program that has run for this long without a part is taken to be done with it.
const ABSENT_PARTS_STAY: Duration = Duration::from_hours(7 * 24);

impl Engine {
    /// Says what a part of this run has. While some of its resources are awaited, it keeps the feeds that it had.
    pub fn save_part(&mut self, part: Text, mut spec: PartSpec, is_whole: bool) {
        let stored = self.journal.state.parts.get(&part);
        spec.feeds.extend(stored.into_iter().filter(|_| !is_whole).flat_map(|stored| &stored.feeds));
        spec.feeds.sort();
        spec.feeds.dedup();
        if stored != Some(&spec) {
            self.journal.log(Record::PartSaved { part, spec });
        }
    }

    /// Has a part's controllers start no more attempts, and forgets its listeners. The run then declares what is left.
    pub fn remove_part(&mut self, part: Text) {
        let Some(stored) = self.journal.state.parts.get(&part).cloned() else { return };
        self.journal.log(Record::PartDropped { part });
        self.released.extend(&stored.feeds);
        // If the part was absent, another may have taken the name of its controller or its listener.
        for controller in self.controllers.values_mut().filter(|_| stored.absent_since.is_none()) {
            controller.is_leaving |= stored.controllers.contains(&controller.definition.spec.name);
        }
        for listener in &stored.listeners {
            if stored.absent_since.is_some() && self.listeners.contains(listener) {
                continue;
            }
            self.listeners.remove(listener);
            self.shared_listeners.remove(listener);
            self.journal.log(Record::ListenerDropped { listener: listener.clone() });
        }
    }

    pub(super) fn is_only_cached_by_a_part(&self, feed: FeedId) -> bool {
        let state = &self.journal.state;
        state.parts.values().any(|part| part.feeds.contains(&feed))
            && state.controllers.values().all(|controller| controller.spec.feeds().all(|own| own != feed))
    }

    pub(super) fn absent_parts(&self) -> impl Iterator<Item = &PartSpec> {
        self.journal.state.parts.values().filter(|part| part.absent_since.is_some())
    }

    pub(super) fn absent_controllers(&self) -> Vec<ControllerId> {
        let stored = self.journal.state.controllers.iter().filter(|(id, _)| !self.controllers.contains_key(id));
        let absent = stored.filter(|(_, it)| self.absent_parts().any(|part| part.controllers.contains(&it.spec.name)));
        absent.map(|(id, _)| *id).collect()
    }

    /// The keys that have read an absent part's cache stay settled until it is back.
    pub(super) fn keep_following_absent_caches(&self, id: ControllerId, definition: &mut Definition) {
        let Some((follows, stored)) = definition.follows.as_mut().zip(self.journal.state.controllers.get(&id)) else {
            return;
        };
        let absent = stored.followed_caches().iter().filter(|cache| {
            self.absent_parts().any(|part| part.caches.contains(&cache.id))
                && follows.iter().all(|present| present.id != cache.id)
        });
        let mut caches = Vec::from_iter(follows.iter().chain(absent).cloned());
        caches.sort_by_key(|cache| cache.id);
        *follows = caches.into();
    }

    pub(super) fn drop_abandoned_parts(&mut self) {
        for (part, spec) in self.journal.state.parts.clone() {
            if spec.absent_since.is_some_and(|since| self.now().since(since) > ABSENT_PARTS_STAY) {
                info!("part {part}: forgotten, because the program has not added it for a week");
                self.journal.log(Record::PartDropped { part });
            }
        }
    }

    /// Lets go of the removed controllers whose attempts have ended.
    pub(super) fn release_controllers(&mut self) {
        let ended = self.controllers.extract_if(.., |_, controller| controller.is_leaving && controller.is_idle());
        let ended = Vec::from_iter(ended.map(|(id, _)| id));
        for &controller in &ended {
            let state = &self.journal.state;
            let progress =
                ControllerProgress { left: Some(state.last), ..state.controllers[&controller].progress.clone() };
            self.journal.log(Record::ControllerSaved { controller, progress });
        }
        if !ended.is_empty() {
            self.drop_unwanted();
        }
    }
}
