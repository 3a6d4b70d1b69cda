//! What made each waiting key due, kept until its attempt has a span to show it on.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::trace::TraceContextExt;
use warmlog_engine::cache::Cache;
use warmlog_engine::driver::Commit;
use warmlog_engine::state::Queue;
use warmlog_engine::text::variant_name;
use warmlog_inspect::history::Way;
use warmlog_store::record::{Cause, FeedSpec, Lane};
use warmlog_store::{Key, Position, Record, Stamp};

use crate::Span;
use crate::spans::{naming, number, system_time};

/// Later triggers of a key are only counted.
const MAX_KEPT: usize = 8;

/// Holds only keys that are in the queue.
#[derive(Default)]
pub(super) struct Pending(HashMap<Key, Triggers>);

#[derive(Default)]
pub(super) struct Triggers {
    first: Vec<Trigger>,
    count: u64,
}

pub(super) struct Trigger {
    stamp: Stamp,
    way: Way,
    changed: Option<(Arc<FeedSpec>, Key)>,
}

impl Pending {
    pub(super) fn add(&mut self, key: &Key, trigger: impl FnOnce() -> Trigger) {
        let triggers = self.0.entry(key.clone()).or_default();
        triggers.count += 1;
        if triggers.first.len() < MAX_KEPT {
            triggers.first.reserve_exact(1);
            triggers.first.push(trigger());
        }
    }

    pub(super) fn take(&mut self, key: &Key) -> Triggers {
        self.0.remove(key).unwrap_or_default()
    }

    pub(super) fn keep_queued(&mut self, queue: &Queue) {
        self.0.retain(|key, _| queue.get(key).is_some());
    }
}

impl Trigger {
    /// A change and its triggers are in one commit, unless the trigger had to wait for a cache or an attempt.
    pub(super) fn of(stamp: Stamp, cause: Cause, commit: &Commit, cache: &Cache) -> Self {
        let way = Way::of(cause);
        let change = cause.change();
        let changed = change.and_then(|position| match commit.record(position)? {
            Record::Put { feed, object } | Record::Removed { feed, object } => {
                Some((cache.table(*feed)?.spec.clone(), object.envelope.key.clone()))
            }
            _ => None,
        });
        Self { stamp: Stamp { position: change.unwrap_or(stamp.position), ..stamp }, way, changed }
    }

    pub(super) fn plain(stamp: Stamp, way: Way) -> Self {
        Self { stamp, way, changed: None }
    }
}

impl Triggers {
    /// Adds an event for each. Where no record was seen, the key's place in its lane stands in.
    pub(super) fn show_on(mut self, span: &Span, lane: Lane, due: Stamp, is_removal: bool) {
        let span = span.0.span();
        if !span.is_recording() {
            return;
        }
        let way = match lane {
            Lane::Change if is_removal => Some(Way::Itself),
            Lane::Change => self.first.is_empty().then_some(Way::Earlier),
            Lane::Retry => Some(Way::Retry),
            Lane::Requeue => Some(Way::Timer),
            Lane::Sweep => Some(Way::Sweep),
        };
        self.first.extend(way.map(|way| Trigger::plain(due, way)));
        span.set_attribute(number("warmlog.triggers", self.count + u64::from(way.is_some())));
        for Trigger { stamp, way, changed } in self.first {
            let mut attributes = vec![KeyValue::new("warmlog.way", variant_name(way))];
            // A timer has no record, and nor has work that a standby kept.
            let has_record = ![Position::default(), Position::LAST].contains(&stamp.position);
            attributes.extend(has_record.then(|| number("warmlog.position", stamp.position.get())));
            if let Some((feed, key)) = changed {
                attributes.push(KeyValue::new("warmlog.resource", feed.resource.to_string()));
                attributes.extend(naming(&key));
            }
            span.add_event_with_timestamp("trigger", system_time(stamp.time), attributes);
        }
    }
}
